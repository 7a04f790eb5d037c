"""The command that gives a controller to other tools."""

from pathlib import Path
from typing import Annotated

from typer import Option

from intervalq.cli import options
from intervalq.cli.output import print_json, say


def export(
    path: options.DatabasePath,
    output: Annotated[Path, Option("--output", "-o", metavar="PATH", help="A folder for c, or a file for mat.")],
    controller: Annotated[str | None, Option(metavar="NAME", help="The controller, if DB has several.")] = None,
    format: Annotated[str | None, Option(metavar="c|mat", help="The default is mat for FILE.mat, and else c.")] = None,
    prefix: Annotated[str | None, Option(metavar="TEXT", help="The start of every C name.")] = None,
    json: options.Json = False,
) -> None:
    """Write a linear controller as a C library, or its model, gains and limits as a MATLAB file."""
    from intervalq.controllers import export as exports
    from intervalq.controllers.database import Database

    database = Database.open(path)
    name = database.choose(controller)
    chosen = database.controllers[name]
    files = exports.export(chosen, output, format, name=name, prefix=prefix)
    warnings = chosen.summary().get("warnings", [])
    if json:
        print_json({"controller": name, "standing": chosen.standing, "warnings": warnings, "files": files})
    else:
        for line in f"Exported {name} ({chosen.standing}):", *(f"  {file}" for file in files), *warnings:
            say(line)
