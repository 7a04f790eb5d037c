"""Bijl's varying-block Interval Q-learning. `controllers.sloped.blocks` describes the tree."""

import math

import numpy as np
from numpy.typing import ArrayLike

from intervalq.controllers.sloped.base import Inversion, Premises
from intervalq.controllers.sloped.blocks import (
    FULL_TILT,
    HEIGHT,
    LOWER,
    MAX_CHILDREN,
    MAX_DEPTH,
    UPPER,
    WIDTH,
    BlockController,
    Groups,
    Singles,
    Tilts,
    geometry,
    maximize,
    new_stack,
)
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.kernels import in_place
from intervalq.models.nonlinear.problems import BlackBox, KnownModel
from intervalq.synthesis.learners.explore import CONVERGED, FULL, GO_ON, INVERTED, explore, rehearse
from intervalq.synthesis.learners.premises import checked_premises
from intervalq.synthesis.learners.result import Result

_MAX_BYTES = 2e9
_SINGLE = 2.0**-22  # Heights are single precision, and are rounded outward by this share.
# The learner's scalars, which the kernel reads and writes in one array.
_DISCOUNT, _LEAST, _MOST, _GROUPS, _MEAN, _WIDEST, _CROSSED_LOWER, _CROSSED_UPPER = range(8)


def train(
    problem: KnownModel | BlackBox,
    *,
    experiments: int | None,
    seconds: float | None,
    slopes: ArrayLike | None = None,
    splits: int = 3,
) -> Result[BlockController]:
    """Learn in a tree of blocks. `splits` is Bijl's n_b."""
    known = checked_premises(problem, slopes)
    rehearse(problem, Blocks(known, splits))
    return explore(problem, known, Blocks(known, splits), experiments, seconds)


class Blocks:
    """Each split cuts every axis of a block into `splits` parts."""

    def __init__(self, premises: Premises, splits: int) -> None:
        axes, width = len(premises.box), premises.most - premises.least
        if splits < 2 or splits**axes > MAX_CHILDREN:
            raise InputError(f"splits is {splits}. Give 2 or more, but at most {MAX_CHILDREN} children for each block.")
        self._premises, self._splits = premises, splits
        sizes, offsets = geometry(premises, splits)
        # The pages of these arrays take no memory until they are written.
        capacity = int(_MAX_BYTES / (len(offsets) * (12 + 2 * axes) + 8 * axes + 52))
        blocks = 1 + (capacity - 1) * len(offsets)
        heights, tilts = np.zeros((blocks, 2), np.float32), np.zeros((blocks, 2, axes), np.int8)
        heights[0] = [side + _SINGLE * abs(side) for side in (-premises.least, premises.most)]
        self._tree = heights, tilts, np.zeros(blocks, np.int32), np.zeros((capacity, 5), np.float32)
        self._scalars = np.array([premises.discount, premises.least, premises.most, 0, width, width, 0, 0])
        self.point = premises.box.low[None].copy()
        # Row 0 is the block that holds `point`, and rows 1 and 2 are the box; the rest is for `_narrow`.
        work = np.zeros((3 + 2 * splits + len(offsets), 2 + axes))
        work[:3, 2:] = sizes[0], premises.box.low, premises.box.high
        work[1, 0] = sum(1 << int(axis) for axis in np.flatnonzero(premises.states.periodic))
        queue = np.zeros((capacity + 1, 4 + axes))
        self._arrays = (
            *self._tree,
            sizes,
            tuple(sizes[0].tolist()),
            offsets,
            new_stack(offsets),
            queue,
            work,
            self._scalars,
            self.point,
        )

    def update(self, outcome: Floats) -> int:
        return _update(*self._arrays, outcome)

    def widths(self) -> tuple[float, float]:
        return float(self._scalars[_MEAN]), float(self._scalars[_WIDEST])

    def crossing(self) -> tuple[float, float]:
        return float(self._scalars[_CROSSED_LOWER]), float(self._scalars[_CROSSED_UPPER])

    def controller(self, inversions: tuple[Inversion, ...]) -> BlockController:
        groups = int(self._scalars[_GROUPS])
        blocks = 1 + groups * self._splits ** len(self._premises.box)
        heights, tilts, children, peaks = self._tree
        mean, widest = self.widths()
        tree = heights[:blocks], tilts[:blocks], children[:blocks], peaks[: groups + 1]
        return BlockController(self._premises, inversions, mean, widest, self._splits, *tree)


