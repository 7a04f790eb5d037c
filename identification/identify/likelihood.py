"""The likelihood of a log, and its slopes with the unknowns and the noise levels.

Notes
-----
The cost is the sum over the rows of (e' S^-1 e + log det S) / 2, for the filter's innovations e and their covariance
S. A derivative moves the prediction, but it also sets how much a gust shakes the aircraft, and so the filter's
covariance P and its gain K. Leaving that out biases the derivatives in turbulence, so the slopes of P are carried
along with those of the state. Below, `dX` is the slope of X, with one column for each parameter.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from intervalq.identification.identify import flight_model as fm
from intervalq.identification.identify import noise
from intervalq.identification.identify.flight_model import GUSTS, READ, READINGS, REGRESSORS, STATES, THRUST
from intervalq.identification.identify.log_filter import LogFilter, Rows, Trace
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.kernels import in_place, kernel

# Through these regressors a term acts on the state's error, which is what shapes the covariance.
# The others do so too faintly to be worth their cost.
_OF_THE_STATE = [fm.ALPHA, fm.BETA, fm.P_HAT, fm.Q_HAT, fm.R_HAT, *range(fm.SWING_AHEAD, fm.SURFACES)]
_SHORT: Any = np.float32  # The slopes need few digits, and these are twice as fast.
_RANK = 1e-9  # A singular value below this is zero.


@dataclass(frozen=True, eq=False)
class Evidence:
    """What some rows say: each row's gradient of the cost, and the Fisher information.

    The rest is for each sensor's whitened innovations: their `counts`, the sum of their `squares`, the sum of the
    logarithms of their variances (`spreads`), and the slopes of that sum.
    """

    gradients: Floats
    information: Floats
    counts: Floats
    squares: Floats
    spreads: Floats
    spread_slopes: Floats

    @property
    def cost(self) -> float:
        return float((self.squares + self.spreads).sum() / 2)


class Parameters:
    """What is being fitted: the noise levels' relative changes if `with_noise`, and then unknowns with `terms`.

    Each unknown's terms are split into products of an `effect` on the targets and a `mix` of the regressors. There
    is a column for each level and each product, of which the first `shaping` bear on the covariance. `tie` gives the
    columns from the parameters.
    """

    def __init__(self, terms: Floats, with_noise: bool) -> None:
        self.levels = noise.LEVELS * with_noise
        effects, sizes, mixes = np.linalg.svd(terms, full_matrices=False)
        owners, parts = np.nonzero(sizes > _RANK)
        shapes = np.abs(mixes[owners, parts][:, _OF_THE_STATE]).max(axis=1) > _RANK
        order = np.argsort(~shapes, kind="stable")
        owners, parts, for_levels = owners[order], parts[order], ((0, 0), (self.levels, 0))
        self.effect = np.pad(effects[owners, :, parts].T * sizes[owners, parts], for_levels).astype(_SHORT)
        self.mix = np.pad(mixes[owners, parts].T, for_levels).astype(_SHORT)
        self.shaping = (self.levels + np.count_nonzero(shapes)) * with_noise
        self.tie = np.eye(self.levels + len(terms))[np.r_[: self.levels, self.levels + owners]]


class Sensitivity:
    """Carries the slopes of a filter's state and covariance along with it."""

    def __init__(self, follower: LogFilter, parameters: Parameters) -> None:
        self.follower, self.parameters = follower, parameters
        self.dx = np.zeros((STATES, len(parameters.tie)), _SHORT)
        self.dP = np.zeros((STATES, STATES, parameters.shaping), _SHORT)
        for gust in range(GUSTS, THRUST) if parameters.shaping else ():
            self.dP[gust, gust, noise.OF_STATES.start + gust] = follower.P[gust, gust]
        self._random = np.random.default_rng(0)

    def take(self, first: int, count: int) -> Evidence:
        """Have the filter take in rows."""
        rows, trace = self.follower.take(first, count)
        white, scales = (trace.whitener @ trace.errors[:, :, None])[:, :, 0], trace.whitener.diagonal(axis1=1, axis2=2)
        sums = (scales > 0).sum(axis=0), (white**2).sum(axis=0), -2 * np.log(scales + (scales == 0)).sum(axis=0)
        trace, white = Trace(*(array.astype(_SHORT) for array in trace)), white.astype(_SHORT)
        step, shaping, W, tie = (
            _Step(self.parameters, trace),
            self.parameters.shaping,
            trace.whitener,
            self.parameters.tie,
        )
        forcing = (trace.pushes @ step.on_coefficients) * (trace.mean @ self.parameters.mix)[:, None]
        direct = step.on_readings * (trace.outputs[:-1, REGRESSORS:] @ self.parameters.mix)[:, None]
        forcing -= step.FK @ direct
        if shaping:
            by_spread, spreads, correction, probed = self._through_covariance(rows, trace, step, white)
            forcing[:, :, :shaping] += step.F @ correction
        slopes = W @ (step.H @ _carry_state(step.closed, forcing, self.dx) + direct)
        gradients, flat = -(white[:, None] @ slopes)[:, 0], slopes.reshape(-1, slopes.shape[-1]).astype(float)
        information = flat.T @ flat
        spread_slopes = np.zeros((READINGS, len(tie)))
        if shaping:
            gradients[:, :shaping] += by_spread
            spread_slopes[:, :shaping] = spreads
            information[:shaping, :shaping] += probed.T @ probed / 2
        return Evidence(gradients @ tie, tie.T @ information @ tie, *sums, spread_slopes @ tie)

    def shift(self, step: Floats, terms: Floats) -> None:
        """Go on as if the parameters had been greater by `step` all along, which adds `terms` to the model."""
        self.follower.x += self.dx @ (self.parameters.tie @ step)
        self.follower.model.terms[:] += terms

    def _through_covariance(self, rows: Rows, trace: Trace, step: "_Step", white: Floats) -> tuple[Floats, ...]:
        """What follows from dP: the cost's gradient through S, the whitened dS's diagonal, and the slope of K e with K.

        Last is the whitened dS times a probe of random signs, whose products estimate the information in S.
        """
        count, shaping, W, H = len(white), self.parameters.shaping, trace.whitener, step.H
        Wt, P, K = W.transpose(0, 2, 1), trace.prior, trace.gain
        # A term changes H by `effect` times `by_state` transposed.
        effect = step.on_readings[:, :, :shaping]
        by_state = trace.slopes[:-1, :STATES, REGRESSORS:] @ self.parameters.mix[:, :shaping]
        dR = np.zeros((count, READINGS, shaping), _SHORT)
        dR[:, :, : noise.FACTORS] = trace.blurred.transpose(0, 2, 1)
        dR[:, :, noise.OF_SENSORS] = np.diag(self.follower.randomness.sensors)

        whites = np.stack([white, self._random.choice(np.array([-1, 1], _SHORT), white.shape)], axis=1)
        vectors, WH = Wt @ whites.transpose(0, 2, 1), W @ H
        weights, forcing = whites @ WH, self._covariance_forcing(rows, trace, step, by_state)
        dP_times, diagonal = _carry_covariance(np.concatenate([step.closed, WH], axis=1), forcing, whites, self.dP)
        spread, products = P @ by_state, []
        for j in range(vectors.shape[-1]):
            v = vectors[:, :, j]
            dPH_v = dP_times[:, j] + spread * (v[:, None] @ effect)
            products.append((dPH_v, H @ dPH_v + effect * (weights[:, j, None] @ spread) + dR * v[:, :, None]))
        (dPH_w, dS_w), (_, dS_probe) = products
        diagonal += W**2 @ dR + 2 * (W @ effect) * (WH @ spread)
        gradient = (diagonal.sum(axis=1) - (vectors[:, None, :, 0] @ dS_w)[:, 0]) / 2
        return gradient, diagonal.sum(axis=0), dPH_w - K @ dS_w, (W @ dS_probe).reshape(-1, shaping).astype(float)

    def _covariance_forcing(self, rows: Rows, trace: Trace, step: "_Step", by_state: Floats) -> tuple[Floats, ...]:
        """What each row adds to dP: `a b' + b a'` for two pairs of vectors a column, and a matrix for each factor."""
        shaping, random, half = self.parameters.shaping, self.follower.randomness, trace.half
        drift, unit = (rows.steps[:, None, None] * random.densities).astype(_SHORT), np.eye(STATES, dtype=_SHORT)
        midway = half @ trace.posterior @ half.transpose(0, 2, 1) + drift / 2 * unit
        a, b = trace.pushes @ step.on_coefficients[:, :shaping], half @ midway @ by_state
        c, d = -step.FK @ step.on_readings[:, :, :shaping], step.F @ trace.posterior @ by_state
        ends = step.F - unit
        a[:, :, noise.OF_STATES], b[:, :, noise.OF_STATES] = half, half * drift / 2
        c[:, :, noise.OF_STATES], d[:, :, noise.OF_STATES] = ends, ends * drift / 24
        a[:, :, noise.OF_SENSORS], b[:, :, noise.OF_SENSORS] = step.FK, step.FK * random.sensors / 2
        by_factor = trace.shaken + (step.FK[:, None] * trace.blurred[:, :, None]) @ step.FK.transpose(0, 2, 1)[:, None]
        return a, b, c, d, by_factor


