"""What the controllers are told of the aircraft."""

from typing import NamedTuple

import numpy as np

from intervalq.identification.online.ekf import AircraftFilter
from intervalq.models import airframe as af
from intervalq.models.actuators import Actuators
from intervalq.models.arrays import Floats
from intervalq.models.body import Body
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
    deviations, corrections = _spread(ekf.P, ekf.P_prior)
    return Belief(ekf.body, ekf.actuators, ekf.x, deviations, corrections, change)


@kernel
def _spread(P: Floats, P_prior: Floats) -> tuple[Floats, Floats]:
    deviations, corrections = np.empty(af.MOTIONS), np.empty((af.MOTIONS, af.MOTIONS))
    for i in range(af.MOTIONS):
        deviations[i] = np.sqrt(P[i, i])
        for j in range(af.MOTIONS):
            corrections[i, j] = P_prior[i, j] - P[i, j]
    return deviations, corrections
