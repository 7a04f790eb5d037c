"""Fly a linear controller, one step at a time and with bounded work."""

from typing import Any

import numpy as np

from intervalq.controllers.linear import tracking
from intervalq.controllers.linear.constants import constants_of
from intervalq.controllers.linear.controller import LinearController
from intervalq.controllers.linear.records import FLIGHT
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError


class Policy:
    """The stateful policy of a controller. States are the estimate minus the set point, in the problem's units.

    It keeps a nominal state in the hull, and adds the tube's feedback on the estimate's departure from it. After
    construction it neither compiles nor reads the disk. A copy of it starts a new flight.

    Raises
    ------
    InputError
        If the controller's certificate does not hold.
    """

    def __init__(self, controller: LinearController) -> None:
        self.controller, self._constants = controller, constants_of(controller)
        (n, m), flight = controller.problem.B.shape, np.zeros(1, FLIGHT)
        self._given, self._action = flight["given"][0, :n], flight["action"][0, :m]
        self.pair = flight["pair"][0, : n + m]
        self._records = self._constants.record, flight
        # Every kernel is loaded now, so that none is in flight.
        for kernel in (*tracking.KERNELS.values(), tracking.plan, tracking.follow):
            kernel(*self._records)
        self.reset()

    def __reduce__(self) -> tuple[Any, ...]:
        # The constants hold addresses in this process, so a copy is built anew.
        return Policy, (self.controller,)

    def _give(self, values: Floats) -> None:
        if len(values) != len(self._given):
            names = ", ".join(self.controller.state_names)
            raise InputError(f"state: it has {len(values)} numbers. Give {len(self._given)} numbers: {names}.")
        self._given[:] = values

    def reset(self) -> None:
        """Forget everything, as for a new flight or after a switch."""
        tracking.reset(*self._records)

    def release(self) -> None:
        """Forget the nominal state, because an assumption was seen to be broken or the set point moved ungoverned.

        Unlike `reset`, this keeps the next step cheap, so it may be called before every one.
        """
        tracking.release(*self._records)

    def step(self, state: Floats) -> tuple[Floats, bool]:
        """The action, and whether the tube's argument covers this step, whatever the controller's standing.

        Where it does not, the action is a best effort within the real limits. It is zero for a state with a NaN.
        """
        self._give(state)
        covered = tracking.step(*self._records)
        return self._action.copy(), covered

    def plan(self, state: Floats) -> Floats:
        """The best effort's action, for a step that could not be covered anyway. It drops the nominal state."""
        self._give(state)
        return self._action.copy() if tracking.plan(*self._records) else np.zeros_like(self._action)

    def follow(self, nominal: Floats) -> None:
        """For a caller that adds the tube's feedback itself: take a step from as near this `nominal` state as it can.

        `pair` then holds the nominal state and action of that step.
        """
        self._give(nominal)
        tracking.follow(*self._records)

    def shift(self, move: Floats) -> float:
        """Take the share of a set point's `move` that keeps the nominal state in the hull, and return that share.

        Call it at most once before each step, and move the set point by that share. With no nominal state it is 1.
        """
        self._give(move)
        return tracking.shift(*self._records)

    def interval(self, state: Floats) -> tuple[float, float]:
        """Valid bounds on the optimal value, which may be wider than those of `query`."""
        self._give(state)
        return tracking.lower(*self._records), tracking.upper(*self._records)

    def upper(self, state: Floats) -> float:
        """The upper bound alone, which is cheaper and is finite outside the hull too."""
        self._give(state)
        return tracking.upper(*self._records)
