"""Interval Q-learning for a concave value: experiment where the bounds are furthest apart. All in natural units."""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from intervalq.controllers.linear.bounds import Survey, floor, gap_price, survey
from intervalq.controllers.linear.certificate import Hull, Planes, Quadratic, Tube, in_range
from intervalq.controllers.linear.planner import MAX_ACTIVE, Model, build_model, new_work, solve
from intervalq.controllers.linear.simplex import new_simplex
from intervalq.models.arrays import Flags, Floats
from intervalq.models.errors import RunError
from intervalq.models.problem import LinearProblem
from intervalq.models.regulator import Regulator
from intervalq.synthesis.linear.experiment import CONTRACTION, PlantArrays, derive_plane, enters, fly, link, plant_of
from intervalq.synthesis.linear.memory import Memory
from intervalq.synthesis.linear.seed import free_runs

HORIZONS = (40, 60, 90, 140, 210, 320)
ITERATIONS = 600
PROBES = 128
"""The random states that a round surveys."""
NEAR = 16
"""The probes that are drawn in towards the origin. In a problem with a scope, `GRADED` are."""
GRADED = 80
PICKS = 32
"""The experiments of a round. At most `GAPS` of them go to viable states outside the hull, unless few are inside."""
GAPS = 11
LOSS = 0.1
"""The share of the mean width that is given up by cutting a run short, or by dropping a plane."""
FINE = 0.006
"""A relative width that is not worth an experiment: more points would only slow the searches."""


class Groundwork(NamedTuple):
    """What is settled before the first experiment. `law` stabilizes, and `drift` is the room that rounding takes."""

    problem: LinearProblem
    known: Quadratic
    law: Regulator
    tube: Tube
    drift: Floats
    scoped: bool


class _Planner(NamedTuple):
    """A model whose start is not given, but is drawn towards the given state by a spring with so much `give`.

    Every such experiment is feasible. With the spring's far end outside the limits, it starts from a corner of the
    viable set or of the cost's graph, and corners span far more states than points from inside do.
    """

    model: Model
    plant: PlantArrays
    give: Floats


