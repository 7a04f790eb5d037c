"""One experiment: a planned run, turned into points for the hull and a plane under the cost. All in natural units."""

from typing import NamedTuple

import numpy as np

from intervalq.controllers.linear.certificate import Quadratic, Tube
from intervalq.controllers.linear.planner import Work
from intervalq.controllers.linear.simplex import GAP, Records, SearchTable, locate
from intervalq.models.arrays import Flags, Floats, Integers
from intervalq.models.errors import InputError
from intervalq.models.kernels import in_place
from intervalq.models.problem import LinearProblem
from intervalq.models.regulator import Regulator

CONTRACTION = 1 - 2e-5
"""Each successor lies in the hull shrunk by this factor. So it is strictly inside, and a new search finds it again."""


class PlantArrays(NamedTuple):
    """The arrays of a problem that an experiment needs.

    `step` is `[A B]`, and `outputs` is `[C D]`. `steer` is the planner's law, and `K` and `root` are the problem's own.
    Points keep within `low` and `high`. Planes refer to the slightly wider `outer_low` and `outer_high`, which are 0
    on a side that has no real limit. `steered` marks the signals that an action moves at once. `adjoint` takes a
    step's multipliers and the next costate to this step's costate and reply, as in docs/guarantees.md.
    """

    step: Floats
    outputs: Floats
    steer: Floats
    K: Floats
    root: Floats
    low: Floats
    high: Floats
    outer_low: Floats
    outer_high: Floats
    steered: Flags
    adjoint: Floats
    discount: float
    fade: float


def plant_of(
    problem: LinearProblem, known: Quadratic, law: Regulator, tube: Tube, drift: Floats, scoped: bool
) -> PlantArrays:
    """The `PlantArrays` of a problem, for points that leave room for a `drift` from rounding."""
    low, high = tube.low.clip(-1) + 2 * drift, tube.high.clip(max=1) - 2 * drift
    if not ((low < -drift) & (high > drift)).all():
        raise InputError(f'"{problem.name}": rounding errors alone would fill a limit. Check the limits and units.')
    (n, m), step, limited = problem.B.shape, np.hstack([problem.A, problem.B]), problem.limited
    effects = np.vstack([limited, problem.discount * step])
    costate, reply = effects[:, :n] + effects[:, n:] @ known.K, effects[:, n:] @ np.linalg.inv(known.root)
    # The last row pads a plane's offset by some tens of times what the checker will charge for rounding.
    sizes = abs(effects).sum(axis=1) + abs(costate).sum(axis=1)
    sizes += abs(reply) @ abs(known.root) @ (1 + abs(known.K).sum(axis=1))
    adjoint = np.column_stack([costate, reply, 2e-12 * sizes]).T
    outer = (np.where(scoped & (abs(side) > 1), 0.0, side) for side in (tube.low, tube.high))
    arrays = step, limited[n + m :], law.K, known.K, known.root, low, high, *outer, limited[:, n:].any(axis=1), adjoint
    return PlantArrays._make([*(np.array(a, order="C") for a in arrays), float(problem.discount), law.discount**0.5])


@in_place
def fly(plant: PlantArrays, signals: Floats, run: Floats, stage: Floats) -> int:
    """Follow planned `signals` from `run[0]`, then the planner's law. Return the steps that keep within the limits.

    Each row of `run` gets a state, an action and the cost from there on. Each of `stage` gets that step's own cost.
    """
    (n, p), limits, steps, scale = plant.step.shape, len(plant.low), len(run), 1.0
    for k in range(len(run)):
        planned, inside = k * limits < len(signals), True
        for j in range(n, p):
            action = signals[k * limits + j] * scale if planned else 0.0
            for i in range(n):
                action += plant.steer[j - n, i] * (run[k, i] - (signals[k * limits + i] * scale if planned else 0.0))
            run[k, j] = min(max(action, plant.low[j]), plant.high[j])
        for i in range(n):
            inside &= plant.low[i] <= run[k, i] <= plant.high[i]
        for limit in range(p, limits):
            output = 0.0
            for j in range(p):
                output += plant.outputs[limit - p, j] * run[k, j]
            inside &= plant.low[limit] <= output <= plant.high[limit]
        if not inside:
            steps = k
            break
        stage[k], scale = 0.0, scale / plant.fade
        for a in range(p - n):
            size = 0.0
            for j in range(p - n):
                departure = run[k, n + j]
                for i in range(n):
                    departure -= plant.K[j, i] * run[k, i]
                size += plant.root[a, j] * departure
            stage[k] += size * size
        for i in range(n if k + 1 < len(run) else 0):
            total = 0.0
            for j in range(p):
                total += plant.step[i, j] * run[k, j]
            run[k + 1, i] = total / CONTRACTION
    rest = 0.0
    for k in range(steps - 1, -1, -1):
        run[k, p] = rest = stage[k] + plant.discount * CONTRACTION * rest
    return steps


