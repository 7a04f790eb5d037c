"""The extended Kalman filter that identifies the aircraft from its sensors and its own commands."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter

from intervalq.identification.online import cusum, screening
from intervalq.identification.online.adaptation import Correction, adapt, new_fits
from intervalq.models import airframe as af
from intervalq.models.actuators import Actuators, drive, settled
from intervalq.models.arrays import Floats, joined
from intervalq.models.body import Blend
from intervalq.models.derivatives import COEFFICIENTS
from intervalq.models.design.bank import Bank
from intervalq.models.design.filter_model import (
    BIASES,
    GUSTS,
    MASS,
    PARAMETERS,
    new_process,
    new_sight,
    observation,
    transition,
)
from intervalq.models.design.filter_noise import variances
from intervalq.models.design.signature import parameter_sizes
from intervalq.models.design.tuning import Tuning
from intervalq.models.failures import SENSORS
from intervalq.models.wind import DOWN_GUST

# How far from the trim a first reading may be. The airspeed's range is a ratio.
_BELIEVABLE = {"alpha": 1, "q": 3, "pitch": 1.5, "beta": 1, "p": 6, "r": 3, "bank": math.pi, "altitude": 15_000}
_SLOWEST, _FASTEST = 0.4, 2.5
_AT_REST = 1.0  # Below this speed the equations of motion mean nothing, m/s.
# No damage makes these sensors jump, so a lone jump in one is the sensor's own.
_SMOOTH = [SENSORS.index(name) for name in ("airspeed", "alpha", "pitch", "beta", "bank", "altitude", "climb_rate")]


class _Past(NamedTuple):
    """A frame's inputs, and the filter as it was before them."""

    z: Floats
    commands: Floats
    x: Floats
    P: Floats
    memory: Floats


