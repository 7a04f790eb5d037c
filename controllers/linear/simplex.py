"""The cheapest convex combination of the hull's points that equals a state: a small simplex method, in natural units.

The basis always holds a valid combination. While that is not yet the target, one member is `GAP`: the straight way
from where the search began to the target, at a high price. Its weight is the share of the way that is left.
Pivoting only proposes, and `settle` decides.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from intervalq.controllers.linear.certificate import RESIDUAL
from intervalq.models.arrays import Floats
from intervalq.models.kernels import in_place, kernel
from intervalq.models.problem import MAX_ACTIONS, MAX_STATES

# For the kernels whose results are checked afterwards, and which never see a NaN.
fast_in_place = in_place(fastmath={"reassoc", "contract", "nsz"})

GAP = -1
LANES = 64
POOL = 2 * LANES
SIZE = MAX_STATES + 1
FAR = 1e30

Record = Any
Records = NDArray[np.void]
Singles = NDArray[np.float32]
SIMPLEX = np.dtype(
    [
        ("n", "i8"),
        ("basis", "i8", SIZE),
        ("weight", "f8", SIZE),
        ("cost", "f8", SIZE),
        ("inverse", "f8", (SIZE, SIZE)),
        ("dual", "f8", SIZE),
        ("column", "f8", SIZE),
        ("step", "f8", SIZE),
        ("target", "f8", SIZE),
        ("gap", "f8", SIZE),
        ("blend", "f8", MAX_STATES + MAX_ACTIONS + 1),
        ("probe", "f4", MAX_STATES),
        ("best", "f4", LANES),
        ("block", "i4", LANES),
        ("pool", "f8", (SIZE, POOL)),
        ("member", "i8", POOL),
        ("reduced", "f8", POOL),
        ("pooled", "i8"),
    ],
    align=True,
)


class SearchTable(NamedTuple):
    """Rows that start with a vector `x` and end with a number `c`, to be searched for the least `c - y x`.

    `packed` repeats them in single precision, in blocks of `LANES` rows that are stored column by column.
    `mirror` is -1 if each row also stands for the one with `-x`, and 1 otherwise. `price` is the first price of `GAP`.
    """

    rows: Floats
    packed: Singles
    blocks: int
    mirror: float
    price: float


def new_simplex(n: int, count: int = 1) -> Records:
    """Room for `count` searches among points of `n` states."""
    searches = np.zeros(count, SIMPLEX)
    searches["n"] = n
    return searches


def packed_width(n: int) -> int:
    """The columns that `scan` reads for vectors of length `n`."""
    return 4 if n <= 4 else 6 if n <= 6 else 8 if n <= 8 else MAX_STATES


def pack(rows: Floats, n: int) -> Singles:
    """The `packed` array of a `SearchTable`."""
    padded = np.zeros((-(-len(rows) // LANES) * LANES, packed_width(n) + 1), np.float32)
    padded[:, -1] = FAR
    padded[: len(rows), :n], padded[: len(rows), -1] = rows[:, :n], rows[:, -1]
    # Starting on a cache line keeps each vector load within one.
    room = np.empty(padded.size + 16, np.float32)
    packed = room[-room.ctypes.data % 64 // 4 :][: padded.size]
    packed[:] = padded.reshape(-1, LANES, padded.shape[1]).transpose(0, 2, 1).ravel()
    return packed.reshape(-1, LANES * padded.shape[1])


@kernel(inline="always")
def _scan(s: Record, table: SearchTable, blocks: range, width: int) -> None:
    # Spelt out, because the compiler uses vector instructions only on a loop with no loop inside it.
    mirror, (a, b, c, d, e, f, g, h, i, j, k, m) = np.float32(table.mirror), s.probe
    for block in blocks:
        x = table.packed[np.uint64(block)]
        for lane in range(LANES):
            dot = a * x[lane] + b * x[lane + LANES] + c * x[lane + 2 * LANES] + d * x[lane + 3 * LANES]
            if width > 4:
                dot += e * x[lane + 4 * LANES] + f * x[lane + 5 * LANES]
            if width > 6:
                dot += g * x[lane + 6 * LANES] + h * x[lane + 7 * LANES]
            if width > 8:
                dot += i * x[lane + 8 * LANES] + j * x[lane + 9 * LANES]
                dot += k * x[lane + 10 * LANES] + m * x[lane + 11 * LANES]
            value, best, where = x[lane + width * LANES] - max(dot, mirror * dot), s.best[lane], s.block[lane]
            s.best[lane], s.block[lane] = min(value, best), np.int32(block) if value < best else where


@fast_in_place
def scan(s: Record, table: SearchTable, y: Floats, blocks: range) -> None:
    """Find each lane's least `c - y x` among some blocks."""
    for i in range(s.n):
        s.probe[i] = y[i]
    for lane in range(LANES):
        s.best[lane] = FAR
    if s.n <= 4:
        _scan(s, table, blocks, 4)
    elif s.n <= 6:
        _scan(s, table, blocks, 6)
    elif s.n <= 8:
        _scan(s, table, blocks, 8)
    else:
        _scan(s, table, blocks, MAX_STATES)


