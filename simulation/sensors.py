"""Sensors with noise, bias and faults."""

import math

import numpy as np

from intervalq.identification.measurement import Measurement
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Assumptions
from intervalq.models.failures import SENSORS, Effect
from intervalq.simulation.trial import Trial

HEADING_NOISE = math.radians(0.3)  # Assumed.
_ANGULAR = ("alpha", "q", "pitch", "beta", "p", "r", "bank")


class Sensors:
    """Turns the truth into measurements. A fault's `offset` is in degrees for an angle or a rate, and otherwise SI."""

    def __init__(self, assumptions: Assumptions, trial: Trial, frames: int) -> None:
        random = trial.random("sensors")
        bias = np.append(assumptions.bias, 0) * random.standard_normal(len(Measurement._fields))
        self._errors = bias + np.append(assumptions.noise, HEADING_NOISE) * random.standard_normal((frames, len(bias)))
        self._faults = [
            (strike, effect)
            for strike in trial.strikes
            for effect in strike.failure.effects
            if effect.kind.startswith("sensor-")
        ]
        self._frozen: dict[int, float] = {}

    def read(self, truth: Floats, frame: int, time: float) -> Floats:
        z = truth[: self._errors.shape[1]] + self._errors[frame]
        for strike, effect in self._faults:
            if progress := strike.progress(time):
                index = SENSORS.index(effect.targets[0])
                z[index] = self._faulty(effect, index, z[index], progress)
        return z

    def _faulty(self, effect: Effect, index: int, reading: float, progress: float) -> float:
        if effect.kind == "sensor-biased":
            return reading + progress * (
                math.radians(effect.severity) if SENSORS[index] in _ANGULAR else effect.severity
            )
        if effect.kind == "sensor-frozen":
            return self._frozen.setdefault(index, reading)
        return 0.0 if effect.kind == "sensor-dead" else math.nan
