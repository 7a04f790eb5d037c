"""How far a scenario's certificates carry over to the nonlinear aircraft: mismatch, and the time to hand over."""

import math
from dataclasses import dataclass

import numpy as np

from intervalq.controllers.base import Standing
from intervalq.controllers.database import Database
from intervalq.identification.online.belief import belief
from intervalq.models.design.bank import Bank, Goals, choose_bank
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
    """`inside` is the share of fresh mismatch samples within 3.3 of the design's deviations, at each of `SCALES`
    times the closed loop's spread.

    `hand_over` holds, for each start, the longest delay (up to 10 s) for which the healthy controller keeps the
    aircraft inside this scenario's invariant sets. It is None where the aircraft is outside them when the failure
    strikes, as it is when the two trims lie far apart. The starts are level flight and full bank to each side, in the
    design turbulence.
    """

    scenario: str
    standings: dict[str, Standing]
    inside: dict[float, float]
    hand_over: tuple[float | None, ...]


def margins(database: Database, condition: str | None = None, seed: int = 1) -> list[Margins]:
    """The margins of each scenario that has controllers of its own."""
    bank = choose_bank(database.banks, condition)
    autopilot, found = Autopilot(database, bank.name, prepare="none"), []
    laws = Laws(bank, database, bank.assumptions.tuning)
    for index in range(len(bank.scenarios)):
        if not (law := laws[index]).borrowed:
            scenario, banks = bank.scenarios[index], (0.0, bank.assumptions.bank, -bank.assumptions.bank)
            found.append(
                Margins(
                    scenario.name,
                    {axis: pilot.policy.controller.standing for axis, pilot in law.pilots.items()},
                    _inside(bank, index, law, seed),
                    tuple(_hand_over(autopilot, bank, index, law, angle, seed + i) for i, angle in enumerate(banks)),
                )
            )
    return found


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
