"""Fly a linear controller, one step at a time and with bounded work."""

import math
from functools import partial

import numpy as np

from intervalq.controllers.linear import tracking
from intervalq.controllers.linear.certificate import RESIDUAL, natural_units
from intervalq.controllers.linear.checker import UP, response
from intervalq.controllers.linear.controller import LinearController
from intervalq.controllers.linear.planner import build_model, new_work, solve, stabilizing_regulator
from intervalq.controllers.linear.simplex import new_simplex
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError

RECOVERY_ITERATIONS = 100
RECOVERY_ROWS = 160


class Recovery:
    """The best effort outside the certified set: plan within the real limits, where those of the states may give."""

    def __init__(self, controller: LinearController) -> None:
        problem, n = controller.natural.problem, len(controller.problem.A)
        self._state_units, self._action_units = np.split(natural_units(controller.problem), [n])
        self._low, self._high = controller.problem.actions.low, controller.problem.actions.high
        law, horizon = stabilizing_regulator(problem), min(max(controller.training.horizon, 40), 90)
        # A soft limit is always broken a little, so those of the states are drawn in.
        inset = np.where(np.arange(len(problem.names)) < n, 0.98, 1.0)
        self._model = build_model(problem.A, problem.B, law, inset * problem.low, inset * problem.high, horizon)
        self._model.softness[:n] = 1e-3 / (np.trace(law.P) + (law.root**2).sum())
        self._model.softness[n:] *= 1e3
        self._work = new_work(self._model, RECOVERY_ROWS)
        self._first, self.warm = self._work.signals[n : len(inset)], False

    def act(self, state: Floats) -> Floats:
        """The plan's first action. A plan that is not finished in time is taken up again at the next step."""
        solve(self._model, self._work, state / self._state_units, self.warm, RECOVERY_ITERATIONS, np.inf)
        self.warm = math.isfinite(self._first.sum())
        action = self._first * self._action_units if self.warm else 0.0
        return np.minimum(np.maximum(action, self._low), self._high)


class Policy:
    """The stateful policy of a controller. States are the estimate minus the set point, in the problem's units.

    It keeps a nominal state in the hull, and adds the tube's feedback on the estimate's departure from it. After
    construction it neither compiles nor reads the disk.

    Raises
    ------
    InputError
        If the controller's certificate does not hold.
    """

    def __init__(self, controller: LinearController) -> None:
        self.controller, proof = controller, controller.natural
        problem, tube, (n, m) = proof.problem, proof.tube, proof.problem.B.shape
        hull, planes = controller.tables
        error = response(problem, tube.gain)
        assert error is not None
        room = tube.margin - UP * tube.disturbance_scale * error.growth
        room = np.vstack([room[: tracking.SETTLING], room.min(axis=0)])
        noise = np.concatenate([tube.disturbance_scale * problem.estimation_error, np.zeros(m)])
        constants = {
            "units": natural_units(controller.problem),
            "low": tube.low,
            "high": tube.high,
            "least": controller.problem.actions.low,
            "most": controller.problem.actions.high,
            "seen": tube.margin + noise + RESIDUAL * error.unit,
            "drift": RESIDUAL * error.unit,
            "spare": (room[-1] / np.maximum(error.unit, 1e-300)).min(),
            "outputs": np.vstack([np.eye(n), tube.gain]),
            "closed": problem.A + problem.B @ tube.gain,
            "P": proof.quadratic.P,
            "slack": proof.quadratic.slack,
            "tolerance": (1 - problem.discount) * proof.quadratic.slack / 8,
            "mirror": hull.mirror,
            "price": hull.price,
        }
        flight = np.zeros(1, tracking.FLIGHT)
        for name, value in constants.items():
            flight[name][tuple(slice(size) for size in (1, *np.shape(value)))] = value
        self._flight, self._given, self._action = flight[0], flight["given"][0, :n], flight["action"][0, :m]
        shared = flight, new_simplex(n, 3), hull.rows, hull.packed
        self._step = partial(tracking.step, *shared, proof.hull.starts, proof.hull.successors, proof.hull.weights, room)
        self._shift = partial(tracking.shift, *shared)
        self._bounds = partial(tracking.bounds, *shared, planes.rows, planes.packed)
        self._recovery = Recovery(controller)
        # Every kernel is loaded now, so that none is in flight.
        self._step(), self._shift(), self._bounds(True), self._recovery.act(self._given)
        self.reset()

    def _give(self, values: Floats) -> None:
        if len(values) != len(self._given):
            names = ", ".join(self.controller.state_names)
            raise InputError(f"state: it has {len(values)} numbers. Give {len(self._given)} numbers: {names}.")
        self._given[:] = values

    def reset(self) -> None:
        """Forget everything, as for a new flight or after a switch."""
        self._flight["engaged"], self._flight["fresh"], self._recovery.warm = False, True, False

    def release(self) -> None:
        """Forget the nominal state, because an assumption was seen to be broken or the set point moved ungoverned.

        Unlike `reset`, this keeps the next step cheap, so it may be called before every one.
        """
        self._flight["engaged"] = False

    def step(self, state: Floats) -> tuple[Floats, bool]:
        """The action, and whether the tube's argument covers this step, whatever the controller's standing.

        Where it does not, the action is a best effort within the real limits. It is zero for a state with a NaN.
        """
        self._give(state)
        outcome = self._step()
        if outcome == tracking.OUTSIDE:
            return self._recovery.act(self._given), False
        self._recovery.warm = False
        return (self._action.copy(), True) if outcome == tracking.COVERED else (np.zeros_like(self._action), False)

    def shift(self, move: Floats) -> float:
        """Take the share of a set point's `move` that keeps the nominal state in the hull, and return that share.

        Call it at most once before each step, and move the set point by that share. With no nominal state it is 1.
        """
        self._give(move)
        return self._shift()

    def interval(self, state: Floats) -> tuple[float, float]:
        """Valid bounds on the optimal value, which may be wider than those of `query`."""
        self._give(state)
        return self._bounds(True)

    def upper(self, state: Floats) -> float:
        """The upper bound alone, which is cheaper and is finite outside the hull too."""
        self._give(state)
        return self._bounds(False)[1]
