"""The extended Kalman filter that identifies the aircraft from its sensors and its own commands."""

import math
from collections import deque

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter

from intervalq.identification.online import screening
from intervalq.identification.online.alarms import Watches, keep_sensor_watches, new_watches, watch
from intervalq.models import airframe as af
from intervalq.models.actuators import HALF_STEPS, actuator_limits, drive, settled
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Bank
from intervalq.models.design.filter_model import BIASES, GUSTS, PARAMETERS, observation, transition
from intervalq.models.design.filter_noise import CALMEST, first_variances, frame_variances
from intervalq.models.design.signature import parameter_sizes
from intervalq.models.dynamics import OFFSETS, pack
from intervalq.models.failures import SENSORS
from intervalq.models.kernels import kernel

ALARM_EVIDENCE = 12.0  # A log-likelihood ratio.
SURPRISE = 55.0  # The chi-square of 13 innovations that healthy flight passes once in two million frames.
JUMP_SIGMAS = 15.0
MOST_ISOLATED = 4  # With more sensors out than this, a surprise is blamed on the filter, which starts again.
SHAKY_FRAMES = 5  # So it is in the first frames, since it may have started from a bad reading.
REWIND_FRAMES = 7  # This bounds the work of a step.
STRIKES_TO_ISOLATE = 2.2

_BELIEVABLE = np.array([np.inf, 1, 3, 1.5, 1, 6, 3, math.pi, 15_000])  # Departures from the trim.

# No damage makes these sensors jump, so a lone jump in one is the sensor's own.
_SMOOTH = [SENSORS.index(name) for name in ("airspeed", "alpha", "pitch", "beta", "bank", "altitude", "climb_rate")]


