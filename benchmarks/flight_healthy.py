"""Healthy hours over the whole schedule, with a mass, a latency and a noise that the autopilot is not told."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from _common import flight_options, full_database, interval, listing, table

from intervalq.controllers.database import Database
from intervalq.models.design.bank import Bank
from intervalq.models.design.schedule import LOW
from intervalq.simulation.campaign import campaign
from intervalq.simulation.campaign.plan import Plan
from intervalq.simulation.trial import Trial, landing

MOST_NOISE = 1.5
RUNS_AN_HOUR = 3.4  # A run lasts a little more than this would have it.


@dataclass(frozen=True)
class Journeys(Plan):
    """From anywhere in the schedule, half of the flights go down to the runway, through the flaps' detents.

    The rest climb or descend to any height of the points that have their flaps, and half of those keep turning.
    """

    failures: tuple[str, ...] = ("healthy",)
    seconds: float = 1500.0
    missed: float = 0.0

    def trial(self, banks: Mapping[str, Bank], seed: int) -> Trial:
        trial = super().trial(banks, seed)
        bank, random = banks[trial.condition], trial.random("journey")
        trial = replace(trial, noise=random.uniform(1, MOST_NOISE), missed=self.missed)
        if random.uniform() < 0.5:
            return landing(trial, bank)
        alike = (each.airframe for each in banks.values() if each.airframe.flap_angle == bank.airframe.flap_angle)
        return replace(trial, altitude=random.uniform(LOW / 2, max(airframe.altitude for airframe in alike)))


CAMPAIGNS = {"usual": (100, Journeys()), "late": (10, Journeys(latency=0.4)), "missed": (10, Journeys(missed=0.1))}

if __name__ == "__main__":
    options = flight_options(__doc__, CAMPAIGNS, seed=411)
    database = Database.open(options.database or full_database())
    for name in options.only:
        hours, plan = CAMPAIGNS[name]
        runs = math.ceil(options.scale * hours * RUNS_AN_HOUR)
        result = campaign(database, runs, seed=options.seed, plan=plan, variants=["switching"], workers=options.workers)
        scores = {run.seed: run.scores["switching"] for run in result.runs}
        flown, figures = sum(s.healthy_seconds for s in scores.values()) / 3600, result.statistics("switching")
        rates = [interval(figures[f"false_{what}_per_hour"]) for what in ("switches", "inversions", "designs")]
        headers = ["", "Runs", "Hours", "Lost", "False switches an hour", "Inversions", "Designs"]
        table(headers, [[name, runs, flown, len(result.losses()), *rates]])
        listing(
            [
                {"seed": seed, "loss": s.loss, "switches": s.switches}
                for seed, s in scores.items()
                if s.loss or s.switches
            ]
        )
