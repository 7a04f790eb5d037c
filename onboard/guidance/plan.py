"""Choose the flaps and the speed to land with, from the identified model."""

import math
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from intervalq.models.airframe import Airframe, Role
from intervalq.models.design.bank import Bank
from intervalq.models.design.tuning import Tuning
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


def _rolls_by_rudder(bank: Bank, scenario: int) -> bool:
    roles = {e.role for e in compress(bank.airframe.effectors, bank.scenarios[scenario].used)}
    return Role.YAW in roles and Role.ROLL not in roles


def plan_approach(
    points: Points, scenario: int, mass: float, flaps: float, gust: float, tuning: Tuning
) -> ApproachPlan | None:
    """The slowest approach that can be reached from these `flaps`, in gusts of this deviation.

    It is None if the scenario trims at no point near the ground.
    """
    s, least, plans = tuning.approaching, least_airspeeds(points, scenario, mass), {}

    def can_reach(airframe: Airframe) -> bool:
        """Whether at each detent on the way, it can slow to what the next one allows."""
        return all(
            s.flap_factor * least_between(least, before) < tuning.commanding.fastest(airframe.placard(after), gust)
            for before, after in pairwise(airframe.flaps.detents if airframe.flaps else ())
            if flaps < after <= airframe.flap_angle
        )

    for bank in points.banks:
        if bank.masses and (advice := bank.scenarios[scenario].advice) and can_reach(bank.airframe):
            angle, greatest = bank.airframe.flap_angle, bank.airframe.max_airspeed
            speed, fastest = _approach_speed(bank, scenario, mass), tuning.commanding.fastest(greatest, gust)
            speed += min(s.gust_additive * gust, s.most_additive * speed)
            speed = max(speed, s.gusts_by_rudder * gust * _rolls_by_rudder(bank, scenario))
            if speed <= min(fastest, greatest - s.gust_room * gust):
                plans[0.0, speed, angle] = ApproachPlan(angle, speed, True)
            else:
                # The flaps that would have their margins up to the greatest mass come nearest to having them now.
                # Of those, the least leave the most thrust and the most speed to steer with.
                speed, masses = s.last_resort * least[angle], float(np.isfinite(advice.approach).sum())
                plans[1.0 + (speed > fastest), -masses, angle] = ApproachPlan(angle, min(speed, fastest), False)
    return plans[min(plans)] if plans else None
