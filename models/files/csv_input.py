"""Read named columns of numbers from a CSV file, as people and spreadsheets save it."""

import csv
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from intervalq.models.arrays import Floats, Integers
from intervalq.models.errors import InputError

MAX_BYTES = 2 * 10**9
HEADER_WITHIN = 100
SEPARATORS = ",;\t| "
GAPS = frozenset({"", "na", "n/a", "#n/a", "null"})
_BLOCK_ROWS = 20_000

Parsers = Mapping[str, Callable[[str], float]]


@dataclass(frozen=True, eq=False)
class Columns:
    """Columns by the names that they were asked for under, and the file's line number for each row."""

    values: dict[str, Floats]
    lines: Integers

    def matrix(self, names: Sequence[str]) -> Floats:
        """The named columns side by side."""
        return np.column_stack([self.values[name] for name in names])


@dataclass(frozen=True)
class Header:
    """The line of a file that names its columns. `below` has the cells of the next rows that are not blank."""

    path: Path
    line: int
    separator: str
    cells: list[str]
    below: list[list[str]]

    def find(self, name: str, others: Sequence[str] = ()) -> int | None:
        """Where a name is, in any letter case. A cell that is exactly one of the `others` is not taken for it."""
        places = _places(self.cells, name, others)
        if len(places) > 1:
            raise self.unclear(name)
        return places[0] if places else None

    def unclear(self, name: str) -> InputError:
        return InputError(
            f'{self.path}: line {self.line}: it is not clear which column is "{name}". '
            "Give exactly one column that name."
        )


def read_table(
    path: str | os.PathLike[str], required: Sequence[str], optional: Sequence[str] = (), *, gaps: bool = False
) -> Columns:
    """The `required` columns of a table, and those of the `optional` ones that it has. Others are ignored.

    The header is the line that has most of these names, in any letter case, so titles may precede it. It also shows
    which separator is in use. With `gaps`, an empty cell or "n/a" is NaN; otherwise each cell is a finite number.
    """
    wanted = [*required, *optional]
    header = find_header(
        Path(path), lambda cells: sum(bool(_places(cells, name, wanted)) for name in wanted), ", ".join(required)
    )
    places = {name: place for name in wanted if (place := header.find(name, wanted)) is not None}
    if missing := [name for name in required if name not in places]:
        raise InputError(
            f"{path}: line {header.line}: the header lacks {', '.join(missing)}. "
            f"It has {', '.join(header.cells):.300}. Add or rename those columns."
        )
    for name, place in places.items():
        if list(places.values()).count(place) > 1:
            raise header.unclear(name)
    return read_columns(header, places, gaps=gaps)


def find_header(path: Path, recognized: Callable[[list[str]], int], needed: str) -> Header:
    """The line near the top, and the separator, that give the most `recognized` cells. Errors name what is `needed`."""
    with _opened(path) as file:
        head = list(islice(iter(lambda: file.readline(10**6), ""), HEADER_WITHIN))
    if not "".join(head).strip():
        raise InputError(f"{path}: the file is empty. It needs a header with the columns {needed}.")
    # Among equals the first wins, so spaces count as separators only where nothing else does as well.
    candidates = [(separator, index) for separator in SEPARATORS for index in range(len(head))]
    separator, index = max(candidates, key=lambda candidate: recognized(_cells(head[candidate[1]], candidate[0])))
    cells, *below = (_cells(line, separator) for line in head[index:])
    if not recognized(cells):
        raise InputError(
            f"{path}: no line near the top names the columns {needed}. Add such a header, "
            "and save the file as CSV in UTF-8 (not UTF-16 or a workbook), with commas, semicolons or tabs."
        )
    return Header(path, index + 1, separator, cells, [row for row in below if any(row)])


