"""Interval Q-learning for black boxes, with the improvements that Bijl's Section VI asks for.

Each cell of an even grid gets one experiment, whose outcome is kept, so that sweeps cost no further calls. Spreading
a bound from a cell's centre to a successor loses slope times distance at every step. Rollouts of a good policy lose
nothing, so they give the lower bound. The actions that decide the upper bound are tried again, more finely. The slopes
may differ from region to region.
"""

import math
import time
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from intervalq.controllers.base import Stop
from intervalq.controllers.sloped.base import Premises
from intervalq.controllers.sloped.table import TableController, cell_slopes, centres, nearest
from intervalq.models.arrays import Floats
from intervalq.models.nonlinear.problems import BlackBox, ContinuousProblem, KnownModel
from intervalq.synthesis.learners.explore import check_outcomes, report_inversion
from intervalq.synthesis.learners.premises import checked_premises
from intervalq.synthesis.learners.result import Result
from intervalq.synthesis.learners.transitions import (
    GUESS,
    LOWER,
    UPPER,
    Cells,
    Transitions,
    allocate,
    keep,
    sweep,
    to_bounds,
)

MAX_CELLS = 25_000_000  # About 20 bytes each.
_CHUNK = 16_384


def _shape(premises: Premises, cells: float) -> tuple[int, ...]:
    """About that many cells, across each of which a pyramid rises equally along every axis."""
    rises = premises.steepest * (premises.box.high - premises.box.low)
    rises[len(premises.states) :] *= 0.8  # The actions that matter are refined later.
    counts, free = np.ones(len(rises)), rises > 0
    while free.any():
        counts[free] = rises[free] * math.exp((math.log(cells) - np.log(rises[free]).sum()) / free.sum())
        if counts.min() >= 1:
            break
        free &= counts > 1
        counts = np.maximum(counts, 1)
    return tuple(int(count) for count in counts)


def _horizon(discount: float) -> int:
    return min(math.ceil(math.log(0.01) / math.log(max(discount, 0.01))), 1000)


def _refinement(shape: tuple[int, ...]) -> tuple[int, int]:
    """For a grid of actions: how many of its cells are refined in each state, and into how many parts an axis."""
    return math.prod(shape) // (14 if len(shape) == 1 else 2 ** (len(shape) + 1)), 4 if len(shape) == 1 else 2


def _calls(premises: Premises, shape: tuple[int, ...]) -> int:
    n = len(premises.states)
    chosen, parts = _refinement(shape[n:])
    return math.prod(shape[:n]) * (
        math.prod(shape[n:]) + chosen * parts ** len(shape[n:]) + _horizon(premises.discount)
    )


