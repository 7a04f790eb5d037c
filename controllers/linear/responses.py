"""The checker's bounds on linear responses: the tube's error, and the size of a run. All in natural units.

Rounding is outward. A sum of `k` products that is computed in any order errs by at most `k 2^-53 / (1 - k 2^-53)` times
the sum of their sizes (Higham, Accuracy and Stability of Numerical Algorithms, section 3.1). No expression with mixed
signs here or in the checker is more than 120 operations deep, so `EPS` times the same expression over absolute values
bounds its error. No sum of non-negative terms has more than a million, so the factor `UP` bounds theirs.
"""

from dataclasses import dataclass

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.problem import DEVIATIONS, LinearProblem

EPS = 2.0**-46
UP = 1 + 2.0**-30
MAX_STEPS = 2**15


@dataclass(frozen=True, eq=False)
class Response:
    """Upper bounds on the error that a tube's gain leaves at each limit.

    `unit` is for a push of size 1 on every state at every step. `sources` holds each disturbance's worst case.
    Row `k` of `growth` is the worst case of them all and the estimation error, `k` steps after the nominal state was
    set to the estimate. Its largest entry in a column holds for ever.
    """

    unit: Floats
    sources: dict[str, Floats]
    growth: Floats


@dataclass(frozen=True, eq=False)
class RunSizes:
    """How large the states and actions can be, on a run that starts within the natural units and keeps the limits.

    If the run costs `J`, each signal's discounted root mean square is at most `fixed + growing sqrt(J)`. At step `k`
    the signal is at most `peak (fade / discount)^k` times that.
    """

    fixed: Floats
    growing: Floats
    peak: float
    fade: float


def powers(F: Floats, size: Floats) -> tuple[Floats, float] | None:
    """The powers `M[k]` of `F` with their `defect`, or None if they cannot be shown to die away.

    `size` is `F`'s own expression over absolute values. The computed powers miss `M[k + 1] = F M[k]` by a total of
    `defect`, the cut-off tail included. So the true series is within `defect` times its own sum of the computed one,
    and is finite if that is below 1.
    """
    n = len(F)
    M, power = np.eye(n)[None], F
    while abs(M[-1]).max() > 1e-9 and len(M) < MAX_STEPS and abs(power).max() < 1e9:
        M, power = np.concatenate([M, power @ M]), power @ power
    misses = abs(F @ M - np.concatenate([M[1:], np.zeros((1, n, n))])) + EPS * (size @ abs(M) + abs(M))
    defect = UP * misses.sum(axis=2).max(axis=1).sum()
    return (M, defect) if defect < 0.5 else None


def under_law(limited: Floats, gain: Floats) -> Floats:
    """The matrix from a state to the limited signals, when the action is `gain` times the state."""
    return limited @ np.vstack([np.eye(gain.shape[1]), gain])


def response(problem: LinearProblem, gain: Floats) -> Response | None:
    """Bound the error `e+ = (A + B gain) e + B gain v + E w`, or return None if it cannot be shown to contract."""
    A, B, (n, m), limited = problem.A, problem.B, problem.B.shape, problem.limited
    series = powers(A + B @ gain, abs(A) + abs(B) @ abs(gain))
    if series is None:
        return None
    M, defect = series
    CM = (under_law(limited, gain) @ M).reshape(-1, n)
    sizes = (under_law(abs(limited), abs(gain)) @ abs(M)).reshape(-1, n)

    def terms(E: Floats, size: Floats, bound: Floats) -> Floats:
        return (abs(CM @ E) @ bound + EPS * sizes @ (size @ bound)).reshape(len(M), -1)

    unit = UP * terms(np.eye(n), np.eye(n), np.ones(n)).sum(axis=0) / (1 - defect)
    v, through, D = problem.estimation_error, abs(B) @ abs(gain), limited[n + m :, n:]
    at_once = np.concatenate([np.zeros(n), abs(gain) @ v, (abs(D @ gain) + EPS * abs(D) @ abs(gain)) @ v])
    # The first estimation error is both the start and the first push, and the two add up to -A v.
    growth = terms(A, abs(A), v) + at_once
    growth[1:] += terms(B @ gain, through, v).cumsum(axis=0)[:-1]
    growth += defect * unit * ((abs(A) + through) @ v).max()
    growth[-1] += terms(B @ gain, through, v)[-1]
    sources: dict[str, Floats] = {}
    for source in problem.disturbances:
        worst = terms(source.E, abs(source.E), source.bound).cumsum(axis=0)
        worst += defect * unit * (abs(source.E) @ source.bound).max()
        sources[source.name] = sources.get(source.name, 0.0) + UP * worst[-1]
        growth += worst
    return Response(unit, sources, UP * np.vstack([abs(limited[:, :n]) @ v, growth]))