def read_columns(
    header: Header, places: Mapping[str, int], *, gaps: bool = False, skip: int = 0, parsers: Parsers | None = None
) -> Columns:
    """The columns at these `places`, without the first `skip` rows. `parsers` read those that are no plain numbers."""
    with _opened(header.path) as file:
        rows = islice(_rows(islice(file, header.line, None), header), skip, None)
        numbers = _CellConverter(header.path, places, gaps, parsers or {})
        blocks = [numbers.convert(block) for block in iter(lambda: list(islice(rows, _BLOCK_ROWS)), [])]
    if not blocks:
        raise InputError(f"{header.path}: there are no rows below the header on line {header.line}. Add some.")
    lines, *columns = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    return Columns(dict(zip(places, columns, strict=True)), lines)


def check_size(path: Path) -> None:
    """Refuse a file that cannot be read, or is too large to."""
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path.") from None
    if size > MAX_BYTES:
        raise InputError(f"{path}: the file is over the limit of {MAX_BYTES // 10**9} GB. Split it.")


def folded(name: str) -> str:
    """A name without its letter case and its typographic forms."""
    return unicodedata.normalize("NFKC", name).casefold()


def number(cell: str) -> float:
    """The number in a cell, with either decimal mark."""
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    check_size(path)
    try:
        # Numbers are ASCII, so a title or a note in another encoding does no harm.
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path.") from None


def _cells(line: str, separator: str) -> list[str]:
    reader = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def _places(cells: list[str], name: str, others: Sequence[str]) -> list[int]:
    exact, loose = [index for index, cell in enumerate(cells) if cell == name], folded(name)
    return exact or [index for index, cell in enumerate(cells) if folded(cell) == loose and cell not in others]


def _rows(lines: Iterable[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with their line numbers."""
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    path, width = header.path, max(index for index, cell in enumerate(header.cells, 1) if cell)
    try:
        for row in reader:
            if not "".join(row).strip():
                continue
            if len(row) != width and (len(row) < width or "".join(row[len(header.cells) :]).strip()):
                raise InputError(
                    f"{path}: line {header.line + reader.line_num}: it has {len(row)} cells, and the header has "
                    f"{width}. Complete or remove the line. Decimal commas need semicolons between the cells."
                )
            yield header.line + reader.line_num, row
    except csv.Error as error:
        raise InputError(f"{path}: line {header.line + reader.line_num}: {error}. Check the quotes there.") from None


class _CellConverter:
    """Converts blocks of rows, and holds the whole file to one decimal mark, so that 1.234 cannot mean a thousand."""

    def __init__(self, path: Path, places: Mapping[str, int], gaps: bool, parsers: Parsers) -> None:
        self.path, self.places, self.gaps, self.parsers = path, places, gaps, parsers
        self.marks: dict[str, str] = {}

    def convert(self, block: list[tuple[int, list[str]]]) -> list[np.ndarray]:
        lines = [line for line, _ in block]
        cells = {name: [row[place] for _, row in block] for name, place in self.places.items()}
        return [np.array(lines), *(self._column(name, column, lines) for name, column in cells.items())]

    def _column(self, name: str, cells: list[str], lines: list[int]) -> Floats:
        def quoted(index: int) -> str:
            return f'line {lines[index]}, column {name}: "{cells[index]:.40}"'

        parse, text = self.parsers.get(name, number), "" if name in self.parsers else "".join(cells)
        for mark in ".,":
            if mark in text and mark not in self.marks:
                self.marks[mark] = quoted(next(index for index, cell in enumerate(cells) if mark in cell))
        if len(self.marks) > 1:
            raise InputError(
                f"{self.path}: {self.marks[',']} has a comma, and {self.marks['.']} a point. "
                "Use one decimal mark throughout, and no thousands separators."
            )
        values = np.empty(len(cells))
        for index, cell in enumerate(cells):
            try:
                values[index] = parse(cell)
            except ValueError:
                if not (self.gaps and cell.strip().lower() in GAPS):
                    raise InputError(
                        f"{self.path}: {quoted(index)} is not a number. Write a plain number such as -1.5, "
                        "or remove the line if it holds units or a note."
                    ) from None
                values[index] = np.nan
        if (bad := np.flatnonzero(np.isinf(values) if self.gaps else ~np.isfinite(values))).size:
            raise InputError(f"{self.path}: {quoted(int(bad[0]))} is not finite. Correct or remove the line.")
        return values
