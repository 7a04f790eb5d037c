"""How a batch's time and the client's memory grow with the number of scenarios."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from _common import measure, table, warm_cache

from intervalq.models.problem import LinearProblem, Signals
from intervalq.synthesis.batch import synthesize


def problems(count: int) -> list[LinearProblem]:
    """Double integrators with a lagged force, each with another share of that force left."""
    states = Signals(("position", "speed", "force"), ("",) * 3, -np.ones(3), np.ones(3), np.ones(3))
    action = Signals(("command",), ("",), -np.ones(1), np.ones(1), np.ones(1))
    B = np.array([[0], [0], [0.3]])
    models = (np.array([[1, 0.2, 0], [0, 1, 0.2 * share], [0, 0, 0.7]]) for share in np.linspace(0.3, 1, count))
    return [LinearProblem(f"{i}", 0.2, 0.95, states, action, A, B, np.zeros(3)) for i, A in enumerate(models)]


if len(sys.argv) > 1:  # The measured process.
    synthesize(problems(int(sys.argv[1])), sys.argv[3], experiments=int(sys.argv[2]), workers=2, progress=False)
else:
    warm_cache()
    rows, start = [], None
    with tempfile.TemporaryDirectory() as folder:
        for count, experiments in (2, 10), (100, 10), (1000, 10):
            path = Path(folder, f"{count}-{experiments}.h5")
            cost = measure(sys.executable, __file__, count, experiments, path)
            if start is None:
                start = cost
                continue
            each = 1e3 * (cost.seconds - start.seconds) / (count - 2)
            client = 1e3 * (cost.cpu_seconds - start.cpu_seconds) / (count - 2)
            sizes = round(path.stat().st_size / 1e6), round(cost.megabytes)
            rows.append((count, experiments, cost.seconds, 1e3 * cost.seconds / count, each, client, *sizes))
    times = ["total (s)", "each (ms)", "each, without start-up (ms)", "client and scheduler CPU, each (ms)"]
    table(["scenarios", "experiments", *times, "file (MB)", "client (MB)"], rows)
