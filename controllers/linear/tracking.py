"""The kernels of the policy: they carry the nominal state's combination from step to step. All in natural units.

The three that Python calls take plain arrays, and read and write the `FLIGHT` record. Passing tuples took longer than
the median step itself.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from intervalq.controllers.linear.bounds import SCANS, floor
from intervalq.controllers.linear.simplex import (
    GAP,
    SIZE,
    Record,
    Records,
    Singles,
    Table,
    add,
    aim,
    improve,
    left,
    locate,
    settle,
    start,
)
from intervalq.models.arrays import Floats
from intervalq.models.kernels import in_place
from intervalq.models.problem import MAX_ACTIONS, MAX_STATES

LIMITS = MAX_STATES + MAX_ACTIONS
BRIEF_SCANS = 2
WINDOW = 64
"""The blocks of the hull, or of the planes, that an ordinary step may scan."""
SETTLING = 1024
"""The steps within which an error at entry must be seen to die away."""

FLIGHT = np.dtype(
    [
        ("engaged", "?"),  # There is a nominal state.
        ("fresh", "?"),  # No try at entering has been made yet.
        ("given", "f8", MAX_STATES),  # The caller's state or move, in the problem's units.
        ("action", "f8", MAX_ACTIONS),  # The answer, likewise.
        ("units", "f8", LIMITS),
        ("low", "f8", LIMITS),
        ("high", "f8", LIMITS),
        ("least", "f8", MAX_ACTIONS),  # The actions' real limits.
        ("most", "f8", MAX_ACTIONS),
        ("seen", "f8", LIMITS),  # The tube, as the estimate sees it.
        ("drift", "f8", LIMITS),  # The part of it that rounding takes.
        ("spare", "f8"),  # An error that the margins can carry whatever its direction.
        ("outputs", "f8", (LIMITS, MAX_STATES)),
        ("closed", "f8", (MAX_STATES, MAX_STATES)),
        ("P", "f8", (MAX_STATES, MAX_STATES)),
        ("slack", "f8"),
        ("tolerance", "f8"),  # What rounding may add to the cost in one step.
        ("mirror", "f8"),
        ("price", "f8"),
        ("state", "f8", MAX_STATES),
        ("error", "f8", MAX_STATES),
        ("scratch", "f8", MAX_STATES),
        ("member", "i8", SIZE * SIZE),
        ("weight", "f8", SIZE * SIZE),
    ],
    align=True,
)
NOMINAL, TRIAL, ASIDE = range(3)
COVERED, OUTSIDE, UNUSABLE = range(3)


class _Links(NamedTuple):
    starts: NDArray[np.int32]
    successors: NDArray[np.int32]
    weights: Floats


@in_place
def _read(f: Record, n: int) -> bool:
    """Convert what was given, and say whether it is a usable number."""
    usable = True
    for i in range(n):
        f.state[i] = f.given[i] / f.units[i]
        usable &= abs(f.state[i]) < 1e6
    return usable


@in_place
def _within(f: Record, n: int, widen: float) -> bool:
    """Whether the state is within the hull's limits, moved out by `widen` times the tube."""
    inside = True
    for i in range(n):
        inside &= f.low[i] - widen * f.seen[i] <= f.state[i] <= f.high[i] + widen * f.seen[i]
    return inside


@in_place
def _copy(to: Record, s: Record) -> None:
    to.pooled = 0
    for i in range(s.n + 1):
        to.basis[i], to.weight[i], to.cost[i] = s.basis[i], s.weight[i], s.cost[i]
        to.target[i], to.gap[i] = s.target[i], s.gap[i]
        for j in range(s.n + 1):
            to.inverse[i, j] = s.inverse[i, j]
    for j in range(len(s.blend)):
        to.blend[j] = s.blend[j]


@in_place
def _output(f: Record, n: int, limit: int) -> float:
    """What the error adds to one limited signal."""
    total = 0.0
    for i in range(n):
        total += f.outputs[limit, i] * f.error[i]
    return total


