"""The kernels of the policy: they carry the nominal state's combination from step to step. All in natural units.

They work on a `CONSTANTS` record `c` and a `FLIGHT` record `f`. Those that Python calls take each in an array of one,
since passing a bare record took ten times as long as the median step.
"""

import numpy as np

from intervalq.controllers.linear.bounds import REACH, SCANS, floor, lower_value, upper_value
from intervalq.controllers.linear.records import matrix, search_table, vector
from intervalq.controllers.linear.recovery import recover
from intervalq.controllers.linear.simplex import (
    GAP,
    Record,
    Records,
    SearchTable,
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

BRIEF_SCANS = 2
WINDOW = 64
"""The blocks of the hull, or of the planes, that an ordinary step may scan."""
SETTLING = 1024
"""The steps within which an error at entry must be seen to die away."""


@in_place
def _hull(c: Record) -> SearchTable:
    return search_table(c, c.points, c.packed_points, c.packed_points.rows)


@in_place
def _read(c: Record, f: Record) -> bool:
    """Convert what was given, and say whether it is a usable number."""
    usable = True
    for i in range(c.n):
        f.state[i] = f.given[i] / c.units[i]
        usable &= abs(f.state[i]) < REACH
    return usable


@in_place
def _within(c: Record, f: Record, widen: float) -> bool:
    """Whether the state is within the hull's limits, moved out by `widen` times the tube."""
    inside = True
    for i in range(c.n):
        inside &= c.low[i] - widen * c.seen[i] <= f.state[i] <= c.high[i] + widen * c.seen[i]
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
def _output(c: Record, f: Record, limit: int) -> float:
    """What the error adds to one limited signal."""
    total = 0.0
    for i in range(c.n):
        total += c.outputs[limit, i] * f.error[i]
    return total


@in_place
def _measure_error(c: Record, f: Record) -> None:
    for i in range(c.n):
        f.error[i] = f.state[i] - f.nominal.blend[i]


@in_place
def _error_within(c: Record, f: Record, bound: Floats) -> bool:
    _measure_error(c, f)
    inside = True
    for limit in range(c.limits):
        inside &= abs(_output(c, f, limit)) <= bound[limit]
    return inside


@in_place
def _may_start(c: Record, f: Record) -> bool:
    """Whether the margins can carry the present error as it decays, on top of all that disturbances may add."""
    n, room = c.n, matrix(c.room, np.float64)
    _measure_error(c, f)
    for k in range(SETTLING):
        gone = True
        for i in range(n):
            gone &= abs(f.error[i]) <= c.spare
        if gone:
            return True
        for limit in range(c.limits):
            if not abs(_output(c, f, limit)) <= room[min(k, len(room) - 1), limit]:
                return False
        for i in range(n):
            f.scratch[i] = 0.0
            for j in range(n):
                f.scratch[i] += c.closed[i, j] * f.error[j]
        for i in range(n):
            f.error[i] = f.scratch[i]
    return False


@in_place
def _seeded(hull: SearchTable, state: Floats, n: int) -> bool:
    """Whether a state is a combination of the origin and the half axes, which needs no search."""
    reach = 0.0
    for i in range(n):
        reach += state[i] / hull.rows[1 + 2 * i + (state[i] < 0), i]
    return reach < 1


@in_place
def _stands(s: Record, hull: SearchTable, allowed: float) -> bool:
    """Whether a combination equals its target, at no more than the `allowed` cost."""
    return settle(s, hull) and left(s) == 0 and s.blend[hull.rows.shape[1] - 1] <= allowed


@in_place
def _advance(c: Record, f: Record, hull: SearchTable) -> bool:
    """Replace each member by its successors, and reduce them to a basis at no more cost."""
    starts, successors = vector(c.starts, np.int32), vector(c.successors, np.int32)
    weights, s, n = vector(c.weights, np.float64), f.nominal, c.n
    count, rest = 0, 1.0
    for i in range(n):
        f.scratch[i] = 0.0
    for i in range(n + 1):
        if s.basis[i] != GAP and s.weight[i] > 0:
            point = s.basis[i] >> 1
            for entry in range(starts[point], starts[point + 1]):
                member, weight = successors[entry] ^ (s.basis[i] & 1), s.weight[i] * weights[entry]
                slot, f.member[count], f.weight[count] = 0, member, 0.0
                while f.member[slot] != member:
                    slot += 1
                f.weight[slot] += weight
                count, rest, signed = max(count, slot + 1), rest - weight, weight * (1 - 2 * (member & 1))
                for j in range(n):
                    f.scratch[j] += signed * hull.rows[member >> 1, j]
    allowed = c.tolerance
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
def _track(c: Record, f: Record, hull: SearchTable) -> bool:
    """Keep, renew or find a nominal state for the estimate, and say whether there is one."""
    if f.engaged and _error_within(c, f, c.drift):
        # On course. A search for a cheaper combination would double the slow steps, for under 0.03 % of the cost.
        return True
    # Under noise the nominal state is kept: a renewal at a time that depends on the noise would bias the error.
    renews = f.engaged and not c.noisy
    if renews and _within(c, f, 0.0) and locate(f.trial, hull, f.state[:], range(BRIEF_SCANS), np.inf):
        _copy(f.nominal, f.trial)
        return True
    if f.engaged and _error_within(c, f, c.seen):
        return True
    # The first try at entering is thorough. While it keeps failing, the time goes to the best effort instead.
    scans = range(SCANS if f.engaged or f.fresh else BRIEF_SCANS + 1)
    f.fresh = False
    if not _within(c, f, 1.0):
        return False
    return locate(f.nominal, hull, f.state[:], scans, 1e5 * hull.price) or (
        settle(f.nominal, hull) and _may_start(c, f)
    )


@in_place
def reset(constants: Records, flight: Records) -> None:
    """Start a new flight."""
    c, f = constants[0], flight[0]
    f.nominal.n = f.trial.n = f.aside.n = c.n
    f.engaged, f.fresh, f.warm = False, True, False


@in_place
def release(constants: Records, flight: Records) -> None:
    """Drop the nominal state, and keep what makes the next step cheap."""
    flight[0].engaged = False


@in_place
def step(constants: Records, flight: Records) -> bool:
    """Fill in the action, and say whether the proof covers this step."""
    c, f = constants[0], flight[0]
    n, hull = c.n, _hull(c)
    if not _read(c, f):
        reset(constants, flight)
        for j in range(c.m):
            f.action[j] = 0.0
        return False
    if not _track(c, f, hull):
        f.engaged = False
        recover(c, f)
        return False
    _measure_error(c, f)
    for j in range(c.m):
        action = (f.nominal.blend[n + j] + _output(c, f, n + j)) * c.units[n + j]
        f.action[j] = min(max(action, c.least[j]), c.most[j])
    f.engaged, f.warm = _advance(c, f, hull), False
    return True


@in_place
def plan(constants: Records, flight: Records) -> bool:
    """Fill in the best effort's action, without a look at the hull. Say whether the state was finite."""
    c, f = constants[0], flight[0]
    f.engaged = False
    if not _read(c, f):
        return False
    recover(c, f)
    return True


@in_place
def shift(constants: Records, flight: Records) -> float:
    """Move the nominal state against a set point's move, as far as the hull allows, and return the share."""
    c, f = constants[0], flight[0]
    if not _read(c, f):
        return 0.0
    return _shift(f, _hull(c)) if f.engaged else 1.0


@in_place
def follow(constants: Records, flight: Records) -> None:
    """Take the nominal state as near to the given one as the hull allows, fill in its pair, and move it on a step."""
    c, f = constants[0], flight[0]
    s, hull, usable = f.nominal, _hull(c), _read(c, f)
    if usable and f.engaged:
        for i in range(c.n):
            f.state[i] = s.target[i] - f.state[i]
        _shift(f, hull)
    elif not (usable and (locate(s, hull, f.state[:], range(BRIEF_SCANS + 1), np.inf) or settle(s, hull))):
        start(s, hull, f.state[:])
        settle(s, hull)
    for i in range(c.n + c.m):
        f.pair[i] = s.blend[i] * c.units[i]
    f.engaged = _advance(c, f, hull)


@in_place
def _shift(f: Record, hull: SearchTable) -> float:
    s, trial, share = f.nominal, f.trial, 1.0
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
def _quadratic(c: Record, f: Record) -> float:
    total = 0.0
    for i in range(c.n):
        for j in range(c.n):
            total += f.state[i] * c.P[i, j] * f.state[j]
    return total


@in_place
def lower(constants: Records, flight: Records) -> float:
    """A lower bound on the value, from a brief search."""
    c, f = constants[0], flight[0]
    if _read(c, f) and _within(c, f, 0.0) and locate(f.aside, _hull(c), f.state[:], range(BRIEF_SCANS), np.inf):
        return lower_value(_quadratic(c, f), f.aside.blend[c.n + c.m], c.slack, c.loss)
    return -np.inf


@in_place
def upper(constants: Records, flight: Records) -> float:
    """An upper bound on the value, from the planes that were learned first."""
    c, f = constants[0], flight[0]
    if not _read(c, f):
        return np.inf
    beyond = 1.0
    for i in range(c.n if c.scoped else 0):
        beyond = max(beyond, abs(f.state[i]))
    for i in range(c.n):
        f.state[i] /= beyond
    least = floor(f.aside, search_table(c, c.planes, c.packed_planes, WINDOW), f.state[:])
    return beyond**2 * upper_value(_quadratic(c, f), least, c.slack, c.loss)


KERNELS = {kernel.__name__: kernel for kernel in (reset, release, step, shift, lower, upper)}
"""The policy's whole interface. `reset` must be the first that a flight calls."""
