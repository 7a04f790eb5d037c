"""Fill the report's template."""

import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, StrictUndefined

from intervalq.cli.output import cell, percent
from intervalq.cli.report.tables import Row, scenario_rows
from intervalq.controllers.database import Database
from intervalq.models.design.bank import AXES
from intervalq.models.errors import InputError
from intervalq.models.files.writes import check_output, first_bytes, replacing
from intervalq.synthesis.versions import release

if TYPE_CHECKING:
    from intervalq.simulation.campaign.statistics import Campaign, Statistic
    from intervalq.simulation.flight import Flight

PLOTTED = 4
TITLE_END = b": intervalq report</title>"


def write_report(
    path: str | os.PathLike[str],
    database: Database,
    flights: "Sequence[Flight]" = (),
    campaigns: "Sequence[Campaign]" = (),
    *,
    controllers: Sequence[str] | None = None,
) -> None:
    """Write one HTML file, with no script and nothing to fetch, about a database and what was flown with it.

    Every certificate is checked first, and the page says so if one fails. `controllers` names those to plot. By default
    they are the first four, starting with those that the flights ended on.
    """
    from intervalq.cli.report import flight_plots, plots  # matplotlib is slow to load, and `export` does not need it.

    check_report(path := Path(path))
    names = [database.choose(name) for name in controllers] if controllers else _default_choice(database, flights)
    faults = {verdict.name: verdict.faults for verdict in database.verify() if verdict.faults}
    described = {name: database.describe(name) for name in database.controllers}
    for name in faults.keys() & described.keys():
        described[name]["standing"] = "check failed"
    trials: dict[str, list[Flight]] = {}
    for flight in flights:
        trials.setdefault(repr(flight.trial), []).append(flight)
    conditions: dict[str, list[Row]] = {}
    for row in scenario_rows(database):
        conditions.setdefault(row["condition"], []).append(row)
    flown = {row.get(f"{axis}_controller") for rows in conditions.values() for row in rows for axis in AXES}
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"cell": cell, "percent": percent, "interval": _interval, "heading": _heading}
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    page = template.render(
        database=database,
        release=release(),
        faults=faults,
        axes=AXES,
        controllers=described,
        standings=Counter(row["standing"] for row in described.values()),
        conditions=conditions,
        others=[name for name in (*described, *database.untrained) if name not in flown],
        pictures={n: plots.picture(plots.draw_controller, database.controllers[n]) for n in names if n not in faults},
        trials=[(group, plots.picture(flight_plots.draw_flights, group)) for group in trials.values()],
        campaigns=[(result, {name: result.statistics(name) for name in result.variants}) for result in campaigns],
    )
    with replacing(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))


def check_report(path: Path, *, makes_folder: bool = False) -> None:
    """Raise InputError unless a report can be written to `path`."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name must end in .html, so that it overwrites no other kind of file.")
    check_output(path, "report", lambda file: TITLE_END in first_bytes(file, 4096), makes_folder=makes_folder)


def _default_choice(database: Database, flights: "Sequence[Flight]") -> list[str]:
    ends = sorted({(int(flight.selections[-1]), number) for number, flight in enumerate(flights)})
    flown = [name for index, number in ends for name in flights[number].bank.scenarios[index].controllers.values()]
    distinct: dict[str, str] = {}
    for name in (*flown, *database.controllers):
        if name in database.controllers:
            distinct.setdefault(database.controllers.entries[name].checksum, name)
    return list(distinct.values())[:PLOTTED]


def _heading(key: str) -> str:
    return re.sub(r" (m|deg)$", r" (\1)", key.replace("_", " "))


def _interval(estimate: "Statistic", figure: str) -> tuple[str, str]:
    """An estimate and its interval in words. A figure that names no unit is a share."""
    if math.isnan(estimate.value):
        return "-", ""
    if math.isinf(estimate.low):
        return "never", ""
    is_share = not figure.endswith(("_m", "_deg", "_select", "_hour", "_run"))
    value, low, high = (
        f"{x * 100:.1f}" if is_share else f"{x:.3g}" for x in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value} %" if is_share else value, f"{low} to {high}"
