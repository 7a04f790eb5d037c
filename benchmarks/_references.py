"""The linear reference problems, which are not part of the project: NAME.toml, and NAME.csv with optimal values."""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from intervalq.models.arrays import Floats
from intervalq.models.problem import LinearProblem
from intervalq.models.problem_file import read_problem


@dataclass(frozen=True)
class Reference:
    """A problem, with states drawn uniformly and their optimal values, which are minus infinity where unviable."""

    path: Path
    problem: LinearProblem
    states: Floats
    values: Floats


def options(description: str | None) -> argparse.Namespace:
    """The command line of a benchmark on the reference problems. Without them, the benchmark ends here."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--problems", type=Path, default=Path(__file__).parents[2] / "shared" / "problems")
    parser.add_argument("--seeds", type=int, default=1, help="report the median of so many")
    given = parser.parse_args()
    if not given.problems.is_dir():
        print(f"Skipped: there are no reference problems in {given.problems}. Name their folder with --problems.")
        sys.exit()
    return given


def reference(folder: Path, name: str) -> Reference:
    path, rows = folder / f"{name}.toml", np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
    return Reference(path, read_problem(path), rows[:, :-1], rows[:, -1])
