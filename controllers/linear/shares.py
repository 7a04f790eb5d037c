"""How much of each limit each source of uncertainty takes, and how much more of it would fit."""

import numpy as np

from intervalq.controllers.linear.certificate import Tube
from intervalq.controllers.linear.responses import response
from intervalq.controllers.linear.risk import deviations_for
from intervalq.models.arrays import Floats
from intervalq.models.problem import ALL_SOURCES, ESTIMATION_ERROR, NOISE, LinearProblem


def shares_of(problem: LinearProblem, tube: Tube) -> tuple[dict[str, Floats], dict[str, float]]:
    """The `shares` and `tolerated` of a `LinearController`, from its problem and tube in natural units."""
    error, (below, above) = response(problem, tube.gain), problem.reserved
    assert error is not None
    room = np.minimum(-problem.low - tube.reserve_scale * below, problem.high - tube.reserve_scale * above)
    worst, taken = error.growth.max(axis=0), dict(error.sources)
    if problem.estimation_error.any():
        taken[ESTIMATION_ERROR] = np.maximum(worst - sum(error.sources.values()), 0.0)
    if problem.noise and tube.spread:
        taken[NOISE] = deviations_for(problem.noise.risk, len(room), problem.dt) * tube.spread.deviations
        worst = worst + taken[NOISE]

    def multiple(part: Floats) -> float:
        return max(float(((room - worst + part) / np.maximum(part, 1e-300)).min()), 0.0)

    tolerated = {name: multiple(part) for name, part in (taken | {ALL_SOURCES: worst}).items() if part.any()}
    # Each limit is reported on its fuller side.
    lower = (worst + below) / -problem.low > (worst + above) / problem.high
    for reserve in problem.reserves:
        taken[reserve.name] = taken.get(reserve.name, 0.0) + np.where(lower, reserve.low, reserve.high)
    return {name: part / np.where(lower, -problem.low, problem.high) for name, part in taken.items()}, tolerated
