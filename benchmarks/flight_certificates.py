"""How much of the 747's flight is certified, and whether the claimed risk is true there and on two other plants."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from _common import flight_options, full_database, interval, table

import intervalq
from intervalq.controllers.database.coverage import NO_TRIM
from intervalq.models.files.units import FOOT
from intervalq.simulation.campaign import Runner
from intervalq.simulation.campaign.calibration import calibration
from intervalq.simulation.campaign.plan import Plan
from intervalq.simulation.flight import STATUSES

ANY_AIR = 3.1 * FOOT, 7.5 * FOOT, "light", "moderate", "severe"


def fly(database, runs, **plan):
    runs, plan = max(1, round(options.scale * runs)), Plan(**plan)
    return intervalq.campaign(
        database, runs, seed=options.seed, plan=plan, variants=["switching"], workers=options.workers
    )


def show_calibration(name, *campaigns):
    found = calibration([run.scores["switching"] for result in campaigns for run in result.runs])
    totals = f"{found.certified_hours:.1f}", found.minutes, found.touched, f"{found.summed_risk:.2g}", found.holds
    table(["", "Certified hours", "Minutes", "Touched", "Summed risk", "Holds"], [[name, *totals]])
    rows = {}
    for tail in found.tails:
        text = f"{tail.observed / tail.claimed:.2f} ({round(tail.observed * tail.steps)})"
        rows.setdefault(tail.signal, [tail.signal, tail.steps]).append(text + ("" if tail.holds else " FAILS"))
    table(["Observed over claimed (count)", "Steps", "3 deviations", "4", "5"], rows.values())


def standings(database):
    counts = Counter(row["standing"] for row in database.summary()["scenarios"] if row["standing"] != NO_TRIM)
    table(["Scenarios that trim", *counts], [[counts.total(), *counts.values()]])


def shares(database):
    rows = []
    for sigma in 3.1, 7.5:
        result = fly(database, 500, gust_sigmas=(sigma * FOOT,), seconds=120)
        scores, figures = [run.scores["switching"] for run in result.runs], result.statistics("switching")
        pooled = sum(s.certified_steps for s in scores) / sum(s.steps for s in scores)
        figures = (interval(figures[key], 100) for key in ("steps_certified", "certified_on_a_wrong_model"))
        rows.append([f"{sigma} ft/s", len(scores), f"{100 * pooled:.1f}", *figures])
    table(["", "Runs", "All steps certified, %", "Mean of the runs, %", "Of those, on a wrong model, %"], rows)


def descents(database):
    plan = Plan(conditions=("cruise",), failures=("healthy",), gust_sigmas=("light",), land=True)
    runner, counts = Runner(database, plan, ("switching",)), Counter()
    for run in range(max(1, round(options.scale * 20))):
        (flight,) = runner.flights(options.seed * 1_000_000 + run)
        counts.update(flight.statuses[: np.argmax(flight.true("altitude") < 200 * FOOT)].tolist())
    rows = [[STATUSES[status].name, f"{100 * count / counts.total():.1f}"] for status, count in counts.most_common()]
    table(["From cruise to 200 ft", "% of the time"], rows)


def b747(database):
    show_calibration("b747", fly(database, 2600, gust_sigmas=ANY_AIR, seconds=600))


def other_plant(name, runs):
    def calibrate(_):
        with tempfile.TemporaryDirectory() as folder:
            database = intervalq.synthesize(name, Path(folder) / "db.h5", workers=options.workers, progress=False)
            show_calibration(name, fly(database, runs, gust_sigmas=ANY_AIR, seconds=300))

    return calibrate


GROUPS = {"standings": standings, "shares": shares, "descents": descents, "b747": b747}
GROUPS |= {"f16": other_plant("f16", 500), "jsbsim": other_plant("jsbsim", 500)}

if __name__ == "__main__":
    options = flight_options(__doc__, GROUPS, seed=210)
    b747_database = intervalq.Database.open(options.database or full_database())
    for group in options.only:
        GROUPS[group](b747_database)
