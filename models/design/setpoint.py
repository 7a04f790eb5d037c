"""The steady state that one axis aims for, given the commands and the forces that the design model leaves out."""

import math
from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats, Integers
from intervalq.models.body import Body
from intervalq.models.design.bank import AXES, Axis, Goals, Trim
from intervalq.models.design.tuning import Steering
from intervalq.models.dynamics import OUTPUTS, motion
from intervalq.models.kernels import kernel
from intervalq.models.problem import LinearProblem
from intervalq.models.wind import ALL_GUSTS, LINEAR_GUSTS

REACH = 0.9  # A set point stays within this share of each limit, and gives way on the command if it must.
_PAST, _PINNED = 1.01, 1e8  # An entry this far past its reach is pinned there, with this weight.
PATH_GOAL = Goals._fields.index("path")
# Each goal as a sum of motions, and the error in it that costs as much as a channel at its limit.
_SUMS = {"speed": {"speed": 1}, "path": {"pitch": 1, "alpha": -1}, "beta": {"beta": 1}, "bank": {"bank": 1}}
_SLACK = {"path": math.radians(0.1), "beta": math.radians(3), "bank": math.radians(0.3)}
# The same for the speed, as a share of it. Short of thrust, the speed is kept and the height is given up. But thrust
# alone can hold only the path.
_SPEED_SLACK, _SPEED_SLACK_BY_THRUST = 0.0005, 0.2


class Steady(NamedTuple):
    """An axis's steady states. A point holds its motions and its channels, as departures from the trim.

    Under a constant acceleration `offset` they are `particular @ offset + free @ t`, for any `t`. The best has
    `sums @ point` nearest to the goals numbered `outputs`, and is otherwise small by `weights`. `rows` are the motions'
    places in the rigid-body state. `lift` turns a point into the design model's state and action, and `flow` is what
    each gust adds to the motions as the air meets them. `model` is the axis's, with a column for the rolling gust.
    """

    rows: Integers
    outputs: Integers
    trim_state: Floats
    patterns: Floats
    model: Floats
    particular: Floats
    free: Floats
    sums: Floats
    weights: Floats
    low: Floats
    high: Floats
    lift: Floats
    flow: Floats


class Flying(NamedTuple):
    """An aircraft as it now is: its state, its effectors' positions, an axis's channels there, and its `change`."""

    x: Floats
    positions: Floats
    channels: Floats
    change: Floats


def steady_states(name: str, axis: Axis, trim: Trim, problem: LinearProblem) -> Steady:
    """Prepare `aim` for the axis of that name."""
    signals, m, (n, k) = AXES[name], axis.motions, problem.B.shape
    lift = np.zeros((n + k, axis.size))
    lift[np.arange(n), np.repeat(np.arange(axis.size), np.diff(axis.slots))] = 1
    lift[n:, m:] = np.diag(axis.orders > 1)
    low, high = problem.states.low[axis.slots[:-1]], problem.states.high[axis.slots[:-1]]
    size = (high - low) / 2
    scaled = axis.model[:, : axis.size] * size
    speed, cos, sin = trim.state[af.SPEED], math.cos(trim.state[af.ALPHA]), math.sin(trim.state[af.ALPHA])
    flow = np.zeros((af.MOTIONS, ALL_GUSTS))
    met = [-cos, 0, -sin], [sin / speed, 0, -cos / speed], [0, -1 / speed, 0]
    flow[[af.SPEED, af.ALPHA, af.BETA], :LINEAR_GUSTS] = met
    # Air that rolls one way gives the moments of an aircraft that rolls the other.
    by_rolling = -axis.A @ (signals.rows == af.P) * np.isin(signals.rows, [af.P, af.R])
    sums = np.zeros((len(signals.outputs), axis.size))
    sums[:, :m] = [[_SUMS[output].get(each, 0) for each in signals.motions] for output in signals.outputs]
    slack = _SLACK | {"speed": speed * (_SPEED_SLACK if (axis.orders == 1).any() else _SPEED_SLACK_BY_THRUST)}
    reluctance = 1.0 if axis.spare is None else np.where(axis.spare, _PINNED, 1.0)
    return Steady(
        rows=signals.rows,
        outputs=np.array([Goals._fields.index(output) for output in signals.outputs]),
        trim_state=np.array(trim.state),
        patterns=np.array(axis.patterns),
        model=np.column_stack([axis.model, by_rolling]),
        particular=np.ascontiguousarray(-size[:, None] * np.linalg.pinv(scaled)),
        free=np.ascontiguousarray(size[:, None] * np.linalg.svd(scaled)[2][m:].T),
        sums=sums,
        weights=np.concatenate(
            [np.zeros(m), reluctance / size[m:] ** 2, [slack[output] ** -2 for output in signals.outputs]]
        ),
        low=REACH * low,
        high=REACH * high,
        lift=lift,
        flow=flow[signals.rows],
    )


