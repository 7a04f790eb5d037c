"""Size the tube, decide the standing, and shrink the limits. All in natural units."""

import numpy as np

from intervalq.controllers.base import Standing
from intervalq.controllers.linear.certificate import Spread, Tube
from intervalq.controllers.linear.responses import UP, deviations, response
from intervalq.controllers.linear.risk import deviation_growth, deviations_for, risk_of
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.problem import DEVIATIONS, LinearProblem
from intervalq.synthesis.linear.exposure import Requirement
from intervalq.synthesis.linear.gain import tune_for_usual, tune_gain

FULL = 0.98
"""A tube fits if it takes at most this share of the room at every limit, which leaves the hull the rest."""
FALLBACK = 0.6
"""The share of the room that a tube, or the reserves, are cut down to where they do not fit."""
SPARE = 0.02
"""The share of the hull's room that is given to the tube, so that a flight can start a little outside the hull."""
OPEN_ROOM = 16.0
"""The room, in natural units, that stands in for that of a signal with no real limit."""


def fit_tube(
    problem: LinearProblem, stable: Floats, scoped: bool, required: Requirement | None
) -> tuple[Tube, Standing]:
    """The tube of the best standing that the problem allows. `stable` is a gain that contracts."""
    below, above = problem.reserved
    reserved = max((below / -problem.low).max(), (above / problem.high).max())
    reserve_scale = 1.0 if reserved < FULL else float(FALLBACK / reserved)
    low, high = problem.low + reserve_scale * below, problem.high - reserve_scale * above
    room = np.minimum(-low, high).clip(max=OPEN_ROOM if scoped else np.inf)
    gain = tune_gain(problem, room, stable, required)
    error = response(problem, gain)
    if (
        error
        and not problem.noise
        and min((error.growth / room).max(), (deviations(problem, gain) / room).max()) > FULL
    ):
        calmer = tune_for_usual(problem, room, gain)
        if (deviations(problem, calmer) / room).max() < FULL / UP:
            gain, error = calmer, response(problem, calmer)
    growth = deviation_growth(problem, gain) if problem.noise else np.zeros((1, len(room)))
    if error is None or growth is None:
        raise InputError(
            f'"{problem.name}" cannot be stabilized within rounding error: the best feedback is too slow or too '
            "sensitive. Check the limits and the units, or give it a stronger action."
        )
    sizes = UP * growth.max(axis=0)
    random = sizes * (deviations_for(problem.noise.risk, len(room), problem.dt) if problem.noise else 0.0)
    worst = UP**2 * (error.growth.max(axis=0) + random)
    usual = UP * (deviations(problem, gain) + DEVIATIONS * sizes)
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
    spread = (
        Spread(sizes, scale * random, min(UP * risk_of(scale * random, sizes, problem.dt), 1.0))
        if problem.noise
        else None
    )
    tube = Tube(gain, margin, low, high, scale, reserve_scale, spread)
    return tube, standing if reserve_scale == 1 else Standing.BEST_EFFORT
