"""The best run from one state over a finite horizon, with limits: a dual active-set method, in natural units.

The unknowns are the departures from an LQR law, scaled so that the cost is their squared length. Row `k p + i` is
signal `i` of `p` at step `k`. The rows' Gram matrix is the closed loop's stationary covariance, which depends on the
lag alone, less a term of rank `n` for the known start. So it is never formed, and a column is a slice of one table.
"""

from typing import NamedTuple

import numpy as np

from intervalq.controllers.linear.responses import steady_covariance, under_law
from intervalq.controllers.linear.simplex import Record, Records, fast_in_place
from intervalq.models.arrays import Floats
from intervalq.models.problem import MAX_LIMITS, MAX_STATES, LinearProblem
from intervalq.models.regulator import Regulator

MAX_ACTIVE = 320
TOLERANCE = 1e-7

PLAN = np.dtype(
    [
        ("count", "i8"),
        ("row", "i8", MAX_ACTIVE),
        ("side", "f8", MAX_ACTIVE),
        ("multiplier", "f8", MAX_ACTIVE),
        ("forward", "f8", MAX_ACTIVE),
        ("trial", "f8", MAX_ACTIVE),
        ("start", "f8", MAX_STATES),
        ("pull", "f8", MAX_STATES),
        ("worst", "f8", MAX_LIMITS),
        ("where", "i8", MAX_LIMITS),
    ],
    align=True,
)


class Model(NamedTuple):
    """What `solve` needs of a problem. Signals at step `k` are multiplied by the discount to the power `k / 2`.

    `free` is the response to each state, `lagged` the stationary covariance, and `known` the part of the state's
    covariance that the start removes. A row may be broken by `softness` times its multiplier.
    """

    free: Floats
    lagged: Floats
    known: Floats
    low: Floats
    high: Floats
    softness: Floats


class Work(NamedTuple):
    """The active rows with their Cholesky `factor`, and the `signals` of the run."""

    plan: Records
    factor: Floats
    signals: Floats


def build_model(problem: LinearProblem, law: Regulator, low: Floats, high: Floats, horizon: int) -> Model:
    """The tables for runs of `horizon` steps from a given start, within `low` and `high` up to rounding."""
    A, B, limited, (n, m), fade = problem.A, problem.B, problem.limited, problem.B.shape, np.sqrt(law.discount)
    F, C = fade * (A + B @ law.K), under_law(limited, law.K)
    D = limited[:, n:] @ np.linalg.inv(law.root)
    G = fade * B @ D[n : n + m]
    covariance = steady_covariance(F, G @ G.T)
    free = np.empty((horizon, len(C), n))
    free[0] = C
    for k in range(1, horizon):
        free[k] = free[k - 1] @ F
    now, later = C @ covariance @ C.T + D @ D.T, free @ (F @ covariance @ C.T + G @ D.T)
    lagged = np.concatenate([later[::-1].transpose(0, 2, 1), now[None], later]).transpose(2, 0, 1).reshape(len(C), -1)
    fading = fade ** np.arange(horizon)[:, None]
    lows, highs = (fading * low).ravel(), (fading * high).ravel()
    lows[:n], highs[:n] = -np.inf, np.inf
    softness = np.full(len(C), 1e-12 * now.diagonal().max())
    return Model(free.reshape(-1, n).T.copy(), lagged.copy(), covariance, lows, highs, softness)


def new_work(model: Model) -> Work:
    """Room for a solution."""
    return Work(np.zeros(1, PLAN), np.zeros((MAX_ACTIVE, MAX_ACTIVE)), np.zeros(len(model.low)))


