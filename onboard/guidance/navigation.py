"""The position and the velocity over the ground, from the position sensor and the accelerometers."""

import math

import numpy as np

from intervalq.identification.measurement import Position
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.design.filter_model import READS_AX, READS_AY, READS_AZ, READS_CLIMB
from intervalq.models.dynamics import Vector, to_earth
from intervalq.models.kernels import in_place
from intervalq.onboard.guidance.situation import Situation

_UP = Position._fields.index("height")


class Navigator:
    """A complementary filter in the runway's axes. It coasts through readings that are missing."""

    def __init__(self, rate: float, now: Situation, runway: float) -> None:
        assert now.position
        course, self._rate = now.heading - runway, rate
        self._place = np.array(now.position, float)
        self._velocity = now.speed * np.array([math.cos(course), math.sin(course), 0.0])

    def follow(self, now: Situation, runway: float) -> tuple[list[float], list[float]]:
        """The position and the velocity at present: along the runway, to its right, and up."""
        seen = Vector(*(now.position or (math.nan,) * 3))
        _follow(self._place, self._velocity, seen, now.z, _attitude(now, runway), now.interval, self._rate)
        return (self._place + now.latency * self._velocity).tolist(), self._velocity.tolist()


def _attitude(now: Situation, runway: float) -> Vector:
    return Vector(now.bank_angle, now.x.item(af.PITCH), now.heading - runway)


@in_place
def _follow(place: Floats, velocity: Floats, seen: Vector, z: Floats, attitude: Vector, dt: float, rate: float) -> None:
    force = to_earth(Vector(z[READS_AX], z[READS_AY], z[READS_AZ]), attitude)
    for i, acceleration in enumerate((force.x, force.y, -force.z - af.GRAVITY)):
        gained = dt * acceleration if abs(acceleration) < af.GRAVITY else 0.0  # More than that is a bad reading.
        place[i] += dt * (velocity[i] + gained / 2)
        velocity[i] += gained
        miss = seen[i] - place[i]
        if math.isfinite(miss):
            share = min(rate * dt, 0.5)
            place[i] += 2 * share * miss
            velocity[i] += share * share / dt * miss
    if math.isfinite(z[READS_CLIMB]):
        velocity[_UP] += min(2 * rate * dt, 1.0) * (z[READS_CLIMB] - velocity[_UP])
