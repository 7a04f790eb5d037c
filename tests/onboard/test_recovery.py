"""The plan on the whole aircraft: that it is optimal, when it flies, and what it saves."""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from intervalq.models.failures import Effect, Failure
from intervalq.onboard import recovery
from intervalq.onboard.autopilot import Autopilot
from intervalq.onboard.events import Kind
from intervalq.onboard.recovery import planner
from intervalq.simulation.campaign import Runner
from intervalq.simulation.campaign.plan import Plan
from intervalq.simulation.loop import fly
from intervalq.simulation.trial import Strike, Trial

UPSET = Plan(failures=("healthy",), gust_sigmas=(0.5,), upset=True, spread=False, seconds=45)
STEEP = 9  # This seed's wrong inputs roll the aircraft further into its turn.


def test_no_general_optimizer_improves_on_the_plan(autopilot, monkeypatch):
    calls = []
    monkeypatch.setattr(recovery, "replan", lambda *given: calls.append(given[:3]) or planner.replan(*given))
    autopilot.reset(repeatable=True)
    x = autopilot.bank.trim.state.copy()
    x[7] = math.radians(50)
    autopilot.step([*x, 1, 0, -9.8, 0, 0])
    (task, plan, start), shape = calls[0], calls[0][1].inputs.shape
    ours, blind = planner.replan(task, plan, start, False, 40, 1e-7), deepcopy(plan)
    blind.gains[:] = 0

    def cost(inputs):
        blind.inputs[:] = inputs.reshape(shape)
        return planner._follow(task, blind, start, 0.0, plan.states.copy(), np.zeros(shape))

    bounds = [(e["low"], e["high"]) if e["engine"] else (-e["rate"], e["rate"]) for e in task.effectors] * shape[0]
    assert cost(plan.inputs) == pytest.approx(ours) and ours < cost(np.tile(task.effectors["idle"], shape[0])) / 2
    assert minimize(cost, plan.inputs.ravel(), bounds=bounds, options={"maxiter": 6}).fun > 0.99 * ours


def test_an_upset_is_recovered_without_a_claim_and_then_certified_again(flight_database):
    (flight,) = Runner(flight_database, UPSET, ("switching",)).flights(STEEP)
    assert np.degrees(np.abs(flight.true("bank")).max()) > 35 and not flight.lost
    assert flight.recovering.any() and Kind.RECOVERY in {event.kind for event in flight.events}
    assert (flight.risks[flight.recovering] == 1).all() and (flight.statuses[flight.recovering] != 0).all()
    assert not flight.recovering[-50:].any() and flight.statuses[-1] == 0
    airframe, ours = flight.bank.airframe, flight.recovering & (flight.time > flight.trial.failure_time + 4.1)
    moves = np.abs(np.diff(flight.commands[:, :4], axis=0))[ours[1:]].max(axis=0)
    assert (moves <= [1.0001 * 0.2 * e.rate for e in airframe.effectors[:4]]).all()
    assert np.array_equal(flight.commands, flight.commands.clip(*airframe.travel))


def test_a_held_controller_is_not_overruled(flight_database):
    flights = Runner(flight_database, UPSET, ("no-switching", "bank-only", "oracle")).flights(STEEP)
    assert [bool(flight.recovering[flight.time > flight.trial.failure_time].any()) for flight in flights] == [0, 0, 1]


def test_the_steepest_commanded_turn_is_no_upset(autopilot):
    flight = fly(autopilot, Trial("approach", (), banks=((0.0, math.radians(30)),), seconds=40))
    assert np.degrees(flight.true("bank")[-50:].mean()) > 27 and not flight.recovering.any()


def test_it_saves_a_lost_fin_at_cruise_even_with_no_model_of_that(barely_trained):
    database = barely_trained('aircraft = "b747"\ndt_s = 0.2\n[conditions.cruise]\n[failures.fin-loss]\nkind = "fin"')
    pilot, strike = Autopilot(database, prepare="none"), Strike(8.0, Failure("fin-loss", (Effect("fin", 1.0),)))
    known = Trial("cruise", (strike,), gust_sigma="moderate", seconds=25)
    unknown = replace(known, left_out=("fin-loss",))
    assert [fly(pilot, known).lost, fly(pilot, unknown).lost, fly(pilot, unknown, "bank-only").lost] == [0, 0, 1]
