"""Enclose a graph's outputs over boxes, with outward rounding.

Over a box, each node has an affine form `centre + sum(coefficient[i] * t[i]) +- remainder`, where `t[i]` runs from
-1 to 1 across input `i`. The remainder shrinks with the square of the box, whereas an interval shrinks only in
proportion to it. Each node also keeps an interval, which is the tighter of the two on large boxes.

Every operation adds a bound on its own rounding error to the remainder, and moves the interval's ends outward. The
bound assumes that the platform's exp, log, sin, cos, tanh and atan are good to 8 units in the last place.
"""

import math

import numpy as np
from numpy.typing import NDArray

from intervalq.models.arrays import Flags, Floats, Integers
from intervalq.models.kernels import kernel
from intervalq.models.nonlinear.graph import Graph, Op, apply

Forms = NDArray[np.float32]

_ROUNDING = 2.0**-46  # 128 times the error of one operation; a node takes fewer than 40 on up to 8 inputs.
_SINGLE_ROUNDING = 2.0**-22  # Storing a form in single precision errs by a quarter of this.
_UNDERFLOW = 1e-37


def enclose(graph: Graph, states: Floats, state_radii: Floats, actions: Floats, action_radii: Floats) -> Forms:
    """Affine forms over every pair of a state box and an action box, each given by its centre and its radii.

    The axes of the result are state box, action box, output and term. The terms are the centre, one coefficient for
    each input, and the remainder. A form is not finite where the output may be undefined or unbounded.
    """
    varies = np.arange(len(graph.nodes)) >= states.shape[1]
    for node, (op, a, b, _) in enumerate(graph.nodes.tolist()[graph.inputs :], graph.inputs):
        varies[node] = op != Op.CONSTANT and (varies[a] or (op <= Op.MULTIPLY and varies[b]))
    forms = np.empty((len(states), len(actions), len(graph.outputs), graph.inputs + 2), np.float32)
    _enclose(graph.nodes, graph.constants, graph.outputs, varies, states, state_radii, actions, action_radii, forms)
    return forms


def node_ranges(graph: Graph, centre: Floats, radii: Floats) -> Floats:
    """The least and the greatest value of each node over one box of inputs."""
    work = np.zeros((len(graph.nodes), graph.inputs + 4))
    _start(work, 0, centre[None], radii[None], 0)
    _propagate(graph.nodes, graph.constants, np.ones(len(work), bool), True, work)
    return work[:, -2:]


@kernel
def curvature(op: int, a: float, b: float, at_a: float, at_b: float) -> tuple[float, float]:
    """Bounds on a smooth operation's second derivative over `[a, b]`, given its values at the ends."""
    if op == Op.SQUARE:
        return 2.0, 2.0
    if op == Op.EXP:
        return 0.0, at_b
    if op == Op.RECIPROCAL:
        return (0.0, 2.0 * at_a * at_a * at_a) if a > 0.0 else (2.0 * at_b * at_b * at_b, 0.0)
    if op == Op.SQRT:
        return -0.25 / abs(a * at_a), 0.0
    if op == Op.LOG:
        return -1.0 / (a * a), 0.0
    if op == Op.SIN or op == Op.COS:
        sag = (b - a) * (b - a) / 8.0
        return -min(max(at_a, at_b) + sag, 1.0), -max(min(at_a, at_b) - sag, -1.0)
    nearest = max(a, -b, 0.0)
    if op == Op.TANH:
        slope = 1.0 / math.cosh(nearest) ** 2
        return -2.0 * max(at_b, 0.0) * slope, -2.0 * min(at_a, 0.0) * slope
    fall = 2.0 / (1.0 + nearest * nearest) ** 2
    return -max(b, 0.0) * fall, -min(a, 0.0) * fall


@kernel
def _linearize(
    op: int, a: float, b: float, constants: Floats, start: int, size: int
) -> tuple[float, float, float, float, float]:
    """`(slope, level, error, low, high)`: on `[a, b]`, f(x) is `level + slope (x - a) +- error`, and in [low, high]."""
    if not (math.isfinite(a) and math.isfinite(b)) or (op == Op.RECIPROCAL and a <= 0.0 <= b):
        return math.nan, math.nan, math.nan, math.nan, math.nan
    at_a, at_b = apply(op, a, constants, start, size), apply(op, b, constants, start, size)
    if not math.isfinite(at_a + at_b):
        return math.nan, math.nan, math.nan, math.nan, math.nan
    low, high = min(at_a, at_b), max(at_a, at_b)
    slope = (at_b - at_a) / (b - a) if b > a else 0.0
    below = above = table_error = 0.0  # How far the function strays from its chord.
    if op == Op.TABLE:
        for k in range(start, start + size):
            value = constants[k + size]
            table_error = max(table_error, _ROUNDING * abs(value))
            if a < constants[k] < b:
                off = value - at_a - slope * (constants[k] - a)
                below, above, low, high = min(below, off), max(above, off), min(low, value), max(high, value)
    elif op == Op.ABS:
        if a < 0.0 < b:
            below, low = slope * a - at_a, 0.0
    else:
        least, most = curvature(op, a, b, at_a, at_b)
        sag = (b - a) * (b - a) / 8.0
        below, above = -max(most, 0.0) * sag, -min(least, 0.0) * sag
        if op == Op.SIN or op == Op.COS:
            low, high = -most - _ROUNDING, -least + _ROUNDING
        elif op == Op.SQUARE and a < 0.0 < b:
            low = 0.0
    low, high = low - table_error, high + table_error
    rounding = table_error + _ROUNDING * (abs(low) + abs(high))
    if above - below < high - low:
        return slope, at_a + 0.5 * (above + below), 0.5 * (above - below) + rounding, low, high
    return 0.0, 0.5 * (low + high), 0.5 * (high - low) + rounding, low, high


