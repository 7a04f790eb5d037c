"""A database whose certificates all hold is still refused if they are not for its own aircraft."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from intervalq.controllers.database import Database, save
from intervalq.models.errors import InputError
from intervalq.onboard.autopilot import Autopilot
from intervalq.synthesis.linear import train

RELEASED = Path(__file__).parents[1] / "released" / "fleet1.h5"
LATERAL = "approach/healthy/lateral"


def scenario(bank, index, **changes):
    return replace(
        bank, scenarios=tuple(replace(s, **changes) if i == index else s for i, s in enumerate(bank.scenarios))
    )


def assuming(bank, **changes):
    return replace(bank, assumptions=replace(bank.assumptions, **changes))


def with_source(problem, name, **changes):
    return replace(
        problem, disturbances=tuple(replace(s, **changes) if s.name == name else s for s in problem.disturbances)
    )


def slowed(airframe):
    return replace(airframe, effectors=tuple(replace(e, rate=e.rate / 2) for e in airframe.effectors))


BANKS = {
    "another's controllers": (lambda b: scenario(b, 1, controllers=b.scenarios[0].controllers), "linearization"),
    "another's axes too": (
        lambda b: scenario(b, 1, controllers=b.scenarios[0].controllers, axes=b.scenarios[0].axes),
        "linearization",
    ),
    "mass": (lambda b: replace(b, airframe=b.airframe.with_mass(1.02 * b.airframe.mass)), "not steady"),
    "inertia": (lambda b: replace(b, airframe=replace(b.airframe, inertia=1.05 * b.airframe.inertia)), "linearization"),
    "stall": (lambda b: replace(b, airframe=replace(b.airframe, stall_alpha=0.2)), "allows a stall"),
    "rates": (lambda b: replace(b, airframe=slowed(b.airframe)), "faster than it can"),
    "dt": (lambda b: replace(b, dt=0.1), "runs every 0.2 s"),
    "no dt": (lambda b: replace(b, dt=math.nan), "frame time"),
    "gusts": (lambda b: assuming(b, gust_sigma=2.0), "stated gusts"),
    "no gusts": (lambda b: assuming(b, gust_sigma=math.nan), "finite"),
    "probe": (lambda b: assuming(b, probe=2 * b.assumptions.probe), "room for the probe"),
    "short trim": (lambda b: scenario(b, 1, trim=replace(b.trim, commands=np.zeros(2))), "do not fit together"),
}
PROBLEMS = {
    "no disturbances": (lambda p: replace(p, disturbances=()), "stated gusts"),
    "zero gusts": (lambda p: with_source(p, "gust", bound=0 * p.disturbances[0].bound), "stated gusts"),
    "no mismatch": (lambda p: replace(p, disturbances=p.disturbances[:1]), "no mismatch"),
    "no reserves": (lambda p: replace(p, reserves=()), "room for"),
}


@pytest.fixture(scope="module")
def released():
    database = Database.open(RELEASED)
    return dict(database.controllers), database.banks["approach"]


def faults(database):
    return "; ".join(fault for verdict in database.verify() for fault in verdict.faults)


def refused(database, cause):
    assert cause in faults(database)
    with pytest.raises(InputError, match="It is not flown"):
        Autopilot(database)


@pytest.mark.parametrize("case", BANKS)
def test_a_bank_that_is_not_its_controllers_own(released, tmp_path, case):
    (controllers, bank), (change, cause) = released, BANKS[case]
    refused(save(tmp_path / "false.h5", controllers, {"approach": change(bank)}), cause)


@pytest.mark.parametrize("case", PROBLEMS)
def test_a_controller_that_was_trained_on_an_easier_problem(released, tmp_path, case):
    (controllers, bank), (change, cause) = released, PROBLEMS[case]
    easier = train(change(controllers[LATERAL].problem), experiments=2)
    assert easier.verify() == []
    refused(save(tmp_path / "false.h5", controllers | {LATERAL: easier}, {"approach": bank}), cause)


def with_noise(problem, **changes):
    return replace(problem, noise=replace(problem.noise, **changes))


def with_sources(problem, **changes):
    return with_noise(problem, sources=replace(problem.noise.sources, **changes))


NOISES = {
    "shocks": lambda p: with_noise(p, shocks=0.9 * p.noise.shocks),
    "error": lambda p: with_noise(p, error=0.9 * p.noise.error),
    "risk": lambda p: with_noise(p, risk=0.01),
    "gust_sigma": lambda p: with_noise(p, gust_sigma=9.0),
    "E": lambda p: with_sources(p, E=0.99 * p.noise.sources.E),
    "correlation": lambda p: with_sources(p, correlation=0.99 * p.noise.sources.correlation),
    "felt": lambda p: with_sources(p, felt=0 * p.noise.sources.felt),
}


@pytest.mark.parametrize("case", NOISES)
def test_verify_derives_the_noise_again(flight_database, tmp_path, case):
    bank = flight_database.banks["approach"]
    bank = replace(bank, scenarios=bank.scenarios[:1], signatures=bank.signatures[:1], spreads=bank.spreads[:1])
    honest = {name: flight_database.controllers[name] for name in bank.scenarios[0].controllers.values()}
    easier = train(NOISES[case](honest[LATERAL].problem), experiments=2)
    assert easier.verify() == []
    assert "does not have" in faults(save(tmp_path / "a.h5", honest | {LATERAL: easier}, {"approach": bank}))


def test_verify_derives_the_signatures_again(released, tmp_path):
    controllers, bank = released
    swapped = replace(bank, signatures=bank.signatures[[0, 2, 1, 3]])
    assert "its signature" in faults(save(tmp_path / "b.h5", controllers, {"approach": swapped}))