def direct_sizes(problem: LinearProblem) -> Floats:
    """For each limited signal, the `fixed` and `growing` of `RunSizes` that its own limits or weight give it.

    They are the two columns. A signal with neither has an infinite `fixed`.
    """
    reach = np.maximum(-problem.low, problem.high)
    weight = np.pad(problem.weight, (0, len(reach) - len(problem.weight)))
    by_cost = (reach > 1) & (weight > 0)
    growing = UP * np.sqrt((1 - problem.discount) / np.where(by_cost, weight, np.inf))
    return np.column_stack([np.where(by_cost, 0.0, reach), growing])


def run_sizes(problem: LinearProblem, observer: Floats | None) -> RunSizes | None:
    """Bound the size of a run, or return None if the `observer` does not show it.

    With no observer, the natural units bound each signal at every step. With one, `L`, the limited signals
    `h = C x + D u` give `x+ = (A - L C) x + L h + (B - L D) u`, and Young's inequality bounds the states.
    """
    (n, m), g = problem.B.shape, problem.discount
    if observer is None:
        return RunSizes(np.ones(n + m), np.zeros(n + m), 1.0, g)
    direct, fade = direct_sizes(problem), UP * np.sqrt(g)
    bounded = np.isfinite(direct).all(axis=1)
    step = np.hstack([problem.A, problem.B])
    rest, size = step - observer @ problem.limited, abs(step) + abs(observer) @ abs(problem.limited)
    series = powers(fade * rest[:, :n], fade * size[:, :n])
    if series is None or observer[:, ~bounded].any():
        return None
    total, defect = abs(series[0]).sum(axis=0), series[1]
    pushes = abs(observer[:, bounded]) @ direct[bounded] + (abs(rest) + EPS * size)[:, n:] @ direct[n : n + m]
    pushes[:, 0] += np.sqrt(1 - g)  # The start.
    observed = UP * (total @ pushes + defect / (1 - defect) * np.outer(total.sum(axis=1), pushes.max(axis=0)))
    within = np.maximum(-problem.states.low, problem.states.high) <= 1
    fixed, growing = np.vstack([np.where(within[:, None], direct[:n], observed), direct[n : n + m]]).T
    return RunSizes(np.maximum(fixed, 1.0), growing, UP / np.sqrt(1 - g), fade)


def steady_covariance(F: Floats, push: Floats) -> Floats:
    """The `X` with `X = F X F' + push`."""
    X = np.linalg.solve(np.eye(F.size) - np.kron(F, F), push.ravel()).reshape(F.shape)
    return (X + X.T) / 2


def deviations(problem: LinearProblem, gain: Floats) -> Floats:
    """`DEVIATIONS` standard deviations of the steady error at each limit. This is an estimate, and not rounded outward.

    The estimation error is taken to be white, and the sources to be independent.
    """
    n, sources, limited = len(problem.A), problem.disturbances, problem.limited
    E = np.hstack([problem.B @ gain * problem.estimation_error / DEVIATIONS, *(s.E * s.sigma for s in sources)])
    correlation = np.concatenate([np.zeros(n), *(s.correlation for s in sources)])
    F = problem.A + problem.B @ gain
    # Each column is the covariance of the error with one unit source.
    cross = np.linalg.solve(np.eye(n) - correlation[:, None, None] * F, (E * correlation).T[:, :, None])[:, :, 0].T
    push = E @ E.T + F @ cross @ E.T + E @ cross.T @ F.T
    covariance = steady_covariance(F, push)
    C = under_law(limited, gain)
    direct = np.concatenate([np.zeros(n), (limited[n:, n:] @ gain) ** 2 @ (problem.estimation_error / DEVIATIONS) ** 2])
    return DEVIATIONS * np.sqrt(abs((C @ covariance * C).sum(axis=1)) + direct)
