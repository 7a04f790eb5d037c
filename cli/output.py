"""Print results as tables or as strict JSON. Text is printed as it is, and never read as markup."""

import atexit
import io
import json
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from enum import Enum
from typing import Any

from intervalq.models.files.plain import plain

_STDOUT, _STDERR = 1, 2
_GAP = "  "
_LONGEST_RULE = 60
_DRAWN_ROWS = 300  # Rich takes 20 s for 50,000 rows, so those beyond this many are only padded to its columns.
_held_json: ContextVar[io.StringIO | None] = ContextVar("held_json", default=None)


class Numeral(str):
    """A number that is already in words. A table still sets it to the right."""


@contextmanager
def standard_output(only_json: bool) -> Iterator[None]:
    """Set standard output up for a command. With `only_json`, all but `print_json` goes to standard error instead.

    The descriptor is moved too, since a user's model may print from a worker process or from compiled code.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the terminal cannot show is no reason to fail.
    if not only_json:
        yield
        return
    held, descriptor = io.StringIO(), os.dup(_STDOUT)
    token = _held_json.set(held)
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _held_json.reset(token)
        sys.stdout.flush()
        os.dup2(descriptor, _STDOUT)
        os.close(descriptor)
        print(held.getvalue(), end="", flush=True)
        atexit.register(_divert_last_words)


def _divert_last_words() -> None:
    """C and Fortran keep what they print until the process ends."""
    sys.stdout.flush()
    os.dup2(_STDERR, _STDOUT)


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that a name cannot steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def cell(value: Any) -> str:
    """A value as a table shows it."""
    if isinstance(value, Enum):
        value = value.value
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 and abs(value) < 1e9 else f"{value:.4g}"
    if isinstance(value, Mapping):
        return ", ".join(f"{cell(key)}: {cell(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(cell, value))
    return printable(str(value))


def percent(share: float | None) -> str:
    """A share as a percentage. One that is very small is not rounded to zero."""
    if share is None:
        return "-"
    decimals = min(-math.floor(math.log10(100 * share)), 8) if 0 < share < 1e-3 else 1
    return Numeral(f"{100 * share:.{decimals}f} %")


def at_least(value: float | None, decimals: int) -> Numeral:
    """A margin or a size, rounded down so that one which falls short never reads as enough."""
    if value is None or not math.isfinite(value):
        return Numeral(cell(value))
    decimals = decimals if value < 100 else 0
    return Numeral(f"{math.floor(value * 10**decimals) / 10**decimals:,.{decimals}f}")


def in_degrees(unit: str, *values: float) -> tuple[Any, ...]:
    """A unit and values in it, with radians turned to degrees."""
    return ("deg" + unit[3:], *map(math.degrees, values)) if unit.startswith("rad") else (unit, *values)


def print_json(value: Any) -> None:
    """Print dataclasses, arrays and plain values as JSON, with null for NaN and infinity."""
    print(json.dumps(plain(value), allow_nan=False), file=_held_json.get())


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    """Print aligned columns, numbers to the right. No cell is ever cut short, and each row is one line."""
    values = list(rows)
    heading, *lines = ([cell(value).replace("\n", " ") for value in row] for row in (headers, *values))
    right = [any(is_number(row[index]) for row in values) for index in range(len(headers))]
    if title:
        say(title)
    _draw(heading, lines, right)


def _draw(heading: list[str], lines: list[list[str]], right: list[bool]) -> None:
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    widths = [max(map(cell_len, column)) for column in zip(heading, *lines, strict=True)]
    table = Table(box=None, padding=(0, len(_GAP), 0, 0), pad_edge=False)
    for text, width, flush in zip(heading, widths, right, strict=True):
        table.add_column(Text(text), justify="right" if flush else "left", width=width, no_wrap=True)
    for line in ["-" * min(width, _LONGEST_RULE) for width in widths], *lines[:_DRAWN_ROWS]:
        table.add_row(*map(Text, line))
    console = Console(width=sum(widths) + len(_GAP) * len(widths) + 1, height=1)
    with console.capture() as drawn:
        console.print(table)
    for text in drawn.get().splitlines():
        print(text.rstrip())
    for line in lines[_DRAWN_ROWS:]:
        pads = (" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True))
        cells = (pad + text if flush else text + pad for text, pad, flush in zip(line, pads, right, strict=True))
        print(_GAP.join(cells).rstrip())


def is_number(value: Any) -> bool:
    """Whether a table sets this value to the right."""
    return isinstance(value, Numeral | int | float) and not isinstance(value, bool)


def print_fields(fields: Mapping[str, Any], title: str = "") -> None:
    """Print one named value on each line."""
    if title:
        say(title)
    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        say(f"{name:<{width}}  {cell(value)}")


def say(text: str = "") -> None:
    """Print a line of text."""
    print(printable(text))
