"""Cells of uneven size over the states, and equal pieces over the actions."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from intervalq.models.arrays import Flags, Floats, Integers
from intervalq.models.nonlinear.enclosure import Forms, enclose
from intervalq.models.nonlinear.problems import KnownModel

_HINTS = 2048


class Layout(NamedTuple):
    """A grid as the kernels read it. `shape` is a tuple so that their loops over the states are unrolled."""

    shape: tuple[int, ...]
    edges: Floats
    hints: Integers
    periodic: Flags


def _centres_and_radii(edges: Floats) -> tuple[Floats, Floats]:
    centres = 0.5 * (edges[:-1] + edges[1:])
    return centres, np.nextafter(np.maximum(edges[1:] - centres, centres - edges[:-1]), np.inf)


def lattice(axes: list[Floats]) -> Floats:
    """Every combination of one value from each axis, in rows, with the last axis running fastest."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


@dataclass(frozen=True, eq=False)
class Grid:
    """A model's states cut at `edges`, and each of its actions cut into `pieces` equal parts.

    The upper bound ranges over whole pieces. The policy chooses among *options*: the pieces' ends and middles.
    """

    model: KnownModel
    edges: tuple[Floats, ...]
    pieces: int

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self.edges)

    @cached_property
    def boxes(self) -> tuple[Floats, Floats]:
        """The centre and the radii of each cell."""
        centres, radii = zip(*map(_centres_and_radii, self.edges), strict=True)
        return lattice(list(centres)), lattice(list(radii))

    @cached_property
    def shares(self) -> Floats:
        """Each cell's share of the box's volume."""
        return np.prod(2 * self.boxes[1] / (self.model.states.high - self.model.states.low), axis=1)

    @cached_property
    def _action_boxes(self) -> tuple[Floats, Floats]:
        cuts = np.linspace(self.model.actions.low, self.model.actions.high, self.pieces + 1)
        centres, radii = _centres_and_radii(cuts)
        return lattice(list(centres.T)), lattice(list(radii.T))

    @cached_property
    def options(self) -> tuple[Floats, Integers, Floats]:
        """Each option's action, the piece that holds it, and its place in that piece, from -1 to 1."""
        actions = self.model.actions
        steps = lattice([np.arange(2.0 * self.pieces + 1)] * len(actions))
        along = np.minimum(steps // 2, self.pieces - 1).astype(np.int64)
        piece = np.asarray(np.ravel_multi_index(tuple(along.T), (self.pieces,) * len(actions)))
        centres, radii = (array[piece] for array in self._action_boxes)
        values = np.clip(centres + (steps - 2 * along - 1) * radii, actions.low, actions.high)
        return values, piece, (values - centres) / radii

    @cached_property
    def layout(self) -> Layout:
        padded = np.zeros((len(self.shape), max(self.shape) + 1))
        hints = np.empty((len(self.shape), _HINTS), np.int64)
        for axis, edges in enumerate(self.edges):
            padded[axis, : len(edges)] = edges
            hints[axis] = np.searchsorted(edges[1:-1], np.linspace(edges[0], edges[-1], _HINTS, endpoint=False))
        return Layout(self.shape, padded, hints, self.model.states.periodic)

    def locate(self, states: Floats) -> Integers:
        """The cell of each state. The states must be in the box."""
        along = [np.searchsorted(edges[1:-1], x, side="right") for edges, x in zip(self.edges, states.T, strict=True)]
        return np.asarray(np.ravel_multi_index(tuple(along), self.shape))

    def forms(self, cells: slice = slice(None)) -> Forms:
        """Enclosures of the next state and the reward, for the given cells and every piece."""
        centres, radii = self.boxes
        return enclose(self.model.graph, centres[cells], radii[cells], *self._action_boxes)

    def bounded(self, forms: Forms) -> Flags:
        """For each cell, whether its enclosures are finite and span less than a turn of any periodic state."""
        states = self.model.states
        fits = np.isfinite(forms.reshape(len(forms), -1).sum(axis=1))
        for axis in np.flatnonzero(states.periodic):
            period = states.high[axis] - states.low[axis]
            fits &= (np.abs(forms[:, :, axis, 1:]).sum(axis=2) < 0.49 * period).all(axis=1)
        return fits
