"""Read a recorded flight, under our column names, a common recorder's, or those of a column map."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy.integrate import cumulative_trapezoid

from intervalq.identification.measurement import Measurement, remoteness
from intervalq.models import airframe as af
from intervalq.models.airframe import GRAVITY, Airframe, Role
from intervalq.models.arrays import Floats, Integers
from intervalq.models.errors import InputError
from intervalq.models.failures import SENSORS
from intervalq.models.files import units as qu
from intervalq.models.files.csv_input import read_table
from intervalq.models.files.labels import look_up, spellings
from intervalq.models.files.toml_input import Table, read_toml, validate

MIN_ROWS = 10
SHORT_GAP = 0.5  # A surface is interpolated across this many seconds, or across 2.5 of its usual intervals.
LONGEST_INTERVAL = 1.0

# Each quantity's units, the SI one first, and the largest size that it can have in flight.
_QUANTITIES: dict[str, tuple[qu.Units, float]] = {
    "time": (qu.TIME, math.inf),
    "airspeed": (qu.SPEED, 1000),
    "climb_rate": (qu.CLIMB, 500),
    "altitude": (qu.LENGTH, 25_000),
    "heading": (qu.ANGLE, math.inf),
    "bank": (qu.ANGLE, 2 * math.pi),
    **dict.fromkeys(("alpha", "beta", "pitch"), (qu.ANGLE, math.pi / 2)),
    **dict.fromkeys(("p", "q", "r"), (qu.RATE, 7)),
    **dict.fromkeys(("ax", "ay", "az", "an"), (qu.ACCELERATION, 15 * GRAVITY)),
    "throttle": (qu.SHARE, 1.2),
}
_ALIASES = {"t": "time", "tas": "airspeed", "alpha_vane": "alpha", "theta": "pitch", "phi": "bank", "hp": "altitude"}
_SURFACE_ALIASES = {Role.PITCH: "de", Role.ROLL: "da", Role.YAW: "dr"}
_USUAL = ("time_s", "airspeed_mps", "p_dps", "q_dps", "r_dps", "da_deg", "de_deg", "dr_deg")
_NEEDED = ("time", "airspeed", "p", "q", "r")

ColumnMap = str | os.PathLike[str] | Mapping[str, Any] | None


class _Source(Table):
    """One entry of a column map."""

    column: str
    sign: Literal[-1, 1] | None = None


@dataclass(frozen=True, eq=False)
class Log:
    """A flight in SI units, with NaN for what was not recorded.

    `readings` has the columns of `SENSORS`, and `effectors` those of the aircraft's effectors. An effector's column
    holds its measured position, or where `commanded` its command for the interval that follows. The `unsigned`
    surfaces may follow either sign convention. `lines` are the rows' line numbers in the file.
    """

    source: str
    time: Floats
    readings: Floats
    effectors: Floats
    commanded: tuple[bool, ...]
    unsigned: tuple[int, ...]
    lines: Integers

    def rows(self, which: slice) -> "Log":
        parts = {name: getattr(self, name)[which] for name in ("time", "readings", "effectors", "lines")}
        return replace(self, **parts)

    @property
    def absent(self) -> list[str]:
        """The sensors that have no reading at all."""
        return [name for name, column in zip(SENSORS, self.readings.T, strict=True) if np.isnan(column).all()]

    def nearest(self, conditions: Mapping[str, tuple[float, float]]) -> str:
        """The first of the flight conditions, each a true airspeed and an altitude, that is nearest to the log's."""
        speed = float(np.nanmedian(self.readings[:, af.SPEED]))
        height = math.nan if "altitude" in self.absent else float(np.nanmedian(self.readings[:, af.ALTITUDE]))
        name = min(conditions, key=lambda name: remoteness(speed, height, *conditions[name]))
        if not 0.55 < speed / conditions[name][0] < 1.8:
            raise InputError(
                f'{self.source}: the airspeed is typically {speed:.3g} m/s, and that of "{name}" is '
                f"{conditions[name][0]:.3g}. Check its unit and the aircraft, and cut the log to the part in flight."
            )
        return name

    def remarks(self, airframe: Airframe, signs: Floats, felt: Sequence[bool]) -> Iterator[str]:
        """What a user should know about how the log was taken. `signs` and `felt` are per surface."""
        names = airframe.effector_names
        if self.absent:
            yield f"The log has no {', '.join(self.absent)}."
        if still := [name for name, column in zip(names, self.effectors.T, strict=True) if np.isnan(column).all()]:
            yield f"The log has no {', '.join(still)}: taken as steady."
        for i in self.unsigned:
            if signs[i] < 0:
                yield (
                    f"The {names[i]} acts against the aircraft's sign from the first, which is taken for the "
                    "recorder's convention. If it was really reversed, give it sign = 1 in a column map."
                )
            elif not felt[i]:
                yield f"The {names[i]} moves too little to be sure of its sign."
        if (count := len(self.pieces(airframe.surface_count))) > 1:
            yield f"Gaps cut the log into {count} stretches, and the motion is picked up afresh in each."

    def states(self, airframe: Airframe, at: Floats) -> Floats:
        """The motion up to the altitude as read at these times, or else as in the aircraft's reference flight."""
        usual = np.array([airframe.airspeed, airframe.alpha, 0, airframe.alpha, 0, 0, 0, 0, airframe.altitude])
        readings = self.readings[:, : len(usual)].copy()
        readings[readings[:, af.SPEED] < 0.3 * airframe.airspeed, af.SPEED] = np.nan
        return sampled(self.time, readings, at, usual)

    def pieces(self, surfaces: int) -> list["Log"]:
        """The stretches between the gaps in which the surfaces may have moved unseen."""
        breaks, usable = np.zeros(len(self.time), dtype=bool), np.ones(len(self.time), dtype=bool)
        for column in self.effectors.T[:surfaces]:
            if len(seen := np.flatnonzero(np.isfinite(column))):
                intervals = np.diff(self.time[seen])
                gaps = np.flatnonzero(intervals > max(SHORT_GAP, 2.5 * np.median(intervals)))
                breaks[seen[gaps + 1]], usable[: seen[0]], usable[seen[-1] + 1 :] = True, False, False
                for gap in gaps:
                    usable[seen[gap] + 1 : seen[gap + 1]] = False
        breaks[1:] |= usable[1:] != usable[:-1]
        edges = [0, *np.flatnonzero(breaks), len(self.time)]
        found = [slice(a, b) for a, b in itertools.pairwise(edges) if b - a >= MIN_ROWS and usable[a]]
        pieces = [piece for piece in map(self.rows, found) if np.isfinite(piece.readings[:, af.SPEED]).any()]
        if not pieces:
            raise InputError(f"{self.source}: no {MIN_ROWS} rows in a row have the surfaces. Give a fuller log.")
        return pieces


