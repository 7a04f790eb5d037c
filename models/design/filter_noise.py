"""How unsure the onboard filter is: at the start, from frame to frame, and once it has settled."""

import math
from typing import NamedTuple

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.actuators import HALF_STEPS
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.body import Blend
from intervalq.models.design.airmass import drifting_covariance
from intervalq.models.design.bank import Assumptions, Trim
from intervalq.models.design.filter_model import (
    BIASED,
    BIASES,
    GUSTS,
    LATENCY,
    MASS,
    PARAMETERS,
    Process,
    new_process,
    new_sight,
    observation,
    spread_ahead,
    transition,
)
from intervalq.models.design.tuning import Doubts
from intervalq.models.failures import SENSORS
from intervalq.models.wind import DOWN_GUST, GUST_LENGTH, LINEAR_GUSTS, ROLLING_GUST, rolling_share

_SETTLING_SECONDS = 10.0


class Variances(NamedTuple):
    """Of each state at the `first` reading, of what it `drifts` by in a second, of the `gusts` and of the `sensors`."""

    first: Floats
    drifts: Floats
    gusts: Floats
    sensors: Floats


class Settled(NamedTuple):
    """A filter's covariance, its gain, the inverse of its innovations' covariance, and its process."""

    P: Floats
    gain: Floats
    inverse: Floats
    process: Process


def variances(assumptions: Assumptions, tolerance: Floats, doubts: Doubts, gust_sigma: float) -> Variances:
    """For parameters of this `tolerance`, in gusts of this deviation."""
    a, d = assumptions, doubts
    first, walk = np.zeros((2, PARAMETERS + len(tolerance) + BIASES))
    first[:GUSTS] = d.first_reading * a.noise[:GUSTS]
    first[GUSTS : GUSTS + LINEAR_GUSTS] = max(a.gust_sigma, d.calmest)
    first[GUSTS + DOWN_GUST] *= d.first_down_gust
    first[MASS], first[LATENCY] = d.mass, d.latency
    first[PARAMETERS:] = *tolerance, *a.bias[list(BIASED)]

    walk[af.SPEED], walk[af.ALTITUDE], walk[af.P] = d.speed_walk, d.altitude_walk, d.roll_rate_walk
    walk[[af.ALPHA, af.BETA]], walk[[af.Q, af.R]], walk[[af.PITCH, af.BANK]] = d.flow_walk, d.rate_walk, d.attitude_walk
    walk *= a.model_error
    if a.buffet is not None:
        walk[[af.P, af.Q, af.R]] += a.buffet
    walk[MASS], walk[LATENCY] = d.mass_walk, d.latency_walk
    walk[PARAMETERS:-BIASES] = tolerance / math.sqrt(d.parameter_seconds)
    walk[-BIASES:] = first[-BIASES:] / math.sqrt(d.bias_seconds)

    gusts = np.zeros(MASS - GUSTS)
    gusts[:LINEAR_GUSTS] = max(gust_sigma, d.calmest)
    sensors = a.noise**2 + (0.0 if a.unmodelled is None else a.unmodelled**2)
    return Variances(first**2, walk**2, gusts**2, np.where(np.isin(SENSORS, a.absent), np.inf, sensors))


def settle(airframe: Airframe, trim: Trim, change: Floats, doubt: Variances, dt: float, seconds: float) -> Settled:
    """The filter after so many seconds at a trim."""
    x = np.concatenate([trim.state, np.zeros(PARAMETERS - GUSTS), change, np.zeros(BIASES)])
    body, path = Blend([airframe]).body, np.tile(trim.commands, (HALF_STEPS + 1, 1))
    process, sight = new_process(len(x), airframe.span), new_sight(len(x), np.sqrt(doubt.sensors))
    process.gust_variance[:], process.drifts[:] = doubt.gusts, doubt.drifts
    observation(body, sight, x, path, dt)
    transition(body, process, x, path, dt)
    F, H, P = process.F, sight.H, np.diag(doubt.first)
    for _ in range(math.ceil(seconds / dt)):
        P = F @ P @ F.T + process.Q
        inverse = np.linalg.inv(H @ P @ H.T + np.eye(len(H)))
        gain = P @ H.T @ inverse
        P = P - gain @ H @ P
        P = (P + P.T) / 2
    return Settled(P, gain, inverse.astype(float), process)


def design_variances(span: float, assumptions: Assumptions, tolerance: Floats) -> Variances:
    """In the design turbulence, with the rolling gust that the standard gives a wing of this `span`."""
    doubt = variances(assumptions, tolerance, assumptions.tuning.doubts, assumptions.gust_sigma)
    doubt.gusts[ROLLING_GUST] = doubt.gusts[DOWN_GUST] * rolling_share(span, GUST_LENGTH) ** 2
    return doubt


def design_covariances(
    airframe: Airframe, trim: Trim, assumptions: Assumptions, tolerance: Floats, dt: float
) -> tuple[Floats, Floats]:
    """The covariances of the filter's errors and corrections, up to the gusts, in the design turbulence."""
    doubt = design_variances(airframe.span, assumptions, tolerance)
    P, _, _, process = settle(airframe, trim, 0 * tolerance, doubt, dt, _SETTLING_SECONDS)
    errors, corrections = spread_ahead(process, P, process.F @ P @ process.F.T + process.Q, assumptions.latency / dt)
    x, drift = np.array(trim.state), assumptions.pace.drift
    if drift:  # The filter has no state for the airspeed's bias, which is then as large as what the gusts leave.
        errors[af.SPEED, af.SPEED] += assumptions.bias[af.SPEED] ** 2
    confidence = assumptions.tuning.certifying.confidence
    return confidence * drifting_covariance(errors, x, drift), confidence * drifting_covariance(corrections, x, drift)
