"""The filter and the selector together: what the aircraft is, and whether a sensor explains it better than damage."""

import math
from typing import NamedTuple

import numpy as np

from intervalq.identification.online.cusum import NONE, Cusums
from intervalq.identification.online.ekf import AircraftFilter, Frame
from intervalq.identification.online.screening import SOUND
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Bank
from intervalq.models.design.filter_model import MASS, PARAMETERS
from intervalq.models.design.tuning import Tuning
from intervalq.models.envelope import Aeroplane
from intervalq.models.kernels import kernel
from intervalq.models.pinning import pinned
from intervalq.models.wind import FORWARD_GUST
from intervalq.onboard.distance import Models, departure, weigh
from intervalq.onboard.scheduler import Scheduler
from intervalq.onboard.selector import Selector

_NO_INFORMATION = 1e-9


class _Suspect(NamedTuple):
    """A sensor's step: its CUSUM `test`, its `size`, the distance `explained`, its `gap` to any other sensor's, and
    the squared `misfit` that remains.
    """

    test: int
    size: float
    explained: float
    gap: float
    misfit: float


class Observer:
    """Follows a flight from its `first` frame, near `bank`.

    Attributes
    ----------
    doubted
        Whether a faulty sensor now explains the readings clearly better than any model does.
    since_alarm
        Seconds since the filter last re-opened its parameters.
    """

    def __init__(self, aeroplane: Aeroplane, bank: Bank, tuning: Tuning, first: Frame) -> None:
        self.filter, self.selector = AircraftFilter(aeroplane, bank, tuning, first), Selector(bank, tuning.selecting)
        self._settings, self._unknown, self._carried = tuning.diagnosis, tuning.selecting.unknown, tuning.doubts.carried
        self.doubted, self.since_alarm, self._doubted_for, self._looks = False, math.inf, 0.0, 0
        self._unmisled = np.flatnonzero(~np.isin(bank.parameters, ("CLa", "Cma")))
        self.scale_to(bank)

    def scale_to(self, bank: Bank) -> None:
        """Take the sizes of failures from another point of the schedule."""
        usual = bank.trim.state[af.ALPHA]
        self._linear_alpha = usual + self._settings.near_stall * (bank.airframe.stall_alpha - usual)
        self.filter.scale_to(bank)

    def move(self, scheduler: Scheduler, share: float) -> None:
        """Blend the stored models anew, after this `share` of a move between points.

        A failure's parameters change with the condition, so the estimate is carried along with its model.
        """
        ekf, models, points, selected = self.filter, self.selector.models, scheduler.points, self.selector.selected
        before = models.signatures[:, selected].copy()
        unexplained, spread = self._carried * (ekf.x[ekf.parameters] - before), models.spreads[:, selected]
        doubt = share * (np.diag(models.tolerance**2 + unexplained**2) + np.outer(spread, spread))
        models.signatures[:], models.spreads[:] = scheduler.blend(points.signatures), scheduler.blend(points.spreads)
        models.tolerance[:] = scheduler.blend(points.tolerance)
        ekf.carry(models.signatures[:, selected] - before, doubt)

    @property
    def identifying(self) -> bool:
        """Whether the aircraft is still being worked out after an alarm."""
        s = self._settings
        return self.since_alarm < s.settling * (1 if self.selector.lead > s.clear_lead else 2)

    @property
    def will_look_again(self) -> bool:
        """Whether the parameters are to be re-opened without an alarm, because nothing fits."""
        s = self._settings
        return self._looks > 0 and self.since_alarm < s.settling and self.selector.misfit > s.poor_fit

    @property
    def airspeed_deviation(self) -> float:
        """Of the true airspeed from the estimate: the forward gust's, and more where no sensor anchors that."""
        ekf = self.filter
        drift = 0.0 if ekf.health[af.SPEED] == SOUND else self._settings.blind_speed * ekf.x.item(af.SPEED)
        return math.sqrt(ekf.process.gust_variance.item(FORWARD_GUST) + drift**2)

    def is_unfit(self, misfit: float) -> bool:
        """Whether the model in use misfits by more than this, and the aircraft is plainly damaged.

        In rough air the filter trades the gusts' strength against the slopes with alpha, most of all near the speed of
        sound. So the healthy model must misfit without those too.
        """
        (models, index), stored, ekf = self.selector.in_use, self.selector.models, self.filter
        if models.misfits.item(index) <= misfit or stored.misfits.item(0) <= self._settings.damaged:
            return False
        kept = self._unmisled
        estimate, doubt = ekf.x[PARAMETERS + kept], ekf.P[np.ix_(PARAMETERS + kept, PARAMETERS + kept)]
        return bool(estimate @ np.linalg.solve(doubt + np.diag(stored.tolerance[kept] ** 2), estimate) > self._unknown)

    def best_guess(self, openness: float) -> Floats:
        """The parameters' mean, if they are within `openness` times the tolerance of the selected model's.

        The estimate counts where the readings have shown it, and the model where they have not.
        """
        ekf, (models, index) = self.filter, self.selector.in_use
        signature, variances = models.signatures[:, index], (openness * models.tolerance) ** 2
        doubt = ekf.P[ekf.parameters, ekf.parameters] + np.diag(variances)
        return signature + variances * np.linalg.solve(doubt, ekf.x[ekf.parameters] - signature)

    def step(self, frame: Frame) -> None:
        """Take in one frame."""
        ekf, selector, s = self.filter, self.selector, self._settings
        if ekf.health[af.SPEED] > SOUND and not (self.identifying or selector.unknown):
            # Without the airspeed, a slower and lighter aircraft with more lift flies alike, and the filter drifts so.
            (models, index), worth = selector.in_use, frame.interval / s.blind_seconds
            ekf.know_mass(1 + ekf.x.item(MASS))
            ekf.anchor(models.signatures[:, index], models.tolerance**2 / worth)
        ekf.step(frame)
        if ekf.alarmed:
            self._looks = s.second_looks
        elif self.will_look_again and self.since_alarm > s.look_seconds:
            # A failure that was still developing at the alarm leaves the filter sure of a blend that never was.
            self._looks -= 1
            ekf.reopen()
        self.since_alarm = 0.0 if ekf.alarmed else self.since_alarm + frame.interval
        estimate = ekf.x[ekf.parameters]
        selector.measure(estimate, ekf.P[ekf.parameters, ekf.parameters].copy())
        selector.decide(estimate, self._weigh_sensors(estimate), frame.interval)

    def _weigh_sensors(self, estimate: Floats) -> float:
        """Isolate a sensor that has long been the best explanation, and return its lead over every model."""
        ekf, selector, s = self.filter, self.selector, self._settings
        models, index = selector.in_use
        suspect = _Suspect(*_suspect(ekf.cusums, models, index, estimate, s.suspect))
        lead = selector.least - (models.distances[index] - suspect.explained + s.sensor_prior)
        plausible = suspect.misfit < 2 * self._unknown
        self.doubted = lead > s.sensor_margin / 2 and plausible
        sure = (
            # Damage that is still developing has explained part of the readings too, short of an alarm.
            lead - 2 * max(ekf.evidence - s.usual_evidence, 0) > s.sensor_margin
            and suspect.gap > s.sensor_gap
            and suspect.misfit < self._unknown
            # Near the stall the model is the first suspect, and the vane is the sensor that can least be spared.
            and ekf.x[af.ALPHA] < self._linear_alpha
        )
        self._doubted_for = self._doubted_for + ekf.interval if sure else 0.0
        if self._doubted_for > s.sensor_dwell:
            ekf.undo(suspect.test, suspect.size)
            self._doubted_for = 0.0
        return lead if plausible else -math.inf


