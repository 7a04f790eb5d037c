"""Fill the report's template."""

import math
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, StrictUndefined

from intervalq.cli import listing, margins
from intervalq.cli.flight import calibration_in_words
from intervalq.cli.output import cell, is_number, percent
from intervalq.cli.report import verdict
from intervalq.cli.report.tables import Row, scenario_rows
from intervalq.controllers.database import Database
from intervalq.controllers.database.coverage import axis_controllers, coverage_map
from intervalq.controllers.database.loops import bank_loops, lacking
from intervalq.controllers.database.writer import operating_point
from intervalq.models.design.bank import AXES
from intervalq.models.errors import InputError
from intervalq.models.files.writes import check_output, first_bytes, replacing
from intervalq.simulation.touchdown import BOX, Touchdown
from intervalq.synthesis.versions import release

if TYPE_CHECKING:
    from intervalq.simulation.campaign.statistics import Campaign, Statistic
    from intervalq.simulation.flight import Flight

PLOTTED = 4
CHECK_FAILED = "check failed"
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

    Every certificate is checked and the acceptance flight is flown first, and the page opens with their verdict.
    `controllers` names those to plot. By default they are the first four, starting with those the flights ended on.
    """
    # matplotlib is slow to load, and `export` does not need it.
    from intervalq.cli.report import aircraft, calibration_plot, flight_plots, landing_plots, limit_plots, plots
    from intervalq.simulation.acceptance import acceptance

    check_report(path := Path(path))
    names = [database.choose(name) for name in controllers] if controllers else _default_choice(database, flights)
    faults = {checked.name: checked.faults for checked in database.verify() if checked.faults}
    described = {name: database.describe(name) for name in database.controllers}
    for name in faults.keys() & described.keys():
        described[name]["standing"] = CHECK_FAILED
    trials: dict[str, list[Flight]] = {}
    for flight in flights:
        trials.setdefault(repr(flight.trial), []).append(flight)
    conditions: dict[str, list[Row]] = {}
    for row in scenario_rows(database):
        conditions.setdefault(row["condition"], []).append(row)
    flown, grid = axis_controllers(database.scenarios), _checked_map(database, described, faults)
    standings = Counter(row["standing"] for row in described.values())
    # Nothing is worked out from a database with a fault, whose arrays may hold anything.
    banks = {} if faults else dict(database.banks)
    accepted = acceptance(database) if banks else None
    loops = {name: bank_loops(database, bank) for name, bank in banks.items()}
    calibrations = [result.calibration(result.variants[0]) for result in campaigns]
    findings = [
        *([verdict.acceptance_finding(accepted)] if accepted else []),
        verdict.certificate_finding(faults, standings, accepted is None or accepted.passed),
        verdict.coverage_finding(grid, standings, len(database.gaps)),
        *verdict.margin_findings(database, loops),
        *map(verdict.campaign_finding, campaigns),
        *map(verdict.calibration_finding, calibrations),
    ]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"cell": cell, "percent": percent, "interval": _interval, "heading": _heading}
    environment.filters |= {"touched_down": touched_down, "loop_cells": margins.loop_cells}
    environment.tests["numeral"] = is_number
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = environment.from_string(re.sub(r"(?m)^ +", " ", source))  # Each row would repeat its indentation.
    page = template.render(
        database=database,
        release=release(),
        faults=faults,
        axes=AXES,
        controllers=described,
        standings=standings,
        findings=findings,
        grade=verdict.gravest(findings),
        headlines=verdict.HEADLINES,
        sheets=aircraft.sheets(database, banks) if banks else [],
        aircraft=list(dict.fromkeys(bank.airframe.name for bank in banks.values())),
        settings=aircraft.settings_sheet(banks),
        accepted=accepted,
        loops=loops,
        margins=margins,
        healthy_margins=aircraft.margins_sheet(loops),
        lacking=margins.worst_cells(lacking(loops)),
        conditions=conditions,
        points={name: operating_point(bank) for name, bank in database.banks.items()},
        point_headings=listing.POINT_HEADINGS,
        reach_headings=listing.REACH_HEADINGS,
        reach_legend=listing.REACH_LEGEND,
        reach={(row["bank"], row["name"]): listing.reach_cells(row) for row in database.rated_scenarios if not faults},
        grid=grid,
        box=BOX,
        others=[name for name in (*described, *database.untrained) if name not in flown],
        pictures={n: plots.picture(plots.draw_controller, database.controllers[n]) for n in names if n not in faults},
        trials=[
            (
                group,
                plots.picture(flight_plots.draw_flights, group),
                plots.picture(limit_plots.draw_limits, group),
                group[0].trial.start and plots.picture(landing_plots.draw_landings, group),
            )
            for group in trials.values()
        ],
        campaigns=[
            (
                result,
                {name: result.statistics(name) for name in result.variants},
                result.plan.land and plots.picture(landing_plots.draw_scatter, result),
                calibration_in_words(calibration),
                calibration.tails and plots.picture(calibration_plot.draw_calibration, calibration),
            )
            for result, calibration in zip(campaigns, calibrations, strict=True)
        ],
    )
    with replacing(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))


def check_report(path: Path, *, makes_folder: bool = False) -> None:
    """Raise InputError unless a report can be written to `path`."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name must end in .html, so that it overwrites no other kind of file.")
    check_output(path, "report", lambda file: TITLE_END in first_bytes(file, 4096), makes_folder=makes_folder)


def _checked_map(
    database: Database, described: Mapping[str, Row], faulty: Collection[str]
) -> dict[str, dict[str, str]]:
    """The map of standings. A sound certificate says nothing of the aircraft unless its bank's check ties the two."""
    grid = coverage_map(database.scenarios, {name: row["standing"] for name, row in described.items()})
    return {name: row | {point: CHECK_FAILED for point in row if point in faulty} for name, row in grid.items()}


def _default_choice(database: Database, flights: "Sequence[Flight]") -> list[str]:
    ends = sorted({(int(flight.selections[-1]), number) for number, flight in enumerate(flights)})
    last = [database.banks.get(flight.conditions[flight.points[-1]], flight.bank) for flight in flights]
    flown = [name for index, number in ends for name in last[number].scenarios[index].controllers.values()]
    distinct: dict[str, str] = {}
    for name in (*flown, *database.controllers):
        if name in database.controllers:
            distinct.setdefault(database.controllers.entries[name].checksum, name)
    return list(distinct.values())[:PLOTTED]


def touched_down(touchdown: Touchdown) -> str:
    """Where and how, in words."""
    distance, offset, sink, bank = touchdown
    return (
        f"touched down {abs(distance):,.0f} m {'before' if distance < 0 else 'past'} the threshold and "
        f"{abs(offset):,.1f} m {'left' if offset < 0 else 'right'} of the centreline, "
        f"at {sink:.1f} m/s of sink and {abs(math.degrees(bank)):.1f} deg of bank"
    )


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
        f"{x * 100:.1f}" if is_share else cell(float(f"{x:.3g}")) for x in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value} %" if is_share else value, f"{low} to {high}"
