"""An axis's noise: the gusts, the filter's corrections and errors, and what the linear model misses.

The model's state is the filter's estimate. That follows the design model, the estimated gusts and the mismatch, plus
the filter's corrections. The truth is the estimate plus the filter's error.
"""

from typing import NamedTuple

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.arrays import Floats, Integers
from intervalq.models.design.axes import acceleration_matrix
from intervalq.models.design.bank import Axis
from intervalq.models.design.filter_model import GUSTS, MASS
from intervalq.models.design.setpoint import Steady
from intervalq.models.problem import LinearProblem, Sources
from intervalq.models.wind import ALL_GUSTS, first_order_lengths

GUST_NAMES = ("forward gust", "side gust", "down gust", "rolling gust")
MISMATCH = "mismatch"
MISMATCH_CORRELATION = 0.9  # From one frame to the next. Assumed, and held to account by the calibration.
_TINY = 1e-7  # A smaller deviation, in SI units, is rounding.


class AxisNoise(NamedTuple):
    """The `sources` are the gusts, and then each motion's mismatch.

    The filter's states `filtered` are the motions and the gusts. They have the places `shaken` in the design model's
    state followed by the sources, and the mismatch has the places `missed`. `seen` takes them to the limited signals.
    """

    sources: Sources
    filtered: Integers
    shaken: Integers
    missed: Integers
    seen: Floats


def axis_noise(axis: Axis, steady: Steady, problem: LinearProblem, span: float, drift: float) -> AxisNoise:
    """Where the noise enters one axis of an aircraft of this `span`, which has this `drift` with the gusts."""
    n, m, held = len(problem.A), axis.motions, acceleration_matrix(axis, problem)
    flown = steady.trim_state[af.SPEED] * problem.dt
    # The limits on speed, alpha and beta are on the flow, of which the gust is a part.
    seen = problem.limited[:, :m] @ np.hstack([np.eye(m), steady.flow])
    lasting, by_gust = np.exp(-flown / first_order_lengths(span, np.inf)), held @ steady.model[:, axis.size :]
    by_gust[:m] += drift / (1 - drift) * (lasting - 1) * steady.flow  # The air that it drifts with dies down too.
    sources = Sources(
        names=(*GUST_NAMES, *(f"{name} {MISMATCH}" for name in problem.states.names[:m])),
        E=np.hstack([by_gust, held]),
        correlation=np.append(lasting, np.full(m, MISMATCH_CORRELATION)),
        felt=np.pad(seen[:, m:], ((0, 0), (0, m))),
    )
    gusts = n + np.arange(ALL_GUSTS)
    filtered, shaken = np.append(steady.rows, np.arange(GUSTS, MASS)), np.append(np.arange(m), gusts)
    return AxisNoise(sources, filtered, shaken, gusts[-1] + 1 + np.arange(m), seen)


def design_mismatch(problem: LinearProblem) -> Floats:
    """The mismatch's covariance that a controller was designed for. Format 1 has only a deviation for each motion."""
    if problem.noise is None:
        return np.diag(next(source.sigma for source in problem.disturbances if source.name == MISMATCH) ** 2)
    shocks = problem.noise.shocks[len(problem.A) + ALL_GUSTS :]
    return shocks @ shocks.T / (1 - MISMATCH_CORRELATION**2)


def root(covariance: Floats) -> Floats:
    """A factor of a covariance, which moves little when that does."""
    sizes = np.sqrt(covariance.diagonal().clip(_TINY**2))
    variances, axes = np.linalg.eigh(covariance / np.outer(sizes, sizes))
    return sizes[:, None] * (axes * np.sqrt(variances.clip(0)) @ axes.T)
