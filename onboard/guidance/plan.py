"""Choose the flaps and the speed to land with, from the identified model."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from intervalq.models.design.bank import Bank
from intervalq.models.design.tuning import Approaching
from intervalq.onboard.scheduler import Points


class ApproachPlan(NamedTuple):
    """The flaps' angle and the equivalent airspeed. Without its `margins` it is the best that is left."""

    flaps: float
    airspeed: float
    margins: bool


def least_airspeeds(points: Points, scenario: int, mass: float) -> dict[float, float]:
    """For each angle of the flaps at which the scenario trims near the ground, the least airspeed of that."""
    least: dict[float, float] = {}
    for bank, speed in zip(points.banks, points.least_airspeeds[:, scenario].tolist(), strict=True):
        if bank.masses and speed:
            angle = bank.airframe.flap_angle
            least[angle] = min(least.get(angle, math.inf), speed * math.sqrt(mass))
    return dict(sorted(least.items()))


def least_between(least: dict[float, float], flaps: float) -> float:
    return float(np.interp(flaps, list(least), list(least.values())))


def _approach_speed(bank: Bank, scenario: int, mass: float) -> float:
    """The stored speed at this mass. At a given angle of attack it grows as the root of the mass."""
    advice = bank.scenarios[scenario].advice
    if advice is None or not advice.approach:
        return math.inf
    heavier = min(int(np.searchsorted(bank.masses, mass)), len(bank.masses) - 1)
    near = slice(max(heavier - 1, 0), heavier + 1)
    per_root = np.divide(advice.approach[near], np.sqrt(bank.masses[near]))
    return (
        float(np.interp(mass, bank.masses[near], per_root)) * math.sqrt(mass)
        if np.isfinite(per_root).all()
        else math.inf
    )


def _can_reach(bank: Bank, flaps: float, least: dict[float, float], settings: Approaching) -> bool:
    """Whether at each detent on the way from `flaps`, it can slow to the next one's greatest airspeed."""
    airframe = bank.airframe
    detents = airframe.flaps.detents if airframe.flaps else ()
    return all(
        settings.flap_factor * least_between(least, before) < settings.placard_share * airframe.placard(after)
        for before, after in pairwise(detents)
        if flaps < after <= airframe.flap_angle
    )


def plan_approach(
    points: Points, scenario: int, mass: float, flaps: float, settings: Approaching
) -> ApproachPlan | None:
    """The slowest approach that can be reached from these `flaps`, or None if it trims at no point near the ground."""
    least, plans = least_airspeeds(points, scenario, mass), []
    for bank in points.banks:
        angle = bank.airframe.flap_angle
        if bank.masses and bank.scenarios[scenario].advice and _can_reach(bank, flaps, least, settings):
            speed, fastest = _approach_speed(bank, scenario, mass), settings.placard_share * bank.airframe.max_airspeed
            last_resort = min(settings.last_resort * least[angle], fastest)
            plans.append(ApproachPlan(angle, speed if speed <= fastest else last_resort, speed <= fastest))
    # With no margins anywhere, the least flaps leave the most thrust and the most speed to steer with.
    return min(plans, key=lambda plan: (0, plan.airspeed) if plan.margins else (1, plan.flaps), default=None)
