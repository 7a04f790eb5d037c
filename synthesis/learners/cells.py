"""Interval value iteration over cells, for a known nonlinear model. It assumes nothing about slopes.

The grid is refined level by level. Each level puts its cells where the last one's policy spends its time and its
value bends, starts from the last one's bounds, and sweeps. At the end the bounds are moved apart by
what is left of any inequality's violation, over `1 - discount`, and the checker must accept them.
"""

import time
from dataclasses import dataclass
from functools import cache
from math import inf, log, prod

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d, maximum_filter

from intervalq.controllers.base import Stop, merit
from intervalq.controllers.cells.backup import scratch
from intervalq.controllers.cells.checker import Tables, rounding_allowance
from intervalq.controllers.cells.controller import MAX_PIECES, CellController
from intervalq.controllers.cells.grid import Grid
from intervalq.models.arrays import Floats, Integers
from intervalq.models.errors import InputError
from intervalq.models.nonlinear.enclosure import Forms
from intervalq.models.nonlinear.problems import KnownModel, known_model
from intervalq.synthesis.learners.cell_sweeps import estimate, shrink_safe_set, sweep
from intervalq.synthesis.learners.result import Result

_MAX_BYTES = 600e6
_FIRST_CELLS = 1000
_GROWTH = 5
_ROUNDS = 6
_MAX_ACTIONS = 3


@dataclass(frozen=True, eq=False)
class _Level:
    """One grid, with a plain estimate of the value at its cells' centres, and its bounds."""

    grid: Grid
    values: Floats
    tables: Tables

    @property
    def heights(self) -> tuple[Floats, Floats]:
        """The two bounds at the cells' centres."""
        lower, upper = self.tables[:2]
        return np.maximum(lower[:, 0], lower[:, -1]), np.minimum(upper[:, 0], upper[:, -1])

    def at(self, points: Floats, values: Floats) -> Floats:
        """A function of the cells, carried to `points` along its slopes."""
        cells = self.grid.locate(points)
        return values[cells] + (_gradient(self.grid, values, 0)[cells] * (points - self.grid.boxes[0][cells])).sum(1)


def _gradient(grid: Grid, values: Floats, smoothing: float) -> Floats:
    """Slopes of a function of the cells, smoothed over that many cells: rough slopes cost more than wrong ones."""
    modes = ["wrap" if periodic else "nearest" for periodic in grid.model.states.periodic]
    slopes = (
        np.gradient(values.reshape(grid.shape), (edges[1:] + edges[:-1]) / 2, axis=axis)
        for axis, edges in enumerate(grid.edges)
    )
    return np.column_stack([gaussian_filter(slope, smoothing, mode=modes, truncate=2).ravel() for slope in slopes])


def _start(grid: Grid, forms: Forms, coarse: _Level | None) -> _Level:
    """The estimate, the safe set with a policy that stays in it, and a first guess at the bounds."""
    centres, (_, pieces, places), discount = grid.boxes[0], grid.options, grid.model.discount
    values = coarse.at(centres, coarse.values) if coarse else np.zeros(len(centres))
    policy, work, order = np.zeros(len(values), np.int64), scratch(grid.layout), np.argsort(-values)
    for turn in range(17 if coarse else min(int(8 / (1 - discount)), 1000)):
        estimate(grid.layout, forms, pieces, places, discount, values, policy, work, order, turn % 8 == 0)
    guesses = [values, values]
    if coarse:
        shrink = (len(coarse.values) / len(values)) ** 0.65  # About how the width was measured to fall.
        guesses = [values + shrink * coarse.at(centres, side - coarse.values) for side in coarse.heights]
    lower, upper = (np.column_stack([guess, _gradient(grid, guess, 1), guess]) for guess in guesses)
    safe = np.ones(len(values), bool)
    shrink_safe_set(grid.layout, forms, pieces, places, policy, safe, work)
    return _Level(grid, values, Tables(lower, upper, policy, safe))


