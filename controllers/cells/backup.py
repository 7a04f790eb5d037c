"""The Bellman backup of a bound that is the tighter of a plane and a constant in each cell.

A row of `planes` is the plane's height at the cell's centre, its slopes, and last the constant, or *cap*. Caps are
plain interval value iteration. They hold the bound down at the value's ridges, where planes alone run away.

The successors of a cell lie in a box.
Over that box the bound is replaced by one plane, of the average slope, that is moved until it clears every part of
every cell in the box. Composed with the affine form of the dynamics, that gives a plane over the first cell. What is
lost is of second order in the cell's size wherever the value is smooth.

`sign` is 1 for the upper bound, which ranges over a whole piece of the actions, and -1 for the lower bound, which
takes one action.
"""

import math
from typing import NamedTuple

import numpy as np

from intervalq.controllers.cells.grid import Layout
from intervalq.models.arrays import Flags, Floats, Integers
from intervalq.models.kernels import in_place
from intervalq.models.nonlinear.enclosure import Forms

# A segment is the part of a successor box that lies in one cell, along one axis. It has a share of the box, and a
# middle and a radius both from the cell's centre (after clipping) and from the box's centre (before clipping).
_SHARE, _IN_CELL, _CELL_RADIUS, _IN_BOX, _BOX_RADIUS = range(5)


class Scratch(NamedTuple):
    """Working memory. `cover` leaves the successor box in it, and `back_up` leaves its result in `plane`."""

    segments: Floats
    offsets: Integers
    counts: Integers
    cursor: Integers
    slope: Floats
    plane: Floats


def scratch(layout: Layout) -> Scratch:
    """Working memory for one grid."""
    n, most = len(layout.shape), max(layout.shape) + 3
    counts, cursor = np.zeros((2, n), np.int64)
    return Scratch(np.zeros((n, most, 5)), np.zeros((n, most), np.int64), counts, cursor, np.zeros(n), np.zeros(n + 2))


@in_place(inline="always")
def _output(forms: Forms, row: int, piece: int, j: int, n: int, places: Floats, option: int) -> tuple[float, float]:
    """The centre of an output, and its radius apart from the states' terms. A negative option is the whole piece."""
    centre, radius = np.float64(forms[row, piece, j, 0]), np.float64(forms[row, piece, j, forms.shape[3] - 1])
    for k in range(places.shape[1]):
        if option < 0:
            radius += abs(forms[row, piece, j, 1 + n + k])
        else:
            centre += forms[row, piece, j, 1 + n + k] * places[option, k]
    return centre, radius


@in_place(forceinline=True)
def cover(layout: Layout, forms: Forms, row: int, piece: int, places: Floats, option: int, work: Scratch) -> bool:
    """Cut the successor box into segments, and say whether it is clear of clipping."""
    shape, edges, hints, periodic = layout
    segments, offsets = work.segments, work.offsets
    n, stride, unclipped = len(shape), 1, True
    for axis in range(n - 1, -1, -1):
        size = shape[axis]
        low, high = edges[axis, 0], edges[axis, size]
        centre, radius = _output(forms, row, piece, axis, n, places, option)
        for i in range(n):
            radius += abs(forms[row, piece, axis, 1 + i])
        radius += 1e-13 * (abs(low) + abs(high) + abs(centre) + radius)
        if periodic[axis]:
            centre -= (high - low) * np.floor((centre - radius - low) / (high - low))
        start, end, count, scale = centre - radius, centre + radius, 0, 0.5 / radius
        # Cells -1 and `size` stand for everything that is clipped onto the two faces.
        if start < low and not periodic[axis]:
            k = -1
        elif start >= high:
            k = size
        else:
            k = hints[axis, max(min(int((start - low) / (high - low) * hints.shape[1]) - 1, hints.shape[1] - 1), 0)]
            while edges[axis, k + 1] <= start:
                k += 1
        while True:
            if k == size and periodic[axis]:
                k, start, end, centre = 0, low, end - (high - low), centre - (high - low)
            cell = min(max(k, 0), size - 1)
            middle = 0.5 * (edges[axis, cell] + edges[axis, cell + 1])
            stop = end if k == size else min(end, edges[axis, k + 1])
            half = 0.5 * (stop - start)
            if k == cell:
                segments[axis, count, _IN_CELL], segments[axis, count, _CELL_RADIUS] = start + half - middle, half
            else:
                face = low if k < 0 else high
                segments[axis, count, _IN_CELL], segments[axis, count, _CELL_RADIUS] = face - middle, 0.0
                unclipped = False
            segments[axis, count, _SHARE] = 2.0 * half * scale
            segments[axis, count, _IN_BOX], segments[axis, count, _BOX_RADIUS] = start + half - centre, half
            offsets[axis, count] = cell * stride
            count += 1
            if stop >= end:
                break
            start, k = stop, k + 1
        work.counts[axis] = count
        stride *= size
    return unclipped


