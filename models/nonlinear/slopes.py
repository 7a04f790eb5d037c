"""Derive bounds on the slopes of Q*, and on the rewards, from a known model."""

from collections.abc import Callable

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.nonlinear.enclosure import node_ranges
from intervalq.models.nonlinear.graph import Graph, Op
from intervalq.models.nonlinear.problems import KnownModel

_REGIONS = 400
_OUTWARD = 1 + 1e-9

# The derivative of each smooth operation, and the places other than an interval's ends where it may be extreme.
_DERIVATIVES: dict[Op, tuple[Callable[[Floats], Floats], float, float | None]] = {
    Op.RECIPROCAL: (lambda x: -1 / x**2, 0.0, None),
    Op.SQUARE: (lambda x: 2 * x, 0.0, None),
    Op.SQRT: (lambda x: 0.5 / np.sqrt(x), 0.0, None),
    Op.EXP: (np.exp, 0.0, None),
    Op.LOG: (lambda x: 1 / x, 0.0, None),
    Op.SIN: (np.cos, 0.0, np.pi),
    Op.COS: (lambda x: -np.sin(x), np.pi / 2, np.pi),
    Op.TANH: (lambda x: 1 / np.cosh(x) ** 2, 0.0, None),
    Op.ARCTAN: (lambda x: 1 / (1 + x**2), 0.0, None),
    Op.ABS: (lambda x: np.where(x < 0, -1.0, 1.0), 0.0, None),
}


def _survey(model: KnownModel) -> tuple[int, Floats]:
    """The regions along each state, and the range of each node in each region over all actions: [node, end, region]."""
    n, box = len(model.states), model.states + model.actions
    count = max(int(_REGIONS ** (1 / n)), 1)
    radii = (box.high - box.low) / 2 / ([count] * n + [1] * len(model.actions))
    places = np.indices([count] * n + [1] * len(model.actions)).reshape(len(box), -1).T
    ranges = [node_ranges(model.graph, box.low + (2 * place + 1) * radii, radii * _OUTWARD) for place in places]
    return count, np.stack(ranges, axis=-1)


def reward_range(model: KnownModel) -> tuple[float, float]:
    """Bounds on the reward over the whole box."""
    rewards = _survey(model)[1][model.graph.outputs[-1]]
    if not np.isfinite(rewards).all():
        raise InputError(f"{model.name}: the reward may be undefined or unbounded in the box. Narrow the box.")
    return float(rewards.min()), float(rewards.max() + 1e-12 * (1 + np.abs(rewards).max()))


def _times(factor: Floats, derivative: Floats) -> Floats:
    """The interval product of [end, region] and [end, region, input]."""
    products = factor[:, None, :, None] * derivative[None]
    return np.stack([products.min(axis=(0, 1)), products.max(axis=(0, 1))])


def _own_slope(graph: Graph, node: int, ends: Floats) -> Floats:
    """The range of a one-operand node's derivative, where its operand lies between `ends`."""
    op, _, start, size = graph.nodes[node]
    if op == Op.TABLE:
        knots, values = graph.constants[start : start + 2 * size].reshape(2, size)
        slopes = np.concatenate([[0], np.diff(values) / np.diff(knots), [0]])[:, None]
        met = (np.append(knots, np.inf)[:, None] >= ends[0]) & (np.append(-np.inf, knots)[:, None] <= ends[1])
        return np.stack([np.where(met, slopes, np.inf).min(axis=0), np.where(met, slopes, -np.inf).max(axis=0)])
    derivative, extreme, period = _DERIVATIVES[Op(op)]
    first = extreme + period * np.ceil((ends[0] - extreme) / period) if period else np.full_like(ends[0], extreme)
    slopes = derivative(np.vstack([ends, np.clip([first, first + (period or 0)], *ends)]))
    return np.stack([slopes.min(axis=0), slopes.max(axis=0)])


def _jacobians(graph: Graph, ranges: Floats) -> Floats:
    """Bounds on the size of each output's derivative by each input: [region, output, input]."""
    zero = np.zeros((2, ranges.shape[2], graph.inputs))
    slopes = [zero + unit for unit in np.eye(graph.inputs)]
    for node, (op, a, b, _) in enumerate(graph.nodes.tolist()[graph.inputs :], graph.inputs):
        if op == Op.CONSTANT:
            slopes.append(zero)
        elif op in (Op.ADD, Op.SUBTRACT):
            slopes.append(slopes[a] + slopes[b] if op == Op.ADD else slopes[a] - slopes[b][::-1])
        elif op == Op.MULTIPLY:
            slopes.append(_times(ranges[a], slopes[b]) + _times(ranges[b], slopes[a]))
        else:
            slopes.append(_times(_own_slope(graph, node, ranges[a]), slopes[a]))
    return np.stack([np.abs(slopes[node]).max(axis=0) for node in graph.outputs], axis=1) * _OUTWARD


def derive_slopes(model: KnownModel) -> Floats | None:
    """Sound slopes for each region of the states, or None where the argument does not go through.

    With `J` bounding the dynamics' Jacobian and `L` the reward's gradient, slopes `b` are sound if
    `b >= L + discount J' b`. Such slopes exist only if the discount times `J`'s spectral radius is below 1. The
    solution for the whole box is then lowered region by region, where the reward or the dynamics are gentler or
    every successor is clipped. A periodic state is refused, since the graph need not be continuous where it wraps.
    """
    states, n, discount = model.states, len(model.states), model.discount
    count, ranges = _survey(model)
    with np.errstate(all="ignore"):
        jacobians = _jacobians(model.graph, ranges)
    if states.periodic.any() or not (np.isfinite(jacobians).all() and np.isfinite(ranges).all()):
        return None
    steepest = jacobians.max(axis=0)
    if discount * np.abs(np.linalg.eigvals(steepest[:n, :n])).max() > 1 - 1e-6:
        return None
    of_value = np.linalg.solve(np.eye(n) - discount * steepest[:n, :n].T, steepest[n, :n]) * _OUTWARD
    slopes = np.tile(steepest[n] + discount * of_value @ steepest[:n], (len(jacobians), 1))

    reached = (ranges[model.graph.outputs[:n]].T - states.low) / (states.high - states.low) * count
    unclipped = (reached[:, 1] > 0) & (reached[:, 0] < count)
    spans = np.clip(reached + np.array([[-1e-9], [1e-9]]), 0, count - 1).astype(int)
    windows = [tuple(map(slice, first, last + 1)) for first, last in spans]
    for _ in range(6):
        grid = slopes[:, :n].reshape(*[count] * n, n)
        ahead = np.array([grid[window].max(axis=tuple(range(n))) for window in windows]) * unclipped
        slopes = np.minimum(slopes, jacobians[:, n] + discount * np.einsum("rj,rji->ri", ahead, jacobians[:, :n]))
    return slopes.reshape(*[count] * n, -1)
