"""Whole flights over a schedule, to the runway."""

import json
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numba import typeof

import intervalq
from intervalq.controllers.database import save
from intervalq.models import pinning
from intervalq.models.design.approaching import Approaching
from intervalq.models.design.banks import design
from intervalq.models.design.tuning import Tuning
from intervalq.models.failures import Effect, Failure
from intervalq.onboard.events import Cause
from intervalq.onboard.guidance.plan import plan_approach
from intervalq.onboard.scheduler import Points
from intervalq.simulation.campaign import Runner
from intervalq.simulation.campaign.evidence import cannot_land
from intervalq.simulation.campaign.plan import Plan
from intervalq.simulation.campaign.statistics import Campaign
from intervalq.simulation.loop import fly
from intervalq.simulation.touchdown import BOX, Touchdown
from intervalq.simulation.trial import Start, Strike, Trial, find_failure, landing
from intervalq.synthesis.linear import train

KNOT = 1852 / 3600


@pytest.fixture(scope="module")
def pilot(scheduled_database):
    return intervalq.Autopilot(scheduled_database, "approach", prepare="none")


def to_land(database, failure="healthy", condition="approach", **settings):
    bank = database.banks[condition]
    return landing(Trial(condition, (Strike(15.0, find_failure(bank, failure)),), **settings), bank)


def highest(database):
    return max(database.banks, key=lambda name: database.banks[name].airframe.altitude)


def test_a_schedule_verifies_and_its_points_must_be_of_one_aircraft(scheduled_database, tmp_path):
    assert not any(verdict.faults for verdict in scheduled_database.verify())
    banks = dict(scheduled_database.banks)
    bank = banks[highest(scheduled_database)]
    banks[bank.name] = replace(bank, airframes=tuple(replace(a, table=1.1 * a.table) for a in bank.airframes))
    verdicts = save(tmp_path / "false.h5", scheduled_database.controllers, banks).verify()
    assert [verdict.name for verdict in verdicts if verdict.faults] == [bank.name]


def test_a_failure_is_kept_from_altitude_to_the_runway_without_a_bump(scheduled_database, pilot):
    trial = to_land(
        scheduled_database, "aileron-jam", highest(scheduled_database), latency=0.15, mass=3e5, crosswind=5.0
    )
    flight = fly(pilot, trial)
    assert flight.touchdown.beyond(BOX) == []
    assert [event.subject for event in flight.switches] == ["aileron-jam"]
    assert flight.settings[-1] == pytest.approx([pilot.plan.flaps, 1])
    moves = np.flatnonzero(np.diff(flight.points))
    assert len(moves) >= 4
    for move in moves:
        assert np.abs(flight.true("az")[move : move + 15] + 9.8).max() < 0.25 * 9.8


@pytest.mark.parametrize(("headwind", "crosswind"), [(25, -15), (-10, 15)])
def test_a_healthy_aircraft_lands_in_the_strongest_winds(scheduled_database, pilot, headwind, crosswind):
    trial = to_land(scheduled_database, gust_sigma="light", headwind=headwind * KNOT, crosswind=crosswind * KNOT)
    flight = fly(pilot, trial)
    assert (flight.touchdown.beyond(BOX), flight.switches) == ([], [])
    glide = (flight.true("altitude") < 300) & (flight.true("altitude") > 40)
    slope = np.polyfit(flight.true("north")[glide], flight.true("altitude")[glide], 1)[0]
    assert math.degrees(math.atan(slope)) == pytest.approx(-3, abs=0.1)
    # The wind is real: it shows in the ground speed, and in the crab.
    ground_speed = np.diff(flight.true("north")[glide]).mean() / 0.2
    assert np.sign(flight.true("airspeed")[glide].mean() - ground_speed) == np.sign(headwind)
    assert np.sign(flight.true("heading")[glide].mean()) == np.sign(crosswind)


def test_without_a_flare_the_landing_is_hard(scheduled_database):
    tuning = Tuning(approaching=Approaching(sink=10.0, flare_seconds=0.1))
    flight = fly(
        intervalq.Autopilot(scheduled_database, "approach", tuning=tuning, prepare="none"), to_land(scheduled_database)
    )
    assert flight.touchdown.beyond(BOX) == ["hard"]


def test_thrust_alone_lands(scheduled_database, pilot):
    flight = fly(pilot, to_land(scheduled_database, "thrust-only"))
    assert (flight.touchdown.beyond(BOX), flight.selected) == ([], "thrust-only")
    assert "Land with flaps" in flight.switches[-1].message


@pytest.mark.parametrize("seed", range(3))
def test_a_floating_elevator_lands_in_rough_air(scheduled_database, pilot, seed):
    # The stabilizer is slow, so the loop on height pitches by thrust too, and that reaches idle as the descent begins.
    flight = fly(pilot, to_land(scheduled_database, "elevator-float", gust_sigma="moderate", seed=seed))
    assert (flight.loss, flight.selected) == ("", "elevator-float") and not flight.touchdown.beyond(BOX)