@kernel
def _start(work: Floats, first: int, centres: Floats, radii: Floats, row: int) -> None:
    for i in range(centres.shape[1]):
        node, centre, radius = first + i, centres[row, i], radii[row, i]
        work[node, 0], work[node, 1 + node] = centre, radius
        low, high = centre - radius, centre + radius
        work[node, -2], work[node, -1] = low - _ROUNDING * abs(low), high + _ROUNDING * abs(high)


@kernel
def _propagate(nodes: Integers, constants: Floats, varies: Flags, everything: bool, work: Floats) -> None:
    """Fill each node's row of `work`: its centre, coefficients, remainder, and the two ends of its interval."""
    rest = work.shape[1] - 3
    lo, hi = rest + 1, rest + 2
    for node in range(rest - 1, len(nodes)):
        if not (everything or varies[node]):
            continue
        op, a, b = nodes[node, 0], nodes[node, 1], nodes[node, 2]
        if op == Op.CONSTANT:
            work[node, 0] = work[node, lo] = work[node, hi] = constants[b]
            continue
        # Each operation is `centre + of_a * (a - its centre) + of_b * (b - its centre) +- error`.
        if op == Op.ADD:
            centre, of_a, of_b, error = work[a, 0] + work[b, 0], 1.0, 1.0, 0.0
            low, high = work[a, lo] + work[b, lo], work[a, hi] + work[b, hi]
        elif op == Op.SUBTRACT:
            centre, of_a, of_b, error = work[a, 0] - work[b, 0], 1.0, -1.0, 0.0
            low, high = work[a, lo] - work[b, hi], work[a, hi] - work[b, lo]
        elif op == Op.MULTIPLY:
            centre, of_a, of_b = work[a, 0] * work[b, 0], work[b, 0], work[a, 0]
            error = max(work[a, hi] - of_b, of_b - work[a, lo]) * max(work[b, hi] - of_a, of_a - work[b, lo])
            p, q = work[a, lo] * work[b, lo], work[a, lo] * work[b, hi]
            r, s = work[a, hi] * work[b, lo], work[a, hi] * work[b, hi]
            low, high = min(p, q, r, s), max(p, q, r, s)
        else:
            of_a, level, error, low, high = _linearize(op, work[a, lo], work[a, hi], constants, b, nodes[node, 3])
            shift = of_a * (work[a, 0] - work[a, lo])
            centre, of_b, b = level + shift, 0.0, a
            error += _ROUNDING * abs(shift)
        spread = gross = 0.0
        for term in range(1, rest):
            from_a, from_b = of_a * work[a, term], of_b * work[b, term]
            work[node, term] = from_a + from_b
            spread += abs(from_a + from_b)
            gross += abs(from_a) + abs(from_b)
        error += abs(of_a) * work[a, rest] + abs(of_b) * work[b, rest]
        error += _ROUNDING * (abs(centre) + gross + error) + 1e-100
        spread = (spread + error) * (1.0 + _ROUNDING)
        low, high = max(low, centre - spread), min(high, centre + spread)
        if not math.isfinite(centre + spread):  # min and max can drop a NaN, so spread it by hand.
            centre = error = low = high = math.nan
        work[node, 0], work[node, rest] = centre, error
        work[node, lo], work[node, hi] = low - _ROUNDING * abs(low), high + _ROUNDING * abs(high)


@kernel
def _enclose(
    nodes: Integers,
    constants: Floats,
    outputs: Integers,
    varies: Flags,
    states: Floats,
    state_radii: Floats,
    actions: Floats,
    action_radii: Floats,
    forms: Forms,
) -> None:
    rest = forms.shape[3] - 1
    work = np.zeros((len(nodes), rest + 3))
    for box in range(len(states)):
        _start(work, np.int64(0), states, state_radii, box)
        for piece in range(len(actions)):
            _start(work, states.shape[1], actions, action_radii, piece)
            _propagate(nodes, constants, varies, piece == 0, work)
            for j in range(len(outputs)):
                size = work[outputs[j], rest]
                for term in range(rest):
                    forms[box, piece, j, term] = work[outputs[j], term]
                    size += abs(work[outputs[j], term])
                forms[box, piece, j, rest] = work[outputs[j], rest] + _SINGLE_ROUNDING * size + _UNDERFLOW
