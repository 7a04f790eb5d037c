"""Flights to the runway: healthy, from a library failure, El Al, and with thrust alone.

The argument scales the number of runs. The seeds were not used for tuning.
"""

import sys
from collections import Counter

from _common import full_database, table

from intervalq.controllers.database import Database
from intervalq.simulation.campaign import campaign
from intervalq.simulation.campaign.plan import Plan
from intervalq.simulation.trial import DESIGN_GUSTS

CALM = {"gust_sigmas": (DESIGN_GUSTS,), "headwind": 0.0, "crosswind": 0.0}
CAMPAIGNS = {
    "library": (1000, Plan(land=True)),
    "healthy": (2000, Plan(failures=("healthy",), land=True)),
    "el-al-1862": (100, Plan(failures=("el-al-1862",), land=True)),
    "thrust-only": (200, Plan(failures=("thrust-only",), land=True, **CALM)),
}

if __name__ == "__main__":
    database, scale = Database.open(full_database()), float(sys.argv[1]) if sys.argv[1:] else 1.0
    for name, (runs, plan) in CAMPAIGNS.items():
        result = campaign(database, max(1, round(scale * runs)), seed=106, plan=plan, variants=["switching"])
        misses = result.missed_landings()
        lost = sum(bool(run.scores["switching"].loss) for run in result.runs)
        flown = len(result.runs)
        table(["", "Runs", "In the box", "Survivable"], [[name, flown, flown - len(misses), flown - lost]])
        causes = Counter((row["failure"].partition(":")[0], row["cause"], row["cannot_land"]) for row in misses)
        table(["Failure", "Cause", "Cannot land", "Runs"], [[*key, count] for key, count in causes.items()])
        sys.stdout.flush()
