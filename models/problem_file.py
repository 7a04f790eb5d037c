"""Read a linear control problem from a TOML file (see docs/problem-files.md)."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.files.toml_input import Table, read_toml, validate
from intervalq.models.problem import (
    DEVIATIONS,
    Disturbance,
    LinearProblem,
    Signals,
    check_problem,
    discretize,
    size_faults,
)

# Strict, so that `true` is not read as 1.
Number = Annotated[float, Field(strict=True)]
Size = Annotated[float, Field(strict=True, ge=0)]


class _Action(Table):
    min: Number
    max: Number
    weight: Number
    unit: str = ""


class _State(_Action):
    estimation_error: Size = 0.0


class _Dynamics(Table):
    A: list[list[Number]]
    B: list[list[Number]]


class _Disturbance(Table):
    E: list[list[Number]]
    bound: list[Size] = Field(min_length=1)


class _File(Table):
    name: str | None = Field(default=None, min_length=1)
    dt: Number = Field(gt=0)
    discount: Number
    states: dict[str, _State] = Field(min_length=1)
    actions: dict[str, _Action] = Field(min_length=1)
    dynamics: _Dynamics
    disturbance: _Disturbance | None = None

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        n = len(self.states)
        for fault in size_faults(n, len(self.actions)):
            raise ValueError(fault)
        matrices = [
            ("dynamics.A", self.dynamics.A, n, "state"),
            ("dynamics.B", self.dynamics.B, len(self.actions), "action"),
        ]
        if self.disturbance:
            matrices.append(("disturbance.E", self.disturbance.E, len(self.disturbance.bound), "entry of `bound`"))
        for field, rows, columns, kind in matrices:
            if len(rows) != n:
                raise ValueError(f"{field}: it has {len(rows)} rows, but needs {n}. Give one row for each state.")
            for index, row in enumerate(rows):
                if len(row) != columns:
                    raise ValueError(
                        f"{field}[{index}]: the row has {len(row)} numbers, but needs {columns}. "
                        f"Give one for each {kind}."
                    )
        return self


def _signals(table: dict[str, _State] | dict[str, _Action]) -> Signals:
    low, high, weight = np.array([(entry.min, entry.max, entry.weight) for entry in table.values()]).T.copy()
    return Signals(tuple(table), tuple(entry.unit for entry in table.values()), low, high, weight)


def _disturbance(table: _Disturbance, A: Floats, dt: float) -> Disturbance:
    bound = np.array(table.bound)
    _, E = discretize(A, np.array(table.E), dt)
    return Disturbance("disturbance", E, bound, bound / DEVIATIONS, np.zeros_like(bound))


def read_problem(path: Path | str) -> LinearProblem:
    """The problem in a TOML file, with its continuous-time matrices made discrete.

    Raises
    ------
    InputError
        If the file cannot be used. The message names the file, the field and the fix.
    """
    path = Path(path)
    file = validate(_File, read_toml(path), path)
    states, actions = _signals(file.states), _signals(file.actions)
    continuous = np.array(file.dynamics.A)
    with np.errstate(all="ignore"):  # An overflow is reported below, with its cause.
        A, B = discretize(continuous, np.array(file.dynamics.B), file.dt)
        disturbances = (_disturbance(file.disturbance, continuous, file.dt),) if file.disturbance else ()
    if not (np.isfinite(A).all() and np.isfinite(B).all()):
        raise InputError(f"{path}: dynamics: the state overflows within one step. Check the units of A, B and dt.")
    error = np.array([state.estimation_error for state in file.states.values()])
    problem = LinearProblem(file.name or path.stem, file.dt, file.discount, states, actions, A, B, error, disturbances)
    check_problem(problem, path)
    return problem
