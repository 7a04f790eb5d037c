"""Logs for the tests of reading, checking and identifying."""

import lzma
import runpy
from pathlib import Path

import numpy as np
import pytest

from intervalq.models.aircraft import read_aircraft

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def fly():
    """The benchmarks' simulated test flight."""
    return runpy.run_path(str(HERE.parents[1] / "benchmarks" / "_logs.py"))["fly"]


@pytest.fixture(scope="session")
def uav():
    """The aircraft file that the simulated cases start from. They were flown with about half its control power."""
    return read_aircraft(HERE / "cases" / "uav.toml")["cruise"]


@pytest.fixture
def case(tmp_path):
    """`case(name)` is the path of one of the small logs in `cases`."""

    def unpacked(name):
        if not (packed := HERE / "cases" / f"{name}.xz").exists():
            return HERE / "cases" / name
        (tmp_path / name).write_bytes(lzma.decompress(packed.read_bytes()))
        return tmp_path / name

    return unpacked


@pytest.fixture
def saved(tmp_path):
    """`saved(columns)` is the path of a CSV file with these columns."""

    def save(columns):
        path = tmp_path / "saved.csv"
        np.savetxt(path, np.column_stack(list(columns.values())), "%.8g", ",", header=",".join(columns), comments="")
        return path

    return save
