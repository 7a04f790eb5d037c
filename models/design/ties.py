"""Check that a bank's controllers were trained for its own aircraft, frame time and assumptions.

A certificate holds for its problem. These checks are what make that problem the scenario's.
"""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.design.axes import (
    MODEL_DIGITS,
    Channel,
    axis_channels,
    axis_model,
    discrete_model,
    motion_limits,
    negligible,
)
from intervalq.models.design.bank import AXES, LONGITUDINAL, STALL, Bank, Scenario
from intervalq.models.design.load_factor import keeps_load, load_output
from intervalq.models.design.noise import MISMATCH
from intervalq.models.design.point import DesignPoint
from intervalq.models.design.signature import parameter_names, parameter_sizes, signature
from intervalq.models.dynamics import evaluate
from intervalq.models.envelope import Setting, airframe_at
from intervalq.models.failures import HEALTHY, SENSORS, damage
from intervalq.models.linearize import linearize
from intervalq.models.nonlinear.problems import KnownModel
from intervalq.models.problem import DEVIATIONS, RISK, LinearProblem, Noise, Reserve
from intervalq.models.stability.loop import FlownLoop

_STEADY = 1e-4  # The most that a trim may accelerate by, in SI units.
_ROUNDED = 0.51 * 10.0 ** (1 - MODEL_DIGITS)  # A model's entries are rounded by up to this share.
_REDONE = 0.9  # Sampling again, on another machine, gives a deviation or a reserve to well within this share.
_MALFORMED = (ValueError, IndexError, KeyError, TypeError, ArithmeticError)


def bank_faults(bank: Bank, problems: Mapping[str, object], banks: Mapping[str, Bank]) -> list[str]:
    """All that is wrong with a bank, given the problems of the controllers that exist."""
    if faults := own_faults(bank, banks):
        return faults
    for index, scenario in enumerate(bank.scenarios):
        flown = {role: problems[name] for role, name in scenario.controllers.items() if name in problems}
        faults += scenario_faults(bank, index, flown, sampled=True)
    return faults


def own_faults(bank: Bank, banks: Mapping[str, Bank]) -> list[str]:
    """What makes a bank unusable, whatever its controllers are."""
    a, count = bank.assumptions, len(bank.parameters)
    sizes = (a.gust_sigma, a.model_error, a.bank, a.path, a.latency, *a.command_rates, *a.bias, *a.probe)
    checks = {
        "its frame time is not a positive number": 0 < bank.dt < math.inf,
        "its assumptions are not all finite sizes": all(0 <= size < math.inf for size in sizes)
        and all(0 < share < 1e4 for share in (a.pace.modes, a.pace.path, a.pace.frames))
        and a.noise.shape == a.bias.shape == (len(SENSORS),)
        and a.probe.shape == (len(bank.airframe.effectors),)
        and bool((a.noise > 0).all()),
        "its first scenario is not the healthy aircraft in trim": bool(bank.scenarios)
        and (bank.scenarios[0].name, bank.scenarios[0].failure.effects) == (HEALTHY, ())
        and bank.scenarios[0].trim is not None,
        "its parameters are not its aircraft's": bank.parameters == parameter_names(bank.airframe)
        and bank.signatures.shape == bank.spreads.shape == (len(bank.scenarios), count)
        and bank.tolerance.shape == bank.reach.shape == (count,)
        and bool(np.isfinite([*bank.signatures, *bank.spreads, bank.reach]).all() and (bank.tolerance > 0).all()),
    }
    if all(checks.values()) and bank.schedule:
        checks["it is not a point of its schedule's aircraft"] = _is_on_schedule(bank, banks)
    return [f"{bank.name}: {fault}" for fault, holds in checks.items() if not holds]


def _is_on_schedule(bank: Bank, banks: Mapping[str, Bank]) -> bool:
    try:
        first, a = banks[bank.schedule[0]], bank.airframe
        true = airframe_at(first.airframes, a.altitude, a.airspeed, Setting(a.flap_angle, a.gear_down)).with_mass(
            a.mass
        )
    except _MALFORMED:
        return False
    ours, theirs = bank.assumptions, first.assumptions
    return (
        bank.name in bank.schedule
        and all(name in banks for name in bank.schedule)
        and (bank.schedule, bank.dt, bank.parameters) == (first.schedule, first.dt, first.parameters)
        and [s.failure for s in bank.scenarios] == [s.failure for s in first.scenarios]
        and len(bank.airframes) == len(first.airframes)
        and all(_same(one.table, other.table) for one, other in zip(bank.airframes, first.airframes, strict=True))
        and (ours.latency, ours.absent, ours.pace) == (theirs.latency, theirs.absent, theirs.pace)
        and all(_same(getattr(a, name), getattr(true, name)) for name in ("alphas", "table", "jets", "inertia"))
    )


