import json

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import binomtest

from intervalq.models.failures import Effect, Failure
from intervalq.models.wind import GUST_LENGTH
from intervalq.simulation.campaign import Runner, campaign, replay_run
from intervalq.simulation.campaign.evidence import UNEXPLAINED, evidence
from intervalq.simulation.campaign.plan import Plan
from intervalq.simulation.campaign.score import score
from intervalq.simulation.campaign.statistics import hourly, share
from intervalq.simulation.loop import fly
from intervalq.simulation.loss import Judge
from intervalq.simulation.margins import margins
from intervalq.simulation.nearest import right_models
from intervalq.simulation.plant import TRUTH
from intervalq.simulation.plant.turbulence import Turbulence, strengths
from intervalq.simulation.trial import Strike, Trial, find_failure


def blown(turbulence, height, frames=60_000):
    air, rows = Turbulence(turbulence, 60.0, np.random.default_rng(0)), []
    for _ in range(frames):
        air.blow(height, 200.0, 0.4)
        rows.append(air.gusts[1:].copy())
    return np.vstack(rows)


def test_turbulence_has_drydens_correlations():
    gusts = blown(2.0, 10.0)[:, :3]
    for lag in 0, 10, 60:
        x = lag * 0.1 * 200 / GUST_LENGTH
        found = np.mean(gusts[lag:] * gusts[: len(gusts) - lag], axis=0) / 4
        assert found == pytest.approx(np.exp(-x) * np.array([1, 1 - x / 2, 1 - x / 2]), abs=0.04)


def test_named_turbulence_is_the_standard_s():
    foot, knot = 0.3048, 1852 / 3600
    assert np.divide(strengths("moderate", 60.0, 7500 * foot)[:3], foot) == pytest.approx(10.1)
    level, _, vertical, rolling = strengths("light", 60.0, 500 * foot)
    assert (vertical, level) == pytest.approx((1.5 * knot, 1.5 * knot / (0.177 + 0.000823 * 500) ** 0.4))

    def spectrum(omega, length=500 * foot, span=60.0):
        return (
            vertical**2
            / length
            * 0.8
            * (np.pi * length / (4 * span)) ** (1 / 3)
            / (1 + (4 * span * omega / np.pi) ** 2)
        )

    assert rolling**2 == pytest.approx(quad(spectrum, 0, np.inf)[0])
    assert blown("light", 500 * foot, 5000).std(axis=0) == pytest.approx([level, level, vertical, rolling], rel=0.06)


@pytest.mark.parametrize(
    ("name", "value", "word"),
    [
        ("bank", -1.06, "bank"),
        ("beta", 0.36, "sideslip"),
        ("pitch", -0.36, "pitch"),
        ("pitch", 0.53, "pitch"),
        ("az", -25, "load"),
        ("az", 10, "load"),
        ("altitude", -1, "ground"),
        ("airspeed", 130, "overspeed"),
        ("alpha", 0.4, "stall"),
        ("bank", np.nan, "bank"),
        ("bank", 1.04, ""),
    ],
)
def test_each_kind_of_loss(flight_database, name, value, word):
    airframe = flight_database.banks["approach"].airframe
    truth = dict.fromkeys(TRUTH, 0.0) | {"airspeed": 90, "altitude": 900, "az": -9.8, name: value}
    judge = Judge(0.2, flight_database.banks["approach"].assumptions.loss)
    verdicts = [
        judge.verdict(np.array(list(truth.values()), float), airframe.stall_alpha, airframe.fastest(900))
        for _ in range(55)
    ]
    assert word in verdicts[-1]
    assert bool(verdicts[-1]) == bool(word)
    assert bool(verdicts[0]) == (word not in ("", "stall"))


def test_the_right_model_is_the_nearest_with_ties_only_near_the_middle(flight_database):
    bank = flight_database.banks["approach"]
    right = {
        angle: right_models(bank, bank.airframe, find_failure(bank, f"rudder-jam:{angle}")) for angle in (1.9, 2.4, 3.1)
    }
    assert right == {1.9: ("rudder-jam:0",), 2.4: ("rudder-jam:0", "rudder-jam:5"), 3.1: ("rudder-jam:5",)}


