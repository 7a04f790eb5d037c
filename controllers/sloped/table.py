"""Bounds on Q at the centres of equal cells, which the slopes spread over the rest of each cell."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import NDArray

from intervalq.controllers.sloped.base import Premises, SlopedController
from intervalq.models.arrays import Floats, Integers
from intervalq.models.nonlinear.problems import Box

Singles = NDArray[np.float32]


def centres(box: Box, shape: tuple[int, ...]) -> Floats:
    """The centre of each cell, with the last axis running fastest."""
    return box.low + (np.indices(shape).reshape(len(shape), -1).T + 0.5) * ((box.high - box.low) / shape)


def nearest(box: Box, shape: tuple[int, ...], points: Floats) -> tuple[Integers, Floats]:
    """The cell of each point of the box, and the point's distance from that cell's centre along each axis."""
    spacing = (box.high - box.low) / shape
    places = (points - box.low) / spacing
    along = np.minimum(places.astype(np.int64), np.array(shape) - 1)
    return np.asarray(np.ravel_multi_index(tuple(along.T), shape)), np.abs(places - along - 0.5) * spacing


def cell_slopes(premises: Premises, shape: tuple[int, ...]) -> Floats:
    """For each cell of the states, the steepest slopes of any region that it overlaps."""
    slopes = premises.slopes
    for axis, cells in enumerate(shape):
        regions = slopes.shape[axis]
        first, last = np.arange(cells) * regions // cells, (np.arange(1, cells + 1) * regions - 1) // cells
        slopes = np.maximum(np.maximum.reduceat(slopes, first, axis), slopes.take(last, axis))
    return slopes.reshape(prod(shape), -1)


@dataclass(frozen=True, eq=False)
class TableController(SlopedController):
    """`lower` and `upper` have an axis for each state and action. A finite problem's table has slopes of zero."""

    lower: Singles | Floats
    upper: Singles | Floats

    def _well_formed(self) -> bool:
        axes = self.lower.ndim == len(self.premises.box) and self.premises.slopes.ndim == len(self.premises.states) + 1
        return axes and self.lower.shape == self.upper.shape and self.lower.size > 0

    @cached_property
    def _slopes(self) -> Floats:
        return cell_slopes(self.premises, self.lower.shape[: len(self.premises.states)])

    def _bounds(self, points: Floats) -> Floats:
        cells, distances = nearest(self.premises.box, self.lower.shape, points)
        spread = (self._slopes[cells // (self.lower.size // len(self._slopes))] * distances).sum(axis=1)
        return np.column_stack([self.lower.ravel()[cells] - spread, self.upper.ravel()[cells] + spread])

    def _maxima(self, states: Floats) -> Floats:
        n, actions = len(self.premises.states), self.premises.actions
        cells, distances = nearest(self.premises.states, self.lower.shape[:n], states)
        slopes, shape = self._slopes[cells], self.lower.shape[n:]
        spread = (slopes[:, :n] * distances).sum(axis=1)
        between = slopes[:, n:] @ ((actions.high - actions.low) / shape / 2)
        lower, upper = (table.reshape(len(self._slopes), -1)[cells] for table in (self.lower, self.upper))
        greedy = centres(actions, shape)[(lower + upper).argmax(axis=1)]
        return np.column_stack([lower.max(axis=1) - spread, upper.max(axis=1) + spread + between, greedy])
