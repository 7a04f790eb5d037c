"""Interval Q-learning for a concave value: experiment where the bounds are furthest apart. All in natural units."""

from itertools import islice

import numpy as np

from intervalq.controllers.bounds import Survey, floor, gap_price, survey
from intervalq.controllers.certificate import Hull, Planes, Quadratic, Tube
from intervalq.controllers.planner import MAX_ACTIVE, MAX_HORIZON, Model, Regulator, build_model, new_work, solve
from intervalq.controllers.simplex import new_simplex
from intervalq.models.arrays import Flags, Floats
from intervalq.models.errors import InputError
from intervalq.models.problem import LinearProblem
from intervalq.synthesis.experiment import CONTRACTION, Plant, derive_plane, enters, fly, link
from intervalq.synthesis.memory import Memory
import os, json
T = dict(pick=0.25, loss=0.1, over=3.0, lam=0.7, lamc=30.0, overc=2.0, grad=1.0, edge=0.35, plane=0.1, scans=4, ceil=2.0, snap=0.0, floor=3e-3)
T.update(json.loads(os.environ.get("T", "{}")))

ITERATIONS = 600
MAX_SEED_STEPS = 30_000


class Inversion(RuntimeError):
    """The lower bound rose above the upper one, which a sound learner cannot do."""


