"""From the crew's commands to the goals of the two axes."""

import math

from intervalq.models.airframe import GRAVITY
from intervalq.models.design.bank import Advice, Assumptions

STALL_FACTOR = 1.03  # No speed is commanded below this multiple of the least at which the aircraft trims.
MOST_BANK = math.radians(30)
MOST_PATH = math.radians(10)
DIVE_SECONDS = 6.0  # Below that least speed, height is traded to make it up in this time.
HOLD_SECONDS = 20.0  # The time constant of the heading and altitude holds.


def bank_for_heading(error: float, speed: float, straight: float, most: float) -> float:
    """The bank that turns through the heading `error`, for an aircraft that flies straight at the bank `straight`."""
    turn = math.remainder(error, math.tau) / HOLD_SECONDS if math.isfinite(error) else 0.0
    return straight + _within(math.atan(speed * turn / GRAVITY), most)


def path_for_altitude(error: float, speed: float, most: float) -> float:
    """The flight path angle that climbs by `error`."""
    return _within(error / (HOLD_SECONDS * speed), most)


def dive_for_speed(airspeed: float, advice: Advice) -> float:
    """The change of flight path for an aircraft that is too slow to trim, and would stall if it held its path."""
    return _within(min(airspeed - advice.min_airspeed, 0.0) / (GRAVITY * DIVE_SECONDS), MOST_PATH)


class Guidance:
    """Keeps the commands to what the aircraft can do, and takes them up gradually."""

    def __init__(self, assumptions: Assumptions, dt: float, airspeed: float, bank: float) -> None:
        self._steps = (assumptions.command_rates * dt).tolist()
        self.airspeed, self.path, self.bank = airspeed, 0.0, bank

    def follow(self, airspeed: float, path: float, bank: float, advice: Advice) -> None:
        least = STALL_FACTOR * advice.min_airspeed
        self.airspeed += _within(airspeed - self.airspeed, self._steps[0])
        self.airspeed = max(self.airspeed, least)
        self.path += _within(_within(path, MOST_PATH) - self.path, self._steps[1])
        self.bank += _within(_within(bank, min(advice.max_bank, MOST_BANK)) - self.bank, self._steps[2])


def _within(value: float, most: float) -> float:
    return most if value > most else -most if value < -most else value
