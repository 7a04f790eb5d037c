"""Train a controller for a linear problem: fit the tube, learn the bounds within a budget, and verify the result."""

import time
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from intervalq.controllers.base import Standing, Stop
from intervalq.controllers.linear.certificate import (
    RESIDUAL,
    Certificate,
    Quadratic,
    Scope,
    certificate_in,
    in_range,
    natural_units,
    problem_in,
)
from intervalq.controllers.linear.checker import drift_cost, residual_costs
from intervalq.controllers.linear.controller import LinearController, Training
from intervalq.controllers.linear.responses import UP, response, run_sizes
from intervalq.controllers.linear.shares import shares_of
from intervalq.controllers.policy import Policy
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError, RunError
from intervalq.models.problem import LinearProblem, Signals, check_problem
from intervalq.models.regulator import regulator, stabilizing_regulator
from intervalq.synthesis.linear.concave import ConcaveLearner, Groundwork
from intervalq.synthesis.linear.exposure import Requirement
from intervalq.synthesis.linear.ranges import open_units
from intervalq.synthesis.linear.scope import cover_planes, fit_scope
from intervalq.synthesis.linear.seed import seed_hull
from intervalq.synthesis.linear.tube import fit_tube

DEFAULT_SECONDS = 3.5
DEFAULT_BYTES = 1_000_000
MAX_BYTES = 40_000_000
"""A certificate of this size still verifies within a second."""


class _Quality(NamedTuple):
    """The coverage and widths of `Training`, and the share of the range that the hull has `filled`."""

    coverage: float
    mean_width: float
    max_width: float
    filled: float


def _bytes(learner: ConcaveLearner) -> int:
    hull, planes = learner.hull, learner.planes
    return (
        hull.rows.nbytes + planes.rows.nbytes + 4 * (hull.count + planes.count) + 12 * hull.entries + 6 * planes.entries
    )