class _Step:
    """Each row's Jacobians `H` and `F`, its `closed` loop F (I - K H), and the effects of a unit of each term."""

    def __init__(self, parameters: Parameters, trace: Trace) -> None:
        by_input = np.ascontiguousarray(trace.slopes[:-1, :, READ:REGRESSORS].transpose(0, 2, 1))
        self.H, self.F = by_input[:, :, :STATES], trace.half @ trace.half
        self.FK = self.F @ trace.gain
        self.closed = self.F - self.FK @ self.H
        self.on_coefficients = parameters.effect[: af.ROWS]
        self.on_readings = by_input[:, :, STATES:] @ self.on_coefficients + parameters.effect[af.ROWS :]


@kernel
def _carry_state(closed: Floats, forcing: Floats, dx: Floats) -> Floats:
    """`dx` before each row. It is left as it is after the last."""
    history = np.empty_like(forcing)
    for row in range(len(closed)):
        for i in range(STATES):
            for k in range(dx.shape[1]):
                history[row, i, k] = dx[i, k]
        np.dot(closed[row], history[row], dx)
        for i in range(STATES):
            for k in range(dx.shape[1]):
                dx[i, k] += forcing[row, i, k]
    return history


@kernel(fastmath=True)
def _carry_covariance(
    stacked: Floats, forcing: tuple[Floats, ...], vectors: Floats, dP: Floats
) -> tuple[Floats, Floats]:
    """Before each row, `dP WH'` times that row's `vectors`, and the diagonal of `WH dP WH'`.

    A row of `stacked` is the closed loop on top of `WH`, as one product with both is faster than two.
    """
    a, b, c, d, by_factor = forcing
    count, columns = len(stacked), dP.shape[2]
    products = np.empty((count, vectors.shape[1], STATES * columns), _SHORT)
    diagonal = np.zeros((count, READINGS, columns), _SHORT)
    halfway, turned = np.empty((STATES + READINGS, STATES, columns), _SHORT), np.empty_like(dP)
    wide, wide_halfway = dP.reshape(STATES, -1), halfway.reshape(STATES + READINGS, -1)
    wide_turned = turned.reshape(STATES, -1)
    for row in range(count):
        np.dot(stacked[row], wide, wide_halfway)
        np.dot(vectors[row], wide_halfway[STATES:], products[row])
        _sort_out(halfway, stacked[row], turned, diagonal[row])
        np.dot(stacked[row, :STATES], wide_turned, wide)
        _add_forcing(dP, (a[row], b[row], c[row], d[row]), by_factor[row])
    return products.reshape(count, -1, STATES, columns), diagonal


