"""The signals in one or more CSV files, each of which has its own times."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from intervalq.identification.logs.column_map import Wishes
from intervalq.identification.logs.names import Meaning, Vocabulary
from intervalq.identification.logs.record import Signal
from intervalq.models.errors import InputError
from intervalq.models.files.csv_input import GAPS, Header, find_header, folded, number, read_columns

_USUAL = "time_s, airspeed_mps, p_dps, q_dps, r_dps, da_deg, de_deg, dr_deg, and so on"
_CLOCK = re.compile(
    r"(?P<date>.*?[ T_])?(?:(?P<hours>\d{1,2}):)?(?P<minutes>\d{1,2}):(?P<seconds>\d\d(?:[.,]\d+)?)"
    r" ?(?P<half>[AP]M)? ?(?:Z|UTC|[+-]\d\d:?\d\d)?",
    re.IGNORECASE,
)
_LETTER = re.compile(r"[^\W\deE]")  # One that no number has.
_HOUR, _DAY = 3600, 86_400


def read_text(paths: Sequence[Path], vocabulary: Vocabulary, wishes: Wishes) -> tuple[dict[str, Signal], list[str]]:
    """Each quantity's signal in SI units, and notes on the columns that were passed over."""
    sheets = [_Sheet(path, vocabulary, wishes) for path in paths]
    for meaning, entry in wishes.columns.items():
        having = [sheet.header for sheet in sheets if meaning in sheet.mapped.values()]
        if not having:
            cells = ", ".join(cell for sheet in sheets for cell in sheet.header.cells)
            raise InputError(
                f"{sheets[0].header.path}: line {sheets[0].header.line}: the header lacks {entry.column}. "
                f"The log has {cells:.300}. Correct the column map."
            )
        if len(having) > 1 and meaning.name != "time":
            raise InputError(
                f'Both {having[0].path} and {having[1].path} have a column "{entry.column}". In the column map, '
                f'put the file first, as in "{having[0].path.stem}.{entry.column}".'
            )
    signals: dict[str, Signal] = {}
    for sheet in sheets:
        for name, signal in sheet.signals().items():
            if name in signals:
                raise InputError(
                    f"Both {signals[name].source} and {signal.source} give {name}. "
                    "Give the files of one flight, and choose between their columns in a column map."
                )
            signals[name] = signal
    unknown = {name: label for sheet in sheets for name, label in sheet.unitless.items() if name not in signals}
    return signals, [f"The column {label} has no unit that is known, so it is not used." for label in unknown.values()]


