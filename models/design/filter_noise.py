"""How unsure the onboard filter is: at the start, from frame to frame, and once it has settled."""

import math
from typing import NamedTuple

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.actuators import HALF_STEPS
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.body import Blend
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
from intervalq.models.wind import DOWN_GUST, LINEAR_GUSTS

_SETTLING_SECONDS = 10.0
# The filter's own estimate of the turbulence wanders about the true one, and its covariance with it.
_ROUGHER, _MARGIN = 1.25, 1.1
# In manoeuvres the rates' errors grow with the doubt about the controls, and sideslip's error spills into alpha.
_RATE_MARGIN, _SPILL = 1.2, 0.75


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
    return Variances(first**2, walk**2, gusts**2, np.where(np.isin(SENSORS, a.absent), np.inf, a.noise**2))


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


def estimation_sigma(airframe: Airframe, trim: Trim, assumptions: Assumptions, tolerance: Floats, dt: float) -> Floats:
    """The deviation of the error in each motion, for the healthy aircraft in the design turbulence."""
    doubt = variances(assumptions, tolerance, assumptions.tuning.doubts, _ROUGHER * assumptions.gust_sigma)
    settled = settle(airframe, trim, 0 * tolerance, doubt, dt, _SETTLING_SECONDS)
    sigma = _MARGIN * spread_ahead(settled.process, settled.P, settled.P, assumptions.latency / dt)[0]
    sigma[[af.P, af.Q, af.R]] *= _RATE_MARGIN
    sigma[af.ALPHA] = math.hypot(sigma[af.ALPHA], _SPILL * sigma[af.BETA] * math.sin(assumptions.bank))
    return sigma
