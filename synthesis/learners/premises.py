"""What the model-free learners start from."""

import numpy as np
from numpy.typing import ArrayLike

from intervalq.controllers.sloped.base import Premises
from intervalq.models.errors import InputError
from intervalq.models.nonlinear.finite import FiniteProblem
from intervalq.models.nonlinear.problems import BlackBox, KnownModel, value_range
from intervalq.models.nonlinear.slopes import derive_slopes, reward_range
from intervalq.synthesis.learners.explore import check_deterministic


def premises(problem: KnownModel | BlackBox | FiniteProblem, slopes: ArrayLike | None = None) -> Premises:
    """What a model-free learner starts from. Slopes are those given, or else derived, or else the problem's own."""
    n, names = len(problem.states), problem.states.names + problem.actions.names
    derived = False
    if isinstance(problem, FiniteProblem):
        slopes, derived = (0, 0), True
    elif slopes is None:
        slopes = derive_slopes(problem) if isinstance(problem, KnownModel) else None
        derived = slopes is not None
        slopes = slopes if derived else problem.slopes
    if slopes is None:
        way_out = ", or use the cells method, which needs none" if isinstance(problem, KnownModel) else ""
        raise InputError(
            f"{problem.name}: no sound bounds on the slopes of Q* can be derived. "
            f"Give slopes for {', '.join(names)}{way_out}."
        )
    bounds = np.array(slopes, float, ndmin=n + 1)
    if bounds.shape[n:] != (len(names),) or np.ndim(slopes) not in (1, n + 1) or not bounds.size:
        raise InputError(
            f"{problem.name}: the slopes have shape {np.shape(slopes)}. Give one for each of {', '.join(names)}; "
            "for regions, put one more axis in front for each state."
        )
    if not np.all((bounds >= 0) & (bounds < 1e100)):
        raise InputError(f"{problem.name}: a slope is negative or not finite. Give bounds on the slopes' sizes.")
    rewards = reward_range(problem) if isinstance(problem, KnownModel) else problem.rewards
    least, most = value_range(problem.name, rewards, problem.discount)
    return Premises(
        problem.name, problem.states, problem.actions, float(problem.discount), least, most, bounds, derived
    )


def checked_premises(problem: KnownModel | BlackBox | FiniteProblem, slopes: ArrayLike | None = None) -> Premises:
    """The premises, once some repeated experiments have shown no sign that the problem is stochastic."""
    known = premises(problem, slopes)
    check_deterministic(problem, known, known.box.sample(64))
    return known
