"""How far a scenario's certificates carry over to the nonlinear aircraft: mismatch, and the time to hand over."""

import math
from dataclasses import dataclass

import numpy as np

from intervalq.controllers.base import Standing
from intervalq.controllers.database import Database
from intervalq.models.design.bank import AXES, Bank, choose_bank
from intervalq.models.design.uncertainty import Design
from intervalq.models.failures import damage
from intervalq.onboard.autopilot import Autopilot, Command
from intervalq.onboard.axis import BITS
from intervalq.onboard.laws import ControlLaw, control_laws
from intervalq.onboard.status import Status
from intervalq.simulation.loop import fly
from intervalq.simulation.trial import Strike, Trial

SCALES = (0.5, 1.0, 1.5, 2.0)
LONGEST_DELAY = 10.0
_STRIKE_TIME = 15.0


@dataclass(frozen=True)
class Margins:
    """`inside` is the share of fresh mismatch samples within the bound, at each of `SCALES` times the envelope.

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
    autopilot, found = Autopilot(database, bank.name), []
    for index, law in enumerate(control_laws(bank, database)):
        if not law.borrowed:
            controllers = [pilot.policy.controller for pilot in law.pilots]
            scenario, banks = bank.scenarios[index], (0.0, bank.assumptions.bank, -bank.assumptions.bank)
            found.append(
                Margins(
                    scenario.name,
                    {axis: controller.standing for axis, controller in zip(AXES, controllers, strict=True)},
                    _inside(bank, index, law, seed),
                    tuple(_hand_over(autopilot, index, law, angle, seed + i) for i, angle in enumerate(banks)),
                )
            )
    return found


def _inside(bank: Bank, index: int, law: ControlLaw, seed: int) -> dict[float, float]:
    scenario, problems = bank.scenarios[index], tuple(pilot.policy.controller.problem for pilot in law.pilots)
    damaged, axes = damage(bank.airframe, scenario.failure), tuple(scenario.axes[axis] for axis in AXES)
    design = Design(
        bank.airframe, damaged, np.array(bank.signatures[index]), law.trim, axes, problems, bank.assumptions
    )
    bound = np.concatenate([s.bound for problem in problems for s in problem.disturbances if s.name == "mismatch"])
    # The bound itself came from the seed 0.
    return {scale: float((np.abs(design.mismatch(seed + 1, scale)) <= bound).all(axis=1).mean()) for scale in SCALES}


def _hand_over(autopilot: Autopilot, index: int, law: ControlLaw, angle: float, seed: int) -> float | None:
    bank = autopilot.bank
    inside: list[bool] = []
    signature, still = np.array(bank.signatures[index]), np.zeros(len(bank.airframe.effectors), complex)

    def try_to_take_over(time: float, command: Command) -> None:
        if time > _STRIKE_TIME - bank.dt / 2 and all(inside):
            reasons = 0
            for pilot, goal in zip(law.pilots, (0.0, angle), strict=True):
                pilot.engage()
                reasons |= pilot.step(
                    autopilot.observer.filter, signature, 0.0, goal, still, 0.0, False, command.action.copy()
                )
            inside.append(not reasons & BITS[Status.OUTSIDE])

    strike = Strike(_STRIKE_TIME, bank.scenarios[index].failure)
    trial = Trial(bank.name, (strike,), seed, bank.assumptions.gust_sigma, ((0.0, angle),), seconds=LONGEST_DELAY)
    fly(autopilot, trial, "no-switching", watch=try_to_take_over)
    return math.fsum([bank.dt] * (sum(inside) - 1)) if any(inside) else None
