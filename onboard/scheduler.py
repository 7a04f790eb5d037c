"""Follow the aircraft over its schedule: pick the operating point, and blend what is stored at the points near it."""

import math

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Bank, Trim
from intervalq.models.design.schedule import OperatingPoint, reaches
from intervalq.models.design.tuning import Scheduling

_NEAR = 1e-3  # Nearer than this, the aircraft is at the point.


class Points:
    """What the scheduler needs of a schedule's banks, with a row for each bank and then one for each scenario."""

    def __init__(self, banks: tuple[Bank, ...]) -> None:
        self.banks = banks
        self.places = np.array([[_place(bank, s.trim or bank.trim) for s in bank.scenarios] for bank in banks])
        self.flown = np.array([[s.advice is not None for s in bank.scenarios] for bank in banks])
        # Each speed is for a mass of 1 kg, so that it blends between points of different masses.
        least = np.array([[s.advice.min_airspeed if s.advice else 0.0 for s in bank.scenarios] for bank in banks])
        self.least_airspeeds = least / np.sqrt([[bank.airframe.mass] for bank in banks])
        self.signatures = np.array([bank.signatures.T for bank in banks])
        self.spreads = np.array([bank.spreads.T for bank in banks])
        self.tolerance = np.array([bank.tolerance for bank in banks])


def _place(bank: Bank, trim: Trim) -> tuple[float, float, float]:
    return OperatingPoint(trim.state[af.ALTITUDE], trim.state[af.SPEED], bank.airframe.flap_angle).place


class Scheduler:
    """Starts at the point numbered `point`.

    Attributes
    ----------
    point
        The bank whose controllers fly.
    weights
        The share of each bank in the blend of the stored models.
    """

    def __init__(self, points: Points, point: int, settings: Scheduling) -> None:
        self.points, self.point, self._settings = points, point, settings
        self.weights, self._place, self._scenario = np.eye(len(points.banks))[point], (math.inf,) * 3, 0

    def follow(self, now: OperatingPoint, scenario: int) -> float:
        """Choose the point for this scenario, and return the share of the weights that has moved."""
        s, points = self._settings, self.points
        if len(points.banks) == 1 or not now.speed > 0:
            return 0.0
        place = now.place
        if scenario == self._scenario and math.dist(place, self._place) < s.step:
            return 0.0
        self._place, self._scenario = place, scenario
        # A point without the scenario's own controllers is used only where none that has them is near.
        away = reaches(points.places[:, scenario], place) + s.furthest * ~points.flown[:, scenario]
        if away.min() < away[self.point] - s.hysteresis:
            self.point = int(away.argmin())
        before, closeness = self.weights, (np.linalg.norm(points.places[:, 0] - place, axis=1) + _NEAR) ** -s.power
        self.weights = closeness / closeness.sum()
        return float(np.abs(self.weights - before).sum()) / 2

    def blend(self, values: Floats) -> Floats:
        """The blend of an array with a row for each point."""
        return (self.weights @ values.reshape(len(values), -1)).reshape(values.shape[1:])

    def least_airspeed(self, scenario: int) -> float:
        """The least equivalent airspeed at which the scenario trims here at a mass of 1 kg, or the healthy one."""
        flown = self.weights * self.points.flown[:, scenario]
        if not flown.any():
            return self.least_airspeed(0)
        return float(flown @ self.points.least_airspeeds[:, scenario] / flown.sum())