class AircraftFilter(ExtendedKalmanFilter):
    """One filter over both axes, so that their coupling is modelled and not mistaken for damage.

    The state is laid out in `process`. Its parameters are changes to the healthy aircraft, and stay nearly fixed until
    an alarm re-opens their covariance. `commands` are those that the effectors hold at the start.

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

    def __init__(self, bank: Bank, first: Floats, commands: Floats) -> None:
        assumed, airframe, count = bank.assumptions, bank.airframe, len(bank.parameters)
        super().__init__(PARAMETERS + count + BIASES, len(SENSORS))
        self.bank, self.dt, self.packed = bank, bank.dt, pack(airframe)
        self.sigma, self.parameters = np.array(assumed.noise), slice(PARAMETERS, PARAMETERS + count)
        self._limits, self._surfaces = actuator_limits(airframe), airframe.surface_count
        self.path = np.tile(commands, (HALF_STEPS + 1, 1))

        self._first = first_variances(assumed, bank.tolerance)
        self._drift = frame_variances(assumed, bank.tolerance, bank.dt)
        # Parameters and biases wander only within their first variance.
        self._widest = np.where(np.arange(self.dim_x) < PARAMETERS, np.inf, self._first)

        steps = parameter_sizes(airframe) * np.where(np.arange(count) < len(OFFSETS), 0.15, 0.4)
        watches = new_watches(np.where(np.arange(self.dim_z) == af.SPEED, 8.0, 3.0), steps, self.dim_x)
        # All that a frame changes, but for x and P, lies in one array, so that one copy can undo the frame.
        screen, actuators = screening.new_screen(self.dim_z), settled(airframe, commands, bank.dt)
        self._memory, views = _joined(
            screen, actuators, self._first[GUSTS:PARAMETERS], np.zeros((4, 3)), self._drift, *watches
        )
        self._screen, self.actuators, self.gust_variance, self._gust_steps, self.noise = views[:5]
        self.watches, self.health = Watches(*views[5:]), self._screen[screening.HEALTH]
        self._history: deque[tuple[Floats, ...]] = deque(maxlen=REWIND_FRAMES)
        self.H, self.Q = np.zeros((self.dim_z, self.dim_x)), np.zeros((self.dim_x, self.dim_x))
        self.expected, self._innovation, self.used, self._nothing = np.zeros((4, self.dim_z))
        self.alarmed, self.discarded, self.evidence, self._age = False, False, 0.0, 0
        self.x, self._frames = np.zeros(self.dim_x), 0
        self._start(first)

    def _start(self, z: Floats) -> None:
        """Take the motion from the readings, where they could be true. What is known of the aircraft is kept."""
        usual = self.bank.trim.state
        known = np.abs(z[:GUSTS] - usual) < _BELIEVABLE
        known[af.SPEED] = 0.4 < z[af.SPEED] / usual[af.SPEED] < 2.5
        self.x = np.where(np.isfinite(self.x) & (np.arange(self.dim_x) >= PARAMETERS), self.x, 0.0)
        self.x[:GUSTS], self.x[-BIASES:] = np.where(known, z[:GUSTS], usual), 0.0
        self.P = np.diag(self._first * np.pad(np.where(known, 1, 100), (0, self.dim_x - GUSTS), constant_values=1))
        self._screen[:], self.watches.evidence[:], self.watches.kept[:] = screening.new_screen(self.dim_z), 0, 0
        self.gust_variance[:], self._gust_steps[:] = np.array([2.5, 2.5, 0.4]) * self._first[GUSTS:PARAMETERS], 0
        self._history.clear()
        if self._frames > SHAKY_FRAMES:
            self.reopen()
        self.P_prior, self.evidence, self.discarded = self.P.copy(), 0.0, True

    def predict_x(self, u: Floats) -> None:
        drive(self._limits, self._surfaces, self.actuators, u, self.dt, self.path)
        transition(*self.packed, self.x, self.path, self.dt, self.gust_variance, self.noise, self.F, self.Q)

    def step(self, z: Floats, commands: Floats) -> None:
        """Take in the readings `z`, a frame after the effectors were given `commands`."""
        self.alarmed = self.discarded = False
        self._frames += 1
        if not self._filter(z.copy(), commands.copy()):
            self._rewind(2)
        elif self.evidence > ALARM_EVIDENCE:
            self._rewind(self._age + 1)

    def _filter(self, z: Floats, commands: Floats) -> bool:
        """One frame. It stops short and returns False at a surprise that only an alarm can explain."""
        self._history.append((z, commands, self.x.copy(), self.P.copy(), self._memory.copy()))
        self.predict(commands)
        observation(*self.packed, self.x, self.path[-1], self.sigma, self.H, self.expected)
        screening.screen(self._screen, z, self.expected, self.sigma, self.H, self._innovation, self.used)
        sane = math.isfinite(self.H.sum()) and self.x[af.SPEED] > 1
        if not sane or self._correct() > SURPRISE:
            if (
                not sane
                or self._frames <= SHAKY_FRAMES
                or np.count_nonzero(self.health == screening.WRONG) > MOST_ISOLATED
            ):
                self._start(z)
                return True
            if not self._drop_jumps() and not self._drop_outlier(_SMOOTH):
                if not self.alarmed:
                    return False
                self._explain_surprise()
        self.evidence, self._age = watch(self.watches, self.F, self.H, self.K, self.SI, self.y, self.used)
        _adapt(
            self.x,
            self.x_prior,
            self.P,
            self.P_prior,
            self._gust_steps,
            self.gust_variance,
            self._drift,
            self._widest,
            self.noise,
        )
        return True

    def _rewind(self, frames: int) -> None:
        """Re-open the parameters where the change began, and filter again from there, so that no evidence is lost."""
        past = list(self._history)[-frames:]
        if not past:
            return self.reopen()
        _, _, self.x, self.P, self._memory[:] = past[0]
        for frame, (z, commands, *_) in enumerate(past):
            # The onset is known to a frame or so, and a frame before it would close what shows at once, such as lift.
            if frame < 2:
                self.reopen()
            if frame == min(1, len(past) - 1):
                keep_sensor_watches(self.watches, self.dim_z)
            self._filter(z, commands)

    def reopen(self) -> None:
        """Allow for a failure of any stored size in every parameter."""
        self._widen(self.P, self._I[:, self.parameters])
        self._history.clear()

    def isolate(self, sensor: int, watch_index: int | None = None, size: float = 0.0) -> None:
        """Stop using a sensor. With a watch, also undo what a step of `size` times the watch's has done."""
        self.health[sensor] = screening.WRONG
        self._screen[screening.RESIDUAL, sensor], self._screen[screening.AGREEMENT, sensor] = 25.0, 0
        if watch_index is not None:
            error = size * self.watches.errors[:, watch_index]
            self.x = self.x + error
            self.P = self.P + 0.1 * np.outer(error, error)
        self._history.clear()
        self.watches.evidence[:] = self.watches.kept[:] = 0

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
        shrink = np.ones(self.dim_x)
        shrink[self.parameters] = np.minimum(1, 0.5 * self.bank.reach / np.sqrt(P.diagonal()[self.parameters]))
        P *= np.outer(shrink, shrink)
        P += (effect * self.bank.reach**2) @ effect.T
        self.watches.evidence[2 * self.dim_z :] = 0
        self.alarmed = True

    def _explain_surprise(self) -> None:
        """Redo a step that is a surprise even after an alarm: blame new damage, one sensor, or the filter itself."""
        self._widen(self.P_prior, self.F[:, self.parameters])
        if self._retry() > SURPRISE and not self._drop_outlier(list(range(self.dim_z))):
            unsure = np.arange(PARAMETERS)
            self.P_prior[unsure, unsure] += np.concatenate([self._first[:GUSTS], 4 * self.gust_variance])
            self.watches.evidence[:] = self.watches.kept[:] = 0
            self._retry()

    def _drop_outlier(self, suspects: list[int]) -> bool:
        """Leave out the one reading that accounts for the surprise, if it is among the suspects."""
        weighted = self.SI @ self.y
        accounted = weighted**2 / self.SI.diagonal()
        sensor = int(accounted.argmax())
        rest = self.y @ weighted - accounted[sensor]
        if sensor not in suspects or rest > max(0.6 * SURPRISE, 0.02 * accounted[sensor]):
            return False
        self._discard([sensor])
        return True

    def _drop_jumps(self) -> bool:
        """If several readings have jumped as no aircraft can, leave out every one that is far off."""
        far = np.abs(self.y) / np.sqrt(self.S.diagonal())
        if np.count_nonzero(far[_SMOOTH] > JUMP_SIGMAS) < 2:
            return False
        self._discard(np.flatnonzero(far > 3).tolist())
        return True

    def _discard(self, sensors: list[int]) -> None:
        for sensor in sensors:
            self.H[sensor] = self._innovation[sensor] = self.used[sensor] = 0
            self._screen[screening.STRIKES, sensor] += 1
            if self._screen[screening.STRIKES, sensor] > STRIKES_TO_ISOLATE:
                self.isolate(sensor)
        self.discarded = True
        self._retry()


