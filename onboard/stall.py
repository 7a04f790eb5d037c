"""Hand the pitch surfaces to a nonlinear controller beyond the linear one's angle of attack."""

import numpy as np

from intervalq.controllers.cells.controller import CellController
from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Floats


class StallPilot:
    """Flies `controller`, at the full thrust that it was trained for, from when alpha passes `limit`.

    The linear controller takes over again once alpha is `recovered` below that.
    """

    def __init__(
        self, controller: CellController, airframe: Airframe, limit: float, recovered: float, dt: float
    ) -> None:
        roles = np.array([effector.role for effector in airframe.effectors])
        self._controller, self._limit, self._recovered = controller, limit, recovered
        self._surfaces, self._engines = np.flatnonzero(roles == Role.PITCH), np.flatnonzero(roles == Role.THRUST)
        self._full, self._frames = airframe.travel[1][self._engines], max(round((controller.model.dt or dt) / dt), 1)
        self._elevator = controller.act((limit, 0.0, 0.0))[0][0]
        self.active, self._flown = False, 0

    def watch(self, alpha: float) -> bool:
        """Whether this frame is the stall controller's."""
        self._flown *= self.active
        self.active = bool(alpha > self._limit - self._recovered * self.active)
        return self.active

    def step(self, alpha: float, q: float, pitch: float, commands: Floats) -> None:
        if self._flown % self._frames == 0:
            self._elevator = self._controller.act((alpha, q, pitch))[0][0]
        self._flown += 1
        commands[self._surfaces], commands[self._engines] = self._elevator, self._full
