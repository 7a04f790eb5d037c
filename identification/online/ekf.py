"""The extended Kalman filter that identifies the aircraft from its sensors and its own commands."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter

from intervalq.identification.online import cusum, screening
from intervalq.identification.online.adaptation import (
    Correction,
    adapt_process,
    adapt_sensors,
    allow_rolling,
    confine,
    new_fits,
)
from intervalq.identification.online.trail import Trail, extend, new_trail, stretch
from intervalq.models import airframe as af
from intervalq.models import wind
from intervalq.models.actuators import Actuators, drive, settled
from intervalq.models.arrays import Floats, fields, joined
from intervalq.models.body import Body
from intervalq.models.derivatives import COEFFICIENTS
from intervalq.models.design.bank import Bank
from intervalq.models.design.filter_model import (
    BIASES,
    GUSTS,
    LATENCY,
    MASS,
    PARAMETERS,
    Process,
    Sight,
    new_process,
    new_sight,
    observation,
    spread,
    transition,
)
from intervalq.models.design.filter_noise import variances
from intervalq.models.design.signature import parameter_sizes
from intervalq.models.design.tuning import Tuning
from intervalq.models.envelope import Aeroplane, Setting
from intervalq.models.failures import SENSORS
from intervalq.models.kernels import in_place, kernel
from intervalq.models.pinning import pinned
from intervalq.models.wind import DOWN_GUST, FORWARD_GUST, ROLLING_GUST

# How far from the trim a first reading may be. The airspeed's range is a ratio.
_BELIEVABLE = {"alpha": 1, "q": 3, "pitch": 1.5, "beta": 1, "p": 6, "r": 3, "bank": math.pi, "altitude": 15_000}
_SLOWEST, _FASTEST = 0.4, 2.5
_AT_REST = 1.0  # Below this speed the equations of motion mean nothing, m/s.
# No damage makes these sensors jump, so a lone jump in one is the sensor's own.
_SMOOTH = [SENSORS.index(name) for name in ("airspeed", "alpha", "pitch", "beta", "bank", "altitude", "climb_rate")]


class Frame(NamedTuple):
    """The readings `z`, taken `interval` seconds after the effectors were given `commands`, and the aircraft's setting.

    A frame that was missed has no readings.
    """

    z: Floats | None
    commands: Floats
    interval: float
    setting: Setting


class _Past(NamedTuple):
    """A frame, and the filter as it was before it."""

    frame: Frame
    x: Floats
    P: Floats
    memory: Floats


class AircraftFilter(ExtendedKalmanFilter):
    """One filter over both axes, so that their coupling is modelled and not mistaken for damage.

    The state is laid out in `filter_model`. Its parameters are changes to the healthy `aeroplane`, and stay nearly
    fixed until an alarm re-opens their covariance. It runs for the whole flight, from its `first` frame near `bank`.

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

    SI: Floats  # filterpy keeps the inverse of the innovations' covariance here.

    def __init__(self, aeroplane: Aeroplane, bank: Bank, tuning: Tuning, first: Frame) -> None:
        assumed, count, states = bank.assumptions, len(bank.parameters), PARAMETERS + len(bank.parameters) + BIASES
        super().__init__(states, len(SENSORS))
        self.aeroplane, self.tuning, self.interval = aeroplane, tuning, bank.dt
        self.parameters, self._fitted = slice(PARAMETERS, PARAMETERS + count), ~np.isin(SENSORS, assumed.absent)
        sight, process = new_sight(states, assumed.noise), new_process(states, bank.airframe.span)
        actuators, trail = settled(bank.airframe, first.commands, bank.dt), new_trail(first.commands, bank.dt)
        tests, errors = cusum.new_cusums(self.dim_z, count, states)
        # All that a frame changes, but for x and P, lies in one array, so that one copy can undo the frame.
        self._memory, kept = joined(
            sensors=screening.new_screen(self._fitted),
            sigma=tuning.weather.first_noise * sight.sigma,
            noise_frames=np.zeros(self.dim_z),
            actuators=actuators.state,
            commands=actuators.commands,
            ages=trail.ages,
            positions=trail.positions,
            gust_variance=process.gust_variance,
            fits=new_fits(tuning.doubts),
            air=np.ones(1, fields("level_share", "rolling_share")),
            drifts=process.drifts,
            tests=tests,
            errors=errors,
        )
        self._sensors, self._fits, self._noise_frames = kept["sensors"], kept["fits"], kept["noise_frames"]
        self.actuators = Actuators(aeroplane.limits, kept["actuators"], kept["commands"], actuators.path)
        self.trail, self.path = Trail(kept["ages"], kept["positions"]), actuators.path.copy()
        self.process = process._replace(gust_variance=kept["gust_variance"], drifts=kept["drifts"])
        self.sight, self.cusums = sight._replace(sigma=kept["sigma"]), cusum.Cusums(kept["tests"], kept["errors"])
        self._air = kept["air"][0]
        self.F, self.Q, self.H, self.health = process.F, process.Q, sight.H, self._sensors["health"]
        self._history: deque[_Past] = deque(maxlen=tuning.surprises.rewind_frames)
        self._innovation, self._used, self._nothing = np.zeros((3, self.dim_z))
        self.alarmed, self.discarded, self.evidence, self._age = False, False, 0.0, 0
        self.x, self._frames, self._height = np.zeros(states), 0, math.inf
        self.x[LATENCY] = assumed.latency
        self.scale_to(bank)
        self._start(first)
        self.process.drifts[LATENCY] = self._stated.first[LATENCY] / bank.dt

    def scale_to(self, bank: Bank) -> None:
        """Take the sizes of failures and of errors from the nearest point of the schedule."""
        alarms, self.bank = self.tuning.alarms, bank
        self._stated = variances(bank.assumptions, bank.tolerance, self.tuning.doubts, bank.assumptions.gust_sigma)
        np.copyto(self.process.drifts, self._stated.drifts, where=np.arange(self.dim_x) != LATENCY)
        sensor_steps = np.where(np.arange(self.dim_z) == af.SPEED, alarms.airspeed_step, alarms.sensor_step)
        shares = np.where(np.arange(len(bank.parameters)) < len(COEFFICIENTS), alarms.offset_step, alarms.slope_step)
        cusum.resize(self.cusums, sensor_steps, shares * parameter_sizes(bank.airframe))
        self._history.clear()

    def _start(self, frame: Frame) -> None:
        """Take the motion from the readings, where they could be true. What is known of the aircraft is kept."""
        assert frame.z is not None
        z, usual, doubts = frame.z, self.bank.trim.state, self.tuning.doubts
        known = np.abs(z[:GUSTS] - usual) < [_BELIEVABLE.get(name, math.inf) for name in SENSORS[:GUSTS]]
        known[af.SPEED] = _SLOWEST < z[af.SPEED] / usual[af.SPEED] < _FASTEST
        self.x = np.where(np.isfinite(self.x) & (np.arange(self.dim_x) >= MASS), self.x, 0.0)
        self.x[:GUSTS], self.x[-BIASES:] = np.where(known, z[:GUSTS], usual), 0.0
        first, variance = self._stated.first.copy(), self.process.gust_variance
        first[:GUSTS] *= np.where(known, 1, doubts.no_reading)
        self._sensors[:], self._fits[:] = screening.new_screen(self._fitted), new_fits(doubts)
        share = self._meet_air(frame.setting.height)
        variance[:] = doubts.first_weather * first[GUSTS:MASS]
        variance[DOWN_GUST] = doubts.first_down_weather * first[GUSTS + DOWN_GUST]
        first[GUSTS + ROLLING_GUST] = variance[ROLLING_GUST] = share**2 * variance[DOWN_GUST]
        self.P = np.diag(first)
        self.aeroplane.place(self.x[af.ALTITUDE], self.x[af.SPEED], frame.setting)
        cusum.forget(self.cusums)
        self._history.clear()
        if self._frames > self.tuning.surprises.shaky_frames:
            self.reopen()
        self.x_prior, self.P_prior, self.evidence, self.discarded = self.x.copy(), self.P.copy(), 0.0, True

    def _meet_air(self, height: float) -> float:
        """Take the turbulence's scales at this height, and return the standard's share for the rolling gust.

        Towards the ground the level and the rolling gusts grow faster than their variances could be fitted.
        """
        airframe, air, variance = self.bank.airframe, self._air, self.process.gust_variance
        self._height, wing = height, height + airframe.gear.height
        level, share = wind.level_share(wing), wind.rolling_share(airframe.span, wind.scale_lengths(wing)[1])
        variance[:DOWN_GUST] *= (level / air["level_share"]) ** 2
        variance[ROLLING_GUST] *= (share / air["rolling_share"]) ** 2
        air["level_share"], air["rolling_share"] = level, share
        self.process.gust_lengths[:] = wind.first_order_lengths(airframe.span, wing)
        allow_rolling(self._fits, self.tuning.doubts, share)
        return share

    def know_mass(self, share: float) -> None:
        """Take the mass, as a multiple of the aeroplane's, from outside."""
        self.x[MASS] = share - 1
        self.P[MASS] = self.P[:, MASS] = 0

    def anchor(self, parameters: Floats, variances: Floats) -> None:
        """Take in a reading of the parameters that has these variances."""
        rows = self.P[self.parameters]
        gain = np.linalg.solve(rows[:, self.parameters] + np.diag(variances), rows).T
        self.x, self.P = self.x + gain @ (parameters - self.x[self.parameters]), self.P - gain @ rows

    def carry(self, moved: Floats, doubt: Floats) -> None:
        """Move the parameters as the flight condition moves them, and add the covariance `doubt` to theirs."""
        for x, P in (self.x, self.P), *((past.x, past.P) for past in self._history):
            x[self.parameters] += moved
            P[self.parameters, self.parameters] += doubt

    @property
    def correction(self) -> Correction:
        return Correction(self.x_prior, self.P_prior, self.x, self.P)

    def predict(self, u: Frame) -> None:
        """In place of filterpy's, which cannot know that most of `F` is the identity."""
        self.interval, x = u.interval, self.x
        self.aeroplane.place(x.item(af.ALTITUDE), x.item(af.SPEED) - x.item(GUSTS + FORWARD_GUST), u.setting)
        if min(u.setting.height, self._height) < wind.GROUND_LAYER:
            self._meet_air(u.setting.height)
        _actuate(self.actuators, self.trail, u.commands, u.interval, x.item(LATENCY), self.path)
        self.x, self.P = self.x_prior, self.P_prior = _predict(
            self.aeroplane.body, self.process, x, self.P, self.path, u.interval
        )

    def step(self, frame: Frame) -> None:
        """Take in one frame. A long one is flown as several, through which the effectors hold their commands."""
        surprises, self.alarmed, self.discarded = self.tuning.surprises, False, False
        self._frames += 1
        if (parts := round(frame.interval / self.bank.dt)) > surprises.longest_gap:
            return self._start(frame)
        if parts > 1:
            frame = frame._replace(interval=frame.interval / parts)
            for _ in range(parts - 1):
                self._filter(frame._replace(z=None))
        if not self._filter(frame):
            self._rewind(surprises.onset_frames)
        elif self._frames <= surprises.shaky_frames:
            cusum.forget_parameters(self.cusums)  # Until the latency is roughly known, it looks like damage.
        elif self.evidence > self.tuning.alarms.evidence:
            self._rewind(self._age + 1)

    def _filter(self, frame: Frame) -> bool:
        """One frame. It stops short and returns False at a surprise that only an alarm can explain."""
        tuning, surprises = self.tuning, self.tuning.surprises
        self._history.append(_Past(frame, self.x, self.P, self._memory.copy()))  # `predict` leaves those two alone.
        self.predict(frame)
        if frame.z is None:
            self.H[:] = self._innovation[:] = self._used[:] = 0
            self._correct()
            cusum.accumulate(
                self.cusums, cusum.Update(self.F, self.H, self.K, self.y, self.SI, self._used), tuning.alarms
            )
            return True
        finite = _look(self.aeroplane.body, self.sight, self.x, self.path, frame.interval)
        screening.screen(self._sensors, tuning.screening, frame.z, self.sight, self._innovation, self._used)
        sane = finite and self.x.item(af.SPEED) > _AT_REST
        if not sane or self._correct() > surprises.chi_square:
            isolated = np.count_nonzero(self.health == screening.WRONG)
            if not sane or self._frames <= surprises.shaky_frames or isolated > surprises.most_isolated:
                self._start(frame)
                return True
            if not self._drop_jumps() and not self._drop_outlier(_SMOOTH):
                if not self.alarmed:
                    return False
                self._explain_surprise()
        update = cusum.Update(self.F, self.H, self.K, self.y, self.SI, self._used)
        self.evidence, self._age = cusum.accumulate(self.cusums, update, tuning.alarms)
        adapt_process(self.process, self._fits, self.correction, self._stated, tuning.weather)
        adapt_sensors(self.sight.sigma, self._noise_frames, update, self._stated.sensors, tuning.weather)
        confine(self.x, tuning.doubts.most_mass)
        return True

    def _rewind(self, frames: int) -> None:
        """Re-open the parameters where the change began, and filter again from there, so that no evidence is lost."""
        past, onset = list(self._history)[-frames:], self.tuning.surprises.onset_frames
        if not past:
            return self.reopen()
        self.x, self.P, self._memory[:] = past[0].x, past[0].P, past[0].memory
        for count, earlier in enumerate(past, 1):
            # A frame before the true onset would close what shows at once, such as lift.
            if count <= onset:
                self.reopen()
            if count == min(onset, len(past)):
                cusum.keep_sensors(self.cusums, self.tuning.alarms)
            self._filter(earlier.frame)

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
        self.SI = np.ascontiguousarray(self.SI)
        return float(self.SI.dot(self.y).dot(self.y))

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


@pinned
@in_place
def _actuate(actuators: Actuators, trail: Trail, commands: Floats, dt: float, latency: float, path: Floats) -> None:
    """Run the actuators through a frame, and write the `path` that they followed a `latency` earlier."""
    drive(actuators, commands, dt)
    extend(trail, actuators.path, dt)
    stretch(trail, latency, dt, path)


@pinned
@kernel
def _predict(body: Body, process: Process, x: Floats, P: Floats, path: Floats, dt: float) -> tuple[Floats, Floats]:
    ahead = x.copy()
    transition(body, process, ahead, path, dt)
    return ahead, spread(process, P)


@pinned
@kernel
def _look(body: Body, sight: Sight, x: Floats, path: Floats, dt: float) -> bool:
    """Write `sight`, and say whether it is finite."""
    observation(body, sight, x, path, dt)
    return math.isfinite(sight.H.sum())