@fast_in_place
def start(s: Record, hull: SearchTable, toward: Floats) -> None:
    """Stand at the origin, with a basis of the half axes that lead `toward` a state."""
    n = s.n
    for i in range(n + 1):
        for j in range(n + 1):
            s.inverse[i, j] = 0.0
    for i in range(n):
        point = 1 + 2 * i + (toward[i] < 0)
        s.basis[i], s.weight[i], s.cost[i], s.target[i] = 2 * point, 0.0, hull.rows[point, -1], 0.0
        s.inverse[i, i] = 1 / hull.rows[point, i]
        s.inverse[n, i] = -s.inverse[i, i]
    s.basis[n], s.weight[n], s.cost[n], s.target[n], s.inverse[n, n] = 0, 1.0, hull.rows[0, -1], 1.0, 1.0
    s.pooled = 0


@fast_in_place
def _express(s: Record) -> None:
    """Write `column` in terms of the basis, as `step`."""
    for i in range(s.n + 1):
        total = 0.0
        for j in range(s.n + 1):
            total += s.inverse[i, j] * s.column[j]
        s.step[i] = total


@fast_in_place
def _exchange(s: Record, member: int | np.int64, cost: float, held: float, direction: float) -> None:
    """Raise (`direction` 1) or lower (-1) the weight `held` of a column, until it is zero or can join the basis."""
    size, room = s.n + 1, FAR if direction > 0 else held
    # Harris's test: among the members that run out at nearly the same time, the largest pivot leaves.
    reach, leaving, pivot = room, -1, 0.0
    for i in range(size):
        rate = direction * s.step[i]
        if rate > 1e-11 and s.weight[i] + 1e-13 < reach * rate:
            reach = (s.weight[i] + 1e-13) / rate
    if reach < room:
        for i in range(size):
            rate = direction * s.step[i]
            if rate > pivot and s.weight[i] <= reach * rate:
                leaving, pivot = i, rate
    if leaving < 0 and direction > 0:
        return
    move = direction * (room if leaving < 0 else s.weight[leaving] / pivot)
    for i in range(size):
        s.weight[i] = max(s.weight[i] - move * s.step[i], 0.0)
    if leaving >= 0:
        s.basis[leaving], s.weight[leaving], s.cost[leaving] = member, held + move, cost
        scale = 1 / s.step[leaving]
        for j in range(size):
            s.column[j] = s.inverse[leaving, j] * scale
        for i in range(size):
            rate = s.step[i]
            for j in range(size):
                s.inverse[i, j] -= rate * s.column[j]
        for j in range(size):
            s.inverse[leaving, j] = s.column[j]


@fast_in_place
def add(s: Record, hull: SearchTable, member: int, weight: float) -> None:
    """Take a weighted point into the combination, and get back to `n + 1` members at no more cost."""
    point, sign = member >> 1, 1 - 2 * (member & 1)
    for i in range(s.n):
        s.column[i] = sign * hull.rows[point, i]
    s.column[s.n] = 1.0
    _express(s)
    saving = -hull.rows[point, -1]
    for i in range(s.n + 1):
        saving += s.cost[i] * s.step[i]
    _exchange(s, member, hull.rows[point, -1], weight, 1.0 if saving > 0 else -1.0)


@fast_in_place
def aim(s: Record, target: Floats, price: float) -> None:
    """Head for a new target, from the one that the combination equals now."""
    for i in range(s.n):
        s.gap[i] = s.column[i] = target[i] - s.target[i]
        s.target[i] = target[i]
    s.gap[s.n] = s.column[s.n] = 0.0
    _express(s)
    _exchange(s, np.int64(GAP), price, 1.0, -1.0)


@fast_in_place
def left(s: Record) -> float:
    """The share of the way to the target that is still to go."""
    share = 0.0
    for i in range(s.n + 1):
        if s.basis[i] == GAP:
            share = s.weight[i]
    return share


@fast_in_place
def _price(s: Record) -> float:
    """Set `dual` to the plane through the basis, and return the combination's cost."""
    total = 0.0
    for j in range(s.n + 1):
        height = 0.0
        for i in range(s.n + 1):
            height += s.cost[i] * s.inverse[i, j]
        s.dual[j] = height
        total += s.cost[j] * s.weight[j]
    return total


@fast_in_place
def _gather(s: Record, hull: SearchTable, ceiling: float) -> float:
    """Put the scan's points that lie below `ceiling` in the pool, in place of the oldest. Return the lowest height."""
    lowest = FAR
    for lane in range(LANES):
        point = s.block[lane] * LANES + lane
        # Costs that overflow single precision can make the scan name the padding, which is no point of the hull.
        if s.best[lane] < ceiling and point < len(hull.rows):
            dot, slot = 0.0, s.pooled % POOL
            for i in range(s.n):
                dot += s.dual[i] * hull.rows[point, i]
            sign = hull.mirror if dot < 0 else 1.0
            for i in range(s.n):
                s.pool[i, slot] = sign * hull.rows[point, i]
            s.pool[s.n, slot], s.member[slot] = hull.rows[point, -1], 2 * point + (sign < 0)
            s.pooled += 1
            lowest = min(lowest, hull.rows[point, -1] - sign * dot)
    return lowest


