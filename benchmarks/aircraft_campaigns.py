"""Campaigns on plants other than our own table: the unstable F-16's nonlinear function, and JSBSim's B747.

The oracle flies only the runs that switching loses. The seeds were not used for tuning.
"""

import sys
import tempfile
from pathlib import Path

from _common import table

from intervalq.simulation.campaign import campaign, replay_run
from intervalq.synthesis.batch import synthesize

SEED = 9
CAMPAIGNS = {"f16": 200, "jsbsim": 120}


def row(name: str, folder: Path) -> list[object]:
    database = synthesize(name, folder / f"{name}.h5", seconds=0.5, progress=False)
    result = campaign(database, CAMPAIGNS[name], seed=SEED, variants=["switching"], plant=name)
    lost = [run.seed for run in result.runs if run.scores["switching"].loss]
    survivable = sum(not replay_run(database, seed, variants=["oracle"], plant=name)[0].lost for seed in lost)
    s = result.summary()
    right = f"{100 * s['right_share']:.1f} %"
    return [s["plant"], len(database.failures), s["runs"], len(lost), survivable, right, s["median_seconds_to_select"]]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row(name, Path(scratch)) for name in sys.argv[1:] or CAMPAIGNS]
    table(
        ["plant", "stored models", "runs", "lost", "of which the oracle survives", "right", "median s to select"], rows
    )
