"""Fly one axis with one stored controller: set point, probe, policy, and the checks that a certified step needs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from intervalq.controllers.base import Standing
from intervalq.controllers.linear.controller import LinearController
from intervalq.controllers.policy import Policy
from intervalq.identification.online.ekf import AircraftFilter
from intervalq.models.actuators import COMMAND, POSITION, SPOOL
from intervalq.models.arrays import Floats, Integers
from intervalq.models.design.bank import AXES, Bank, Scenario
from intervalq.models.design.filter_model import GUSTS, PARAMETERS
from intervalq.models.design.probing import probe_response, probe_steps
from intervalq.models.design.setpoint import Steady, aim, steady_states, unmodelled
from intervalq.models.design.uncertainty import flow_envelope
from intervalq.models.kernels import kernel
from intervalq.models.problem import DEVIATIONS
from intervalq.onboard.integrity import Monitor
from intervalq.onboard.status import Status

# Why a step is not certified, the gravest first. A set of reasons is a number with these bits.
REASONS = tuple(Status)[1:]
BITS = {status: 1 << i for i, status in enumerate(REASONS)}
_RESIDUAL, _ESTIMATE, _GUST, _SET_POINT, _ENVELOPE = (
    BITS[s] for s in (Status.RESIDUAL, Status.ESTIMATE, Status.GUST, Status.SET_POINT, Status.ENVELOPE)
)
_STANDING_BITS = {Standing.CERTIFIED: 0, Standing.STATISTICAL: BITS[Status.STATISTICAL]}

SMOOTHING_FRAMES = 2.5  # The time constant of the known offset.

# Rows of `Wiring.bounds`, and of `Wiring.memory`.
# `SHOWN` is the probe's level and `USED` the offset, as the set point has them.
MISMATCH, ERROR, ENVELOPE, FLOW, LEAST, MOST = range(6)
STATE, NOW, POINT, TARGET, OFFSET, USED, SHOWN, PROBE, MOVE, GIVEN, MISSED = range(11)


class Wiring(NamedTuple):
    """`reader` takes the effectors' departures from `trim` to the channels. `slots` are the channels' first states."""

    trim: Floats
    reader: Floats
    slots: Integers
    dynamics: Floats
    phasors: NDArray[np.complex128]
    bounds: Floats
    gust_bound: float
    dt: float
    memory: Floats


class AxisPilot:
    """One scenario's controller for the axis at position `number` of `AXES`."""

    def __init__(self, bank: Bank, scenario: Scenario, number: int, controller: LinearController) -> None:
        assert scenario.trim is not None
        axis, problem = scenario.axes[AXES[number]], controller.problem
        (n, k), patterns = problem.B.shape, np.vstack([scenario.axes[name].patterns for name in AXES])
        self.steady = steady_states(number, axis, scenario.trim, problem)
        self.policy = Policy(controller)
        mismatch = next(source.bound for source in problem.disturbances if source.name == "mismatch")
        room = next(reserve for reserve in problem.reserves if reserve.name == "set point")
        self.monitor = Monitor(4 * number, axis, controller, self.policy, mismatch)
        at = self.steady.lift.argmax(axis=0)
        reader = np.linalg.pinv(patterns.T)
        self.wiring = Wiring(
            trim=np.array(scenario.trim.commands),
            reader=np.array(reader[:k] if number == 0 else reader[-k:], order="C"),
            slots=np.append(at[4:], n),
            dynamics=np.hstack([problem.A, problem.B]),
            phasors=probe_response(axis, problem, bank.assumptions.probe, probe_steps(bank.airframe)),
            bounds=np.array(
                [
                    np.pad(mismatch, (0, k)),
                    problem.estimation_error[at],
                    axis.envelope,
                    np.pad(flow_envelope(self.steady, axis, bank.assumptions), (0, k)),
                    -room.low[at],
                    room.high[at],
                ]
            ),
            gust_bound=DEVIATIONS * bank.assumptions.gust_sigma,
            dt=bank.dt,
            memory=np.zeros((11, n + k)),
        )
        memory = self.wiring.memory
        self.point, self._now, self._used = memory[POINT, : 4 + k], memory[NOW, : 4 + k], memory[USED]
        self._move, self._given = memory[MOVE, :n], memory[GIVEN, :n]
        self._standing = _STANDING_BITS.get(controller.standing, BITS[Status.BEST_EFFORT])
        splits = AXES[number] == "lateral" and axis.orders[-1] > 1
        self._split = (float(problem.low[-1]), float(problem.high[-1])) if splits else None
        self._fresh, self.strayed = True, False

    def engage(self) -> None:
        """Take over from another controller at the next step."""
        self.policy.reset()
        self.monitor.reset()
        self.wiring.memory[:] = 0
        self._fresh = True

    def step(
        self, ekf: AircraftFilter, change: Floats, first: float, second: float, waves: NDArray[np.complex128],
        level: float, covered: bool, commands: Floats,
    ) -> int:  # fmt: skip
        """Add this axis's part to `commands`, and return the reasons why the step is not certified.

        `first` and `second` are the goals of `aim`. The probes are at the phases `waves`, and should be at `level`.
        `covered` says that the last step was certified. If not, the proof's induction is broken, and must start again.
        """
        wiring, steady, policy = self.wiring, self.steady, self.policy
        _propose(wiring, steady, *ekf.packed, ekf.x, ekf.actuators, change, first, second, waves, level, self._fresh)
        if covered:
            # The set point moves only as fast as keeps the nominal state in the certified set.
            share = policy.shift(self._move)
        else:
            share = 1.0
            policy.release()
        reasons = _accept(wiring, steady.lift, steady.flow, steady.first, ekf.x, ekf.P, share)
        action, inside = policy.step(self._given)
        self.strayed, inverted = self.monitor.step(ekf.x, ekf.P, ekf.P_prior, self._now, self._used, self._given)
        if self._split is not None and not inside:
            action[-1] = _stretched(action[-1], *self._split)
        _command(wiring, steady.patterns, action, commands)
        reasons |= self._standing | _RESIDUAL * self.strayed | BITS[Status.INVERSION] * inverted
        self._fresh = False
        return reasons if inside else reasons | BITS[Status.OUTSIDE]


