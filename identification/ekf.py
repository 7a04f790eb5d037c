"""The extended Kalman filter that identifies the aircraft from its sensors and its own commands."""

import math

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter
from numba import njit

from intervalq.identification import screening
from intervalq.identification.changes import new_watches, watch
from intervalq.models import airframe as af
from intervalq.models.actuators import HALF_STEPS, actuator_limits, drive, settled
from intervalq.models.arrays import Floats
from intervalq.models.bank import Bank
from intervalq.models.dynamics import OFFSETS, pack
from intervalq.models.failures import SENSORS
from intervalq.models.filter_noise import CALMEST, first_variances, frame_variances
from intervalq.models.process import BIASES, GUSTS, PARAMETERS, observation, transition
from intervalq.models.signature import parameter_sizes

ALARM_EVIDENCE = 13.0  # A log-likelihood ratio.
SURPRISE = 55.0  # The chi-square of 13 innovations that healthy flight passes once in two million frames.
STRIKES_TO_ISOLATE = 2.2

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
    health
        Each sensor's health, as defined in `screening`.
    """

    def __init__(self, bank: Bank, first: Floats, commands: Floats) -> None:
        assumed, airframe, count = bank.assumptions, bank.airframe, len(bank.parameters)
        super().__init__(PARAMETERS + count + BIASES, len(SENSORS))
        self.bank, self.dt, self.packed = bank, bank.dt, pack(airframe)
        self.sigma, self.parameters = np.array(assumed.noise), slice(PARAMETERS, PARAMETERS + count)
        self._limits, self._surfaces = actuator_limits(airframe), airframe.surface_count
        self.actuators = settled(airframe, commands, bank.dt)
        self.path = np.tile(commands, (HALF_STEPS + 1, 1))

        self.x = np.zeros(self.dim_x)
        known = np.abs(first[:GUSTS] - bank.trim.state) < 1e4 * self.sigma[:GUSTS]
        known[af.SPEED] &= first[af.SPEED] > 0.4 * bank.trim.state[af.SPEED]
        self.x[:GUSTS] = np.where(known, first[:GUSTS], bank.trim.state)
        self._first = first_variances(assumed, bank.tolerance)
        self.gust_variance = self._first[GUSTS:PARAMETERS].copy()
        self.P = np.diag(self._first * np.pad(np.where(known, 1, 100), (0, self.dim_x - GUSTS), constant_values=1))
        self._drift = frame_variances(assumed, bank.tolerance, bank.dt)
        # Parameters and biases wander only within their first variance.
        self._widest = np.where(np.arange(self.dim_x) < PARAMETERS, np.inf, self._first)
        self.noise, self.Q = self._drift.copy(), np.zeros_like(self.P)

        steps = parameter_sizes(airframe) * np.where(np.arange(count) < len(OFFSETS), 0.15, 0.4)
        self.watches = new_watches(np.where(np.arange(self.dim_z) == af.SPEED, 8.0, 3.0), steps, self.dim_x)
        self._screen = screening.new_screen(self.dim_z)
        self.health = self._screen[screening.HEALTH]
        self.H = np.zeros((self.dim_z, self.dim_x))
        self.expected, self._innovation, self.used, self._nothing = np.zeros((4, self.dim_z))
        self._gust_steps = np.zeros((2, 3))
        self.alarmed, self.evidence = False, 0.0

    def predict_x(self, u: Floats) -> None:
        drive(self._limits, self._surfaces, self.actuators, u, self.dt, self.path)
        transition(*self.packed, self.x, self.path, self.dt, self.gust_variance, self.noise, self.F, self.Q)

    def step(self, z: Floats, commands: Floats) -> None:
        """Take in the readings `z`, a frame after the effectors were given `commands`."""
        self.predict(commands)
        observation(*self.packed, self.x, self.path[-1], self.sigma, self.H, self.expected)
        screening.screen(self._screen, z, self.expected, self.sigma, self.H, self._innovation, self.used)
        self.alarmed = False
        if self._correct() > SURPRISE:
            self._explain_surprise()
        self.evidence = watch(self.watches, self.F, self.H, self.K, self.SI, self.y, self.used)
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
        if self.evidence > ALARM_EVIDENCE:
            self.reopen()

    def reopen(self) -> None:
        """Allow for a failure of any stored size in every parameter."""
        self._widen(self.P, self._I[:, self.parameters])

    def isolate(self, sensor: int, watch_index: int | None = None, size: float = 0.0) -> None:
        """Stop using a sensor. With a watch, also undo what a step of `size` times the watch's has done."""
        self.health[sensor] = screening.WRONG
        self._screen[screening.RESIDUAL, sensor], self._screen[screening.AGREEMENT, sensor] = 25.0, 0
        if watch_index is not None:
            error = size * self.watches.errors[:, watch_index]
            self.x = self.x + error
            self.P = self.P + 0.1 * np.outer(error, error)
        self.watches.evidence[:] = 0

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
        """Redo a step that the filter did not expect: blame one sensor, or damage, or at last the filter itself."""
        if self._drop_outlier(_SMOOTH):
            return
        self._widen(self.P_prior, self.F[:, self.parameters])
        if self._retry() > SURPRISE and not self._drop_outlier(list(range(self.dim_z))):
            unsure = np.arange(PARAMETERS)
            self.P_prior[unsure, unsure] += np.concatenate([self._first[:GUSTS], 4 * self.gust_variance])
            self.watches.evidence[:] = 0
            self._retry()

    def _drop_outlier(self, suspects: list[int]) -> bool:
        """Leave out the one reading that accounts for the surprise, if it is among the suspects."""
        weighted = self.SI @ self.y
        accounted = weighted**2 / self.SI.diagonal()
        sensor = int(accounted.argmax())
        rest = self.y @ weighted - accounted[sensor]
        if sensor not in suspects or rest > max(0.6 * SURPRISE, 0.02 * accounted[sensor]):
            return False
        self.H[sensor] = self._innovation[sensor] = self.used[sensor] = 0
        self._screen[screening.STRIKES, sensor] += 1
        if self._screen[screening.STRIKES, sensor] > STRIKES_TO_ISOLATE:
            self.isolate(sensor)
        if self._retry() > SURPRISE:
            self._explain_surprise()
        return True


@njit(cache=True, error_model="numpy")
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
            variance[i] = min(max(variance[i] * (1 + 0.025 * (ratio - 1)), CALMEST**2), 100.0)
    variance[0] = math.sqrt(variance[1] * variance[2])
    for i in range(len(x)):
        noise[i] = drift[i] if P[i, i] < widest[i] else 0.0