def _joined(*arrays: Floats) -> tuple[Floats, list[Floats]]:
    """One array that holds all of these, and a view of each in it."""
    memory = np.concatenate([array.ravel() for array in arrays])
    parts = np.split(memory, np.cumsum([array.size for array in arrays])[:-1])
    return memory, [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]


@kernel
def _adapt(
    x: Floats, prior: Floats, P: Floats, P_prior: Floats, steps: Floats, variance: Floats, drift: Floats,
    widest: Floats, noise: Floats,
) -> None:  # fmt: skip
    """Fit the gust variance to the corrections that the gusts really need, and set the next frame's drift."""
    for i in (1, 2):
        g = GUSTS + i
        # Too small a variance makes successive corrections alike, so their running sum shows it best.
        steps[0, i] = 0.6 * steps[0, i] + x[g] - prior[g]
        steps[1, i] = 0.36 * steps[1, i] + P_prior[g, g] - P[g, g]
        if steps[1, i] > 1e-9:
            ratio = min(steps[0, i] ** 2 / steps[1, i], 30.0)
            # The fit averages over more and more frames, and starts again when the weather plainly changes.
            steps[2, i] += 0.05 * (ratio - 1 - steps[2, i])
            steps[3, i] = min(steps[3, i] + 1, 250 if -0.7 < steps[2, i] < 1.5 else 10)
            variance[i] = min(max(variance[i] * (1 + (ratio - 1) / (steps[3, i] + 8)), CALMEST**2), 100.0)
    variance[0] = math.sqrt(variance[1] * variance[2])
    for i in range(len(x)):
        noise[i] = drift[i] if P[i, i] < widest[i] else 0.0
