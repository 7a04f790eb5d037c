"""Our controllers against the rivals: in health, with the full bank, and in the three harder campaigns."""

from dataclasses import replace

from _common import flight_options, full_database, interval, listing, table

from intervalq.controllers.database import Database
from intervalq.simulation.campaign import Runner, campaign
from intervalq.simulation.campaign.plan import UPSET_SECONDS, Plan
from intervalq.simulation.campaign.statistics import Campaign

VARIANTS = "switching", "lqr-bank", "indi"
CAMPAIGNS = {
    "healthy": (60, Plan(failures=("healthy",))),
    "default": (1000, Plan()),
    "leave-out": (1000, Plan(leave_out=True)),
    "second-failure": (1000, Plan(second_failure=True)),
    "upset": (1000, Plan(upset=True)),
}
FIGURES = "bank_error_deg", "path_error_deg", "right", "median_seconds_to_select", "certified_again"


def with_oracle(database: Database, result: Campaign) -> Campaign:
    """The oracle can make a loss avoidable only where every variant lost, so it flies only those runs."""
    oracle = Runner(database, result.plan, ("oracle",))
    runs = (
        replace(run, scores=run.scores | oracle.run(run.seed).scores)
        if all(s.loss for s in run.scores.values())
        else run
        for run in result.runs
    )
    return replace(result, runs=tuple(runs))


def row(result: Campaign, variant: str) -> list[object]:
    scores, figures = [run.scores[variant] for run in result.runs], result.statistics(variant)
    times = [score.seconds_to_exceed for score in scores if score.seconds_to_exceed is not None]
    lost, avoidably = sum(bool(s.loss) for s in scores), sum(run.lost_avoidably(variant) for run in result.runs)
    early = sum(time <= UPSET_SECONDS + 1e-6 for time in times)
    return [variant, lost, avoidably, len(times), early, *(interval(figures[key]) for key in FIGURES)]


if __name__ == "__main__":
    options = flight_options(__doc__, CAMPAIGNS, seed=413)
    database = Database.open(options.database or full_database())
    for name in options.only:
        runs, plan = CAMPAIGNS[name]
        runs = max(1, round(options.scale * runs))
        flown = campaign(database, runs, seed=options.seed, plan=plan, variants=VARIANTS, workers=options.workers)
        result = with_oracle(database, flown)
        headers = [
            f"{name}, {runs:,} runs",
            "Lost",
            "Avoidably",
            "Past a limit",
            "Of those, in the first 4 s",
            *FIGURES,
        ]
        table(headers, [row(result, variant) for variant in VARIANTS])
        ours = (run for run in result.runs if run.lost_avoidably("switching"))
        listing([{"seed": run.seed, "condition": run.condition, "failure": run.failure} for run in ours])
