"""The best effort outside the certified set: plan within the real limits, where all but the actions' may give."""

import numpy as np

from intervalq.controllers.linear.planner import Model, Work, build_model, solve
from intervalq.controllers.linear.records import RECOVERY_HORIZON, matrix, vector
from intervalq.controllers.linear.simplex import Record
from intervalq.models.kernels import in_place
from intervalq.models.problem import LinearProblem
from intervalq.models.regulator import stabilizing_regulator

ITERATIONS = 100
SHORTEST_HORIZON = 40


def recovery_model(problem: LinearProblem, horizon: int) -> Model:
    """The planner's tables for a problem in natural units, whose training looked `horizon` steps ahead."""
    (n, m), law = problem.B.shape, stabilizing_regulator(problem)
    soft = np.ones(len(problem.names), bool)
    soft[n : n + m] = False
    inset = np.where(soft, 0.98, 1.0)  # A soft limit is always broken a little, so it is drawn in.
    horizon = min(max(horizon, SHORTEST_HORIZON), RECOVERY_HORIZON)
    model = build_model(problem, law, inset * problem.low, inset * problem.high, horizon)
    softness = np.where(soft, 1e-3 / (np.trace(law.P) + (law.root**2).sum()), 1e3 * model.softness)
    return model._replace(softness=softness)


@in_place
def recover(c: Record, f: Record) -> None:
    """Fill in the plan's first action. A plan that is not finished in time is taken up again at the next step."""
    model = Model(
        matrix(c.plan_free, np.float64),
        matrix(c.plan_lagged, np.float64),
        matrix(c.plan_known, np.float64),
        vector(c.plan_low, np.float64),
        vector(c.plan_high, np.float64),
        vector(c.plan_softness, np.float64),
    )
    solve(model, Work(f.plan[:], f.factor[:], f.signals[:]), f.state[:], f.warm, ITERATIONS, np.inf)
    f.warm = True
    for j in range(c.m):
        f.warm &= np.isfinite(f.signals[c.n + j])
    for j in range(c.m):
        f.action[j] = min(max(f.signals[c.n + j] * c.units[c.n + j], c.least[j]), c.most[j]) if f.warm else 0.0