class AircraftFilter(ExtendedKalmanFilter):
    """One filter over both axes, so that their coupling is modelled and not mistaken for damage.

    The state is laid out in `filter_model`. Its parameters are changes to the healthy aircraft, and stay nearly fixed
    until an alarm re-opens their covariance. `commands` are those that the effectors hold at the start.

    Attributes
    ----------
    alarmed
        Whether the latest step re-opened the parameters.
    discarded
        Whether it threw a reading away, or started again.
    evidence
        The log-likelihood ratio of the likeliest change of a parameter since then.
    health
        Each sensor's health, as defined in `screening`.
    """

    def __init__(self, bank: Bank, tuning: Tuning, first: Floats, commands: Floats) -> None:
        assumed, airframe, count = bank.assumptions, bank.airframe, len(bank.parameters)
        super().__init__(PARAMETERS + count + BIASES, len(SENSORS))
        self.bank, self.tuning, self.dt, self.body = bank, tuning, bank.dt, Blend([airframe]).body
        self.parameters = slice(PARAMETERS, PARAMETERS + count)
        self._stated = variances(assumed, bank.tolerance, tuning.doubts, assumed.gust_sigma)
        self.sight, process = new_sight(self.dim_x, assumed.noise), new_process(self.dim_x, airframe.span)
        self.F, self.Q, self.H = process.F, process.Q, self.sight.H

        alarms, actuators = tuning.alarms, settled(airframe, commands, bank.dt)
        sensor_steps = np.where(np.arange(self.dim_z) == af.SPEED, alarms.airspeed_step, alarms.sensor_step)
        shares = np.where(np.arange(count) < len(COEFFICIENTS), alarms.offset_step, alarms.slope_step)
        tests, errors = cusum.new_cusums(sensor_steps, shares * parameter_sizes(airframe), self.dim_x)
        # All that a frame changes, but for x and P, lies in one array, so that one copy can undo the frame.
        self._memory, kept = joined(
            sensors=screening.new_screen(self.dim_z),
            actuators=actuators.state,
            commands=actuators.commands,
            gust_variance=process.gust_variance,
            fits=new_fits(tuning.doubts.calmest, tuning.doubts.roughest),
            drifts=self._stated.drifts,
            tests=tests,
            errors=errors,
        )
        self._sensors, self._fits, self.health = kept["sensors"], kept["fits"], kept["sensors"]["health"]
        self.actuators = Actuators(actuators.limits, kept["actuators"], kept["commands"], actuators.path)
        self.process = process._replace(gust_variance=kept["gust_variance"], drifts=kept["drifts"])
        self.cusums = cusum.Cusums(kept["tests"], kept["errors"])
        self._history: deque[_Past] = deque(maxlen=tuning.surprises.rewind_frames)
        self._innovation, self._used, self._nothing = np.zeros((3, self.dim_z))
        self.alarmed, self.discarded, self.evidence, self._age = False, False, 0.0, 0
        self.x, self._frames = np.zeros(self.dim_x), 0
        self._start(first)

    def _start(self, z: Floats) -> None:
        """Take the motion from the readings, where they could be true. What is known of the aircraft is kept."""
        usual, doubts = self.bank.trim.state, self.tuning.doubts
        known = np.abs(z[:GUSTS] - usual) < [_BELIEVABLE.get(name, math.inf) for name in SENSORS[:GUSTS]]
        known[af.SPEED] = _SLOWEST < z[af.SPEED] / usual[af.SPEED] < _FASTEST
        self.x = np.where(np.isfinite(self.x) & (np.arange(self.dim_x) >= MASS), self.x, 0.0)
        self.x[:GUSTS], self.x[-BIASES:] = np.where(known, z[:GUSTS], usual), 0.0
        first = self._stated.first.copy()
        first[:GUSTS] *= np.where(known, 1, doubts.no_reading)
        self.P = np.diag(first)
        self._sensors[:], self._fits[:] = screening.new_screen(self.dim_z), new_fits(doubts.calmest, doubts.roughest)
        cusum.forget(self.cusums)
        self.process.gust_variance[:] = doubts.first_weather * first[GUSTS:MASS]
        self.process.gust_variance[DOWN_GUST] = doubts.first_down_weather * first[GUSTS + DOWN_GUST]
        self._history.clear()
        if self._frames > self.tuning.surprises.shaky_frames:
            self.reopen()
        self.P_prior, self.evidence, self.discarded = self.P.copy(), 0.0, True

    def predict_x(self, u: Floats) -> None:
        drive(self.actuators, u, self.dt)
        transition(self.body, self.process, self.x, self.actuators.path, self.dt)

    def step(self, z: Floats, commands: Floats) -> None:
        """Take in the readings `z`, a frame after the effectors were given `commands`."""
        self.alarmed = self.discarded = False
        self._frames += 1
        if not self._filter(z.copy(), commands.copy()):
            self._rewind(self.tuning.surprises.onset_frames)
        elif self.evidence > self.tuning.alarms.evidence:
            self._rewind(self._age + 1)

    def _filter(self, z: Floats, commands: Floats) -> bool:
        """One frame. It stops short and returns False at a surprise that only an alarm can explain."""
        tuning, surprises = self.tuning, self.tuning.surprises
        self._history.append(_Past(z, commands, self.x.copy(), self.P.copy(), self._memory.copy()))
        self.predict(commands)
        observation(self.body, self.sight, self.x, self.actuators.path, self.dt)
        screening.screen(self._sensors, tuning.screening, z, self.sight, self._innovation, self._used)
        sane = math.isfinite(self.H.sum()) and self.x[af.SPEED] > _AT_REST
        if not sane or self._correct() > surprises.chi_square:
            isolated = np.count_nonzero(self.health == screening.WRONG)
            if not sane or self._frames <= surprises.shaky_frames or isolated > surprises.most_isolated:
                self._start(z)
                return True
            if not self._drop_jumps() and not self._drop_outlier(_SMOOTH):
                if not self.alarmed:
                    return False
                self._explain_surprise()
        update = cusum.Update(self.F, self.H, self.K, self.y, self.SI, self._used)
        self.evidence, self._age = cusum.accumulate(self.cusums, update, tuning.alarms)
        correction = Correction(self.x_prior, self.P_prior, self.x, self.P)
        adapt(self.process, self._fits, correction, self._stated, tuning.weather)
        return True

    def _rewind(self, frames: int) -> None:
        """Re-open the parameters where the change began, and filter again from there, so that no evidence is lost."""
        past, onset = list(self._history)[-frames:], self.tuning.surprises.onset_frames
        if not past:
            return self.reopen()
        self.x, self.P, self._memory[:] = past[0].x, past[0].P, past[0].memory
        for count, frame in enumerate(past, 1):
            # A frame before the true onset would close what shows at once, such as lift.
            if count <= onset:
                self.reopen()
            if count == min(onset, len(past)):
                cusum.keep_sensors(self.cusums, self.tuning.alarms)
            self._filter(frame.z, frame.commands)

    def reopen(self) -> None:
        """Allow for a failure of any stored size in every parameter."""
        self._widen(self.P, self._I[:, self.parameters])
        self._history.clear()

    def isolate(self, sensor: int) -> None:
        """Stop using a sensor."""
        record = self._sensors[sensor]
        record["health"], record["agreements"] = screening.WRONG, 0
        record["residual"] = self.tuning.screening.first_residual
        self._history.clear()
        cusum.forget(self.cusums)

    def undo(self, test: int, size: float) -> None:
        """Isolate the sensor of one CUSUM test, and undo what a step of `size` times that test's has done."""
        error = size * self.cusums.errors[:, test]
        self.x = self.x + error
        self.P = self.P + self.tuning.surprises.undo_doubt * np.outer(error, error)
        self.isolate(self.cusums.tests[test]["sensor"])

    def _correct(self) -> float:
        """Update, and return the innovations' chi-square. They are already scaled, so `R` is the identity."""
        self.update(self._innovation, self._jacobian, self._zero)
        return float(self.y @ self.SI @ self.y)

    def _jacobian(self, _: Floats) -> Floats:
        return self.H

    def _zero(self, _: Floats) -> Floats:
        return self._nothing

    def _retry(self) -> float:
        self.x, self.P = self.x_prior, self.P_prior
        return self._correct()

    def _widen(self, P: Floats, effect: Floats) -> None:
        # Shrinking first stops a parameter that nothing excites from growing with every alarm.
        shrink, reach = np.ones(self.dim_x), self.bank.reach
        kept = self.tuning.surprises.kept_reach * reach
        shrink[self.parameters] = np.minimum(1, kept / np.sqrt(P.diagonal()[self.parameters]))
        P *= np.outer(shrink, shrink)
        P += (effect * reach**2) @ effect.T
        cusum.forget_parameters(self.cusums)
        self.alarmed = True

    def _explain_surprise(self) -> None:
        """Redo a step that is a surprise even after an alarm: blame new damage, one sensor, or the filter itself."""
        surprises = self.tuning.surprises
        self._widen(self.P_prior, self.F[:, self.parameters])
        if self._retry() > surprises.chi_square and not self._drop_outlier(list(range(self.dim_z))):
            unsure = np.arange(MASS)
            self.P_prior[unsure, unsure] += *self._stated.first[:GUSTS], *surprises.rougher * self.process.gust_variance
            cusum.forget(self.cusums)
            self._retry()

    def _drop_outlier(self, suspects: list[int]) -> bool:
        """Leave out the one reading that accounts for the surprise, if it is among the suspects."""
        surprises, weighted = self.tuning.surprises, self.SI @ self.y
        accounted = weighted**2 / self.SI.diagonal()
        sensor = int(accounted.argmax())
        allowed = max(surprises.rest * surprises.chi_square, surprises.rest_of_outlier * accounted[sensor])
        if sensor not in suspects or self.y @ weighted - accounted[sensor] > allowed:
            return False
        self._discard([sensor])
        return True

    def _drop_jumps(self) -> bool:
        """If several readings have jumped as no aircraft can, leave out every one that is far off."""
        far = np.abs(self.y) / np.sqrt(self.S.diagonal())
        if np.count_nonzero(far[_SMOOTH] > self.tuning.surprises.jump) <= 1:
            return False
        self._discard(np.flatnonzero(far > self.tuning.surprises.far).tolist())
        return True

    def _discard(self, sensors: list[int]) -> None:
        strikes = self._sensors["strikes"]
        for sensor in sensors:
            self.H[sensor] = self._innovation[sensor] = self._used[sensor] = 0
            strikes[sensor] += 1
            if strikes[sensor] > self.tuning.screening.strikes_to_isolate:
                self.isolate(sensor)
        self.discarded = True
        self._retry()
