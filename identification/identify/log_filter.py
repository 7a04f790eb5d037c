"""An extended Kalman filter over a recorded flight, for given values of the unknowns and the noise levels."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from intervalq.identification.identify import flight_model as fm
from intervalq.identification.identify import noise
from intervalq.identification.identify.flight_model import GUSTS, READ, READINGS, REGRESSORS, STATES, THRUST
from intervalq.identification.identify.stretch import Stretch
from intervalq.identification.identify.unknowns import Group, Unknowns
from intervalq.identification.logs.record import usual_interval
from intervalq.models import airframe as af
from intervalq.models.actuators import HALF_STEPS
from intervalq.models.arrays import Floats
from intervalq.models.body import body_of
from intervalq.models.kernels import kernel

OUTLIER = 6.0  # A reading that is further off than this many deviations counts as only so far off.
SLOWEST = 0.1  # Below this share of its usual speed, the filter has lost the aircraft.
# The deviations at the start of a stretch: of the speed as a share of it, of the angles and rates, and so on.
_FIRST_SPEED, _FIRST_ANGLE, _FIRST_HEIGHT, _FIRST_THRUST = 0.05, 0.05, 30.0, 0.1
_TAYLOR_TERMS = 4
_NO_STEP = 1e-6  # Seconds after a stretch's last row.


class LostTrack(Exception):
    """The filter's estimate is no longer a flight, at the time that is the argument."""


class Rows(NamedTuple):
    """Rows of a log, each with the step that follows it. `path` has the effectors at every half step.

    `unsure` is like the regressors, with each surface's RMS rate over the time by which its record may be off.
    """

    readings: Floats
    steps: Floats
    path: Floats
    unsure: Floats


class Randomness(NamedTuple):
    """The variances of the `sensors`, the `densities` of the states' white noises, and the `outlier` limit.

    Each term of the model wanders as white noise. `wander[factor, target, regressor]` is its density, and
    `joint[factor, row, row, regressor]` is the same between the coefficients.
    """

    sensors: Floats
    densities: Floats
    wander: Floats
    joint: Floats
    outlier: float


class Trace(NamedTuple):
    """What the filter did at each row, and in the step after it.

    `outputs` and `slopes` are the model's, before the row's readings, and have one row more than the rest. `errors`
    are the innovations, and `whitener` makes them white. The step's Jacobian is `half` squared, `pushes` is its slope
    with the coefficients, and `mean` has the regressors' means over it. `shaken` and `blurred` are what each factor
    of the wander added to the step's and the readings' noise.
    """

    outputs: Floats
    slopes: Floats
    errors: Floats
    whitener: Floats
    prior: Floats
    gain: Floats
    posterior: Floats
    states: Floats
    half: Floats
    pushes: Floats
    mean: Floats
    shaken: Floats
    blurred: Floats


