"""Tables of input files whose keys end in their unit, so that either SI or US units may be used."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import model_validator

from intervalq.models.files.toml_input import Table

FOOT = 0.3048
KNOT = 1852 / 3600
POUND = 0.45359237
POUND_FORCE = POUND * 9.80665
SLUG = POUND_FORCE / FOOT

# For each unit that a field may be declared in: the units that a file may use instead, and their sizes.
ALTERNATIVES: dict[str, dict[str, float]] = {
    "m": {"ft": FOOT},
    "m2": {"ft2": FOOT**2},
    "mps": {"fps": FOOT, "kt": KNOT},
    "kg": {"lb": POUND, "slug": SLUG},
    "kgm2": {"slugft2": SLUG * FOOT**2},
    "N": {"lbf": POUND_FORCE},
    "deg": {"rad": 57.29577951308232},
    "dps": {"radps": 57.29577951308232},
    "s": {},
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
        declared = {stem: unit for stem, _, unit in parts if stem and unit in ALTERNATIVES}
        converted: dict[str, Any] = {}
        for key, value in table.items():
            stem, unit = (key, "") if key in declared else key.rpartition("_")[::2]
            name = key
            if stem in declared and key not in cls.model_fields:
                name, others = f"{stem}_{declared[stem]}", ALTERNATIVES[declared[stem]]
                if unit not in others:
                    choices = " or ".join([name, *(f"{stem}_{other}" for other in others)])
                    raise ValueError(f'"{key}" has {"the wrong" if unit else "no"} unit. Write {choices}.')
                value = _scaled(value, others[unit])
            if name in converted:
                raise ValueError(f"{stem} is given twice, in different units. Remove one.")
            converted[name] = value
        return converted
