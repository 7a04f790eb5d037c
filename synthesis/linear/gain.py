"""Tune the tube's gain, so that the error takes little of any limit's room. All in natural units."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from intervalq.controllers.linear.responses import deviations, steady_covariance
from intervalq.controllers.linear.risk import deviations_for, extended
from intervalq.models.arrays import Floats
from intervalq.models.problem import LinearProblem
from intervalq.models.regulator import regulator, spectral_radius
from intervalq.synthesis.linear.exposure import Penalty, Requirement

_PENALTIES = (0.5, 4.0, 30.0)
_STRAY = 4e-3  # The share of its room by which the tuning takes each state to be pushed in a step.

Sizes = tuple[Floats, Callable[[Floats], Floats]] | None
"""What an error takes at each limit, and the gradient in the gain of any weighted sum of that. None if it grows."""


class _Worst:
    """The worst case of the bounded disturbances, as a function of the gain."""

    def __init__(self, problem: LinearProblem) -> None:
        self.A, self.B, self.noise = problem.A, problem.B, problem.estimation_error
        # The actions and the outputs are `C x + D u`.
        self.C, self.D = np.hsplit(problem.limited[len(self.A) :], [len(self.A)])
        pushes = np.hstack([self.B[:, :0], *(source.E * source.bound for source in problem.disturbances)])
        # A faint push on every state keeps the modes that nothing excites from being left slow.
        faint = 1e-4 * max(abs(pushes).sum(axis=1).max(), self.noise.max() / 10)
        self.pushes = np.hstack([pushes[:, pushes.any(axis=0)], faint * np.eye(len(self.A))])

    def sizes(self, K: Floats) -> Sizes:
        """The responses `C F^k` are built by doubling, and differentiated backward through the same steps."""
        n, p, at_once = len(self.A), len(self.A) + len(self.C), self.D @ K
        powers, responses = [self.A + self.B @ K], np.vstack([np.eye(n), self.C + at_once])
        while 3e-3 < abs(powers[-1]).max() < 1e6 and len(powers) <= 11:
            responses = np.vstack([responses, responses @ powers[-1]])
            powers.append(powers[-1] @ powers[-1])
        if abs(powers[-1]).max() > 0.1:
            return None
        pushes = np.hstack([self.B @ K * self.noise, self.pushes])
        terms = responses @ pushes
        sizes = abs(terms).reshape(-1, p * pushes.shape[1]).sum(axis=0).reshape(p, -1).sum(axis=1)
        sizes[n:] += abs(at_once) @ self.noise

        def gradient(by_size: Floats) -> Floats:
            signs, by_row = np.copysign(1.0, terms), np.tile(by_size, len(terms) // p)[:, None]
            by_responses, by_power = by_row * (signs @ pushes.T), np.zeros((n, n))
            by_noise = (by_row * responses).T @ signs[:, :n] * self.noise
            for power in reversed(powers[:-1]):
                first, second = by_responses[: len(by_responses) // 2], by_responses[len(by_responses) // 2 :]
                by_power = by_power @ power.T + power.T @ by_power + responses[: len(first)].T @ second
                by_responses = first + second @ power.T
            total = self.D.T @ by_responses[n:] + self.B.T @ (by_power + by_noise)
            return total + self.D.T @ (by_size[n:, None] * np.sign(at_once) * self.noise)

        return sizes, gradient

    def covariance(self, K: Floats) -> Floats:
        """The error's covariance, if each bound were a deviation."""
        pushes = np.hstack([self.B @ K * self.noise, self.pushes])
        return steady_covariance(self.A + self.B @ K, pushes @ pushes.T)


