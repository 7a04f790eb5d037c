"""The checker's bounds for Gaussian disturbances: each signal's deviation, the risk, and what the noise costs.

Rounding is outward, as in `responses`.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from intervalq.controllers.linear.responses import EPS, UP, powers, under_law
from intervalq.models.arrays import Floats
from intervalq.models.problem import RISK_SECONDS, LinearProblem, Sources

_TAIL_EXCESS = 1.25  # Beyond 2 deviations, `tail` is less than this multiple of the true chance.


class Extended(NamedTuple):
    """The tube's error and the sources, end to end. `F` takes them through a step, and `C` to the limited signals."""

    F: Floats
    C: Floats


def extended(A: Floats, B: Floats, limited: Floats, gain: Floats, sources: Sources) -> Extended:
    lower = np.hstack([0 * sources.E.T, np.diag(sources.correlation)])
    return Extended(
        np.vstack([np.hstack([A + B @ gain, sources.E]), lower]), np.hstack([under_law(limited, gain), sources.felt])
    )


def samples(dt: float) -> int:
    """How many samples a risk is summed over, the present one included."""
    return math.ceil(RISK_SECONDS / dt) + 1


def tail(margin: float, deviation: float) -> float:
    """A bound on the chance that a centred Gaussian reaches `margin`: its density there, over the margin."""
    if not (margin > 0 and deviation >= 0):
        return 1.0
    z = margin / deviation if margin < 30 * deviation else 30.0  # Further out, the exponential would underflow.
    return min(UP * math.exp(-z * z / 2) / (z * math.sqrt(2 * math.pi)), 1.0)


def risk_of(margins: Floats, deviations: Floats, dt: float) -> float:
    """The chance that a signal leaves its margin, on either side, in any one minute. One that never moves cannot."""
    pairs = zip(margins.tolist(), deviations.tolist(), strict=True)
    return min(2 * UP * samples(dt) * sum(tail(margin, size) for margin, size in pairs if size != 0), 1.0)


def deviations_for(risk: float, signals: int, dt: float) -> float:
    """How many deviations of margin at each of so many `signals` keep the chance in a minute below `risk`."""
    return -NormalDist().inv_cdf(risk / (2 * signals * samples(dt) * _TAIL_EXCESS))


def deviation_growth(problem: LinearProblem, gain: Floats) -> Floats | None:
    """Row `k` bounds each limited signal's deviation `k` steps after entry, and the last row holds from then on.

    At entry the error is zero, and the sources are in their steady state. It is None if that cannot be shown to settle.
    """
    noise, n = problem.noise, len(problem.A)
    assert noise is not None
    sources = noise.sources
    F, C = extended(problem.A, problem.B, problem.limited, gain, sources)
    positive = Sources(sources.names, abs(sources.E), abs(sources.correlation), abs(sources.felt))
    size = extended(abs(problem.A), abs(problem.B), abs(problem.limited), abs(gain), positive)
    if (series := powers(F, size.F)) is None:
        return None
    M, defect = series
    CM, sizes = C @ M, size.C @ abs(M)

    kept = 1 - np.outer(sources.correlation, sources.correlation)
    steady, most = (part[n:] @ part[n:].T / kept for part in (noise.shocks, abs(noise.shocks)))
    first = (CM[..., n:] @ steady * CM[..., n:]).sum(axis=2)
    first += (UP - 1) * (sizes[..., n:] @ most * sizes[..., n:]).sum(axis=2)
    shaken = ((CM @ noise.shocks) ** 2).sum(axis=2).cumsum(axis=0)
    variances = np.vstack([first, 0 * first[0]]) + np.vstack([0 * shaken[0], shaken]) + (noise.error**2).sum(axis=1)

    # The errors of the computed responses are bounded by their sum, which is no less than their root sum of squares.
    pushes = abs(noise.shocks).sum(axis=1) + np.pad(np.sqrt(most.diagonal()), (n, 0))
    unit = (abs(CM) + EPS * sizes).sum(axis=(0, 2)) / (1 - defect)
    return UP * (np.sqrt(variances) + defect * unit * pushes.max() + EPS * sizes.sum(axis=0) @ pushes)


def noise_costs(problem: LinearProblem, growth: Floats, P: Floats) -> tuple[float, float]:
    """The least that the noise adds to any policy's expected cost, and the most that it adds to the tube's.

    No policy can foresee a shock that pushes the state directly, and from there on that costs what `P` says.
    """
    noise, g, n = problem.noise, problem.discount, len(P)
    assert noise is not None
    white = noise.shocks[:n, ~noise.shocks[n:].any(axis=0)]
    discounts = g ** np.arange(len(growth))
    discounts[-1] /= 1 - g
    most = discounts @ growth[:, : len(problem.weight)] ** 2 @ problem.weight
    return max(float(g / (1 - g) * (P @ white * white).sum() / UP), 0.0), float(UP * most)
