"""Flights to the runway: from a library failure, healthy, El Al, and with thrust alone."""

from _common import flight_options, full_database, interval, listing, table

from intervalq.controllers.database import Database
from intervalq.simulation.campaign import campaign
from intervalq.simulation.campaign.plan import Plan
from intervalq.simulation.campaign.statistics import Campaign
from intervalq.simulation.trial import DESIGN_GUSTS

CALM = {"gust_sigmas": (DESIGN_GUSTS,), "headwind": 0.0, "crosswind": 0.0}
LOW = "climb", "3000ft-236kt", "flaps10-198kt", "flaps20-206kt", "approach", "flaps30-150kt"
CAMPAIGNS = {
    "library": (1000, Plan(land=True)),
    "healthy": (500, Plan(failures=("healthy",), land=True)),
    "healthy-low": (1500, Plan(conditions=LOW, failures=("healthy",), land=True)),
    "el-al-1862": (30, Plan(failures=("el-al-1862",), land=True)),
    "thrust-only": (50, Plan(failures=("thrust-only",), land=True, **CALM)),
}


def show_landings(name: str, result: Campaign) -> None:
    """The shares, which are of the runs that can hold a glide path, and then every run that missed the box."""
    figures, able = result.statistics("switching"), sum(not run.cannot_land for run in result.runs)
    shares = [interval(figures[key], 100) for key in ("in_the_box", "survivable_landing")]
    table(["", "Runs", "Can land", "In the box, %", "Survivable, %"], [[name, len(result.runs), able, *shares]])
    listing(result.missed_landings())


if __name__ == "__main__":
    options = flight_options(__doc__, CAMPAIGNS, seed=414)
    database = Database.open(options.database or full_database())
    for name in options.only:
        runs, plan = CAMPAIGNS[name]
        runs = max(1, round(options.scale * runs))
        show_landings(name, campaign(database, runs, seed=options.seed, plan=plan, workers=options.workers))