def _quality(learner: ConcaveLearner, count: int) -> _Quality:
    """Estimate how good the bounds are, from `count` states drawn within the range."""
    states = learner.draw(count)
    found, widths = learner.assess(states)
    covered, outside = int(found.covered.sum()), states[~found.covered]
    tried = learner.viable(outside[: count // 2], learner.plant.low, learner.plant.high)
    missed = len(outside) * tried.mean() if len(tried) else 0.0
    if covered < 10:
        # The hull fills too little of the box to be hit by chance, so measure within its edge instead.
        widths = np.append(widths, learner.assess(0.9 * found.blends[:50, : learner.n])[1])
    known = np.nan_to_num(widths[~np.isnan(widths)] if not np.isnan(widths).all() else widths)
    return _Quality(float(covered / max(covered + missed, 1)), float(known.mean()), float(known.max()), covered / count)


def _set_share(learner: ConcaveLearner, quality: _Quality) -> float:
    """The hull's volume over that of the viable set with the problem's whole limits."""
    problem, tube, n = learner.problem, learner.tube, learner.n
    if (tube.low == problem.low).all() and (tube.high == problem.high).all():
        return quality.coverage
    low, high = (in_range(side, 1.0, learner.scoped) for side in (problem.states.low, problem.states.high))
    states = learner.random.uniform(low, high, (64, n))
    viable = max(learner.viable(states, problem.low.clip(-1), problem.high.clip(max=1)).mean(), 0.5 / 64)
    shrunk = ((learner.high - learner.low) / (high - low)).prod()
    return float(min(quality.filled * shrunk / viable, 1.0))


def _history(learner: ConcaveLearner) -> Floats:
    """The learner's rounds, averaged over spans that grow."""
    rounds = np.array(learner.rounds).reshape(-1, 3)
    edges = np.unique(np.geomspace(1, len(rounds) + 1, 24).round().astype(int)) - 1
    return np.array([rounds[first:last].mean(axis=0) for first, last in pairwise(edges)]).reshape(-1, 3)


def _prepare(
    problem: LinearProblem, seed: int, resume: LinearController | None
) -> tuple[ConcaveLearner, Floats, Scope | None, Standing]:
    """A learner that holds the seed of the hull or what `resume` had learned, and its units, scope and standing."""
    chosen = (resume.scope.units if resume.scope else None) if resume else open_units(problem)
    units, scoped = natural_units(problem) if chosen is None else chosen, chosen is not None
    scaled = problem_in(problem, units)
    law = stabilizing_regulator(scaled)
    if resume:
        earlier = certificate_in(resume, units)
        known, tube, scope, standing = earlier.quadratic, earlier.tube, earlier.scope, resume.standing
    else:
        required = Requirement(problem, units, law.K) if problem.loop and problem.loop.required else None
        known, (tube, standing) = _quadratic(scaled), fit_tube(scaled, law.K, scoped, required)
        scope = fit_scope(scaled, known, tube) if scoped else None
    error, sizes = response(scaled, tube.gain), run_sizes(scaled, scope.observer if scope else None)
    assert error is not None and sizes is not None
    drift = UP * RESIDUAL * error.unit + 1e-13 * abs(scaled.limited).sum(axis=1)
    needed = residual_costs(scaled, known, sizes)[0]
    needed += drift_cost(known, tube.gain, drift, scaled.discount, scope.loss if scope else 0.0)
    known = replace(known, slack=max(known.slack, 2.5 * needed))
    seeds = [seed, resume.training.experiments if resume else 0]
    learner = ConcaveLearner(Groundwork(scaled, known, law, tube, drift, scoped), seeds)
    if resume:
        learner.restore(earlier.hull, earlier.planes, resume.training.horizon)
    else:
        seed_hull(learner.hull, learner.plant, problem.name)
    return learner, units, scope, standing


def _quadratic(problem: LinearProblem) -> Quadratic:
    try:
        P, K, root, _ = regulator(problem.A, problem.B, problem.weight, problem.discount)
    except np.linalg.LinAlgError:
        raise InputError(
            f'"{problem.name}": its LQR problem cannot be solved. Give every state a positive weight, and keep '
            "each weight times its limit squared within a factor of 1e10 of the others."
        ) from None
    return Quadratic(P, K, root, 0.0)


def _train(
    problem: LinearProblem,
    seconds: float,
    experiments: float,
    size: int,
    target: tuple[float, float] | None,
    seed: int,
    resume: LinearController | None,
) -> LinearController:
    began = time.thread_time()
    learner, units, scope, standing = _prepare(problem, seed, resume)
    learner.fine = 0.0 if target else learner.fine
    stop, next_look = None, 0
    while not stop:
        # What is left to do after the loop takes longer as the certificate grows.
        closing = min(0.03, seconds / 4) + 2.5e-8 * _bytes(learner)
        if learner.experiments >= experiments:
            stop = Stop.EXPERIMENTS
        elif learner.experiments and time.thread_time() - began + closing >= seconds:
            stop = Stop.TIME
        elif _bytes(learner) >= size:
            stop = Stop.SIZE
        elif learner.converged and not target and experiments == np.inf:
            stop = Stop.CONVERGED
        elif target and learner.experiments >= next_look:
            quality = _quality(learner, 1500)
            next_look = 100 + learner.experiments * 5 // 4
            if quality.mean_width <= target[0] and quality.coverage >= target[1]:
                stop = Stop.TARGET
        else:
            learner.explore(int(min(experiments - learner.experiments, 1e6)))
    if stop != Stop.TARGET:
        quality = _quality(learner, min(max(learner.experiments // 8, 100), 1000))
    learned = learner.hull.as_hull(), learner.planes.as_planes()
    proof = Certificate(learner.problem, learner.known, learner.tube, *learned, scope=scope)
    proof = certificate_in(cover_planes(proof), 1 / units)
    done, spent = (resume.training.experiments, resume.training.seconds) if resume else (0, 0.0)
    # A run that is to be repeatable must not record the clock.
    spent += time.thread_time() - began if np.isfinite(seconds) else 0.0
    estimates = quality.coverage, quality.mean_width, quality.max_width, _set_share(learner, quality)
    history = _history(learner) + np.array([done, 0, 0])
    history = np.vstack([resume.training.history, history]) if resume else history
    training = Training(stop, seed, done + learner.experiments, spent, learner.horizon, *estimates, history)
    parts = proof.quadratic, proof.tube, proof.hull, proof.planes
    shares = shares_of(learner.problem, learner.tube)
    controller = LinearController(problem, *parts, standing, training, *shares, scope=proof.scope)
    if failed := controller.verify():
        raise RunError(
            f'"{problem.name}": the result failed its own check, {failed[0]}, and is not used. If its limits, weights '
            "and units are of sensible sizes, this is a fault in intervalq: please report it with the problem."
        )
    return controller


@cache
def warm_up() -> None:
    """Compile every kernel, or load it from the cache, by training and flying a tiny problem."""
    one = np.ones(1)
    state, action = Signals(("x",), ("",), -one, one, one), Signals(("u",), ("",), -one / 4, one / 4, one)
    problem = LinearProblem("warm-up", 1.0, 0.95, state, action, np.eye(1), np.eye(1), 0 * one)
    Policy(_train(problem, np.inf, 4, MAX_BYTES, None, 0, None))


def train(
    problem: LinearProblem,
    *,
    seconds: float | None = None,
    experiments: int | None = None,
    seed: int = 0,
    width: float | None = None,
    coverage: float | None = None,
    resume: LinearController | None = None,
) -> LinearController:
    """Train and verify a controller. It stops at the first budget or target that is reached.

    Parameters
    ----------
    seconds
        CPU seconds, with tube tuning and verification and without compilation. With no budget and no target, training
        stops after 3.5 s or at 1 MB. With a target alone, it stops after 60 s.
    experiments
        How many experiments to make. With this budget alone, the result depends only on the problem and the seed.
    width, coverage
        Targets, as shares: the mean width relative to the value, and the part of the viable states that is in the hull.
        Both are estimated from 1,500 random states.
    resume
        A controller for the same problem, to go on from. The budget is for the new work.

    Raises
    ------
    InputError
        If the problem is malformed or cannot be stabilized.
    RunError
        If the result fails its own check.
    """
    check_problem(problem, f'"{problem.name}"')
    for name, value in ("seconds", seconds), ("experiments", experiments), ("width", width), ("coverage", coverage):
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"{name}: it is {value}. Give a positive number.")
    if (coverage or 0) > 1 or seed < 0:
        raise InputError(
            f"coverage is a share up to 1 and the seed is not negative, but they are {coverage} and {seed}."
        )
    if resume and (failed := replace(resume, problem=problem).verify()):
        raise InputError(
            f'"{problem.name}": cannot resume, because the earlier controller does not hold for this problem: '
            f"{failed[0]}. Train it anew."
        )
    target = (width or np.inf, coverage or 0.0) if width or coverage else None
    size = MAX_BYTES if seconds or experiments or target or resume else DEFAULT_BYTES
    seconds = seconds or (np.inf if experiments else 60.0 if target else DEFAULT_SECONDS)
    warm_up()
    return _train(problem, seconds, experiments or np.inf, size, target, seed, resume)
