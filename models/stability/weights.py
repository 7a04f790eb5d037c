"""Change a problem's weights by as little as gives its linear law the required margins."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from intervalq.models.arrays import Flags, Floats, Integers
from intervalq.models.errors import InputError
from intervalq.models.problem import LinearProblem
from intervalq.models.regulator import stabilizing_regulator
from intervalq.models.stability.margins import Stability


class _Way(NamedTuple):
    """How a step moves the weights of an actuator's action, of its position, and of the motion that it drives most.

    The weight of the axis's `attitude` moves only as a last resort, since that gives up some of its tracking.
    """

    action: int
    position: int
    motion: int
    attitude: int = 0


_STEP = 2**0.25  # A weight is changed by a whole power of this,
_STRIDES = (4, 4, 4, 8, 8)  # in these strides, and so by at most 128 times.
# A dearer action slows its loop, and a dearer rate damps it. An unstable aircraft may need a faster loop instead.
_WAYS = (_Way(1, 0, 0), _Way(1, 0, 1), _Way(1, 1, 1), _Way(-1, 0, 1), _Way(0, 1, 1, -1), _Way(1, 1, 1, -1))
_CHEAP = 1.1  # A change that multiplies the stated cost by no more than this ends the search.


def with_margins(problem: LinearProblem) -> LinearProblem:
    """The problem, with other weights where a loop lacks a required margin and can be given it.

    Of the changes that serve as many loops, it takes the one whose law does best by the stated weights.
    """
    if problem.loop is None or problem.loop.required is None:
        return problem
    stability, orders, (n, m) = Stability(problem), problem.loop.orders, problem.B.shape
    motions = len(problem.loop.allowance)
    sizes = (problem.states.high - problem.states.low)[:motions, None]
    driven = (abs(problem.loop.model[:motions, -m:]) / sizes).argmax(axis=0)

    def weighted(way: _Way, steps: Integers) -> LinearProblem:
        powers = np.concatenate([np.zeros(motions), way.position * steps.repeat(orders), way.action * steps])
        np.maximum.at(powers, driven, way.motion * steps)
        powers[motions - 1] += way.attitude * steps.max()
        states, actions = np.split(problem.weight * _STEP**powers, [n])
        return replace(
            problem, states=replace(problem.states, weight=states), actions=replace(problem.actions, weight=actions)
        )

    def lacks(way: _Way, steps: Integers) -> Flags:
        return stability.shortfall(stabilizing_regulator(weighted(way, steps)).K) > 0

    def costs(changed: LinearProblem) -> Floats:
        """What each motion's departure costs by the stated weights, under the law of the `changed` problem."""
        K = stabilizing_regulator(changed).K
        pair, closed = np.vstack([np.eye(n), K]), np.sqrt(problem.discount) * (problem.A + problem.B @ K)
        return solve_discrete_lyapunov(closed.T, pair.T * problem.weight @ pair).diagonal()[:motions]

    best = problem
    # Training says why a problem cannot be stabilized.
    with suppress(InputError):
        at_first = lacks(_WAYS[0], 0 * orders)
        least = at_first.sum(), 1.0
        for way in _WAYS:
            if least > (0, np.inf if way.attitude else _CHEAP):
                steps, short = _search(partial(lacks, way), at_first)
                found = short.sum(), np.mean(costs(weighted(way, steps)) / costs(problem).clip(1e-300))
                if found[0] < at_first.sum() and found < least:
                    best, least = weighted(way, steps), found
    return best


def _search(lacks: Callable[[Integers], Flags], short: Flags) -> tuple[Integers, Flags]:
    """The fewest steps for each actuator, of which some are `short` with none, and which are short after them."""
    steps = too_few = np.zeros(len(short), np.int64)
    for stride in _STRIDES:
        if short.any():
            too_few, steps = np.where(short, steps, too_few), steps + stride * short
            short = lacks(steps)
    if short.any():
        # A loop that cannot have its margins is likely to need all that it has, so its weights are left alone.
        return steps * ~short, lacks(steps * ~short)
    while (steps - too_few).max() > 1:
        middle = (steps + too_few + 1) // 2
        too_few, steps = (middle, steps) if lacks(middle).any() else (too_few, middle)
    return steps, short
