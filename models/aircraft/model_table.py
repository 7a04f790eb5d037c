"""The `model` table of an aircraft file: a Python function, a StateSpace, matrices in a .mat file, or JSBSim's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.linalg import block_diag

from intervalq.models.aircraft import jsbsim_model
from intervalq.models.aircraft.mat_file import read_matrices
from intervalq.models.aircraft.rate_model import UNUSED
from intervalq.models.aircraft.skipped_states import without_skipped
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.files.python_input import read_python
from intervalq.models.files.toml_input import Table

MAX_SIGNALS = 32


class ModelTable(Table):
    python: str | None = None
    arguments: dict[str, float | str] = Field(default_factory=dict)
    mat: str | None = None
    A: str = "A"
    B: str = "B"
    jsbsim: str | None = None
    states: list[str] = Field(default_factory=list, max_length=MAX_SIGNALS)
    inputs: list[str] = Field(default_factory=list, max_length=MAX_SIGNALS)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.python, self.mat, self.jsbsim)) > 1:
            raise ValueError("python, mat and jsbsim each name a whole model. Keep one of them.")
        return self


@dataclass(frozen=True, eq=False)
class Labelled:
    """A function `(x, u)`, or the matrix `[A B]`, with the labels of x and u."""

    model: Callable[[Floats, Floats], Any] | Floats
    states: list[str]
    inputs: list[str]


def load_model(tables: list[ModelTable], given: Any, folder: Path, place: str) -> Labelled:
    """The model that `tables` name, or else the object `given`. Linear models of separate axes are joined."""
    objects = list(given) if isinstance(given, list | tuple) else [given] * max(len(tables), 1)
    tables = tables or [ModelTable()] * len(objects)
    if not 0 < len(objects) == len(tables):
        raise InputError(f"{place}: {len(objects)} models are given for {len(tables)} tables. Give one for each.")
    parts = [_load(table, model, folder, place) for table, model in zip(tables, objects, strict=True)]
    if len(parts) == 1:
        return parts[0]
    inputs = list(dict.fromkeys(label for part in parts for label in part.inputs if label != UNUSED))
    A, B = [], []
    for part in parts:
        if not isinstance(part.model, np.ndarray):
            raise InputError(f"{place}: only linear models can be joined. Give one function for the whole aircraft.")
        A.append(part.model[:, : len(part.states)])
        B.append(part.model[:, len(part.states) :] @ np.equal.outer(part.inputs, inputs))
    return Labelled(np.hstack([block_diag(*A), np.vstack(B)]), [s for part in parts for s in part.states], inputs)


def _load(table: ModelTable, model: Any, folder: Path, place: str) -> Labelled:
    if model is None and table.jsbsim is not None:
        return Labelled(jsbsim_model.StateRates(table.jsbsim), jsbsim_model.STATES, jsbsim_model.INPUTS)
    if model is None and table.python is not None:
        file, _, name = table.python.rpartition(":")
        if not (file and name):
            raise InputError(f'{place}.python: "{table.python}" needs a file and a name. Write "file.py:name".')
        model = read_python(folder / file, name)
    if model is None and table.mat is None:
        raise InputError(f'{place}: it names no model. Add python = "file.py:name" or mat = "file.mat".')
    # python-control is an extra, so a StateSpace is known by what it has.
    linear = hasattr(model, "A") and hasattr(model, "B")
    states = table.states or list(getattr(model, "state_labels", []))
    inputs = table.inputs or list(getattr(model, "input_labels", []))
    for key, labels in ("states", states), ("inputs", inputs):
        if not 0 < len(labels) <= MAX_SIGNALS:
            raise InputError(f"{place}.{key}: list the model's {key} in order, with units, {MAX_SIGNALS} at most.")
    if model is None:
        path = folder / str(table.mat)
        A, B = read_matrices(path, [table.A, table.B], MAX_SIGNALS)
        return _linear({"A": A, "B": B}, states, inputs, str(path))
    if linear and getattr(model, "dt", None):
        raise InputError(f"{place}: the model is in discrete time. Give the continuous one; the fleet sets dt_s.")
    if linear:
        return _linear({"A": model.A, "B": model.B}, states, inputs, place)
    if not callable(model):
        raise InputError(f"{place}: a {type(model).__name__} is no model. Give a function or a StateSpace.")
    if UNUSED in states:
        raise InputError(f"{place}.states: only a linear model's can be skipped. Set them inside the function.")
    return Labelled(partial(model, **table.arguments) if table.arguments else model, states, inputs)


def _linear(matrices: dict[str, Any], states: list[str], inputs: list[str], place: str) -> Labelled:
    for (name, matrix), columns in zip(matrices.items(), (states, inputs), strict=True):
        if np.shape(matrix) != (len(states), len(columns)):
            raise InputError(
                f"{place}: {name} is {' by '.join(map(str, np.shape(matrix)))}, but {len(states)} states and "
                f"{len(inputs)} inputs need {len(states)} by {len(columns)}. Correct the matrix or the lists."
            )
        for row, column in np.argwhere(~np.isfinite(matrix) | np.iscomplex(matrix)):
            raise InputError(
                f"{place}: {name} holds {matrix[row, column]} in the row of {states[row]} and the column of "
                f"{columns[column]}. Put a finite, real number there."
            )
    return Labelled(*without_skipped(np.hstack(list(matrices.values())).real.astype(float), states, place), inputs)
