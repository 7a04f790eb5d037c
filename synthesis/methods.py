"""The learners, which problems each takes, and the one way in which `learn` and `synthesize` call them."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from intervalq.models.errors import InputError, suggest
from intervalq.models.nonlinear.finite import FiniteProblem
from intervalq.models.nonlinear.problems import BlackBox, KnownModel
from intervalq.models.nonlinear.stochastic import StochasticProblem
from intervalq.models.problem import LinearProblem
from intervalq.synthesis.learners.result import Result

Problem = LinearProblem | KnownModel | BlackBox | FiniteProblem | StochasticProblem
MAX_BUDGET = 10**15
MAX_SEED = 2**32 - 1


@dataclass(frozen=True)
class Method:
    """A learner. Its `module` is slow to load, and has `train(problem, *, experiments, seconds, **options)`.

    `experiments` is its budget when none is given. One that `certifies` stores its whole problem, so a batch can run
    it; its module also has `warm_up()`, and it takes a controller to `resume` from, and gives back no worse a one.
    """

    name: str
    module: str
    problems: tuple[type, ...]
    options: tuple[str, ...] = ()
    experiments: int | None = None
    certifies: bool = False

    def load(self) -> ModuleType:
        """The learner's module."""
        return importlib.import_module(self.module)

    def train(
        self, problem: Problem, *, experiments: int | None = None, seconds: float | None = None, **options: Any
    ) -> Result[Any]:
        """Train until the first of the two budgets is spent."""
        for option in options.keys() - set(self.options):
            raise InputError(f'The method {self.name} has no option "{option}". Leave it out, or choose another.')
        experiments = experiments or (None if seconds else self.experiments)
        found = self.load().train(problem, experiments=experiments, seconds=seconds, **options)
        if isinstance(found, Result):
            return found
        record = found.training  # A linear controller carries its own.
        return Result(found, record.mean_width, record.max_width, record.experiments, record.seconds, record.stop)


_OTHERS = "intervalq.synthesis.learners"
_SCHEDULE = "rate", "halving", "exploration"
_TARGETS = "width", "coverage"

# A problem's default is the first method that takes it.
METHODS = {
    method.name: method
    for method in (
        Method("linear", "intervalq.synthesis.linear", (LinearProblem,), ("seed", *_TARGETS, "resume"), certifies=True),
        Method("cells", f"{_OTHERS}.cells", (KnownModel,), ("resume",), 25_000, certifies=True),
        Method("sweeps", f"{_OTHERS}.sweeps", (KnownModel, BlackBox), ("slopes",), 1_000_000),
        Method("blocks", f"{_OTHERS}.blocks", (KnownModel, BlackBox), ("slopes", "splits"), 10_000),
        Method("pyramids", f"{_OTHERS}.pyramids", (KnownModel, BlackBox), ("slopes",), 1000),
        Method("discrete", f"{_OTHERS}.discrete", (FiniteProblem,), (), 10_000_000),
        Method("linear-q", f"{_OTHERS}.linear_q", (StochasticProblem,), ("basis", "start", "seed", *_SCHEDULE), 20_000),
    )
}
_IN_WORDS = {
    LinearProblem: "linear",
    KnownModel: "a known model",
    BlackBox: "a black box",
    FiniteProblem: "finite",
    StochasticProblem: "stochastic",
}


def choose_method(problem: Any, name: str | None = None) -> Method:
    """The named method if it can learn the problem, or with no name the first that can."""
    suited = [method.name for method in METHODS.values() if isinstance(problem, method.problems)]
    if not suited:
        raise InputError(f"A {type(problem).__name__} cannot be trained. Give a linear or a nonlinear problem.")
    name = suited[0] if name is None else name
    if name not in METHODS:
        raise InputError(f'There is no method "{name}". {suggest(name, list(METHODS))}')
    if name not in suited:
        kind = next(words for kind, words in _IN_WORDS.items() if isinstance(problem, kind))
        raise InputError(f"{problem.name} is {kind}, which {name} cannot learn. Use {' or '.join(suited)}.")
    return METHODS[name]


def check_settings(settings: Mapping[str, Any]) -> None:
    """Refuse a budget, a target or a seed that is out of range. One that is None was not given."""
    for name, value in settings.items():
        if value is None:
            continue
        if name == "seed" and not 0 <= value <= MAX_SEED:
            advice = f"a whole number from 0 to {MAX_SEED}"
        elif name == "coverage" and not 0 < value <= 1:
            advice = "a share of at most 1, such as 0.95"
        elif name in ("experiments", "updates") and not 1 <= value <= MAX_BUDGET:
            advice = f"a finite number from 1 to {MAX_BUDGET:.0e}"
        elif name in ("seconds", "width") and not 0 < value <= MAX_BUDGET:
            advice = f"a finite number above 0, and at most {MAX_BUDGET:.0e}"
        else:
            continue
        raise InputError(f"{name} is {value!s:.30}. Give {advice}.")
