"""Where a closed loop goes in its noise, so that the mismatch can be sampled there."""

import numpy as np
from scipy.linalg import solve_discrete_are, solve_discrete_lyapunov

from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Axis
from intervalq.models.design.filter_model import GUSTS, MASS
from intervalq.models.design.noise import MISMATCH_CORRELATION, AxisNoise, root
from intervalq.models.problem import LinearProblem

_FADING = 0.999  # A slight discount, so that a motion which nothing can steer does not leave the loop unsolved.
_WIDEST = 0.25  # No step is certified with a deviation of this share of a limit, so none wider is sampled.


class Loop:
    """An axis under a regulator that weighs each signal by its limits, which stands in for the tube's gain."""

    def __init__(self, axis: Axis, problem: LinearProblem, noise: AxisNoise) -> None:
        self.slots, self.noise, n = axis.slots[:-1], noise, len(problem.A)
        sizes = ((problem.high - problem.low) / 2)[: len(problem.weight)]
        A, B = _FADING * problem.A * sizes[:n] / sizes[:n, None], _FADING * problem.B * sizes[n:] / sizes[:n, None]
        P = solve_discrete_are(A, B, np.eye(n), np.eye(len(B.T)))
        closed = A - B @ np.linalg.solve(np.eye(len(B.T)) + B.T @ P @ B, B.T @ P @ A)
        self.closed, self.sizes = closed * sizes[:n, None] / sizes[:n], sizes[self.slots]


def loop_spread(
    loops: dict[str, Loop], corrections: Floats, missed: dict[str, Floats], random: np.random.Generator, count: int
) -> tuple[dict[str, Floats], Floats]:
    """So many samples of each axis's point and of the gusts, in their steady state together.

    `corrections` is the covariance of the filter's, and `missed` that of each axis's mismatch.
    """
    gusts = np.arange(MASS - GUSTS)
    size = len(gusts) + sum(len(loop.closed) + len(loop.noise.missed) for loop in loops.values())
    F, push, reads, start = np.zeros((size, size)), np.zeros((size, size)), np.zeros((size, MASS)), len(gusts)
    points = {}
    for name, loop in loops.items():
        noise, sources = loop.noise, loop.noise.sources
        states = start + np.arange(len(loop.closed))
        own = states[-1] + 1 + np.arange(len(noise.missed))
        places, start, points[name] = np.concatenate([states, gusts, own]), own[-1] + 1, states[loop.slots]
        F[np.ix_(places, places)] = np.block(
            [[loop.closed, sources.E], [0 * sources.E.T, np.diag(sources.correlation)]]
        )
        push[np.ix_(own, own)] = (1 - MISMATCH_CORRELATION**2) * missed[name]
        reads[places[noise.shaken], noise.filtered] = 1
    spread = solve_discrete_lyapunov(F, push + reads @ corrections @ reads.T)
    samples = random.standard_normal((count, size)) @ root(spread).T
    for name, places in points.items():
        samples[:, places] /= max(1.0, (samples[:, places].std(axis=0) / loops[name].sizes).max() / _WIDEST)
    return {name: samples[:, places] for name, places in points.items()}, samples[:, gusts]
