"""The cell learner as the batch runs it."""

import math

from intervalq.controllers.cells.controller import CellController
from intervalq.models.nonlinear.examples import stall_pitch
from intervalq.models.nonlinear.problems import KnownModel
from intervalq.synthesis.learners.cells import cells
from intervalq.synthesis.learners.learn import METHODS


def train(
    problem: KnownModel,
    *,
    seconds: float | None = None,
    experiments: int | None = None,
    seed: int = 0,
    width: float | None = None,
    coverage: float | None = None,
    resume: CellController | None = None,
) -> CellController:
    """Train on a grid of as many cells as `experiments`, but of no fewer than the default, unless time is short.

    An experiment of a linear problem is far dearer than a cell, and a fleet gives both the same budget. The learner
    draws nothing that matters at random, and has no use for `seed`, `width` or `coverage`. To `resume` is to train
    on twice as many cells, and keep the narrower of the two controllers.
    """
    usual = 2 * len(resume.policy) if resume else METHODS["cells"][2]
    most = math.inf if seconds and not experiments else max(experiments or 0, usual)
    result = cells(problem, most, seconds or math.inf)
    return resume if resume and resume.widths()[0] <= result.mean_width else result.controller


def warm_up() -> None:
    """Compile the kernels for three states, or load them."""
    cells(stall_pitch(), 1, math.inf)
