"""Other controllers in the autopilot's place, and the harder campaigns."""

import json
import math

import numpy as np
import pytest

import intervalq
from intervalq.simulation.campaign import Runner
from intervalq.simulation.campaign.plan import Plan
from intervalq.simulation.campaign.score import score

RIVALS = "switching", "lqr-bank", "indi"


class Frozen:
    def __init__(self, bank):
        pass

    def step(self, cues):
        return cues.applied


def flights(database, variants, seed=0, **plan):
    return Runner(database, Plan(**{"gust_sigmas": (1.0,), "seconds": 40} | plan), variants).flights(seed)


def test_each_rival_flies_a_healthy_aircraft_and_claims_nothing(flight_database):
    found = flights(flight_database, (*RIVALS, Frozen), failures=("healthy",), turning=(True,))
    ours, *rivals, frozen = (score(flight, flight_database) for flight in found)
    for rival in rivals:
        assert rival.bank_error < 2 * ours.bank_error and rival.path_error < 1.5 * ours.path_error
        assert not rival.loss and rival.certified_steps == 0 < ours.certified_steps
    assert frozen.bank_error > 3 * ours.bank_error and np.ptp(found[-1].commands, axis=0).max() == 0


def test_the_rivals_survive_reversed_ailerons(flight_database):
    found = flights(flight_database, (*RIVALS, "no-switching"), failures=("aileron-reversal",), turning=(True,))
    assert [flight.lost for flight in found] == [False, False, False, True]


def test_an_upset_holds_the_same_wrong_push_for_every_variant(flight_database):
    pushes, ends = [], []
    for flight in flights(flight_database, RIVALS, failures=("engine-4-out",), upset=True):
        start = round(flight.trial.failure_time / 0.2)
        assert abs(flight.true("bank")[start]) == pytest.approx(math.radians(25), abs=0.07)
        assert np.ptp(flight.commands[start : start + 20], axis=0).max() == 0 < np.ptp(flight.commands[start + 19 :, 0])
        ends.append(flight.truth[start + 20])
        pushes.append(flight.commands[start] - flight.commands[start - 1])
    assert np.abs(pushes[0]).max() > 0.02 and np.allclose(pushes[0], pushes[1:])
    assert np.array_equal(ends[1:], [ends[0]] * 2)


def test_a_second_failure_is_of_other_parts(flight_database):
    for seed in range(40):
        first, second = Plan(second_failure=True).trial(flight_database.banks, seed).strikes
        targets = [{name for effect in strike.failure.effects for name in effect.targets} for strike in (first, second)]
        assert second.time - first.time == pytest.approx(20) and targets[1] and targets[0].isdisjoint(targets[1])


def test_a_user_s_class_joins_a_campaign_on_workers(flight_database):
    class Hard:
        name = "hard-over"

        def __init__(self, bank):
            self.most = bank.airframe.travel[1]

        def step(self, cues):
            return self.most

    plan = Plan(failures=("healthy",), seconds=20)
    result = intervalq.campaign(flight_database, 2, plan=plan, variants=["switching", Hard], workers=1)
    assert [result.statistics(name)["lost_avoidably"].value for name in ("switching", "hard-over")] == [0, 1]


def test_a_controller_that_cannot_fly_the_run_is_told_why(flight_database):
    class Short(Frozen):
        def step(self, cues):
            return [0.0]

    with pytest.raises(intervalq.InputError, match=r"Short\.step gave .* for each of: aileron"):
        flights(flight_database, (Short,))
    with pytest.raises(intervalq.InputError, match='"indi" cannot land'):
        flights(flight_database, ("indi",), land=True)


def test_the_command_line_has_both(command, flight_database):
    options = "--upset", "--second-failure", "--failure", "rudder-jam", "--seconds", 5, "--variant", "indi"
    flight = json.loads(command("campaign", flight_database.path, "--replay", 1, *options, "--json").stdout)
    assert flight["variant"] == "indi" and " + " in flight["failure"]
