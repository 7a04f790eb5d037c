"""A linear control problem from a TOML file, from arrays or from a state-space system (see docs/problem-files.md)."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.files.toml_input import Table, read_toml, suggest, validate
from intervalq.models.problem import (
    DEVIATIONS,
    MOST_CORRELATION,
    RISK,
    Disturbance,
    LinearProblem,
    Noise,
    Outputs,
    Signals,
    Sources,
    check_problem,
    discretize,
    size_faults,
)

# Strict, so that `true` is not read as 1.
Number = Annotated[float, Field(strict=True)]
Size = Annotated[float, Field(strict=True, ge=0)]
Limit = Annotated[float, Field(strict=True, allow_inf_nan=True)]
Entries = Mapping[str, Mapping[str, Any]]


class _Limited(Table):
    min: Limit = -np.inf
    max: Limit = np.inf
    unit: str = ""


class _Action(_Limited):
    weight: Number


class _State(_Action):
    estimation_error: Size = 0.0


class _Output(_Limited):
    C: list[Number]
    D: list[Number] | None = None


class _Dynamics(Table):
    A: list[list[Number]]
    B: list[list[Number]]
    discrete: bool = Field(default=False, strict=True)


class _Disturbance(Table):
    E: list[list[Number]]
    bound: list[Size] = Field(min_length=1)


class _Noise(Table):
    E: list[list[Number]]
    sigma: list[Size] = Field(min_length=1)
    correlation: list[Annotated[Number, Field(ge=-MOST_CORRELATION, le=MOST_CORRELATION)]] | None = None
    risk: Number = RISK


class _ProblemFile(Table):
    name: str | None = Field(default=None, min_length=1)
    dt: Number = Field(gt=0)
    discount: Number
    states: dict[str, _State] = Field(min_length=1)
    actions: dict[str, _Action] = Field(min_length=1)
    outputs: dict[str, _Output] = Field(default_factory=dict)
    dynamics: _Dynamics
    disturbance: _Disturbance | None = None
    noise: _Noise | None = None

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        for fault in self._shape_faults():
            raise ValueError(fault)
        return self

    def _shape_faults(self) -> Iterator[str]:
        n, m = len(self.states), len(self.actions)
        yield from size_faults(n, m, len(self.outputs))
        matrices = [("dynamics.A", self.dynamics.A, n, "state"), ("dynamics.B", self.dynamics.B, m, "action")]
        if self.disturbance:
            matrices.append(("disturbance.E", self.disturbance.E, len(self.disturbance.bound), "entry of `bound`"))
        if self.noise:
            matrices.append(("noise.E", self.noise.E, len(self.noise.sigma), "entry of `sigma`"))
            yield from _row_faults("noise.correlation", self.noise.correlation, *matrices[-1][2:])
        for field, rows, columns, kind in matrices:
            if len(rows) != n:
                yield f"{field}: it has {len(rows)} rows, but needs {n}. Give one row for each state."
            for index, row in enumerate(rows):
                yield from _row_faults(f"{field}[{index}]", row, columns, kind)
        for name, output in self.outputs.items():
            yield from _row_faults(f"outputs.{name}.C", output.C, n, "state")
            yield from _row_faults(f"outputs.{name}.D", output.D, m, "action")


def _row_faults(field: str, row: list[float] | None, columns: int, kind: str) -> Iterator[str]:
    if row is not None and len(row) != columns:
        yield f"{field}: the row has {len(row)} numbers, but needs {columns}. Give one for each {kind}."


def _limits(table: Mapping[str, _Limited]) -> tuple[tuple[str, ...], tuple[str, ...], Floats, Floats]:
    low, high = np.array([(entry.min, entry.max) for entry in table.values()]).T.copy()
    return tuple(table), tuple(entry.unit for entry in table.values()), low, high


def _signals(table: Mapping[str, _Action]) -> Signals:
    return Signals(*_limits(table), np.array([entry.weight for entry in table.values()]))


def _outputs(table: Mapping[str, _Output], actions: int) -> Outputs:
    C, D = zip(*((entry.C, entry.D or [0.0] * actions) for entry in table.values()), strict=True)
    return Outputs(*_limits(table), np.array(C), np.array(D))


def _noise(table: _Noise, E: Floats, limits: int) -> Noise:
    """A white entry pushes the state directly, and a correlated one is a source."""
    sigma = np.array(table.sigma)
    correlation = np.array(table.correlation or 0 * sigma)
    slow = correlation != 0
    shocks = np.vstack([E * sigma * ~slow, np.diag(sigma * np.sqrt(1 - correlation**2))[slow]])
    names = tuple(f"w{index}" for index in np.flatnonzero(slow))
    sources = Sources(names, E[:, slow], correlation[slow], np.zeros((limits, len(names))))
    return Noise(sources, shocks, np.zeros((limits, 0)), np.zeros(limits), table.risk)


def _problem(tables: Mapping[str, Any], source: object, name: str) -> LinearProblem:
    file = validate(_ProblemFile, tables, source)

    def sampled(inputs: list[list[float]]) -> tuple[Floats, Floats]:
        given = np.array(file.dynamics.A), np.array(inputs)
        with np.errstate(all="ignore"):  # An overflow is reported below, with its cause.
            return given if file.dynamics.discrete else discretize(*given, file.dt)

    A, B = sampled(file.dynamics.B)
    if not (np.isfinite(A).all() and np.isfinite(B).all()):
        raise InputError(f"{source}: dynamics: the state overflows within one step. Check the units of A, B and dt.")
    disturbances = []
    if file.disturbance:
        E, bound = sampled(file.disturbance.E)[1], np.array(file.disturbance.bound)
        disturbances.append(Disturbance("disturbance", E, bound, bound / DEVIATIONS, np.zeros_like(bound)))
    problem = LinearProblem(
        name=file.name or name,
        dt=file.dt,
        discount=file.discount,
        states=_signals(file.states),
        actions=_signals(file.actions),
        A=A,
        B=B,
        estimation_error=np.array([state.estimation_error for state in file.states.values()]),
        disturbances=tuple(disturbances),
        outputs=_outputs(file.outputs, len(file.actions)) if file.outputs else None,
        noise=_noise(file.noise, sampled(file.noise.E)[1], sum(B.shape) + len(file.outputs)) if file.noise else None,
    )
    check_problem(problem, source)
    return problem


def read_problem(path: Path | str) -> LinearProblem:
    """The problem in a TOML file. Continuous-time matrices are made discrete.

    Raises
    ------
    InputError
        If the file cannot be used. The message names the file, the field and the fix.
    """
    path = Path(path)
    return _problem(read_toml(path), path, path.stem)


def linear_problem(
    system: Any,
    *,
    discount: float,
    states: Entries,
    actions: Entries,
    outputs: Entries | None = None,
    disturbance: Mapping[str, Any] | None = None,
    noise: Mapping[str, Any] | None = None,
    dt: float | None = None,
    discrete: bool | None = None,
    name: str = "problem",
) -> LinearProblem:
    """A problem from arrays or a state-space system. The other arguments are the fields of a problem file.

    Parameters
    ----------
    system
        A pair `(A, B)`, or a `StateSpace` of python-control or SciPy. Where the names of `states` or `actions` are the
        system's own labels they may come in any order, and otherwise they follow that of the matrices.
    outputs
        One with no `C` takes the system's output of that name.
    dt, discrete
        A discrete system brings both. A pair is continuous unless `discrete` is true.

    Raises
    ------
    InputError
        If the arguments do not make a problem. The message names the field and the fix.
    """
    source = f'"{name}"'
    if hasattr(system, "A") and hasattr(system, "B"):
        A, B = system.A, system.B
        dt, discrete = _time_base(system, dt, discrete, source)
        states = _by_label(states, getattr(system, "state_labels", []), f"{source}: states")
        actions = _by_label(actions, getattr(system, "input_labels", []), f"{source}: actions")
        outputs = _with_rows(outputs or {}, system, source)
    elif isinstance(system, tuple | list) and len(system) == 2:
        A, B = system
    else:
        raise InputError(
            f"{source}: system: a {type(system).__name__} has no states to put limits on. "
            "Give the pair (A, B), or a state-space system."
        )
    given = {"dt": dt, "discount": discount, "states": states, "actions": actions, "outputs": outputs}
    given |= {"dynamics": {"A": A, "B": B, "discrete": discrete}, "disturbance": disturbance, "noise": noise}
    return _problem(_as_tables(given), source, name)


def _time_base(system: Any, dt: float | None, discrete: bool | None, source: str) -> tuple[float | None, bool]:
    """The `dt` and `discrete` of a problem, which must not contradict its system's own.

    In python-control, a `dt` of 0 is continuous, True is discrete at an unstated rate, and None is either.
    In SciPy, None is continuous.
    """
    own = getattr(system, "dt", None)
    if own is None and hasattr(system, "isctime"):
        if discrete is None:
            raise InputError(
                f"{source}: the system's dt is None, so its time base is unknown. Say if it is `discrete`."
            )
        return dt, discrete
    if discrete is not None and discrete != bool(own):
        raise InputError(f"{source}: discrete is {discrete}, but the system's dt is {own}. Leave `discrete` out.")
    if not own or own is True:
        return dt, bool(own)
    if dt is not None and not np.isclose(dt, own, rtol=1e-9, atol=0):
        raise InputError(f"{source}: dt is {dt}, but the system is sampled every {own} s. Leave dt out.")
    return own, True


def _by_label(entries: Entries, labels: list[str], place: str) -> Entries:
    """The entries in the order of the system's matrices."""
    if set(entries) == set(labels):
        return {label: entries[label] for label in labels}
    for index, name in enumerate(entries):
        if name in labels and labels.index(name) != index:
            raise InputError(
                f'{place}: "{name}" is number {index + 1}, but number {labels.index(name) + 1} in the system. '
                f"Use all its labels, or its order: {', '.join(labels)}."
            )
    return entries


def _with_rows(outputs: Entries, system: Any, source: str) -> Entries:
    """The outputs, with the system's `C` and `D` for each that has none of its own."""
    labels, filled = getattr(system, "output_labels", []), dict(outputs)
    for name, entry in outputs.items():
        if "C" not in entry and labels:
            if name not in labels:
                raise InputError(
                    f"{source}: outputs.{name}: it has no C, and the system has no such output. {suggest(name, labels)}"
                )
            filled[name] = {"C": system.C[labels.index(name)], "D": system.D[labels.index(name)], **entry}
    return filled


def _as_tables(value: Any) -> Any:
    """`value` as a TOML file would give it: arrays become lists, and what is None is left out."""
    if isinstance(value, Mapping):
        return {key: _as_tables(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_as_tables(item) for item in value]
    value = value.toarray() if hasattr(value, "toarray") else value
    return value.tolist() if hasattr(value, "tolist") else value
