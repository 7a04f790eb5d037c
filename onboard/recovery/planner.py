"""Plan every effector on the nonlinear aircraft: iterative LQR, within each effector's travel and rate.

A *state* holds the flight's states and then the actuators', in the order of `with_actuators`. An *input* is a
surface's rate or an engine's command. A *column* is a state, an input and a 1, so that one matrix holds a quadratic
cost or an affine map.
"""

import math
from typing import NamedTuple

import numpy as np

from intervalq.models.airframe import ALPHA, ALTITUDE, BETA, FLIGHT_STATES, GRAVITY, SPEED, STATE_NAMES
from intervalq.models.arrays import Floats, Records, fields
from intervalq.models.body import Body
from intervalq.models.design.filter_model import held_over
from intervalq.models.dynamics import AIR_ALPHA, AIR_BETA, AIRSPEED, AZ, OUTPUTS, advance, motion
from intervalq.models.kernels import in_place, kernel
from intervalq.models.pinning import pinned

# What a plan is judged by: the flight's states as the air meets them, the sine of the path, and the load in g.
SIGNALS = (*STATE_NAMES[:FLIGHT_STATES], "path", "load")
PATH, LOAD = SIGNALS.index("path"), SIGNALS.index("load")
_SIGNALS = len(SIGNALS)

# A `signal` costs the square of its distance from the range `low` to `high`, in units of `unit`.
TERM = fields("low", "high", "unit", signal=np.int64)
# An effector's position is the state `slot`. It costs the squares of its distance from `home` and of its input's
# from `idle`, in their units.
EFFECTOR = fields("low", "high", "rate", "home", "home_unit", "idle", "input_unit", slot=np.int64, engine=bool)

_NUDGE = 1e-6  # Of the forward differences.
_STRIDES = (1.0, 0.5, 0.2, 0.05)
_SWEEPS = 12  # They need only find which inputs are at a bound.


class Task(NamedTuple):
    """The aircraft with the `changes` and the `gusts` of each knot, and what it is asked for.

    The terms count each signal from its `reference` at that knot.
    Knots are `step` seconds apart. `halfway` takes the actuators and the input through half of that. The last knot
    costs `last` times as much as another.
    """

    body: Body
    changes: Floats
    gusts: Floats
    references: Floats
    terms: Records
    effectors: Records
    halfway: Floats
    step: float
    last: float


class Trajectory(NamedTuple):
    """At each knot, the state, the input, and the input's `gains` on a departure from that state, and then on a 1."""

    states: Floats
    inputs: Floats
    gains: Floats


@in_place
def _sense(task: Task, k: int, x: Floats, positions: Floats, out: Floats, signals: Floats) -> None:
    motion(task.body, x, positions, task.gusts[k], task.changes[k], out)
    for i in range(FLIGHT_STATES):
        signals[i] = x[i]
    signals[SPEED], signals[ALPHA], signals[BETA] = out[AIRSPEED], out[AIR_ALPHA], out[AIR_BETA]
    signals[PATH], signals[LOAD] = out[ALTITUDE] / x[SPEED], -out[AZ] / GRAVITY
    for i in range(_SIGNALS):
        signals[i] -= task.references[k, i]


@in_place
def _excess(term: Records, value: float) -> float:
    return (value - min(max(value, term.low), term.high)) / term.unit


@in_place
def _bounds(e: Records, position: float, step: float) -> tuple[float, float]:
    if e.engine:
        return e.low, e.high
    return min(max(-e.rate, (e.low - position) / step), e.rate), max(min(e.rate, (e.high - position) / step), -e.rate)


@kernel(fastmath=True)
def _fly(task: Task, k: int, state: Floats, inputs: Floats, ahead: Floats) -> None:
    """Write the state a step `ahead` of knot `k`."""
    count, effectors = len(state) - FLIGHT_STATES, task.effectors
    path, gusts, before = np.empty((3, len(effectors))), np.empty((3, task.gusts.shape[1])), state.copy()
    for half in range(3):
        for e in range(len(effectors)):
            path[half, e] = before[effectors[e].slot]
        for g in range(gusts.shape[1]):
            gusts[half, g] = task.gusts[k, g] + half / 2 * (task.gusts[k + 1, g] - task.gusts[k, g])
        for i in range(len(state)):
            ahead[i] = before[i]
        for i in range(count if half < 2 else 0):
            before[FLIGHT_STATES + i] = 0.0
            for j in range(count):
                before[FLIGHT_STATES + i] += task.halfway[i, j] * ahead[FLIGHT_STATES + j]
            for e in range(len(inputs)):
                before[FLIGHT_STATES + i] += task.halfway[i, count + e] * inputs[e]
    advance(task.body, ahead[:FLIGHT_STATES], path, gusts, task.changes[k], task.step)


