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
_UNSEEN = 1e-9  # With less of a state's variance than this in its correction, no sensor shows it.


class _Memory(NamedTuple):
    """The mean `squares` of the corrections, in their own variances, and the stated deviations of the `biases`.

    `doubts` holds the seconds for which the aircraft, and the sensors, are still in doubt.
    """

    squares: Floats
    biases: Floats
    doubts: Floats


class Evidence:
    """`inflation` is the factor on the filter's covariances that the risk is worked out with."""

    def __init__(self, bank: Bank, settings: Certifying) -> None:
        self._settings, self.inflation = settings, settings.confidence
        squares, doubts = np.full(MASS, settings.first_square), np.array([0.0, settings.doubt_seconds])
        self._memory = _Memory(squares, bank.assumptions.bias[list(BIASED)], doubts)

    def weigh(self, observer: Observer, gains: Integers) -> set[Status]:
        """Take in a frame, and return the reasons against a claim. `gains` are those of the surfaces in use."""
        ekf, selector, s = observer.filter, observer.selector, self._settings
        if ekf.alarmed:  # The filter has gone back over the frames that surprised it.
            self._memory.squares[:] = 1
        step, models = ekf.correction, selector.models
        self.inflation = _inflation(self._memory.squares, step, ekf.interval, s)
        doubts = _doubts(self._memory, step, ekf.cusums.tests, ekf.interval, s)
        fits = models.misfits.item(selector.selected) <= s.misfit and selector.lead >= -s.behind
        if not (fits and _gains_fit(step, models.signatures, selector.selected, gains, s)):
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
    """Slow damage and a drifting sensor show in the alarms' tests long before those fire."""
    doubts = memory.doubts
    doubts[0], doubts[1] = doubts[0] - dt, doubts[1] - dt
    for test in tests:
        if test.evidence > s.evidence:
            doubts[int(test.sensor != NONE)] = s.doubt_seconds
    for k in range(BIASES):
        if not abs(step.x[len(step.x) - BIASES + k]) <= s.bias_sigmas * memory.biases[k]:
            doubts[1] = s.doubt_seconds
    return doubts[0] > 0, doubts[1] > 0


@pinned
@in_place
def _gains_fit(step: Correction, signatures: Floats, model: int, gains: Integers, s: Certifying) -> bool:
    fit = True
    for k in gains:
        i, designed = PARAMETERS + k, signatures[k, model]
        fit &= abs(step.x[i] - designed) + s.gain_sigmas * np.sqrt(step.P[i, i]) <= s.gain_band * abs(1 + designed)
    return fit
