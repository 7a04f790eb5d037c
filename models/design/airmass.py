"""Let a slow aircraft drift with the gusts.

The state's speed and flow angles are relative to the mean air. Holding those is right for a transport, but a gust that
is a large part of the airspeed would then stall the aircraft or roll it over. So the controllers work relative to air
that has the share `Pace.drift` of the gust, and meet only the rest as a gust. It is a change of coordinates: the flow,
on which the limits are, is the same in both.
"""

import math

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.design.filter_model import GUSTS, MASS
from intervalq.models.dynamics import Vector, velocity
from intervalq.models.kernels import in_place, kernel
from intervalq.models.wind import LINEAR_GUSTS

FLOW = (af.SPEED, af.ALPHA, af.BETA)


@in_place
def join_air(x: Floats, air: Floats, share: float) -> None:
    """Add `share` of the velocity `air`, in body axes, to that of the state `x`."""
    u, v, w = velocity(x)
    u, v, w = u + share * air[0], v + share * air[1], w + share * air[2]
    x[af.SPEED] = math.sqrt(u * u + v * v + w * w)
    x[af.ALPHA], x[af.BETA] = math.atan2(w, u), math.asin(v / x[af.SPEED])


@kernel
def _by_velocity(x: Floats) -> Floats:
    """The slopes of the speed, alpha and beta with the velocity in body axes."""
    speed, cos_a, sin_a = x[af.SPEED], math.cos(x[af.ALPHA]), math.sin(x[af.ALPHA])
    cos_b, sin_b, slopes = math.cos(x[af.BETA]), math.sin(x[af.BETA]), np.zeros((len(FLOW), LINEAR_GUSTS))
    slopes[0, 0], slopes[0, 1], slopes[0, 2] = cos_a * cos_b, sin_b, sin_a * cos_b
    slopes[1, 0], slopes[1, 2] = -sin_a / (speed * cos_b), cos_a / (speed * cos_b)
    slopes[2, 0], slopes[2, 1], slopes[2, 2] = -cos_a * sin_b / speed, cos_b / speed, -sin_a * sin_b / speed
    return slopes


@kernel
def drifting_covariance(P: Floats, x: Floats, drift: float) -> Floats:
    """A covariance of the filter's states up to the gusts, for an aircraft at `x` that drifts with them."""
    slopes, moved = _by_velocity(x), P.copy()
    for _ in range(2):
        for g in range(LINEAR_GUSTS):
            for j in range(MASS):
                for k, row in enumerate(FLOW):
                    moved[row, j] -= drift * slopes[k, g] * moved[GUSTS + g, j]
                moved[GUSTS + g, j] *= 1 - drift
        moved = moved.T.copy()
    return moved


@kernel
def turning_rates(x: Floats, gust: Floats, drift: float) -> Floats:
    """What `motion` leaves out of the rates at a drifting state `x`, with the `gust` that is left.

    Gusts are in body axes, so the part that the aircraft drifts with turns as it does.
    """
    share, slopes, rates = drift / (1 - drift), _by_velocity(x), np.zeros(af.MOTIONS)
    (u, v, w), p, q, r = Vector(gust[0], gust[1], gust[2]), x[af.P], x[af.Q], x[af.R]
    for k, row in enumerate(FLOW):
        rates[row] = share * (slopes[k, 0] * (r * v - q * w) + slopes[k, 1] * (p * w - r * u))
        rates[row] += share * slopes[k, 2] * (q * u - p * v)
    return rates
