"""Tables of results as CSV and HDF5."""

import csv
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from intervalq.cli.report.tables import Table, all_tables
from intervalq.controllers.database import Database, hdf5
from intervalq.models.errors import InputError
from intervalq.models.files.plain import plain
from intervalq.models.files.writes import replacing, writing

if TYPE_CHECKING:
    from intervalq.simulation.campaign.statistics import Campaign
    from intervalq.simulation.flight import Flight

FORMAT = "intervalq results"


def export(
    path: str | os.PathLike[str],
    database: Database,
    flights: "Sequence[Flight]" = (),
    campaigns: "Sequence[Campaign]" = (),
) -> None:
    """Write the tables of flights, campaigns and the database.

    A `path` that ends in .h5 gets them all, and one that ends in .csv gets the first: a flight's frames, a campaign's
    runs or the controllers. Any other is a folder, which gets a CSV file for each.
    """
    path, tables = Path(path), all_tables(database, flights, campaigns)
    if path.suffix.lower() in (".h5", ".hdf5"):
        _write_hdf5(path, tables)
    elif path.suffix.lower() == ".csv":
        _write_csv(path, next(iter(tables.values())))
    else:
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            _write_csv(path / f"{name}.csv", table)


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
    if path.is_file() and not _is_export(path):
        raise InputError(f"{path}: this file is not an earlier export, so it is not overwritten. Give another name.")
    with replacing(path) as stream, hdf5.create(stream) as file:
        file.attrs["format"] = FORMAT
        for name, table in tables.items():
            group = file.create_group(name, track_order=True)
            for column, values in table.items():
                group[hdf5.link_name(column)] = _array(values)


def _is_export(path: Path) -> bool:
    try:
        with h5py.File(path, locking=False) as file:
            return bool(np.array_equal(file.attrs.get("format", ""), FORMAT))
    except OSError:
        return False


def _array(values: Any) -> np.ndarray:
    if any(isinstance(value, str) for value in values):
        return hdf5.text(np.array([str("" if value is None else value).encode() for value in values]))
    return np.array([np.nan if value is None else value for value in values])
