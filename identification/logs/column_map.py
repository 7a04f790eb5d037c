"""A column map: which of a log's columns holds each of our quantities, and how it is scaled."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from intervalq.identification.logs.names import QUANTITIES, Meaning, Vocabulary
from intervalq.identification.logs.record import Signal
from intervalq.models.errors import InputError
from intervalq.models.files.toml_input import Table, read_toml, validate

ColumnMap = str | os.PathLike[str] | Mapping[str, Any] | None


class MapEntry(Table):
    """The quantity is `sign * (scale * column + offset)`, in the unit of the entry's key."""

    column: str
    sign: Literal[-1, 1] | None = None
    scale: float | None = None
    offset: float = 0.0


@dataclass(frozen=True)
class Wishes:
    """The columns that a map names, and the effectors that it holds at a constant in SI units."""

    columns: dict[Meaning, MapEntry]
    held: dict[str, float]

    def covers(self, name: str) -> bool:
        """Whether the map gives this quantity. It gives an effector by its position or by its command."""
        given = [*self.held, *(meaning.name for meaning in self.columns)]
        return name.removesuffix("_command") in (other.removesuffix("_command") for other in given)

    def applied(self, meaning: Meaning, signal: Signal, vocabulary: Vocabulary) -> Signal:
        """A mapped column's raw `signal`, in SI units."""
        entry = self.columns[meaning]
        values = (1 if entry.scale is None else entry.scale) * signal.values + entry.offset
        values = (entry.sign or 1) * vocabulary.in_si(meaning.name, meaning.unit, values)
        signed, scaled = entry.sign is not None, entry.scale is not None
        return replace(signal, values=values, unit=meaning.unit, stated_sign=signed, stated_scale=scaled)


def read_map(columns: ColumnMap, vocabulary: Vocabulary) -> Wishes:
    """Read a column map from a TOML file, or from its entries as a dictionary."""
    if columns is None or isinstance(columns, Mapping):
        place, entries = "the column map", columns or {}
    else:
        place, entries = str(columns), read_toml(Path(columns))
        if not entries:
            raise InputError(f'{place}: the column map is empty. Add lines such as p_dps = "Roll rate".')
    wishes = Wishes({}, {})
    for label, given in entries.items():
        meaning = vocabulary.key(label, place)
        if meaning.name in (*wishes.held, *(other.name for other in wishes.columns)):
            raise InputError(f"{place}: {meaning.name} is given twice. Remove one.")
        if isinstance(given, int | float) and not isinstance(given, bool):
            value = float(vocabulary.in_si(meaning.name, meaning.unit, np.array(given)))
            if meaning.name in QUANTITIES.keys() - {"throttle"} or not abs(value) <= math.pi / 2:
                raise InputError(f"{place}: {label}: only an effector can be held, within its travel. Name a column.")
            wishes.held[meaning.name] = value
            continue
        entry = validate(MapEntry, {"column": given} if isinstance(given, str) else given, f"{place}: {label}")
        if entry.scale == 0:
            raise InputError(f"{place}: {label}: a scale of 0 leaves nothing of the column. Change it.")
        if any(entry.column == other.column for other in wishes.columns.values()):
            raise InputError(f'{place}: the column "{entry.column}" is used twice. Give each quantity its own.')
        wishes.columns[meaning] = entry
    return wishes