class _Random:
    """The margin that the noise needs for its risk, as a function of the gain."""

    def __init__(self, problem: LinearProblem, room: Floats) -> None:
        assert problem.noise is not None
        self.problem, self.limited, self.sources, n = problem, problem.limited, problem.noise.sources, len(problem.A)
        self.factor = deviations_for(problem.noise.risk, len(room), problem.dt) / (1 - problem.noise.spared)
        self.error, self.push = (problem.noise.error**2).sum(axis=1), problem.noise.shocks @ problem.noise.shocks.T
        # Entries and commands leave errors in states that no noise excites, which the gain must not answer wildly.
        self.push[:n, :n] += np.diag((_STRAY * room[:n]) ** 2 * (1 - problem.noise.spared[:n]))

    def sizes(self, K: Floats) -> Sizes:
        """The steady covariance and its adjoint are both summed by doubling."""
        (n, _), (F, C) = self.problem.B.shape, extended(self.problem.A, self.problem.B, self.limited, K, self.sources)
        if (powers := _doublings(F)) is None:
            return None
        X = _summed(powers, self.push)
        spreads = np.sqrt((C @ X * C).sum(axis=1).clip(0) + self.error) + 1e-150

        def gradient(by_size: Floats) -> Floats:
            weighted = (by_size * self.factor / spreads)[:, None] * C
            adjoint = _summed([power.T for power in powers], C.T @ weighted)
            return (self.limited[:, n:].T @ weighted + self.problem.B.T @ adjoint[:n] @ F) @ X[:, :n]

        return self.factor * spreads, gradient

    def covariance(self, K: Floats) -> Floats:
        n, F = len(K.T), extended(self.problem.A, self.problem.B, self.limited, K, self.sources).F
        return _summed(_doublings(F) or [], self.push)[:n, :n]


def _doublings(F: Floats) -> list[Floats] | None:
    """`F`, its square, the square of that and so on, until they have died away."""
    powers = [F]
    while 1e-3 < (size := abs(powers[-1]).max()) < 1e9 and len(powers) <= 17:
        powers.append(powers[-1] @ powers[-1])
    return powers[:-1] if size <= 1e-3 else None


def _summed(powers: list[Floats], push: Floats) -> Floats:
    for power in powers:
        push = push + power @ push @ power.T
    return push


class _Shares:
    """The share of each limit's room that the error takes, as a function of the gain."""

    def __init__(self, problem: LinearProblem, room: Floats) -> None:
        self.noise, self.room = problem.estimation_error, room
        self.parts: list[_Worst | _Random] = []
        if self.noise.any() or any((source.E * source.bound).any() for source in problem.disturbances):
            self.parts.append(_Worst(problem))
        if problem.noise and problem.noise.shocks.any():
            self.parts.append(_Random(problem, room))

    def measure(self, K: Floats, sharpness: float) -> tuple[float, Floats, Floats]:
        """The logarithm of a soft maximum of the shares, its gradient, and the shares."""
        found = [sizes for part in self.parts if (sizes := part.sizes(K))]
        if len(found) < len(self.parts):
            return np.inf, np.zeros_like(K), np.full(len(self.room), np.inf)
        shares = np.sum([sizes for sizes, _ in found], axis=0) / self.room
        soft = (shares / shares.max()) ** sharpness
        by_size = soft / soft.sum() / np.maximum(shares, 1e-300) / self.room
        gradient = np.sum([gradient(by_size) for _, gradient in found], axis=0)
        return float(np.log(shares.max()) + np.log(soft.sum()) / sharpness), gradient, shares

    def coordinates(self, K: Floats) -> tuple[Floats, Floats]:
        """Factors on both sides of a change to the gain that scale it by the error's covariance, for a fast descent."""
        n, covariance = len(K.T), np.sum([part.covariance(K) for part in self.parts], axis=0)
        variances, axes = np.linalg.eigh(covariance + np.diag(self.noise**2))
        size = 0.2 * self.room[n : n + len(K), None] * np.sqrt((covariance.diagonal() / self.room[:n] ** 2).max())
        return size, axes.T / np.sqrt(abs(variances) + 1e-5 * variances.max())[:, None]

    def descend(self, K: Floats, sharpness: float, penalty: Penalty | None = None) -> Floats:
        """A gain with a lower sum of the soft maximum and the `penalty`."""

        def penalized(gain: Floats) -> tuple[float, Floats]:
            value, gradient, _ = self.measure(gain, sharpness)
            more, steeper = penalty(gain) if penalty and np.isfinite(value) else (0.0, 0 * gain)
            return value + more, gradient + steeper

        (size, whiten), wall = self.coordinates(K), penalized(K)[0] + 1

        def objective(change: Floats) -> tuple[float, Floats]:
            value, gradient = penalized(K + size * change.reshape(K.shape) @ whiten)
            # A finite wall lets the line search step back from an unstable gain.
            return min(value, wall), (size * gradient @ whiten.T).ravel()

        options = {"maxfun": 70, "maxcor": 30, "ftol": 1e-6}
        best = minimize(objective, np.zeros(K.size), jac=True, method="L-BFGS-B", options=options).x
        return K + size * best.reshape(K.shape) @ whiten


