"""Test what a risk assumes of the filter and of the aircraft: its corrections, its sensors and its parameters."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from intervalq.identification.online.adaptation import Correction
from intervalq.identification.online.cusum import NONE
from intervalq.models.arrays import Floats, Integers, Records
from intervalq.models.design.bank import Bank
from intervalq.models.design.certifying import Certifying
from intervalq.models.design.filter_model import BIASED, BIASES, MASS, PARAMETERS
from intervalq.models.kernels import in_place
from intervalq.models.pinning import pinned
from intervalq.onboard.observer import Observer
from intervalq.onboard.status import Status

_DOUBTS = Status.IDENTIFYING, Status.ESTIMATE
_AIRCRAFT, _SENSORS, _SUSPECT = range(3)
_UNSEEN = 1e-9  # With less of a state's variance than this in its correction, no sensor shows it.


class _Memory(NamedTuple):
    """The mean `squares` of the corrections, in their own variances, and the stated deviations of the `biases`.

    `doubts` holds the seconds for which the aircraft and the sensors are in doubt, and the aircraft is suspect.
    `trends` holds the fading
    sum of each state's corrections, and `expected` that sum's variance.
    """

    squares: Floats
    biases: Floats
    doubts: Floats
    trends: Floats
    expected: Floats


class AssumptionTests:
    """`inflation` is the factor on the filter's covariances that the risk is worked out with."""

    def __init__(self, bank: Bank, settings: Certifying) -> None:
        self._settings, self.inflation = settings, settings.confidence
        squares, doubts = np.full(MASS, settings.first_square), np.array([0.0, settings.doubt_seconds, 0.0])
        trends = np.zeros((2, PARAMETERS + len(bank.parameters) + BIASES))
        self._memory = _Memory(squares, bank.assumptions.bias[list(BIASED)], doubts, *trends)

    @property
    def suspect(self) -> bool:
        """Whether there is a hint of damage, which more probing would confirm or dispel."""
        return self._memory.doubts.item(_SUSPECT) > 0

    def weigh(self, observer: Observer, gains: Integers) -> set[Status]:
        """Take in a frame, and return the reasons against a claim. `gains` are those of the surfaces in use."""
        ekf, selector, s = observer.filter, observer.selector, self._settings
        if ekf.alarmed:  # The filter has gone back over the frames that surprised it.
            self._memory.squares[:], self._memory.trends[:] = 1, 0
        step, (models, index) = ekf.correction, selector.in_use
        self.inflation = _inflation(self._memory.squares, step, ekf.interval, s)
        doubts = _doubts(self._memory, step, ekf.cusums.tests, ekf.interval, s)
        fits = models.misfits.item(index) <= s.misfit and selector.lead >= -s.behind
        if not (fits and _gains_fit(step, models.signatures, index, gains, s)):
            self._memory.doubts[_SUSPECT] = s.suspect_seconds
            return {Status.IDENTIFYING}
        return set(compress(_DOUBTS, doubts))


@pinned
@in_place
def _inflation(squares: Floats, step: Correction, dt: float, s: Certifying) -> float:
    most = 1.0
    for i in range(len(squares)):
        variance = step.P_prior[i, i] - step.P[i, i]
        square = (step.x[i] - step.x_prior[i]) ** 2 / variance if variance > _UNSEEN * step.P[i, i] else 1.0
        squares[i] += min(dt / s.correction_seconds, 1.0) * (min(square, s.wildest) - squares[i])
        most = max(most, squares[i])
    return s.confidence * most


@pinned
@in_place
def _doubts(memory: _Memory, step: Correction, tests: Records, dt: float, s: Certifying) -> tuple[bool, bool]:
    """Slow damage and a drifting sensor pull the estimate one way, long before it arrives or an alarm fires."""
    doubts, biases, kept = memory.doubts, len(step.x) - BIASES, 1 - min(dt / s.trend_seconds, 1.0)
    for i in range(len(doubts)):
        doubts[i] -= dt
    for test in tests:
        _doubt(doubts, test.sensor != NONE, test.evidence / s.evidence, s)
    for i in range(PARAMETERS, len(step.x)):
        memory.trends[i] = kept * memory.trends[i] + step.x[i] - step.x_prior[i]
        memory.expected[i] = kept * kept * memory.expected[i] + max(step.P_prior[i, i] - step.P[i, i], 0.0)
        _doubt(doubts, i >= biases, (memory.trends[i] / s.trend_sigmas) ** 2 / memory.expected[i], s)
    for k in range(BIASES):
        _doubt(doubts, True, abs(step.x[biases + k]) / (s.bias_sigmas * memory.biases[k]), s)
    return doubts[_AIRCRAFT] > 0, doubts[_SENSORS] > 0


@in_place
def _doubt(doubts: Floats, of_sensor: bool, share: float, s: Certifying) -> None:
    """Take in one test, which has this `share` of the evidence that it needs."""
    if share > 1:
        doubts[_SENSORS if of_sensor else _AIRCRAFT] = s.doubt_seconds
    if share > s.suspect and not of_sensor:
        doubts[_SUSPECT] = s.suspect_seconds


@pinned
@in_place
def _gains_fit(step: Correction, signatures: Floats, model: int, gains: Integers, s: Certifying) -> bool:
    fit = True
    for k in gains:
        i, designed = PARAMETERS + k, 1 + signatures[k, model]
        ratio, doubt = (1 + step.x[i]) / designed, s.gain_sigmas * np.sqrt(step.P[i, i]) / abs(designed)
        fit &= 1 / s.gain_factor + doubt <= ratio <= s.gain_factor - doubt
    return fit
