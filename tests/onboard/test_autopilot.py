"""The onboard runtime in closed loop with the nonlinear aircraft."""

import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from intervalq.identification.measurement import Measurement
from intervalq.models.errors import InputError
from intervalq.models.failures import Effect, Failure
from intervalq.onboard.autopilot import Autopilot
from intervalq.onboard.events import Kind
from intervalq.onboard.status import Status
from intervalq.simulation.campaign.score import score
from intervalq.simulation.loop import fly
from intervalq.simulation.plant import TRUTH, TablePlant
from intervalq.simulation.sensors import Sensors
from intervalq.simulation.trial import Strike, Trial, find_failure, turns

MODERATE = 7.5 * 0.3048
TURNS = turns(np.random.default_rng(0), 400)


def trial(autopilot, *failures, at=15.0, **settings):
    found = [find_failure(autopilot.bank, f) if isinstance(f, str) else f for f in failures]
    strikes = tuple(Strike(at + 30 * i, failure) for i, failure in enumerate(found))
    return Trial("approach", strikes, **{"banks": TURNS, "seconds": 40.0} | settings)


def kinds(flight):
    return {event.kind for event in flight.events}


def test_a_healthy_aircraft_tracks_in_silence_and_is_mostly_certified(autopilot, flight_database):
    flight = fly(autopilot, trial(autopilot, seconds=300))
    result = score(flight, flight_database)
    assert flight.events == ()
    assert result.certified_steps > 0.8 * result.steps
    assert result.wrongly_certified == 0
    assert result.bank_error < 6
    assert result.path_error < 1


def test_the_filter_is_as_sure_as_it_says(autopilot):
    surprises = []

    def watch(time, command):
        ekf = autopilot.observer.filter
        surprises.append(ekf.y @ ekf.SI @ ekf.y if time > 20 else np.nan)

    fly(autopilot, trial(autopilot, seconds=200, gust_sigma=MODERATE, seed=2), watch=watch)
    assert np.nanmean(surprises) == pytest.approx(13, rel=0.1)
    assert np.sqrt(autopilot.observer.filter.process.gust_variance[:3]) == pytest.approx(MODERATE, rel=0.2)


def test_turbulence_that_fills_the_limits_is_not_certified_and_raises_no_inversion(autopilot):
    flight = fly(autopilot, trial(autopilot, seconds=200, gust_sigma=2 * MODERATE))
    assert np.mean(flight.statuses == 0) < 0.05
    assert not kinds(flight) & {Kind.INVERSION, Kind.SWITCH}


def test_switching_saves_an_aircraft_whose_ailerons_reverse(autopilot):
    without, saved = (fly(autopilot, trial(autopilot, "aileron-reversal"), v) for v in ("no-switching", "switching"))
    assert without.loss == "bank over 60 deg"
    assert (saved.lost, saved.selected) == (False, "aileron-reversal")
    assert saved.seconds_to_select < 5
    assert "kt" in saved.switches[-1].message


def test_the_wrong_controller_inverts_the_value_intervals(autopilot):
    flight = fly(autopilot, trial(autopilot, "aileron-reversal"), "no-switching")
    inversions = [event for event in flight.events if event.kind is Kind.INVERSION]
    assert 15 < inversions[0].time < flight.time[-1] - 1
    assert "lateral" in inversions[0].message
    assert not np.any(flight.statuses[flight.time >= inversions[0].time] == 0)


@pytest.mark.parametrize("name", ["aileron-weak", "rudder-jam:4", "engine-4-out"])
@pytest.mark.parametrize("banks", [(), TURNS], ids=["level", "turning"])
def test_failures_are_identified(autopilot, name, banks):
    flight = fly(autopilot, trial(autopilot, name, banks=banks, seconds=60.0))
    assert (flight.lost, flight.selected) == (False, name.replace(":4", ":5"))
    assert Kind.SENSOR not in kinds(flight)


def test_a_late_failure_is_found_as_fast_as_an_early_one(autopilot):
    assert fly(autopilot, trial(autopilot, "engine-4-out", at=900.0, seconds=10)).seconds_to_select < 2


def test_a_gradual_failure_is_followed(autopilot):
    slow = replace(find_failure(autopilot.bank, "rudder-jam:5"), onset_seconds=60.0)
    assert fly(autopilot, trial(autopilot, slow, seconds=100)).selected == "rudder-jam:5"


def test_a_second_failure_is_followed(autopilot):
    reversal = Failure("reversal", (Effect("effectiveness", 3, ("aileron",)),))  # From half its effect to minus one.
    flight = fly(autopilot, trial(autopilot, "aileron-weak", reversal))
    assert flight.bank.names[flight.selections[round(44 / 0.2)]] == "aileron-weak"
    assert (flight.lost, flight.selected) == (False, "aileron-reversal")


