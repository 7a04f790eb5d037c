"""Fly a linear controller, one step at a time and with bounded work."""

import numpy as np

from intervalq.controllers import tracking
from intervalq.controllers.bounds import tables
from intervalq.controllers.certificate import RESIDUAL, certificate_in, natural_units
from intervalq.controllers.checker import MAX_STEPS, UP, response
from intervalq.controllers.linear import LinearController
from intervalq.controllers.planner import build_model, new_work, solve, stabilizing_regulator
from intervalq.controllers.simplex import new_simplex
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError

RECOVERY_ITERATIONS = 100
RECOVERY_ROWS = 160


class Recovery:
    """The best effort outside the certified set: plan within the real limits, where those of the states may give."""

    def __init__(self, controller: LinearController) -> None:
        self._units = natural_units(controller.problem)
        problem = certificate_in(controller, self._units).problem
        law, n = stabilizing_regulator(problem), len(problem.A)
        inset = np.where(np.arange(len(self._units)) < n, 0.98, 1.0)
        horizon = min(controller.training.horizon, 80)
        self._model = build_model(problem.A, problem.B, law, inset * problem.low, inset * problem.high, horizon)
        self._model.softness[:n] = 1e-3 / np.trace(law.P)
        self._model.softness[n:] *= 1e3
        self._work = new_work(self._model, RECOVERY_ROWS)
        self._n, self.warm = n, False

    def act(self, state: Floats) -> Floats:
        n, units = self._n, self._units
        solve(self._model, self._work, state / units[:n], self.warm, RECOVERY_ITERATIONS, np.inf)
        action = self._work.signals[n : len(units)] * units[n:]
        self.warm = bool(np.isfinite(action).all())
        return action if self.warm else np.zeros_like(action)


class Policy:
    """The stateful policy of a controller. States are the estimate minus the set point, in the problem's units.

    It keeps a nominal state in the hull, and adds the tube's feedback on the estimate's departure from it. After
    construction it neither compiles nor reads the disk.
    """

    def __init__(self, controller: LinearController) -> None:
        self.controller = controller
        units = natural_units(controller.problem)
        proof = certificate_in(controller, units)
        problem, tube, hull = proof.problem, proof.tube, proof.hull
        (n, m), error = problem.B.shape, response(problem, tube.gain)
        if error is None:
            raise InputError(f'"{problem.name}": the tube\'s gain does not contract. Synthesize the controller again.')
        self._shape, self._m = (n,), m
        self._hull, self._planes = tables(proof)
        room = tube.margin - UP * tube.disturbance_scale * error.growth
        room[-1] = room.min(axis=0)
        self._links = tracking.Links(hull.starts, hull.successors, hull.weights, room)
        self._searches, self._flight = new_simplex(n, 3), np.zeros(1, tracking.FLIGHT)
        self._record = self._flight[0]
        drift = RESIDUAL * error.unit
        noise = np.concatenate([tube.disturbance_scale * problem.estimation_error, np.zeros(m)])
        constants = {
            "units": units,
            "low": tube.low,
            "high": tube.high,
            "seen": tube.margin + noise + drift,
            "drift": drift,
            "outputs": np.vstack([np.eye(n), tube.gain]),
            "closed": problem.A + problem.B @ tube.gain,
            "P": proof.quadratic.P,
        }
        for name, array in constants.items():
            self._flight[name][0][tuple(map(slice, array.shape))] = array
        self._flight["slack"], self._flight["settling"] = proof.quadratic.slack, min(2 * len(room), MAX_STEPS)
        self._flight["spare"] = (room[-1] / np.maximum(error.unit, 1e-300)).min()
        self._recovery = Recovery(controller)
        self._low, self._high = controller.problem.actions.low, controller.problem.actions.high
        rest = np.zeros(n)
        self.step(rest), self.shift(rest), self.interval(rest), self._recovery.act(rest)
        self.reset()

    def _vector(self, values: Floats) -> Floats:
        vector = np.array(values, dtype=float)
        if vector.shape != self._shape:
            names = ", ".join(self.controller.state_names)
            raise InputError(f"state: its shape is {vector.shape}. Give {self._shape[0]} numbers: {names}.")
        return vector

    def reset(self) -> None:
        """Forget everything, as for a new flight or after a switch."""
        self._record["engaged"], self._record["fresh"], self._record["window"] = False, True, 0
        self._recovery.warm = False

    def release(self) -> None:
        """Forget the nominal state, because an assumption was seen to be broken or the set point moved ungoverned.

        Unlike `reset`, this keeps the next step cheap, so it may be called before every one.
        """
        self._record["engaged"] = False

    def step(self, state: Floats) -> tuple[Floats, bool]:
        """The action, and whether the tube's argument covers this step, whatever the controller's standing.

        Where it does not, the action is a best effort within the real limits. An unusable state gets no action at all.
        """
        state, action = self._vector(state), np.zeros(self._m)
        outcome = tracking.step(self._flight, self._searches, self._hull, self._links, state, action)
        if outcome == 0:
            action = self._recovery.act(state)
        else:
            self._recovery.warm = False
        return np.minimum(np.maximum(action, self._low), self._high), outcome == 1

    def shift(self, move: Floats) -> float:
        """Take the share of a set point's `move` that keeps the nominal state in the hull, and return that share.

        Call it at most once before each step, and move the set point by that share. With no nominal state it is 1.
        """
        return tracking.shift(self._flight, self._searches, self._hull, self._vector(move))

    def interval(self, state: Floats) -> tuple[float, float]:
        """Valid bounds on the optimal value, which may be wider than those of `query`."""
        return tracking.bounds(self._flight, self._searches, self._hull, self._planes, self._vector(state), True)

    def upper(self, state: Floats) -> float:
        """The upper bound alone, which is cheaper and is finite outside the hull too."""
        return tracking.bounds(self._flight, self._searches, self._hull, self._planes, self._vector(state), False)[1]
