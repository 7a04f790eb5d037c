"""Read a TOML file into a pydantic model, with one clear message for the first thing that is wrong."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from intervalq.models.errors import InputError, suggest

MAX_BYTES = 5_000_000
MAX_DEPTH = 32
_TOO_LONG = "a whole number is longer than the 64 bits that TOML allows. Correct it, or write it as 1e20."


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
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8, which TOML requires.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: this is not valid TOML: {error}. Correct the syntax there.") from None
    except RecursionError:
        raise _too_deep(path) from None
    except InputError:
        raise
    except ValueError:  # Python refuses to read an integer of thousands of digits.
        raise InputError(f"{path}: {_TOO_LONG}") from None
    _check_sizes(tables, path, [])
    return tables


def _too_deep(path: Path) -> InputError:
    return InputError(f"{path}: its tables or arrays are nested over {MAX_DEPTH} deep. Is it the right file?")


def _check_sizes(value: Any, path: Path, keys: list[str | int]) -> None:
    if len(keys) > MAX_DEPTH:
        raise _too_deep(path)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise InputError(f"{path}: {_field(keys)}: {_TOO_LONG}")
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_sizes(item, path, [*keys, key])


def _field(keys: Sequence[str | int]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")


def validate(model: type[T], tables: Mapping[str, Any], source: object) -> T:
    """Check `tables` against `model`. An error names `source`, the field and the fix."""
    try:
        return model.model_validate(tables)
    except ValidationError as errors:
        error = errors.errors()[0]
        field = _field(error["loc"])
        if error["type"] == "missing":
            cause = "it is missing. Add it."
        elif error["type"] == "value_error":
            cause = str(error["ctx"]["error"])
        else:
            cause = f"{error['msg'].replace('Input should', 'it must')}, but it is {error['input']!r:.60}. Change it."
        raise InputError(f"{source}: {field}: {cause}" if field else f"{source}: {cause}") from None
