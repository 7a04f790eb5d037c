"""The linear-quadratic regulator of a problem, which is its law where no limit binds."""

from typing import NamedTuple

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.problem import LinearProblem

_BRISK = 0.005  # A law that contracts by this share in a step needs no comparison with others.


class Regulator(NamedTuple):
    """A discounted LQR solution: the law `K`, its cost `x'Px`, and the cost `|root d|^2` of a departure `d` from it."""

    P: Floats
    K: Floats
    root: Floats
    discount: float


def spectral_radius(matrix: Floats) -> float:
    """The size of the largest eigenvalue."""
    return float(abs(np.linalg.eigvals(matrix)).max())


def regulator(A: Floats, B: Floats, weight: Floats, discount: float) -> Regulator:
    """Solve the discounted LQR problem with a `weight` for each state and action. It may raise `LinAlgError`."""
    from scipy.linalg import solve_discrete_are

    n, size = len(A), weight.max()
    Q, R = np.diag(weight[:n]), np.diag(weight[n:])
    try:
        P = size * solve_discrete_are(np.sqrt(discount) * A, np.sqrt(discount) * B, Q / size, R / size)
    except ValueError as error:
        raise np.linalg.LinAlgError(error) from None
    S = R + discount * B.T @ P @ B
    return Regulator(P, -discount * np.linalg.solve(S, B.T @ P @ A), np.linalg.cholesky(S).T.copy(), discount)


def stabilizing_regulator(problem: LinearProblem) -> Regulator:
    """The problem's own regulator if that contracts with margin, or else one that looks further ahead."""
    A, B = problem.A, problem.B
    everything = problem.weight + 1e-2 * problem.weight.max()
    found: list[tuple[float, Regulator]] = []
    for weight, discount in (problem.weight, max(problem.discount, 0.9)), (problem.weight, 1.0), (everything, 1.0):
        try:
            law = regulator(A, B, weight, discount)
        except np.linalg.LinAlgError:
            continue
        found.append((spectral_radius(A + B @ law.K), law))
        if len(found) == 1 and 1 - found[0][0] >= _BRISK:
            return law
    fastest = min((radius for radius, _ in found), default=np.inf)
    if fastest < 1 - 3e-4:
        return next(law for radius, law in found if 1 - radius >= max(min(_BRISK, (1 - fastest) / 4), 3e-4))
    raise InputError(f'"{problem.name}" cannot be stabilized: {_stuck_mode(problem)}')


def _stuck_mode(problem: LinearProblem) -> str:
    """Name the combination of states that is slow or unstable, and that the actions move least."""
    A, B, values = problem.A, problem.B, np.linalg.eigvals(problem.A)
    slow = values[abs(values) >= min(1 - 3e-4, abs(values).max())]
    left, reach, _ = np.linalg.svd([np.hstack([A - value * np.eye(len(A)), B]) for value in slow])
    mode = reach[:, -1].argmin()
    parts = abs(left[mode, :, -1])
    names = [problem.names[i] for i in np.argsort(-parts) if parts[i] > 0.1 * parts.max()]
    what = f"a mode that is mostly {names[0]}" if len(names) == 1 else f"a combination of {', '.join(names)}"
    derived = "" if len(names) == 1 else " If one of these states only follows from the others, make it an output."
    return (
        f"{what} is multiplied by {abs(slow[mode]):.6g} at each step, and the actions cannot make it decay by 0.03 % "
        f"a step.{derived} Give it an action that moves it, remove it from the model, or lengthen dt."
    )