def scenario_faults(bank: Bank, index: int, problems: Mapping[str, object], sampled: bool = False) -> list[str]:
    """What fails to tie one scenario to the `problems` of its axes, and of its stall controller.

    A step's risk rests on the noise and the set point as they are in flight, so only with `sampled` are the problems'
    own derived again, as are the signature and the stall's model. That takes ten times as long.
    """
    scenario = bank.scenarios[index]
    try:
        with np.errstate(all="ignore"):
            faults = list(_faults(bank, index, problems, sampled))
    except _MALFORMED as error:
        faults = [f"its arrays do not fit together ({error})"]
    return [f"{bank.name}/{scenario.name}: {fault}" for fault in faults]


def _faults(bank: Bank, index: int, problems: Mapping[str, object], sampled: bool) -> Iterator[str]:
    scenario, healthy = bank.scenarios[index], bank.airframe
    damaged, fit = damage(healthy, scenario.failure), np.array(bank.signatures[index])
    if sampled:
        true = signature(healthy, damaged, scenario.trim or bank.trim)
        if not (np.abs(fit - true) <= 1e-4 * parameter_sizes(healthy)).all():
            yield "its signature is not that of its failure"
    if scenario.trim is None:
        if problems:
            yield "it has controllers and no trim"
        return
    if not (np.abs(evaluate(damaged, scenario.trim.state, scenario.trim.commands)[: af.MOTIONS]) <= _STEADY).all():
        yield "its trim is not steady flight of its aircraft"
    if sampled and STALL in problems and not _is_its_stall(problems[STALL], damaged, scenario, bank.dt):
        yield "its stall controller is for another aircraft"
    linear = {name: problem for name, problem in problems.items() if isinstance(problem, LinearProblem)}
    if wrong := [name for name in AXES if name in problems and name not in linear]:
        yield f"its {wrong[0]} controller is not a linear one"
    if not linear.keys() >= AXES.keys():
        return  # It is not flown.
    point = DesignPoint(healthy, damaged, fit, scenario.trim, scenario.axes, linear, bank.assumptions)
    model, redone = linearize(damaged, scenario.trim), point.robust_problems() if sampled else {}
    for name, channels in axis_channels(damaged, scenario.trim).items():
        if not np.array_equal(scenario.axes[name].patterns, [channel.pattern for channel in channels]):
            yield f"its {name} channels are not the effectors that work"
            continue
        checks = _model_checks(point, name, axis_model(name, model, channels), channels, bank.dt)
        checks |= _uncertainty_checks(point, name, redone.get(name))
        yield from (f"its {name} problem {fault}" for fault, holds in checks.items() if not holds)
    yield from _overdrawn(point)


def _model_checks(point: DesignPoint, name: str, true: Floats, channels: list[Channel], dt: float) -> dict[str, bool]:
    axis, problem, rows = point.axes[name], point.problems[name], AXES[name].rows
    low, high = problem.states.low[: axis.motions], problem.states.high[: axis.motions]
    # The limits stand in for the sizes that they were made from, which are within a factor of two of them.
    allowed = _ROUNDED * np.abs(true) + 4 * negligible(np.maximum(-low, high), channels)
    A, B = discrete_model(axis, channels, dt)
    least, most = motion_limits(point.damaged, point.trim, np.full(af.MOTIONS, np.inf), point.assumptions.loss)
    rates = np.array([channel.rate if not channel.lags else np.inf for channel in channels])
    loads = point.assumptions.load_limits if name == LONGITUDINAL else None
    return {
        "does not have the stated limits on the load factor": loads is None
        or keeps_load(problem.outputs, load_output(point.damaged, point.trim, axis, loads)),
        f"runs every {problem.dt:g} s, and the bank every {dt:g} s": problem.dt == dt,
        "is not the linearization of its aircraft": problem.states.names[: axis.motions] == AXES[name].motions
        and axis.orders.tolist() == [len(channel.lags) or 1 for channel in channels]
        and bool((np.abs(axis.model - true) <= allowed).all())
        and _same(problem.A, A)
        and _same(problem.B, B),
        "allows a stall, an overspeed or an attitude at which the aircraft is lost": bool(
            (low >= least[rows]).all() and (high <= most[rows]).all()
        ),
        "moves a surface faster than it can": bool(
            (np.maximum(-problem.actions.low, problem.actions.high) <= rates).all()
        ),
    }


