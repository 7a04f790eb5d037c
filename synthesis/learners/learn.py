"""One call for every learner."""

from typing import Any

from intervalq.synthesis.learners.result import Result
from intervalq.synthesis.methods import Problem, check_settings, choose_method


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
        A key of `intervalq.synthesis.methods.METHODS`. The default is the first one that takes the problem.
    updates
        Calls of the step function. For `cells` it is the number of cells, near enough.
    seconds
        Processor time, without compilation. Unlike with `updates`, the result then varies from run to run.
    options
        `slopes` replaces the problem's own, and makes the result rest on them. `splits` is Bijl's n_b, 3 by default.
        For those of `linear-q`, see `linear_q.train`.
    """
    chosen = choose_method(problem, method)
    check_settings({"updates": updates, "seconds": seconds} | options)
    return chosen.train(problem, experiments=updates, seconds=seconds, **options)