@kernel
def _follow(task: Task, guide: Trajectory, start: Floats, stride: float, states: Floats, inputs: Floats) -> float:
    """Fly from `start` under the `guide`'s law, with this share of its improvement, and return the cost."""
    n, knots, cost = len(start), len(inputs), 0.0
    out, signals, positions = np.zeros(OUTPUTS), np.zeros(_SIGNALS), np.zeros(len(task.effectors))
    for i in range(n):
        states[0, i] = start[i]
    for k in range(knots):
        for j, e in enumerate(task.effectors):
            positions[j], wanted = states[k, e.slot], guide.inputs[k, j] + stride * guide.gains[k, j, n]
            for i in range(n):
                wanted += guide.gains[k, j, i] * (states[k, i] - guide.states[k, i])
            least, most = _bounds(e, positions[j], task.step)
            inputs[k, j] = min(max(wanted, least), most)
            cost += ((positions[j] - e.home) / e.home_unit) ** 2 + ((inputs[k, j] - e.idle) / e.input_unit) ** 2
        _sense(task, k, states[k, :FLIGHT_STATES], positions, out, signals)
        for term in task.terms:
            cost += (task.last if k == knots - 1 else 1.0) * _excess(term, signals[term.signal]) ** 2
        if not cost < math.inf:
            return math.inf
        _fly(task, k, states[k], inputs[k], states[k + 1])
    return cost


@kernel(fastmath=True)
def _slopes(task: Task, k: int, state: Floats) -> Floats:
    """Row `j` is the slope of the rates and then of the signals with flight state `j`, or past those with a position.

    The last row holds the values themselves.
    """
    size = FLIGHT_STATES + len(task.effectors)
    rows, at, out = np.zeros((size + 1, FLIGHT_STATES + _SIGNALS)), state[:size].copy(), np.zeros(OUTPUTS)
    for j, e in enumerate(task.effectors):
        at[FLIGHT_STATES + j] = state[e.slot]
    for j in range(size, -1, -1):
        nudge = _NUDGE * (j < size)
        at[j % size] += nudge
        _sense(task, k, at[:FLIGHT_STATES], at[FLIGHT_STATES:], out, rows[j, FLIGHT_STATES:])
        at[j % size] -= nudge
        for i in range(FLIGHT_STATES):
            rows[j, i] = out[i]
        for i in range(rows.shape[1] if j < size else 0):
            rows[j, i] = (rows[j, i] - rows[size, i]) / _NUDGE
    return rows


@kernel(fastmath=True)
def _transition(task: Task, slopes: Floats, moves: Floats) -> None:
    """Write the flight's rows of `moves`, the map from a column to the next state. Its last column is left alone."""
    held, count = held_over(slopes, task.step), len(task.halfway)
    pushed = np.zeros((FLIGHT_STATES, len(slopes) - 1))
    for i in range(FLIGHT_STATES):
        for j in range(pushed.shape[1]):
            for m in range(FLIGHT_STATES):
                pushed[i, j] += held[i, m] * slopes[j, m]
        for j in range(moves.shape[1] - 1):
            moves[i, j] = (i == j) + pushed[i, j] if j < FLIGHT_STATES else 0.0
        for e in range(len(task.effectors)):
            for j in range(count + len(task.effectors)):
                midway = task.halfway[task.effectors[e].slot - FLIGHT_STATES, j]
                moves[i, FLIGHT_STATES + j] += pushed[i, FLIGHT_STATES + e] * midway


@kernel(fastmath=True)
def _add_costs(task: Task, slopes: Floats, state: Floats, inputs: Floats, weight: float, Q: Floats) -> None:
    """Add a knot's cost, to Gauss and Newton's order, to the quadratic `Q` of a column."""
    one, row = len(Q) - 1, np.zeros(len(Q))
    for term in task.terms:
        column = FLIGHT_STATES + term.signal
        row[one] = _excess(term, slopes[-1, column])
        if row[one] == 0 and term.low < term.high:
            continue
        for j in range(len(slopes) - 1):
            row[j if j < FLIGHT_STATES else task.effectors[j - FLIGHT_STATES].slot] = slopes[j, column] / term.unit
        for i in range(len(Q)):
            for j in range(len(Q) if row[i] != 0 else 0):
                Q[i, j] += weight * row[i] * row[j]
    for j, e in enumerate(task.effectors):
        for i, away, unit in (
            (e.slot, state[e.slot] - e.home, e.home_unit),
            (len(state) + j, inputs[j] - e.idle, e.input_unit),
        ):
            Q[i, i] += 1 / unit**2
            Q[i, one] += away / unit**2
            Q[one, i] += away / unit**2