@in_place(forceinline=True)
def _extremes(
    heights: Singles, tilts: Tilts, sizes: Floats, centre: tuple[float, ...], block: int, depth: int
) -> tuple[float, float, float]:
    """How far a leaf's width, lower bound and upper bound rise from its centre to their best corners."""
    width = lower = upper = 0.0
    for axis in range(len(centre)):
        rise = sizes[1, axis] * sizes[2 + depth, axis]
        below, above = float(tilts[block, 0, axis]), float(tilts[block, 1, axis])
        width, lower, upper = width + abs(below + above) * rise, lower + abs(below) * rise, upper + abs(above) * rise
    return width, lower, upper


@in_place
def _summarize(
    heights: Singles,
    tilts: Tilts,
    groups: Groups,
    peaks: Singles,
    sizes: Floats,
    centre: tuple[float, ...],
    children: int,
    group: int,
    depth: int,
) -> None:
    width, lower, upper, below, above = -math.inf, -math.inf, -math.inf, -math.inf, -math.inf
    for block in range(1 + (group - 1) * children, 1 + group * children):
        own = groups[block]
        if own:
            width, lower = max(width, peaks[own, WIDTH]), max(lower, peaks[own, LOWER])
            upper = max(upper, peaks[own, UPPER])
            below, above = max(below, peaks[own, HEIGHT]), max(above, peaks[own, HEIGHT + 1])
        else:
            wider, higher, highest = _extremes(heights, tilts, sizes, centre, block, depth)
            under, over = np.float64(heights[block, 0]), np.float64(heights[block, 1])
            width, lower, upper = (
                max(width, under + over + wider),
                max(lower, higher - under),
                max(upper, over + highest),
            )
            below, above = max(below, under), max(above, over)
    peaks[group, WIDTH], peaks[group, HEIGHT], peaks[group, HEIGHT + 1] = width, below, above
    peaks[group, LOWER], peaks[group, UPPER] = lower + _SINGLE * abs(lower), upper + _SINGLE * abs(upper)


