"""Wrong inputs that are held for a while after a failure, as a startled crew might make them."""

import numpy as np

from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Floats
from intervalq.simulation.trial import Trial

_PUSHES = {Role.ROLL: 0.6, Role.PITCH: 0.21, Role.YAW: 0.36}  # The most of each surface's half travel. Assumed.


class Upset:
    """For the trial's `upset` seconds from its first failure, the commands stay where they were, plus a random push."""

    def __init__(self, airframe: Airframe, trial: Trial) -> None:
        self._start = min((strike.time for strike in trial.strikes), default=0.0) - 1e-9
        self._end, self._travel = self._start + trial.upset, airframe.travel
        most = np.diff(self._travel, axis=0)[0] / 2 * [_PUSHES.get(e.role, 0.0) for e in airframe.effectors]
        self._push: Floats | float = most * trial.random("upset").uniform(-1, 1, len(most))

    def hold(self, time: float, before: Floats, wanted: Floats) -> Floats:
        """The commands for the frame from `time`, given those `before` it and those that the controller `wanted`."""
        if not self._start <= time < self._end:
            return wanted
        push, self._push = self._push, 0.0
        return np.clip(before + push, *self._travel)
