"""Find the problem that a user names."""

import os
from collections.abc import Callable
from pathlib import Path

from intervalq.models.errors import InputError, suggest
from intervalq.models.files.python_input import read_python
from intervalq.models.nonlinear.examples import EXAMPLES
from intervalq.models.nonlinear.finite import FiniteProblem
from intervalq.models.nonlinear.problems import BlackBox, KnownModel
from intervalq.models.nonlinear.stochastic import StochasticProblem, robot_room

Problem = KnownModel | BlackBox | FiniteProblem | StochasticProblem
BUILT_IN: dict[str, Callable[[], Problem]] = {**EXAMPLES, "robot_room": robot_room}


def load_problem(name: str) -> Problem:
    """A built-in problem, or the variable `problem` of a Python file, which is run to get it."""
    if name in BUILT_IN:
        return BUILT_IN[name]()
    path = Path(name)
    if not os.path.isfile(path):
        raise InputError(f"{name}: there is no such file or built-in problem. {suggest(name, list(BUILT_IN))}")
    if path.suffix != ".py":
        raise InputError(f"{name}: this is not a Python file. A linear problem or a fleet is for `synthesize`.")
    problem = read_python(path, "problem")
    if not isinstance(problem, Problem):
        raise InputError(
            f"{name}: its `problem` is not a nonlinear problem. Write, for example, `problem = known_model(...)`."
        )
    return problem