def test_with_thrust_alone_a_dive_gets_all_the_thrust(scheduled_database, pilot):
    # At this speed and mass the limp surfaces drop the nose.
    strike = Strike(5.0, find_failure(scheduled_database.banks["approach"], "thrust-only"))
    trial = Trial("approach", (strike,), airspeed=72.0, mass=2.9e5, seconds=25.0)
    flight, stored = fly(pilot, trial), fly(pilot, trial, "bank-only")
    assert np.ptp(flight.true("altitude")) < 0.7 * np.ptp(stored.true("altitude")) and not flight.lost
    assert flight.commands[:, 4:].mean(axis=1).max() > 0.95


def test_without_an_airspeed_the_estimate_stays_near_it_down_to_the_runway(scheduled_database, pilot):
    blocked = Failure("blocked", (Effect("sensor-biased", -100, ("airspeed",)),))
    trial = to_land(scheduled_database, "healthy", highest(scheduled_database), gust_sigma="moderate", mass=2.5e5)
    flight = fly(pilot, replace(trial, strikes=(Strike(15.0, blocked),)))
    assert (flight.touchdown.beyond(BOX), flight.switches) == ([], [])
    errors = flight.states[:, 0] / flight.true("airspeed") - 1
    assert max(abs(part.mean()) for part in np.array_split(errors, 8)) < 0.05
    assert round(math.degrees(flight.settings[-1, 0])) == 20  # It keeps clear of the last detent's low limit.


def test_with_no_margins_it_takes_the_flaps_that_have_them_up_to_the_greatest_mass(scheduled_database):
    def cramped(bank, best):
        healthy, kept = bank.scenarios[0], 2 if round(math.degrees(bank.airframe.flap_angle)) == best else 1
        speeds = tuple(speed if i < kept else math.inf for i, speed in enumerate(healthy.advice.approach))
        healthy = replace(healthy, advice=replace(healthy.advice, approach=speeds))
        return replace(bank, scenarios=(healthy, *bank.scenarios[1:]))

    for best in 10, 30:
        points = Points(tuple(cramped(bank, best) for bank in scheduled_database.banks.values()))
        plan = plan_approach(points, 0, 3e5, 0.0, 1.0, Tuning())
        assert (round(math.degrees(plan.flaps)), plan.margins) == (best, False)


def test_a_landing_that_is_lost_at_once_has_its_cause(scheduled_database):
    hardover = Failure("hardover", (Effect("jam", 25, ("rudder",)),))

    class Doomed(Plan):
        def trial(self, banks, seed):
            return replace(
                to_land(scheduled_database, "healthy", highest(scheduled_database)), strikes=(Strike(1.0, hardover),)
            )

    run = Runner(scheduled_database, Doomed(land=True), ("switching",)).run(0)
    (row,) = Campaign(Plan(land=True), ("switching",), (run,)).missed_landings()
    assert row["evidence"].startswith("no trim") and not row["cannot_land"]


def test_jsbsim_lands_with_an_engine_out(tmp_path):
    pytest.importorskip("jsbsim")
    (tmp_path / "fleet.toml").write_text(
        'aircraft = "jsbsim"\n[conditions.clean]\naltitude_ft = 4000\nequivalent_airspeed_kt = 235\n'
        "[schedule]\naltitude_ft = [0, 4000]\nequivalent_airspeed_kt = [230, 240]\nflaps_deg = [10, 20]\n"
        '[failures]\nengine-4-out = { kind = "engine-out", engines = [4] }\n'
    )
    banks, problems = design(intervalq.read_fleet(tmp_path / "fleet.toml"))
    database = save(tmp_path / "jsbsim.h5", {name: train(p, experiments=3) for name, p in problems.items()}, banks)
    flight = intervalq.simulate(database, "engine-4-out", condition="clean", plant="jsbsim", land=True, crosswind=4.0)
    assert (flight.plant, flight.selected, flight.touchdown.beyond(BOX)) == ("JSBSim's B747", "engine-4-out", [])
    assert flight.settings[-1] == pytest.approx([math.radians(20), 1])


def test_from_over_the_runway_it_flies_out_and_comes_back(scheduled_database, pilot):
    flight = fly(pilot, replace(to_land(scheduled_database), start=Start(500.0, -300.0, 2.0)))
    assert Cause.GOING_ROUND in {event.cause for event in flight.events}
    assert flight.touchdown.beyond(BOX) == []


def test_a_heavier_aircraft_and_rougher_air_get_a_faster_approach(scheduled_database, pilot):
    plans = []
    for settings in {"mass": 2.3e5}, {"mass": 2.9e5}, {"mass": 2.9e5, "gust_sigma": 3.2}:
        fly(pilot, Trial("approach", (), seconds=30.0, **settings))
        plans.append(pilot.plan)
    # 1.3 times the stall of 109 kt at 256 t, from NASA CR-114494.
    assert plans[0].airspeed / KNOT == pytest.approx(1.3 * 109 * math.sqrt(230 / 256), rel=0.06)
    assert plans[0].airspeed < plans[1].airspeed < plans[2].airspeed
    assert [round(math.degrees(plan.flaps)) for plan in plans] == [30, 30, 20]


