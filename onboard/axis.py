"""Fly one axis with one stored controller: set point, probe, the tube or else a best effort, and the monitor."""

from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np

from intervalq.controllers.base import Standing
from intervalq.controllers.linear.controller import LinearController
from intervalq.controllers.policy import Policy
from intervalq.identification.online.belief import Belief
from intervalq.models.arrays import Floats
from intervalq.models.design.axes import acceleration_matrix
from intervalq.models.design.bank import AXES, Bank, Goals, Scenario
from intervalq.models.design.noise import axis_noise
from intervalq.models.design.probing import probe_response, probe_steps
from intervalq.models.design.setpoint import aim, smoothing_frames, steady_states
from intervalq.models.design.tuning import Tuning
from intervalq.models.problem import RISK
from intervalq.onboard import course, tube
from intervalq.onboard.integrity import Monitor
from intervalq.onboard.probe import Probe
from intervalq.onboard.status import Status

_SMALL_GOAL = 1e-4
_FINDINGS = Status.RESIDUAL, Status.INVERSION
_TOO_NOISY = {Standing.CERTIFIED: Status.ESTIMATE, Standing.STATISTICAL: Status.STATISTICAL}


class Shared(NamedTuple):
    """What a law's axes have in common: the `datum` that commands are measured from, and each one's tremor."""

    datum: Floats
    tremors: dict[str, Floats]


class AxisPilot:
    """One scenario's controller for the axis of that `name`.

    Attributes
    ----------
    state, point
        What the controller was last given, and the set point.
    lean
        How far guidance leans the set point's state and action out of steady flight, while it trades speed for path.
    risk, tube
        The latest step's bound on the chance of touching a limit, and what it claimed of each signal.
    substitute
        A law on the state that flies in the policy's place, with no claim.
    strayed, inverted
        Whether the monitor's residual test, and its inversion test, fired at the latest step.
    """

    def __init__(
        self, bank: Bank, scenario: Scenario, name: str, controller: LinearController, shared: Shared, tuning: Tuning
    ) -> None:
        assert scenario.trim is not None
        axis, problem = scenario.axes[name], controller.problem
        self.motions, self._outputs = AXES[name]
        self.policy, self.linear_law = Policy(controller), controller.quadratic.K
        self.substitute: Callable[[Floats], Floats] | None = None
        self.by_thrust = not (axis.orders == 1).any()
        self.by_gust = acceleration_matrix(axis, problem) @ axis.G
        self._names = [problem.states.names[slot] for slot in axis.slots[:-1]]
        self._steady = steady_states(name, axis, scenario.trim, problem)
        self.of_engines = self._steady.lift[:, axis.motions :] @ (axis.orders > 1) > 0
        self._certifying = tuning.certifying
        noise = axis_noise(axis, self._steady, problem, bank.airframe.span, bank.assumptions.pace.drift)
        phasors = probe_response(
            axis, problem, bank.assumptions.probe, probe_steps(bank.airframe, bank.assumptions.pace)
        )
        self.tube = tube.new_tube(controller, self._steady, noise, phasors, tuning.certifying)
        self._monitor = Monitor(self._steady, self.policy, self.tube.state["usual"], tuning.integrity)
        self._tremor, self._action = shared.tremors[name], np.zeros(len(problem.actions.names))
        # An effector may serve both axes, so their channels are read together.
        owners = np.concatenate([np.full(len(each.orders), owner == name) for owner, each in scenario.axes.items()])
        reader = np.linalg.pinv(np.vstack([each.patterns for each in scenario.axes.values()]).T)
        self._wiring = course.Wiring(
            trim=shared.datum,
            reader=np.array(reader[owners], order="C"),
            slots=np.array(axis.slots[axis.motions :]),
            dynamics=np.hstack([problem.A, problem.B]),
            phasors=phasors,
            tremor=next(tremor for other, tremor in shared.tremors.items() if other != name),
            dt=bank.dt,
            smoothing_frames=smoothing_frames(name, scenario.axes, bank.airframe, tuning.steering, bank.dt),
            first_passes=tuning.steering.first_passes,
            can_trade=not self.by_thrust,
        )
        self._memory = np.zeros(1, course.COURSE)
        self._course, states = self._memory[0], len(problem.A)
        self._wanted, self.state = self.tube.state["wanted"][:states], self._course["given"][:states]
        self.lean = np.zeros(len(self._steady.lift))
        self.point, self._offset = self._course["point"][: axis.size], self._course["offset"]
        self._too_noisy = _TOO_NOISY.get(controller.standing, Status.BEST_EFFORT)
        self.engage()

    @property
    def fresh(self) -> bool:
        """Whether it has taken over and has no set point yet."""
        return bool(self._course["fresh"])

    def set_point(self, motion: str) -> float:
        """The set point's departure from the trim in one of the axis's motions."""
        return self.point.item(self.motions.index(motion))

    def reached(self, output: str) -> float:
        """What the set point gives of one of the axis's goals."""
        g = self._outputs.index(output)
        return float(self._steady.sums[g] @ self.point) + self._offset.item(len(self.motions) + g)

    @property
    def set_commands(self) -> Floats:
        """What the set point adds to each effector's command."""
        return self.point[len(self.motions) :] @ self._steady.patterns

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
        tube.restart(self.tube)
        self._memory[:], self.lean[:], self._tremor[:] = 0, 0, 0
        self._course["fresh"], self.strayed, self.inverted, self.risk = True, False, False, 1.0

    def step(
        self, belief: Belief, goals: Goals, probe: Probe, conditions: tube.Conditions, commands: Floats
    ) -> set[Status]:
        """Add this axis's part to `commands`, set its `risk`, and return the monitor's findings."""
        c, wiring, steady, policy, s = self._course, self._wiring, self._steady, self.policy, self._certifying
        course.propose(c, wiring, steady, belief, goals, probe)
        self.strayed, self.inverted = self._monitor.step(c, belief.x, belief.corrections, self.state)
        if self.strayed or self.inverted or self.substitute:
            conditions = conditions._replace(trusted=False)
        if flying := tube.prepare(self.tube, c, belief, conditions, s):
            policy.follow(self._wanted)
            flying = tube.fly(self.tube, c, policy.pair, s, self._action)
        lean, n = goals.trade * self.lean, len(self.state)
        action = self._action if flying else (self.substitute or policy.plan)(self.state - lean[:n]) + lean[n:]
        course.add_commands(c, wiring, steady.patterns, action, commands)
        course.shake(wiring, steady, self.tube.signals, flying, self._tremor)
        self.risk = float(self.tube.state["risk"])
        return set(compress(_FINDINGS, (self.strayed, self.inverted)))

    def rehearse(self) -> None:
        """Load the kernel that only certified flight calls."""
        tube.fly(self.tube, self._course, self.policy.pair, self._certifying, self._action)

    def too_risky(self, rougher: float) -> Status:
        """What chiefly makes this axis's risk, in gusts of `rougher` times the design's variance."""
        if self.tube.state["steady_risk"] < min(self.risk, RISK) / 2:
            return Status.OUTSIDE
        return Status.SET_POINT if self.tube.state["crowded"] else Status.GUST if rougher > 1 else self._too_noisy