@kernel
def _best_inputs(task: Task, Q: Floats, state: Floats, inputs: Floats) -> Floats:
    """The gains that make `Q` least. An input that wants to pass a bound follows that bound instead."""
    n, m = len(state), len(inputs)
    change, least, most = np.zeros(m), np.zeros(m), np.zeros(m)
    for j, e in enumerate(task.effectors):
        least[j], most[j] = _bounds(e, state[e.slot], task.step)
    for _ in range(_SWEEPS):
        for j in range(m):
            slope = Q[n + j, -1]
            for i in range(m):
                slope += Q[n + j, n + i] * change[i]
            change[j] = min(max(change[j] - slope / Q[n + j, n + j], least[j] - inputs[j]), most[j] - inputs[j])
    left, right = np.zeros((m, m)), np.zeros((m, n + 1))
    for j, e in enumerate(task.effectors):
        if least[j] - inputs[j] < change[j] < most[j] - inputs[j]:
            for i in range(m):
                left[j, i] = Q[n + j, n + i]
            for i in range(n + 1):
                right[j, i] = -Q[n + j, i if i < n else -1]
        else:
            at_stop = not e.engine and abs(inputs[j] + change[j]) < 0.999 * e.rate
            left[j, j], right[j, n], right[j, e.slot] = 1.0, change[j], -at_stop / task.step
    for j in range(m):  # Each row is the identity's or that of a positive definite matrix, so none needs a pivot.
        for i in range(m):
            factor = left[i, j] / left[j, j] if i != j else 0.0
            for c in range(m):
                left[i, c] -= factor * left[j, c]
            for c in range(n + 1):
                right[i, c] -= factor * right[j, c]
    for j in range(m):
        for c in range(n + 1):
            right[j, c] /= left[j, j]
    return right


@kernel
def _improve(task: Task, plan: Trajectory) -> None:
    """Write the plan's gains. Its states need not follow from its inputs: the gaps are allowed for."""
    (knots, m), n = plan.inputs.shape, plan.states.shape[1]
    moves, law, ahead = np.zeros((n + 1, n + m + 1)), np.zeros((n + m + 1, n + 1)), np.zeros(n)
    value, count = np.zeros((n + 1, n + 1)), n - FLIGHT_STATES
    moves[n, -1] = law[-1, n] = 1.0
    for i in range(n):
        law[i, i] = 1.0
    for i in range(count):
        for j in range(count + m):
            moves[FLIGHT_STATES + i, FLIGHT_STATES + j] = task.halfway[i, j] * (j >= count)
            for c in range(count):
                moves[FLIGHT_STATES + i, FLIGHT_STATES + j] += task.halfway[i, c] * task.halfway[c, j]
    for k in range(knots - 1, -1, -1):
        state, inputs = plan.states[k], plan.inputs[k]
        slopes = _slopes(task, k, state)
        _transition(task, slopes, moves)
        _fly(task, k, state, inputs, ahead)
        for i in range(n):
            moves[i, -1] = ahead[i] - plan.states[k + 1, i]
        Q = moves.T @ (value @ moves)
        _add_costs(task, slopes, state, inputs, task.last if k == knots - 1 else 1.0, Q)
        gains = _best_inputs(task, Q, state, inputs)
        for j in range(m):
            for i in range(n + 1):
                law[n + j, i] = plan.gains[k, j, i] = gains[j, i]
        value = law.T @ (Q @ law)
        for i in range(n):
            for j in range(i + 1, n + 1):
                value[i, j] = value[j, i] = (value[i, j] + value[j, i]) / 2


@pinned
@kernel
def replan(task: Task, plan: Trajectory, start: Floats, fresh: bool, passes: int, enough: float) -> float:
    """Fit the plan to `start`, improve it until a pass gains less than the share `enough`, and return its cost.

    A `fresh` plan has no law yet, and gets one first.
    """
    states, inputs = plan.states.copy(), plan.inputs.copy()
    if fresh:
        _improve(task, plan)
    cost = _follow(task, plan, start, 1.0 * fresh, states, inputs)
    _keep(plan, states, inputs)
    for _ in range(passes if cost < math.inf else 0):
        _improve(task, plan)
        before = cost
        for stride in _STRIDES:
            cost = min(_follow(task, plan, start, stride, states, inputs), before)
            if cost < before:
                break
        if cost < before:
            _keep(plan, states, inputs)
        if not cost < (1 - enough) * before:
            break
    return cost


@in_place
def _keep(plan: Trajectory, states: Floats, inputs: Floats) -> None:
    for kept, new in (plan.states, states), (plan.inputs, inputs):
        for k in range(len(new)):
            for i in range(new.shape[1]):
                kept[k, i] = new[k, i]