class _Sweeper:
    """Sweeps one level. High values go first, since they are the successors of low ones."""

    def __init__(self, level: _Level, forms: Forms) -> None:
        grid, (_, pieces, places) = level.grid, level.grid.options
        shortfalls, found = np.zeros((*forms.shape[:2], 2), np.float32), np.zeros((forms.shape[1], 2))
        self._fixed = grid.layout, forms, grid.boxes[1], pieces, places, grid.model.discount, level.tables
        self._work = shortfalls, found, scratch(grid.layout)
        # Sorting by bands of value leaves neighbours together in memory.
        bands = (level.values.max() - level.values) / (np.ptp(level.values) + 1e-300)
        self._order = np.argsort((100 * np.sqrt(bands)).astype(np.int16), kind="stable")
        self._level, self._changes = level, np.zeros(len(bands))

    def _sweep(self, cells: Integers, reach: float, span: int = 0, slack: float = 0.0) -> None:
        sweep(*self._fixed, *self._work, cells, reach, span, slack, self._changes)

    def improve(self, first: bool) -> None:
        """Improve the policy, and fit the planes' slopes to the bounds as they move."""
        grid = self._level.grid
        options = len(grid.options[0])
        self._sweep(self._order, inf if first else 0.5, 3 if len(grid.model.actions) == 1 and options > 13 else options)
        for _ in range(3):
            for planes, height in zip(self._level.tables[:2], self._level.heights, strict=True):
                planes[:, 1:-1] = _gradient(grid, height, 1)
            self._sweep(self._order, 0.02)

    def settle(self, deadline: float) -> float:
        """With the slopes and the policy fixed, move the bounds until their inequalities very nearly hold.

        The result is the greatest move of the last whole sweep, which bounds any violation that is left.
        """
        grid, model = self._level.grid, self._level.grid.model
        for reach in 0.5, 0.02, 0.02, 0.02:
            self._sweep(self._order, reach)
        lower, upper = self._level.heights
        slack = 0.01 * (1 - model.discount) * abs(float(grid.shares @ (upper - lower))) + 1e-300
        successors = grid.locate(model.step(grid.boxes[0], grid.options[0][self._level.tables.policy])[0])
        reach = 1.0
        for turn in range(60, -1, -1):
            self._sweep(self._order, reach if turn else inf, slack=slack)
            left = self._changes.max() / slack
            if not turn or (reach == inf and left <= (3 if time.thread_time() < deadline else 5)):
                break
            if left < 20:  # Only a sweep over every piece can end this, but such sweeps are dear.
                reach = inf
            for _ in range(40):  # Follow each move back through the cells that probably lead to it.
                moved = self._changes > 0
                urgent = moved | maximum_filter(moved.reshape(grid.shape), 5).ravel()[successors]
                if not urgent.any():
                    break
                self._sweep(self._order[urgent[self._order]], 0.3, slack=slack)
        return float(self._changes.max())


def _regrid(level: _Level, cells: float) -> tuple[Floats, ...]:
    """Edges for about that many cells, which are closer where the policy goes often and the value bends."""
    grid, model = level.grid, level.grid.model
    visits, states = np.zeros(len(level.values)), model.states.sample(1000)
    for step in range(min(int(3 / (1 - model.discount)), 100)):
        where = grid.locate(states)
        np.add.at(visits, where, model.discount**step)
        states, _ = model.step(states, grid.options[0][level.tables.policy[where]])
    visits = gaussian_filter(visits.reshape(grid.shape), 1, mode="nearest")
    slopes, masses = _gradient(grid, level.values, 0), []
    for axis, edges in enumerate(grid.edges):
        bend = np.abs(np.gradient(slopes[:, axis].reshape(grid.shape), (edges[1:] + edges[:-1]) / 2, axis=axis))
        loss = np.moveaxis(visits * bend, axis, 0).reshape(grid.shape[axis], -1).sum(axis=1)
        density = gaussian_filter1d(np.cbrt(loss / np.diff(edges)), 1, mode="nearest") + 1e-30
        density += 0.5 * np.average(density, weights=np.diff(edges))
        masses.append(np.concatenate([[0], np.cumsum(density * np.diff(edges))]))
    # The axes are kept fairly even, because the safe set needs resolution where the value does not.
    shares = 0.5 * np.log([mass[-1] for mass in masses])
    shares = np.clip(shares - shares.mean(), -0.5, 0.5)
    counts = np.exp(shares - shares.mean()) * cells ** (1 / len(masses))
    return tuple(
        np.interp(np.linspace(0, mass[-1], max(round(count), 2) + 1), mass, edges)
        for count, mass, edges in zip(counts, masses, grid.edges, strict=True)
    )


def _pieces(model: KnownModel, cells: float) -> int:
    """More pieces where an action moves the successor across more cells."""
    states, actions = model.states.sample(200), (model.actions.low, model.actions.high)
    low, high = (model.outcomes(np.hstack([states, np.tile(action, (200, 1))]))[:, :-1] for action in actions)
    moved = np.nan_to_num(np.abs(high - low) / (model.states.high - model.states.low), posinf=1).mean(axis=0).max()
    crossed, m = min(moved, 1) * cells ** (1 / len(model.states)), len(model.actions)
    most = min(round(MAX_PIECES ** (1 / m) - 0.499), {1: 64, 2: 6}.get(m, 2))
    return int(np.clip(round(0.8 * crossed**0.7 / m), min(5, most), most))


