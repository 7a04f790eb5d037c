"""How quickly the commands answer on the full 747 database: `python benchmarks/commands.py [DB]`."""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from _common import INTERVALQ, full_database, measure, table

from intervalq.controllers.database import Database

path = Path(sys.argv[1]) if len(sys.argv) > 1 else full_database()
database = Database.open(path)
name = next(name for name in database.controllers if name.endswith("healthy/lateral"))
states = database.controllers[name].problem.states

with tempfile.TemporaryDirectory() as folder:

    def query(count: int) -> tuple[object, ...]:
        file = Path(folder, f"{count}.csv")
        rows = np.random.default_rng(0).uniform(states.low / 4, states.high / 4, (count, len(states.names)))
        np.savetxt(file, rows, delimiter=",", header=",".join(states.names), comments="")
        return "query", path, "--controller", name, "--states", file, "--json"

    quick = {
        "--help": (0.3, ("--help",)),
        "inspect": (2, ("inspect", path)),
        "select": (2, ("select", path, "--estimate", "rudder=0.5")),
        "query, 10 states": (2, query(10)),
    }
    rows = []
    for label, (target, arguments) in quick.items():
        costs = [measure(*INTERVALQ, *arguments) for _ in range(4)][1:]  # The first run fills the caches.
        rows.append((label, statistics.median(cost.seconds for cost in costs), target, round(costs[0].megabytes)))
    for count in 10_000, 100_000:
        cost = measure(*INTERVALQ, *query(count))
        rows.append((f"query, {count:,} states", cost.seconds, "", round(cost.megabytes)))
size = f"{len(database.controllers)} controllers, {path.stat().st_size / 1e6:.0f} MB"
table([f"command ({size})", "seconds", "target", "peak MB"], rows)
