"""One pass of the extended Kalman filter over a recorded flight."""

import math
from dataclasses import dataclass

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter

from intervalq.identification.identify.unknowns import Unknowns
from intervalq.identification.logs import Log, sampled
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats, Integers
from intervalq.models.body import Blend
from intervalq.models.derivatives import COEFFICIENTS
from intervalq.models.design.filter_model import BIASES, GUSTS, new_process, new_sight, observation, transition
from intervalq.models.design.filter_model import PARAMETERS as CHANGE
from intervalq.models.dynamics import GAINS
from intervalq.models.errors import InputError
from intervalq.models.failures import SENSORS
from intervalq.models.wind import LINEAR_GUSTS

LONGEST_STEP = 0.05  # Of the integration, in seconds.
MEMORY = 0.5  # Seconds over which errors are summed to size the noise.
OUTLIER = 6.0  # A reading that is further off than this many deviations is trusted less.

# The state is the motion and the gusts, and then constants: an offset of each coefficient, the sensors' biases, and
# the unknowns. These slices are of the constants.
PARAMETERS = GUSTS + LINEAR_GUSTS
OFFSET = slice(len(COEFFICIENTS))
BIAS = slice(OFFSET.stop, OFFSET.stop + BIASES)
UNKNOWN = slice(BIAS.stop, None)
_VANES = [af.BETA, af.ALPHA]
_MOVED = slice(CHANGE, CHANGE + len(COEFFICIENTS))


@dataclass(frozen=True, eq=False)
class Noise:
    """Variances: of each sensor, of the three gusts, and of what each motion drifts by in a second."""

    sensors: Floats
    gusts: Floats
    drift: Floats