class ConcaveLearner:
    """The hull and the planes of one problem, and the experiments that improve them.

    Each row of `rounds` holds the experiments so far, the share of the range in the hull, and the mean width.
    The range, from `low` to `high`, is the box of states that runs start from.
    """

    def __init__(self, groundwork: Groundwork, seed: list[int]) -> None:
        problem, known, law, tube, _, self.scoped = groundwork
        self.problem, self.known, self.tube, self.random = problem, known, tube, np.random.default_rng(seed)
        self.plant = plant_of(*groundwork)
        (n, m), price = problem.B.shape, gap_price(np.zeros(1), known.P)
        self.hull, self.planes = Memory(n, n + m + 1, tube.symmetric, price), Memory(n, n + 1, tube.symmetric, price)
        self.n, self.experiments, self.fine = n, 0, FINE
        self.low, self.high = (
            np.where(outer == 0, in_range(limit, 1.0, True), inner)[:n]
            for limit, outer, inner in (
                (tube.low, self.plant.outer_low, self.plant.low),
                (tube.high, self.plant.outer_high, self.plant.high),
            )
        )
        self.rounds: list[tuple[int, float, float]] = []
        self._law, self._settling = law, int((abs(free_runs(self.plant)).max(axis=(0, 2)) > 0.05).sum())
        self._search, self._found = new_simplex(n), new_simplex(n)
        # Running estimates: the mean width, how far out the probes go, the steps until a run enters the hull, the
        # share of the probes that call for an experiment, and the share of the runs that never enter.
        self._width, self._reach, self._steps, self._unsettled, self._lost = 0.1, 1.0, 8.0, 0.01, 0.0
        self._set_horizon(HORIZONS[0])

    def restore(self, hull: Hull, planes: Planes, horizon: int) -> None:
        """Go on from an earlier result."""
        points = np.column_stack([hull.states, hull.actions, hull.costs])
        self.hull.append(points, np.diff(hull.starts).tolist(), hull.successors.astype(np.int64), hull.weights)
        slopes = np.column_stack([planes.slopes, planes.offsets])
        rows, multipliers = planes.rows.astype(np.int64), planes.multipliers.astype(float)
        self.planes.append(slopes, np.diff(planes.starts).tolist(), rows, multipliers)
        self._set_horizon(horizon if horizon in HORIZONS else HORIZONS[0])

    def _set_horizon(self, horizon: int) -> None:
        n, p, known = self.n, len(self.plant.low), self.known
        self._fixed = self._planner(self._law, horizon, 0.0)
        self._outward = self._planner(self._law, horizon, 0.7)
        # Where the optimal law does not stabilize, it cannot grow the hull, but it still narrows the bounds inside.
        self._along = self._planner(Regulator(known.P, known.K, known.root, self.problem.discount), horizon, 30.0)
        self.horizon, self._work = horizon, new_work(self._fixed.model)
        steps = horizon + max(horizon, self._settling)
        self._run, self._stage = np.zeros((steps, len(self.problem.weight) + 1)), np.zeros(steps)
        self._given, self._plane = np.zeros((horizon + 1, n + p)), np.zeros((1, n + 1))
        self._indices, self._numbers = np.zeros(steps + MAX_ACTIVE, np.int64), np.zeros(steps + MAX_ACTIVE)

    def _planner(self, law: Regulator, horizon: int, softness: float) -> _Planner:
        n, plant = self.n, self.plant._replace(steer=np.array(law.K, order="C"), fade=law.discount**0.5)
        contracted = replace(self.problem, A=self.problem.A / CONTRACTION, B=self.problem.B / CONTRACTION)
        # A signal with one open side has a unit that is far larger than its one real limit.
        inset = np.where(plant.outer_low * plant.outer_high == 0, 2e-6, 1e-5 * (plant.high - plant.low))
        model = build_model(contracted, law, plant.low + inset, plant.high - inset, horizon)
        model.low[:n], model.high[:n] = self.low, self.high
        size = ((self.high - self.low) / 2) ** 2
        give = softness * n * size / (law.P.diagonal() @ size + (law.root**2).sum() * 1e-3)
        return _Planner(model._replace(known=model.known - np.diag(give)), plant, give)

    @property
    def converged(self) -> bool:
        """Whether hardly any recent probe was wider than `fine`, or viable and outside the hull."""
        return self._unsettled < 2e-3 and self._reach == 1

    def draw(self, count: int) -> Floats:
        """States drawn uniformly within the range."""
        return self.random.uniform(self.low, self.high, (count, self.n))

    def _quadratic(self, states: Floats) -> Floats:
        return (states @ self.known.P * states).sum(axis=-1)

    def assess(self, states: Floats) -> tuple[Survey, Floats]:
        """Both bounds at some states, and the relative widths of those that are in the hull."""
        found = survey(self.hull.table, self.planes.table, states)
        gaps, least = found.blends[:, -1] - found.floors, self._quadratic(states) + found.floors + self.known.slack
        widths = np.where(found.covered, (gaps + self.known.slack) / least, np.nan)
        if (widths < 0).any():
            raise RunError(
                f'"{self.problem.name}": the bounds cross at {states[np.nanargmin(widths)]} natural units, so nothing '
                "is stored. This is a fault in intervalq: please report it with the problem."
            )
        return found, widths

    def _viable(self, model: Model, state: Floats, cost: float) -> bool:
        """Whether a run from `state` keeps the limits, at a cost that is not vastly above `cost`."""
        ceiling = 100 * (cost + state @ self._law.P @ state)
        return bool(solve(model, self._work, state, False, ITERATIONS, ceiling))

    def viable(self, states: Floats, low: Floats, high: Floats) -> Flags:
        """Estimate from which states some run keeps within `low` and `high`."""
        model = build_model(self.problem, self._law, low, high, self.horizon)
        cost = self.hull.rows[:, -1].max()
        return np.array([self._viable(model, state, cost) for state in states], bool)

    def _experiment(self, planner: _Planner, state: Floats) -> None:
        n, work, start = self.n, self._work, self._run[0, : self.n]
        self.experiments += 1
        if solve(planner.model, work, state, False, ITERATIONS, np.inf):
            start[:] = np.minimum(np.maximum(work.signals[:n], self.low), self.high)
            steps = fly(planner.plant, work.signals, self._run, self._stage)
            loss = LOSS * max(self._width, self.fine) * (self._quadratic(start) + self._run[0, -1])
            self._store_plane(planner.plant, start, loss)
            entered = self._store_run(steps, loss)
            if planner is self._outward:
                self._lost += 0.05 * ((not entered and steps >= self.horizon) - self._lost)

    def _store_plane(self, plant: PlantArrays, start: Floats, gain: float) -> None:
        """Keep the plan's plane if it raises the optimistic bound at its start by `gain`."""
        if floor(self._search[0], self.planes.table, start) < self._run[0, -1] - gain:
            count = derive_plane(plant, self._work, self._given, self._plane[0], self._indices, self._numbers)
            if count:
                self.planes.append(self._plane, [count], self._indices[:count].copy(), self._numbers[:count].copy())

    def _store_run(self, steps: int, loss: float) -> bool:
        """Keep the run up to about the first step at which the hull can take over for no more than `loss`, if any."""
        run, n, to, by = self._run, self.n, self._indices, self._numbers
        outside, inside, k = -1, steps, min(round(self._steps), steps - 1)
        while outside < k < inside:
            ceiling = run[k, -1] + loss / max(self.problem.discount**k, 1e-9)
            if enters(self._search, self.hull.table, run[k, :n], ceiling):
                inside, self._search, self._found = k, self._found, self._search
            else:
                outside = k
            k = min(2 * k, steps - 1) if inside == steps else (outside + inside) // 2
            if inside < steps and inside - outside <= 1 + inside // 4:
                break
        self._steps = max(self._steps * (1.02 if inside > self._steps else 0.98), 1.0)
        if 0 < inside < steps:
            count = link(self.plant, self._found, run[:inside], self._stage, self.hull.count, to, by)
            lengths = [1] * (inside - 1) + [count - inside + 1]
            self.hull.append(run[:inside], lengths, to[:count].copy(), by[:count].copy())
        return inside < steps

    def _scales(self) -> Floats:
        """Shares of the range, each a quarter of the last, down to where the limits begin to matter."""
        axes = abs(self.hull.rows[1 : 2 * self.n + 1 : 2, : self.n]).sum(axis=0)
        smallest = max((axes / np.maximum(-self.low, self.high)).min(), 1e-3)
        quarters = max(int(np.log(smallest) / np.log(0.25)), 1)
        return np.geomspace(1, 0.25**quarters, quarters + 1)

    def _probes(self, low: Floats, high: Floats) -> tuple[Floats, int]:
        """Random states within a box, and how many of the first were drawn in towards the origin.

        Uniform states are nearly all far out, but every flight ends near the origin. Where the range is not set by
        real limits, no size of state matters more than another.
        """
        states = self._reach * self.random.uniform(low, high, (PROBES, self.n))
        if not self.scoped:
            states[:NEAR] *= self.random.uniform(0.1, 0.7, (NEAR, 1))
            return states, NEAR
        sizes = self._scales()[-1] ** self.random.uniform(size=(GRADED, 1)) * self._reach * np.maximum(-low, high)
        states[:GRADED] = self.random.uniform(np.maximum(low, -sizes), np.minimum(high, sizes))
        return states, GRADED

    def _choose(self) -> list[tuple[_Planner, Floats]]:
        """Survey random states, and choose experiments at the widest intervals and at the gaps in the hull."""
        # Loose limits would leave few probes viable, so they are drawn from a little beyond the hull's own extent.
        spans = 1.3 * self.hull.extent
        low, high = np.maximum(self.low, -spans), np.minimum(self.high, spans)
        states, near = self._probes(low, high)
        found, widths = self.assess(states)
        covered = np.flatnonzero(found.covered)
        if len(covered):
            self._width += len(covered) / (len(covered) + 15) * (widths[covered].mean() - self._width)
        drawn = (self._reach * (high - low) / (self.high - self.low)).prod()
        self.rounds.append((self.experiments, drawn * found.covered[near:].mean(), self._width))
        self._reach = min(self._reach * (0.9 if found.covered[near:].mean() < 0.2 else 1.1), 1.0)

        # Where the optimistic bound is already far above the cost at the hull's edge, a state is seldom viable.
        costs = found.blends[:, -1]
        hopeful = np.flatnonzero(~found.covered & (found.floors < 10 * (costs + self._quadratic(states))))
        # The pull that would just hold the start at a viable state is added, so that the start ends up beyond it.
        viable = (
            4 * states[row] + 2 * self._outward.give * self._work.plan["pull"][0, : self.n]
            for row in hopeful[: 2 * PICKS]
            if self._viable(self._fixed.model, states[row], costs[row])
        )
        gaps = list(islice(viable, max(GAPS, PICKS - len(covered))))
        wide = covered[np.argsort(-widths[covered])[: PICKS - len(gaps)]]
        wide = wide[widths[wide] > self.fine]
        self._unsettled += 0.04 * ((len(wide) / 20 + len(gaps)) / max(len(covered), 1) - self._unsettled)
        # A pull along the pessimistic bound's slope finds the point that lies furthest below that bound.
        pulled = 3 * states[wide] + self._along.give * found.slopes[wide] / 2
        return [(self._outward, state) for state in gaps] + [(self._along, state) for state in pulled]

    def explore(self, most: int) -> None:
        """Make one round of experiments, but no more than `most`. The first stretches the hull along each axis."""
        self.hull.table = self.hull.table._replace(price=gap_price(self.hull.rows[:, -1], self.known.P))
        if self._lost > 0.2 and self.horizon < HORIZONS[-1]:
            self._set_horizon(HORIZONS[HORIZONS.index(self.horizon) + 1])
            self._lost = 0.0
        if self.experiments or self.planes.count:
            chosen = self._choose() or [(self._outward, 4 * self.draw(1)[0])]
        else:
            ends = np.vstack([np.diag(self.high), np.diag(self.low)])
            scales = self._scales()[::-1] if self.scoped else [1]
            chosen = [(self._outward, 2 * scale * end) for scale in scales for end in ends]
        for planner, state in chosen[:most]:
            self._experiment(planner, state)