@in_place
def _narrow(
    heights: Singles,
    tilts: Tilts,
    groups: Groups,
    peaks: Singles,
    sizes: Floats,
    centre: tuple[float, ...],
    offsets: Floats,
    queue: Floats,
    work: Floats,
    scalars: Floats,
    point: Floats,
    apexes: tuple[float, float],
) -> bool:
    """Narrow every block towards the update pyramids at `point`, and say whether any was narrowed.

    The plane with the least volume under it that clears a pyramid is the pyramid's chord along each axis. It replaces
    a side if it is lower at the centre. A row of `queue` is a group, its depth, its parent's row, whether it changed,
    and its centre. The root is handled as a group of one.
    """
    axes, splits, children = len(centre), int(offsets[-1, 0]) + 1, len(offsets)
    tolerance, at, end = 1e-7 * (scalars[_MOST] - scalars[_LEAST]), 0, 1
    last = len(work) - 1
    queue[0, 0] = queue[0, 1] = queue[0, 3] = 0.0
    for axis in range(axes):
        queue[0, 4 + axis] = centre[axis]
    while at < end:
        group, depth = int(queue[at, 0]), int(queue[at, 1])
        parts, count, share, reach = splits if group else 1, 1, 1.0, 0.0
        work[-1, 0] = 0.0
        for axis in range(axes):  # The chords depend on one axis each, so their heights are sums over the axes.
            radius = sizes[2 + depth, axis]
            place, unit = (point[0, axis] - queue[at, 4 + axis]) / radius, radius * sizes[1, axis]
            # A pyramid's least rise over a block is at most `reach` below its chord's centre.
            share, reach = share * radius / sizes[2, axis], reach + (FULL_TILT + 1) * unit
            for digit in range(parts):
                off = place - (2 * digit + 1 - parts)
                exact = -FULL_TILT * min(max(off, -1.0), 1.0)
                tilt = work[3 + splits + digit, axis] = np.rint(exact)
                work[3 + digit, axis] = unit * (FULL_TILT * max(abs(off), 1.0) + abs(tilt - exact))
            for k in range(count - 1, -1, -1):
                base = work[last - k, 0]
                for digit in range(parts):
                    work[last - k * parts - digit, 0] = base + work[3 + digit, axis]
            count *= parts
        first = 1 + (group - 1) * children if group else 0
        for child in range(count):
            block, rise = np.uint64(first + child), work[np.uint64(last - child), 0]
            own = groups[block]
            if own:
                if min(apexes[0] - peaks[own, HEIGHT], apexes[1] - peaks[own, HEIGHT + 1]) + rise < reach:
                    queue[end, 0], queue[end, 1], queue[end, 2], queue[end, 3] = own, depth + 1, at, 0.0
                    for axis in range(axes):
                        shift = offsets[child, axis] * sizes[2 + depth, axis] if group else 0.0
                        queue[end, 4 + axis] = queue[at, 4 + axis] + shift
                    end += 1
                continue
            if min(apexes[0] - heights[block, 0], apexes[1] - heights[block, 1]) + rise >= 0.0:
                continue
            for side in range(2):
                height = apexes[side] + rise
                height += _SINGLE * abs(height)
                if height < heights[block, side] - tolerance:
                    scalars[_MEAN] -= share * (heights[block, side] - height)
                    heights[block, side], queue[at, 3] = height, 1.0
                    for axis in range(axes):
                        tilts[block, side, axis] = work[3 + splits + ((int(offsets[child, axis]) + splits) >> 1), axis]
            spread = _extremes(heights, tilts, sizes, centre, first + child, depth)[0]
            narrowest = heights[block, 0] + heights[block, 1] - spread
            if narrowest < -10 * tolerance:
                middle = 0.5 * (heights[block, 1] - heights[block, 0])
                scalars[_CROSSED_LOWER], scalars[_CROSSED_UPPER] = middle - narrowest / 2, middle + narrowest / 2
        at += 1
    for at in range(end - 1, 0, -1):
        if queue[at, 3]:
            _summarize(heights, tilts, groups, peaks, sizes, centre, children, int(queue[at, 0]), int(queue[at, 1]))
            queue[int(queue[at, 2]), 3] = 1.0
    return queue[0, 3] > 0.0


@in_place
def _propose(
    heights: Singles,
    tilts: Tilts,
    groups: Groups,
    peaks: Singles,
    sizes: Floats,
    centre: tuple[float, ...],
    offsets: Floats,
    work: Floats,
    point: Floats,
) -> float:
    """Move `point` to the widest corner of the widest leaf, note that leaf in `work`, and return the width there."""
    block, depth = np.int64(0), np.int64(0)
    for axis in range(len(centre)):
        work[0, 2 + axis] = centre[axis]
    widest = heights[0, 0] + heights[0, 1] + _extremes(heights, tilts, sizes, centre, block, depth)[0]
    while groups[block]:
        first, widest, depth = 1 + (groups[block] - 1) * len(offsets), -math.inf, depth + 1
        for child in range(first, first + len(offsets)):
            if groups[child]:
                width = np.float64(peaks[groups[child], WIDTH])
            else:
                width = (
                    heights[child, 0] + heights[child, 1] + _extremes(heights, tilts, sizes, centre, child, depth)[0]
                )
            if width > widest:
                widest, block = width, np.int64(child)
        for axis in range(len(centre)):
            work[0, 2 + axis] += offsets[block - first, axis] * sizes[2 + depth, axis]
    work[0, 0], work[0, 1] = block, depth
    for axis in range(len(centre)):
        towards = 1.0 if float(tilts[block, 0, axis]) + float(tilts[block, 1, axis]) > 0 else -1.0
        corner = work[0, 2 + axis] + towards * sizes[2 + depth, axis]
        point[0, axis] = min(max(corner, work[1, 2 + axis]), work[2, 2 + axis])
    return widest