@in_place(inline="always")
def _advance(cursor: Integers, counts: Integers, axes: int) -> bool:
    """Step to the next combination of segments along the first `axes` axes. After the last, return to the first."""
    moved = False
    for axis in range(axes):
        if not moved:
            moved = cursor[axis] + 1 < counts[axis]
            cursor[axis] = cursor[axis] + 1 if moved else 0
    return moved


@in_place(forceinline=True)
def all_safe(layout: Layout, safe: Flags, work: Scratch) -> bool:
    """Whether every cell that the successor box touches is safe."""
    last, every, more = len(layout.shape) - 1, True, True
    while more:
        base = 0
        for axis in range(last):
            base += work.offsets[axis, work.cursor[axis]]
        for k in range(work.counts[last]):
            every &= safe[base + work.offsets[last, k]]
        more = _advance(work.cursor, work.counts, last)
    return every


@in_place(forceinline=True)
def _envelope(layout: Layout, planes: Floats, sign: float, work: Scratch) -> tuple[float, float]:
    """The central height of a plane that clears the bound over the box, and a constant that does.

    The plane's slopes are left in `work.slope`.
    """
    segments, offsets, counts, cursor, slope, _ = work
    n = len(layout.shape)
    last = n - 1
    for axis in range(n):
        slope[axis] = 0.0
    more = True
    while more:
        base, share = 0, 1.0
        for axis in range(last):
            base += offsets[axis, cursor[axis]]
            share *= segments[axis, cursor[axis], _SHARE]
        for k in range(counts[last]):
            cell, weight = base + offsets[last, k], share * segments[last, k, _SHARE]
            for axis in range(n):
                if segments[axis, k if axis == last else cursor[axis], _CELL_RADIUS] > 0.0:
                    slope[axis] += weight * planes[cell, 1 + axis]
        more = _advance(cursor, counts, last)
    height, flat, more = -math.inf, -math.inf, True
    while more:
        base = 0
        for axis in range(last):
            base += offsets[axis, cursor[axis]]
        for k in range(counts[last]):
            cell = base + offsets[last, k]
            level, cap, drop, tilt, own_tilt, common_tilt = (
                planes[cell, 0],
                sign * planes[cell, n + 1],
                0.0,
                0.0,
                0.0,
                0.0,
            )
            for axis in range(n):
                at, own = k if axis == last else cursor[axis], planes[cell, 1 + axis]
                level += own * segments[axis, at, _IN_CELL]
                drop += slope[axis] * segments[axis, at, _IN_BOX]
                rise, common = own * segments[axis, at, _CELL_RADIUS], slope[axis] * segments[axis, at, _BOX_RADIUS]
                tilt, own_tilt, common_tilt = tilt + abs(rise - common), own_tilt + abs(rise), common_tilt + abs(common)
            cap = min(cap, sign * level + own_tilt)
            height = max(height, min(sign * level + tilt, cap + common_tilt) - sign * drop)
            flat = max(flat, cap)
        more = _advance(cursor, counts, last)
    return sign * height, sign * flat


@in_place
def back_up(
    layout: Layout,
    forms: Forms,
    row: int,
    piece: int,
    places: Floats,
    option: int,
    discount: float,
    planes: Floats,
    safe: Flags,
    must_be_safe: bool,
    work: Scratch,
) -> bool:
    """Bound reward plus discounted successor over a cell: from above if `option` is negative, or else from below.

    `work.plane` receives the height at the centre, the rise over each radius, and a cap. If the step `must_be_safe`
    and may be clipped or leave the safe set, nothing is computed and the result is false.
    """
    unclipped = cover(layout, forms, row, piece, places, option, work)
    if must_be_safe and not (unclipped and all_safe(layout, safe, work)):
        return False
    n, rest, sign = len(layout.shape), forms.shape[3] - 1, 1.0 if option < 0 else -1.0
    successor, flat = _envelope(layout, planes, sign, work)
    reward, spread = _output(forms, row, piece, n, n, places, option)
    height, rises = reward + discount * successor, 0.0
    slack = np.float64(forms[row, piece, n, rest])
    for j in range(n):
        slack += discount * abs(work.slope[j]) * forms[row, piece, j, rest]
    for term in range(1, rest if option < 0 else n + 1):  # One action has already moved the centres.
        rise = np.float64(forms[row, piece, n, term])
        for j in range(n):
            rise += discount * work.slope[j] * forms[row, piece, j, term]
        if term <= n:
            work.plane[term] = rise
            rises += abs(rise)
            spread += abs(forms[row, piece, n, term])
        else:
            slack += abs(rise)
    work.plane[0] = height + sign * slack
    work.plane[n + 1] = sign * min(sign * (reward + discount * flat) + spread, sign * height + slack + rises)
    return True
