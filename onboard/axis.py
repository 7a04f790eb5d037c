"""Fly one axis with one stored controller: set point, probe, policy, and the checks that a certified step needs."""

from itertools import compress

import numpy as np

from intervalq.controllers.base import Standing
from intervalq.controllers.linear.controller import LinearController
from intervalq.controllers.policy import Policy
from intervalq.identification.online.belief import Belief
from intervalq.models.arrays import Floats
from intervalq.models.design.axes import acceleration_matrix
from intervalq.models.design.bank import AXES, LATERAL, Bank, Goals, Scenario
from intervalq.models.design.point import MISMATCH, SET_POINT, flow_envelope
from intervalq.models.design.probing import probe_response, probe_steps
from intervalq.models.design.setpoint import aim, steady_states
from intervalq.models.design.tuning import Tuning
from intervalq.models.problem import DEVIATIONS
from intervalq.onboard import course
from intervalq.onboard.integrity import Monitor
from intervalq.onboard.probe import Probe
from intervalq.onboard.status import Status

_ASSUMPTIONS = Status.RESIDUAL, Status.ESTIMATE, Status.GUST, Status.SET_POINT, Status.ENVELOPE  # As `accept` has them.
_SMALL_GOAL = 1e-4
_FINDINGS = Status.RESIDUAL, Status.INVERSION, Status.OUTSIDE
_STANDINGS = {Standing.CERTIFIED: (), Standing.STATISTICAL: (Status.STATISTICAL,)}


