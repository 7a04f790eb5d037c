"""One call for every learner."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from intervalq.controllers.base import Controller
from intervalq.controllers.sloped.base import Premises
from intervalq.models.errors import InputError, suggest
from intervalq.models.nonlinear.finite import FiniteProblem
from intervalq.models.nonlinear.load import Problem
from intervalq.models.nonlinear.problems import BlackBox, KnownModel, value_range
from intervalq.models.nonlinear.slopes import derive_slopes, reward_range
from intervalq.models.nonlinear.stochastic import StochasticProblem
from intervalq.synthesis.learners.explore import check_deterministic, explore
from intervalq.synthesis.learners.result import Result

# For each method: the problems that it takes, its own options, and its updates when no budget is given.
METHODS: dict[str, tuple[tuple[type, ...], tuple[str, ...], int]] = {
    "cells": ((KnownModel,), (), 25_000),
    "sweeps": ((KnownModel, BlackBox), ("slopes",), 1_000_000),
    "blocks": ((KnownModel, BlackBox), ("slopes", "splits"), 10_000),
    "pyramids": ((KnownModel, BlackBox), ("slopes",), 1000),
    "discrete": ((FiniteProblem,), (), 10_000_000),
    "linear-q": ((StochasticProblem,), ("basis", "rate", "halving", "exploration", "start", "seed"), 20_000),
}
_KINDS = {
    KnownModel: "a known model",
    BlackBox: "a black box",
    FiniteProblem: "finite",
    StochasticProblem: "stochastic",
}


def choose_method(problem: Problem, method: str | None) -> str:
    """`method` if it can learn the problem, or without one the first that can."""
    suited = [name for name, (kinds, _, _) in METHODS.items() if isinstance(problem, kinds)]
    if not suited:
        raise InputError(
            f"A {type(problem).__name__} cannot be learned. Give a problem from intervalq.models.nonlinear."
        )
    method = suited[0] if method is None else method
    if method not in METHODS:
        raise InputError(f'There is no method "{method}". {suggest(method, list(METHODS))}')
    if method not in suited:
        kind = next(words for kind, words in _KINDS.items() if isinstance(problem, kind))
        raise InputError(f"{problem.name} is {kind}, which {method} cannot learn. Use {' or '.join(suited)}.")
    return method


def learn(
    problem: Problem,
    method: str | None = None,
    *,
    updates: int | None = None,
    seconds: float | None = None,
    **options: Any,
) -> Result[Any]:
    """Learn a controller, until the first of the two budgets is spent.

    Parameters
    ----------
    method
        A key of `METHODS`. The default is the first one that takes the problem.
    updates
        Calls of the step function. For `cells` it is the number of cells, near enough.
    seconds
        Processor time, without compilation. Unlike with `updates`, the result then varies from run to run.
    options
        `slopes` replaces the problem's own, and makes the result rest on them. `splits` is Bijl's n_b, 3 by default.
        For those of `linear-q`, see `linear_q.q_learning`.
    """
    method = choose_method(problem, method)
    _, accepted, usual = METHODS[method]
    for option in options.keys() - set(accepted):
        raise InputError(f'The method {method} has no option "{option}". Leave it out, or choose another method.')
    for name, budget in ("updates", updates), ("seconds", seconds):
        if budget is not None and not 0 < budget < math.inf:
            raise InputError(f"{name} is {budget}. Give a finite number above 0.")
    limits = updates or (math.inf if seconds else usual), seconds or math.inf

    # Each learner is imported on demand, and first run briefly so that compilation stays out of the budget.
    if isinstance(problem, StochasticProblem):
        from intervalq.synthesis.learners.linear_q import q_learning

        return q_learning(problem, *limits, **options)
    if method == "cells" and isinstance(problem, KnownModel):
        from intervalq.synthesis.learners.cells import cells

        return cells(problem, *limits)
    known = premises(problem, options.pop("slopes", None))
    check_deterministic(problem, known, known.box.sample(64))
    if isinstance(problem, FiniteProblem):
        from intervalq.synthesis.learners.discrete import Discrete

        return explore(problem, known, Discrete(known, problem.state_count, problem.action_count), *limits)
    if method == "sweeps":
        from intervalq.synthesis.learners.sweeps import sweeps, warm_up

        warm_up(problem, known)
        return sweeps(problem, known, *limits)
    from intervalq.synthesis.learners.blocks import Blocks
    from intervalq.synthesis.learners.pyramids import Pyramids

    learner: Any = Blocks if method == "blocks" else Pyramids
    rehearsal = learner(known, **options)
    rehearsal.update(problem.outcomes(rehearsal.point))
    return explore(problem, known, learner(known, **options), *limits)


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


def check_destination(path: Path) -> None:
    """Refuse a file that is not a database, before any time is spent on learning."""
    from intervalq.controllers.database import Database

    if path.exists():
        Database.open(path).close()
    elif not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}. Create it, or choose another path.")


def store(path: Path, name: str, controller: Controller) -> None:
    """Add a controller to a database, which is made if it is missing. Only a controller of that name is replaced."""
    from intervalq.controllers.database import Database, new_database
    from intervalq.models.files.writes import one_writer, replacing

    with one_writer(path) as folder:
        old = Database.open(path) if path.exists() else None
        untrained = {key: reason for key, reason in old.untrained.items() if key != name} if old else None
        with replacing(path, folder) as stream, new_database(stream, untrained) as writer:
            if old:
                for key in old.controllers:
                    if key != name:
                        writer.copy_controller(key, old, key)
                for key, bank in old.banks.items():
                    writer.add_bank(key, bank)
                old.close()
            writer.add_controller(name, controller)
