"""Design and train one more scenario for a bank that is already stored."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from intervalq.controllers.database import Database, extend
from intervalq.controllers.linear.controller import LinearController
from intervalq.models.airframe import SPEED
from intervalq.models.design.axes import requirements
from intervalq.models.design.bank import Bank, choose_bank, schedule_of
from intervalq.models.design.scenario import design_scenario, severity_spread
from intervalq.models.errors import InputError
from intervalq.models.failures import Failure
from intervalq.synthesis.linear import train


def with_failure(bank: Bank, failure: Failure) -> tuple[Bank, dict[str, LinearController]]:
    """The bank with this failure as its last scenario, and that one's controllers by name, if it has a trim.

    It does what a batch does for each failure, with the settings that the bank was designed with.
    """
    if not bank.assumptions.chosen:
        raise InputError(f'"{bank.name}" does not record the settings that it was designed with. Synthesize it again.')
    needs = requirements(bank.dt, bank.assumptions, bank.trim.state.item(SPEED))
    scenario, fit, problems = design_scenario(bank.name, bank.airframe, bank.trim, needs, bank.masses, failure)
    experiments = bank.assumptions.tuning.redesigning.experiments
    longer = replace(
        bank,
        scenarios=(*bank.scenarios, scenario),
        signatures=np.vstack([bank.signatures, fit]),
        spreads=np.vstack([bank.spreads, severity_spread(bank.airframe, failure, scenario.trim or bank.trim, fit)]),
        reach=np.maximum(bank.reach, np.abs(fit)),
    )
    return longer, {name: train(problem, experiments=experiments) for name, problem in problems.items()}


def add_failure(path: str | os.PathLike[str], failure: Failure, name: str | None = None) -> Database:
    """Train a failure, such as one of `Autopilot.designs`, into the database at `path`, and open that.

    It is added, under `name` if one is given, at every point of the schedule of the condition that it strikes at.
    """
    failure = replace(failure, name=name or failure.name)

    def additions(old: Database) -> tuple[dict[str, LinearController], dict[str, Bank]]:
        banks = schedule_of(old.banks, choose_bank(old.banks, next(iter(failure.conditions), None)))
        if ":" in failure.name or "/" in failure.name or failure.name in {s.failure.family for s in banks[0].scenarios}:
            raise InputError(f'{path}: the name "{failure.name}" is taken, or has a ":" or a "/". Give another.')
        done = [with_failure(bank, failure) for bank in banks]
        return {name: each for _, own in done for name, each in own.items()}, {bank.name: bank for bank, _ in done}

    return extend(Path(path), additions)
