"""Bijl's tree of varying blocks, each with a linear lower and upper bound.

Block 0 is the whole box. A split block's children are one *group* of consecutive blocks. Side 0 of a block bounds
-Q from above and side 1 bounds Q from above, so that one rule serves both. A side is a height at the block's centre,
and for each axis a tilt in 127ths of that axis's slope bound: a million updates make ten million blocks.
"""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from intervalq.controllers.sloped.base import Premises, SlopedController
from intervalq.models.arrays import Floats
from intervalq.models.nonlinear.kernels import IN_PLACE

Singles = NDArray[np.float32]
Tilts = NDArray[np.int8]
Groups = NDArray[np.int32]

FULL_TILT = 127
MAX_DEPTH = 24
MAX_CHILDREN = 6561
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
        _answer(self.heights, self.tilts, self.groups, self.peaks, sizes, offsets, stack, points, answers)
        return answers

    def _maxima(self, states: Floats) -> Floats:
        return self._bounds(states)  # The search maximizes over whichever axes a point leaves out.


def new_stack(offsets: Floats) -> Floats:
    """Working memory for `maximize`."""
    return np.empty(((MAX_DEPTH + 1) * len(offsets) + 1, 2 + offsets.shape[1]))


@njit(**IN_PLACE)
def maximize(
    heights: Singles,
    tilts: Tilts,
    groups: Groups,
    peaks: Singles,
    sizes: Floats,
    offsets: Floats,
    stack: Floats,
    points: Floats,
    row: int,
    fixed: int,
    of_upper: float,
) -> float:
    """Branch and bound for the greatest `(1 - of_upper) lower + of_upper upper`, with a point's first axes fixed.

    The best point is left in the last row of `stack`.
    """
    axes, splits, of_lower = sizes.shape[1], int(offsets[-1, 0]) + 1, 1.0 - of_upper
    best, top, free = -math.inf, 1, splits ** (axes - fixed)
    stack[0, 0] = stack[0, 1] = 0.0
    for axis in range(axes):
        stack[0, 2 + axis] = stack[-1, 2 + axis] = sizes[0, axis]
    while top:
        top -= 1
        block, depth = int(stack[top, 0]), int(stack[top, 1])
        group = groups[block]
        if group == 0:
            value = of_upper * heights[block, 1] - of_lower * heights[block, 0]
            for axis in range(axes):
                slope = (of_upper * tilts[block, 1, axis] - of_lower * tilts[block, 0, axis]) * sizes[1, axis]
                if axis < fixed:
                    value += slope * (points[row, axis] - stack[top, 2 + axis])
                elif of_upper != 0.5:  # A policy keeps to the centres: tilts come from the slope bounds, not from Q.
                    value += abs(slope) * sizes[2 + depth, axis]
                    stack[top, 2 + axis] += np.sign(slope) * sizes[2 + depth, axis]
            if value > best:
                best = value
                for axis in range(axes):
                    stack[-1, 2 + axis] = stack[top, 2 + axis]
        elif of_lower * peaks[group, LOWER] + of_upper * peaks[group, UPPER] > best:
            first = 0
            for axis in range(fixed):
                along = (points[row, axis] - stack[top, 2 + axis]) / sizes[3 + depth, axis]
                first = first * splits + min(max(int(0.5 * (along + splits)), 0), splits - 1)
            for k in range(free - 1, -1, -1):  # The parent's row is overwritten last.
                child = first * free + k
                for axis in range(axes):
                    stack[top + k, 2 + axis] = stack[top, 2 + axis] + offsets[child, axis] * sizes[3 + depth, axis]
                stack[top + k, 0], stack[top + k, 1] = 1 + (group - 1) * len(offsets) + child, depth + 1
            top += free
    return best


@njit(**IN_PLACE)
def _answer(
    heights: Singles,
    tilts: Tilts,
    groups: Groups,
    peaks: Singles,
    sizes: Floats,
    offsets: Floats,
    stack: Floats,
    points: Floats,
    answers: Floats,
) -> None:
    fixed = points.shape[1]
    for row in range(len(points)):
        for k, of_upper in enumerate((0.0, 1.0, 0.5)):
            value = maximize(heights, tilts, groups, peaks, sizes, offsets, stack, points, row, fixed, of_upper)
            if k < 2:
                answers[row, k] = value
        for axis in range(fixed, sizes.shape[1]):
            answers[row, 2 + axis - fixed] = stack[-1, 2 + axis]
