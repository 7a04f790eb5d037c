"""Re-check a cell certificate from the stored graph and planes, with no solver and no iteration.

In every cell, at every state of it:

- the upper plane and cap are each at least the reward plus the successor's discounted upper bound, for every action;
- the lower plane and cap are each at most the reward plus the successor's discounted lower bound, under the policy;
- if the cell is safe, the policy's successor is not clipped and lies in a safe cell.

The Bellman operator is a monotone contraction, so the first gives `optimal value <= upper`, and the second gives
`lower <= the policy's return`.
"""

import math
from typing import NamedTuple

import numpy as np

from intervalq.controllers.cells.backup import Scratch, back_up, scratch
from intervalq.controllers.cells.grid import Grid, Layout
from intervalq.models.arrays import Flags, Floats, Integers
from intervalq.models.kernels import in_place
from intervalq.models.nonlinear.enclosure import Forms

_CHUNK_BOXES = 100_000
_ROUNDING = 2.0**-43  # 1,024 times the error of one operation; a backup's longest chain has under 200.


class Tables(NamedTuple):
    """What a certificate holds for each cell."""

    lower: Floats
    upper: Floats
    policy: Integers
    safe: Flags


class Findings(NamedTuple):
    """For each cell: by how much each plane may violate its inequality, and whether the safe set leaks there.

    The violations include `rounding`, and are infinite where the dynamics could not be enclosed.
    """

    lower: Floats
    upper: Floats
    leaks: Flags
    rounding: float


class _Chunk(NamedTuple):
    """The enclosures of the cells from `first` on, and whether each is tight enough to use."""

    first: int
    forms: Forms
    bounded: Flags


class _Setting(NamedTuple):
    """What every backup on a grid needs: the cells' half widths, each option's piece and place, and the discount."""

    layout: Layout
    radii: Floats
    pieces: Integers
    places: Floats
    discount: float


class _Tally(NamedTuple):
    """What the kernel finds. `largest` bounds the size of each next state and of the reward."""

    lower: Floats
    upper: Floats
    leaks: Flags
    largest: Floats


def check(grid: Grid, tables: Tables) -> Findings:
    """Evaluate every inequality. The arrays must be finite, and of the shapes that the grid implies."""
    model, cells = grid.model, len(tables.policy)
    tally = _Tally(np.full(cells, np.inf), np.full(cells, np.inf), np.zeros(cells, bool), np.zeros(len(grid.shape) + 1))
    _, pieces, places = grid.options
    setting, work = _Setting(grid.layout, grid.boxes[1], pieces, places, model.discount), scratch(grid.layout)
    size = max(_CHUNK_BOXES // grid.pieces ** len(model.actions), 1)
    for first in range(0, cells, size):
        forms = grid.forms(slice(first, first + size))
        _check(setting, _Chunk(first, forms, grid.bounded(forms)), tables, work, tally)
    rounding = rounding_allowance(grid, tables, tally.largest)
    return Findings(tally.lower + rounding, tally.upper + rounding, tally.leaks, rounding)


def rounding_allowance(grid: Grid, tables: Tables, outputs: Floats) -> float:
    """A bound on the rounding error of one backup, given bounds on the size of each next state and the reward."""
    states = grid.model.states
    planes = np.maximum(np.abs(tables.lower).max(axis=0), np.abs(tables.upper).max(axis=0))
    reach = outputs[:-1] + np.abs(states.low) + np.abs(states.high)
    # Four times the largest term: where this does not overflow, neither did any sum inside the backup.
    return _ROUNDING * float(4 * (planes[0] + planes[1:-1] @ reach + planes[-1] + outputs[-1]))


@in_place(inline="always")
def violation(plane: Floats, planes: Floats, radii: Floats, cell: int, sign: float) -> tuple[float, float]:
    """The most by which a backed-up `plane` passes the stored one anywhere in the cell, and the same for its cap."""
    worst = sign * (plane[0] - planes[cell, 0])
    for axis in range(radii.shape[1]):
        worst += abs(plane[1 + axis] - planes[cell, 1 + axis] * radii[cell, axis])
    cap = sign * (plane[radii.shape[1] + 1] - planes[cell, radii.shape[1] + 1])
    return (math.inf, math.inf) if math.isnan(worst + cap) else (worst, cap)


@in_place
def _check(setting: _Setting, chunk: _Chunk, tables: Tables, work: Scratch, tally: _Tally) -> None:
    layout, radii, pieces, places, discount = setting
    first, forms, bounded = chunk
    lower, upper, policy, safe = tables
    whole, anywhere = np.int64(-1), np.bool_(False)  # Literals would make numba compile `back_up` once more.
    for row in range(len(forms)):
        if not bounded[row]:
            continue
        cell, worst = first + row, -math.inf
        for piece in range(forms.shape[1]):
            back_up(layout, forms, row, piece, places, whole, discount, upper, safe, anywhere, work)
            worst = max(worst, max(violation(work.plane, upper, radii, cell, 1.0)))
            for j in range(forms.shape[2]):
                size = 0.0
                for term in range(forms.shape[3]):
                    size += abs(forms[row, piece, j, term])
                tally.largest[j] = max(tally.largest[j], size)
        tally.upper[cell] = worst
        option = policy[cell]
        if not back_up(layout, forms, row, pieces[option], places, option, discount, lower, safe, safe[cell], work):
            tally.leaks[cell] = True
            back_up(layout, forms, row, pieces[option], places, option, discount, lower, safe, anywhere, work)
        tally.lower[cell] = max(violation(work.plane, lower, radii, cell, -1.0))
