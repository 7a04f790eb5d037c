"""JSBSim's B747 flies down its own schedule to the runway, with an outer engine out."""

import tempfile
from pathlib import Path

from _common import flight_options
from flight_landings import show_landings

from intervalq.controllers.database import Database
from intervalq.simulation.campaign import campaign
from intervalq.simulation.campaign.plan import Plan
from intervalq.synthesis.batch import synthesize

RUNS, ENGINES = 10, ("engine-1-out", "engine-4-out")

if __name__ == "__main__":
    options = flight_options(__doc__, ENGINES, seed=202)
    with tempfile.TemporaryDirectory() as scratch:
        if options.database:
            database = Database.open(options.database)
        else:
            database = synthesize("jsbsim", Path(scratch) / "jsbsim.h5", progress=False, workers=options.workers)
        plan, runs = Plan(("clean",), tuple(options.only), land=True), max(1, round(options.scale * RUNS))
        result = campaign(database, runs, seed=options.seed, plan=plan, plant="jsbsim", workers=options.workers)
    show_landings(result.runs[0].plant, result)
