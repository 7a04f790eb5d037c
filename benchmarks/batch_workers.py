"""One worker against two on the 747 fleet: `python benchmarks/batch_workers.py [EXPERIMENTS]`.

The budget is in experiments, so that both runs do the same work. The times are those of the whole command.
"""

import sys
import tempfile
from pathlib import Path

from _common import INTERVALQ, measure, table, warm_cache

from intervalq.controllers.database import Database

experiments = int(sys.argv[1]) if len(sys.argv) > 1 else 300
warm_cache()
seconds, checksums = [], []
with tempfile.TemporaryDirectory() as folder:
    for workers in 1, 2:
        path = Path(folder, f"{workers}.h5")
        options = ("--experiments", experiments, "--workers", workers)
        seconds.append(measure(*INTERVALQ, "synthesize", "b747", "-o", path, *options).seconds)
        with Database.open(path) as database:
            checksums.append({name: entry.checksum for name, entry in database.controllers.entries.items()})
table(
    ["experiments", "1 worker (s)", "2 workers (s)", "speed-up (target 1.8)", "same arrays"],
    [(experiments, *seconds, seconds[0] / seconds[1], checksums[0] == checksums[1])],
)