def _stretched(split: float, low: float, high: float) -> float:
    """Differential thrust for a best effort: near its limit it goes on into travel that no certificate may count on.

    The share that the speed was left, and the room down to idle, are worth more here to an aircraft without a fin.
    """
    return split * (1 + 2 * max(split / low - 0.7, split / high - 0.7, 0.0))


@kernel
def _propose(
    wiring: Wiring, s: Steady, body: Floats, table: Floats, jets: Floats, x: Floats, actuators: Floats, change: Floats,
    first: float, second: float, waves: NDArray[np.complex128], level: float, fresh: bool,
) -> None:  # fmt: skip
    """Bring the design model's state up to date, and find where the set point should move."""
    m, n, k = wiring.memory, len(wiring.dynamics), len(wiring.reader)
    for i in range(4):
        m[STATE, i] = m[NOW, i] = x[s.first + i] - s.trim_state[s.first + i]
    for j in range(k):
        start, end = wiring.slots[j], wiring.slots[j + 1]
        command = position = spool = 0.0
        for e in range(len(wiring.trim)):
            command += wiring.reader[j, e] * (actuators[COMMAND, e] - wiring.trim[e])
            position += wiring.reader[j, e] * (actuators[POSITION, e] - wiring.trim[e])
            spool += wiring.reader[j, e] * (actuators[SPOOL, e] - wiring.trim[e])
        for i in range(start, end):
            if i == end - 1 and (i == start or (fresh and i > start + 1)):
                m[STATE, i] = command
            elif fresh:
                m[STATE, i] = position if i == start else spool
            else:
                # The engines' design states follow the design model, and what the real ones do differently is mismatch.
                following = wiring.dynamics[i, n + j] * command
                for later in range(i, end):
                    following += wiring.dynamics[i, later] * m[STATE, later]
                m[STATE, i] = following
        m[NOW, 4 + j] = m[STATE, start]

    size, state, gust = 4 + k, x[:GUSTS], x[GUSTS:PARAMETERS]
    now, target, missed = m[NOW, :size], m[TARGET, :size], m[MISSED]
    if fresh:
        target[:] = 0.0
    for _ in range(3 if fresh else 1):
        unmodelled(s, body, table, jets, state, actuators[POSITION], np.zeros(3), change, now[4:], target, missed)
        for i in range(5):
            m[OFFSET, i] += (missed[i] - m[OFFSET, i]) / (1.0 if fresh else SMOOTHING_FRAMES)
        aim(s, m[OFFSET], first, second, target)
    unmodelled(s, body, table, jets, state, actuators[POSITION], gust, change, now[4:], now, missed)

    m[SHOWN, 1] = level
    for i in range(n + k):
        m[PROBE, i] = 0.0
        for e in range(len(waves)):
            m[PROBE, i] += (wiring.phasors[i, e] * waves[e]).real
        m[MOVE, i] = (level - m[SHOWN, 0]) * m[PROBE, i]
        for j in range(size):
            m[MOVE, i] += s.lift[i, j] * (target[j] - m[POINT, j])


