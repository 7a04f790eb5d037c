"""All that lies between a linear law's action and the state that it is next given, as a state-space model."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from intervalq.models.arrays import Floats, Integers, Phasors
from intervalq.models.errors import InputError
from intervalq.models.problem import LinearProblem, discretize
from intervalq.models.stability.loop import FlownLoop

_MOST_AGES = 400


class OpenLoop(NamedTuple):
    """`s+ = A s + by_action u + by_applied a`. The law is given `given s`, and commands `held s + direct u`.

    `a` is what the actuators really get. The filter is told the commands, so it does not know where the two differ.
    """

    A: Floats
    by_action: Floats
    by_applied: Floats
    given: Floats
    held: Floats
    direct: Floats

    def broken(self, gain: Floats) -> tuple[Floats, Floats, Floats]:
        """`A`, `B` and `C` from what the actuators get to what the law `u = gain x` commands."""
        law = gain @ self.given
        return self.A + self.by_action @ law, self.by_applied, self.held + self.direct @ law


@dataclass(frozen=True, eq=False)
class _Aircraft:
    """The motions, the gusts and the actuators' lags, `x' = A x + B c`. Commands `c` that `ramp` are surfaces'."""

    A: Floats
    B: Floats
    ramp: Floats
    delays: Integers
    ages: int
    dt: float

    def flow(self, start: float, end: float) -> tuple[Floats, Floats]:
        """The state at `end`, from that at `start` and from the commands. Times are in frames from now.

        The second matrix takes the commands of every age, the latest first. The one of age `i` acts from `-i` to
        `1 - i`: a surface's is reached along a ramp, and an engine's is held, its delay later.
        """
        n, m = self.B.shape
        carried, driven, each = np.eye(n), np.zeros((n, self.ages + 1, m)), np.arange(m)
        with_value = np.block([[self.A, self.B], [np.zeros((m, n + m))]]) * self.dt
        for since, until in pairwise(sorted({start, *range(math.ceil(start), math.ceil(end)), end})):
            step, by_slope = discretize(with_value, np.eye(n + m)[:, n:], until - since)
            age = -math.floor(since)
            earlier = self.ramp * (step[:n, n:] * (1 - age - since) - by_slope[:n])
            carried, driven = step[:n, :n] @ carried, np.tensordot(step[:n, :n], driven, 1)
            driven[:, age + self.delays, each] += step[:n, n:] - earlier
            driven[:, age + self.delays + 1, each] += earlier
        return carried, driven.reshape(n, -1)


def _aircraft(loop: FlownLoop, dt: float) -> tuple[_Aircraft, Floats]:
    """The aircraft, and the matrix from its state and its commands to its motions, its gusts and its positions."""
    n, m = len(loop.model), len(loop.lags)
    counts = np.where(loop.orders > 1, 2, 1)
    size, first = n + counts.sum(), n + np.cumsum(counts) - counts
    A, B = np.zeros((size, size)), np.zeros((size, m))
    sensed = np.eye(size)[[*range(n), *first]]
    A[:n] = loop.model @ sensed
    for j, lag in enumerate(np.maximum(loop.lags, 1e-4 * dt)):
        last = first[j] + counts[j] - 1
        A[first[j] : last + 1, first[j] : last + 1] = (np.eye(counts[j], k=1) - np.eye(counts[j])) / lag
        B[last, j] = 1 / lag
    delays = np.where(loop.orders > 1, round(loop.engine_delay / dt), 0)
    ages = math.ceil(round(loop.latency / dt, 9)) + int(delays.max()) + 1
    if not 0 < ages <= _MOST_AGES:
        raise InputError(
            f"The latency and the engines' delay are {ages} frames together, and the stability margins can count "
            f"{_MOST_AGES}. Lengthen dt_s."
        )
    return _Aircraft(A, B, 1.0 * (loop.orders == 1), delays, ages, dt), sensed


def open_loop(problem: LinearProblem, nominal_gain: Floats | None = None) -> OpenLoop:
    """The problem's `loop`. Without one, the law is given the design model's true state, and commands its action.

    The law acts on the departure from the set point. With a `nominal_gain` it is a tube's, and acts on the departure
    from a nominal state, which that gain steers to the set point.
    """
    (n, m), loop = problem.B.shape, problem.loop
    if loop is None:
        return OpenLoop(problem.A, np.zeros((n, m)), problem.B, np.eye(n), np.zeros((m, n)), np.eye(m))
    aircraft, sensed = _aircraft(loop, problem.dt)
    motions, late, size = len(loop.allowance), round(loop.latency / problem.dt, 9), len(aircraft.A)
    # Each signal is a matrix on the whole state, the law's action `u` and the applied commands `a`.
    sizes = [size, aircraft.ages * m, size, aircraft.ages * m, n - motions, motions, n, m, m]
    true, applied, estimate, commanded, design, offset, nominal, u, a = np.split(
        np.eye(sum(sizes)), np.cumsum(sizes)[:-1]
    )
    # The law is told where the design model has the actuators, and a surface is at its latest command there.
    first, surfaces = np.cumsum(loop.orders) - loop.orders, loop.orders == 1
    design[first[surfaces]] = commanded[:m][surfaces]
    # The true aircraft and the filter's both run a latency behind, since late sensors are as late commands.
    ahead, by_commands = aircraft.flow(-late, 0)
    present = sensed @ (ahead @ estimate + by_commands[:, m:] @ commanded)

    missed = loop.allowance @ present[:-m] + loop.model[:motions, -m:] @ (present[-m:] - design[first])
    next_offset = offset + (missed - offset) / loop.smoothing
    centre, planned = np.split(loop.retrim @ next_offset, [n])
    next_nominal = nominal
    if nominal_gain is not None:
        next_nominal = centre + (problem.A + problem.B @ nominal_gain) @ (nominal - centre)
        centre, planned = nominal, planned + nominal_gain @ (nominal - centre)
    direct = np.diag(np.where(surfaces, problem.dt, 1.0))
    given = np.vstack([loop.told @ present[:-m], design]) - centre
    held = surfaces[:, None] * commanded[:m] + direct @ planned

    all_applied, all_commanded = np.vstack([a, applied]), np.vstack([held + direct @ u, commanded])
    step, by_commands = aircraft.flow(-late, 1 - late)
    next_true, prior = step @ true + by_commands @ all_applied, step @ estimate + by_commands @ all_commanded
    next_estimate = prior + np.eye(size, len(loop.model)) @ loop.correction @ sensed @ (next_true - prior)
    next_design = problem.A[motions:, motions:] @ design + problem.B[motions:] @ (planned + u)
    following = np.vstack(
        [next_true, all_applied[:-m], next_estimate, all_commanded[:-m], next_design, next_offset, next_nominal]
    )
    A, by_action, by_applied = np.hsplit(following, [len(following), len(following) + m])
    kept = _needed(A, np.hstack([by_action, by_applied]), np.vstack([given, held])[:, : len(A)])
    return OpenLoop(A[np.ix_(kept, kept)], by_action[kept], by_applied[kept], given[:, kept], held[:, kept], direct)


def _needed(A: Floats, B: Floats, C: Floats) -> Integers:
    """The states that lie on some path from an input to an output."""
    moved, seen = B.any(axis=1), C.any(axis=0)
    while True:
        more_moved, more_seen = moved | A[:, moved].any(axis=1), seen | A[seen].any(axis=0)
        if (more_moved == moved).all() and (more_seen == seen).all():
            return np.flatnonzero(moved & seen)
        moved, seen = more_moved, more_seen


class Responder:
    """The frequency response of the discrete system `A`, `B`, `C`, by back substitution in its Schur form."""

    def __init__(self, A: Floats, B: Floats, C: Floats) -> None:
        from scipy.linalg import matrix_balance, rsf2csf, schur  # SciPy is slow to load.

        balanced, (scale, _) = matrix_balance(A, permute=False, separate=True)
        self._T, U = rsf2csf(*schur(balanced))
        self._B, self._C, self.poles = U.conj().T @ (B / scale[:, None]), C * scale @ U, self._T.diagonal()

    def at(self, angles: Floats) -> Phasors:
        """A matrix for each frequency, which is given in radians a frame."""
        T, (n, m) = self._T, self._B.shape
        gaps = np.repeat(1 / (np.exp(1j * angles) - self.poles[:, None]), m, axis=1)
        states = np.tile(self._B, len(angles))
        for i in reversed(range(n)):
            states[i] = (states[i] + T[i, i + 1 :] @ states[i + 1 :]) * gaps[i]
        return (self._C @ states).reshape(len(self._C), len(angles), m).transpose(1, 0, 2)