@in_place
def _error_within(f: Record, s: Record, p: int, bound: Floats) -> bool:
    for i in range(s.n):
        f.error[i] = f.state[i] - s.blend[i]
    inside = True
    for limit in range(p):
        inside &= abs(_output(f, s.n, limit)) <= bound[limit]
    return inside


@in_place
def _may_start(f: Record, s: Record, room: Floats) -> bool:
    """Whether the margins can carry the present error as it decays, on top of all that disturbances may add."""
    n, p = s.n, room.shape[1]
    for i in range(n):
        f.error[i] = f.state[i] - s.blend[i]
    for k in range(SETTLING):
        gone = True
        for i in range(n):
            gone &= abs(f.error[i]) <= f.spare
        if gone:
            return True
        for limit in range(p):
            if not abs(_output(f, n, limit)) <= room[min(k, len(room) - 1), limit]:
                return False
        for i in range(n):
            f.scratch[i] = 0.0
            for j in range(n):
                f.scratch[i] += f.closed[i, j] * f.error[j]
        for i in range(n):
            f.error[i] = f.scratch[i]
    return False


@in_place
def _seeded(hull: Table, state: Floats, n: int) -> bool:
    """Whether a state is a combination of the origin and the half axes, which needs no search."""
    reach = 0.0
    for i in range(n):
        reach += state[i] / hull.rows[1 + 2 * i + (state[i] < 0), i]
    return reach < 1


@in_place
def _stands(s: Record, hull: Table, allowed: float) -> bool:
    """Whether a combination equals its target, at no more than the `allowed` cost."""
    return settle(s, hull) and left(s) == 0 and s.blend[hull.rows.shape[1] - 1] <= allowed


@in_place
def _advance(f: Record, s: Record, hull: Table, links: _Links) -> bool:
    """Replace each member by its successors, and reduce them to a basis at no more cost."""
    n, count, rest = s.n, 0, 1.0
    for i in range(n):
        f.scratch[i] = 0.0
    for i in range(n + 1):
        if s.basis[i] != GAP and s.weight[i] > 0:
            point = s.basis[i] >> 1
            for entry in range(links.starts[point], links.starts[point + 1]):
                member, weight = links.successors[entry] ^ (s.basis[i] & 1), s.weight[i] * links.weights[entry]
                slot, f.member[count], f.weight[count] = 0, member, 0.0
                while f.member[slot] != member:
                    slot += 1
                f.weight[slot] += weight
                count, rest, signed = max(count, slot + 1), rest - weight, weight * (1 - 2 * (member & 1))
                for j in range(n):
                    f.scratch[j] += signed * hull.rows[member >> 1, j]
    allowed = f.tolerance
    for slot in range(count):
        allowed += f.weight[slot] * hull.rows[f.member[slot] >> 1, -1]
    start(s, hull, f.scratch[:])
    if _seeded(hull, f.scratch[:], n):
        aim(s, f.scratch[:], hull.price)
        if _stands(s, hull, allowed):
            return True
        start(s, hull, f.scratch[:])
    s.weight[n] = max(rest, 0.0)
    for i in range(n):
        s.target[i] = f.scratch[i]
    for slot in range(count):
        add(s, hull, f.member[slot], f.weight[slot])
    return _stands(s, hull, allowed) or locate(s, hull, f.scratch[:], range(SCANS), np.inf)


