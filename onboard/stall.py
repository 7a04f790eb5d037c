"""Hand the pitch surfaces to a nonlinear controller beyond the linear one's angle of attack."""

import math

import numpy as np

from intervalq.controllers.cells.controller import CellController
from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Floats

RECOVERED = math.radians(2)  # How far below the limit alpha must be for the linear controller to take over again.


class StallPilot:
    """Flies `controller`, at the full thrust that it was trained for, from when alpha passes `limit`."""

    def __init__(self, controller: CellController, airframe: Airframe, limit: float, dt: float) -> None:
        roles = np.array([effector.role for effector in airframe.effectors])
        self._controller, self._limit = controller, limit
        self._surfaces, self._engines = np.flatnonzero(roles == Role.PITCH), np.flatnonzero(roles == Role.THRUST)
        self._full, self._frames = airframe.travel[1][self._engines], max(round((controller.model.dt or dt) / dt), 1)
        self._elevator = controller.act((limit, 0.0, 0.0))[0][0]
        self.active, self._flown = False, 0

    def watch(self, alpha: float) -> bool:
        """Whether this frame is the stall controller's."""
        self._flown *= self.active
        self.active = bool(alpha > self._limit - RECOVERED * self.active)
        return self.active

    def step(self, alpha: float, q: float, pitch: float, commands: Floats) -> None:
        if self._flown % self._frames == 0:
            self._elevator = self._controller.act((alpha, q, pitch))[0][0]
        self._flown += 1
        commands[self._surfaces], commands[self._engines] = self._elevator, self._full
