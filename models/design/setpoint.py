"""The steady state that one axis aims for, given the commands and the forces that the design model leaves out."""

import math
from typing import NamedTuple

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Axis, Trim
from intervalq.models.dynamics import OUTPUTS, motion
from intervalq.models.kernels import kernel
from intervalq.models.problem import LinearProblem

REACH = 0.9  # A set point stays within this share of each limit, and gives way on the command if it must.


class Steady(NamedTuple):
    """An axis's steady states. A point holds its four motions and its channels, as departures from the trim.

    Under a constant acceleration `offset` they are `particular @ offset + free @ t`, for any `t`. The best has
    `goals @ point` nearest to what is wanted, and is otherwise small by `weights`. `lift` turns a point into the
    design model's state and action, and `flow` is what each gust adds to the motions as the air meets them.
    """

    first: int
    trim_state: Floats
    patterns: Floats
    model: Floats
    particular: Floats
    free: Floats
    goals: Floats
    weights: Floats
    low: Floats
    high: Floats
    lift: Floats
    flow: Floats


def steady_states(number: int, axis: Axis, trim: Trim, problem: LinearProblem) -> Steady:
    """Prepare `aim` for the axis at position `number` of `AXES`."""
    k, n = len(axis.orders), len(problem.states.names)
    lift = np.zeros((n + k, 4 + k))
    lift[np.arange(n), np.repeat(np.arange(4 + k), [1, 1, 1, 1, *axis.orders])] = 1
    lift[n:, 4:] = np.diag(axis.orders > 1)
    slots = lift.argmax(axis=0)
    low, high = problem.states.low[slots], problem.states.high[slots]
    size = (high - low) / 2
    scaled = axis.model[:, : 4 + k] * size
    speed, cos, sin = trim.state[af.SPEED], math.cos(trim.state[af.ALPHA]), math.sin(trim.state[af.ALPHA])
    flow = np.zeros((af.ALTITUDE, 3))
    flow[[af.SPEED, af.ALPHA, af.BETA]] = [-cos, 0, -sin], [sin / speed, 0, -cos / speed], [0, -1 / speed, 0]
    goals = np.zeros((2, 4 + k))
    if number == 0:
        goals[0, af.SPEED], goals[1, af.PITCH], goals[1, af.ALPHA] = 1, 1, -1
        # Short of thrust, the speed is kept and the height is given up. Thrust alone can hold only the path.
        firmness = [1 / ((0.0005 if (axis.orders == 1).any() else 0.2) * speed), 1 / math.radians(0.1)]
    else:
        goals[0, af.BETA - 4], goals[1, af.BANK - 4] = 1, 1
        firmness = [1 / math.radians(3), 1 / math.radians(0.3)]
    return Steady(
        first=4 * number,
        trim_state=np.array(trim.state),
        patterns=np.array(axis.patterns),
        model=np.array(axis.model),
        particular=np.ascontiguousarray(-size[:, None] * np.linalg.pinv(scaled)),
        free=np.ascontiguousarray(size[:, None] * np.linalg.svd(scaled)[2][4:].T),
        goals=goals,
        weights=np.concatenate([np.zeros(4), 1 / size[4:] ** 2, np.square(firmness)]),
        low=REACH * low,
        high=REACH * high,
        lift=lift,
        flow=flow[4 * number : 4 * number + 4],
    )


@kernel
def unmodelled(
    s: Steady, body: Floats, table: Floats, jets: Floats, x: Floats, positions: Floats, gust: Floats, change: Floats,
    channels: Floats, point: Floats, out: Floats,
) -> None:  # fmt: skip
    """Write to `out` the accelerations that the linear model misses at `point`, and what it misses of the path angle.

    The other axis is as in `x`. The effectors are at `positions`, moved by as much as `point` differs from `channels`.
    """
    state, effective, rates = x.copy(), positions.copy(), np.zeros(OUTPUTS)
    for i in range(4):
        state[s.first + i] = s.trim_state[s.first + i] + point[i]
    for j in range(len(channels)):
        for e in range(len(effective)):
            effective[e] += s.patterns[j, e] * (point[4 + j] - channels[j])
    motion(body, table, jets, state, effective, gust, change, rates)
    for i in range(4):
        out[i] = rates[s.first + i]
        for j in range(len(point)):
            out[i] -= s.model[i, j] * point[j]
        for j in range(3):
            out[i] -= s.model[i, len(point) + j] * gust[j]
    out[4] = rates[af.ALTITUDE] / state[af.SPEED] - (point[af.PITCH] - point[af.ALPHA]) if s.first == 0 else 0.0


@kernel
def aim(s: Steady, offset: Floats, first_goal: float, second_goal: float, point: Floats) -> None:
    """Write the best steady state to `point`. `offset` comes from `unmodelled`.

    The goals are the change of speed and the flight path angle, or the change of sideslip and the bank.
    """
    size, k = s.free.shape
    rows = np.zeros((size + 2, k + 1))
    weights, wanted = s.weights.copy(), np.zeros(size + 2)
    wanted[size], wanted[size + 1] = first_goal, second_goal - offset[4]
    for i in range(size):
        for j in range(k):
            rows[i, j] = s.free[i, j]
        for j in range(4):
            rows[i, k] += s.particular[i, j] * offset[j]
        for goal in range(2):
            for j in range(k + 1):
                rows[size + goal, j] += s.goals[goal, i] * rows[i, j]
    # Least squares, in which the entry that is furthest past its limit is pinned there, once for each freedom.
    for _ in range(k + 1):
        normal = np.zeros((k, k + 1))
        for i in range(size + 2):
            for a in range(k):
                for b in range(k):
                    normal[a, b] += weights[i] * rows[i, a] * rows[i, b]
                normal[a, k] += weights[i] * rows[i, a] * (wanted[i] - rows[i, k])
        for a in range(k):
            for b in range(k):
                factor = normal[b, a] / normal[a, a] if b != a else 0.0
                for j in range(k + 1):
                    normal[b, j] -= factor * normal[a, j]
        worst, furthest = -1, 1.01
        for i in range(size):
            point[i] = rows[i, k]
            for a in range(k):
                point[i] += rows[i, a] * normal[a, k] / normal[a, a]
            past = max(point[i] / s.low[i], point[i] / s.high[i])
            if past > furthest and wanted[i] == 0:
                worst, furthest = i, past
        if worst < 0:
            break
        wanted[worst] = point[worst] / furthest
        weights[worst] = 1e8 / wanted[worst] ** 2
    for i in range(size):
        point[i] = min(max(point[i], s.low[i] / REACH), s.high[i] / REACH)
