"""What the controllers are told of the aircraft: the filter's estimate, carried over the latency to the present."""

from typing import NamedTuple

import numpy as np

from intervalq.identification.online.ekf import AircraftFilter
from intervalq.identification.online.trail import Trail, stretch
from intervalq.models.actuators import HALF_STEPS, Actuators
from intervalq.models.arrays import Floats
from intervalq.models.body import Body
from intervalq.models.design.filter_model import LATENCY, Process, coast, spread_ahead
from intervalq.models.kernels import kernel


class Belief(NamedTuple):
    """The filter's state `x`, the `deviations` of its motions, and the covariance of their latest `corrections`.

    `change` holds the parameters, given that the selected model is the right one.
    """

    body: Body
    actuators: Actuators
    x: Floats
    deviations: Floats
    corrections: Floats
    change: Floats


def belief(ekf: AircraftFilter, change: Floats) -> Belief:
    body = ekf.aeroplane.body
    deviations, corrections = spread_ahead(ekf.process, ekf.P, ekf.P_prior, ekf.x[LATENCY] / ekf.interval)
    return Belief(body, ekf.actuators, _present(body, ekf.process, ekf.trail, ekf.x), deviations, corrections, change)


@kernel
def _present(body: Body, process: Process, trail: Trail, late: Floats) -> Floats:
    x, path = late.copy(), np.empty((HALF_STEPS + 1, trail.positions.shape[1]))
    stretch(trail, 0.0, x[LATENCY], path)
    coast(body, process.gust_lengths, x, path, x[LATENCY])
    return x
