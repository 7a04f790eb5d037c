"""The commands that fly a database, or ask its selector."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from intervalq.cli import options
from intervalq.cli.output import percent, print_fields, print_json, print_table, say
from intervalq.cli.results import ResultFiles
from intervalq.models.errors import InputError

if TYPE_CHECKING:
    from intervalq.simulation.campaign.calibration import Calibration
    from intervalq.simulation.campaign.statistics import Campaign
    from intervalq.simulation.flight import Flight

Plant = Annotated[str | None, Option(metavar="table|jsbsim|FILE", help="The true aircraft, or its aircraft file.")]
Report = Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML report.")]
Seconds = Annotated[float, Option(metavar="S", help="How long to fly after the failure.")]
Turbulence = Annotated[str | None, Option(metavar="calm|light|moderate|severe|M/S", help="The gusts' strength.")]
Level = Annotated[bool, Option("--level", help="Fly wings level, with no turns.")]
Land = Annotated[bool, Option("--land", help="Fly on to a runway.")]
Latency = Annotated[float | None, Option(metavar="S", help="How late the sensors are. The autopilot is not told.")]
Mass = Annotated[float | None, Option(metavar="KG", help="The true mass. The autopilot is not told.")]
Headwind = Annotated[
    float | None, Option(metavar="M/S", help="The wind at 20 ft along the runway; a tailwind is negative.")
]
Crosswind = Annotated[float | None, Option(metavar="M/S", help="The wind at 20 ft from the runway's right.")]


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to write controllers.h5 and report.html.")] = Path("out"),
    workers: options.Workers = None,
    json: options.Json = False,
) -> None:
    """Train a bank of 747 controllers, fly a failure with and without switching, and write a report."""
    from intervalq.cli.demo import run_demo

    _show_flights(run_demo(out, workers=workers), json)
    if not json:
        say(f"\nWrote {out / 'controllers.h5'} and {out / 'report.html'}.")


def select(
    path: options.DatabasePath,
    estimate: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUE[+-SIGMA]", help="An effector's effectiveness (1 is healthy), or a derivative's change."
        ),
    ] = None,
    condition: options.Condition = None,
    json: options.Json = False,
    more: Annotated[list[str] | None, Argument(hidden=True)] = None,
) -> None:
    """Rank the stored models by their distance from an estimate. What is not given counts as not measured."""
    from intervalq.controllers.database import Database
    from intervalq.models.design.bank import choose_bank
    from intervalq.onboard import selector

    bank = choose_bank(Database.open(path).banks, condition)
    values, sigmas = {}, {}
    for given in [*(estimate or []), *(more or [])]:
        name, _, text = given.partition("=")
        value, _, sigma = text.partition("+-")
        if name in values:
            raise InputError(f'--estimate: "{name}" is given twice. Remove one.')
        try:
            values[name], sigmas[name] = float(value), float(sigma or 0)
        except ValueError:
            raise InputError(f'--estimate: "{given}" is not NAME=VALUE. Write, for example, rudder=0.5.') from None
    if not values:
        raise InputError(f"Give --estimate NAME=VALUE for any of: {', '.join(bank.parameters)}.")
    found = selector.select(bank, values, sigmas)
    if json:
        return print_json(found)
    print_table(["model", "distance"], [(ranked.name, round(ranked.distance, 1)) for ranked in found.ranking[:10]])
    if found.unknown:
        say("\nThe estimate is near no stored model.")


def simulate(
    path: options.DatabasePath,
    failure: Annotated[str, Option(metavar="NAME", help="A stored failure, or NAME:SEVERITY.")] = "healthy",
    seed: options.Seed = 0,
    plant: Plant = None,
    no_switching: Annotated[bool, Option("--no-switching", help="Keep the healthy controller throughout.")] = False,
    condition: options.Condition = None,
    at: Annotated[float, Option(metavar="S", help="When the failure strikes.")] = 15.0,
    seconds: Seconds = 60.0,
    turbulence: Turbulence = "light",
    level: Level = False,
    land: Land = False,
    latency: Latency = None,
    mass: Mass = None,
    headwind: Headwind = None,
    crosswind: Crosswind = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write a report with and without switching.")] = None,
    export: options.Export = None,
    json: options.Json = False,
) -> None:
    """Fly one failure in closed loop on the nonlinear aircraft."""
    from intervalq.controllers.database import Database
    from intervalq.simulation import loop

    database, files = Database.open(path), ResultFiles(report, export)
    switchings = (not no_switching, no_switching)[: 2 if report else 1]
    files.check(flights=len(switchings))
    flights = [
        loop.simulate(
            database,
            failure,
            condition=condition,
            seed=seed,
            switching=switching,
            at=at,
            seconds=seconds,
            gust_sigma=_gust_sigma(turbulence or "light"),
            turning=not level,
            land=land,
            latency=latency,
            mass=mass,
            headwind=headwind or 0.0,
            crosswind=crosswind or 0.0,
            plant=plant,
        )
        for switching in switchings
    ]
    files.write(database, flights)
    _show_flights(flights[:1], json)


def campaign(
    path: options.DatabasePath,
    runs: Annotated[int, Option(metavar="N", help="How many trials to fly under each variant.")] = 100,
    seed: options.Seed = 0,
    plant: Plant = None,
    failure: Annotated[list[str] | None, Option(metavar="NAME", help="Draw only from these failures.")] = None,
    condition: Annotated[list[str] | None, Option(metavar="NAME", help="Draw only from these conditions.")] = None,
    variant: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="switching, no-switching, oracle, instant-oracle, mmae, bank-only, lqr-bank or indi."
        ),
    ] = None,
    seconds: Seconds = 60.0,
    turbulence: Turbulence = None,
    level: Level = False,
    land: Land = False,
    latency: Latency = None,
    mass: Mass = None,
    headwind: Headwind = None,
    crosswind: Crosswind = None,
    leave_out: Annotated[bool, Option("--leave-out", help="Keep each run's failure out of the bank.")] = False,
    upset: Annotated[bool, Option("--upset", help="Fail in a turn, and hold wrong inputs for 4 s.")] = False,
    second_failure: Annotated[bool, Option("--second-failure", help="Add another failure 20 s later.")] = False,
    on_condition: Annotated[
        bool, Option("--on-condition", help="Start at the condition itself, with no drawn mass, latency or wind.")
    ] = False,
    replay: Annotated[int | None, Option(min=0, metavar="SEED", help="Fly only the run with this seed.")] = None,
    report: Report = None,
    export: options.Export = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    scheduler_file: options.SchedulerFile = None,
    jobqueue: options.Jobqueue = None,
    job: options.Job = None,
    wait: options.Wait = None,
    json: options.Json = False,
) -> None:
    """Fly seeded Monte Carlo failures, and compare switching with no switching, an oracle and the rivals."""
    from intervalq.controllers.database import Database
    from intervalq.simulation import campaign as campaigns
    from intervalq.simulation.campaign.plan import Plan

    database = Database.open(path)
    plan = Plan(
        conditions=tuple(condition or ()),
        failures=tuple(failure or ()),
        gust_sigmas=(_gust_sigma(turbulence),) if turbulence else Plan.gust_sigmas,
        turning=(False,) if level else Plan.turning,
        seconds=seconds,
        spread=not on_condition,
        leave_out=leave_out,
        upset=upset,
        second_failure=second_failure,
        land=land,
        mass=mass,
        latency=latency,
        headwind=headwind,
        crosswind=crosswind,
    )
    files, variants = ResultFiles(report, export), variant or campaigns.default_variants(plan)
    if replay is not None:
        files.check(flights=len(variants))
        flights = campaigns.replay_run(database, replay, plan=plan, variants=variants, plant=plant)
        files.write(database, flights)
        return _show_flights(flights, json)
    files.check(campaigns=1)
    result = campaigns.campaign(
        database,
        runs,
        seed=seed,
        plan=plan,
        variants=variants,
        plant=plant,
        progress=True,
        workers=workers,
        scheduler=scheduler,
        scheduler_file=scheduler_file,
        jobqueue=jobqueue,
        job=job,
        wait=wait,
    )
    files.write(database, campaigns=[result])
    if json:
        return print_json(result.summary())
    show_campaign(result)


def _gust_sigma(turbulence: str) -> float | str:
    """A number, or else a level's name, which the trial checks."""
    try:
        return 0.0 if turbulence == "calm" else float(turbulence)
    except ValueError:
        return turbulence


