"""How honest `identify`'s deviations are on simulated logs, its speed and that of `replay`, and both on real logs.

With a folder as its argument, it also times the `intervalq` package that is in that folder, side by side.
"""

import csv
import itertools
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from _common import INTERVALQ, measure, table
from _logs import fly

import intervalq
from intervalq.identification.identify.unknowns import Group, Unknowns
from intervalq.identification.logs import log_columns
from intervalq.models.airframe import Airframe
from intervalq.models.files.builtin import builtin

RECORDINGS = Path(__file__).parents[2] / "shared" / "data" / "flight" / "citation"
LOGS = 100
WRONG_BY = 0.3  # The starting derivatives are off by up to this share.
GUSTS = {"calm": 0.0, "light": 0.94, "moderate": 2.29}
INPUTS = {"0.5 deg": 0.5, "3 deg": 3.0}
LACKING = ((), ("alpha", "beta"), ("alpha", "beta", "ax", "ay", "az", "climb", "altitude", "engine"))
TIMED = """
import sys, time
from intervalq.identification.identify import identify
for log in sys.argv[1:]:
    start = time.process_time()
    identify(log, "citation")
    print(time.process_time() - start)
"""


def save(path: Path, airframe: Airframe, flight, lacking: tuple[str, ...] = ()) -> Path:
    columns = log_columns(flight.time, flight.measurements, flight.commands, airframe.effector_names)
    kept = {name: column for name, column in columns.items() if not name.startswith(lacking)}
    np.savetxt(path, np.column_stack(list(kept.values())), "%.8g", ",", header=",".join(kept), comments="")
    return path


def honesty(folder: Path) -> None:
    """Each log has 500 rows. A derivative is "learnt" if the log has at least halved its deviation."""
    aircraft = [
        (intervalq.read_aircraft("citation")["flown"], 0.1),
        (intervalq.read_aircraft("b747")["approach"], 0.2),
        (intervalq.read_aircraft(builtin("templates")["aircraft"])["cruise"], 0.05),
    ]
    kinds, errors, gusty = (
        itertools.cycle(itertools.product(LACKING, aircraft, GUSTS, INPUTS)),
        defaultdict(list),
        defaultdict(list),
    )
    for seed, (lacking, (true, dt), air, inputs) in zip(range(LOGS), kinds, strict=False):
        flight = fly(true, seed, gusts=GUSTS[air], degrees=INPUTS[inputs], seconds=500 * dt, dt=dt)
        u = Unknowns(true)
        wrong = (
            u.of(Group.DERIVATIVE) * u.start * np.random.default_rng(seed).uniform(-WRONG_BY, WRONG_BY, len(u.names))
        )
        found = intervalq.identify(save(folder / "log.csv", true, flight, lacking), u.airframe_with(wrong))
        for kind in (air, inputs), ("all", ""):
            gusty[kind].append(any("gusts" in note for note in found.notes))
            for i in np.flatnonzero(u.of(Group.DERIVATIVE)):
                estimate = found.parameters[u.names[i]]
                errors[kind].append(
                    (abs(estimate.value - u.start[i]) / estimate.sigma, estimate.sigma < u.sigma[i] / 2)
                )
    rows = []
    for kind in [*itertools.product(GUSTS, INPUTS), ("all", "")]:
        z, learnt = np.transpose(errors[kind])
        shares = (f"{np.mean(part < 2):.1%}" for part in (z, z[learnt > 0]))
        rows.append([*kind, len(gusty[kind]), sum(gusty[kind]), *shares, float(np.sqrt(np.mean(z[learnt > 0] ** 2)))])
    table(
        ["air", "inputs", "logs", "gusts found", "within 2 sigma", "of the learnt ones", "their RMS, in sigmas"], rows
    )


def speed(folder: Path, other: str | None) -> None:
    true, lengths = intervalq.read_aircraft("citation")["flown"], (200, 1000, 10_000)
    flights = (fly(true, 0, gusts=GUSTS["light"], degrees=1.0, seconds=rows / 10, dt=0.1) for rows in lengths)
    logs = [save(folder / f"{len(flight.time)}.csv", true, flight) for flight in flights]
    times = []
    for environment in [os.environ, *([os.environ | {"PYTHONPATH": other}] if other else [])]:
        run = subprocess.run([sys.executable, "-c", TIMED, *logs], env=environment, capture_output=True, check=True)
        times.append(list(map(float, run.stdout.split())))
    database = intervalq.synthesize("citation", folder / "citation.h5", experiments=1, workers=1, progress=False)
    replays = [measure(*INTERVALQ, "replay", database.path, log).cpu_seconds for log in logs]
    headers = ["rows", "identify, CPU s", *(["the other's"] if other else []), "the command replay, CPU s"]
    # The shortest log only loads the kernels.
    table(headers, list(zip(lengths, *times, replays, strict=True))[1:])


def recordings() -> None:
    index = {row["file"]: row for row in csv.DictReader((RECORDINGS / "index.csv").read_text().splitlines())}

    def log(name: str) -> dict:
        return {
            "log": RECORDINGS / name,
            "mass": float(index[name]["mass_kg"]),
            "density": float(index[name]["rho_kgm3"]),
        }

    rows = []
    for mode in csv.DictReader((RECORDINGS / "measured_modes.csv").read_text().splitlines()):
        if mode["mode"] == "dutch_roll":
            found = intervalq.identify(aircraft="citation", **log(f"{mode['flight']}_dutch_roll.csv"))
            fit = found.predict(**log(f"{mode['flight']}_dutch_roll_yaw_damper.csv"))
            root, real, imaginary = found.modes["dutch_roll"], mode["fitted_real_per_s"], mode["fitted_imag_radps"]
            errors = (f"{100 * (x / float(y) - 1):+.1f} %" for x, y in ((root.imag, imaginary), (root.real, real)))
            rows.append([mode["flight"], *errors, fit.identified["all"], fit.start["all"]])
    table(["flight", "Dutch roll's frequency", "its decay", "unfitted manoeuvre, RMS deg/s", "course values"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        honesty(Path(scratch))
        speed(Path(scratch), sys.argv[1] if len(sys.argv) > 1 else None)
    if RECORDINGS.exists():
        recordings()
