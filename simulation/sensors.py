"""Sensors with noise, bias, latency and faults."""

import math
from collections import deque

import numpy as np

from intervalq.identification.measurement import Measurement, Position
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Assumptions
from intervalq.models.failures import SENSORS, Effect
from intervalq.simulation.plant import TRUTH
from intervalq.simulation.trial import Trial

HEADING_NOISE = math.radians(0.3)  # Assumed,
POSITION_NOISE = (1.0, 0.5, 0.3)  # as are these, in metres: along the runway, across it, and in height.
_POSITION = [TRUTH.index(name) for name in ("north", "east", "altitude")]
_ANGULAR = ("alpha", "q", "pitch", "beta", "p", "r", "bank")


class Sensors:
    """Turns the truth into measurements. A fault's `offset` is in degrees for an angle or a rate, and otherwise SI."""

    def __init__(self, assumptions: Assumptions, trial: Trial, frames: int) -> None:
        random = trial.random("sensors")
        bias = np.append(assumptions.bias, 0) * random.standard_normal(len(Measurement._fields))
        noise = trial.noise * np.append(assumptions.noise, HEADING_NOISE)
        self._errors = bias + noise * random.standard_normal((frames, len(bias)))
        self._errors[:, [SENSORS.index(name) for name in assumptions.absent]] = np.nan
        self._places = trial.noise * np.multiply(POSITION_NOISE, random.standard_normal((frames, len(POSITION_NOISE))))
        self._latency = assumptions.latency if trial.latency is None else trial.latency
        self._history: deque[tuple[float, Floats]] = deque()
        self._faults = [
            (strike, effect)
            for strike in trial.strikes
            for effect in strike.failure.effects
            if effect.kind.startswith("sensor-")
        ]
        self._frozen: dict[int, float] = {}

    def read(self, truth: Floats, frame: int, time: float) -> Floats:
        self._seen = self._late(truth, time) if self._latency else truth
        z = self._seen[: self._errors.shape[1]] + self._errors[frame]
        for strike, effect in self._faults:
            if progress := strike.progress(time):
                index = SENSORS.index(effect.targets[0])
                z[index] = self._faulty(effect, index, z[index], progress)
        return z

    def position(self, frame: int) -> Position:
        """The position that goes with the latest reading. The runway points north from the origin."""
        return Position(*(self._seen[_POSITION] + self._places[frame]).tolist())

    def _late(self, truth: Floats, time: float) -> Floats:
        """The truth a latency ago, between the frames on either side of that."""
        history, then = self._history, time - self._latency
        history.append((time, truth.copy()))
        while len(history) > 1 and history[1][0] <= then:
            history.popleft()
        if len(history) == 1 or then <= history[0][0]:
            return history[0][1]
        (before, earlier), (after, later) = history[0], history[1]
        return earlier + (then - before) / (after - before) * (later - earlier)

    def _faulty(self, effect: Effect, index: int, reading: float, progress: float) -> float:
        if effect.kind == "sensor-biased":
            return reading + progress * (
                math.radians(effect.severity) if SENSORS[index] in _ANGULAR else effect.severity
            )
        if effect.kind == "sensor-frozen":
            return self._frozen.setdefault(index, reading)
        return 0.0 if effect.kind == "sensor-dead" else math.nan