@in_place
def step(
    flight: Records,
    searches: Records,
    rows: Floats,
    packed: Singles,
    starts: NDArray[np.int32],
    successors: NDArray[np.int32],
    weights: Floats,
    room: Floats,
) -> int:
    """Fill in the action if the proof covers this step. Row `k` of `room` is what the margins have left at step `k`."""
    f, s, trial = flight[0], searches[NOMINAL], searches[TRIAL]
    n, p, hull = s.n, room.shape[1], Table(rows, packed, len(packed), f.mirror, f.price)
    if not _read(f, n):
        f.engaged, f.fresh = False, True
        return UNUSABLE
    if f.engaged and _error_within(f, s, p, f.drift):
        pass  # On course. A search for a cheaper combination would double the slow steps, for under 0.03 % of the cost.
    elif f.engaged and _within(f, n, 0.0) and locate(trial, hull, f.state[:], range(BRIEF_SCANS), np.inf):
        _copy(s, trial)
    elif not (f.engaged and _error_within(f, s, p, f.seen)):
        # The first try at entering is thorough. While it keeps failing, the time goes to the best effort instead.
        scans = range(SCANS if f.engaged or f.fresh else BRIEF_SCANS + 1)
        f.engaged, f.fresh = _within(f, n, 1.0), False
        if f.engaged and not locate(s, hull, f.state[:], scans, 1e5 * hull.price):
            f.engaged = settle(s, hull) and _may_start(f, s, room)
        if not f.engaged:
            return OUTSIDE
    for i in range(n):
        f.error[i] = f.state[i] - s.blend[i]
    for j in range(p - n):
        f.action[j] = min(max((s.blend[n + j] + _output(f, n, n + j)) * f.units[n + j], f.least[j]), f.most[j])
    f.engaged = _advance(f, s, hull, _Links(starts, successors, weights))
    return COVERED


@in_place
def shift(flight: Records, searches: Records, rows: Floats, packed: Singles) -> float:
    """Move the nominal state against a set point's move, as far as the hull allows, and return the share."""
    f, s, trial = flight[0], searches[NOMINAL], searches[TRIAL]
    hull = Table(rows, packed, len(packed), f.mirror, f.price)
    if not _read(f, s.n):
        return 0.0
    if not f.engaged:
        return 1.0
    share = 1.0
    if _seeded(hull, s.target[:], s.n):
        # Pivots from a basis near the origin make little headway, so search afresh: for the whole move, then for less.
        for _ in range(2):
            for i in range(s.n):
                f.scratch[i] = s.target[i] - share * f.state[i]
            if locate(trial, hull, f.scratch[:], range(BRIEF_SCANS), np.inf):
                _copy(s, trial)
                return share
            share *= min(max(1 - left(trial), 0.0), 1.0) / 2
        return 0.0
    for i in range(s.n + 1):
        if s.basis[i] == GAP:
            return 0.0
    for i in range(s.n):
        f.scratch[i] = s.target[i] - f.state[i]
    _copy(trial, s)
    aim(trial, f.scratch[:], 100 * hull.price)
    for _ in range(BRIEF_SCANS):
        if left(trial) > 0:
            improve(trial, hull, range(min(WINDOW, hull.blocks)), s.n + 1, np.inf)
    if not (settle(trial, hull) and left(trial) <= 1):
        return 0.0
    share = 1 - left(trial)
    _copy(s, trial)
    # A search that fell short ends where it stands. Its gap stays in the basis, at no weight, until the next step.
    for i in range(s.n + 1):
        s.target[i] -= (1 - share) * s.gap[i]
        s.weight[i] *= s.basis[i] != GAP
    return share


@in_place
def bounds(
    flight: Records, searches: Records, rows: Floats, packed: Singles, slopes: Floats, planes: Singles, both: bool
) -> tuple[float, float]:
    """The lower bound on the value, if `both` are asked for, and the upper one."""
    f, s = flight[0], searches[ASIDE]
    n, hull, lower, base = s.n, Table(rows, packed, len(packed), f.mirror, f.price), -np.inf, 0.0
    if not _read(f, n):
        return -np.inf, np.inf
    for i in range(n):
        for j in range(n):
            base += f.state[i] * f.P[i, j] * f.state[j]
    if both and _within(f, n, 0.0) and locate(s, hull, f.state[:], range(BRIEF_SCANS), np.inf):
        lower = -(base + s.blend[rows.shape[1] - 1] + f.slack)
    least = floor(s, Table(slopes, planes, min(WINDOW, len(planes)), f.mirror, f.price), f.state[:])
    return lower, min(f.slack - base - least, 0.0)
