"""One failure at one condition: its trim, its advice and its control problems."""

import math
from dataclasses import replace
from itertools import takewhile

from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.design.advice import advise, approach_speed
from intervalq.models.design.axes import NoControl, Requirements
from intervalq.models.design.bank import Scenario, Trim
from intervalq.models.design.point import design_point
from intervalq.models.design.signature import signature
from intervalq.models.failures import Failure, damage
from intervalq.models.problem import LinearProblem
from intervalq.models.trim import NoTrim


def design_scenario(
    condition: str, healthy: Airframe, usual: Trim, needs: Requirements, masses: tuple[float, ...], failure: Failure
) -> tuple[Scenario, Floats, dict[str, LinearProblem]]:
    """The scenario, its signature and its problems by name, where `healthy` has the trim `usual`."""
    damaged = damage(healthy, failure)
    try:
        point = design_point(healthy, damaged, usual, needs)
    except (NoTrim, NoControl) as cause:
        reason = f"it has no trim: {cause}" if isinstance(cause, NoTrim) else str(cause)
        return Scenario(failure, reason=reason), signature(healthy, damaged, usual), {}
    names = {axis: f"{condition}/{failure.name}/{axis}" for axis in point.axes}
    problems = {names[axis]: replace(problem, name=names[axis]) for axis, problem in point.problems.items()}
    landing = (damage(healthy.with_gear_down().with_mass(mass), failure) for mass in masses)
    speeds = list(takewhile(math.isfinite, (approach_speed(each, point.trim) for each in landing)))
    advice = replace(advise(damaged, point.trim), approach=(*speeds, *[math.inf] * (len(masses) - len(speeds))))
    return Scenario(failure, point.trim, advice, point.axes, names), point.signature, problems


def severity_spread(healthy: Airframe, failure: Failure, near: Trim, fit: Floats) -> Floats:
    """One standard deviation of the signature along the failure's severity."""
    if failure.least == failure.most:
        return 0.03 * fit
    least, most = (signature(healthy, damage(healthy, failure.at(end)), near) for end in (failure.least, failure.most))
    # A severity at the end of its sweep stands for one side only, and is given the same width as the others.
    severity = failure.effects[0].severity
    return (
        (most - least) / (failure.most - failure.least) * max(severity - failure.least, failure.most - severity) * 0.6
    )
