"""The stability margins of each loop of a database, as rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from intervalq.models.design.bank import AXES, Bank
from intervalq.models.stability.margins import LoopMargins

if TYPE_CHECKING:
    from intervalq.controllers.database import Database


@dataclass(frozen=True)
class LoopRow(LoopMargins):
    """The margins of an `axis` under one `law`, in one `loop`, at one `actuator`, and the required ones it `lacks`."""

    axis: str
    law: str
    loop: str
    actuator: str
    lacks: tuple[str, ...]


def loop_rows(axis: str, summary: Mapping[str, Any]) -> list[LoopRow]:
    """The rows of a controller's summary. It has none if the controller was trained without its loop."""
    return [
        LoopRow(**_numbers(row), axis=axis, law=law, loop=loop, actuator=actuator, lacks=tuple(row["lacks"]))
        for law, loops in summary.get("margins", {}).items()
        for loop, actuators in loops.items()
        for actuator, row in actuators.items()
    ]


def _numbers(row: Mapping[str, Any]) -> dict[str, float]:
    """JSON has null for a margin with no limit, and for the crossover of a loop that has none."""
    absent = {field.name: math.inf for field in fields(LoopMargins)} | {"crossover_rps": math.nan}
    return {name: value if row[name] is None else row[name] for name, value in absent.items()}


def indexed_loops(database: "Database", controllers: Mapping[str, str]) -> list[LoopRow]:
    """What the index holds of a scenario's loops, given its `controllers` by axis."""
    entries = database.controllers.entries
    named = [(axis, controllers[axis]) for axis in AXES if controllers.get(axis) in entries]
    return [row for axis, name in named for row in loop_rows(axis, entries[name].summary)]


def stored_loops(database: "Database") -> dict[str, dict[str, list[LoopRow]]]:
    """The loops that the index holds, by bank and by scenario."""
    found: dict[str, dict[str, list[LoopRow]]] = {}
    for scenario in database.scenarios:
        found.setdefault(scenario["bank"], {})[scenario["name"]] = indexed_loops(database, scenario["controllers"])
    return found


def lacking(loops: Mapping[str, Mapping[str, Sequence[LoopRow]]]) -> dict[str, list[LoopRow]]:
    """Those of the loops, by bank and by scenario, that lack a required margin, by BANK/SCENARIO."""
    named = ((f"{bank}/{name}", rows) for bank, scenarios in loops.items() for name, rows in scenarios.items())
    return {name: short for name, rows in named if (short := [row for row in rows if row.lacks])}


def bank_loops(database: "Database", bank: Bank) -> dict[str, list[LoopRow]]:
    """The loops of each scenario that has controllers of its own. Those that the index lacks are worked out now."""
    return {
        scenario.name: indexed_loops(database, scenario.controllers) or _worked_out(database, bank, index)
        for index, scenario in enumerate(bank.scenarios)
        if all(scenario.controllers.get(axis) in database.controllers for axis in AXES)
    }


def _worked_out(database: "Database", bank: Bank, index: int) -> list[LoopRow]:
    # These need numba, and reading the index does not.
    from intervalq.controllers.linear.stability import margins_summary
    from intervalq.models.design.loops import axis_loops
    from intervalq.models.design.point import DesignPoint
    from intervalq.models.failures import damage

    scenario, healthy = bank.scenarios[index], bank.airframe
    assert scenario.trim is not None
    controllers: dict[str, Any] = {axis: database.controllers[scenario.controllers[axis]] for axis in AXES}
    problems = {axis: controller.problem for axis, controller in controllers.items()}
    damaged, signature = damage(healthy, scenario.failure), np.array(bank.signatures[index])
    point = DesignPoint(healthy, damaged, signature, scenario.trim, scenario.axes, problems, bank.assumptions)
    looped = {
        axis: replace(controllers[axis], problem=replace(problems[axis], loop=loop))
        for axis, loop in axis_loops(point).items()
    }
    return [row for axis, each in looped.items() for row in loop_rows(axis, {"margins": margins_summary(each)})]
