"""The filter's model: the equations of motion, with all that is unknown about the air and the aircraft as states."""

import math
from typing import NamedTuple

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.body import Body
from intervalq.models.dynamics import AIR_ALPHA, AIR_BETA, AIRSPEED, AX, AY, AZ, OUTPUTS, advance, motion
from intervalq.models.failures import SENSORS
from intervalq.models.kernels import in_place, kernel
from intervalq.models.wind import ALL_GUSTS, first_order_lengths

# The state is the motion up to the altitude, and then, each from its own index on:
GUSTS = af.FLIGHT_STATES
MASS = GUSTS + ALL_GUSTS  # the share by which the aircraft is heavier than its body;
LATENCY = MASS + 1  # the seconds by which the effectors act, or the sensors read, late;
PARAMETERS = LATENCY + 1  # the `change` of `motion`;
BIASED = tuple(SENSORS.index(name) for name in ("alpha", "q", "pitch", "beta", "p", "r", "bank", "ax", "ay", "az"))
BIASES = len(BIASED)  # and at the end, so many biases of those sensors.

READS_AX, READS_AY, READS_AZ, READS_CLIMB = (SENSORS.index(name) for name in ("ax", "ay", "az", "climb_rate"))
_STEP = 1e-6  # Of the forward differences.


class Process(NamedTuple):
    """What a frame does to the state's error: its Jacobian `F` and the covariance `Q` that it adds.

    Those follow from the gusts' variances and first-order lengths, and the variance that each state `drifts` by in
    a second.
    """

    F: Floats
    Q: Floats
    gust_variance: Floats
    gust_lengths: Floats
    drifts: Floats


class Sight(NamedTuple):
    """The `expected` readings, and their Jacobian `H` in units of each sensor's noise `sigma`."""

    H: Floats
    expected: Floats
    sigma: Floats


def new_process(states: int, span: float) -> Process:
    """A process in calm air, with no drift."""
    return Process(
        np.eye(states),
        np.zeros((states, states)),
        np.zeros(ALL_GUSTS),
        first_order_lengths(span, math.inf),
        np.zeros(states),
    )


def new_sight(states: int, sigma: Floats) -> Sight:
    return Sight(np.zeros((len(sigma), states)), np.zeros(len(sigma)), np.array(sigma))


@in_place
def outputs_at(body: Body, x: Floats, effective: Floats, out: Floats) -> None:
    """`motion` at the filter's state `x`. The body is left with that state's mass."""
    body.extra.loading = 1 + x[MASS]
    motion(body, x[:GUSTS], effective, x[GUSTS:MASS], x[PARAMETERS : len(x) - BIASES], out)


@kernel
def _jacobian(body: Body, x: Floats, effective: Floats, moving: Floats) -> Floats:
    """Row `j` is the slope of `motion`'s outputs with state `j`, biases aside. The last row holds the outputs.

    `moving` holds the effectors' rates: more latency finds them where they were a moment earlier.
    """
    size = len(x) - BIASES
    rows, earlier = np.zeros((size + 1, OUTPUTS)), effective.copy()
    for e in range(len(effective)):
        earlier[e] -= _STEP * moving[e]
    outputs_at(body, x, effective, rows[size])
    for j in range(size):
        kept = x[j]
        x[j] += _STEP
        outputs_at(body, x, earlier if j == LATENCY else effective, rows[j])
        x[j] = kept
        for i in range(OUTPUTS):
            rows[j, i] = (rows[j, i] - rows[size, i]) / _STEP
    return rows


@kernel
def _rates(path: Floats, start: int, seconds: float) -> Floats:
    """The effectors' mean rates over the `seconds` from row `start` of `path` to its end."""
    rates = np.empty(path.shape[1])
    for e in range(len(rates)):
        rates[e] = (path[-1, e] - path[start, e]) / seconds
    return rates


@kernel
def coast(body: Body, gust_lengths: Floats, x: Floats, path: Floats, dt: float) -> None:
    """Move the state `x` on by `dt`, through which the effectors follow `path`."""
    gusts = np.empty((len(path), ALL_GUSTS))
    for g in range(ALL_GUSTS):
        decay = math.exp(-dt * abs(x[af.SPEED]) / gust_lengths[g])
        for k in range(len(path)):
            gusts[k, g] = x[GUSTS + g] * (1 + (decay - 1) * k / (len(path) - 1))
        x[GUSTS + g] *= decay
    body.extra.loading = 1 + x[MASS]
    advance(body, x[:GUSTS], path, gusts, x[PARAMETERS : len(x) - BIASES], dt)


@kernel(fastmath=True)
def held_over(slopes: Floats, dt: float) -> Floats:
    """The integral of exp(A t) over `dt`, to third order. `slopes` starts with the transpose of the motion's `A`."""
    held = np.empty((GUSTS, GUSTS))
    for i in range(GUSTS):
        for j in range(GUSTS):
            squared = 0.0
            for k in range(GUSTS):
                squared += slopes[k, i] * slopes[j, k]
            held[i, j] = dt * ((i == j) + dt / 2 * slopes[j, i] + dt * dt / 6 * squared)
    return held