def tune_for_usual(problem: LinearProblem, room: Floats, K: Floats) -> Floats:
    """A gain near `K` whose usual response, rather than its worst case, takes little of any limit's `room`."""
    size, whiten = _Shares(problem, room).coordinates(K)
    slowest = max(spectral_radius(problem.A + problem.B @ K), 0.995)
    wall = np.log(np.linalg.norm(deviations(problem, K) / room, 30) + 1e-30) + 1

    def objective(change: Floats) -> float:
        gain = K + size * change.reshape(K.shape) @ whiten
        if spectral_radius(problem.A + problem.B @ gain) > slowest + 1e-6:
            return float(wall)
        return float(np.log(np.linalg.norm(deviations(problem, gain) / room, 30) + 1e-30))

    best = minimize(objective, np.zeros(K.size), method="L-BFGS-B", options={"maxiter": 20, "maxfun": 500}).x
    return K + size * best.reshape(K.shape) @ whiten


def tune_gain(problem: LinearProblem, room: Floats, stable: Floats, required: Requirement | None) -> Floats:
    """A gain whose error takes little of any limit's `room`, from a `stable` one, with the margins if it can."""
    shares, weight = _Shares(problem, room), room**-2.0
    if not shares.parts:
        return stable
    found = [(shares.measure(stable, 8.0)[0], stable)]
    # Regulators that weigh the fullest limits more and more give the descent its start.
    for _ in range(8):
        try:
            K = regulator(problem.A, problem.B, weight @ problem.limited**2, 1.0).K
        except np.linalg.LinAlgError:
            break
        value, _, taken = shares.measure(K, 8.0)
        if not np.isfinite(value):
            break
        found.append((value, K))
        weight = weight * np.maximum(taken / taken.max(), 0.2) ** 1.5
    value, K = min(found, key=lambda pair: pair[0])
    # In flight the set point decides which limit is the fullest, so under noise no one limit is singled out.
    schedule = (4.0, 4.0) if problem.noise else (8.0, 20.0, 60.0, 150.0)
    for sharpness in schedule if np.isfinite(value) else ():
        K = shares.descend(K, sharpness)
    return _with_margins(shares, required, schedule[-1], K, stable) if required else K


def _with_margins(shares: _Shares, required: Requirement, sharpness: float, K: Floats, stable: Floats) -> Floats:
    """Descend under a growing penalty until the margins hold. If they never do, weigh their lack against the room."""
    tried = [(required.shortfall(K), K)]
    for weight in _PENALTIES:
        if not tried[-1][0]:
            break
        if not (penalty := required.penalty(K, weight)):
            K, penalty = stable, required.penalty(stable, weight)
        K = shares.descend(K, sharpness, penalty)
        tried.append((required.shortfall(K), K))
    else:
        tried.append((required.shortfall(stable), stable))
    return min(tried, key=lambda pair: (pair[0] > 0, pair[0] + shares.measure(pair[1], sharpness)[0]))[1]