@kernel
def _accept(wiring: Wiring, lift: Floats, flow: Floats, first: int, x: Floats, P: Floats, share: float) -> int:
    """Move the set point by `share` of the way, and check the certificate's assumptions."""
    m, size, reasons = wiring.memory, lift.shape[1], 0
    m[SHOWN, 0] += share * (m[SHOWN, 1] - m[SHOWN, 0])
    for j in range(size):
        m[POINT, j] += share * (m[TARGET, j] - m[POINT, j])
        if not wiring.bounds[LEAST, j] <= m[POINT, j] <= wiring.bounds[MOST, j]:
            reasons |= _SET_POINT
        if not abs(m[NOW, j] - m[POINT, j]) <= wiring.bounds[ENVELOPE, j]:
            reasons |= _ENVELOPE
    for i in range(4):
        m[USED, i] += share * (m[OFFSET, i] - m[USED, i])
        blown = flow[i, 0] * x[GUSTS] + flow[i, 1] * x[GUSTS + 1] + flow[i, 2] * x[GUSTS + 2]
        if not abs(m[NOW, i] - m[POINT, i] + blown) <= wiring.bounds[FLOW, i]:
            reasons |= _ENVELOPE
        if not abs(m[MISSED, i] - m[USED, i]) <= wiring.bounds[MISMATCH, i]:
            reasons |= _RESIDUAL
        if not DEVIATIONS * math.sqrt(P[first + i, first + i]) <= wiring.bounds[ERROR, i]:
            reasons |= _ESTIMATE
    for g in range(GUSTS, PARAMETERS):
        if not abs(x[g]) <= wiring.gust_bound:
            reasons |= _GUST
    for i in range(len(lift)):
        m[GIVEN, i] = m[STATE, i] - m[SHOWN, 0] * m[PROBE, i]
        for j in range(size):
            m[GIVEN, i] -= lift[i, j] * m[POINT, j]
    return reasons


@kernel
def _command(wiring: Wiring, patterns: Floats, action: Floats, commands: Floats) -> None:
    m, n = wiring.memory, len(wiring.dynamics)
    for j in range(len(patterns)):
        # Past the states, GIVEN is minus the set point's and the probe's own actions.
        value = action[j] - m[GIVEN, n + j]
        if wiring.slots[j + 1] - wiring.slots[j] == 1:
            value = m[STATE, wiring.slots[j]] + wiring.dt * value
        for e in range(len(commands)):
            commands[e] += patterns[j, e] * value
