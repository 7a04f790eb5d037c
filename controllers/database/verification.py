"""Re-check all that a database claims: each certificate, each bank, and what the index says of them."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from intervalq.controllers.base import Controller
from intervalq.controllers.database.entries import ADVISORY, Section, problem_of
from intervalq.controllers.database.writer import bank_summary, controller_summary
from intervalq.models.errors import InputError

if TYPE_CHECKING:
    from intervalq.models.design.bank import Bank

UNREADABLE = "unreadable"
_ROUNDING = 1e-6  # A summary may have been worked out on another kind of processor.


@dataclass(frozen=True)
class Verdict:
    """What fails in the named controller's certificate, or in the named bank, which has no `standing`."""

    name: str
    standing: str | None
    faults: list[str]


@dataclass(frozen=True)
class _Checked:
    """What is kept of a controller once it is checked, so that only one at a time is in memory."""

    standing: str
    faults: list[str]
    summary: dict[str, Any] = field(default_factory=dict)
    problem: Any = None


def verify(controllers: Section[Controller], banks: "Section[Bank]", untrained: Mapping[str, str]) -> list[Verdict]:
    """A verdict for each controller, and then for each bank."""
    twins: dict[Hashable, _Checked] = {}
    verdicts, problems = [], {}
    for name, entry in controllers.entries.items():
        try:
            identity = controllers.identity(name)
            checked = twins[identity] = twins.get(identity) or _check(controllers.read(name))
        except InputError as error:
            verdicts.append(Verdict(name, UNREADABLE, [str(error)]))
            continue
        problems[name] = checked.problem
        faults = checked.faults or _misstatements(entry.summary, checked.summary)
        if name in untrained:
            faults = [*faults, "the index also lists it as untrained"]
        verdicts.append(Verdict(name, checked.standing, faults))
    return verdicts + [Verdict(name, None, _bank_faults(banks, name, problems, untrained)) for name in banks]


def _check(controller: Controller) -> _Checked:
    summary: dict[str, Any] = {}

    def summarize() -> list[str]:
        summary.update(controller_summary(controller))
        return []

    faults = _faults_of(controller.verify) or _faults_of(summarize)
    return _Checked(controller.standing, faults, summary, problem_of(controller))


def _faults_of(check: Callable[[], list[str]]) -> list[str]:
    """Stored arrays can have any shape and hold NaN. What a check cannot get through has not passed it."""
    try:
        return check()
    except (ArithmeticError, AttributeError, LookupError, ValueError) as error:
        return [f"it could not be checked: {error!r:.100}"]


def _misstatements(stated: Mapping[str, Any], true: Mapping[str, Any]) -> list[str]:
    """An older intervalq put fewer things in a summary, so only what the index does say is compared."""
    return [
        f"the index misstates its {key}"
        + ("" if isinstance(true.get(key, []), list | dict) else f", which is {true[key]!s:.60}")
        for key in stated
        if key != ADVISORY and (key not in true or not _agree(stated[key], true[key]))
    ]


def _agree(stated: Any, true: Any) -> bool:
    if isinstance(stated, dict) and isinstance(true, dict):
        return stated.keys() == true.keys() and all(_agree(stated[key], true[key]) for key in true)
    if isinstance(stated, float) and isinstance(true, float):
        return math.isclose(stated, true, rel_tol=_ROUNDING, abs_tol=_ROUNDING**2)
    return bool(stated == true)


def _bank_faults(
    banks: "Section[Bank]", name: str, problems: Mapping[str, Any], untrained: Mapping[str, str]
) -> list[str]:
    try:
        bank = banks[name]
    except InputError as error:
        return [str(error)]
    needed = (controller for scenario in bank.scenarios for controller in scenario.controllers.values())
    faults = [f"{one} is missing" for one in needed if one not in problems and one not in untrained]
    faults += _faults_of(lambda: _misstatements(banks.entries[name].summary, bank_summary(bank)))
    return faults + _faults_of(lambda: bank.verify(problems, banks))