def smoothing_frames(name: str, axes: Mapping[str, Axis], airframe: Airframe, steering: Steering, dt: float) -> float:
    """The time constant of the offset that the set point of the axis of that `name` allows for."""
    used = np.abs(np.vstack([axis.patterns for axis in axes.values()])).sum(axis=0)
    jostled = not axes[name].probed and any(e.twin for e in compress(airframe.effectors, used))
    return steering.jostled_seconds / dt if jostled else steering.smoothing_frames


@kernel
def unmodelled(s: Steady, body: Body, now: Flying, gust: Floats, point: Floats, out: Floats) -> None:
    """Write to `out` the accelerations that the linear model misses at `point`, and then what it misses of each goal.

    The other axis is as it is `now`, and the effectors are moved by as much as `point` differs from its channels.
    """
    m, state, effective, rates = len(s.rows), now.x.copy(), now.positions.copy(), np.zeros(OUTPUTS)
    for i, row in enumerate(s.rows):
        state[row] = s.trim_state[row] + point[i]
    for j in range(len(now.channels)):
        for e in range(len(effective)):
            effective[e] += s.patterns[j, e] * (point[m + j] - now.channels[j])
    motion(body, state, effective, gust, now.change, rates)
    for i, row in enumerate(s.rows):
        out[i] = rates[row]
        for j in range(len(point)):
            out[i] -= s.model[i, j] * point[j]
        for j in range(len(gust)):
            out[i] -= s.model[i, len(point) + j] * gust[j]
    for g, output in enumerate(s.outputs):
        out[m + g] = 0.0
        if output == PATH_GOAL:
            out[m + g] = rates[af.ALTITUDE] / state[af.SPEED]
            for i in range(m):
                out[m + g] -= s.sums[g, i] * point[i]


@kernel
def aim(s: Steady, offset: Floats, goals: Goals, point: Floats) -> None:
    """Write the best steady state to `point`. `offset` comes from `unmodelled`."""
    (size, k), m = s.free.shape, len(s.rows)
    # Each entry of the point and each goal, as a function of the freedoms. The last column is the constant.
    rows = np.zeros((len(s.weights), k + 1))
    weights, wanted = s.weights.copy(), np.zeros(len(rows))
    for g, output in enumerate(s.outputs):
        wanted[size + g] = goals[output] - offset[m + g]
    for i in range(size):
        for j in range(k):
            rows[i, j] = s.free[i, j]
        for j in range(m):
            rows[i, k] += s.particular[i, j] * offset[j]
        for g in range(len(s.outputs)):
            for j in range(k + 1):
                rows[size + g, j] += s.sums[g, i] * rows[i, j]
    # The entry that is furthest past its limit is pinned there, once for each freedom.
    for _ in range(k + 1):
        freedoms = _least_squares(rows, weights, wanted)
        worst, furthest = -1, _PAST
        for i in range(size):
            point[i] = rows[i, k]
            for a in range(k):
                point[i] += rows[i, a] * freedoms[a, k] / freedoms[a, a]
            past = max(point[i] / s.low[i], point[i] / s.high[i])
            if past > furthest and wanted[i] == 0:
                worst, furthest = i, past
        if worst < 0:
            break
        wanted[worst] = point[worst] / furthest
        weights[worst] = _PINNED / wanted[worst] ** 2
    for i in range(size):
        point[i] = min(max(point[i], s.low[i] / REACH), s.high[i] / REACH)


@kernel
def _least_squares(rows: Floats, weights: Floats, wanted: Floats) -> Floats:
    """The normal equations, made diagonal: each unknown is its row's last entry over its diagonal one."""
    k = rows.shape[1] - 1
    normal = np.zeros((k, k + 1))
    for i in range(len(rows)):
        for a in range(k):
            for b in range(k):
                normal[a, b] += weights[i] * rows[i, a] * rows[i, b]
            normal[a, k] += weights[i] * rows[i, a] * (wanted[i] - rows[i, k])
    for a in range(k):
        for b in range(k):
            factor = normal[b, a] / normal[a, a] if b != a else 0.0
            for j in range(k + 1):
                normal[b, j] -= factor * normal[a, j]
    return normal