def _show_flights(flights: list["Flight"], json: bool) -> None:
    summaries = [flight.summary() for flight in flights]
    if json:
        return print_json(summaries[0] if len(summaries) == 1 else summaries)
    for flight, summary in zip(flights, summaries, strict=True):
        summary |= {key: percent(summary[key]) for key in ("certified_share", "recovering_share")}
        say()
        print_fields({key.replace("_", " "): value for key, value in summary.items() if key != "events"})
        for event in flight.events:
            say(f"{event.time:8.1f} s  {event.message}")


def calibration_in_words(found: "Calibration") -> str:
    """Whether the claimed risks were true, and on what evidence."""
    if not found.minutes:
        return "No step was certified, so there was no claim to test."
    beyond = ", ".join(f"{tail.signal} at {tail.level}" for tail in found.tails if not tail.holds)
    return (
        f"The calibration {'holds' if found.holds else 'FAILS'} over {found.certified_hours:.3g} certified hours. "
        f"A limit was touched in {found.touched} of {found.minutes} minutes, for a summed risk of "
        f"{found.summed_risk:.2g}. "
        + (f"These passed so many deviations too often: {beyond}." if beyond else "No signal's tail is too heavy.")
    )


def show_campaign(result: "Campaign") -> None:
    """Print a campaign's tables."""
    tables = {variant: result.statistics(variant) for variant in result.variants}
    rows = [
        [key.replace("_", " ")]
        + [
            "-" if math.isnan((e := t[key]).value) else f"{e.value:.3g} ({e.low:.3g} to {e.high:.3g})"
            for t in tables.values()
        ]
        for key in tables[result.variants[0]]
    ]
    print_table(["", *tables], rows, f"{len(result.runs)} runs on {result.runs[0].plant}, with 95 % intervals")
    say(f"\n{calibration_in_words(result.calibration(result.variants[0]))}")
    ends = ("Not in the box", result.missed_landings()) if result.plan.land else ("Losses", result.losses())
    for title, found in ("By failure", result.by_failure(result.variants[0])), ends:
        if found:
            headers = [key.replace("_", " ") for key in found[0]]
            print_table(
                headers, [[str(v) if k == "seed" else v for k, v in row.items()] for row in found], f"\n{title}"
            )
