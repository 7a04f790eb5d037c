"""From what the user names to the problems to train, and the learner for each kind of problem."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from intervalq.models.errors import InputError, suggest
from intervalq.models.files.builtin import builtin
from intervalq.models.files.toml_input import read_toml

if TYPE_CHECKING:
    from intervalq.models.design.bank import Bank
    from intervalq.models.design.banks import Mapper

# For each class of problem, the module with its `train(problem, **settings)` and `warm_up()`.
LEARNERS = {
    "LinearProblem": "intervalq.synthesis.linear",
    "KnownModel": "intervalq.synthesis.learners.job",
}


@dataclass(frozen=True)
class Order:
    """The problems to train, by name, and the banks that refer to them."""

    problems: dict[str, Any]
    banks: "dict[str, Bank]" = field(default_factory=dict)


def resolve(spec: Any, mapper: "Mapper" = map) -> Order:
    """Read and design what `synthesize` was given."""
    if isinstance(spec, str | os.PathLike):
        spec = _read(os.fspath(spec))
    if type(spec).__name__ == "Fleet":
        from intervalq.models.design.banks import design

        banks, problems = design(spec, mapper)
        return Order(problems, banks)
    given = spec.values() if isinstance(spec, Mapping) else spec if isinstance(spec, Iterable) else [spec]
    listed = list(given)
    for problem in listed:
        if type(problem).__name__ not in LEARNERS:
            raise InputError(f"A {type(problem).__name__} cannot be trained. Give a path, a name, a Fleet or problems.")
    names = spec if isinstance(spec, Mapping) else [problem.name for problem in listed]
    problems = dict(zip(names, listed, strict=True))
    if len(problems) < len(listed):
        raise InputError("Two problems have the same name. Rename one, or give a dictionary of problems by name.")
    return Order(problems)


def _read(name: str) -> Any:
    path = Path(name)
    if not (path.is_file() or name in builtin("fleets")) or path.suffix == ".py":
        from intervalq.models.nonlinear.examples import EXAMPLES
        from intervalq.models.nonlinear.load import load_problem

        if name in EXAMPLES or path.is_file():
            return load_problem(name)
        names = [*builtin("fleets"), *EXAMPLES]
        raise InputError(f"{name}: there is no such file or built-in name. {suggest(name, names)}")
    if path.is_file() and not read_toml(path).keys() & {"aircraft", "conditions", "failures"}:
        from intervalq.models.problem_file import read_problem

        return read_problem(path)
    from intervalq.models.fleet import read_fleet

    return read_fleet(name)