class Learner:
    """The hull and the planes of one problem, and the experiments that improve them."""

    def __init__(
        self, problem: LinearProblem, known: Quadratic, law: Regulator, tube: Tube, drift: Floats, seed: list[int]
    ) -> None:
        self.problem, self.known, self.law, self.random = problem, known, law, np.random.default_rng(seed)
        (n, m), step = problem.B.shape, np.hstack([problem.A, problem.B])
        self.n, self.experiments, self.horizon = n, 0, 0
        low, high = tube.low + 2 * drift, tube.high - 2 * drift
        if not ((low < -drift) & (high > drift)).all():
            raise InputError(f'"{problem.name}": rounding errors alone would fill a limit. Check the limits and units.')
        outputs = np.vstack([np.eye(n + m), problem.discount * step])
        costate, reply = outputs[:, :n] + outputs[:, n:] @ known.K, outputs[:, n:] @ np.linalg.inv(known.root)
        sizes = abs(outputs) + abs(costate).sum(axis=1)[:, None]
        pad = sizes.sum(axis=1) + abs(reply) @ abs(known.root) @ (1 + abs(known.K).sum(axis=1))
        adjoint = np.ascontiguousarray(np.column_stack([costate, reply, 1e-12 * pad]).T)
        arrays = step, law.K, known.K, known.root, low, high, tube.low, tube.high, adjoint
        self.plant = Plant(*(np.array(a, order="C") for a in arrays), problem.discount, float(np.sqrt(law.discount)))
        mirrored = bool((tube.low == -tube.high).all())
        price = gap_price(np.zeros(1), known.P)
        self.hull, self.planes = Memory(n, n + m + 1, mirrored, price), Memory(n, n + 1, mirrored, price)
        self._search, self._found = new_simplex(n), new_simplex(n)
        self._width, self._reach, self._steps, self._ceiling = 1.0, 1.0, 8.0, np.inf
        self.rounds: list[tuple[int, float, float]] = []
        self.fine, self._unsettled = T["floor"], 1.0
        self.stats = dict(solved=0, stored=0, lps=0, edge=0)

    def restore(self, hull: Hull, planes: Planes) -> None:
        """Go on from an earlier result."""
        points = np.column_stack([hull.states, hull.actions, hull.costs])
        self.hull.append(points, np.diff(hull.starts).tolist(), hull.successors.astype(np.int64), hull.weights)
        rows, multipliers = planes.rows.astype(np.int64), planes.multipliers.astype(float)
        slopes = np.column_stack([planes.slopes, planes.offsets])
        self.planes.append(slopes, np.diff(planes.starts).tolist(), rows, multipliers)

    def seed_hull(self) -> None:
        """Start the hull with the planner's law, flown from each half axis until it is back within those starts."""
        n, plant, g = self.n, self.plant, self.problem.discount * CONTRACTION
        F, C = (self.problem.A + self.problem.B @ plant.steer) / CONTRACTION, np.vstack([np.eye(n), plant.steer])
        powers, power = np.eye(n)[None], F
        while abs(powers[-1]).max() > 1e-5 and len(powers) < MAX_SEED_STEPS:
            powers, power = np.concatenate([powers, power @ powers]), power @ power
        signals = (C @ powers).transpose(2, 0, 1)
        radius = 0.999 / (abs(signals) / np.minimum(-plant.low, plant.high)).max(axis=(1, 2))
        runs = signals * radius[:, None, None]
        within = abs(runs[:, 1:, :n] / radius).sum(axis=2) <= 1
        if not within.any(axis=1).all():
            raise InputError(f'"{self.problem.name}" settles too slowly for its step. Lengthen dt.')
        lengths = 1 + within.argmax(axis=1)
        ends = runs[np.arange(n), lengths, :n] / radius
        stages = (((runs[..., n:] - runs[..., :n] @ plant.K.T) @ plant.root.T) ** 2).sum(axis=2)
        own = np.array([stages[i, :length] @ g ** np.arange(length) for i, length in enumerate(lengths)])
        axis_costs = np.linalg.solve(np.eye(n) - (g**lengths)[:, None] * abs(ends), own).clip(0)
        # The starts come first, as the certificate asks, and then the rest of each run.
        rows = np.zeros((1 + 2 * lengths.sum(), len(C) + 1))
        successors: list[list[tuple[int, float]]] = [[] for _ in rows]
        free = 2 * n + 1
        for half in range(2 * n):
            i, sign = half // 2, 1 - 2 * (half % 2)
            after = [(1 + 2 * j + int(sign * ends[i, j] < 0), abs(ends[i, j])) for j in range(n)]
            cost = abs(ends[i]) @ axis_costs
            for k in reversed(range(lengths[i])):
                point, free = (free, free + 1) if k else (1 + half, free)
                cost = (stages[i, k] + g * cost) * (1 + 1e-12) if k else axis_costs[i] * (1 + 1e-10)
                rows[point], successors[point] = [*(sign * runs[i, k]), cost * (1 + 1e-9)], after
                after = [(point, 1.0)]
        points, weights = np.array([pair for pairs in successors for pair in pairs]).T
        self.hull.append(rows, [len(pairs) for pairs in successors], 2 * points.astype(np.int64), CONTRACTION * weights)

    def set_horizon(self, horizon: int) -> None:
        """Plan over so many steps."""
        plant, n, p = self.plant, self.n, len(self.plant.low)
        A, B, inset = self.problem.A / CONTRACTION, self.problem.B / CONTRACTION, 1e-5 * (plant.high - plant.low)
        self.horizon, self._model = horizon, build_model(A, B, self.law, plant.low + inset, plant.high - inset, horizon)
        low, high = self._model.low.copy(), self._model.high.copy()
        low[:n], high[:n] = plant.low[:n], plant.high[:n]
        self._loose = self._model._replace(low=low, high=high)
        self._work = new_work(self._model)
        self._run, self._stage = np.zeros((2 * horizon, p + 1)), np.zeros(2 * horizon)
        self._given, self._plane = np.zeros((horizon + 1, n + p)), np.zeros((1, n + 1))
        self._indices, self._numbers = np.zeros(2 * horizon + MAX_ACTIVE, np.int64), np.zeros(2 * horizon + MAX_ACTIVE)

    def choose_horizon(self) -> None:
        """Take the shortest horizon after which the law alone keeps the limits, from nearly all of some hard starts."""
        starts = 4 * self.draw(16)
        for horizon in 40, 60, 80, 120, 160, 240, MAX_HORIZON:
            self.set_horizon(horizon)
            model = self._nearby(T["lam"])[0]
            if sum(self._plan(model, start) < len(self._run) for start in starts) <= 1:
                return

    def draw(self, count: int) -> Floats:
        """States drawn uniformly within the limits."""
        return self.random.uniform(self.plant.low[: self.n], self.plant.high[: self.n], (count, self.n))

    def quadratic(self, states: Floats) -> Floats:
        return (states @ self.known.P * states).sum(axis=1)

    def assess(self, states: Floats, scans: int) -> tuple[Survey, Floats]:
        """Both bounds at some states, and the relative widths of those that are in the hull."""
        found = survey(self.hull.table, self.planes.table, states, scans)
        gaps, least = found.blends[:, -1] - found.floors, self.quadratic(states) + found.floors + self.known.slack
        widths = np.where(found.covered, gaps / least, np.nan)
        if (widths < -1e-6).any():
            raise Inversion(f'"{self.problem.name}": the bounds cross at {states[np.nanargmin(widths)]} natural units.')
        return found, widths

    def viable(self, states: Floats, low: Floats, high: Floats) -> Flags:
        """Estimate from which states some run keeps within `low` and `high`."""
        model = build_model(self.problem.A, self.problem.B, self.law, low, high, self.horizon)
        cost = self.hull.rows[:, -1].max()
        return np.array([self._viable(model, state, cost) for state in states], bool)

    @property
    def converged(self) -> bool:
        """Whether hardly any recent state was wider than `fine`, or viable and outside the hull."""
        return self._unsettled < 1e-3

    def _viable(self, model: Model, state: Floats, cost: float) -> bool:
        """Whether a run from `state` keeps the limits, at a cost that is not vastly above `cost`."""
        return bool(solve(model, self._work, state, False, ITERATIONS, 100 * (cost + state @ self.known.P @ state)))

    def _nearby(self, give: float) -> tuple[Model, Floats]:
        """A model whose start is not fixed, but tied to the asked state by a spring that has so much `give`."""
        size = ((self.plant.high - self.plant.low)[: self.n] / 2) ** 2
        spring = give * size / (self.known.P.diagonal() @ size + 1e-300) * self.n
        return self._loose._replace(known=self._loose.known - np.diag(spring)), spring

    def _plan(self, model: Model, state: Floats) -> int:
        """Plan a run from near `state`, and return for how many steps it keeps the limits."""
        n, work = self.n, self._work
        if not solve(model, work, state, False, ITERATIONS, np.inf):
            return 0
        self._run[0, :n] = np.minimum(np.maximum(work.signals[:n], self.plant.low[:n]), self.plant.high[:n])
        return int(fly(self.plant, work.signals, self._run, self._stage))

    def _experiment(self, model: Model, state: Floats) -> None:
        self.experiments += 1
        steps, start = self._plan(model, state), self._run[0, : self.n]
        if steps:
            self.stats["solved"] += 1
            value = start @ self.known.P @ start + self._run[0, -1]
            width = max(self._width, self.fine) * value
            self._store_plane(start, T["plane"] * width)
            self._store_run(steps, T["loss"] * width)

    def _store_plane(self, start: Floats, gain: float) -> None:
        """Keep the plan's plane if it raises the optimistic bound at its start by `gain`."""
        if floor(self._search[0], self.planes.table, start, self.planes.table.blocks) < self._run[0, -1] - gain:
            count = derive_plane(self.plant, self._work, self._given, self._plane[0], self._indices, self._numbers)
            if count:
                self.planes.append(self._plane, [count], self._indices[:count].copy(), self._numbers[:count].copy())

    def _store_run(self, steps: int, loss: float) -> None:
        """Keep the run up to about the first step at which the hull can take over for no more than `loss`."""
        run, n = self._run, self.n
        outside, inside, k = -1, steps, min(max(round(self._steps), 1), steps - 1)
        while outside < k < inside:
            self.stats["lps"] += 1
            if enters(self._search, self.hull.table, run[k, :n], run[k, -1] + loss / self.problem.discount**k):
                inside, self._search, self._found = k, self._found, self._search
            else:
                outside = k
            k = min(2 * k, steps - 1) if inside == steps else (outside + inside) // 2
            if inside < steps and inside - outside <= 1 + inside // 4:
                break
        self._steps = max(self._steps * (1.02 if inside > self._steps else 0.98), 1.0)
        if 0 < inside < steps:
            self.stats["stored"] += 1
            count = link(self.plant, self._found, run[:inside], self._stage, self.hull.count, self._indices, self._numbers)
            lengths = [1] * (inside - 1) + [count - inside + 1]
            self.hull.append(run[:inside], lengths, self._indices[:count].copy(), self._numbers[:count].copy())

    def explore(self, most: int) -> None:
        """Survey some random states, and experiment near the widest intervals and the hull's gaps, `most` times."""
        costs = self.hull.rows[:, -1]
        self.hull.table = self.hull.table._replace(price=gap_price(costs, self.known.P))
        states = self._reach * self.draw(64 if self.experiments < 300 else 128)
        found, widths = self.assess(states, int(T["scans"]) + 3)
        covered = np.flatnonzero(found.covered)
        self.rounds.append((self.experiments, len(covered) / len(states) * self._reach**self.n, self._width))
        self._reach = min(self._reach * (0.9 if len(covered) < 0.2 * len(states) else 1.1), 1.0)
        if len(covered):
            self._width += 0.3 * (widths[covered].mean() - self._width)
        picks = int(T["pick"] * len(states))
        gaps = np.flatnonzero(~found.covered & (found.floors < T["ceil"] * (found.blends[:, -1] + self.quadratic(states))))
        viable = (row for row in gaps[: 2 * picks] if self._viable(self._model, states[row], found.blends[row, -1]))
        gaps = list(islice(viable, int(T["edge"] * picks) if len(covered) > picks else picks))
        wide = covered[np.argsort(-widths[covered])[: picks - len(gaps)]]
        wide = wide[widths[wide] > self.fine]
        self._unsettled += 0.1 * ((len(wide) / 10 + len(gaps)) / len(states) - self._unsettled)
        self.stats["edge"] += len(gaps)
        edge, _ = self._nearby(T["lam"])
        inner, spring = self._nearby(T["lamc"])
        jobs = [(edge, states[row] * (1 + T["over"])) for row in gaps]
        jobs += [(inner, states[row] * (1 + T["overc"]) + T["grad"] * spring * found.slopes[row] / 2) for row in wide]
        for model, state in jobs[:most]:
            self._experiment(model, state)