class AxisPilot:
    """One scenario's controller for the axis of that `name`. Its commands are measured from `datum`, which may move.

    Attributes
    ----------
    state, point
        What the controller was last given, and the set point.
    lean
        How far guidance leans the set point out of steady flight, while it trades speed for path.
    strayed, inverted
        Whether the monitor's residual test, and its inversion test, fired at the latest step.
    """

    def __init__(
        self, bank: Bank, scenario: Scenario, name: str, controller: LinearController, datum: Floats, tuning: Tuning
    ) -> None:
        assert scenario.trim is not None
        axis, problem, self._steering = scenario.axes[name], controller.problem, tuning.steering
        self.motions, self._outputs = AXES[name]
        self.policy, self.linear_law = Policy(controller), controller.quadratic.K
        self.by_thrust = not (axis.orders == 1).any()
        self.by_gust = acceleration_matrix(axis, problem) @ axis.G
        self._names = [problem.states.names[slot] for slot in axis.slots[:-1]]
        self._steady = steady_states(name, axis, scenario.trim, problem)
        self.of_engines = self._steady.lift[:, axis.motions :] @ (axis.orders > 1) > 0
        mismatch = next(source.bound for source in problem.disturbances if source.name == MISMATCH)
        room = next(reserve for reserve in problem.reserves if reserve.name == SET_POINT)
        self._monitor = Monitor(self._steady.rows, axis, self.policy, mismatch, tuning.integrity)

        bounds, first = np.zeros(axis.size, course.BOUNDS), axis.slots[:-1]
        bounds["least"], bounds["most"], bounds["envelope"] = -room.low[first], room.high[first], axis.envelope
        bounds["error"], motions = problem.estimation_error[first], bounds[: axis.motions]
        motions["mismatch"], motions["flow"] = mismatch, flow_envelope(self._steady, axis, bank.assumptions)
        # An effector may serve both axes, so their channels are read together.
        owners = np.concatenate([np.full(len(each.orders), owner == name) for owner, each in scenario.axes.items()])
        reader = np.linalg.pinv(np.vstack([each.patterns for each in scenario.axes.values()]).T)
        self._wiring = course.Wiring(
            trim=datum,
            reader=np.array(reader[owners], order="C"),
            slots=np.array(axis.slots[axis.motions :]),
            dynamics=np.hstack([problem.A, problem.B]),
            phasors=probe_response(
                axis, problem, bank.assumptions.probe, probe_steps(bank.airframe, bank.assumptions.pace)
            ),
            bounds=bounds,
            gust_bound=DEVIATIONS * bank.assumptions.gust_sigma,
            dt=bank.dt,
            smoothing_frames=tuning.steering.smoothing_frames,
            first_passes=tuning.steering.first_passes,
            can_trade=not self.by_thrust,
        )
        self._memory = np.zeros(1, course.COURSE)
        self._course, states = self._memory[0], len(problem.A)
        self._move, self.state = self._course["move"][:states], self._course["given"][:states]
        self.lean = np.zeros(states)
        self.point, self._offset = self._course["point"][: axis.size], self._course["offset"]
        self._standing = _STANDINGS.get(controller.standing, (Status.BEST_EFFORT,))
        splits = name == LATERAL and axis.orders[-1] > 1
        self._split = (float(problem.actions.low[-1]), float(problem.actions.high[-1])) if splits else None
        self.engage()

    def set_point(self, motion: str) -> float:
        """The set point's departure from the trim in one of the axis's motions."""
        return self.point.item(self.motions.index(motion))

    def reached(self, output: str) -> float:
        """What the set point gives of one of the axis's goals."""
        g = self._outputs.index(output)
        return float(self._steady.sums[g] @ self.point) + self._offset.item(len(self.motions) + g)

    def fullest(self) -> str:
        """The signal that the set point has nearest to its limit."""
        return self._names[np.maximum(self.point / self._steady.low, self.point / self._steady.high).argmax()]

    def pair_per_goal(self, output: str) -> Floats:
        """How the set point's state and action move with one goal, near the trim."""
        point, none = np.zeros_like(self.point), np.zeros(len(self.motions) + len(self._outputs))
        aim(self._steady, none, Goals(**{output: _SMALL_GOAL}), point)
        return self._steady.lift @ point / _SMALL_GOAL

    def skip(self) -> None:
        """Allow for a frame that was not of the design model's length."""
        self._monitor.skip()

    def engage(self) -> None:
        """Take over from another controller at the next step."""
        self.policy.reset()
        self._monitor.reset()
        self._memory[:], self.lean[:] = 0, 0
        self._course["fresh"], self.strayed, self.inverted, self._lag = True, False, False, 0.0

    def step(self, belief: Belief, goals: Goals, probe: Probe, covered: bool, commands: Floats) -> set[Status]:
        """Add this axis's part to `commands`, and return the reasons why the step is not certified.

        `covered` says that the last step was certified. If not, the proof's induction is broken, and must start again.
        """
        c, wiring, steady, policy = self._course, self._wiring, self._steady, self.policy
        course.propose(c, wiring, steady, belief, goals, probe)
        # The set point moves only as fast as keeps the nominal state in the certified set, but is not held for long.
        share = policy.shift(self._move) if covered else 1.0
        self._lag = self._lag + (1 - share) * wiring.dt if share < 1 else 0.0
        if late := self._lag > self._steering.most_lag:
            share = 1.0
        if late or not covered:
            policy.release()
        reasons = set(
            compress(_ASSUMPTIONS, course.accept(c, wiring, steady, belief.x, belief.deviations, float(share)))
        )
        if late:
            reasons.add(Status.SET_POINT)
        if goals.trade or Status.SET_POINT in reasons:
            # The tube is for set points in its range. Beyond that, its switching between laws would only jolt.
            action, inside = policy.plan(self.state - goals.trade * self.lean), False
        else:
            action, inside = policy.step(self.state)
        self.strayed, self.inverted = self._monitor.step(c, belief.x, belief.corrections, self.state)
        if self._split is not None and not inside:
            action[-1] = self._stretched(action[-1], *self._split)
        course.add_commands(c, wiring, steady.patterns, action, commands)
        reasons.update(self._standing, compress(_FINDINGS, (self.strayed, self.inverted, not inside)))
        return reasons

    def _stretched(self, split: float, low: float, high: float) -> float:
        """Differential thrust for a best effort: near its limit it goes into travel that no certificate may count on.

        The share that the speed was left, and the room down to idle, are worth more here to an aircraft without a fin.
        """
        beyond = max(split / low, split / high) - self._steering.stretch_from
        return split * (1 + self._steering.stretch * max(beyond, 0.0))
