"""Bijl's tree of varying blocks, each with a linear lower and upper bound.

Block 0 is the whole box. A split block's children are one *group* of consecutive blocks. Side 0 of a block bounds
-Q from above and side 1 bounds Q from above, so that one rule serves both. A side is a height at the block's centre,
and for each axis a tilt in 127ths of that axis's slope bound: a million updates make ten million blocks. The
kernels take the box's `centre` as a tuple, so that their loops over the axes are unrolled.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from intervalq.controllers.sloped.base import Premises, SlopedController
from intervalq.models.arrays import Floats
from intervalq.models.kernels import in_place

Singles = NDArray[np.float32]
Tilts = NDArray[np.int8]
Groups = NDArray[np.int32]

FULL_TILT = 127
MAX_DEPTH = 24
MAX_CHILDREN = 6561
_WAITING = MAX_DEPTH + 3
# What a group's row of `peaks` holds: the greatest width, lower bound and upper bound, and each side's greatest height.
WIDTH, LOWER, UPPER, HEIGHT = range(4)


def geometry(premises: Premises, splits: int) -> tuple[Floats, Floats]:
    """The tree's measurements, and each child's offset from its parent's centre, in the child's radii.

    The rows of the first are the box's centre, the slope of one unit of tilt, and the radii at each depth.
    """
    box = premises.box
    radii = (box.high - box.low) / 2 / float(splits) ** np.arange(MAX_DEPTH + 2)[:, None]
    digits = np.indices((splits,) * len(box)).reshape(len(box), -1).T
    sizes = np.vstack([(box.low + box.high) / 2, premises.steepest / FULL_TILT, radii])
    return sizes, np.ascontiguousarray(2.0 * digits + 1 - splits)


@dataclass(frozen=True, eq=False)
class BlockController(SlopedController):
    """`groups[block]` numbers the block's group of children from 1, and is 0 for a leaf."""

    splits: int
    heights: Singles
    tilts: Tilts
    groups: Groups
    peaks: Singles

    def _well_formed(self) -> bool:
        axes, blocks = len(self.premises.box), len(self.groups)
        if self.splits < 2 or (children := self.splits**axes) > MAX_CHILDREN:
            return False
        shapes = self.heights.shape, self.tilts.shape, self.peaks.shape[1:], self.groups.shape
        if shapes != ((blocks, 2), (blocks, 2, axes), (5,), (1 + (len(self.peaks) - 1) * children,)):
            return False
        level = self.groups[:1]
        for _ in range(MAX_DEPTH + 1):  # The kernels index by these numbers, and their stack holds this depth.
            level = level[level != 0]
            if not len(level):
                return True
            if level.min() < 0 or level.max() >= len(self.peaks) or len(level) >= len(self.peaks):
                return False
            level = self.groups[1:].reshape(-1, children)[level - 1]
        return False

    def _bounds(self, points: Floats) -> Floats:
        sizes, offsets = geometry(self.premises, self.splits)
        answers, stack = np.empty((len(points), 2 + sizes.shape[1] - points.shape[1])), new_stack(offsets)
        _answer(
            self.heights,
            self.tilts,
            self.groups,
            self.peaks,
            sizes,
            offsets,
            tuple(sizes[0].tolist()),
            stack,
            points,
            answers,
        )
        return answers

    def _maxima(self, states: Floats) -> Floats:
        return self._bounds(states)  # The search maximizes over whichever axes a point leaves out.


def new_stack(offsets: Floats) -> Floats:
    """Working memory for `maximize`: a row for each depth, then the blocks that wait, then the greedy point."""
    return np.empty((_WAITING + (MAX_DEPTH + 1) * len(offsets) + 1, 2 + offsets.shape[1]))


