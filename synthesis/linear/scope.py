"""Fit the part of the proof that a problem needs when its limits do not bound every signal. All in natural units."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_discrete_are

from intervalq.controllers.linear.certificate import Certificate, Quadratic, Scope, Tube
from intervalq.controllers.linear.checker import plane_needs, residual_costs
from intervalq.controllers.linear.responses import UP, direct_sizes, run_sizes
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.problem import LinearProblem

DRIFT_LOSS = 1e-4
"""The share of the cost that pays for the drift from rounding, where the tube's gain is not the optimal law.

The slack would have to pay at the rate of the largest state, and would swamp the values near the origin.
"""


def _observer(problem: LinearProblem, cost: float) -> Floats:
    """A Kalman predictor's gain, whose noise on each signal is the size that a run of this `cost` allows it."""
    n = len(problem.A)
    trust = 1 / np.maximum(direct_sizes(problem) @ [1, np.sqrt(cost)], 1e-3)
    A, C = np.sqrt(problem.discount) * problem.A, trust[:, None] * problem.limited[:, :n]
    X = solve_discrete_are(A.T, C.T, np.eye(n), np.eye(len(C)))
    return problem.A @ np.linalg.solve(C @ X @ C.T + np.eye(len(C)), C @ X).T * trust


def fit_scope(problem: LinearProblem, known: Quadratic, tube: Tube) -> Scope:
    """The scope of a problem, with a loss that covers all but the planes."""
    try:
        observer = _observer(problem, np.trace(known.P) + (known.root**2).sum())
        sizes = run_sizes(problem, observer)
    except (np.linalg.LinAlgError, ValueError):
        sizes = None
    if sizes is None:
        hidden = np.array(problem.names)[np.isinf(direct_sizes(problem)[:, 0])]
        names = [name for name in hidden if name in problem.states.names] or problem.states.names
        raise InputError(
            f'"{problem.name}": some motion of {", ".join(names)} can grow without adding to the cost or meeting a '
            "limit, so the best run need not be stable. Give such a state a weight, or limits on both sides."
        )
    least = 0.0 if np.array_equal(tube.gain, known.K) else DRIFT_LOSS
    return Scope(np.ones(len(tube.low)), observer, max(2 * residual_costs(problem, known, sizes)[1], least))


def cover_planes(proof: Certificate) -> Certificate:
    """Raise the planes' offsets and the loss by what rounding adds on runs that leave the natural units, if any can."""
    if proof.scope is None:
        return proof
    sizes = run_sizes(proof.problem, proof.scope.observer)
    assert sizes is not None
    needs = plane_needs(proof, sizes)
    planes = replace(proof.planes, offsets=np.maximum(proof.planes.offsets, UP**4 * needs.offset))
    loss = float(max(proof.loss, 2 * needs.loss.max(initial=0)))
    return replace(proof, planes=planes, scope=replace(proof.scope, loss=loss))
