"""What each scenario has to spare: the stability margins of its loops, its mismatch, and the time to hand over."""

import math
from dataclasses import dataclass, replace

import numpy as np

from intervalq.controllers.base import Standing
from intervalq.controllers.database import Database
from intervalq.controllers.database.loops import LoopRow, bank_loops
from intervalq.identification.online.belief import belief
from intervalq.models.design.bank import AXES, Bank, Goals, choose_bank
from intervalq.models.design.point import DesignPoint
from intervalq.models.failures import damage
from intervalq.models.problem import DEVIATIONS
from intervalq.onboard.autopilot import Autopilot, Command
from intervalq.onboard.laws import ControlLaw, Laws
from intervalq.onboard.probe import new_probe
from intervalq.onboard.tube import Conditions
from intervalq.simulation.loop import fly
from intervalq.simulation.trial import Strike, Trial

SCALES = (0.5, 1.0, 1.5, 2.0)
LONGEST_DELAY = 10.0
_STRIKE_TIME = 15.0
_UNCLAIMED = Conditions(1.0, 1.0, math.inf, math.inf, trusted=False)


@dataclass(frozen=True)
class Margins:
    """`loops` holds the stability margins of each law, in each loop, at each actuator.

    `inside` is the share of fresh mismatch samples within 3.3 of the design's deviations, at each of `SCALES`
    times the closed loop's spread.

    `hand_over` holds, for each start, the longest delay (up to 10 s) for which the healthy controller keeps the
    aircraft inside this scenario's invariant sets. It is None where the aircraft is outside them when the failure
    strikes, as it is when the two trims lie far apart. The starts are level flight and full bank to each side, in the
    design turbulence. Both are empty unless they were asked for.
    """

    scenario: str
    standings: dict[str, Standing]
    inside: dict[float, float]
    hand_over: tuple[float | None, ...]
    loops: list[LoopRow]


def margins(
    database: Database, condition: str | None = None, seed: int = 1, *, hand_over: bool = True
) -> list[Margins]:
    """The margins of each scenario that has controllers of its own. Without `hand_over`, nothing is flown."""
    bank, standings = choose_bank(database.banks, condition), database.standings
    found = {}
    for name, loops in bank_loops(database, bank).items():
        index = bank.names.index(name)
        own = {axis: Standing(standings[bank.scenarios[index].controllers[axis]]) for axis in AXES}
        found[index] = Margins(name, own, {}, (), loops)
    if hand_over:
        autopilot, laws = Autopilot(database, bank.name, prepare="none"), Laws(bank, database, bank.assumptions.tuning)
        banks = (0.0, bank.assumptions.bank, -bank.assumptions.bank)
        for index, row in found.items():
            delays = (_hand_over(autopilot, bank, index, laws[index], angle, seed + i) for i, angle in enumerate(banks))
            found[index] = replace(row, inside=_inside(bank, index, laws[index], seed), hand_over=tuple(delays))
    return list(found.values())


def _inside(bank: Bank, index: int, law: ControlLaw, seed: int) -> dict[float, float]:
    scenario, problems = bank.scenarios[index], {axis: p.policy.controller.problem for axis, p in law.pilots.items()}
    damaged, signature = damage(bank.airframe, scenario.failure), np.array(bank.signatures[index])
    point = DesignPoint(bank.airframe, damaged, signature, law.trim, scenario.axes, problems, bank.assumptions)
    bound = DEVIATIONS * np.sqrt(np.concatenate([pilot.tube.designed.diagonal() for pilot in law.pilots.values()]))
    # The bound itself came from the seed 0.
    samples = {scale: np.hstack(list(point.mismatch(seed + 1, scale).values())) for scale in SCALES}
    return {scale: float((np.abs(rows) <= bound).all(axis=1).mean()) for scale, rows in samples.items()}


def _hand_over(autopilot: Autopilot, bank: Bank, index: int, law: ControlLaw, angle: float, seed: int) -> float | None:
    inside: list[bool] = []
    signature, still = np.array(bank.signatures[index]), new_probe(bank)

    def try_to_take_over(time: float, command: Command) -> None:
        if time > _STRIKE_TIME - bank.dt / 2 and all(inside):
            law.engage()
            known, goals = belief(autopilot.observer.filter, signature), Goals(bank=angle)
            for pilot in law.pilots.values():
                pilot.step(known, goals, still, _UNCLAIMED, command.action.copy())
                pilot.policy.reset()
            inside.append(all(pilot.policy.step(pilot.state)[1] for pilot in law.pilots.values()))

    strike = Strike(_STRIKE_TIME, bank.scenarios[index].failure)
    trial = Trial(bank.name, (strike,), seed, bank.assumptions.gust_sigma, ((0.0, angle),), seconds=LONGEST_DELAY)
    fly(autopilot, trial, "no-switching", watch=try_to_take_over)
    return math.fsum([bank.dt] * (sum(inside) - 1)) if any(inside) else None
