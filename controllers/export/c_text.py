"""Names, text and numbers as C source. A user's text reaches the source only through these."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

MAX_NAME = 48
_TYPES = {"f8": "double", "f4": "float", "i8": "int64_t", "i4": "int32_t", "b1": "uint8_t"}


def identifier(name: str) -> str:
    """The ASCII letters and digits of `name`, joined by underscores. A number's sign is kept as a word."""
    signed = re.sub(r"(?<![A-Za-z0-9])-(?=\d)", " minus ", name)
    return "_".join(re.findall("[A-Za-z0-9]+", signed))[:MAX_NAME].rstrip("_").lower()


def identifiers(names: Sequence[str]) -> list[str]:
    """A different identifier for each name. If some would be the same or empty, each starts with its position."""
    plain = [identifier(name) for name in names]
    if all(plain) and len(set(plain)) == len(plain):
        return plain
    return [identifier(f"{index} {name}") for index, name in enumerate(plain)]


def string(text: str) -> str:
    """A literal of UTF-8 bytes. Octal escapes leave no quote, trigraph or comment in it."""
    encoded = text.encode(errors="backslashreplace")
    return '"' + re.sub(rb"[^\w .:+-]", lambda found: b"\\%03o" % found[0][0], encoded).decode() + '"'


def c_type(dtype: np.dtype[Any]) -> str:
    """The C type of a NumPy one."""
    return _TYPES[dtype.str[1:]]


def number(value: float) -> str:
    """A literal that reads back as exactly `value`."""
    if isinstance(value, int):
        return str(int(value))
    return repr(value) if math.isfinite(value) else {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}[repr(value)]


def numbers(values: Any) -> str:
    """A number, or the initializer of an array's entries in one flat list. C has no empty array, so that gets a 0."""
    if np.ndim(values) == 0:
        return number(np.asarray(values).item())
    items = [number(value) for value in np.ravel(values).tolist()] or ["0"]
    lines = [", ".join(items[first : first + 5]) for first in range(0, len(items), 5)]
    return "{" + ",\n    ".join(lines) + "}"