@in_place
def _update(
    heights: Singles,
    tilts: Tilts,
    groups: Groups,
    peaks: Singles,
    sizes: Floats,
    centre: tuple[float, ...],
    offsets: Floats,
    stack: Floats,
    queue: Floats,
    work: Floats,
    scalars: Floats,
    point: Floats,
    outcome: Floats,
) -> int:
    n, least, most, row = outcome.shape[1] - 1, scalars[_LEAST], scalars[_MOST], np.int64(0)
    for axis in range(n):
        x, low, high = outcome[0, axis], work[1, 2 + axis], work[2, 2 + axis]
        if int(work[1, 0]) >> axis & 1 and not low <= x <= high:
            x = low + (x - low) % (high - low)
        outcome[0, axis] = min(max(x, low), high)
    lower, upper = maximize(
        heights, tilts, groups, peaks, sizes, offsets, centre, stack, outcome, row, n, np.bool_(False)
    )
    lower, upper = max(lower, least), min(upper, most)
    apexes = -(outcome[0, n] + scalars[_DISCOUNT] * lower), outcome[0, n] + scalars[_DISCOUNT] * upper
    if not _narrow(heights, tilts, groups, peaks, sizes, centre, offsets, queue, work, scalars, point, apexes):
        block, depth, group = int(work[0, 0]), int(work[0, 1]), int(scalars[_GROUPS]) + 1
        if group == len(peaks):
            return FULL
        if depth == MAX_DEPTH:
            return CONVERGED
        for child in range(len(offsets)):
            new = 1 + (group - 1) * len(offsets) + child
            for side in range(2):
                height = np.float64(heights[block, side])
                for axis in range(len(centre)):
                    tilts[new, side, axis] = tilts[block, side, axis]
                    height += tilts[block, side, axis] * sizes[1, axis] * offsets[child, axis] * sizes[3 + depth, axis]
                heights[new, side] = height + _SINGLE * abs(height)
        groups[block], scalars[_GROUPS] = group, group
        # Refresh the peaks above the new group: its corners are higher than the centre that they knew of.
        above, level = np.int64(0), 0
        while above != block:
            queue[level, 0], child = groups[above], 0
            for axis in range(len(centre)):
                splits = int(offsets[-1, 0]) + 1
                along = (work[0, 2 + axis] - work[1, 2 + axis]) / (2 * sizes[3 + level, axis])
                child = child * splits + int(along) % splits
            above, level = 1 + (groups[above] - 1) * len(offsets) + child, level + 1
        queue[level, 0] = group
        for up in range(level, -1, -1):
            _summarize(heights, tilts, groups, peaks, sizes, centre, len(offsets), int(queue[up, 0]), up + 1)
        _narrow(heights, tilts, groups, peaks, sizes, centre, offsets, queue, work, scalars, point, apexes)
    if scalars[_CROSSED_LOWER] > scalars[_CROSSED_UPPER]:
        return INVERTED
    scalars[_WIDEST] = _propose(heights, tilts, groups, peaks, sizes, centre, offsets, work, point)
    return CONVERGED if scalars[_WIDEST] < 1e-5 * max(abs(least), abs(most)) else GO_ON
