"""Tell a model's thrust from its drag. Its rates show only their difference, and an engine failure needs each."""

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.aircraft.rate_model import RateModel
from intervalq.models.airframe import GRAVITY, Airframe
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import atmosphere
from intervalq.models.errors import InputError

ASSUMED_GLIDE_RATIO = 10.0
LEAST_THRUST = 1e-3  # As a share of the weight.
# Two measures of the drag agree within this factor if thrust is in proportion to the throttle. Those of a propeller
# whose speed follows the throttle differ by 2.
AGREEMENT = 1.4
_STEP = 1e-4
_THROTTLES = np.linspace(0, 1, 101)


class Throttle:
    """The throttle of a `model` that is in level trim at the state `x` under `commands`."""

    def __init__(self, bare: Airframe, model: RateModel, x: Floats, commands: Floats) -> None:
        self._bare, self._model, self._x, self._commands = bare, model, x, commands
        self.drag_assumed = False
        self._trim = float(commands[-1])
        self._slope = (self._force(self._trim + _STEP) - self._force(self._trim - _STEP)) / (2 * _STEP)

    def proportional(self, drag: float | None, linear: bool) -> Floats:
        """Make the model take shares of full thrust, and return the trim's commands in those.

        `drag` is the coefficient in trim, if the user knows it. A throttle that is such a share already stays as it is.
        """
        a = self._bare
        if self._slope <= LEAST_THRUST * a.mass * GRAVITY:  # That is refused where the engines are measured.
            return self._commands
        if drag is not None:
            return self._rescale(drag * 0.5 * atmosphere(a.altitude)[0] * a.airspeed**2 * a.area)
        by_slope = self._trim * self._slope
        if not linear:
            by_closing = self._force(self._trim) - self._force(0.0)
            if by_closing > 0 and not 1 / AGREEMENT < by_slope / by_closing < AGREEMENT:
                return self._rescale(by_closing)
        elif not self._model.takes_thrust:
            # Drag grows as the square of the speed and thrust hardly grows, so the speed's damping bounds the drag.
            by_damping = (self._force(self._trim, 1 - _STEP) - self._force(self._trim, 1 + _STEP)) / (4 * _STEP)
            assumed = a.mass * GRAVITY / ASSUMED_GLIDE_RATIO
            if by_slope > max(AGREEMENT * by_damping, assumed):
                self.drag_assumed = True
                return self._rescale(assumed)
        return self._commands

    def _force(self, throttle: float, speed_ratio: float = 1.0) -> float:
        """Thrust less drag, along the path."""
        x, commands = self._x.copy(), self._with(throttle)
        x[af.SPEED] *= speed_ratio
        return float(self._bare.mass * self._model.finite(x, commands)[af.SPEED])

    def _with(self, engines: float) -> Floats:
        commands = self._commands.copy()
        commands[self._bare.surface_count :] = engines
        return commands

    def _rescale(self, drag: float) -> Floats:
        """Give the model the curve from thrust to throttle on which the trim's thrust is `drag` (N)."""
        throttles = _THROTTLES
        thrusts = drag + np.array([self._force(throttle) for throttle in throttles]) - self._force(self._trim)
        if thrusts[0] > 0:  # Some thrust is left at idle.
            throttles, thrusts = np.insert(throttles, 0, -thrusts[0] / self._slope), np.insert(thrusts, 0, 0.0)
        # A slow propeller brakes, and a motor may reach its limit before full throttle.
        used = slice(np.flatnonzero(thrusts <= 0)[-1], int(np.argmax(thrusts)) + 1)
        throttles, thrusts = throttles[used], thrusts[used]
        if len(thrusts) < 2 or np.any(np.diff(thrusts) < 0):
            raise InputError(f"{self._model.place}: thrust falls as the throttle opens. Make it rise from 0 to full.")
        self._model.throttle_curve = thrusts / thrusts[-1], throttles
        return self._with(float(np.interp(self._trim, throttles, thrusts / thrusts[-1])))