class LogFilter:
    """Follows one stretch, some rows at a time. `changes` are the unknowns' and `levels` are the noise's."""

    def __init__(
        self, unknowns: Unknowns, changes: Floats, levels: Floats, stretch: Stretch, outlier: float = OUTLIER
    ) -> None:
        a, log = unknowns.airframe, stretch.log
        self.unknowns, self.time, self.levels = unknowns, log.time, levels
        lengths = fm.gust_lengths(a)
        self.model = fm.new_model(body_of(a), np.tensordot(changes, unknowns.terms, 1), lengths, len(a.effectors))
        path = stretch.path(changes[unknowns.of(Group.DELAY)])
        self._path = np.vstack([path, np.tile(path[-1], (HALF_STEPS, 1))])
        self._readings, self._steps = log.readings, np.append(np.diff(log.time), _NO_STEP)
        rates, count = np.diff(self._path[::HALF_STEPS], axis=0) / self._steps[:, None], a.surface_count
        width = 2 * round(log.surface_interval(a) / usual_interval(log.time)) - 1
        self._unsure = np.zeros((len(rates), fm.SURFACES + 2 * count))
        self._unsure[:, -count:] = np.sqrt(uniform_filter1d(rates[:, :count] ** 2, max(width, 1), axis=0).clip(0))

        densities = levels[noise.OF_STATES].copy()
        densities[GUSTS:THRUST] *= 2 * np.nanmean(log.reading("airspeed")) / lengths
        timing = unknowns.of(Group.DELAY)
        variances = np.array([~timing, timing]) * levels[: noise.FACTORS, None] * unknowns.wander**2
        terms = unknowns.terms_at(changes)
        aerodynamic = terms[:, : af.ROWS]
        wander = np.tensordot(variances, terms**2, 1)
        joint = np.tensordot(variances, aerodynamic[:, :, None] * aerodynamic[:, None], 1)
        self.randomness = Randomness(levels[noise.OF_SENSORS].copy(), densities, wander, joint, outlier)

        self.x, unsure = np.zeros(STATES), np.full(STATES, _FIRST_ANGLE)
        self.x[:GUSTS] = log.states(a, log.time[:1])[0]
        unsure[[af.SPEED, af.ALTITUDE, THRUST]] = _FIRST_SPEED * a.airspeed, _FIRST_HEIGHT, _FIRST_THRUST
        unsure[GUSTS:THRUST] = np.sqrt(levels[noise.OF_STATES][GUSTS:THRUST])
        self.P = np.diag(unsure**2)

    def take(self, first: int, count: int) -> tuple[Rows, Trace]:
        """Take in up to `count` rows, from the row `first`, which is the next one."""
        last = min(first + count, len(self.time))
        path = self._path[HALF_STEPS * first : HALF_STEPS * last + 1]
        rows = Rows(
            np.ascontiguousarray(self._readings[first:last]), self._steps[first:last], path, self._unsure[first:last]
        )
        trace = _new_trace(last - first, self.model.terms.shape[1])
        try:
            _follow(self.model, self.randomness, rows, self.x, self.P, trace)
        except np.linalg.LinAlgError:
            raise LostTrack(self.time[first]) from None
        flying = np.isfinite(trace.states).all(axis=1) & (
            trace.states[:, af.SPEED] > SLOWEST * self.unknowns.airframe.airspeed
        )
        if not flying.all():
            raise LostTrack(self.time[first + flying.argmin()])
        return rows, trace


def _new_trace(rows: int, regressors: int) -> Trace:
    width, square = REGRESSORS + regressors, (rows, STATES, STATES)
    return Trace(
        outputs=np.zeros((rows + 1, width)),
        slopes=np.zeros((rows + 1, STATES + af.ROWS, width)),
        errors=np.zeros((rows, READINGS)),
        whitener=np.zeros((rows, READINGS, READINGS)),
        prior=np.zeros(square),
        gain=np.zeros((rows, STATES, READINGS)),
        posterior=np.zeros(square),
        states=np.zeros((rows, STATES)),
        half=np.zeros(square),
        pushes=np.zeros((rows, STATES, af.ROWS)),
        mean=np.zeros((rows, regressors)),
        shaken=np.zeros((rows, noise.FACTORS, STATES, STATES)),
        blurred=np.zeros((rows, noise.FACTORS, READINGS)),
    )


@kernel
def _follow(model: fm.FlightModel, random: Randomness, rows: Rows, x: Floats, P: Floats, trace: Trace) -> None:
    surfaces, work = model.body.extra.surfaces, np.zeros((3, trace.outputs.shape[1]))
    fm.differentiate(model, x, rows.path[0], trace.outputs[0], trace.slopes[0])
    for row, dt in enumerate(rows.steps):
        path = rows.path[HALF_STEPS * row : HALF_STEPS * (row + 1) + 1]
        rates = fm.SURFACES + surfaces
        for e in range(surfaces):
            trace.outputs[row, REGRESSORS + rates + e] = (path[1, e] - path[0, e]) * HALF_STEPS / dt
        _correct(random, rows, row, x, P, trace)
        fm.fly(model, x, path, dt, work, trace.mean[row])
        for e in range(surfaces):
            trace.mean[row, rates + e] = (path[-1, e] - path[0, e]) / dt
        fm.differentiate(model, x, path[-1], trace.outputs[row + 1], trace.slopes[row + 1])
        _spread(random, rows, row, P, trace)


@kernel(fastmath=True)
def _wandering(joint: Floats, regressors: Floats) -> Floats:
    """The density of the white noise in the coefficients."""
    density = np.zeros((af.ROWS, af.ROWS))
    for i in range(af.ROWS):
        for j in range(af.ROWS):
            for c in range(len(regressors)):
                density[i, j] += joint[i, j, c] * regressors[c] ** 2
    return density


