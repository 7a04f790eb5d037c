"""One worker against two on the 747 fleet: `python benchmarks/batch_workers.py [OPTIONS OF synthesize]`.

The times are those of the whole command. With `--experiments N`, the two databases must also be the same.
"""

import sys
import tempfile
from pathlib import Path

from _common import INTERVALQ, measure, table, warm_cache

from intervalq.controllers.database import Database

warm_cache()
seconds, checksums = [], []
with tempfile.TemporaryDirectory() as folder:
    for workers in 1, 2:
        path = Path(folder, f"{workers}.h5")
        options = (*sys.argv[1:], "--workers", workers)
        seconds.append(measure(*INTERVALQ, "synthesize", "b747", "-o", path, *options).seconds)
        with Database.open(path) as database:
            checksums.append({name: entry.checksum for name, entry in database.controllers.entries.items()})
table(
    ["settings", "1 worker (s)", "2 workers (s)", "speed-up (target 1.8)"],
    [(" ".join(sys.argv[1:]) or "default", *seconds, seconds[0] / seconds[1])],
)
if "--experiments" in sys.argv and checksums[0] != checksums[1]:
    sys.exit("The two databases differ.")
