"""Tables of results as CSV and HDF5."""

import codecs
import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from intervalq.cli.report.tables import TABLES, Table, all_tables, table_names
from intervalq.controllers.database import Database, hdf5
from intervalq.models.files.plain import plain
from intervalq.models.files.writes import check_output, first_bytes, replacing, writing

if TYPE_CHECKING:
    from intervalq.simulation.campaign.statistics import Campaign
    from intervalq.simulation.flight import Flight

FORMAT = "intervalq results"
MAX_HEADER_BYTES = 100_000


def export(
    path: str | os.PathLike[str],
    database: Database,
    flights: "Sequence[Flight]" = (),
    campaigns: "Sequence[Campaign]" = (),
) -> None:
    """Write the tables of flights, campaigns and the database.

    A `path` that ends in .h5 gets them all, and one that ends in .csv gets the first: a flight's frames, a campaign's
    runs or the controllers. Any other is a folder, which gets a CSV file for each, and loses the other tables of an
    earlier export. No file is overwritten or removed unless it is an earlier export.
    """
    path = Path(path)
    check_export(path, len(flights), len(campaigns))
    tables = all_tables(database, flights, campaigns)
    if is_folder(path):
        _write_folder(path, tables)
    elif path.suffix.lower() == ".csv":
        _write_csv(path, next(iter(tables.values())))
    else:
        _write_hdf5(path, tables)


def is_folder(path: Path) -> bool:
    """Whether an export to `path` is a folder of CSV files."""
    return path.suffix.lower() not in (".csv", ".h5", ".hdf5")


def check_export(path: Path, flights: int, campaigns: int) -> None:
    """Raise InputError unless so many flights and campaigns can be exported to `path`."""
    if is_folder(path):
        for name in table_names(flights, campaigns):
            check_output(path / f"{name}.csv", "export", _is_csv_export, makes_folder=True)
    else:
        check_output(path, "export", _is_csv_export if path.suffix.lower() == ".csv" else _is_hdf5_export)


def _write_folder(folder: Path, tables: Mapping[str, Table]) -> None:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            _write_csv(folder / f"{name}.csv", table)
        for file in folder.glob("*.csv"):
            is_table = re.sub(r"-\d+", "-{}", file.stem) in TABLES
            if is_table and file.stem not in tables and file.is_file() and _is_csv_export(file):
                file.unlink()


def _is_csv_export(path: Path) -> bool:
    """CSV has no place for a mark, so an export is known by its byte-order mark and by columns that only we write."""
    header = first_bytes(path, MAX_HEADER_BYTES).partition(b"\r\n")[0]
    columns = set(header.decode("utf-8-sig", "replace").split(","))
    return header.startswith(codecs.BOM_UTF8) and any(marks <= columns for marks in TABLES.values())


def _write_csv(path: Path, table: Table) -> None:
    """Write one table, with an empty cell for a missing number."""
    text = io.StringIO()
    rows = zip(*plain(list(table.values())), strict=True)
    csv.writer(text).writerows([_inert(value) for value in row] for row in (table, *rows))
    with replacing(path) as stream:
        stream.write(text.getvalue().encode("utf-8-sig", "backslashreplace"))  # Excel needs the BOM to read UTF-8.


def _inert(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe precedes it."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def _write_hdf5(path: Path, tables: Mapping[str, Table]) -> None:
    """Write each table as a group with a dataset for each column, and NaN for a missing number."""
    with replacing(path) as stream, hdf5.create(stream) as file:
        file.attrs["format"] = FORMAT
        for name, table in tables.items():
            group = file.create_group(name, track_order=True)
            for column, values in table.items():
                group[hdf5.link_name(column)] = _array(values)


def _is_hdf5_export(path: Path) -> bool:
    try:
        with h5py.File(path, locking=False) as file:
            return bool(np.array_equal(file.attrs.get("format", ""), FORMAT))
    except OSError:
        return False


def _array(values: Any) -> np.ndarray:
    if any(isinstance(value, str) for value in values):
        return hdf5.text(np.array([str("" if value is None else value).encode() for value in values]))
    return np.array([np.nan if value is None else value for value in values])
