"""Whether an aircraft could have been saved, or landed, at all."""

import math

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from intervalq.controllers.database import Database
from intervalq.models import airframe as af
from intervalq.models.actuators import drive, engine_lags, settled, with_actuators
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.design.advice import holds_path
from intervalq.models.design.approaching import Approaching
from intervalq.models.design.bank import Bank, Trim, schedule_of
from intervalq.models.failures import damage
from intervalq.models.linearize import linearize
from intervalq.models.problem import discretize
from intervalq.models.trim import NoTrim, trim
from intervalq.simulation.flight import Flight
from intervalq.simulation.plant import starting_point
from intervalq.simulation.rivals.variants import ORACLE_DELAY
from intervalq.simulation.touchdown import BOX

UNEXPLAINED = "none: a plan within the limits exists"
_HORIZON, _MOST_STEPS = 20.0, 400


def _trimmed(flight: Flight) -> tuple[Airframe, Trim]:
    bank, trial = flight.bank, flight.trial
    damaged = damage(bank.airframe.with_mass(trial.mass or bank.airframe.mass), trial.failure)
    return damaged, trim(damaged, *starting_point(bank, trial), bank.trim)


def trims(flight: Flight) -> bool:
    """Whether the damaged aircraft has a steady flight near where it started."""
    try:
        return bool(_trimmed(flight))
    except NoTrim:
        return False


def evidence(flight: Flight) -> str:
    """A failed trim or an infeasible program, or else `UNEXPLAINED`.

    The program asks for any commands at all, from the moment that the oracle is told, that keep the linearized damaged
    aircraft from being lost for 20 s, or 400 frames, in calm air. It has every working effector, with its travel, rate
    and lag.
    """
    bank, trial = flight.bank, flight.trial
    try:
        damaged, steady = _trimmed(flight)
    except NoTrim as error:
        return f"no trim: {error}"
    told = min(round((trial.failure_time + max(ORACLE_DELAY, trial.upset)) / bank.dt), len(flight.time) - 1)
    actuators = settled(damaged, flight.commands[0], bank.dt)
    for commands in flight.commands[:told]:
        drive(actuators, commands, bank.dt)
    start = list((flight.truth[told, : af.FLIGHT_STATES] - steady.state)[: af.MOTIONS])
    for e, (state, trimmed) in enumerate(zip(actuators.state, steady.commands, strict=True)):
        start += [state["position"] - trimmed, *([state["spool"] - trimmed] if e >= damaged.surface_count else [])]
    excess = math.degrees(_least_excess(damaged, steady, np.array(start), bank))
    if math.isnan(excess):
        return "none: the program could not be solved"
    return f"infeasible: the best commands pass a limit by {excess:.2g} deg" if excess > 1e-3 else UNEXPLAINED


def cannot_land(flight: Flight, database: Database) -> str:
    """Why the true aircraft holds the glide path with none of its schedule's flaps, at no allowed speed, or "".

    It may use all of every working effector, a bank of up to 7 degrees and a sideslip of up to 16, and fly within 2
    degrees of the stall. The search is local, from each point near the ground.
    """
    trial, low = flight.trial, [bank for bank in schedule_of(database.banks, flight.bank) if bank.masses]
    mass = (trial.mass or flight.bank.airframe.mass) * (1 - trial.burn * flight.time[-1])
    for bank in sorted(low, key=lambda bank: -bank.airframe.flap_angle):
        damaged = damage(bank.airframe.with_gear_down().with_mass(mass), trial.failure)
        if holds_path(damaged, bank.trim, -Approaching().glide, BOX.bank):
            return ""
    return "it has no straight, steady flight on the glide path" if low else "no point is near the ground"


def _least_excess(airframe: Airframe, steady: Trim, start: Floats, bank: Bank) -> float:
    """How far pitch, sideslip or bank must pass its limit.

    The states are the motions, the surfaces, and each engine's thrust and spool. The inputs are rates and throttles.
    """
    dt, loss = bank.dt, bank.assumptions.loss
    linear, count, surfaces = linearize(airframe, steady), len(steady.commands), airframe.surface_count
    lags = [()] * surfaces + [engine_lags(airframe, with_delay=False)] * (count - surfaces)
    n, (A, B) = len(start), discretize(*with_actuators(linear.A, linear.B, lags), dt)

    travel = np.array(airframe.travel) - steady.commands
    states = np.full((2, n), np.inf) * [[-1], [1]]
    states[:, af.MOTIONS : af.MOTIONS + surfaces] = travel[:, :surfaces]
    inputs = np.where(np.arange(count) < surfaces, np.outer([-1, 1], [e.rate for e in airframe.effectors]), travel)
    angles = [af.PITCH, af.BETA, af.BANK]
    limits = np.array([[loss.least_pitch, -loss.sideslip, -loss.bank], [loss.most_pitch, loss.sideslip, loss.bank]])
    limits = np.tile(limits - steady.state[angles], steps := min(round(_HORIZON / dt), _MOST_STEPS))

    # The unknowns are every state, every input, and the excess.
    following = sparse.eye(steps * n) - sparse.kron(sparse.eye(steps, k=-1), A)
    dynamics = sparse.hstack([following, -sparse.kron(sparse.eye(steps), B), sparse.coo_array((steps * n, 1))])
    picked = sparse.kron(sparse.eye(steps), np.eye(n)[angles])
    others = sparse.coo_array((2 * 3 * steps, steps * count))
    beyond = sparse.hstack([sparse.vstack([-picked, picked]), others, -np.ones((2 * 3 * steps, 1))])
    bounds = np.hstack([np.tile(states, steps), np.tile(inputs, steps), np.array([[0], [np.inf]])]).T
    cost, known = np.eye(1, len(bounds), len(bounds) - 1)[0], np.pad(A @ start, (0, (steps - 1) * n))
    found = linprog(cost, beyond, np.concatenate([-limits[0], limits[1]]), dynamics, known, bounds, "highs-ipm")
    return float(found.fun) if found.success else math.nan
