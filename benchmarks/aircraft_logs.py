"""`identify` and `replay` on simulated logs of a usual length and of ten times that, and `identify` on real ones."""

import csv
import tempfile
from pathlib import Path

from _common import INTERVALQ, measure, table

from intervalq.cli.report import export
from intervalq.identification.identify import identify
from intervalq.simulation.loop import simulate
from intervalq.synthesis.batch import synthesize

RECORDINGS = Path(__file__).parents[2] / "shared" / "data" / "flight" / "citation"


def lengths(folder: Path) -> None:
    database, rows = synthesize("citation", folder / "citation.h5", experiments=20, workers=1, progress=False), []
    for seconds in 5, 100, 1000:
        log = folder / f"{seconds}.csv"
        export(log, database, [simulate(database, at=0, seconds=seconds)], [])
        commands = ("identify", log, "--aircraft", "citation"), ("replay", database.path, log)
        costs = [measure(*INTERVALQ, *command) for command in commands]
        rows.append([10 * seconds + 1, *(x for cost in costs for x in (cost.cpu_seconds, cost.megabytes))])
    # The shortest log only fills the compile cache.
    table(["rows", "identify, CPU s", "MB", "replay, CPU s", "MB"], rows[1:])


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
            found = identify(aircraft="citation", **log(f"{mode['flight']}_dutch_roll.csv"))
            fit = found.predict(**log(f"{mode['flight']}_dutch_roll_yaw_damper.csv"))
            root, real, imaginary = found.modes["dutch_roll"], mode["fitted_real_per_s"], mode["fitted_imag_radps"]
            errors = (f"{100 * (x / float(y) - 1):+.1f} %" for x, y in ((root.imag, imaginary), (root.real, real)))
            rows.append([mode["flight"], *errors, fit.identified["all"], fit.start["all"]])
    table(["flight", "Dutch roll's frequency", "its decay", "unfitted manoeuvre, RMS deg/s", "course values"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lengths(Path(scratch))
    if RECORDINGS.exists():
        recordings()