@in_place
def enters(searches: Records, hull: SearchTable, state: Floats, ceiling: float) -> bool:
    """Whether the hull holds `state` at a cost below `ceiling`. If so, the first search is its combination."""
    s = searches[0]
    return locate(s, hull, state, range(16), ceiling) and s.blend[hull.rows.shape[1] - 1] <= ceiling


@in_place
def link(plant: PlantArrays, found: Records, run: Floats, stage: Floats, first: int, to: Integers, by: Floats) -> int:
    """Chain the points of `run`, which will be numbered from `first`, into the combination that was `found`.

    This backs up their costs, fills in the successors `to` and their weights `by`, and returns how many those are.
    """
    s, p = found[0], plant.step.shape[1]
    rest, count = s.blend[p], len(run) - 1
    for k in range(len(run) - 1, -1, -1):
        run[k, p] = rest = (stage[k] + plant.discount * CONTRACTION * rest) * (1 + 1e-12)
        to[k], by[k] = 2 * (first + k + 1), CONTRACTION
    for i in range(s.n + 1):
        if s.basis[i] != GAP and s.basis[i] > 1 and s.weight[i] > 0:
            to[count], by[count] = s.basis[i], CONTRACTION * s.weight[i]
            count += 1
    return count


@in_place
def derive_plane(plant: PlantArrays, work: Work, given: Floats, plane: Floats, rows: Integers, values: Floats) -> int:
    """Turn the plan's multipliers into a `plane`, with its `rows` and `values`. Return how many those are.

    `given` is scratch, with a row for each step and one more.
    """
    plan, (n, width), p = work.plan[0], plant.step.shape, len(plant.low)
    count, last = 0, 0
    for a in range(plan.count):
        limit = plan.row[a] % p
        real = (plant.outer_high[limit] if plan.multiplier[a] > 0 else plant.outer_low[limit]) != 0
        # A limit that only holds the start back is no part of what a run from there costs.
        if real and (plan.row[a] >= p or plant.steered[limit]) and plan.multiplier[a] != 0:
            rows[count], values[count] = plan.row[a], plan.multiplier[a] / plant.fade ** float(plan.row[a] // p)
            count, last = count + 1, max(last, plan.row[a] // p)
    # The first round finds the scale that makes the effort 1. The second uses the multipliers as they will be stored.
    effort = offset = 0.0
    for scaled in (False, True):
        for k in range(last + 2):
            for j in range(n + p):
                given[k, j] = 0.0
        for a in range(count):
            values[a] = np.float32(values[a] / np.sqrt(effort * (1 + 2e-5))) if scaled else values[a]
            given[rows[a] // p + 1, rows[a] % p] = values[a]
        effort = offset = 0.0
        for k in range(last + 1, 0, -1):
            effort, offset = plant.discount * effort, plant.discount * offset
            for j in range(p):
                total = size = 0.0
                for i in range(n + p if j < width else 0):
                    total += plant.adjoint[j, i] * given[k, i]
                    size += plant.adjoint[width, i] * abs(given[k, i]) if j == 0 else 0.0
                if j < n:
                    given[k - 1, p + j] = total
                else:
                    effort += total * total
                offset += size + given[k, j] * (plant.outer_high[j] if given[k, j] > 0 else plant.outer_low[j])
        if not 1e-200 < effort < 1e200:
            return 0
    for i in range(n):
        plane[i] = given[0, p + i]
    plane[n] = offset * (1 + 1e-8)
    return count if effort < 1 - 1e-6 else 0