@fast_in_place
def pivot(s: Record, hull: SearchTable, most: int) -> int:
    """Pivot among the points of the pool, at `most` so many times, and return how many."""
    n, count = s.n, min(s.pooled, POOL)
    for done in range(most):
        cost = _price(s)
        for slot in range(count):
            s.reduced[slot] = s.pool[n, slot]
        for i in range(0, n, 2):
            one, two = s.dual[i], s.dual[i + 1] if i + 1 < n else 0.0
            for slot in range(count):
                s.reduced[slot] -= one * s.pool[i, slot] + two * s.pool[i + 1, slot]
        entering, lowest = -1, s.dual[s.n] - 1e-9 * abs(s.dual[s.n]) - 1e-15 * hull.price
        for slot in range(count):
            if s.reduced[slot] < lowest:
                entering, lowest = slot, s.reduced[slot]
        if entering < 0 or cost <= 1e-15 * hull.price:
            return done
        add(s, hull, s.member[entering], 0.0)
    return most


@fast_in_place
def improve(s: Record, hull: SearchTable, blocks: range, most: int, ceiling: float) -> int:
    """Scan some blocks, and pivot among what they offer.

    Returns the number of pivots, or -1 if no combination from these blocks can cost less than `ceiling`.
    """
    cost = _price(s)
    if cost <= 1e-15 * hull.price:
        return 0
    scan(s, hull, s.dual[:], blocks)
    lowest = _gather(s, hull, s.dual[s.n])
    if cost + min(lowest - s.dual[s.n], 0.0) > ceiling:
        return -1
    return pivot(s, hull, most)


@in_place
def settle(s: Record, hull: SearchTable) -> bool:
    """Whether the weights really are a convex combination that equals the target, less what is left of the way.

    If so, `blend` holds the combination's state, action and cost.
    """
    n, width = s.n, hull.rows.shape[1]
    for _ in range(3):
        total = 0.0
        for i in range(n + 1):
            s.weight[i] = max(s.weight[i], 0.0)
            total += 0.0 if s.basis[i] == GAP else s.weight[i]
        for j in range(width):
            s.blend[j] = 0.0
        for i in range(n + 1):
            if s.basis[i] != GAP:
                s.weight[i] /= total
                point, signed = s.basis[i] >> 1, s.weight[i] * (1 - 2 * (s.basis[i] & 1))
                for j in range(width - 1):
                    s.blend[j] += signed * hull.rows[point, j]
                s.blend[width - 1] += s.weight[i] * hull.rows[point, -1]
        share, exact = left(s), True
        for j in range(n):
            s.column[j] = s.target[j] - share * s.gap[j] - s.blend[j]
            exact &= abs(s.column[j]) <= RESIDUAL / 16
        if exact:
            return True
        s.column[n] = 0.0
        _express(s)
        for i in range(n + 1):
            s.weight[i] += s.step[i]
    return False


@in_place
def _rebuild(s: Record, hull: SearchTable, state: Floats) -> None:
    """Take the present members into a new basis, and head for `state` from wherever they really add up to."""
    n, count = s.n, 0
    for i in range(n + 1):
        if s.basis[i] != GAP and s.weight[i] > 0:
            s.member[count], s.reduced[count], count = s.basis[i], s.weight[i], count + 1
    start(s, hull, state)
    s.weight[n] = 0.0
    for slot in range(count):
        add(s, hull, s.member[slot], s.reduced[slot])
    for i in range(n):
        s.target[i] = s.blend[i]
    aim(s, state, 1e-3 * hull.price / RESIDUAL)


@in_place
def locate(s: Record, hull: SearchTable, state: Floats, scans: range, ceiling: float) -> bool:
    """Search for a state's cheapest combination from nothing, and say whether a valid one was found.

    The first `scans` take only the points that were learned first, which cover the hull coarsely. It gives up once the
    cost is sure to exceed `ceiling`. For a state outside the hull, it ends on the way there from the origin.
    """
    start(s, hull, state)
    aim(s, state, hull.price)
    blocks, raised = 32, 1.0
    for _ in scans:
        whole = blocks >= hull.blocks
        most = 4 * s.n if whole else s.n + 1
        pivots = improve(s, hull, range(min(blocks, hull.blocks)), most, ceiling if whole else np.inf)
        blocks *= 1 if whole else 2
        if pivots < 0:
            break
        if whole and pivots == 0 and (raised >= 1e7 or left(s) == 0):
            if left(s) > 0 or settle(s, hull):
                break
            # A tiny pivot has spoilt the inverse, as happens about once in 10,000 searches near the edge.
            _rebuild(s, hull, state)
        elif whole and raised < 1e7:
            factor = 10.0 if pivots else 1e4
            raised *= factor
            for i in range(s.n + 1):
                s.cost[i] *= factor if s.basis[i] == GAP else 1.0
    return settle(s, hull) and left(s) == 0
