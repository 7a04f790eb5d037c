"""The exported C library beside the Python policy, over 100,000 steps, natively and under qemu."""

import argparse
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from intervalq.controllers.database import Database
from intervalq.controllers.export import export
from intervalq.controllers.export.machine_code import ARCHITECTURES
from intervalq.controllers.linear.controller import LinearController
from intervalq.controllers.policy import Policy
from intervalq.models.arrays import Floats
from intervalq.models.problem_file import linear_problem
from intervalq.synthesis.linear import train

STEPS = 100_000
RESET, RELEASE, SHIFT, BOUNDS = 1, 2, 4, 8
# Each record that it reads is the calls to make, a move and a state. It writes their results.
DRIVER = r"""
#include <stdio.h>
#include "iq.h"

static iq_policy policy;

int main(void) {
    struct { double calls, move[IQ_STATES], state[IQ_STATES]; } in;
    iq_init(&policy);
    while (fread(&in, sizeof in, 1, stdin)) {
        struct { double covered, share, lower, upper, action[IQ_ACTIONS]; } out = {0};
        int calls = in.calls;
        if (calls & 1) iq_reset(&policy);
        if (calls & 2) iq_release(&policy);
        if (calls & 4) out.share = iq_shift(&policy, in.move);
        if (calls & 8) out.lower = iq_lower(&policy, in.state), out.upper = iq_upper(&policy, in.state);
        out.covered = iq_step(&policy, in.state, out.action);
        fwrite(&out, sizeof out, 1, stdout);
    }
}
"""


class Tools(NamedTuple):
    """A compiler, and the start of the command that runs its programs, which is empty on their own processor."""

    compiler: str
    emulator: list[str]


def tools(architecture: str) -> Tools | None:
    """The tools for one of the libraries, if they are installed."""
    processor = architecture.partition("-")[0]
    found = (
        Tools("cc", [])
        if platform.machine() == processor
        else Tools(f"{processor}-linux-gnu-gcc", [f"qemu-{processor}"])
    )
    return (
        found
        if platform.system() == "Linux" and all(map(shutil.which, ["make", found.compiler, *found.emulator]))
        else None
    )


def fly(controller: LinearController, steps: int) -> tuple[Floats, Floats]:
    """What a policy was given and gave, in gusts, inside and outside its hull, with moves, releases and NaNs."""
    problem, policy, random = controller.problem, Policy(controller), np.random.default_rng(0)
    (low, high), given, got = controller.state_range, [], []
    gusts = np.hstack([problem.B[:, :0], *(source.E * source.bound for source in problem.disturbances)])
    pushes = random.uniform(-1.2, 1.2, (steps, gusts.shape[1])) @ gusts.T
    noises = random.uniform(-1, 1, (steps, len(low))) * problem.estimation_error
    moves = 0.05 * random.uniform(low, high, (steps, len(low)))
    calls = (random.random((steps, 3)) < [0.01, 0.1, 0.2]) @ [RELEASE, SHIFT, BOUNDS]
    noises[random.random(steps) < 0.001] = np.nan
    for k in range(steps):
        if k % 25 == 0:
            calls[k] |= RESET
            state = random.uniform(low, high) * random.uniform(0.2, 1.1)
            policy.reset()
        if calls[k] & RELEASE:
            policy.release()
        share = policy.shift(moves[k]) if calls[k] & SHIFT else 0.0
        state = state - share * moves[k]
        estimate = state + noises[k]
        bounds = policy.interval(estimate) if calls[k] & BOUNDS else (0.0, 0.0)
        action, covered = policy.step(estimate)
        given.append(estimate)
        got.append([covered, share, *bounds, *action])
        state = problem.A @ state + problem.B @ action + pushes[k]
    return np.column_stack([calls, moves, given]), np.array(got)


def replay(folder: Path, architecture: str, given: Floats) -> Floats:
    """What a library that was exported with the prefix `iq` gives for the same calls."""
    compiler, emulator = tools(architecture)
    (folder / "driver.c").write_text(DRIVER)
    sources = ["driver.c", "iq.c", "iq_data.c", f"libiq-{architecture}.a"]
    subprocess.run([compiler, "-static", *sources, "-lm", "-o", architecture], cwd=folder, check=True)
    run = subprocess.run([*emulator, folder / architecture], input=given.tobytes(), capture_output=True, check=True)
    return np.frombuffer(run.stdout).reshape(len(given), -1)


def pendulum() -> LinearController:
    """An unstable pendulum in wind, with a rate-limited actuator, a limit on an output, and none on its speed."""
    problem = linear_problem(
        ([[0, 1, 0], [0.5, -0.2, 2], [0, 0, 0]], [[0], [0], [1]]),
        dt=0.2,
        discount=0.97,
        states={
            "angle": {"min": -0.5, "max": 0.7, "weight": 4, "estimation_error": 0.005},
            "speed": {"weight": 1, "estimation_error": 0.01},
            "torque": {"min": -0.4, "max": 0.5, "weight": 0.5},
        },
        actions={"rate": {"min": -1.2, "max": 1, "weight": 0.1}},
        outputs={"load": {"C": [0, 0.5, 1], "D": [0.4], "min": -0.6}},
        disturbance={"E": [[0], [1], [0]], "bound": [0.07]},
    )
    return train(problem, experiments=300)


def main() -> None:
    from _common import table  # The tests load this file from another folder.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stored", nargs=2, metavar=("DB", "NAME"), help="a controller to use in place of a pendulum")
    stored = parser.parse_args().stored
    controller = Database.open(stored[0]).controllers[stored[1]] if stored else pendulum()
    (given, expected), rows = fly(controller, STEPS), []
    with tempfile.TemporaryDirectory() as folder:
        export(controller, folder, prefix="iq")
        for architecture in filter(tools, ARCHITECTURES):
            got = replay(Path(folder), architecture, given)
            flags, gap = (got[:, 0] != expected[:, 0]).sum(), abs(got[:, 4:] - expected[:, 4:]).max(axis=1)
            rows.append([architecture, flags, (gap > 0).sum(), (gap > 1e-9).sum(), f"{gap.max():.2g}"])
    covered = expected[:, 0]
    print(
        f"{STEPS:,} steps, with {(np.diff(covered) > 0).sum():,} entries and {(covered == 0).sum():,} best efforts.\n"
    )
    table(["Library", "Flags that differ", "Actions that differ", "By over 1e-9", "Largest difference"], rows)


if __name__ == "__main__":
    main()