@fast_in_place
def _dot(a: Floats, b: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@fast_in_place
def _subtract(a: Floats, factor: float, b: Floats, count: int) -> None:
    for i in range(count):
        a[i] -= factor * b[i]


@fast_in_place
def _activate(model: Model, plan: Record, factor: Floats, row: int, side: float, multiplier: float) -> None:
    """Append a row to the active set and to its factor."""
    (n, rows), p, k = model.free.shape, len(model.softness), plan.count
    plan.row[k], plan.side[k], plan.multiplier[k] = row, side, multiplier
    excess = -(model.high[row] if side > 0 else model.low[row])
    for i in range(n):
        excess += model.free[i, row] * plan.start[i]
        plan.pull[i] = 0.0
        for j in range(n):
            plan.pull[i] += model.known[i, j] * model.free[j, row]
    column, new = model.lagged[row % p, rows - row // p * p :], factor[k]
    for a in range(k + 1):
        entry = column[plan.row[a]] - _dot(factor[a], new, a)
        for i in range(n):
            entry -= model.free[i, plan.row[a]] * plan.pull[i]
        new[a] = entry / factor[a, a] if a < k else np.sqrt(max(entry, 0.0) + model.softness[row % p])
    plan.forward[k] = (excess - _dot(new, plan.forward, k)) / new[k]
    plan.count += 1


@fast_in_place
def _release(plan: Record, factor: Floats, index: int) -> None:
    """Remove an active row, and rotate the factor back into a triangle."""
    plan.count -= 1
    for a in range(index, plan.count):
        plan.row[a], plan.side[a], plan.multiplier[a] = plan.row[a + 1], plan.side[a + 1], plan.multiplier[a + 1]
        for b in range(a + 2):
            factor[a, b] = factor[a + 1, b]
    for a in range(index, plan.count):
        length = np.sqrt(factor[a, a] ** 2 + factor[a, a + 1] ** 2)
        cos, sin = factor[a, a] / length, factor[a, a + 1] / length
        for b in range(a, plan.count):
            one, two = factor[b, a], factor[b, a + 1]
            factor[b, a], factor[b, a + 1] = cos * one + sin * two, cos * two - sin * one
        one, two = plan.forward[a], plan.forward[a + 1]
        plan.forward[a], plan.forward[a + 1] = cos * one + sin * two, cos * two - sin * one


@fast_in_place
def _descend(plan: Record, factor: Floats) -> bool:
    """Move the multipliers to the active set's optimum. If one reaches zero first, release it and return False."""
    for a in range(plan.count):
        plan.trial[a] = plan.forward[a]
    share, blocking = 1.0, -1
    for a in range(plan.count - 1, -1, -1):
        plan.trial[a] /= factor[a, a]
        _subtract(plan.trial, plan.trial[a], factor[a], a)
        if plan.side[a] * plan.trial[a] < 0:
            reach = plan.multiplier[a] / (plan.multiplier[a] - plan.trial[a])
            if reach < share:
                share, blocking = reach, a
    for a in range(plan.count):
        plan.multiplier[a] += share * (plan.trial[a] - plan.multiplier[a])
    if blocking >= 0:
        _release(plan, factor, blocking)
    return blocking < 0


@fast_in_place
def _evaluate(model: Model, plan: Record, signals: Floats) -> None:
    """The run that the multipliers give."""
    (n, rows), p = model.free.shape, len(model.softness)
    for row in range(rows):
        signals[row] = 0.0
    for i in range(n):
        plan.pull[i] = 0.0
    for a in range(plan.count):
        row = plan.row[a]
        _subtract(signals, plan.multiplier[a], model.lagged[row % p, rows - row // p * p :], rows)
        for i in range(n):
            plan.pull[i] += plan.multiplier[a] * model.free[i, row]
    for i in range(n):
        _subtract(signals, -plan.start[i] - _dot(model.known[i], plan.pull, n), model.free[i], rows)


@fast_in_place
def solve(model: Model, work: Work, state: Floats, warm: bool, iterations: int, ceiling: float) -> bool:
    """Plan from `state`, and say whether the optimum was reached within `iterations` and below a cost of `ceiling`.

    A `warm` start takes the last plan, one step on. Whatever the outcome, the multipliers are valid.
    """
    plan, factor, signals = work.plan[0], work.factor, work.signals
    (n, rows), p = model.free.shape, len(model.softness)
    for i in range(n):
        plan.start[i] = state[i]
    before, plan.count = plan.count if warm else 0, 0
    for a in range(before):
        if plan.row[a] >= p + n:
            _activate(model, plan, factor, plan.row[a] - p, plan.side[a], plan.multiplier[a])
    for _ in range(iterations):
        if not _descend(plan, factor):
            continue
        _evaluate(model, plan, signals)
        if _dot(plan.forward, plan.forward, plan.count) > ceiling:
            return False
        # An active row may be broken by its softness: hide it from the search, and keep its value in `trial`.
        for a in range(plan.count):
            plan.trial[a], signals[plan.row[a]] = signals[plan.row[a]], 0.0
        for i in range(p):
            plan.worst[i], plan.where[i] = TOLERANCE, -1
        for row in range(rows):
            excess = max(signals[row] - model.high[row], model.low[row] - signals[row])
            if excess > TOLERANCE and excess > plan.worst[row % p]:
                plan.worst[row % p], plan.where[row % p] = excess, row
        for a in range(plan.count):
            signals[plan.row[a]] = plan.trial[a]
        worst, before = 0.0, plan.count
        for i in range(p):
            worst = max(worst, plan.worst[i])
        if worst == TOLERANCE:
            return True
        for i in range(p):
            if plan.where[i] >= 0 and plan.worst[i] >= 0.3 * worst and plan.count < len(factor):
                _activate(model, plan, factor, plan.where[i], np.sign(signals[plan.where[i]]), 0.0)
        if plan.count == before:
            return False
    _evaluate(model, plan, signals)
    return False
