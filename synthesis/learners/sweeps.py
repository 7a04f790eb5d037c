"""Interval Q-learning for black boxes, with the improvements that Bijl's Section VI asks for.

Each cell of an even grid gets one experiment, whose outcome is kept, so that sweeps cost no further calls. Spreading
a bound from a cell's centre to a successor loses slope times distance at every step. Rollouts of a good policy lose
nothing, so they give the lower bound. The slopes may differ from region to region.
"""

import math
import time
from dataclasses import replace

import numpy as np
from numba import njit
from numpy.typing import NDArray

from intervalq.controllers.sloped.base import Premises
from intervalq.controllers.sloped.table import Singles, TableController, cell_slopes, centres, nearest
from intervalq.models.arrays import Flags, Floats, Integers
from intervalq.models.nonlinear.problems import ContinuousProblem
from intervalq.synthesis.learners.explore import check_outcomes, report_inversion
from intervalq.synthesis.learners.result import Result, Stop

MAX_CELLS = 40_000_000  # About 15 bytes each.
_CHUNK = 16_384
_SINGLE = 2.0**-22
_EDGE = -128
_LOWER, _GUESS, _UPPER = range(3)


def _shape(premises: Premises, cells: float) -> tuple[int, ...]:
    """About that many cells, across each of which a pyramid rises equally along every axis."""
    rises = premises.steepest * (premises.box.high - premises.box.low)
    counts, free = np.ones(len(rises)), rises > 0
    while free.any():
        counts[free] = rises[free] * math.exp((math.log(cells) - np.log(rises[free]).sum()) / free.sum())
        if counts.min() >= 1:
            break
        free &= counts > 1
        counts = np.maximum(counts, 1)
    return tuple(int(count) for count in counts)


def _horizon(discount: float) -> int:
    return min(math.ceil(math.log(0.005) / math.log(max(discount, 0.01))), 1000)


def _calls(premises: Premises, shape: tuple[int, ...]) -> int:
    return math.prod(shape) + _horizon(premises.discount) * math.prod(shape[: len(premises.states)])