def sampled(time: Floats, columns: Floats, at: Floats, default: Floats) -> Floats:
    """Each of `columns` interpolated at the times `at`, across its NaNs. An empty one takes its `default`."""
    values = np.tile(default, (len(at), 1))
    for i, column in enumerate(columns.T):
        if (seen := np.isfinite(column)).any():
            values[:, i] = np.interp(at, time[seen], column[seen])
    return values


def log_columns(time: Floats, measurements: Floats, commands: Floats, effectors: tuple[str, ...]) -> dict[str, Floats]:
    """A simulated flight as the columns of a log."""
    names = [f"{name}_{next(iter(_QUANTITIES[name][0]))}" for name in ("time", *Measurement._fields)]
    names += [f"{name}_command" + ("" if name.startswith("engine") else "_rad") for name in effectors]
    return dict(zip(names, np.column_stack([time, measurements, commands]).T, strict=True))


def read_log(path: str | os.PathLike[str], airframe: Airframe, columns: ColumnMap = None) -> Log:
    """Read a CSV log of this aircraft. `columns` is a column map: a TOML file, or its entries as a dictionary."""
    quantities, aliases = _vocabulary(airframe)
    known = spellings({name: units for name, (units, _) in quantities.items()}, aliases)
    mapped, held = _read_map(columns, known)
    taken = {name for name, _, _ in mapped.values()} | held.keys()
    # A column that the map has claimed, in any letter case, keeps no meaning of its own.
    claimed = {column.casefold() for column in mapped}
    free = {
        label: (name, size, None)
        for label, (name, size) in known.items()
        if name.removesuffix("_command") not in taken and name not in taken and label.casefold() not in claimed
    }
    # A message about the header names the first few of these.
    usual = sorted(free, key=lambda label: label not in _USUAL)
    table = read_table(path, list(mapped), usual, gaps=True)
    if len(table.lines) < MIN_ROWS:
        raise InputError(
            f"{path}: it has {len(table.lines)} of the {MIN_ROWS} rows that a log needs. Give a longer one."
        )
    values = {name: np.full(len(table.lines), value) for name, value in held.items()}
    labels: dict[str, str] = {}
    signed = set(held)
    for label, column in table.values.items():
        name, size, sign = mapped.get(label) or free[label]
        if name in labels:
            raise InputError(f"{path}: both {labels[name]} and {label} give {name}. Choose one in a column map.")
        for row in np.flatnonzero(np.abs(column * size) > quantities[name][1])[:1]:
            raise InputError(
                f"{path}: line {table.lines[row]}, column {label}: {column[row]:g} is too large for {name}. "
                "Check the column's unit, and leave a cell empty where there is no reading."
            )
        if np.count_nonzero(np.isfinite(column)) > 1:
            values[name], labels[name] = column * size * (sign or 1), label
            signed |= {name} if sign else set()
    log = _assemble(str(path), values, signed, table.lines, airframe)
    _check_time(log)
    _check_motion(log, labels)
    return log


