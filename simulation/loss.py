"""When an aircraft counts as lost."""

import math

from intervalq.models.airframe import GRAVITY
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import LossCriteria
from intervalq.models.failures import SENSORS

_AZ = SENSORS.index("az")
GROUND_CONTACT = "ground contact"
UNRECOVERED = "a stall that it did not recover from"


def overloaded(truth: Floats, limits: tuple[float, float] | None) -> bool:
    """Whether the true load factor is beyond these limits, if there are any."""
    return limits is not None and not limits[0] <= -truth.item(_AZ) / GRAVITY <= limits[1]


class Judge:
    """Watches the truth, frame by frame."""

    def __init__(self, dt: float, criteria: LossCriteria) -> None:
        self._dt, self._criteria, self.stalled_for = dt, criteria, 0.0

    def verdict(self, truth: Floats, stall_alpha: float, fastest: float) -> str:
        """Why the aircraft is now lost, or ""."""
        airspeed, alpha, _, pitch, beta, _, _, bank, altitude, *_ = truth.tolist()
        self.stalled_for = self.stalled_for + self._dt if alpha > stall_alpha else 0.0
        c = self._criteria
        if not abs(bank) <= c.bank:
            return f"bank over {math.degrees(c.bank):g} deg"
        if not abs(beta) <= c.sideslip:
            return f"sideslip over {math.degrees(c.sideslip):g} deg"
        if not c.least_pitch <= pitch <= c.most_pitch:
            return f"pitch outside {math.degrees(c.least_pitch):g} to {math.degrees(c.most_pitch):g} deg"
        if overloaded(truth, (c.least_load, c.most_load)):
            return f"load factor outside {c.least_load:g} to {c.most_load:g} g"
        if not altitude > 0:
            return GROUND_CONTACT
        if not airspeed <= fastest:
            return "overspeed"
        return UNRECOVERED if self.stalled_for >= c.stall_seconds else ""
