"""The nonlinear and black-box learners against their targets, on one core. Each row runs in a fresh process.

Widths are shares of the range of the optimal Q (blocks, sweeps) or value (cells). Give a folder of reference values,
as NAME.csv, to count those that lie outside their bounds.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from _common import table

from intervalq.models.design.banks import design
from intervalq.models.fleet import read_fleet
from intervalq.models.nonlinear.examples import EXAMPLES
from intervalq.synthesis.learners.learn import learn

CASES = [
    ("cart", "blocks", {"updates": 10_000}, 4.86, "0.1 s"),
    ("cart", "blocks", {"updates": 1_000_000}, 4.86, "20 s, 500 MB"),
    ("cart", "sweeps", {"seconds": 3}, 4.86, "5 %"),
    ("cart", "cells", {"seconds": 10}, 4.55, "0.5 %, 1 GB"),
    ("pendulum", "cells", {"seconds": 30}, 136, "1 %, 1 GB"),
    ("stall_pitch", "cells", {"seconds": 30}, 14.7, "3 %, 1 GB"),
]
REFERENCES = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[2] / "shared" / "problems")


def certificate(name, controller):
    start = time.process_time()
    holds = not controller.verify()
    seconds, summary = time.process_time() - start, controller.summary()
    return name, len(controller.policy), f"{summary['coverage']:.1%}", summary["table_bytes"] / 1e6, seconds, holds


def run(case):
    name, method, budget, span, target = case
    result = learn(EXAMPLES[name](), method, **budget)
    megabytes, outside = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 // 10**6, "-"
    if (path := REFERENCES / f"{name}.csv").exists():
        rows = np.loadtxt(path, delimiter=",", skiprows=1)
        lower, upper = result.controller.action_values(rows[:, :-3], rows[:, -3:-2])
        answers = result.controller.query(rows[:, :-3])
        outside = np.sum(([lower, answers.lower] > rows[:, -2:].T) | ([upper, answers.upper] < rows[:, -2:].T))
    widths = (f"{width / span:.2%}" for width in (result.mean_width, result.max_width))
    row = name, method, result.updates, f"{result.seconds:.3g}", megabytes, *widths, outside, target
    return row, certificate(name, result.controller) if method == "cells" else None


def stall_rows():
    from dataclasses import replace

    fleet = read_fleet("b747")
    approach = fleet.conditions[0]
    listed = tuple(failure for failure in approach.failures if failure.name in approach.stall_recovery)
    for name, problem in design(replace(fleet, conditions=(replace(approach, failures=listed),)))[1].items():
        if name.endswith("/stall"):
            result = learn(problem)
            yield certificate(f"{name} (learned in {result.seconds:.1f} s)", result.controller)


if __name__ == "__main__":
    for name, method, *_ in CASES[1:4] + CASES[5:]:  # Fill numba's cache, so that no peak includes the compiler.
        command = sys.executable, "-m", "intervalq.cli.main", "learn", name, "--method", method, "--updates", "100"
        subprocess.run(command, check=True, capture_output=True)
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows, certificates = zip(*pool.map(run, CASES), strict=True)
    table(["Problem", "Method", "Updates", "CPU s", "Peak MB", "Mean width", "Max width", "Outside", "Target"], rows)
    table(["Certificate", "Cells", "Safe set", "MB", "Check s", "Holds"], [*filter(None, certificates), *stall_rows()])
