"""Late, missed, noisy and absent readings, an unknown mass, and commands that cannot be flown."""

import math
from dataclasses import replace

import numpy as np
import pytest

import intervalq
from intervalq import InputError, Measurement, Status
from intervalq.controllers.database import save
from intervalq.models.design.banks import design
from intervalq.models.design.filter_model import LATENCY
from intervalq.models.design.tuning import Doubts, Selecting, Tuning
from intervalq.onboard.events import Cause, Kind
from intervalq.onboard.selector import Selector
from intervalq.simulation.loop import fly
from intervalq.simulation.plant import TablePlant
from intervalq.simulation.sensors import Sensors
from intervalq.simulation.trial import Strike, Trial, find_failure, turns

HEALTHY = Trial("approach", (), banks=turns(np.random.default_rng(0), 100), seconds=80.0)
MASS = 255_841


def designed(tmp_path, head):
    (tmp_path / "fleet.toml").write_text(f'aircraft = "b747"\n{head}\n[conditions.approach]')
    banks, problems = design(intervalq.read_fleet(tmp_path / "fleet.toml"))
    return save(tmp_path / "own.h5", {name: intervalq.train(p, experiments=60) for name, p in problems.items()}, banks)


@pytest.mark.parametrize("latency", [0.0, 0.13, 0.4])
def test_an_undeclared_latency_is_estimated_and_does_no_harm(autopilot, latency):
    flight = fly(autopilot, replace(HEALTHY, latency=latency))
    assert (flight.events, flight.lost) == ((), False)
    assert autopilot.observer.filter.x[LATENCY] == pytest.approx(latency, abs=0.02)


def test_a_flight_that_starts_late_in_rough_air_raises_no_alarm(autopilot):
    starts = [replace(HEALTHY, seed=seed, latency=0.4, gust_sigma=4.0, seconds=3.0) for seed in range(25)]
    assert not any(event.kind is Kind.CHANGE for trial in starts for event in fly(autopilot, trial).events)


def test_without_that_estimate_the_same_latency_raises_alarms(flight_database):
    blind = intervalq.Autopilot(flight_database, tuning=Tuning(doubts=Doubts(latency=0.0, latency_walk=0.0)))
    assert Kind.CHANGE in {event.kind for event in fly(blind, replace(HEALTHY, latency=0.4)).events}


def test_a_declared_latency_enters_the_design(tmp_path, flight_database):
    late, name = designed(tmp_path, "latency_s = 0.2"), "approach/healthy/lateral"
    noises = [database.controllers[name].problem.noise for database in (late, flight_database)]
    errors = [np.linalg.norm(noise.error[:4], axis=1) for noise in noises]
    assert (errors[0] >= errors[1]).all() and (errors[0] > errors[1]).any()
    autopilot = intervalq.Autopilot(late)
    assert fly(autopilot, HEALTHY).events == ()
    assert autopilot.observer.filter.x[LATENCY] == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("share", [0.85, 1.15])
def test_the_mass_is_estimated_as_it_falls_and_is_not_taken_for_damage(autopilot, share):
    flight = fly(autopilot, replace(HEALTHY, mass=share * MASS, burn=1e-4, seconds=200.0))
    assert flight.events == ()
    assert autopilot.mass == pytest.approx(share * MASS * 0.98, rel=0.03)


def test_noisier_sensors_are_adapted_to(autopilot):
    assert fly(autopilot, replace(HEALTHY, noise=1.5)).events == ()
    assert np.median(autopilot.observer.filter.sight.sigma / autopilot.bank.assumptions.noise) == pytest.approx(
        1.5, rel=0.1
    )


def test_missed_frames_are_bridged_and_never_certified(autopilot):
    heard = []
    flight = fly(
        autopilot, replace(HEALTHY, missed=0.1), watch=lambda time, command: heard.append((time, command.status))
    )
    times, statuses = zip(*heard, strict=True)
    after_gaps = set(statuses[1 + np.argmax(np.diff(times) > 0.3) :])
    assert flight.events == ()
    assert Status.TIMING in after_gaps and Status.CERTIFIED not in after_gaps


