"""The cached experiments of the `sweeps` learner, and the loops over them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from intervalq.controllers.sloped.table import Singles
from intervalq.models.arrays import Flags, Floats, Integers
from intervalq.models.kernels import in_place, kernel

LOWER, GUESS, UPPER = range(3)  # The columns of the states' values. The guess ignores every loss.
_SINGLE = 2.0**-22
_EDGE = -128


class Cells(NamedTuple):
    """An even grid over the states. `slopes` has a row for each cell, and `rises` is the steepest over one cell.

    `rounding` covers a reward's storage in single precision.
    """

    shape: tuple[int, ...]
    strides: Integers
    low: Floats
    spacing: Floats
    periodic: Flags
    slopes: Floats
    rises: Floats
    discount: float
    rounding: float


class Transitions(NamedTuple):
    """For each cell and action: the successor's cell, the reward, and what spreading from that cell's centre loses.

    `offsets` place the successor in its cell, in 254ths, rounded towards the centre. They are `_EDGE` where there is
    no neighbour on that side. `between` is, for each cell, how far Q can rise between its actions.
    """

    successors: NDArray[np.uint32]
    rewards: Singles
    losses: Singles
    offsets: NDArray[np.int8]
    between: Floats


def allocate(cells: Cells, actions: int, between: Floats) -> Transitions:
    """Room for that many experiments in each cell."""
    shape = len(between), actions
    rewards, losses = np.empty(shape, np.float32), np.empty(shape, np.float32)
    return Transitions(
        np.empty(shape, np.uint32), rewards, losses, np.empty((*shape, len(cells.shape)), np.int8), between
    )


@kernel
def keep(cells: Cells, outcomes: Floats, first: int, kept: Transitions) -> None:
    """Store `outcomes[cell - first, action]`."""
    n, actions = len(cells.shape), outcomes.shape[1]
    distances, index, loss = np.empty((n, actions)), np.empty(actions, np.int64), np.empty(actions)
    successors, rewards, losses, offsets, _ = kept
    for row in range(len(outcomes)):
        cell = np.uint64(first + row)
        for k in range(actions):
            index[k], loss[k] = 0, 0.0
        for axis in range(n):
            size, low, spacing, wraps = cells.shape[axis], cells.low[axis], cells.spacing[axis], cells.periodic[axis]
            density = 1.0 / spacing
            for k in range(actions):
                place = (outcomes[row, k, axis] - low) * density
                if wraps and not 0.0 <= place <= size:
                    place -= size * np.floor(place / size)
                place = min(max(place, 0.0), size)
                along = min(np.floor(place), size - 1.0)
                index[k], distances[axis, k] = index[k] * size + int(along), abs(place - along - 0.5) * spacing
                offsets[cell, k, axis] = int(254 * (place - along - 0.5)) if 0.5 < place < size - 0.5 else _EDGE
        for axis in range(n):
            for k in range(actions):
                loss[k] += cells.discount * cells.slopes[np.uint64(index[k]), axis] * distances[axis, k]
        for k in range(actions):
            successors[cell, k], rewards[cell, k] = index[k], outcomes[row, k, n]
            losses[cell, k] = loss[k] * (1 + _SINGLE) + cells.rounding


@in_place(forceinline=True)
def _best_corner(cells: Cells, kept: Transitions, values: Floats, cell: int, action: int, ceiling: float) -> float:
    """Lower an experiment's `ceiling` by the other centres around its successor."""
    n = len(cells.shape)
    for corner in range(1, 1 << n):
        other, far = np.int64(kept.successors[cell, action]), 0.0
        for axis in range(n):
            offset = np.int64(kept.offsets[cell, action, axis])
            across = (corner >> axis & 1) & (offset != _EDGE)
            other += across * np.sign(offset) * cells.strides[axis]
            far += cells.rises[axis] * (254 - abs(offset) if across else abs(offset) + 1)
        bound = cells.discount * (values[other, UPPER] + far * (1 / 254)) + cells.rounding
        ceiling = min(ceiling, kept.rewards[cell, action] + bound)
    return ceiling


@in_place
def sweep(
    cells: Cells,
    coarse: Transitions,
    fine: Transitions,
    refined: Flags,
    values: Floats,
    greedy: Integers,
    backward: bool,
) -> None:
    """Back up each cell's three values. For the upper bound, `fine` stands in for the actions that are `refined`."""
    discount = cells.discount
    for turn in range(len(values)):
        cell = len(values) - 1 - turn if backward else turn
        lower, guess, upper, choice = values[cell, LOWER], -math.inf, -math.inf, 0
        between = fine.between[cell]
        for action in range(fine.successors.shape[1]):
            ceiling = discount * values[fine.successors[cell, action], UPPER] + fine.rewards[cell, action]
            ceiling += fine.losses[cell, action]
            if ceiling + between > upper:
                upper = max(upper, _best_corner(cells, fine, values, cell, action, ceiling) + between)
        between = coarse.between[cell]
        for action in range(coarse.successors.shape[1]):
            to, loss = coarse.successors[cell, action], np.float64(coarse.losses[cell, action])
            reward = np.float64(coarse.rewards[cell, action])
            lower = max(lower, reward - loss + discount * values[to, LOWER])
            ceiling = reward + loss + discount * values[to, UPPER] + between
            upper = max(upper, -math.inf if refined[cell, action] else ceiling)
            value = reward + discount * values[to, GUESS]
            if value > guess:
                guess, choice = value, action
        values[cell, LOWER], values[cell, GUESS], greedy[cell] = lower, guess, choice
        values[cell, UPPER] = min(values[cell, UPPER], upper)


@in_place
def to_bounds(cells: Cells, kept: Transitions, values: Floats, least: float, most: float) -> float:
    """Overwrite the rewards and losses with the lower and upper bounds on Q, and return the greatest width."""
    successors, rewards, losses, _, _ = kept
    widest = 0.0
    for cell in range(len(values)):
        for action in range(successors.shape[1]):
            to, reward, loss = successors[cell, action], np.float64(rewards[cell, action]), losses[cell, action]
            lower = max(reward - loss + cells.discount * values[to, LOWER], least)
            upper = min(reward + loss + cells.discount * values[to, UPPER], most)
            rewards[cell, action], losses[cell, action] = lower - _SINGLE * abs(lower), upper + _SINGLE * abs(upper)
            widest = max(widest, upper - lower)
    return widest