def _uncertainty_checks(point: DesignPoint, name: str, redone: LinearProblem | None) -> dict[str, bool]:
    problem, stated = point.problems[name], point.assumptions.gust_sigma
    rooms, needed = {room.name: room for room in problem.reserves}, [point.probe_room(name)]
    if problem.noise is None:  # Format 1 bounds its disturbances instead.
        sizes = {source.name: source.bound for source in problem.disturbances}
        checks = {
            "does not have the stated gusts": "gust" in sizes
            and bool((sizes["gust"] >= (1 - 1e-9) * DEVIATIONS * stated).all()),
            "has no mismatch": MISMATCH in sizes,
        }
    else:
        checks = {"does not have the stated gusts": (problem.noise.risk, problem.noise.gust_sigma) == (RISK, stated)}
        if redone and redone.noise:
            checks["does not have its aircraft's noise"], needed = (
                _is_noise(problem.noise, redone.noise),
                [*redone.reserves],
            )
    if problem.loop and redone and redone.loop:
        checks["does not have its aircraft's loop"] = _is_loop(problem.loop, redone.loop)
    return checks | {
        f"has too little room for the {r.name}": r.name in rooms and _holds(rooms[r.name], r) for r in needed
    }


def _same(stored: Floats, true: Floats) -> bool:
    return stored.shape == true.shape and bool((np.abs(stored - true) <= 1e-9 * np.abs(true) + 1e-12).all())


def _is_noise(stored: Noise, true: Noise) -> bool:
    def alike(ours: Floats, theirs: Floats) -> bool:
        sizes = np.linalg.norm(theirs, axis=1)
        return bool((np.abs(ours @ ours.T - theirs @ theirs.T) <= (1 - _REDONE) * np.outer(sizes, sizes) + 1e-20).all())

    return (
        all(_same(getattr(stored.sources, n), getattr(true.sources, n)) for n in ("E", "correlation", "felt"))
        and alike(stored.shocks, true.shocks)
        and alike(stored.error, true.error)
    )


def _is_loop(stored: FlownLoop, true: FlownLoop) -> bool:
    def alike(ours: object, theirs: object) -> bool:
        if not isinstance(theirs, np.ndarray) or not isinstance(ours, np.ndarray):
            return ours == theirs
        slack = _ROUNDED * np.abs(theirs) + 1e-4 * np.abs(theirs).max(axis=-1, keepdims=True) + 1e-6
        return ours.shape == theirs.shape and bool((np.abs(ours - theirs) <= slack).all())

    return all(alike(getattr(stored, name), value) for name, value in vars(true).items())


def _holds(stored: Reserve, true: Reserve) -> bool:
    # Room that is below a solver's noise was rounded to none.
    return bool((stored.low >= _REDONE * true.low - 1e-7).all() and (stored.high >= _REDONE * true.high - 1e-7).all())


def _overdrawn(point: DesignPoint) -> Iterator[str]:
    """Check, in exact arithmetic, that what the axes may command together is within each travel and rate."""
    for i, effector in enumerate(point.damaged.effectors):
        low = high = Fraction(point.trim.commands[i])
        rate = Fraction(0)
        for name, axis in point.axes.items():
            problem = point.problems[name]
            for j in np.flatnonzero(axis.patterns[:, i]):
                surface, amount = axis.orders[j] == 1, Fraction(axis.patterns[j, i])
                limits, at = (problem.states, axis.slots[axis.motions + j]) if surface else (problem.actions, j)
                ends = [amount * Fraction(end[at]) for end in (limits.low, limits.high)]
                low, high = low + min(ends), high + max(ends)
                if surface:
                    rate += abs(amount) * Fraction(max(-problem.actions.low[j], problem.actions.high[j]))
        if low < effector.low or high > effector.high:
            yield f"the axes' shares exceed the travel of {effector.name}"
        if rate > effector.rate:
            yield f"the axes' shares exceed the rate of {effector.name}"


def _is_its_stall(stored: object, damaged: af.Airframe, scenario: Scenario, dt: float) -> bool:
    from intervalq.models.nonlinear.stall import stall_problem  # Only `verify` needs its root finder.

    assert scenario.trim is not None
    true = stall_problem("", damaged, scenario.trim, dt)
    if not isinstance(stored, KnownModel) or (stored.dt, stored.states.names) != (true.dt, true.states.names):
        return False
    pairs = [(stored.graph.constants, true.graph.constants)]
    for ours, theirs in (stored.states, true.states), (stored.actions, true.actions):
        pairs += [(ours.low, theirs.low), (ours.high, theirs.high)]
    return (
        np.array_equal(stored.graph.nodes, true.graph.nodes)
        and np.array_equal(stored.graph.outputs, true.graph.outputs)
        and all(ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-4, 1e-7) for ours, theirs in pairs)
    )
