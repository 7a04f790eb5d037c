"""The commands for a user's own aircraft and flight logs."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from intervalq.cli import options
from intervalq.cli.output import print_fields, print_json, print_table, say

if TYPE_CHECKING:
    from intervalq.identification.identify import Fit, Identification

_LOG_HELP = "A recorded flight: CSV files or their folder, a PX4 .ulg, or an ArduPilot .bin."
LogPaths = Annotated[list[Path], Argument(metavar="LOG...", help=_LOG_HELP, show_default=False)]
Columns = Annotated[Path | None, Option(metavar="FILE", help="A TOML map from our column names to the log's.")]


def init(
    path: Annotated[Path, Argument(metavar="[FILE|DIR]", help="The fleet file, or its folder.")] = Path("fleet.toml"),
    json: options.Json = False,
) -> None:
    """Write a commented fleet file and an aircraft file to start from."""
    from intervalq.models import templates

    fleet, aircraft = templates.init(path)
    if json:
        return print_json({"fleet": fleet, "aircraft": aircraft})
    say(f"Wrote {fleet} and {aircraft}. Edit them, and run: intervalq synthesize {fleet} -o controllers.h5")


def identify(
    log: LogPaths,
    aircraft: Annotated[str, Option(metavar="NAME", help="An aircraft file or a built-in name, to start from.")],
    mass: Annotated[float | None, Option(metavar="KG", help="Default: the aircraft file's.")] = None,
    density: Annotated[float | None, Option(metavar="RHO", help="In kg/m3. Default: the standard one.")] = None,
    configuration: Annotated[str | None, Option(metavar="NAME", help="Default: the nearest to the log.")] = None,
    columns: Columns = None,
    predict: Annotated[Path | None, Option(metavar="LOG", help="Another log, at the same mass and density.")] = None,
    json: options.Json = False,
) -> None:
    """Estimate an aircraft's derivatives and modes from a recorded flight."""
    from intervalq.identification import identify as identification

    found = identification.identify(
        log, aircraft, mass=mass, density=density, configuration=configuration, columns=columns
    )
    prediction = found.predict(predict, density=density, columns=columns) if predict else None
    if json:
        return print_json(found.summary() | {"prediction": prediction})
    _show_identification(found)
    _show_fit(found.fit, "this log")
    if prediction:
        _show_fit(prediction, str(predict))
    say("\n".join(["", *found.notes]))


def _show_identification(found: "Identification") -> None:
    estimates = ((name, e.value, e.sigma, e.start) for name, e in found.parameters.items())
    title = f"{found.airframe.name} ({found.configuration}) at {found.airspeed:.1f} m/s"
    print_table(("parameter", "value", "sigma", "start"), estimates, title)
    rows = []
    for name, root in found.modes.items():
        sigma, start = found.mode_sigmas[name], found.start_modes.get(name)
        period = 2 * math.pi / root.imag if root.imag else None
        before = (None, None) if start is None else (start.real, start.imag)
        rows.append((name.replace("_", " "), root.real, sigma.real, root.imag, sigma.imag, period, *before))
    say()
    print_table(("mode", "real (1/s)", "sigma", "imag (rad/s)", "sigma", "period (s)", "start real", "imag"), rows)


def _show_fit(fit: "Fit", what: str) -> None:
    rows = {"identified": fit.identified, "start": fit.start, "no model": fit.motion}
    title = f"\nRMS error (deg/s) of the rates in {what}, predicted from the surfaces"
    print_table(("", *fit.start), ((name, *errors.values()) for name, errors in rows.items()), title)


def replay(
    path: options.DatabasePath,
    log: LogPaths,
    condition: options.Condition = None,
    columns: Columns = None,
    json: options.Json = False,
) -> None:
    """Run the onboard selector and monitor over a recorded flight."""
    from intervalq.controllers.database import Database
    from intervalq.onboard import replay as replays

    result = replays.replay(Database.open(path), log, condition=condition, columns=columns)
    summary = result.summary()
    if json:
        return print_json(summary)
    print_fields({key.replace("_", " "): value for key, value in summary.items() if key not in ("events", "notes")})
    for event in result.events:
        say(f"{event.time:8.1f} s  {event.message}")
    say("\n".join(["", *result.notes]))
