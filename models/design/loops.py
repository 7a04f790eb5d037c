"""The loop that each axis flies in: the aircraft at its trim, its real actuators, the filter and the set point."""

from typing import TYPE_CHECKING

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.body import Blend
from intervalq.models.design.axes import tidy
from intervalq.models.design.bank import AXES, LATERAL, LONGITUDINAL, Goals, Trim
from intervalq.models.design.filter_model import BIASED, BIASES, GUSTS, MASS, PARAMETERS, outputs_at, read_sensors
from intervalq.models.design.filter_noise import design_variances, settle
from intervalq.models.design.setpoint import Steady, aim, smoothing_frames
from intervalq.models.design.signature import tolerances
from intervalq.models.dynamics import OUTPUTS
from intervalq.models.failures import SENSORS
from intervalq.models.problem import discretize
from intervalq.models.stability.loop import FlownLoop
from intervalq.models.wind import DOWN_GUST, FORWARD_GUST, ROLLING_GUST, SIDE_GUST

if TYPE_CHECKING:
    from intervalq.models.design.point import DesignPoint

_PARTS = {  # The gusts and the sensors of each axis.
    LONGITUDINAL: ((FORWARD_GUST, DOWN_GUST), ("airspeed", "alpha", "q", "pitch", "ax", "az", "climb_rate")),
    LATERAL: ((SIDE_GUST, ROLLING_GUST), ("beta", "p", "r", "bank", "ay")),
}
_STEP = 1e-6
_FIRST_FRAMES = 10  # By then the whole filter's deviations are of the right size, which is all that is taken from them.
_FELT = 1e-2  # A slow state is in an axis if one deviation of it moves a reading, or a motion in a second, by so many.
_SLOWEST = 1e-5  # Every slow state fades at least at this rate, 1/s.


def _slopes(healthy: Airframe, trim: Trim, signature: Floats) -> tuple[Floats, Floats]:
    """The slopes of the motions' rates and of the readings, with the filter's states and the effectors' positions."""
    x = np.concatenate([trim.state, np.zeros(PARAMETERS - GUSTS), signature, np.zeros(BIASES)])
    n, size, body = len(x), len(x) + len(trim.commands), Blend([healthy]).body
    cases = np.append(x, trim.commands) + _STEP * np.eye(size + 1, size)
    rates, readings = np.zeros((len(cases), OUTPUTS)), np.zeros((len(cases), len(SENSORS)))
    for case, rate, reading in zip(cases, rates, readings, strict=True):
        outputs_at(body, case[:n], case[n:], rate)
        read_sensors(case, rate, reading)
    readings[:, BIASED] += cases[:, n - BIASES : n]
    return (rates[:-1] - rates[-1]).T[: af.MOTIONS] / _STEP, (readings[:-1] - readings[-1]).T / _STEP


def _retrim(steady: Steady) -> Floats:
    """How the set point's state and action move with the accelerations that it allows for."""
    points = np.zeros((len(steady.rows), len(steady.low)))
    for offset, point in zip(_STEP * np.eye(len(points), len(points) + len(steady.outputs)), points, strict=True):
        aim(steady, offset, Goals(), point)
    return steady.lift @ points.T / _STEP


def _steady_filter(F: Floats, Q: Floats, H: Floats, sigma: Floats) -> tuple[Floats, Floats]:
    """The covariance and the gain that a Kalman filter tends to, for unit noise on `H x` and errors near `sigma`."""
    from scipy.linalg import solve_discrete_are  # SciPy is slow to load.

    sizes = np.outer(sigma, sigma)
    prior = sizes * solve_discrete_are((F * sigma / sigma[:, None]).T, (H * sigma).T, Q / sizes, np.eye(len(H)))
    gain = np.linalg.solve(H @ prior @ H.T + np.eye(len(H)), H @ prior).T
    return prior - gain @ H @ prior, gain


def axis_loops(point: "DesignPoint") -> dict[str, FlownLoop]:
    """Each axis's loop, by name, with the filter settled in the design turbulence.

    A part of a filter that spans both axes may be unstable by itself, so each axis's part is settled again alone.
    """
    trim, a, lags = point.trim, point.assumptions, np.array([effector.lag for effector in point.damaged.effectors])
    tolerance, dt = tolerances(point.healthy, a.model_error), point.problems[LATERAL].dt
    doubt = design_variances(point.healthy.span, a, tolerance)
    whole = settle(point.healthy, trim, point.signature, doubt, dt, _FIRST_FRAMES * dt)
    n, sigma, process = len(whole.P), np.sqrt(whole.P.diagonal()), whole.process
    rates, readings = _slopes(point.healthy, trim, point.signature)
    readings /= np.sqrt(doubt.sensors)[:, None]
    # In flight a slow state wanders only within its first variance. Here it fades, at the rate that does the same.
    fading = np.zeros(n)
    fading[GUSTS:MASS] = trim.state[af.SPEED] / process.gust_lengths
    fading[MASS:] = np.maximum(doubt.drifts[MASS:] / (2 * doubt.first[MASS:] + 1e-300), _SLOWEST)
    loops = {}
    for name, axis in point.axes.items():
        rows, (gusts, sensors) = AXES[name].rows, _PARTS[name]
        sensed = readings[[SENSORS.index(sensor) for sensor in sensors]]
        effects = np.vstack([rates[rows] / sigma[rows, None], sensed])[:, :n] * sigma
        slow = MASS + np.flatnonzero(abs(effects[:, MASS:]).max(axis=0) > _FELT)
        states = np.array([*rows, *(GUSTS + gust for gust in gusts), *slow])
        model = np.pad(-np.diag(fading[states]), ((0, 0), (0, len(axis.orders))))
        model[: len(rows)] = np.hstack([axis.A, rates[np.ix_(rows, states[len(rows) :])], axis.B])
        F = discretize(model[:, : len(states)], model[:, len(states) :], dt)[0]
        P, gain = _steady_filter(F, process.Q[np.ix_(states, states)], sensed[:, states], sigma[states])
        # The set point allows for the mass, and for as much of the parameters as the selected model leaves open.
        believed = np.diag(1.0 * (states == MASS))
        fitted = np.flatnonzero((states >= PARAMETERS) & (states < n - BIASES))
        prior, block = np.diag(tolerance[states[fitted] - PARAMETERS] ** 2), np.ix_(fitted, fitted)
        believed[block] = prior @ np.linalg.inv(prior + P[block])
        told = np.eye(len(rows), len(states))
        told[:, len(rows) : len(rows) + len(gusts)] = a.pace.drift * point.steady[name].flow[:, gusts]
        loops[name] = FlownLoop(
            model=model,  # It is not rounded, since the gain keeps the slow states stable only on this very model.
            correction=gain @ np.hstack([sensed[:, states], sensed[:, n:] @ axis.patterns.T]),
            told=tidy(told),
            allowance=tidy(rates[np.ix_(rows, states)] @ believed),
            retrim=tidy(_retrim(point.steady[name])),
            smoothing=smoothing_frames(name, point.axes, point.healthy, a.tuning.steering, dt),
            orders=axis.orders,
            lags=(lags * (axis.patterns != 0)).max(axis=1),
            engine_delay=point.damaged.engine_delay,
            latency=a.latency,
            required=a.margins,
        )
    return loops