def _enclosed(model: KnownModel, edges: tuple[Floats, ...], last: bool) -> tuple[Grid, Forms] | None:
    """The grid and its enclosures, or None if they are too loose to use and a finer grid may do."""
    grid = Grid(model, edges, _pieces(model, prod(len(cuts) - 1 for cuts in edges)))
    forms = grid.forms()
    bounded = grid.bounded(forms)
    if last and not bounded.all():
        raise InputError(
            f"{model.name}: near {model.states.place(grid.boxes[0][bounded.argmin()])} the dynamics or the reward may "
            "be undefined or unbounded, or spread over a whole turn. Narrow the box, or give a larger budget."
        )
    return (grid, forms) if bounded.all() else None


def _certify(level: _Level, violation: float, outputs: Floats) -> CellController:
    """Move the bounds apart by what makes every inequality hold, and have the checker confirm it."""
    grid, (lower, upper, policy, safe) = level.grid, level.tables
    shift = (violation + 100 * rounding_allowance(grid, level.tables, outputs) + 1e-30) / (1 - grid.model.discount)
    lower[:, [0, -1]] -= shift
    upper[:, [0, -1]] += shift
    controller = CellController(grid.model, grid.edges, grid.pieces, lower, upper, policy, safe)
    if failures := controller.faults:
        raise InputError(f"{grid.model.name}: no certificate was found: {failures[0]}. Scale the problem nearer to 1.")
    return controller


def _affordable(model: KnownModel) -> float:
    """The most cells whose tables fit in memory."""
    n, m, cells = len(model.states), len(model.actions), 1e6
    for _ in range(4):
        cells = _MAX_BYTES / (_pieces(model, cells) ** m * (4 * (n + 1) * (n + m + 2) + 8) + 100 * (n + 2))
    return cells


def _learn(model: KnownModel, updates: float, seconds: float) -> Result[CellController]:
    start, most, n = time.thread_time(), max(min(updates, _affordable(model)), 2), len(model.states)
    # Without a limit on time, the levels are spaced so that the last one has exactly the cells that were asked for.
    cells = most / _GROWTH ** max(round(log(most / _FIRST_CELLS, _GROWTH)), 0)
    level, last = None, cells >= most
    while True:
        began = time.thread_time()
        even = np.linspace(model.states.low, model.states.high, max(round(cells ** (1 / n)), 2) + 1).T
        enclosed = _enclosed(model, _regrid(level, cells) if level else tuple(map(np.array, even)), last or cells > 1e5)
        if enclosed:
            grid, forms = enclosed
            level = _start(grid, forms, level)
            sweeper = _Sweeper(level, forms)
            for turn in range(_ROUNDS):
                sweeper.improve(first=turn == 0)
                if last and time.thread_time() > began + 0.6 * (start + seconds - began):
                    break
            if last:
                break
            del enclosed, forms, sweeper
        now = time.thread_time()
        affordable = max(0.5 * cells * (start + seconds - now) / (now - began), cells)
        last = affordable < 4 * _GROWTH * cells or most < 1.5 * _GROWTH * cells
        cells = min(most, affordable) if last else _GROWTH * cells
    violation, outputs = sweeper.settle(start + 0.8 * seconds), np.abs(forms[:, 0, :, 0]).max(axis=0).astype(float)
    del enclosed, forms, sweeper
    assert level is not None
    controller = _certify(level, violation, outputs)
    stop = Stop.TIME if cells < most else Stop.EXPERIMENTS if most >= updates else Stop.SIZE
    return Result(controller, *controller.widths(), len(controller.policy), time.thread_time() - start, stop)


def train(
    model: KnownModel, *, experiments: int | None, seconds: float | None, resume: CellController | None = None
) -> Result[CellController]:
    """Learn on the finest grid that fits the budgets and the memory. `experiments` is the number of cells.

    To `resume` is to learn on at least twice as many cells, time allowing, and keep the better of the two controllers.
    """
    if len(model.actions) > _MAX_ACTIONS:
        raise InputError(f"{model.name}: cells takes at most {_MAX_ACTIONS} actions. Fix the others, or combine them.")
    warm_up(len(model.states))
    result = _learn(model, max(experiments or inf, 2 * len(resume.policy) if resume else 0), seconds or inf)
    if resume and merit(resume) >= merit(result.controller):
        return Result(resume, *resume.widths(), len(resume.policy), result.seconds, result.stop)
    return result


@cache
def warm_up(n: int = 3) -> None:
    """Compile the kernels for `n` states, or load them."""
    states = {f"x{k}": (-1, 1) for k in range(n)}
    _learn(known_model("", lambda *x: (x[1:], x[0]), states=states, actions={"u": (-1, 1)}, discount=0.5), 2, inf)
