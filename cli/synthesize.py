"""The command that makes a database."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from intervalq.cli import options
from intervalq.cli.output import print_json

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
    but a scenario of your own has no controller, or the controller of your problem file has a warning.
    """
    from intervalq.cli import listing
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
    if json:
        print_json(database.summary())
    else:
        listing.show_database(database)
    listing.show_warnings(database)
    # A built-in fleet has hopeless failures on purpose, and any fleet has some small sets.
    owner, poor = Owner.of(spec, output), database.warnings.keys() - database.in_banks
    is_poor = any(database.controllers.entries[name].source == owner.name for name in poor)
    if os.path.isfile(spec) and (is_poor or owner.has_gaps(database)):
        raise Exit(INCOMPLETE)
