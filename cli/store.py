"""The commands that read a database."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from intervalq.cli import options
from intervalq.cli.output import print_json, print_table, say
from intervalq.cli.results import ResultFiles

ControllerName = Annotated[str | None, Option("--controller", metavar="NAME", help="One controller, by name.")]


def inspect(
    path: options.DatabasePath,
    controller: ControllerName = None,
    every: Annotated[bool, Option("--all", help="List every controller, also those that the map stands for.")] = False,
    condition: Annotated[str | None, Option(metavar="NAME", help="The point whose scenarios to list.")] = None,
    json: options.Json = False,
) -> None:
    """Show which failures are covered where, and a database's controllers, or all about one controller."""
    from intervalq.cli import describe, listing
    from intervalq.controllers.database import Database

    database = Database.open(path)
    name = None if controller is None else database.choose(controller)
    if json:
        print_json(database.summary() if name is None else database.describe(name))
    elif name is None:
        if condition is None:
            listing.show_database(database, every)
        listing.show_scenarios(database, condition)
        listing.show_warnings(database)
    else:
        describe.show_controller(database.describe(name))
        listing.warn(name, database.warnings.get(name, ()))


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
    columns = {name: array.tolist() for name, array in vars(answers).items() if array is not None}
    actions, names = columns.pop("actions"), chosen.action_names
    rows = zip(zip(*columns.values(), strict=True), actions, strict=True)
    if json:
        print_json(
            [
                dict(zip(columns, bounds, strict=True), action=dict(zip(names, action, strict=True)))
                for bounds, action in rows
            ]
        )
    else:
        print_table(
            ("row", *columns, *names),
            ((number, *bounds, *action) for number, (bounds, action) in enumerate(rows, 1)),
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