def test_certification_returns_a_minute_after_a_missed_frame(autopilot):
    trial = replace(HEALTHY, banks=())
    plant, sensors = TablePlant(autopilot.bank, trial, 500), Sensors(autopilot.bank.assumptions, trial, 500)
    autopilot.reset(plant.commands)
    certified = []
    for frame in range(500):
        z, time = sensors.read(plant.truth(), frame, 0.0), frame * autopilot.bank.dt
        if frame != 150:
            command = autopilot.step(z, time=time)
            certified += [time] * (command.status is Status.CERTIFIED)
        plant.step(command.action, 0.0)
    assert np.diff(certified).max() == pytest.approx(60, abs=1)


def test_an_absent_sensor_is_no_fault(tmp_path):
    flight = fly(intervalq.Autopilot(designed(tmp_path, 'absent = ["beta"]')), HEALTHY)
    assert np.isnan(flight.measurements[:, Measurement._fields.index("beta")]).all()
    assert flight.events == () and np.mean(flight.statuses == 0) > 0.3
    with pytest.raises(InputError, match="cannot do without it"):
        designed(tmp_path, 'absent = ["q"]')


def test_an_estimate_that_jumps_between_models_does_not_churn_the_selector(flight_database):
    bank = flight_database.banks["approach"]

    def switches(settings):
        random, selector, held = np.random.default_rng(0), Selector(bank, settings), []
        for _ in range(1500):
            estimate = random.choice([-1.0, 1.0]) * bank.signatures[random.integers(1, 6)]
            selector.measure(estimate, np.diag(bank.tolerance**2))
            selector.decide(estimate)
            held.append(selector.selected)
        return np.count_nonzero(np.diff(held)), np.mean(np.equal(held, 0))

    assert switches(Selecting(restless=math.inf))[0] > 500
    count, healthy = switches(Selecting())
    assert count < 60 and healthy > 0.7


def commanded(autopilot, seconds, failure=None, **commands):
    trial = Trial("approach", (Strike(5.0, find_failure(autopilot.bank, failure)),) if failure else (), gust_sigma=0.3)
    frames, events = round(seconds / autopilot.dt), []
    plant, sensors = TablePlant(autopilot.bank, trial, frames), Sensors(autopilot.bank.assumptions, trial, frames)
    autopilot.reset(plant.commands)
    for frame in range(frames):
        command = autopilot.step(sensors.read(plant.truth(), frame, 0.2 * frame), **commands)
        plant.step(command.action, 0.2 * frame)
        events += [event for event in command.events if event.kind is Kind.LIMIT]
    return Measurement(*plant.truth()[:14]), events


def test_a_slower_speed_is_flown_with_an_engine_out(autopilot):
    end, events = commanded(autopilot, 150, "engine-4-out", airspeed=75.0)
    assert (end.airspeed, events) == (pytest.approx(75 * 1.045, abs=1.5), [])


@pytest.mark.parametrize(
    ("command", "cause", "words"),
    [
        ({"airspeed": 40.0}, Cause.TOO_SLOW, "not 78 kt: any slower is too near a stall"),
        ({"airspeed": 150.0}, Cause.TOO_FAST, "too near an overspeed"),
        ({"bank": 1.0}, Cause.TOO_STEEP, "The bank is held at 30.0 deg, not 57.3 deg"),
        ({"path": math.radians(9.5)}, Cause.OUT_OF_REACH, "the thrust is at the end of its range"),
    ],
)
def test_a_command_that_is_held_back_is_announced_once(autopilot, command, cause, words):
    (event, *more) = commanded(autopilot, 45, **command)[1]
    assert event.cause is cause and words in event.message
    assert cause not in {other.cause for other in more}


def test_a_given_mass_is_taken_and_bad_signals_are_refused(autopilot):
    commanded(autopilot, 2, mass=250_000.0)
    assert autopilot.mass == pytest.approx(250_000, rel=1e-3)
    z = Measurement(*autopilot.bank.trim.state)
    autopilot.step(z, time=5.0)
    for given, message in [
        ({"time": 5.0}, "each measurement once"),
        ({"mass": 250.0}, "in kg"),
        ({"flaps": 20.0}, "in radians"),
        ({"gear": 2.0}, "1 for down"),
        ({"runway": 0.0}, "known position"),
    ]:
        with pytest.raises(InputError, match=message):
            autopilot.step(z, **given)