class LogFilter(ExtendedKalmanFilter):
    """The onboard filter's model, at a log's own times, with the constants `near` as its aircraft.

    Without a `prior` it only follows the motion. With one, which is the constants' mean and deviation, they are states
    too. `idle` holds the effectors that the log lacks.
    """

    def __init__(
        self, unknowns: Unknowns, near: Floats, noise: Noise, idle: Floats, prior: tuple[Floats, Floats] | None = None
    ) -> None:
        super().__init__(PARAMETERS + (len(near) if prior else 0), len(SENSORS))
        self.unknowns, self.near, self.noise, self.idle = unknowns, near, noise, idle
        self.body, self._sigma = Blend([unknowns.airframe_with(near[UNKNOWN])]).body, np.sqrt(noise.sensors)
        mean, sigma = prior or (np.zeros(0), np.zeros(0))
        self.x, self.P = np.pad(mean, (PARAMETERS, 0)), np.diag(np.pad(sigma**2, (PARAMETERS, 0)))
        self.Q, self.H = np.zeros_like(self.P), np.zeros((self.dim_z, self.dim_x))
        # The kernels' arrays, in the layout of the onboard filter.
        size = CHANGE + GAINS + len(idle) + BIASES
        self._process, self._sight = new_process(size, unknowns.airframe.span), new_sight(size, self._sigma)
        self._process.gust_variance[:LINEAR_GUSTS], self._process.drifts[:GUSTS] = noise.gusts, noise.drift
        self._x, self._F, self._Q = np.zeros(size), self._process.F, self._process.Q
        self._H, self._expected = self._sight.H, self._sight.expected
        self._x[-BIASES:] = near[BIAS]
        self._wander = np.pad(unknowns.wander, (BIAS.stop, 0))
        self._by_constant = np.zeros((len(COEFFICIENTS), len(near)))
        self._by_constant[:, OFFSET] = np.eye(len(COEFFICIENTS))
        self._acting = self._by_constant[:, UNKNOWN][:, : unknowns.squares.stop]
        self._needed, self._allowed, self._score, self._information = np.zeros((4, PARAMETERS + self.dim_z))

    def run(self, piece: Log, flows: Floats | None = None) -> tuple[Floats, Floats]:
        """Take in one unbroken stretch of a log. Returns each row's flows, and the surfaces' gains as known by then.

        A row's flows are the motion relative to the gusty air, before its reading and after. A filter that learns the
        constants takes their effects from the `flows` of one that did not: its own estimate jumps as it learns, and
        it would take those jumps for manoeuvres. It never uses a flow that has seen the reading to be explained,
        which in turbulence would make the derivatives several times too large.
        """
        u, a = self.unknowns, self.unknowns.airframe
        times, edges = half_steps(piece.time)
        path = positions(piece, times, self.near[UNKNOWN][u.delays], self.idle)
        surfaces, installed = path[edges, : a.surface_count], u.reading_slopes(piece)
        moving, intervals = np.gradient(surfaces, piece.time, axis=0), np.gradient(piece.time)
        own, gains = np.zeros((len(piece.time), 2, GUSTS)), np.zeros((len(piece.time), 2, a.surface_count))
        first = PARAMETERS + BIAS.stop + u.gains.start
        self._restart(piece)
        for row, z in enumerate(piece.readings):
            if row:
                self._dt = piece.time[row] - piece.time[row - 1]
                flow = own[row - 1, 1] if flows is None else (flows[row - 1, 1] + flows[row, 0]) / 2
                self._linearize(flow, surfaces[row - 1 : row + 1].mean(axis=0), moving[row - 1 : row + 1].mean(axis=0))
                self.predict(path[edges[row - 1] : edges[row] + 1])
            own[row, 0] = self._flow()
            flow = (own if flows is None else flows)[row, 0]
            self._linearize(flow, surfaces[row], moving[row])
            installed[row, af.ALPHA, -2:] = flow[af.BETA], flow[af.ALPHA] - a.alpha
            self._correct(z, path[edges[row]], installed[row], own[row, 0] - flow, intervals[row])
            own[row, 1] = self._flow()
            if self.dim_x > PARAMETERS:
                gains[row] = [part[first : first + a.surface_count] for part in (self.x, self.P.diagonal())]
            if not (np.isfinite(self.x).all() and self.x[af.SPEED] > 0.1 * a.airspeed):
                raise InputError(
                    f"{piece.source}: line {piece.lines[row]}: the filter has lost the aircraft. Check the aircraft, "
                    "the mass and the columns' units, and cut the log to the part in ordinary flight."
                )
        return own, gains

    def predict_x(self, u: Floats) -> None:
        """`u` holds the effectors at every half step up to the next row."""
        transition(self.body, self._process, self._x, u, self._dt)
        self.x[:PARAMETERS] = self._x[:PARAMETERS]
        by_constant = self._F[:GUSTS, _MOVED] @ self._by_constant
        self.F[:PARAMETERS, :PARAMETERS] = self._F[:PARAMETERS, :PARAMETERS]
        self.F[:GUSTS, PARAMETERS:] = by_constant[:, : self.dim_x - PARAMETERS]
        self.Q[:PARAMETERS, :PARAMETERS] = self._Q[:PARAMETERS, :PARAMETERS]
        shaken = by_constant * self._wander
        self.Q[:GUSTS, :GUSTS] += shaken @ shaken.T / self._dt

    def adapted(self, least: Noise) -> Noise:
        """The noise levels that the pass's innovations call for."""
        ratio = np.clip((self._needed + 1e-30) / (self._allowed + 1e-30), 0.05, 20)
        drift, gusts, sensors = np.split(ratio, [GUSTS, PARAMETERS])
        return Noise(
            np.maximum(self.noise.sensors * sensors, least.sensors),
            np.maximum(self.noise.gusts * gusts, least.gusts),
            np.maximum(self.noise.drift * drift, least.drift),
        )

    def _restart(self, piece: Log) -> None:
        a = self.unknowns.airframe
        self.x[:PARAMETERS] = np.pad(piece.states(a, piece.time[:1])[0], (0, 3))
        self.P[:PARAMETERS] = self.P[:, :PARAMETERS] = 0
        unsure = np.array([0.05 * a.airspeed, *[0.05] * 7, 30]) ** 2
        self.P[:PARAMETERS, :PARAMETERS] = np.diag([*unsure, *self.noise.gusts])

    def _flow(self) -> Floats:
        speed, alpha, q, pitch, beta, p, r, bank, altitude, ahead, right, down = self.x[:PARAMETERS].tolist()
        return np.array([speed - ahead, alpha - down / speed, q, pitch, beta - right / speed, p, r, bank, altitude])

    def _departure(self) -> Floats:
        return self.x[PARAMETERS:] - self.near if self.dim_x > PARAMETERS else 0 * self.near

    def _linearize(self, flow: Floats, surfaces: Floats, moving: Floats) -> None:
        """Hand the state to the kernels, with all that is not in the airframe as offsets."""
        self._acting[:] = self.unknowns.coefficient_slopes(flow, surfaces, moving)
        self._x[:PARAMETERS] = self.x[:PARAMETERS]
        self._x[_MOVED] = self.near[OFFSET] + self._by_constant @ self._departure()

    def _correct(self, z: Floats, effective: Floats, installed: Floats, apart: Floats, interval: float) -> None:
        H, sigma, last = self.H, self._sigma, installed.shape[1]
        observation(self.body, self._sight, self._x, np.array([effective, effective]), interval)
        by_constant = self._H[:, _MOVED] @ self._by_constant
        by_constant[:, BIAS], by_constant[:, -last:] = self._H[:, -BIASES:], installed / sigma[:, None]
        H[:, :PARAMETERS], H[:, PARAMETERS:] = self._H[:, :PARAMETERS], by_constant[:, : self.dim_x - PARAMETERS]
        # The vane's errors act on this filter's own flow, which is `apart` from the given one.
        departure, vane = self._departure(), self.near[-2:]
        H[af.ALPHA, :PARAMETERS] += vane * sigma[_VANES] / sigma[af.ALPHA] @ H[_VANES, :PARAMETERS]
        self._expected[af.ALPHA] += vane @ apart[_VANES]
        y = (z - self._expected - installed @ (self.near + departure)[-last:]) / sigma
        y -= by_constant[:, BIAS] @ departure[BIAS]
        seen = np.isfinite(y)
        y[~seen] = H[~seen] = 0
        R = 1 + by_constant**2 @ self._wander**2 / interval
        spread = ((H @ self.P) * H).sum(axis=1) + R
        R += spread * np.maximum((y**2 / (OUTLIER**2 * spread)) ** 2 - 1, 0)
        self.update(y, lambda _: H, lambda _: 0 * y, np.diag(R))

        # The score and the information of each noise. Running sums catch errors that last, as a model's do.
        weighted, H, fading = self.SI @ y, H[:, :PARAMETERS], math.exp(-interval / MEMORY)
        self._score = fading * self._score + np.concatenate([weighted @ H, weighted])
        information = np.concatenate([((self.SI @ H) * H).sum(axis=0), seen * self.SI.diagonal()])
        self._information = fading**2 * self._information + information
        self._needed += self._score**2
        self._allowed += self._information


def half_steps(time: Floats) -> tuple[Floats, Integers]:
    """The time of each half step of the integration, and where each row's time is among them."""
    steps = np.ceil(np.diff(time) / LONGEST_STEP - 1e-6).clip(1).astype(np.int64)
    edges = np.concatenate([[0], np.cumsum(2 * steps)])
    return np.interp(np.arange(edges[-1] + 1), edges, time), edges


def positions(log: Log, times: Floats, delays: Floats, idle: Floats) -> Floats:
    """The effectors at `times`, each surface so many seconds behind its record."""
    late = np.pad(delays, (0, len(idle) - len(delays)))
    return np.hstack([sampled(log.time, log.effectors[:, [i]], times - late[i], idle[[i]]) for i in range(len(idle))])