def _vocabulary(airframe: Airframe) -> tuple[dict[str, tuple[qu.Units, float]], dict[str, str]]:
    quantities, aliases, roles = dict(_QUANTITIES), dict(_ALIASES), [e.role for e in airframe.effectors]
    for e in airframe.effectors:
        if e.name in quantities:
            raise InputError(f'{airframe.name}: a log cannot tell the surface "{e.name}" from a sensor. Rename it.')
        entry = (qu.SHARE, 1.2) if e.role is Role.THRUST else (qu.ANGLE, 1.5 * (e.high - e.low))
        quantities[e.name] = quantities[f"{e.name}_command"] = entry
        if e.role in _SURFACE_ALIASES and roles.count(e.role) == 1:
            aliases[_SURFACE_ALIASES[e.role]] = e.name
    return quantities, aliases


def _read_map(
    columns: ColumnMap, known: Mapping[str, tuple[str, float]]
) -> tuple[dict[str, tuple[str, float, int | None]], dict[str, float]]:
    """The quantity, unit and sign of each mapped column, and the quantities that are held at a constant."""
    if columns is None or isinstance(columns, Mapping):
        place, entries = "the column map", columns or {}
    else:
        place, entries = str(columns), read_toml(Path(columns))
        if not entries:
            raise InputError(f'{place}: the column map is empty. Add lines such as p_dps = "Roll rate".')
    mapped: dict[str, tuple[str, float, int | None]] = {}
    held: dict[str, float] = {}
    for label, entry in entries.items():
        name, size = look_up(label, known, place)
        if name in held or any(name == other for other, _, _ in mapped.values()):
            raise InputError(f"{place}: {name} is given twice. Remove one.")
        if isinstance(entry, int | float) and not isinstance(entry, bool):
            if name in _QUANTITIES.keys() - {"throttle"} or not abs(entry * size) <= math.pi / 2:
                raise InputError(f"{place}: {label}: only an effector can be held, within its travel. Name a column.")
            held[name] = entry * size
            continue
        source = validate(_Source, {"column": entry} if isinstance(entry, str) else entry, f"{place}: {label}")
        if source.column in mapped:
            raise InputError(f'{place}: the column "{source.column}" is used twice. Give each quantity its own.')
        mapped[source.column] = name, size, source.sign
    return mapped, held