@kernel
def _correct(random: Randomness, rows: Rows, row: int, x: Floats, P: Floats, trace: Trace) -> None:
    """Take in a row's readings. One that is missing gets no weight: its row and column of the whitener are zero."""
    z, by, slopes = rows.readings[row], trace.outputs[row, REGRESSORS:], trace.slopes[row]
    H, errors, blurred = np.zeros((READINGS, STATES)), trace.errors[row], trace.blurred[row]
    interval = max(rows.steps[row], rows.steps[max(row - 1, 0)])
    for factor in range(noise.FACTORS):
        density = _wandering(random.joint[factor], rows.unsure[row] if factor == noise.TIMING else by)
        for i in range(READINGS):
            for c in range(len(by)):
                blurred[factor, i] += random.wander[factor, af.ROWS + i, c] * by[c] ** 2 / interval
            for j in range(af.ROWS):
                blurred[factor, i] += slopes[STATES + j, READ + i] ** 2 * density[j, j] / interval
    for i in range(READINGS):
        if np.isfinite(z[i]):
            errors[i] = z[i] - trace.outputs[row, READ + i]
            for j in range(STATES):
                H[i, j] = slopes[j, READ + i]
    HP = H @ P
    S = HP @ H.T
    for i in range(READINGS):
        S[i, i] += random.sensors[i] + blurred[noise.WANDER, i] + blurred[noise.TIMING, i]
        S[i, i] = max(S[i, i], (errors[i] / random.outlier) ** 2)
    lower, W = np.linalg.cholesky(S), trace.whitener[row]
    for i in range(READINGS):
        if np.isfinite(z[i]):
            W[i, i] = 1 / lower[i, i]
            for k in range(i):
                for j in range(k + 1):
                    W[i, j] -= lower[i, k] * W[k, j] * W[i, i]
    root = W @ HP
    np.dot(root.T, W, trace.gain[row])
    learnt = root.T @ root
    for i in range(STATES):
        for k in range(READINGS):
            x[i] += trace.gain[row, i, k] * errors[k]
        trace.states[row, i] = x[i]
        for j in range(STATES):
            trace.prior[row, i, j] = P[i, j]
            trace.posterior[row, i, j] = P[i, j] - learnt[i, j]


@kernel
def _spread(random: Randomness, rows: Rows, row: int, P: Floats, trace: Trace) -> None:
    """Write the covariance `P` after a step, about which the model is linearized as at the mean of its two ends."""
    dt = rows.steps[row]
    A, B, half = np.zeros((STATES, STATES)), np.zeros((STATES, af.ROWS)), trace.half[row]
    for i in range(STATES):
        half[i, i] = 1.0
        for j in range(STATES + af.ROWS):
            slope = (trace.slopes[row, j, i] + trace.slopes[row + 1, j, i]) / 2
            if j < STATES:
                A[i, j] = slope * dt / 2
            else:
                B[i, j - STATES] = slope * dt
    for order in range(_TAYLOR_TERMS, 0, -1):
        product = A @ half
        for i in range(STATES):
            for j in range(STATES):
                half[i, j] = (i == j) + product[i, j] / order
    F, pushes = half @ half, trace.pushes[row]
    np.dot(half, B, pushes)
    for factor in range(noise.FACTORS):
        density = _wandering(random.joint[factor], rows.unsure[row] if factor == noise.TIMING else trace.mean[row])
        np.dot(pushes @ density, pushes.T, trace.shaken[row, factor])
    moved = F @ trace.posterior[row] @ F.T
    for i in range(STATES):
        for j in range(i + 1):
            total = moved[i, j]
            for factor in range(noise.FACTORS):
                trace.shaken[row, factor, i, j] = trace.shaken[row, factor, j, i] = trace.shaken[row, factor, i, j] / dt
                total += trace.shaken[row, factor, i, j]
            # A white noise acts through the step's middle, and through the difference between its ends.
            for k in range(STATES):
                ends = (F[i, k] - (i == k)) * (F[j, k] - (j == k)) / 12
                total += dt * random.densities[k] * (half[i, k] * half[j, k] + ends)
            P[i, j] = P[j, i] = total
