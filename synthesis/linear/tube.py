"""Tune the tube's gain, decide the standing, and shrink the limits. All in natural units."""

import numpy as np
from scipy.optimize import minimize

from intervalq.controllers.base import Standing
from intervalq.controllers.linear.certificate import Tube
from intervalq.controllers.linear.planner import regulator, spectral_radius
from intervalq.controllers.linear.responses import UP, deviations, response, steady_covariance
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.problem import LinearProblem

FULL = 0.98
"""A tube fits if it takes at most this share of the room at every limit, which leaves the hull the rest."""
FALLBACK = 0.6
"""The share of the room that a tube, or the reserves, are cut down to where they do not fit."""
SPARE = 0.02
"""The share of the hull's room that is given to the tube, so that a flight can start a little outside the hull."""
OPEN_ROOM = 16.0
"""The room, in natural units, that stands in for that of a signal with no real limit."""


class _Shares:
    """The share of each limit's room that the worst-case error takes, as a function of the gain."""

    def __init__(self, problem: LinearProblem, room: Floats) -> None:
        self.A, self.B, self.noise, self.room = problem.A, problem.B, problem.estimation_error, room
        # The actions and the outputs are `C x + D u`.
        self.C, self.D = np.hsplit(problem.limited[len(self.A) :], [len(self.A)])
        pushes = np.hstack([self.B[:, :0], *(source.E * source.bound for source in problem.disturbances)])
        # A faint push on every state keeps the modes that nothing excites from being left slow.
        faint = 1e-4 * max(abs(pushes).sum(axis=1).max(), self.noise.max() / 10)
        self.pushes = np.hstack([pushes[:, pushes.any(axis=0)], faint * np.eye(len(self.A))])

    def measure(self, K: Floats, sharpness: float) -> tuple[float, Floats, Floats]:
        """The logarithm of a soft maximum of the shares, its gradient, and the shares.

        The responses `C F^k` are built by doubling, and differentiated backward through the same steps.
        """
        n, p = len(self.A), len(self.room)
        at_once = self.D @ K
        powers, responses = [self.A + self.B @ K], np.vstack([np.eye(n), self.C + at_once])
        while 3e-3 < abs(powers[-1]).max() < 1e6 and len(powers) <= 11:
            responses = np.vstack([responses, responses @ powers[-1]])
            powers.append(powers[-1] @ powers[-1])
        if abs(powers[-1]).max() > 0.1:
            return np.inf, np.zeros_like(K), np.full(p, np.inf)
        pushes = np.hstack([self.B @ K * self.noise, self.pushes])
        terms = responses @ pushes
        shares = abs(terms).reshape(-1, p * pushes.shape[1]).sum(axis=0).reshape(p, -1).sum(axis=1)
        shares[n:] += abs(at_once) @ self.noise
        shares /= self.room
        soft = (shares / shares.max()) ** sharpness
        by_share = soft / soft.sum() / np.maximum(shares, 1e-300) / self.room
        signs, by_row = np.copysign(1.0, terms), np.tile(by_share, len(terms) // p)[:, None]
        by_responses, by_power = by_row * (signs @ pushes.T), np.zeros((n, n))
        by_noise = (by_row * responses).T @ signs[:, :n] * self.noise
        for power in reversed(powers[:-1]):
            first, second = by_responses[: len(by_responses) // 2], by_responses[len(by_responses) // 2 :]
            by_power = by_power @ power.T + power.T @ by_power + responses[: len(first)].T @ second
            by_responses = first + second @ power.T
        gradient = self.D.T @ by_responses[n:] + self.B.T @ (by_power + by_noise)
        gradient += self.D.T @ (by_share[n:, None] * np.sign(at_once) * self.noise)
        return float(np.log(shares.max()) + np.log(soft.sum()) / sharpness), gradient, shares

    def coordinates(self, K: Floats) -> tuple[Floats, Floats]:
        """Factors on both sides of a change to the gain that scale it by the error's covariance, for a fast descent."""
        n, pushes = len(self.A), np.hstack([self.B @ K * self.noise, self.pushes])
        covariance = steady_covariance(self.A + self.B @ K, pushes @ pushes.T)
        variances, axes = np.linalg.eigh(covariance + np.diag(self.noise**2))
        size = 0.2 * self.room[n : n + len(K), None] * np.sqrt((covariance.diagonal() / self.room[:n] ** 2).max())
        return size, axes.T / np.sqrt(abs(variances) + 1e-5 * variances.max())[:, None]

    def descend(self, K: Floats, sharpness: float) -> Floats:
        """A gain with a lower soft maximum."""
        (size, whiten), wall = self.coordinates(K), self.measure(K, sharpness)[0] + 1

        def objective(change: Floats) -> tuple[float, Floats]:
            value, gradient, _ = self.measure(K + size * change.reshape(K.shape) @ whiten, sharpness)
            # A finite wall lets the line search step back from an unstable gain.
            return min(value, wall), (size * gradient @ whiten.T).ravel()

        options = {"maxfun": 70, "maxcor": 30, "ftol": 1e-6}
        best = minimize(objective, np.zeros(K.size), jac=True, method="L-BFGS-B", options=options).x
        return K + size * best.reshape(K.shape) @ whiten


def _tune_for_usual(problem: LinearProblem, room: Floats, K: Floats) -> Floats:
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


def tune_gain(problem: LinearProblem, room: Floats, stable: Floats) -> Floats:
    """A gain whose worst-case error takes little of any limit's `room`, starting from a `stable` one."""
    shares, weight = _Shares(problem, room), room**-2.0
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
    for sharpness in (8.0, 20.0, 60.0, 150.0) if np.isfinite(value) else ():
        K = shares.descend(K, sharpness)
    return K


def fit_tube(problem: LinearProblem, stable: Floats, scoped: bool) -> tuple[Tube, Standing]:
    """The tube of the best standing that the problem allows. `stable` is a gain that contracts."""
    below, above = problem.reserved
    reserved = max((below / -problem.low).max(), (above / problem.high).max())
    reserve_scale = 1.0 if reserved < FULL else float(FALLBACK / reserved)
    low, high = problem.low + reserve_scale * below, problem.high - reserve_scale * above
    room = np.minimum(-low, high).clip(max=OPEN_ROOM if scoped else np.inf)
    disturbed = problem.estimation_error.any() or any((s.E * s.bound).any() for s in problem.disturbances)
    gain = tune_gain(problem, room, stable) if disturbed else stable
    error = response(problem, gain)
    if error and min((error.growth / room).max(), (deviations(problem, gain) / room).max()) > FULL:
        calmer = _tune_for_usual(problem, room, gain)
        if (deviations(problem, calmer) / room).max() < FULL / UP:
            gain, error = calmer, response(problem, calmer)
    if error is None:
        raise InputError(
            f'"{problem.name}" cannot be stabilized within rounding error: the best feedback is too slow or too '
            "sensitive. Check the limits and the units, or give it a stronger action."
        )
    worst, usual = UP**2 * error.growth.max(axis=0), UP * deviations(problem, gain)
    if (worst / room).max() <= FULL:
        standing, margin = Standing.CERTIFIED, worst
    elif (usual / room).max() <= FULL:
        # Room that the usual response leaves over goes to the worst case, so that more of it is proved.
        standing, margin = Standing.STATISTICAL, np.maximum(usual, FALLBACK * worst / (worst / room).max())
    else:
        standing, margin = Standing.BEST_EFFORT, FALLBACK * worst / (worst / room).max()
    margin = margin + min(SPARE, (margin / room).max() / 10) * (room - margin).clip(max=1)
    scale = 1.0 if standing == Standing.CERTIFIED else float((margin / np.maximum(worst, 1e-300)).min())
    # Each side gives up a hair more, for the checker's outward rounding.
    low = low + margin - 4 * (UP - 1) * np.nan_to_num(problem.low) * (margin + below > 0)
    high = high - margin - 4 * (UP - 1) * np.nan_to_num(problem.high) * (margin + above > 0)
    tube = Tube(gain, margin, low, high, scale, reserve_scale)
    return tube, standing if reserve_scale == 1 else Standing.BEST_EFFORT