@in_place(fastmath=True)
def _sort_out(halfway: Floats, stacked: Floats, turned: Floats, diagonal: Floats) -> None:
    """Transpose the closed loop's part of the product, and finish the diagonal from the other part."""
    for j in range(STATES):
        for i in range(STATES):
            for k in range(turned.shape[2]):
                turned[j, i, k] = halfway[i, j, k]
        for sensor in range(READINGS):
            weight = stacked[STATES + sensor, j]
            for k in range(turned.shape[2]):
                diagonal[sensor, k] += weight * halfway[STATES + sensor, j, k]


@in_place(fastmath=True)
def _add_forcing(dP: Floats, pairs: tuple[Floats, ...], by_factor: Floats) -> None:
    """Add to the lower triangle of `dP`, and mirror it."""
    a, b, c, d = pairs
    for i in range(STATES):
        for j in range(i + 1):
            entry, mirror = dP[i, j], dP[j, i]
            for factor in range(noise.FACTORS):
                entry[factor] += by_factor[factor, i, j]
            for k in range(len(entry)):
                entry[k] += a[i, k] * b[j, k] + b[i, k] * a[j, k] + c[i, k] * d[j, k] + d[i, k] * c[j, k]
            for k in range(len(entry) if j < i else 0):
                mirror[k] = entry[k]
