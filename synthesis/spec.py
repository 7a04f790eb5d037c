"""From what the user names to the problems to train."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from intervalq.models.design.bank import Bank
from intervalq.models.design.banks import Mapper, design
from intervalq.models.errors import InputError, suggest
from intervalq.models.files.builtin import builtin
from intervalq.models.files.toml_input import read_toml
from intervalq.models.fleet import Fleet, read_fleet
from intervalq.models.nonlinear.examples import EXAMPLES
from intervalq.models.nonlinear.load import load_problem
from intervalq.models.problem_file import read_problem
from intervalq.synthesis.methods import choose_method

MAX_PROBLEMS = 50_000


@dataclass(frozen=True)
class Order:
    """The problems to train, by name, and the banks that refer to them.

    `origin` is the file or the built-in name that they came from. It is None for what was made in Python.
    `experiments` is the budget that a fleet asks for, where the caller gives none.
    """

    problems: dict[str, Any]
    banks: dict[str, Bank] = field(default_factory=dict)
    origin: str | None = None
    experiments: int | None = None


def resolve(spec: Any, mapper: Mapper = map) -> Order:
    """Read and design what `synthesize` was given."""
    if isinstance(spec, str | os.PathLike):
        return replace(resolve(_read(os.fspath(spec)), mapper), origin=os.fspath(spec))
    if isinstance(spec, Fleet):
        banks, problems = design(spec, mapper)
        was_read = os.path.isfile(spec.source) or spec.source in builtin("fleets")
        order = Order(problems, banks, spec.source if was_read else None, spec.settings.experiments)
    else:
        order = Order(_by_name(spec))
    if len(order.problems) > MAX_PROBLEMS:
        raise InputError(f"There are {len(order.problems):,} problems, and the limit is {MAX_PROBLEMS:,}. Split them.")
    return order


def _by_name(spec: Any) -> dict[str, Any]:
    listed = list(spec.values() if isinstance(spec, Mapping) else spec if isinstance(spec, Iterable) else [spec])
    for problem in listed:
        if not choose_method(problem).certifies:
            raise InputError(f"{problem.name}: a batch takes linear problems and known models. Use `learn` for it.")
    names = spec if isinstance(spec, Mapping) else [problem.name for problem in listed]
    problems = dict(zip(names, listed, strict=True))
    if len(problems) < len(listed):
        raise InputError("Two problems have the same name. Rename one, or give a dictionary of problems by name.")
    return problems


def _read(name: str) -> Any:
    if os.path.isfile(name):
        path = Path(name)
        if path.suffix == ".py":
            return load_problem(name)
        is_fleet = read_toml(path).keys() & {"aircraft", "conditions", "failures", "schedule"}
        return read_fleet(name) if is_fleet else read_problem(path)
    if name in builtin("fleets"):
        return read_fleet(name)
    if name in EXAMPLES:
        return load_problem(name)
    hint = suggest(name, [*builtin("fleets"), *EXAMPLES])
    raise InputError(f"{name}: there is no such file or built-in name. {hint}")
