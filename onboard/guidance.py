"""From the crew's commands to the goals of the axes."""

import math
from typing import NamedTuple

from intervalq.models.airframe import GRAVITY
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.design.bank import Bank, Goals
from intervalq.models.design.tuning import Commanding
from intervalq.onboard.laws import ControlLaw

CEILING = 20_000.0  # Of the standard atmosphere, m.


class Orders(NamedTuple):
    """The crew's commands. `turn` is the error in heading. It and `altitude` stand in for `bank` and `path`."""

    bank: float
    path: float
    airspeed: float | None
    turn: float | None
    altitude: float | None


class Guidance:
    """Keeps the commands to what the aircraft can do, and takes them up gradually."""

    def __init__(self, bank: Bank, settings: Commanding, airspeed: float, bank_angle: float) -> None:
        self._assumptions, self._settings = bank.assumptions, settings
        self._speed_step, self._path_step, self._bank_step = (bank.assumptions.command_rates * bank.dt).tolist()
        self.airspeed, self.path, self.bank_angle = airspeed, 0.0, bank_angle

    def follow(self, orders: Orders, law: ControlLaw, damaged: bool, speed: float, height: float) -> Goals:
        """The goals for an aircraft at this true `speed` and `height`."""
        s, advice, (bank_angle, path, airspeed, turn, altitude) = self._settings, law.advice, orders
        if turn is not None:
            rate = math.remainder(turn, math.tau) / s.hold_seconds if math.isfinite(turn) else 0.0
            bank_angle = law.straight_bank(speed) + _within(math.atan(speed * rate / GRAVITY), self._assumptions.bank)
        if altitude is not None:
            path = _within((altitude - height) / (s.hold_seconds * speed), self._assumptions.path)
        wanted = law.airspeed if airspeed is None else max(airspeed, law.airspeed) if damaged else airspeed
        self.airspeed += _within(wanted - self.airspeed, self._speed_step)
        self.airspeed = max(self.airspeed, s.stall_factor * advice.min_airspeed)
        self.path += _within(_within(path, s.most_path) - self.path, self._path_step)
        most_bank = min(advice.max_bank, s.most_bank)
        self.bank_angle += _within(_within(bank_angle, most_bank) - self.bank_angle, self._bank_step)
        # An aircraft that is too slow to trim would stall if it held its path.
        per_equivalent = true_per_equivalent(min(height, CEILING))
        short = min(speed / per_equivalent - advice.min_airspeed, 0.0)
        dive = _within(short / (GRAVITY * s.dive_seconds), s.most_path)
        return Goals(speed=self.airspeed * per_equivalent - law.speed, path=self.path + dive, bank=self.bank_angle)


def _within(value: float, most: float) -> float:
    return most if value > most else -most if value < -most else value