def _assemble(source: str, values: dict[str, Floats], signed: set[str], lines: Integers, airframe: Airframe) -> Log:
    names, nothing = airframe.effector_names, np.full(len(lines), np.nan)
    steering = [e.name for e in airframe.effectors if e.role in _SURFACE_ALIASES]
    if missing := [n for n in (*_NEEDED, *steering) if n not in values and f"{n}_command" not in values]:
        raise InputError(
            f"{source}: no column with numbers gives {', '.join(missing)}. A column's name ends in its unit, as in "
            "time_s, airspeed_kt, p_dps or rudder_deg. Rename the columns, or name them in a column map (--columns)."
        )
    if "an" in values:
        values.setdefault("az", -GRAVITY - values["an"])
    for name in names[airframe.surface_count :] if "throttle" in values else ():
        values.setdefault(f"{name}_command", values["throttle"])
    if "bank" in values:
        seen = np.isfinite(bank := values["bank"])
        bank[seen] = np.unwrap(bank[seen]) - 2 * math.pi * round(bank[seen][0] / (2 * math.pi))
    return Log(
        source=source,
        time=values["time"],
        readings=np.column_stack([values.get(name, nothing) for name in SENSORS]),
        effectors=np.column_stack([values.get(name, values.get(f"{name}_command", nothing)) for name in names]),
        commanded=tuple(name not in values and f"{name}_command" in values for name in names),
        unsigned=tuple(i for i in range(airframe.surface_count) if names[i] in values.keys() - signed),
        lines=lines,
    )


def _check_time(log: Log) -> None:
    for row in np.flatnonzero(np.isnan(log.time))[:1]:
        raise InputError(f"{log.source}: line {log.lines[row]} has no time. Add it, or remove the line.")
    intervals = np.diff(log.time)
    for row in np.flatnonzero(intervals <= 0)[:1]:
        raise InputError(
            f"{log.source}: line {log.lines[row + 1]}: the time goes from {log.time[row]:g} to {log.time[row + 1]:g} s."
            " Put the rows in order, one for each time and with enough decimals, and keep one flight to a file."
        )
    if (usual := np.median(intervals)) > LONGEST_INTERVAL:
        raise InputError(
            f"{log.source}: the rows are {usual:g} s apart, over the limit of {LONGEST_INTERVAL:g} s. "
            "Check the time's unit, or give a log that was sampled faster."
        )


def _check_motion(log: Log, labels: Mapping[str, str]) -> None:
    """The attitude must follow the gyros, which shows up degrees for radians and reversed axes."""
    x = sampled(log.time, log.readings[:, : af.ALTITUDE], log.time, np.zeros(af.ALTITUDE)).T
    sin, cos = np.sin(x[af.BANK]), np.cos(x[af.BANK])
    rolling = x[af.P] + np.tan(x[af.PITCH]) * (x[af.Q] * sin + x[af.R] * cos)
    every = slice(None, None, max(round(0.5 / np.median(np.diff(log.time))), 1))
    for angle, gyro, rate in ("bank", "p", rolling), ("pitch", "q", x[af.Q] * cos - x[af.R] * sin):
        close = np.diff(log.time[every]) < 3 * LONGEST_INTERVAL
        turned = np.diff(cumulative_trapezoid(rate, log.time, initial=0)[every])[close]
        seen = np.diff(x[SENSORS.index(angle)][every])[close]
        if len(seen) < MIN_ROWS or not (seen.std() > 0 and turned.std() > 0):
            continue
        correlation, ratio = np.corrcoef(seen, turned)[0, 1], seen.std() / turned.std()
        if abs(correlation) > 0.9 and (correlation < 0 or not 0.2 < ratio < 5):
            raise InputError(
                f"{log.source}: {labels[angle]} changes {math.copysign(ratio, correlation):.2g} times as fast as "
                f"{labels[gyro]} says. Check their units and signs, and the time's unit."
            )