def _solve(problem: ContinuousProblem, premises: Premises, shape: tuple[int, ...]) -> Result[TableController]:
    n, discount, span = len(premises.states), premises.discount, premises.most - premises.least
    box, grid = premises.states, shape[:n]
    states, actions, slopes = centres(box, grid), centres(premises.actions, shape[n:]), cell_slopes(premises, grid)
    spacing = (premises.box.high - premises.box.low) / shape
    between = slopes[:, n:] @ spacing[n:] / 2

    successors = np.empty((len(states), len(actions)), np.int32)
    rewards, losses = np.empty(successors.shape, np.float32), np.empty(successors.shape, np.float32)
    offsets = np.empty((*successors.shape, n), np.int8)
    rows = max(_CHUNK // len(actions), 1)
    points = np.tile(np.hstack([np.zeros((len(actions), n)), actions]), (rows, 1, 1))
    for first in range(0, len(states), rows):
        some = states[first : first + rows]
        for axis in range(n):
            points[: len(some), :, axis] = some[:, axis, None]
        tried = points[: len(some)].reshape(-1, len(shape))
        outcomes = problem.outcomes(tried)
        check_outcomes(premises, tried, outcomes)
        cache = (array[first : first + rows].ravel() for array in (successors, rewards, losses))
        places = offsets[first : first + rows].reshape(-1, n)
        _cache(outcomes, box.low, box.high, box.periodic, np.array(grid), slopes, discount, span, *cache, places)

    values = np.tile([premises.least, premises.most, float(premises.most)], (len(states), 1))
    greedy = np.zeros(len(states), np.int64)
    strides = np.array([math.prod(grid[axis + 1 :]) for axis in range(n)])
    corners = (
        strides,
        discount * premises.steepest[:n] * spacing[:n],
        _SINGLE * (abs(premises.least) + abs(premises.most)),
    )

    def settle(sides: slice) -> None:
        for turn in range(5 * _horizon(discount)):
            before = values[:, sides].mean(axis=0)
            _sweep(successors, rewards, losses, offsets, *corners, between, discount, values, greedy, turn % 2 == 1)
            if np.abs(values[:, sides].mean(axis=0) - before).max() < 1e-3 * (1 - discount) * span:
                break

    settle(slice(_GUESS, None))
    for first in range(0, len(states), _CHUNK):
        now, earned = states[first : first + _CHUNK], 0.0
        for step in range(_horizon(discount)):
            tried = np.hstack([now, actions[greedy[nearest(box, grid, now)[0]]]])
            outcomes = problem.outcomes(tried)
            check_outcomes(premises, tried, outcomes)
            now, earned = box.confine(outcomes[:, :-1]), earned + discount**step * outcomes[:, -1]
        ends, distances = nearest(box, grid, now)
        tail = np.maximum(values[ends, _LOWER] - (slopes[ends, :n] * distances).sum(axis=1), premises.least)
        floor = values[first : first + _CHUNK, _LOWER]
        np.maximum(floor, earned + discount ** _horizon(discount) * tail - 1e-12 * span, out=floor)
    settle(slice(None))

    inversions = []
    excess, cell, across = _crossing(values, slopes[:, :n].max(axis=0) * spacing[:n], grid)
    if excess > 1e-6 * span:
        point, upper = np.concatenate([states[cell], actions[greedy[cell]]]), values[cell, _UPPER]
        inversions.append(report_inversion(problem, premises, point, upper + excess, upper, across))
    widest = _to_bounds(successors, rewards, losses, discount, values, premises.least, premises.most)
    widest = min(widest + float((slopes @ spacing).max()), span)
    controller = TableController(premises, (), 0.0, widest, rewards.reshape(shape), losses.reshape(shape))
    sample = premises.box.sample(50_000)
    lower, upper = controller.action_values(sample[:, :n], sample[:, n:])
    controller = replace(controller, inversions=tuple(inversions), mean_width=float(np.mean(upper - lower)))
    stop = Stop.INVERTED if inversions else Stop.UPDATES
    return Result(controller, controller.mean_width, widest, _calls(premises, shape), 0, stop, controller.inversions)


def _crossing(values: Floats, rises: Floats, grid: tuple[int, ...]) -> tuple[float, int, int | None]:
    """The most by which a lower bound passes a cell's upper one, that cell, and the axis if it is a neighbour's."""
    lower, upper = values[:, _LOWER].reshape(grid), values[:, _UPPER].reshape(grid)
    worst: tuple[float, int, int | None] = float((lower - upper).max()), int((lower - upper).argmax()), None
    for axis, rise in enumerate(rises):
        for shift in (-1, 1):
            excess = lower.take(np.arange(grid[axis]) + shift, axis, mode="clip") - rise - upper
            if excess.max() > worst[0]:
                worst = float(excess.max()), int(excess.argmax()), axis
    return worst


def sweeps(problem: ContinuousProblem, premises: Premises, updates: float, seconds: float) -> Result[TableController]:
    """Learn on the finest grid that fits both budgets. `updates` counts calls of the step, rollouts included."""
    start, most = time.thread_time(), float(min(updates, MAX_CELLS))
    while most > 1 and _calls(premises, _shape(premises, most)) > updates:
        most = max(0.95 * most, 1)
    # With a limit on time, coarser grids first measure what a call costs.
    cells = most if seconds == math.inf else min(most, 64)
    while True:
        began = time.thread_time()
        result = _solve(problem, premises, _shape(premises, cells))
        now = time.thread_time()
        affordable = 0.85 * cells * (start + seconds - now) / (now - began)
        if result.inversions or cells >= most or affordable < 1.3 * cells:
            break
        cells = min(most, affordable if now - began > seconds / 20 else min(affordable, 5 * cells))
        del result
    stop = Stop.SECONDS if cells < most else Stop.MEMORY if most == MAX_CELLS else Stop.UPDATES
    return replace(result, seconds=now - start, stop=Stop.INVERTED if result.inversions else stop)


@njit(cache=True, error_model="numpy")
def _cache(
    outcomes: Floats,
    low: Floats,
    high: Floats,
    periodic: Flags,
    grid: Integers,
    slopes: Floats,
    discount: float,
    span: float,
    successors: NDArray[np.int32],
    rewards: Singles,
    losses: Singles,
    offsets: NDArray[np.int8],
) -> None:
    """Keep each outcome as its successor's cell, its reward, and what spreading from that cell's centre loses.

    `offsets` place the successor in its cell, in 254ths, rounded towards the centre. They are `_EDGE` where there is no
    neighbour on that side.
    """
    n, distances = len(grid), np.empty(len(grid))
    spacing, density = np.empty(n), np.empty(n)
    for axis in range(n):
        spacing[axis], density[axis] = (high[axis] - low[axis]) / grid[axis], grid[axis] / (high[axis] - low[axis])
    for row in range(len(outcomes)):
        cell, loss = 0, 0.0
        for axis in range(n):
            place = (outcomes[row, axis] - low[axis]) * density[axis]
            if periodic[axis] and not 0.0 <= place <= grid[axis]:
                place %= grid[axis]
            place = min(max(place, 0.0), grid[axis])
            along = min(int(place), grid[axis] - 1)
            cell, distances[axis] = cell * grid[axis] + along, abs(place - along - 0.5) * spacing[axis]
            offsets[row, axis] = int(254 * (place - along - 0.5)) if 0.5 < place < grid[axis] - 0.5 else _EDGE
        for axis in range(n):
            loss += discount * slopes[cell, axis] * distances[axis]
        successors[row], rewards[row] = cell, outcomes[row, n]
        losses[row] = loss + _SINGLE * (loss + abs(outcomes[row, n]) + span)


@njit(cache=True, error_model="numpy")
def _sweep(
    successors: NDArray[np.int32],
    rewards: Singles,
    losses: Singles,
    offsets: NDArray[np.int8],
    strides: Integers,
    rises: Floats,
    rounding: float,
    between: Floats,
    discount: float,
    values: Floats,
    greedy: Integers,
    backward: bool,
) -> None:
    """Back up each state's two bounds, and a guess without losses, which chooses the rollouts' actions."""
    for turn in range(len(values)):
        cell = len(values) - 1 - turn if backward else turn
        lower, guess, upper, choice = values[cell, _LOWER], -math.inf, -math.inf, 0
        for k in range(-1, successors.shape[1]):
            action = greedy[cell] if k < 0 else k  # A good action first lets most of the others be passed over.
            to, reward, loss = (
                np.uint32(successors[cell, action]),
                np.float64(rewards[cell, action]),
                losses[cell, action],
            )
            lower = max(lower, reward - loss + discount * values[to, _LOWER])
            ceiling = reward + loss + discount * values[to, _UPPER]
            if ceiling > upper:
                # The maximum seeks out successors that fall between centres, where a lower neighbour bounds better.
                for corner in range(1, 1 << len(strides)):
                    other, far = np.int64(to), rounding
                    for axis in range(len(strides)):
                        offset = np.int64(offsets[cell, action, axis])
                        if corner >> axis & 1 and offset != _EDGE and offset != 0:
                            other += strides[axis] if offset > 0 else -strides[axis]
                            far += rises[axis] * (1.0 - abs(offset) * (1 / 254))
                        else:
                            far += rises[axis] * (abs(offset) + 1) * (1 / 254)
                    ceiling = min(ceiling, reward + far + discount * values[other, _UPPER])
                upper = max(upper, ceiling)
            value = reward + discount * values[to, _GUESS]
            if value > guess:
                guess, choice = value, action
        values[cell, _LOWER], values[cell, _GUESS], greedy[cell] = lower, guess, choice
        values[cell, _UPPER] = min(values[cell, _UPPER], upper + between[cell])


@njit(cache=True, error_model="numpy")
def _to_bounds(
    successors: NDArray[np.int32],
    rewards: Singles,
    losses: Singles,
    discount: float,
    values: Floats,
    least: float,
    most: float,
) -> float:
    """Overwrite `rewards` and `losses` with the lower and upper bounds on Q, and return the greatest width."""
    widest = 0.0
    for cell in range(len(values)):
        for action in range(successors.shape[1]):
            to, reward, loss = successors[cell, action], np.float64(rewards[cell, action]), losses[cell, action]
            lower = max(reward - loss + discount * values[to, _LOWER], least)
            upper = min(reward + loss + discount * values[to, _UPPER], most)
            rewards[cell, action], losses[cell, action] = lower - _SINGLE * abs(lower), upper + _SINGLE * abs(upper)
            widest = max(widest, upper - lower)
    return widest


def warm_up() -> None:
    """Compile the kernels, or load them."""
    from intervalq.models.nonlinear.examples import cart

    model = cart(0.1)
    _solve(model, Premises("", model.states, model.actions, 0.1, -2.0, 1.0, np.full((1, 1, 3), 9.0), True), (2, 2, 2))
