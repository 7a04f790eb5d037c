"""Whether the scheme works: failures, and the healthy hours of another selector."""

from collections import Counter

from _common import flight_options, full_database, interval, table

from intervalq.controllers.database import Database
from intervalq.simulation.campaign import campaign
from intervalq.simulation.campaign.plan import Plan


def fly(runs, **settings):
    runs = max(1, round(options.scale * runs))
    return campaign(database, runs, seed=options.seed, workers=options.workers, **settings)


def show(result, keys):
    found = [result.statistics(variant) for variant in result.variants]
    rows = [[key.replace("_", " "), *(interval(figures[key]) for figures in found)] for key in keys]
    table([f"{len(result.runs):,} runs", *result.variants], rows)


def failures():
    result = fly(1100)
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


def rival():
    result = fly(24, plan=Plan(failures=("healthy",), seconds=3600), variants=["mmae"])
    show(result, ["false_switches_per_hour", "runs_with_a_false_switch"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (failures, rival)}
    options = flight_options(__doc__, parts, seed=203)
    database = Database.open(options.database or full_database())
    for name in options.only:
        parts[name]()
