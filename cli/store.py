"""The commands that make and read a database."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from intervalq.cli import options
from intervalq.cli.output import percent, print_fields, print_json, print_table, say
from intervalq.cli.results import ResultFiles

if TYPE_CHECKING:
    from intervalq.controllers.database import Database

INCOMPLETE = 3
FROM_TRAINING = "* An estimate or a record from training. `verify` re-checks the rest."

ControllerName = Annotated[str | None, Option("--controller", metavar="NAME", help="One controller, by name.")]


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
    but a scenario of your own has no controller.
    """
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
    _show(database, json)
    # A built-in fleet has hopeless failures on purpose.
    if os.path.isfile(spec) and Owner.of(spec, output).has_gaps(database):
        raise Exit(INCOMPLETE)


def inspect(path: options.DatabasePath, controller: ControllerName = None, json: options.Json = False) -> None:
    """List a database's controllers and failures, or show all about one controller."""
    from intervalq.controllers.database import Database

    database = Database.open(path)
    if controller is None:
        _show(database, json)
        return
    described = database.describe(database.choose(controller))
    if json:
        print_json(described)
        return
    unchecked = described.pop("from_training")
    print_fields({f"{key} *" if key in unchecked else key: value for key, value in described.items()})
    say(f"\n{FROM_TRAINING}")


def _show(database: "Database", json: bool) -> None:
    summary = database.summary()
    if json:
        print_json(summary)
        return
    rows = [
        (row["name"], row["standing"], percent(row.get("coverage")), percent(row.get("mean_width")), row.get("stop"))
        for row in summary["controllers"]
    ]
    print_table(("controller", "standing", "coverage *", "mean width *", "stopped by *"), rows)
    if database.gaps:
        say()
        print_table(("no controller for", "because *"), database.gaps.items())
    say(f"\n{FROM_TRAINING}")
    counts = {
        "controllers": len(rows),
        "scenarios": len(database.scenarios),
        "without a controller": len(database.gaps),
    }
    say(f"{database.path}: " + ", ".join(f"{what} {count}" for what, count in counts.items() if count))


def verify(path: options.DatabasePath, json: options.Json = False) -> None:
    """Re-check every checksum and certificate. The exit status is 0 only if all hold."""
    from intervalq.controllers.database import Database

    verdicts = Database.open(path).verify()
    holds = not any(verdict.faults for verdict in verdicts)
    controllers = [verdict for verdict in verdicts if verdict.standing]
    if json:
        print_json({"holds": holds, "controllers": controllers, "banks": [row for row in verdicts if not row.standing]})
    else:
        rows = ((row.name, row.standing or "(bank)", not row.faults, "; ".join(row.faults)) for row in verdicts)
        print_table(("name", "standing", "holds", "faults"), rows)
        say()
        proved = [row for row in controllers if row.standing != "conditional"]
        say(f"{sum(not row.faults for row in proved)} of {len(proved)} certificates hold, each for its design model.")
        if any(row.standing != "certified" for row in controllers):
            say('Only a "certified" controller is proved to keep its limits under its stated disturbances.')
        if len(proved) < len(controllers):
            say(
                'A "conditional" one has no certificate: its bounds rest on slopes, and only crossings were looked for.'
            )
    if not holds:
        raise Exit(1)


def query(
    path: options.DatabasePath,
    states: Annotated[Path, Option(metavar="CSV", help="A table with a column for each state, by name.")],
    controller: ControllerName = None,
    json: options.Json = False,
) -> None:
    """Give the bounds on the optimal value, and the action, at each state of a table."""
    from intervalq.controllers.database import Database
    from intervalq.models.files.csv_input import read_table

    database = Database.open(path)
    name = database.choose(controller)
    chosen = database.controllers[name]
    answers = chosen.query(read_table(states, chosen.state_names).matrix(chosen.state_names))
    rows = zip(
        *(array.tolist() for array in (answers.certified, answers.lower, answers.upper, answers.actions)), strict=True
    )
    if json:
        names = chosen.action_names
        print_json(
            [
                {
                    "certified": certified,
                    "lower": lower,
                    "upper": upper,
                    "action": dict(zip(names, action, strict=True)),
                }
                for certified, lower, upper, action in rows
            ]
        )
    else:
        print_table(
            ("row", "certified", "lower", "upper", *chosen.action_names),
            ((number, *bounds, *action) for number, (*bounds, action) in enumerate(rows, 1)),
            title=f"{name} ({chosen.standing})",
        )


def report(
    path: options.DatabasePath,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.html", help="The report to write.")],
    controller: Annotated[list[str] | None, Option(metavar="NAME", help="Plot these controllers.")] = None,
    failure: Annotated[list[str] | None, Option(metavar="NAME", help="Fly these, with and without switching.")] = None,
    runs: Annotated[int, Option(min=0, metavar="N", help="Add a campaign of this many runs.")] = 0,
    seed: options.Seed = 0,
    export: options.Export = None,
    json: options.Json = False,
) -> None:
    """Write an HTML report that works offline."""
    from intervalq.controllers.database import Database

    database, flights, campaigns = Database.open(path), [], []
    files, plotted = ResultFiles(output, export), [database.choose(name) for name in controller or ()]
    files.check(flights=2 * len(failure or ()), campaigns=int(runs > 0))
    if failure or runs:
        from intervalq.simulation.campaign import campaign
        from intervalq.simulation.loop import simulate

        flights = [simulate(database, name, seed=seed, switching=on) for name in failure or () for on in (True, False)]
        campaigns = [campaign(database, runs, seed=seed, progress=True)] if runs else []
    files.write(database, flights, campaigns, plotted)
    if json:
        print_json({"report": output, "export": export})
    else:
        say(f"Wrote {output}{f' and {export}' if export else ''}.")