def test_intervals_are_the_exact_ones():
    found, exact = share([True] * 7 + [False] * 13), binomtest(7, 20).proportion_ci()
    assert (found.low, found.high) == pytest.approx((exact.low, exact.high))
    assert hourly(0, 360_000).high == pytest.approx(0.0369, abs=1e-4)


def test_severities_are_drawn_between_the_stored_ones(flight_database):
    trials = [Plan(failures=("rudder-jam",)).trial(flight_database.banks, seed) for seed in range(60)]
    assert np.histogram([t.failure.effects[0].severity for t in trials], 5, (0, 5))[0].min() > 3


def test_a_campaign_on_dask_replays_from_its_seeds(flight_database):
    plan = Plan(failures=("aileron-reversal",), seconds=40)
    result = campaign(flight_database, 4, seed=3, plan=plan, workers=1)
    summary = result.summary()
    assert (summary["runs"], summary["lost"], summary["oracle_lost"], summary["right_share"]) == (4, 0, 0, 1)
    assert summary["variants"]["no-switching"]["right"]["value"] == 0
    assert summary["variants"]["mmae"]["right"]["value"] == 1
    run = result.runs[2]
    flights = replay_run(flight_database, run.seed, plan=plan)
    # A worker may hold another compilation of a kernel, which rounds differently.
    again, first = score(flights[0], flight_database), run.scores["switching"]
    assert (again.selected, again.seconds_to_select) == (first.selected, first.seconds_to_select)
    assert (again.bank_error, again.path_error) == pytest.approx((first.bank_error, first.path_error), rel=2e-3)
    # Within one process it is exact, whatever the autopilot flew before.
    runner = Runner(flight_database, plan)
    runner.flights(0)
    assert runner.run(run.seed).scores == {flight.variant: score(flight, flight_database) for flight in flights}
    before = flights[0].time <= flights[0].trial.failure_time
    assert np.array_equal(flights[0].truth[before], flights[2].truth[before])


def test_a_failure_that_is_left_out_is_not_selected(flight_database):
    runner = Runner(flight_database, Plan(failures=("engine-4-out",), seconds=20, leave_out=True), ("switching",))
    (flight,) = runner.flights(0)
    assert "engine-4-out" not in {flight.bank.names[index] for index in flight.selections}
    assert "unknown" in score(flight, flight_database).warnings


def test_evidence_tells_hopeless_from_survivable(autopilot):
    def judged(failure):
        flight = fly(autopilot, Trial("approach", (Strike(5.0, failure),), seconds=30), "oracle")
        return flight.lost, evidence(flight)

    lost, why = judged(find_failure(autopilot.bank, "whole-elevator"))
    assert lost
    assert why.startswith("no trim: ")
    # It has a trim, but the stabilizer is too slow to get there.
    assert judged(Failure("jam", (Effect("jam", -14, ("elevator",)),)))[1].startswith("infeasible")
    assert judged(find_failure(autopilot.bank, "engine-4-out")) == (False, UNEXPLAINED)


def test_margins_shrink_with_the_spread_and_with_the_failure(flight_database):
    found = {row.scenario: row for row in margins(flight_database)}
    inside = found["healthy"].inside
    assert inside[0.5] > 0.99
    assert inside[1.0] > 0.85 > inside[2.0]
    assert found["healthy"].hand_over[0] == pytest.approx(10)
    assert 0 < max(time or 0 for time in found["aileron-reversal"].hand_over) < 8


def test_simulate_command(command, flight_database):
    arguments = ("simulate", flight_database.path, "--failure", "aileron-reversal", "--seconds", 30, "--json")
    saved, lost = (json.loads(command(*arguments, *more).stdout) for more in ([], ["--no-switching"]))
    assert (saved["lost"], saved["selected"], saved["switches"]) == (False, "aileron-reversal", 1)
    assert (lost["lost"], lost["selected"], lost["seconds_to_select"]) == (True, "healthy", None)
    assert (
        'Did you mean "aileron-reversal"'
        in command("simulate", flight_database.path, "--failure", "aileron-reverse").stderr
    )
