"""Read a recorded flight: from CSV files, or from PX4's or ArduPilot's own log. It is checked before use."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from intervalq.identification.logs import ardupilot, cleaning, px4
from intervalq.identification.logs.assembly import NEEDED, assemble, with_derived
from intervalq.identification.logs.column_map import ColumnMap, Wishes, read_map
from intervalq.identification.logs.kinematics import checked
from intervalq.identification.logs.names import QUANTITIES, Vocabulary
from intervalq.identification.logs.record import MIN_ROWS, Log, Signal, sampled
from intervalq.identification.logs.text_files import read_text
from intervalq.identification.logs.topics import read_topics
from intervalq.identification.measurement import Measurement
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.failures import SENSORS
from intervalq.models.files.csv_input import check_size
from intervalq.models.fleet.schema import Noises

__all__ = ["MIN_ROWS", "ColumnMap", "Log", "LogFiles", "log_columns", "read_log", "sampled"]

LogFiles = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def read_log(log: LogFiles, airframe: Airframe, columns: ColumnMap = None) -> Log:
    """Read one flight of this aircraft.

    `log` is a file, several CSV files on one clock, or their folder. `columns` is a column map: a TOML file, or its
    entries as a dictionary.
    """
    given = [Path(log)] if isinstance(log, str | os.PathLike) else list(map(Path, log))
    vocabulary = Vocabulary(airframe)
    wishes = read_map(columns, vocabulary)
    signals, notes = _read(given, vocabulary, wishes)
    notes += _drop_placeholders(signals, vocabulary)
    signals, coarse = with_derived(signals, airframe), []
    for name, noise in zip(SENSORS, Noises().values(), strict=True):
        if name in signals:
            signals[name], note, stepped = cleaning.without_repeats(signals[name], noise)
            notes += [note] if note else []
            coarse += [name] if stepped else []
    record = assemble(", ".join(map(str, given)), signals, wishes.held, airframe)
    return checked(cleaning.airborne(replace(record, coarse=tuple(coarse), notes=tuple(notes)), airframe), airframe)


def log_columns(time: Floats, measurements: Floats, commands: Floats, effectors: tuple[str, ...]) -> dict[str, Floats]:
    """A simulated flight as the columns of a log."""
    names = [f"{name}_{next(iter(QUANTITIES[name].units))}" for name in ("time", *Measurement._fields)]
    names += [f"{name}_command" + ("" if name.startswith("engine") else "_rad") for name in effectors]
    return dict(zip(names, np.column_stack([time, measurements, commands]).T, strict=True))


def _read(given: list[Path], vocabulary: Vocabulary, wishes: Wishes) -> tuple[dict[str, Signal], list[str]]:
    paths = [file for path in given for file in (sorted(path.glob("*.[cC][sS][vV]")) if path.is_dir() else [path])]
    if not paths:
        raise InputError(f"{', '.join(map(str, given)) or 'The log'}: it has no CSV file. Name the log's files.")
    for path in paths:
        check_size(path)
        suffix = path.suffix.lower()
        if suffix in (".ulg", ".ulog", ".bin") or (suffix == ".log" and ardupilot.is_text_log(path)):
            if len(paths) > 1:
                raise InputError(f"{path}: an autopilot's log is a whole flight. Give it alone.")
            return read_topics(paths, px4.ULOG if suffix.startswith(".ul") else ardupilot.DATAFLASH, vocabulary, wishes)
    if sum(px4.exported_topic(path) is not None for path in paths) > 1:
        return read_topics(paths, px4.ULOG_EXPORT, vocabulary, wishes)
    return read_text(paths, vocabulary, wishes)


def _drop_placeholders(signals: dict[str, Signal], vocabulary: Vocabulary) -> Iterator[str]:
    """Blank the placeholders in `signals`, remove the ones that have nothing else, and say what was done."""
    dropped: dict[str, Floats] = {}
    for name, signal in signals.items():
        signals[name], dropped[name] = cleaning.without_impossible(signal, name, vocabulary.quantities[name].largest)
        # An effector may jump and come back.
        if name in (*SENSORS, "an", "calibrated_airspeed"):
            signals[name], times = cleaning.without_dropouts(signals[name])
            dropped[name] = np.append(dropped[name], times)
    # A recorder that loses a frame writes zeros in every column, and a surface's zeros look like readings.
    suspect = np.concatenate([np.empty(0), *dropped.values()])
    for name in list(signals):
        signal, times = cleaning.without_zeros(signals[name], suspect)
        signals[name], readings = signal, signal.values[np.isfinite(signal.values)]
        if len(times := np.append(dropped[name], times)):
            yield f"The column {signal.label} has {len(times)} placeholders from {times.min():.1f} s on: left out."
        if len(readings) < 2:
            del signals[name]
        elif name in SENSORS and name not in NEEDED and not readings.any():
            yield f"The column {signals.pop(name).label} has only zeros, so it is not used."
