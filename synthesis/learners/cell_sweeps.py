"""The inner loops of the cell learner. They only propose: the checker decides what is certified."""

import math

import numpy as np

from intervalq.controllers.cells.backup import Scratch, all_safe, back_up, cover
from intervalq.controllers.cells.checker import Tables, violation
from intervalq.controllers.cells.grid import Layout
from intervalq.models.arrays import Flags, Floats, Integers
from intervalq.models.kernels import in_place, kernel
from intervalq.models.nonlinear.enclosure import Forms


@in_place
def shrink_safe_set(
    layout: Layout, forms: Forms, pieces: Integers, places: Floats, policy: Integers, safe: Flags, work: Scratch
) -> None:
    """Drop cells from the safe set until each one that is left has an option that stays in it, and take that option."""
    changed = True
    while changed:
        changed = False
        for cell in range(len(safe)):
            if not safe[cell]:
                continue
            stays = False
            for turn in range(len(pieces)):
                option = (policy[cell] + turn) % len(pieces)
                stays = cover(layout, forms, cell, pieces[option], places, option, work) and all_safe(
                    layout, safe, work
                )
                if stays:
                    policy[cell] = option
                    break
            if not stays:
                safe[cell], changed = False, True


@in_place
def estimate(
    layout: Layout,
    forms: Forms,
    pieces: Integers,
    places: Floats,
    discount: float,
    values: Floats,
    choices: Integers,
    work: Scratch,
    order: Integers,
    search: bool,
) -> None:
    """One sweep of plain value iteration at the cells' centres, with multilinear interpolation between them."""
    shape, edges, hints, periodic = layout
    n, neighbours, weights = len(shape), work.offsets, work.slope
    for cell in order:
        best = -math.inf
        first, end = (0, len(pieces)) if search else (choices[cell], choices[cell] + 1)
        for option in range(first, end):
            piece, stride = pieces[option], 1
            for j in range(n + 1):
                work.plane[j] = forms[cell, piece, j, 0]
                for k in range(places.shape[1]):
                    work.plane[j] += forms[cell, piece, j, 1 + n + k] * places[option, k]
            for axis in range(n - 1, -1, -1):
                size, x = shape[axis], work.plane[axis]
                low, high = edges[axis, 0], edges[axis, size]
                if periodic[axis]:
                    x -= (high - low) * np.floor((x - low) / (high - low))
                x = min(max(x, low), high)
                k = hints[axis, min(int((x - low) / (high - low) * hints.shape[1]), hints.shape[1] - 1)]
                while k < size - 1 and edges[axis, k + 1] <= x:
                    k += 1
                off = x - 0.5 * (edges[axis, k] + edges[axis, k + 1])
                other = k + 1 if off > 0.0 else k - 1
                if other < 0 or other == size:
                    other = (size - 1 - k) if periodic[axis] else k
                gap = edges[axis, k + 1] - edges[axis, k] + edges[axis, other + 1] - edges[axis, other]
                neighbours[axis, 0], neighbours[axis, 1], weights[axis] = k * stride, other * stride, 2 * abs(off) / gap
                stride *= size
            value = work.plane[n]
            for corner in range(1 << n):
                index, weight = 0, discount
                for axis in range(n):
                    far = (corner >> axis) & 1
                    index += neighbours[axis, far]
                    weight *= weights[axis] if far else 1.0 - weights[axis]
                value += weight * values[index]
            if value > best:
                best, choices[cell] = value, option
        values[cell] = best


@kernel(inline="always")
def _move(excess: float, slack: float) -> float:
    return excess if slack == 0.0 else excess + slack if excess > 0.0 else 0.0


@in_place
def sweep(
    layout: Layout,
    forms: Forms,
    radii: Floats,
    pieces: Integers,
    places: Floats,
    discount: float,
    tables: Tables,
    shortfalls: Forms,
    found: Floats,
    work: Scratch,
    order: Integers,
    reach: float,
    span: int,
    slack: float,
    changes: Floats,
) -> None:
    """Back up the heights and caps of each cell in `order`, in place, and record how far they moved.

    `shortfalls` remembers how far each piece was from deciding the upper bound, and a piece is tried only if that is
    within `reach` times the cell's width. The policy tries the options within `span` of its own, and the two ends.
    With `slack`, a bound moves only outward, and by that much more than it must, so that the moves die out.
    """
    lower, upper, policy, safe = tables
    whole, anywhere, cap = np.int64(-1), np.bool_(False), len(layout.shape) + 1
    for cell in order:
        most = most_cap = -math.inf
        near = reach * (abs(min(upper[cell, 0], upper[cell, cap]) - max(lower[cell, 0], lower[cell, cap])) + 1e-30)
        for piece in range(forms.shape[1]):
            if min(shortfalls[cell, piece, 0], shortfalls[cell, piece, 1]) <= near:
                back_up(layout, forms, cell, piece, places, whole, discount, upper, safe, anywhere, work)
                excess, cap_excess = violation(work.plane, upper, radii, cell, 1.0)
                most, most_cap = max(most, excess), max(most_cap, cap_excess)
                found[piece, 0], found[piece, 1] = excess, cap_excess
        for piece in range(forms.shape[1]):
            if min(shortfalls[cell, piece, 0], shortfalls[cell, piece, 1]) <= near:
                shortfalls[cell, piece, 0] = most - found[piece, 0]
                shortfalls[cell, piece, 1] = most_cap - found[piece, 1]
        most, most_cap = _move(most, slack), _move(most_cap, slack)
        upper[cell, 0] += most
        upper[cell, cap] += most_cap

        best, least, least_cap = -math.inf, 0.0, 0.0
        own, guarded = policy[cell], safe[cell] and span > 0
        for option in range(0 if span else own, len(pieces) if span else own + 1):
            if abs(option - own) > span and 0 < option < len(pieces) - 1:
                continue
            if back_up(layout, forms, cell, pieces[option], places, option, discount, lower, safe, guarded, work):
                excess, cap_excess = violation(work.plane, lower, radii, cell, -1.0)
                merit = max(lower[cell, 0] - excess, lower[cell, cap] - cap_excess)
                if merit > best:
                    best, least, least_cap, policy[cell] = merit, excess, cap_excess, option
        least, least_cap = _move(least, slack), _move(least_cap, slack)
        lower[cell, 0] -= least
        lower[cell, cap] -= least_cap
        changes[cell] = max(abs(least), abs(least_cap), abs(most), abs(most_cap))
