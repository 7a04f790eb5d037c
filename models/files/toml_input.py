"""Read a TOML file into a pydantic model, with one clear message for the first thing that is wrong."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from intervalq.models.errors import InputError, suggest

MAX_BYTES = 5_000_000


class Table(BaseModel):
    """A table of an input file: it has no unknown keys, and no NaN or infinity."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, Mapping):
            valid = [field.alias or name for name, field in cls.model_fields.items()]
            for key in table:
                if key not in valid:
                    raise ValueError(f'unknown key "{key}". {suggest(key, valid)}')
        return table


T = TypeVar("T", bound=Table)


def read_toml(path: Path) -> dict[str, Any]:
    """The tables of a TOML file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: the file is over the limit of {MAX_BYTES // 10**6} MB. Is it the right file?")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8, which TOML requires.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: this is not valid TOML: {error}. Correct the syntax there.") from None


def validate(model: type[T], tables: Mapping[str, Any], source: object) -> T:
    """Check `tables` against `model`. An error names `source`, the field and the fix."""
    try:
        return model.model_validate(tables)
    except ValidationError as errors:
        error = errors.errors()[0]
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
        if error["type"] == "missing":
            cause = "it is missing. Add it."
        elif error["type"] == "value_error":
            cause = str(error["ctx"]["error"])
        else:
            cause = f"{error['msg'].replace('Input should', 'it must')}, but it is {error['input']!r:.60}. Change it."
        raise InputError(f"{source}: {field}: {cause}" if field else f"{source}: {cause}") from None
