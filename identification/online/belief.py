"""What the controllers are told of the aircraft: the filter's estimate, carried over the latency to the present."""

from typing import NamedTuple

import numpy as np

from intervalq.identification.online.adaptation import Correction
from intervalq.identification.online.ekf import AircraftFilter
from intervalq.identification.online.trail import Trail, stretch
from intervalq.models.actuators import HALF_STEPS, Actuators
from intervalq.models.airframe import SPEED
from intervalq.models.arrays import Floats
from intervalq.models.body import Body
from intervalq.models.design.airmass import drifting_covariance, join_air
from intervalq.models.design.filter_model import GUSTS, LATENCY, MASS, Process, coast, spread_ahead
from intervalq.models.kernels import kernel
from intervalq.models.pinning import pinned
from intervalq.models.wind import LINEAR_GUSTS


class Belief(NamedTuple):
    """The filter's state `x`, and the covariances of its `errors` and latest `corrections`, up to the gusts.

    `change` holds the parameters, given that the selected model is the right one. All is relative to air that has
    the share `drift` of the gusts, as in `airmass`.
    """

    body: Body
    actuators: Actuators
    x: Floats
    errors: Floats
    corrections: Floats
    change: Floats
    drift: float


def belief(ekf: AircraftFilter, change: Floats, drift: float = 0.0) -> Belief:
    body = ekf.aeroplane.body
    x, (errors, corrections) = _present(body, ekf.process, ekf.trail, ekf.correction, ekf.interval)
    if drift:
        errors, corrections = _drifting(x, errors, corrections, drift)
    errors[SPEED, SPEED] += ekf.bank.assumptions.bias[SPEED] ** 2  # The filter has no state for it.
    return Belief(body, ekf.actuators, x, errors, corrections, change, drift)


@pinned
@kernel
def _drifting(x: Floats, errors: Floats, corrections: Floats, drift: float) -> tuple[Floats, Floats]:
    join_air(x, x[GUSTS:MASS], -drift)
    for g in range(GUSTS, GUSTS + LINEAR_GUSTS):
        x[g] *= 1 - drift
    return drifting_covariance(errors, x, drift), drifting_covariance(corrections, x, drift)


@pinned
@kernel
def _present(
    body: Body, process: Process, trail: Trail, late: Correction, dt: float
) -> tuple[Floats, tuple[Floats, Floats]]:
    x, path = late.x.copy(), np.empty((3, trail.positions.shape[1]))  # One Runge-Kutta step.
    if x[LATENCY] > dt:
        path = np.empty((HALF_STEPS + 1, trail.positions.shape[1]))
    stretch(trail, 0.0, x[LATENCY], path)
    coast(body, process.gust_lengths, x, path, x[LATENCY])
    return x, spread_ahead(process, late.P, late.P_prior, x[LATENCY] / dt)
