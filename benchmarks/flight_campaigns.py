"""Whether the scheme works: failures, healthy hours, and failures that the bank lacks.

Name `failures`, `healthy`, `rival` or `unmodelled` to run only those parts.
"""

import sys
from collections import Counter

from _common import full_database, table

from intervalq.controllers.database import Database
from intervalq.simulation.campaign import campaign
from intervalq.simulation.campaign.plan import Plan
from intervalq.simulation.trial import DESIGN_GUSTS

database = Database.open(full_database())


def show(result, keys):
    found = [result.statistics(variant) for variant in result.variants]
    cells = [[f"{e.value:.3g} ({e.low:.3g} to {e.high:.3g})" for e in (f[key] for f in found)] for key in keys]
    rows = [[key.replace("_", " "), *row] for key, row in zip(keys, cells, strict=True)]
    table([f"{len(result.runs):,} runs", *result.variants], rows)


def failures():
    result = campaign(database, 1100, seed=105)
    show(result, list(result.statistics("switching")))
    lost = Counter(
        (
            row["condition"],
            row["failure"].partition(":")[0],
            bool(row["loss"]),
            bool(row["oracle_loss"]),
            row["evidence"].partition(":")[0],
        )
        for row in result.losses()
    )
    table(
        ["Condition", "Failure", "Lost", "Lost by the oracle", "Evidence", "Runs"],
        [[*k, n] for k, n in sorted(lost.items())],
    )

    families = {}
    for variant in "switching", "no-switching":
        for row in result.by_failure(variant):
            counts = families.setdefault(row["failure"], Counter())
            counts.update(
                {(variant, key): row[key] for key in ("runs", "lost", "right", "inversion_fired", "residual_fired")}
            )
    columns = [("switching", key) for key in ("runs", "lost", "right", "inversion_fired", "residual_fired")]
    columns += [("no-switching", key) for key in ("lost", "inversion_fired", "residual_fired")]
    headers = [
        "Failure",
        "Runs",
        "Lost",
        "Right",
        "Inversion",
        "Residual",
        "Lost, no switching",
        "Inversion",
        "Residual",
    ]
    table(headers, [[name, *(counts[column] for column in columns)] for name, counts in sorted(families.items())])


FALSE = ["false_switches_per_hour", "runs_with_a_false_switch", "false_inversions_per_hour", "warnings_per_run"]
HOURS = Plan(failures=("healthy",), seconds=3600)


def healthy():
    show(campaign(database, 100, seed=102, plan=HOURS, variants=["switching"]), FALSE)
    design = Plan(("approach",), ("healthy",), gust_sigmas=(DESIGN_GUSTS,), turning=(True,), seconds=600, spread=False)
    show(campaign(database, 30, seed=103, plan=design, variants=["switching"]), ["steps_certified"])


def rival():
    show(campaign(database, 24, seed=102, plan=HOURS, variants=["mmae"]), FALSE)


def unmodelled():
    result = campaign(database, 400, seed=104, plan=Plan(leave_out=True), variants=["switching", "no-switching"])
    show(result, ["lost", "limit_exceeded", "warned_before_exceeding", "runs_wrongly_certified"])


for part in failures, healthy, rival, unmodelled:
    if part.__name__ in sys.argv or len(sys.argv) == 1:
        part()