@pinned
@kernel
def _suspect(
    cusums: Cusums, models: Models, model: int, estimate: Floats, least_evidence: float
) -> tuple[int, float, float, float, float]:
    """The sensor step that best explains the readings, if the aircraft is still `model`.

    Such a step accounts for innovations, and for whatever it has dragged the parameters by.
    """
    off, drag = departure(models, model, estimate), np.empty(len(estimate))
    pull = weigh(models, model, off)
    best, size, most, second, misfit = 0, 0.0, 0.0, 0.0, 0.0
    for c, test in enumerate(cusums.tests):
        if test.sensor == NONE or (test.evidence <= least_evidence and not test.kept):
            continue
        for i in range(len(drag)):
            drag[i] = cusums.errors[PARAMETERS + i, c]
        dragged = weigh(models, model, drag)
        off_off = off_drag = drag_drag = 0.0
        for i in range(len(drag)):
            off_off += off[i] * pull[i]
            off_drag -= drag[i] * pull[i]
            drag_drag += drag[i] * dragged[i]
        step = (test.score + off_drag) / (test.information + drag_drag + _NO_INFORMATION)
        explained, same_sensor = step * (test.score + off_drag), test.sensor == cusums.tests[best].sensor
        if explained > most:
            second = second if same_sensor else most
            best, size, most, misfit = c, step, explained, off_off - 2 * step * off_drag + step**2 * drag_drag
        elif not same_sensor:
            second = max(second, explained)
    return best, size, most, most - second, misfit