def test_a_descent_is_flown_across_points(scheduled_database, pilot):
    flight = fly(pilot, Trial(highest(scheduled_database), (), altitude=900.0, seconds=750.0))
    assert flight.true("altitude")[-1] == pytest.approx(900, abs=30)
    assert flight.points[0] != flight.points[-1] and flight.switches == []


def test_a_campaign_draws_its_world_and_lists_what_cannot_land(scheduled_database, pilot):
    trials = [Plan().trial(scheduled_database.banks, seed) for seed in range(150)]
    assert {trial.condition for trial in trials} == set(scheduled_database.banks)
    assert {trial.condition for trial in trials if trial.failure.name == "thrust-only"} == {"approach"}
    shares = [trial.mass / scheduled_database.banks[trial.condition].airframe.mass for trial in trials]
    assert (min(shares), max(shares)) == pytest.approx((0.85, 1.15), abs=0.02)
    assert max(trial.latency for trial in trials) == pytest.approx(0.2, abs=0.01)

    plan = Plan(conditions=("approach",), failures=("engine-4-out",), gust_sigmas=("light",), land=True)
    run = Runner(scheduled_database, plan, ("switching",)).run(0)
    assert Campaign(plan, ("switching",), (run,)).statistics("switching")["in_the_box"].value == 1
    long = replace(run, scores={"switching": replace(run.scores["switching"], touchdown=Touchdown(900, 0, 1, 0))})
    assert [row["cause"] for row in Campaign(plan, ("switching",), (long,)).missed_landings()] == ["long"]

    glider = Failure("glider", (Effect("engine-out", 1, ("engine1", "engine2", "engine3", "engine4")),))
    assert cannot_land(fly(pilot, Trial("approach", (Strike(1.0, glider),), seconds=1.0)), scheduled_database)


def test_the_command_line_lands(command, scheduled_database):
    arguments = "--land", "--mass", 240_000, "--latency", 0.1, "--headwind", 5, "--crosswind", -4, "--json"
    result = json.loads(command("simulate", scheduled_database.path, *arguments).stdout)
    assert result["touchdown"].keys() == {"distance_m", "offset_m", "sink_mps", "bank_deg"}
    assert not result["lost"] and 60 < result["touchdown"]["distance_m"] < 823
    assert "in kg" in command("simulate", scheduled_database.path, "--mass", 250).stderr


def test_workers_are_sent_only_the_schedules_that_they_fly(scheduled_database, flight_database, tmp_path):
    lone = replace(
        flight_database.banks["approach"], name="lone", scenarios=flight_database.banks["approach"].scenarios[:1]
    )
    both = save(tmp_path / "both.h5", scheduled_database.controllers, {**scheduled_database.banks, "lone": lone})
    part = both.part({"lone"})
    assert (list(part.banks), len(part.controllers)) == (["lone"], 2)


def test_a_flight_over_the_schedule_reads_no_file(scheduled_database):
    script = f"""
import sys
import intervalq
from intervalq.simulation.loop import fly
from intervalq.simulation.trial import Strike, Trial, find_failure, landing

database = intervalq.Database.open({str(scheduled_database.path)!r})
autopilot = intervalq.Autopilot(database, "approach")
database.close()
bank, opened, watching = autopilot.bank, [], []
sys.addaudithook(lambda event, arguments: opened.append(arguments[0]) if event == "open" and watching else None)
trial = landing(Trial("approach", (Strike(15.0, find_failure(bank, "engine-4-out")),)), bank)
step = autopilot.step


def watched(*arguments, **commands):
    watching.append(True)
    command = step(*arguments, **commands)
    watching.clear()
    return command


autopilot.step = watched
flight = fly(autopilot, trial)
print(opened, len(set(flight.points)) > 1, flight.lost)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "[] True False\n", run.stderr


def test_pinned_kernels_are_always_given_the_same_types(scheduled_database, pilot):
    seen = {}

    def watch(frame, event, _):
        if event == "call" and frame.f_code.co_filename == pinning.__file__ and frame.f_code.co_name == "call":
            types = tuple(map(typeof, frame.f_locals["arguments"]))
            seen.setdefault(frame.f_locals["compiled"].__name__, set()).add(types)

    faults = Effect("sensor-biased", -40, ("airspeed",)), Effect("engine-out", 1, ("engine4",))
    trial = replace(to_land(scheduled_database, missed=0.1), start=Start(-5000.0, 0.0, 0.0), height=-650.0, seconds=3.0)
    sys.setprofile(watch)
    try:
        fly(pilot, replace(trial, strikes=(Strike(2.0, Failure("both", faults)),)))
        fly(pilot, Trial("approach", (), seconds=1))
        for limp in trial, Trial("approach", (), seconds=9):  # A recovery, on the glide path and off it.
            fly(pilot, replace(limp, strikes=(Strike(1.0, Failure("limp", (Effect("hydraulic", 1),))),)))
    finally:
        sys.setprofile(None)
    assert len(seen) > 10 and "replan" in seen
    assert [name for name, types in seen.items() if len(types) > 1] == []
