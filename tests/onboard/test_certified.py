"""Each assumption that guards the word "certified" ends it when it is broken, and the claimed risk is true."""

import math

import numpy as np
import pytest

import intervalq
from intervalq import Status
from intervalq.controllers.database import save
from intervalq.models.design.banks import design
from intervalq.models.design.filter_model import BIASES, PARAMETERS
from intervalq.models.failures import Effect, Failure
from intervalq.onboard import engagement, tube
from intervalq.onboard.events import Kind
from intervalq.onboard.status import gravest
from intervalq.simulation.campaign.calibration import calibration
from intervalq.simulation.campaign.score import score
from intervalq.simulation.loop import fly
from intervalq.simulation.plant import TablePlant
from intervalq.simulation.sensors import Sensors
from intervalq.simulation.trial import Strike, Trial, turns

SETTLED = 150


@pytest.fixture
def steps(autopilot):
    """`steps(upset)` flies calmly until certified, calls `upset` with the filter, and gives the later commands."""

    def run(upset=lambda ekf: None, frames=1, **commands):
        trial = Trial("approach", (), gust_sigma=0.3)
        plant = TablePlant(autopilot.bank, trial, SETTLED + frames)
        sensors, heard = Sensors(autopilot.bank.assumptions, trial, SETTLED + frames), []
        autopilot.reset(plant.commands)
        for frame in range(SETTLED + frames):
            if frame == SETTLED:
                assert heard[-1].status is Status.CERTIFIED
                upset(autopilot.observer.filter)
            z = sensors.read(plant.truth(), frame, 0.0)
            heard.append(autopilot.step(z, **commands if frame >= SETTLED else {}))
            plant.step(heard[-1].action, 0.0)
        assert all((step.risk <= 1e-4) == (step.status is Status.CERTIFIED) and step.risk > 0 for step in heard)
        return heard[SETTLED:]

    return run


def believing(monkeypatch, **changes):
    """An upset after which the controllers are told of a changed belief."""
    true = engagement.belief

    def changed(*given):
        belief = true(*given)
        return belief._replace(**{name: change(getattr(belief, name)) for name, change in changes.items()})

    return lambda ekf=None: monkeypatch.setattr(engagement, "belief", changed)


def plus(index, amount):
    return lambda values: values + amount * (np.arange(len(values)) == index)


def test_with_nothing_broken_it_stays_certified(steps):
    assert {step.status for step in steps(frames=20)} == {Status.CERTIFIED}


@pytest.mark.parametrize("covariance", ["errors", "corrections"])
def test_a_filter_that_is_much_less_sure(steps, monkeypatch, covariance):
    (step,) = steps(believing(monkeypatch, **{covariance: lambda values: 400 * values}))
    assert step.status is Status.ESTIMATE


def test_a_gust_that_takes_the_sideslip_near_its_limit(steps, monkeypatch):
    (step,) = steps(believing(monkeypatch, x=plus(10, 14.0)))
    assert step.status is Status.OUTSIDE


def test_a_force_that_the_model_lacks(steps, monkeypatch, autopilot):
    found = steps(believing(monkeypatch, change=plus(autopilot.bank.parameters.index("Cl"), 0.02)), frames=10)
    # The force also inverts the intervals, and that finding is the graver.
    assert Status.RESIDUAL in [step.status for step in found]
    assert found[-1].status in (Status.RESIDUAL, Status.INVERSION)


def test_a_surface_whose_effect_is_in_doubt(steps, autopilot):
    def doubt(ekf):
        index = PARAMETERS + autopilot.bank.parameters.index("rudder")
        ekf.P[index, index] += 1.0

    assert steps(doubt)[0].status is Status.IDENTIFYING


def test_a_bias_beyond_the_stated_ones(steps):
    def bias(ekf):
        ekf.x[-BIASES] = math.radians(0.5)

    assert steps(bias)[0].status is Status.ESTIMATE


def test_a_command_that_leaves_no_room_is_flown_uncertified(steps):
    found = steps(frames=500, airspeed=101.0)
    assert (found[0].status, found[-1].status) == (Status.CERTIFIED, Status.SET_POINT)


@pytest.mark.parametrize(
    ("effect", "seconds"),
    [
        (Effect("fin", 0.3), 120),
        (Effect("effectiveness", 0.3, ("elevator",)), 120),
        (Effect("effectiveness", 0.3, ("rudder",)), 120),
        (Effect("sensor-biased", 2.5, ("bank",)), 180),
        (Effect("sensor-biased", 2.5, ("pitch",)), 180),
    ],
    ids=lambda value: getattr(value, "targets", None) and value.targets[0],
)
def test_slow_damage_and_drifting_sensors_end_certification(autopilot, effect, seconds):
    slow = Failure("slow", (effect,), onset_seconds=seconds)
    flight = fly(autopilot, Trial("approach", (Strike(30.0, slow),), seconds=seconds))
    as_healthy = (flight.statuses == 0) & (flight.selections == 0)
    assert as_healthy[(flight.time > 10) & (flight.time < 30)].mean() > 0.7
    assert not as_healthy[flight.time > 30 + 0.85 * seconds].any()


def calibrated(autopilot, database, gust_sigma):
    banks = turns(np.random.default_rng(0), 150)
    trials = (Trial("approach", (), seed, gust_sigma, banks, seconds=150) for seed in range(8))
    return calibration([score(fly(autopilot, trial), database) for trial in trials])


def unwatched(monkeypatch):
    """The tube widens a deviation that its signal does not keep to, which would mend the faults that follow."""
    true = tube.fly
    monkeypatch.setattr(tube, "fly", lambda *given: true(*given[:3], given[3]._replace(signal_seconds=1e9), given[4]))


def test_the_calibration_holds_and_rejects_a_halved_covariance(autopilot, flight_database, monkeypatch):
    honest = calibrated(autopilot, flight_database, 1.5)
    assert honest.holds and honest.certified_hours > 0.2
    true = tube.prepare

    def halved(own, course, belief, conditions, settings):
        """The filter's covariances and the mismatch's."""
        conditions = conditions._replace(inflation=conditions.inflation / 2)
        return true(own, course, belief, conditions, settings._replace(confidence=settings.confidence / 2))

    monkeypatch.setattr(tube, "prepare", halved)
    mended = calibrated(autopilot, flight_database, 1.5).tails  # Unmended, 3 deviations would be passed 12 times over.
    assert all(tail.observed < 2 * tail.claimed for tail in mended if tail.level == 3)
    unwatched(monkeypatch)
    assert not calibrated(autopilot, flight_database, 1.5).holds


def test_the_calibration_rejects_a_status_that_ignores_the_turbulence(autopilot, flight_database, monkeypatch):
    fly(autopilot, Trial("approach", (), seconds=60))
    calm, true = engagement.belief(autopilot.observer.filter, None), tube.prepare

    def blind(own, course, belief, conditions, settings):
        return true(
            own, course, belief._replace(errors=calm.errors, corrections=calm.corrections), conditions, settings
        )

    monkeypatch.setattr(tube, "prepare", blind)
    unwatched(monkeypatch)
    found = calibrated(autopilot, flight_database, 3.5)
    assert not found.holds and not any(tail.holds for tail in found.tails if tail.signal == "beta")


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
