"""The command that makes a database."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from intervalq.cli import options
from intervalq.cli.output import percent, print_json, print_table, say

if TYPE_CHECKING:
    from intervalq.models.design.choices import ChosenSetting
    from intervalq.simulation.acceptance import Acceptance

INCOMPLETE = 3


def synthesize(
    spec: Annotated[
        str, Argument(metavar="SPEC", help="A problem file, a fleet file or a built-in name, such as b747.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="DB", help="The database to write or add to.")],
    seconds: Annotated[float | None, Option(metavar="S", help="The time budget of each controller.")] = None,
    experiments: Annotated[int | None, Option(metavar="N", help="A budget that gives repeatable arrays.")] = None,
    width: Annotated[float | None, Option(metavar="SHARE", help="Stop at this mean relative width.")] = None,
    coverage: Annotated[float | None, Option(metavar="SHARE", help="Stop at this estimated coverage.")] = None,
    seed: options.Seed = 0,
    resume: Annotated[bool, Option("--resume", help="Train the controllers in DB further.")] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    scheduler_file: options.SchedulerFile = None,
    jobqueue: options.Jobqueue = None,
    job: options.Job = None,
    wait: options.Wait = None,
    json: options.Json = False,
) -> None:
    """Train controllers into a database.

    If a run is cut short, the same command does only what is left. The exit status is 3 if the database was written
    but a scenario of your own has no controller, or the controller of your problem file has a warning. It is 1
    if a fleet's healthy aircraft fails its acceptance flight, though the database is then written too.
    """
    from intervalq.cli import listing
    from intervalq.models.design.choices import choices
    from intervalq.simulation.synthesize import acceptance_of
    from intervalq.synthesis import batch
    from intervalq.synthesis.ownership import Owner

    database = batch.synthesize(
        spec,
        output,
        seconds=seconds,
        experiments=experiments,
        width=width,
        coverage=coverage,
        seed=seed,
        resume=resume,
        workers=workers,
        scheduler=scheduler,
        scheduler_file=scheduler_file,
        jobqueue=jobqueue,
        job=job,
        wait=wait,
    )
    flown = acceptance_of(spec, database, output)
    chosen = {f.condition: choices(database.banks[f.condition]) for f in flown.flights} if flown else {}
    if json:
        print_json(database.summary() | {"choices": chosen, "acceptance": flown and flown.summary()})
    else:
        _show_choices(chosen)
        listing.show_database(database)
        if flown:
            _show_acceptance(flown)
    listing.show_warnings(database)
    if flown:
        flown.require(output)
    # A built-in fleet has hopeless failures on purpose, and any fleet has some small sets.
    owner, poor = Owner.of(spec, output), database.warnings.keys() - database.in_banks
    is_poor = any(database.controllers.entries[name].source == owner.name for name in poor)
    if os.path.isfile(spec) and (is_poor or owner.has_gaps(database)):
        raise Exit(INCOMPLETE)


def _show_choices(chosen: "dict[str, list[ChosenSetting]]") -> None:
    """One row for each setting, with its range where the conditions differ."""
    by_key: dict[str, list[ChosenSetting]] = {}
    for choice in (choice for each in chosen.values() for choice in each):
        by_key.setdefault(choice.key, []).append(choice)
    rows = []
    for key, each in by_key.items():
        least, most = min(choice.value for choice in each), max(choice.value for choice in each)
        rows.append((key, f"{least:g}" if least == most else f"{least:g} to {most:g}", each[0].source))
    if rows:
        print_table(("setting", "value", "stated, or derived as"), rows)
        say()


def _show_acceptance(flown: "Acceptance") -> None:
    say()
    print_table(
        ("condition", "failure", "selected", "height off (m)", "certified", "result"),
        (
            (f.condition, f.failure, f.selected, round(f.height_error_m), percent(f.certified_share), f.fault or "flew")
            for f in flown.flights
        ),
        title=f"The acceptance flight {'passed' if flown.passed else 'FAILED'}.",
    )