class _Lattice:
    """The experiments on one grid, and the bounds on each state's value that they give."""

    def __init__(self, problem: ContinuousProblem, premises: Premises, shape: tuple[int, ...]) -> None:
        n, box = len(premises.states), premises.states
        self._problem, self._premises, self._shape = problem, premises, shape
        self.spacing = (premises.box.high - premises.box.low) / shape
        self.states, self.actions = centres(box, shape[:n]), centres(premises.actions, shape[n:])
        self.cells = Cells(
            shape=shape[:n],
            strides=np.array([math.prod(shape[axis + 1 : n]) for axis in range(n)]),
            low=box.low,
            spacing=self.spacing[:n],
            periodic=box.periodic,
            slopes=cell_slopes(premises, shape[:n]),
            rises=premises.steepest[:n] * self.spacing[:n],
            discount=premises.discount,
            rounding=2.0**-22 * (abs(premises.least) + abs(premises.most)),
        )
        self.values = np.tile(np.array([premises.least, premises.most, premises.most], float), (len(self.states), 1))
        self.greedy = np.zeros(len(self.states), np.int64)
        between = self.cells.slopes[:, n:] @ self.spacing[n:] / 2
        self.coarse, self._fine = allocate(self.cells, len(self.actions), between), allocate(self.cells, 0, between)
        self._refined = np.zeros(self.coarse.rewards.shape, bool)
        for rows in self._chunks(len(self.actions)):
            self._experiment(rows, self.actions[None], self.coarse)

    def _chunks(self, calls: int) -> list[slice]:
        rows = max(_CHUNK // calls, 1)
        return [slice(first, first + rows) for first in range(0, len(self.states), rows)]

    def _try(self, points: Floats) -> Floats:
        outcomes = self._problem.outcomes(points)
        check_outcomes(self._premises, points, outcomes)
        return outcomes

    def _experiment(self, rows: slice, actions: Floats, kept: Transitions) -> None:
        states = self.states[rows]
        points = np.empty((len(states), actions.shape[1], len(self._shape)))
        for axis, values in enumerate([*states.T[:, :, None], *actions.transpose(2, 0, 1)]):
            points[:, :, axis] = values
        keep(
            self.cells, self._try(points.reshape(-1, len(self._shape))).reshape(*points.shape[:2], -1), rows.start, kept
        )

    def settle(self, tolerance: float) -> None:
        """Sweep until the upper bound and the guess move, on average, by less than this share of the rewards' range."""
        premises = self._premises
        for turn in range(5 * _horizon(premises.discount)):
            before = self.values.copy()
            sweep(self.cells, self.coarse, self._fine, self._refined, self.values, self.greedy, turn % 2 == 1)
            moved = max(np.abs(self.values[:, side] - before[:, side]).mean() for side in (GUESS, UPPER))
            if moved < tolerance * (1 - premises.discount) * (premises.most - premises.least):
                break

    def refine(self) -> None:
        """Try finer actions around those that decide each state's upper bound."""
        n, coarse = len(self.cells.shape), self.coarse
        chosen, parts = _refinement(self._shape[n:])
        steps = (np.indices([parts] * (len(self._shape) - n)).reshape(len(self._shape) - n, -1).T + 0.5) / parts - 0.5
        self._fine = allocate(self.cells, chosen * len(steps), coarse.between / parts)
        ahead = (self.cells.discount * self.values[:, UPPER]).astype(np.float32)
        for rows in self._chunks(chosen * len(steps)) if chosen else []:
            ceilings = coarse.rewards[rows] + coarse.losses[rows] + ahead.take(coarse.successors[rows])
            best = np.argpartition(ceilings, -chosen, axis=1)[:, -chosen:]
            np.put_along_axis(self._refined[rows], best, True, axis=1)
            actions = self.actions[best][:, :, None] + steps * self.spacing[n:]
            self._experiment(rows, actions.reshape(len(best), -1, steps.shape[1]), self._fine)

    def roll_out(self) -> None:
        """Raise each state's lower bound to what the greedy policy really earns from it."""
        premises, shape, steps = self._premises, self.cells.shape, _horizon(self._premises.discount)
        for rows in self._chunks(1):
            now, earned = self.states[rows], np.zeros(len(self.states[rows]))
            for step in range(steps):
                outcomes = self._try(
                    np.hstack([now, self.actions[self.greedy[nearest(premises.states, shape, now)[0]]]])
                )
                now, earned = (
                    premises.states.confine(outcomes[:, :-1]),
                    earned + premises.discount**step * outcomes[:, -1],
                )
            ends, distances = nearest(premises.states, shape, now)
            tail = self.values[ends, LOWER] - (self.cells.slopes[ends, : len(shape)] * distances).sum(axis=1)
            earned += premises.discount**steps * np.maximum(tail, premises.least) - self.cells.rounding
            self.values[rows, LOWER] = np.maximum(self.values[rows, LOWER], earned)


def _solve(problem: ContinuousProblem, premises: Premises, shape: tuple[int, ...]) -> Result[TableController]:
    n, span, grid = len(premises.states), premises.most - premises.least, _Lattice(problem, premises, shape)
    grid.settle(0.02)
    grid.refine()
    grid.roll_out()
    grid.settle(0.003)
    inversions = []
    excess, cell, across = _crossing(grid.values, grid.cells.rises, shape[:n])
    if excess > 1e-6 * span:
        point, upper = np.concatenate([grid.states[cell], grid.actions[grid.greedy[cell]]]), grid.values[cell, UPPER]
        inversions.append(report_inversion(problem, premises, point, upper + excess, upper, across))
    widest = to_bounds(grid.cells, grid.coarse, grid.values, premises.least, premises.most)
    widest = min(widest + float((grid.cells.slopes @ grid.spacing).max()), span)
    controller = TableController(
        premises, (), 0.0, widest, grid.coarse.rewards.reshape(shape), grid.coarse.losses.reshape(shape)
    )
    sample = premises.box.sample(50_000)
    lower, upper = controller.action_values(sample[:, :n], sample[:, n:])
    controller = replace(controller, inversions=tuple(inversions), mean_width=float(np.mean(upper - lower)))
    stop = Stop.INVERTED if inversions else Stop.EXPERIMENTS
    return Result(controller, controller.mean_width, widest, _calls(premises, shape), 0, stop, controller.inversions)


def _crossing(values: Floats, rises: Floats, grid: tuple[int, ...]) -> tuple[float, int, int | None]:
    """The most by which a lower bound passes a cell's upper one, that cell, and the axis if it is a neighbour's."""
    lower, upper = values[:, LOWER].reshape(grid), values[:, UPPER].reshape(grid)
    worst: tuple[float, int, int | None] = float((lower - upper).max()), int((lower - upper).argmax()), None
    for axis, rise in enumerate(rises):
        for shift in (-1, 1):
            excess = lower.take(np.arange(grid[axis]) + shift, axis, mode="clip") - rise - upper
            if excess.max() > worst[0]:
                worst = float(excess.max()), int(excess.argmax()), axis
    return worst


def train(
    problem: KnownModel | BlackBox, *, experiments: int | None, seconds: float | None, slopes: ArrayLike | None = None
) -> Result[TableController]:
    """Learn on the finest grid that fits both budgets. `experiments` counts calls of the step, rollouts included."""
    premises, updates, seconds = checked_premises(problem, slopes), experiments or math.inf, seconds or math.inf
    _warm_up(problem, premises)
    start, most = time.thread_time(), float(min(updates, MAX_CELLS))
    while most > 1 and _calls(premises, _shape(premises, most)) > updates:
        most = max(0.95 * most, 1)
    # With a limit on time, coarser grids first measure what a call costs.
    cells = most if seconds == math.inf else min(most, 64)
    while True:
        began = time.thread_time()
        result = _solve(problem, premises, _shape(premises, cells))
        now = time.thread_time()
        affordable = 0.9 * cells * (start + seconds - now) / (now - began)
        if result.inversions or cells >= most or affordable < 1.3 * cells:
            break
        cells = min(most, affordable if now - began > seconds / 20 else min(affordable, 5 * cells))
        del result
    stop = Stop.TIME if cells < most else Stop.SIZE if most == MAX_CELLS else Stop.EXPERIMENTS
    return replace(result, seconds=now - start, stop=Stop.INVERTED if result.inversions else stop)


def _warm_up(problem: ContinuousProblem, premises: Premises) -> None:
    """Compile the kernels for a problem of this size, or load them, without calling its step."""
    still = BlackBox("", problem.states, problem.actions, 0, lambda state, _: (state, 0), (-1, 1))
    _solve(still, replace(premises, discount=0.0, least=-1.0, most=1.0), (1,) * len(premises.box))
