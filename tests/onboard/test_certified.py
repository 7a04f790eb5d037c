"""Each assumption that guards the word "certified" ends it when it is broken, and gives its own status."""

import math

import numpy as np
import pytest

import intervalq
from intervalq import Status
from intervalq.controllers.database import save
from intervalq.models.design.banks import design
from intervalq.onboard import engagement
from intervalq.onboard.events import Kind
from intervalq.onboard.status import gravest
from intervalq.simulation.loop import fly
from intervalq.simulation.plant import TablePlant
from intervalq.simulation.sensors import Sensors
from intervalq.simulation.trial import Trial

SETTLED = 150


@pytest.fixture
def reasons(autopilot, monkeypatch):
    """`reasons(upset)` flies calmly until certified, calls `upset`, and gives each later step's reasons."""
    heard, command = [], engagement.Engagement.command
    monkeypatch.setattr(engagement.Engagement, "command", lambda *given: heard.append(command(*given)) or heard[-1])

    def run(upset=lambda flight: None, frames=1, **commands):
        trial = Trial("approach", (), gust_sigma=0.3)
        plant = TablePlant(autopilot.bank, trial, SETTLED + frames)
        sensors = Sensors(autopilot.bank.assumptions, trial, SETTLED + frames)
        autopilot.reset(plant.commands)
        heard.clear()
        for frame in range(SETTLED + frames):
            if frame == SETTLED:
                assert heard[-1] == set()
                upset(autopilot.observer.filter)
            z = sensors.read(plant.truth(), frame, 0.0)
            plant.step(autopilot.step(z, **commands if frame >= SETTLED else {}).action, 0.0)
        return heard[SETTLED:]

    return run


def believing(monkeypatch, **changes):
    """An upset after which the controllers are told of a changed belief."""
    true = engagement.belief

    def changed(*given):
        belief = true(*given)
        return belief._replace(**{name: change(getattr(belief, name)) for name, change in changes.items()})

    return lambda ekf: monkeypatch.setattr(engagement, "belief", changed)


def plus(index, amount):
    return lambda values: values + amount * (np.arange(len(values)) == index)


def test_with_nothing_broken_it_stays_certified(reasons):
    assert reasons(frames=20) == [set()] * 20


def test_a_gust_beyond_its_bound(reasons, monkeypatch):
    (found,) = reasons(believing(monkeypatch, x=plus(9, 3.6)))
    assert gravest(found) is Status.GUST


def test_an_estimate_that_is_less_sure_than_assumed(reasons, monkeypatch):
    assert reasons(believing(monkeypatch, deviations=lambda values: 3 * values)) == [{Status.ESTIMATE}]


def test_a_force_that_the_model_lacks(reasons, monkeypatch, autopilot):
    (found,) = reasons(believing(monkeypatch, change=plus(autopilot.bank.parameters.index("Cl"), 0.02)))
    assert gravest(found) is Status.RESIDUAL


def test_a_state_outside_the_envelope_and_one_outside_the_set(reasons, monkeypatch):
    near = reasons(believing(monkeypatch, x=plus(7, math.radians(7.5))))[0]
    assert Status.ENVELOPE in near
    monkeypatch.setattr(engagement, "belief", intervalq.identification.online.belief.belief)
    assert Status.OUTSIDE in reasons(believing(monkeypatch, x=plus(7, math.radians(45))))[0]


def test_a_command_beyond_the_certified_range_is_flown_uncertified(reasons):
    found = reasons(frames=120, bank=math.radians(28))
    assert found[0] == set()
    assert gravest(found[-1]) is Status.SET_POINT


def test_the_gravest_reason_is_given():
    assert gravest(set()) is Status.CERTIFIED
    assert gravest({Status.OUTSIDE, Status.SENSOR_FAULT, Status.GUST}) is Status.SENSOR_FAULT


def test_a_stall_is_handed_to_its_controller_and_back(tmp_path):
    (tmp_path / "fleet.toml").write_text('aircraft = "b747"\n[conditions.approach]\nstall_recovery = ["healthy"]')
    banks, problems = design(intervalq.read_fleet(tmp_path / "fleet.toml"))
    stall = problems.pop("approach/healthy/stall")
    controllers = {name: intervalq.train(problem, experiments=10) for name, problem in problems.items()}
    controllers["approach/healthy/stall"] = intervalq.learn(stall, "cells", updates=4000).controller
    database = save(tmp_path / "stall.h5", controllers, banks)
    assert not any(verdict.faults for verdict in database.verify())

    def pitched_up(bank, trial, frames):
        plant = TablePlant(bank, trial, frames)
        plant.state[[0, 1, 3]] = 66.0, math.radians(18.5), math.radians(18)
        plant.step(plant.commands, 0.0)
        return plant

    trial = Trial("approach", (), gust_sigma=0.3, seconds=40)
    flight = fly(intervalq.Autopilot(database), trial, plant=pitched_up)
    stalled = flight.statuses == list(Status).index(Status.STALL)
    assert Kind.STALL in {event.kind for event in flight.events}
    assert stalled[:10].any() and not stalled[-100:].any() and not flight.lost
    assert (flight.commands[stalled][-1, 4:] == 1).all()