@kernel(fastmath=True)
def transition(body: Body, process: Process, x: Floats, path: Floats, dt: float) -> None:
    """Predict `x` in place, and write the step's `F` and `Q`."""
    slopes = _jacobian(body, x, path[len(path) // 2], _rates(path, 0, dt))
    F, Q, size = process.F, process.Q, len(slopes) - 1
    held = held_over(slopes, dt)
    for i in range(GUSTS):
        for j in range(size):
            total = 1.0 if i == j else 0.0
            for k in range(GUSTS):
                total += held[i, k] * slopes[j, k]
            F[i, j] = total
        for j in range(GUSTS):
            Q[i, j] = 0.0
    for i in range(len(x)):
        Q[i, i] = process.drifts[i] * dt
    for g in range(GUSTS, MASS):
        F[g, g] = math.exp(-dt * abs(x[af.SPEED]) / process.gust_lengths[g - GUSTS])
        fresh = process.gust_variance[g - GUSTS] * (1 - F[g, g] ** 2)
        # A gust changes during the frame, so part of its change has moved the aircraft by the frame's end.
        Q[g, g] = fresh
        for i in range(GUSTS):
            Q[i, g] = Q[g, i] = F[i, g] * fresh / 2
            for j in range(GUSTS):
                Q[i, j] += F[i, g] * F[j, g] * fresh / 3
    coast(body, process.gust_lengths, x, path, dt)


@kernel(fastmath=True)
def spread(process: Process, P: Floats) -> Floats:
    """`F P F' + Q`, for an `F` that is diagonal below the motion's rows."""
    F, n = process.F, len(P)
    rows, ahead = np.zeros((GUSTS, n)), np.empty((n, n))
    for i in range(GUSTS):
        for k in range(n - BIASES):
            for j in range(n):
                rows[i, j] += F[i, k] * P[k, j]
    for i in range(GUSTS, n):
        for j in range(GUSTS, n):
            ahead[i, j] = F[i, i] * P[i, j] * F[j, j] + process.Q[i, j]
    for i in range(GUSTS):
        for j in range(i, n):
            total = rows[i, j] * F[j, j]
            if j < GUSTS:
                total = 0.0
                for k in range(n):
                    total += rows[i, k] * F[j, k]
            ahead[i, j] = ahead[j, i] = total + process.Q[i, j]
    return ahead


@in_place
def read_sensors(x: Floats, outputs: Floats, readings: Floats) -> None:
    """What ideal sensors read, given the state and `motion`'s outputs. It is linear in both."""
    for i in range(af.FLIGHT_STATES):
        readings[i] = x[i]
    readings[af.SPEED], readings[af.ALPHA], readings[af.BETA] = outputs[AIRSPEED], outputs[AIR_ALPHA], outputs[AIR_BETA]
    readings[READS_AX], readings[READS_AY], readings[READS_AZ] = outputs[AX], outputs[AY], outputs[AZ]
    readings[READS_CLIMB] = outputs[af.ALTITUDE]


@kernel
def observation(body: Body, sight: Sight, x: Floats, path: Floats, dt: float) -> None:
    """Write `sight` for the end of a frame of `dt`, through which the effectors followed `path`."""
    slopes = _jacobian(body, x, path[-1], _rates(path, len(path) - 2, dt / (len(path) - 1)))
    H, expected, size = sight.H, sight.expected, len(slopes) - 1
    unit = np.zeros(len(x))
    for j in range(size):
        unit[j] = 1.0
        read_sensors(unit, slopes[j], expected)
        unit[j] = 0.0
        for i in range(len(expected)):
            H[i, j] = expected[i] / sight.sigma[i]
    read_sensors(x, slopes[size], expected)
    for k, i in enumerate(BIASED):
        expected[i] += x[size + k]
        H[i, size + k] = 1 / sight.sigma[i]


@kernel(fastmath=True)
def spread_ahead(process: Process, P: Floats, P_prior: Floats, frames: float) -> tuple[Floats, Floats]:
    """The covariances of the error and of the latest corrections, in the motion and the gusts, `frames` ahead.

    The transition over that time is taken to first order.
    """
    ahead, carried, moved = np.empty((MASS, MASS)), np.zeros((MASS, MASS)), np.zeros((MASS, MASS))
    errors, corrections = np.empty((MASS, MASS)), np.empty((MASS, MASS))
    for i in range(MASS):
        for k in range(MASS):
            ahead[i, k] = (i == k) + frames * (process.F[i, k] - (i == k))
            if i >= GUSTS:  # To first order, a short gust would grow.
                ahead[i, k] = process.F[i, i] ** frames if i == k else 0.0
            for j in range(MASS):
                carried[i, j] += ahead[i, k] * P[k, j]
                moved[i, j] += ahead[i, k] * (P_prior[k, j] - P[k, j])
    for i in range(MASS):
        for j in range(i + 1):
            error, correction = frames * process.Q[i, j], 0.0
            for k in range(MASS):
                error += carried[i, k] * ahead[j, k]
                correction += moved[i, k] * ahead[j, k]
            errors[i, j] = errors[j, i] = error
            corrections[i, j] = corrections[j, i] = correction
    return errors, corrections
