"""When an aircraft counts as lost."""

import math

from intervalq.models.airframe import GRAVITY
from intervalq.models.arrays import Floats

MAX_BANK = math.radians(60)
MAX_SIDESLIP = math.radians(20)
PITCH_RANGE = (math.radians(-20), math.radians(30))
LOAD_RANGE = (-1.0, 2.5)
STALL_SECONDS = 10.0  # A stall that lasts this long, or to the end of the flight, has not been recovered from.
GROUND_CONTACT = "ground contact"
UNRECOVERED = "a stall that it did not recover from"


class Judge:
    """Watches the truth, frame by frame."""

    def __init__(self, dt: float) -> None:
        self._dt, self.stalled_for = dt, 0.0

    def verdict(self, truth: Floats, stall_alpha: float, fastest: float) -> str:
        """Why the aircraft is now lost, or ""."""
        airspeed, alpha, _, pitch, beta, _, _, bank, altitude, _, _, az, *_ = truth.tolist()
        self.stalled_for = self.stalled_for + self._dt if alpha > stall_alpha else 0.0
        if not abs(bank) <= MAX_BANK:
            return "bank over 60 deg"
        if not abs(beta) <= MAX_SIDESLIP:
            return "sideslip over 20 deg"
        if not PITCH_RANGE[0] <= pitch <= PITCH_RANGE[1]:
            return "pitch outside -20 to 30 deg"
        if not LOAD_RANGE[0] <= -az / GRAVITY <= LOAD_RANGE[1]:
            return "load factor outside -1 to 2.5 g"
        if not altitude > 0:
            return GROUND_CONTACT
        if not airspeed <= fastest:
            return "overspeed"
        return UNRECOVERED if self.stalled_for >= STALL_SECONDS else ""