class _Sheet:
    """One file's header, and the meaning of its columns by their places: `mapped` by the user, or `named` by it."""

    def __init__(self, path: Path, vocabulary: Vocabulary, wishes: Wishes) -> None:
        self.vocabulary, self.wishes = vocabulary, wishes
        wanted = {meaning: entry.column.removeprefix(f"{path.stem}.") for meaning, entry in wishes.columns.items()}
        loosely = set(map(folded, wanted.values()))

        def recognized(cells: list[str]) -> int:
            words = cells if _LETTER.search("".join(cells)) else [cell for cell in cells if cell in loosely]
            return sum(folded(cell) in loosely or vocabulary.heading(cell) is not None for cell in words)

        self.header = header = find_header(path, recognized, _USUAL)
        self.units = _row_of_units(header)
        places = {meaning: header.find(column, list(wanted.values())) for meaning, column in wanted.items()}
        self.mapped = {place: meaning for meaning, place in places.items() if place is not None}
        self.named: dict[int, Meaning] = {}
        self.unitless: dict[str, str] = {}
        timed = any(meaning.name == "time" for meaning in self.mapped.values())
        for place, cell in enumerate(header.cells):
            meaning = None if place in self.mapped else self._meaning(place)
            if meaning is None or (timed if meaning.name == "time" else wishes.covers(meaning.name)):
                continue
            if meaning.unit == "?":
                self.unitless[meaning.name] = cell
            else:
                self.named[place] = meaning
        proper = {meaning.name for meaning in self.named.values() if not meaning.loose}
        self.named = {place: m for place, m in self.named.items() if not (m.loose and m.name in proper)}

    def signals(self) -> dict[str, Signal]:
        header, meanings, places = self.header, self.mapped | self.named, dict[str, int]()
        for place, meaning in meanings.items():
            if (other := places.setdefault(meaning.name, place)) != place:
                raise InputError(
                    f"{header.path}: both {header.cells[other]} and {header.cells[place]} give {meaning.name}. "
                    "Choose one in a column map."
                )
        if "time" not in places:
            raise InputError(
                f"{header.path}: no column gives the time with its unit. Name one time_s, time_ms or time_us, "
                'or say which it is in a column map, as in time_us = "timestamp".'
            )
        clock = header.cells[places["time"]] if self._has_clock(places["time"]) else None
        table = read_columns(
            header,
            {header.cells[place]: place for place in meanings},
            gaps=True,
            skip=bool(self.units),
            parsers={clock: _Clock().seconds} if clock else None,
        )
        found = {}
        for place, meaning in meanings.items():
            label, values = header.cells[place], table.values[header.cells[place]]
            signal = Signal(str(header.path), label, values, values, meaning.unit, table.lines)
            if label != clock and place in self.mapped:
                signal = self.wishes.applied(meaning, signal, self.vocabulary)
            elif label != clock:
                signal = replace(signal, values=self.vocabulary.in_si(meaning.name, meaning.unit, values))
            found[meaning.name] = signal
        time = found.pop("time")
        _check_order(time)
        return {name: replace(signal, time=time.values) for name, signal in found.items()}

    def _meaning(self, place: int) -> Meaning | None:
        cell = self.header.cells[place]
        meaning = self.vocabulary.heading(cell)
        if meaning is None:
            return None
        if meaning.name == "time" and self._has_clock(place):
            return meaning._replace(unit="s")
        below = self.units[place] if place < len(self.units) else ""
        unit = self.vocabulary.unit(meaning.name, below) if below else None
        if unit and meaning.unit not in ("?", "", unit):
            raise InputError(
                f'{self.header.path}: the column {cell} has "{below}" in the row of units. Correct one of the two.'
            )
        return meaning._replace(unit=unit) if unit or (unit == "" and meaning.unit == "?") else meaning

    def _has_clock(self, place: int) -> bool:
        return any(_CLOCK.fullmatch(row[place]) for row in self.header.below if place < len(row))


def _row_of_units(header: Header) -> list[str]:
    """The row below the header, if it has words and no number."""
    row = header.below[0] if header.below else []
    numeric = any(re.match(r"[-+\N{MINUS SIGN}]?[.,]?\d", cell) and cell not in ("1", "1/s") for cell in row)
    return [] if numeric or all(cell.lower() in GAPS for cell in row) else row


class _Clock:
    """Reads clock times as seconds since the first midnight.

    Only a change of the date matters, so it may be written in any order.
    """

    def __init__(self) -> None:
        self._date: str | None = None
        self._last, self._days = 0.0, 0

    def seconds(self, cell: str) -> float:
        if (clock := _CLOCK.fullmatch(cell.strip())) is None:
            raise ValueError(cell)
        hours = int(clock["hours"] or 0)
        if clock["half"]:
            hours = hours % 12 + 12 * (clock["half"].upper() == "PM")
        seconds = _HOUR * hours + 60 * int(clock["minutes"]) + number(clock["seconds"])
        self._days += self._date not in (None, clock["date"]) if clock["date"] else seconds < self._last - _DAY / 2
        self._date, self._last = clock["date"], seconds
        return seconds + _DAY * self._days


def _check_order(time: Signal) -> None:
    for row in np.flatnonzero(np.isnan(time.values))[:1]:
        raise InputError(f"{time.place(row)} has no time. Add it, or remove the line.")
    for row in np.flatnonzero(np.diff(time.values) <= 0)[:1]:
        raise InputError(
            f"{time.place(row + 1)}: the time goes from {time.values[row]:.12g} to {time.values[row + 1]:.12g} s. "
            "Put the rows in order, one for each time and with enough decimals, and keep one flight to a file."
        )