def test_a_failure_near_no_model_is_announced_and_no_stored_controller_is_certified(autopilot):
    flight = fly(autopilot, trial(autopilot, Failure("wing", (Effect("wing", 0.5, ("left",)),))))
    assert Kind.UNKNOWN in kinds(flight)
    assert not flight.lost
    assert not np.any(flight.statuses[(flight.time > 16) & ~flight.redesigned] == 0)


@pytest.mark.parametrize(
    ("kind", "sensor", "offset"),
    [
        ("biased", "beta", 1.5),
        ("biased", "r", 1.0),
        ("biased", "airspeed", -30),
        ("dead", "p", 1),
        ("frozen", "alpha", 1),
        ("nan", "bank", 1),
    ],
)
def test_a_sensor_fault_is_isolated_and_not_taken_for_damage(autopilot, kind, sensor, offset):
    flight = fly(autopilot, trial(autopilot, Failure("fault", (Effect(f"sensor-{kind}", offset, (sensor,)),))))
    assert {e.subject for e in flight.events if e.kind is Kind.SENSOR} == {sensor}
    assert (flight.lost, flight.switches) == (False, [])
    assert np.abs(flight.states[-1, 7] - flight.true("bank")[-1]) < math.radians(2)


def steered(autopilot, seconds, spoil=lambda frame, z: z, **commands):
    plan, frames = trial(autopilot, seconds=seconds), round(seconds / autopilot.dt)
    plant, sensors = TablePlant(autopilot.bank, plan, frames), Sensors(autopilot.bank.assumptions, plan, frames)
    autopilot.reset(plant.commands)
    history = []
    for frame in range(frames):
        z = spoil(frame, sensors.read(plant.truth(), frame, 0.0))
        history.append(autopilot.step(Measurement(*z), **commands))
        plant.step(history[-1].action, 0.0)
    return dict(zip(TRUTH, plant.truth(), strict=True)), history


def test_heading_and_altitude_are_held(autopilot):
    end, _ = steered(autopilot, 220, heading=math.radians(-100), altitude=1050.0)
    assert math.degrees(end["heading"]) == pytest.approx(-100, abs=3)
    assert end["altitude"] == pytest.approx(1050, abs=25)


@pytest.mark.parametrize("garbage", [np.nan, np.inf, 1e300, 0.0, -1e3])
@pytest.mark.parametrize("when", [0, 100])
def test_a_bad_sample_is_not_certified_and_does_not_poison_the_next(autopilot, garbage, when):
    end, history = steered(autopilot, 70, lambda frame, z: np.full_like(z, garbage) if frame == when else z)
    assert history[when].status is not Status.CERTIFIED
    assert np.isfinite([command.action for command in history]).all()
    assert {command.scenario for command in history} == {"healthy"}
    assert Status.CERTIFIED in {command.status for command in history[-50:]}
    assert abs(end["bank"]) < 0.05


def test_bad_calls_are_refused(autopilot, flight_database):
    with pytest.raises(InputError, match=r"every 0\.2 s"):
        Autopilot(flight_database, dt=0.1)
    with pytest.raises(InputError, match="airspeed, alpha"):
        autopilot.step(np.zeros(5))
    with pytest.raises(InputError, match="not finite"):
        autopilot.step(Measurement(), bank=math.nan)
    with pytest.raises(InputError, match='Did you mean "aileron-weak"'):
        autopilot.hold("aileron-week")


def test_nothing_is_compiled_or_opened_in_flight(flight_database):
    script = f"""
import gc, sys
import numpy as np
from numba.core.dispatcher import Dispatcher
from intervalq.controllers.database import Database
from intervalq.onboard.autopilot import Autopilot

autopilot = Autopilot(Database.open({str(flight_database.path)!r}))
compiled = lambda: sum(len(d.signatures) for d in gc.get_objects() if isinstance(d, Dispatcher))
random, opened, before = np.random.default_rng(0), [], compiled()
sys.addaudithook(lambda event, arguments: opened.append(arguments) if event == "open" else None)
level = np.array([*autopilot.bank.trim.state, 1, 0, -9.8, 0, 0])
for frame in range(400):
    command = autopilot.step(level * (1 + 0.01 * random.standard_normal(14)) + 0.002 * random.standard_normal(14))
print(compiled() - before, len(opened), command.scenario != "healthy")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "0 0 True\n"


def test_a_step_after_an_override_is_not_certified(autopilot):
    plan = trial(autopilot)
    plant, sensors = TablePlant(autopilot.bank, plan, 300), Sensors(autopilot.bank.assumptions, plan, 300)
    autopilot.reset(applied := plant.commands)
    statuses = []
    for frame in range(300):
        command = autopilot.step(sensors.read(plant.truth(), frame, 0.0), applied=applied)
        applied = command.action + 0.002 * (frame == 250)
        plant.step(applied, 0.0)
        statuses.append(command.status)
    assert statuses[250:253] == [Status.CERTIFIED, Status.OVERRIDDEN, Status.CERTIFIED]