@in_place
def maximize(
    heights: Singles,
    tilts: Tilts,
    groups: Groups,
    peaks: Singles,
    sizes: Floats,
    offsets: Floats,
    centre: tuple[float, ...],
    stack: Floats,
    points: Floats,
    row: int,
    fixed: int,
    greedy: bool,
) -> tuple[float, float]:
    """Branch and bound for the greatest lower and the greatest upper bound, with a point's first axes fixed.

    With `greedy`, the centre of the block with the best midpoint is left in the last row of `stack`. A policy keeps to
    the centres, because the tilts come from the slope bounds more than from Q.
    """
    axes, splits = len(centre), int(offsets[-1, 0]) + 1
    lower, upper, middle, free = -math.inf, -math.inf, -math.inf, splits ** (axes - fixed)
    # Every block of one depth that is visited has the same extent in the fixed axes. That depth's row holds the first
    # such child of a group, and the point's offsets from those blocks' centres, or in the free axes their radii.
    top, known = _WAITING + 1, 0
    stack[0, 0] = stack[_WAITING, 0] = stack[_WAITING, 1] = 0.0
    for axis in range(axes):
        stack[0, 2 + axis] = points[row, axis] - centre[axis] if axis < fixed else sizes[2, axis]
        stack[_WAITING, 2 + axis] = stack[-1, 2 + axis] = centre[axis]
    while top > _WAITING:
        top -= 1
        group, depth = int(stack[top, 0]), int(stack[top, 1])
        if group and not greedy and peaks[group, LOWER] <= lower and peaks[group, UPPER] <= upper:
            continue
        if depth > known:
            known, first = depth, 0
            for axis in range(axes):
                radius = stack[depth, 2 + axis] = sizes[2 + depth, axis]
                if axis < fixed:
                    digit = min(max(int(0.5 * (stack[depth - 1, 2 + axis] / radius + splits)), 0), splits - 1)
                    stack[depth, 2 + axis] = stack[depth - 1, 2 + axis] - (2 * digit + 1 - splits) * radius
                    first = first * splits + digit
            stack[depth, 0] = first * free
        for axis in range(axes if greedy else 0):
            stack[_WAITING - 1, 2 + axis] = stack[top, 2 + axis]
        for child in range(int(stack[depth, 0]), int(stack[depth, 0]) + (free if group else 1)):
            block = 1 + (group - 1) * len(offsets) + child if group else 0
            target = top if groups[block] else -2
            if groups[block]:
                stack[top, 0], stack[top, 1] = groups[block], depth + 1
                top += 1
            else:
                below, above, rise, fall = -np.float64(heights[block, 0]), np.float64(heights[block, 1]), 0.0, 0.0
                for axis in range(axes):
                    step = sizes[1, axis] * stack[depth, 2 + axis]
                    under, over = tilts[block, 0, axis] * step, tilts[block, 1, axis] * step
                    if axis < fixed:
                        below, above = below - under, above + over
                    else:
                        fall, rise = fall + abs(under), rise + abs(over)
                lower, upper = max(lower, below + fall), max(upper, above + rise)
                if greedy and below + above > middle:
                    middle, target = below + above, -1
            for axis in range(axes if greedy and target != -2 else 0):
                shift = offsets[child, axis] * sizes[2 + depth, axis] if group else 0.0
                stack[target, 2 + axis] = stack[_WAITING - 1, 2 + axis] + shift
    return lower, upper


@in_place
def _answer(
    heights: Singles,
    tilts: Tilts,
    groups: Groups,
    peaks: Singles,
    sizes: Floats,
    offsets: Floats,
    centre: tuple[float, ...],
    stack: Floats,
    points: Floats,
    answers: Floats,
) -> None:
    fixed = points.shape[1]
    for row in range(len(points)):
        answers[row, 0], answers[row, 1] = maximize(
            heights, tilts, groups, peaks, sizes, offsets, centre, stack, points, row, fixed, fixed < len(centre)
        )
        for axis in range(fixed, len(centre)):
            answers[row, 2 + axis - fixed] = stack[-1, 2 + axis]
