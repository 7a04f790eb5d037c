"""The two value bounds and the action at any state, from a certificate's hull and planes."""

from typing import Any, NamedTuple

import numpy as np

from intervalq.controllers.linear.certificate import Certificate
from intervalq.controllers.linear.simplex import (
    FAR,
    LANES,
    Record,
    Records,
    SearchTable,
    left,
    locate,
    new_simplex,
    pack,
    scan,
)
from intervalq.models.arrays import Flags, Floats
from intervalq.models.kernels import in_place

SCANS = 40
REACH = 1e6
"""A state beyond this many natural units is so far outside the hull that no search is made for it."""


class Survey(NamedTuple):
    """What is known at some states, in natural units and in costs beyond the quadratic one.

    `blends` holds the state, action and cost of a combination: the state itself if `covered`, and otherwise one on the
    way to it, with the share `left` still to go. `slopes` is the pessimistic bound's gradient there.
    """

    covered: Flags
    left: Floats
    blends: Floats
    slopes: Floats
    floors: Floats


def gap_price(costs: Floats, P: Floats) -> float:
    """A first price near the pessimistic bound's slope. A higher one takes each search by way of the hull's edge."""
    return float(2 * costs.mean() + np.trace(P) / 30 + 1e-30)


def tables(proof: Certificate) -> tuple[SearchTable, SearchTable]:
    """The hull and the planes of a certificate in natural units, laid out for searching."""
    hull, planes, n = proof.hull, proof.planes, len(proof.problem.A)
    price = gap_price(hull.costs, proof.quadratic.P)

    def table(*columns: Floats) -> SearchTable:
        rows = np.ascontiguousarray(np.column_stack(columns))
        return SearchTable(rows, pack(rows, n), -(-len(rows) // LANES), -1.0 if proof.tube.symmetric else 1.0, price)

    return table(hull.states, hull.actions, hull.costs), table(planes.slopes, planes.offsets)


@in_place
def lower_value(quadratic: Any, cost: Any, slack: float, loss: float) -> Any:
    """The lower bound on the value, from `x'Px` and the `cost` of a combination. Its `py_func` takes arrays."""
    return -(quadratic + (1 + loss) * cost + slack)


@in_place
def upper_value(quadratic: Any, least: Any, slack: float, loss: float) -> Any:
    """The upper bound on the value, from `x'Px` and the planes' `floor`. Its `py_func` takes arrays."""
    return np.minimum((slack - quadratic - (1 - loss) * least) / (1 + 2 * loss), 0.0)


@in_place
def floor(s: Record, planes: SearchTable, state: Floats) -> float:
    """The optimistic bound on the cost beyond the quadratic one."""
    scan(s, planes, state, range(planes.blocks))
    best = 0
    for lane in range(LANES):
        if s.best[lane] < s.best[best]:
            best = lane
    plane, dot = s.block[best] * LANES + best, 0.0
    if not (s.best[best] < FAR / 2 and plane < len(planes.rows)):
        return 0.0
    for i in range(s.n):
        dot += planes.rows[plane, i] * state[i]
    return max(max(dot, planes.mirror * dot) - planes.rows[plane, -1], 0.0) ** 2


@in_place
def _survey(searches: Records, hull: SearchTable, planes: SearchTable, states: Floats, scans: int, out: Survey) -> None:
    s = searches[0]
    for row in range(len(states)):
        out.covered[row] = locate(s, hull, states[row], range(scans), 1e4 * hull.price)
        out.left[row] = left(s)
        for j in range(out.blends.shape[1]):
            out.blends[row, j] = s.blend[j]
        for j in range(s.n):
            out.slopes[row, j] = s.dual[j]
        out.floors[row] = floor(s, planes, states[row])


def survey(hull: SearchTable, planes: SearchTable, states: Floats, scans: int = SCANS) -> Survey:
    """Both bounds at each of some finite `states`."""
    count, n = states.shape
    blends = np.empty((count, hull.rows.shape[1]))
    out = Survey(np.empty(count, bool), np.empty(count), blends, np.empty((count, n)), np.empty(count))
    _survey(new_simplex(n), hull, planes, np.ascontiguousarray(states), scans, out)
    return out
