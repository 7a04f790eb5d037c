"""Read named columns of numbers from a CSV file, as people and spreadsheets save it."""

import csv
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from intervalq.models.arrays import Floats, Integers
from intervalq.models.errors import InputError

MAX_BYTES = 2 * 10**9
HEADER_WITHIN = 100
SEPARATORS = ",;\t"
GAPS = frozenset({"", "na", "n/a", "#n/a", "null"})
_BLOCK_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Columns:
    """Columns by the names that they were asked for under, and the file's line number for each row."""

    values: dict[str, Floats]
    lines: Integers

    def matrix(self, names: Sequence[str]) -> Floats:
        """The named columns side by side."""
        return np.column_stack([self.values[name] for name in names])


def read_table(
    path: str | os.PathLike[str], required: Sequence[str], optional: Sequence[str] = (), *, gaps: bool = False
) -> Columns:
    """The `required` columns of a table, and those of the `optional` ones that it has. Others are ignored.

    The header is the line that has most of these names, in any letter case, so titles may precede it. It also shows
    which separator is in use. With `gaps`, an empty cell or "n/a" is NaN; otherwise each cell is a finite number.
    """
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: the file is over the limit of {MAX_BYTES // 10**9} GB. Split it.")
        # Numbers are ASCII, so a title or a note in another encoding does no harm.
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            head = list(islice(iter(lambda: file.readline(10**6), ""), HEADER_WITHIN))
            header = _find_header(path, head, required, optional)
            rows = _rows(path, chain(head[header.line :], file), header)
            numbers = _Numbers(path, header, gaps)
            blocks = [numbers.convert(block) for block in iter(lambda: list(islice(rows, _BLOCK_ROWS)), [])]
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path.") from None
    if not blocks:
        raise InputError(f"{path}: there are no rows below the header on line {header.line}. Add some.")
    lines, *columns = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    return Columns(dict(zip(header.places, columns, strict=True)), lines)


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    cells: list[str]
    places: dict[str, list[int]]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _places(cells: list[str], wanted: Sequence[str]) -> dict[str, list[int]]:
    """Where each wanted name is. A cell that is exactly one name, such as "V", is not also taken for another, "v"."""
    loose = [None if cell in wanted else _folded(cell) for cell in cells]
    found = {
        name: [index for index, cell in enumerate(cells) if cell == name]
        or [index for index, cell in enumerate(loose) if cell == _folded(name)]
        for name in wanted
    }
    return {name: places for name, places in found.items() if places}


def _find_header(path: Path, head: list[str], required: Sequence[str], optional: Sequence[str]) -> _Header:
    needed = ", ".join(required or [*optional[:8], "and so on"])
    if not "".join(head).strip():
        raise InputError(f"{path}: the file is empty. It needs a header with the columns {needed}.")
    wanted, candidates = [*required, *optional], []
    for number, line in enumerate(head, 1):
        for separator in SEPARATORS:
            reader = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
            cells = [cell.strip() for cell in next(reader, [])]
            candidates.append(_Header(number, separator, cells, _places(cells, wanted)))
    header = max(candidates, key=lambda candidate: len(candidate.places))
    if not header.places:
        raise InputError(
            f"{path}: no line near the top names the columns {needed}. Add such a header, "
            "and save the file as CSV in UTF-8 (not UTF-16 or a workbook), with commas, semicolons or tabs."
        )
    place = f"{path}: line {header.line}"
    if missing := [name for name in required if name not in header.places]:
        raise InputError(
            f"{place}: the header lacks {', '.join(missing)}. It has {', '.join(header.cells):.300}. "
            "Add or rename those columns."
        )
    for name, places in header.places.items():
        if len(places) > 1 or sum(places == other for other in header.places.values()) > 1:
            raise InputError(f'{place}: it is not clear which column is "{name}". Give exactly one column that name.')
    return header


def _rows(path: Path, lines: Iterable[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with their line numbers."""
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    width = max(index for index, cell in enumerate(header.cells, 1) if cell)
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


class _Numbers:
    """Converts blocks of rows, and holds the whole file to one decimal mark, so that 1.234 cannot mean a thousand."""

    def __init__(self, path: Path, header: _Header, gaps: bool) -> None:
        self.path, self.header, self.gaps = path, header, gaps
        self.marks: dict[str, str] = {}

    def convert(self, block: list[tuple[int, list[str]]]) -> list[np.ndarray]:
        lines = [line for line, _ in block]
        cells = {name: [row[place] for _, row in block] for name, (place,) in self.header.places.items()}
        return [np.array(lines), *(self._column(name, column, lines) for name, column in cells.items())]

    def _column(self, name: str, cells: list[str], lines: list[int]) -> Floats:
        def quoted(index: int) -> str:
            return f'line {lines[index]}, column {name}: "{cells[index]:.40}"'

        text = "".join(cells)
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
                values[index] = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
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
