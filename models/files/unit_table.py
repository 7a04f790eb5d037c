"""Tables of input files whose keys end in their unit, so that either SI or US units may be used."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import model_validator

from intervalq.models.files import units
from intervalq.models.files.toml_input import Table

_DIMENSION_OF = {
    unit: dimension
    for dimension in (
        units.ANGLE,
        units.RATE,
        units.LENGTH,
        units.AREA,
        units.SPEED,
        units.MASS,
        units.INERTIA,
        units.FORCE,
        units.TIME,
    )
    for unit in dimension
}


def _scaled(value: Any, factor: float) -> Any:
    if isinstance(value, list | tuple | np.ndarray):
        return [_scaled(item, factor) for item in value]
    if isinstance(value, Mapping):
        return {key: _scaled(item, factor) for key, item in value.items()}
    try:  # Whatever pydantic will take for a number, such as "12", must be scaled like one.
        return float(value) * factor
    except (TypeError, ValueError, OverflowError):
        return value


class UnitTable(Table):
    """A table in which a field such as `span_m` may be given as `span_ft`."""

    @model_validator(mode="before")
    @classmethod
    def _convert(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        parts = (name.rpartition("_") for name in cls.model_fields)
        declared = {stem: unit for stem, _, unit in parts if stem and unit in _DIMENSION_OF}
        converted: dict[str, Any] = {}
        for key, value in table.items():
            stem, unit = (key, "") if key in declared else key.rpartition("_")[::2]
            name = key
            if stem in declared and key not in cls.model_fields:
                name, sizes = f"{stem}_{declared[stem]}", _DIMENSION_OF[declared[stem]]
                if unit not in sizes:
                    choices = " or ".join(f"{stem}_{choice}" for choice in dict.fromkeys([declared[stem], *sizes]))
                    raise ValueError(f'"{key}" has {"the wrong" if unit else "no"} unit. Write {choices}.')
                value = _scaled(value, sizes[unit] / sizes[declared[stem]])
            if name in converted:
                raise ValueError(f"{stem} is given twice, in different units. Remove one.")
            converted[name] = value
        return converted
