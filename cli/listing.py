"""What `synthesize` and `inspect` print of a database. It all comes from the index."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from intervalq.cli.margins import LOOP_HEADINGS, worst_cells
from intervalq.cli.output import at_least, in_degrees, percent, print_table, say
from intervalq.controllers.base import Standing
from intervalq.controllers.database.coverage import ANGLES, NO_CONTROLLER, NO_TRIM, axis_controllers
from intervalq.controllers.database.loops import lacking, stored_loops
from intervalq.models.design.bank import choose_bank

if TYPE_CHECKING:
    from intervalq.controllers.database import Database

FROM_TRAINING = "* An estimate or a record from training. `verify` re-checks the rest."
_MARKS: dict[str, str] = {
    Standing.CERTIFIED: "C",
    Standing.STATISTICAL: "S",
    Standing.BEST_EFFORT: "B",
    NO_TRIM: "x",
    NO_CONTROLLER: "!",
}
_QUALITIES = {"coverage": "coverage *", "set_share": "set size *", "mean_width": "mean width *"}
REACH_HEADINGS = ("gusts (m/s)", *(f"{name} (deg{'/s' * (name in 'pqr')})" for name in ANGLES))
REACH_LEGEND = (
    "Gusts are the deviation of the strongest turbulence that it is certified in. "
    "Each angle and rate is how far its set reaches from the set point, on the narrower side."
)
POINT_HEADINGS = {
    "altitude_m": "altitude (m)",
    "equivalent_airspeed_mps": "EAS (m/s)",
    "flaps_deg": "flaps (deg)",
    "gear_down": "gear down",
    "mass_kg": "mass (kg)",
}


def show_database(database: "Database", every: bool = False) -> None:
    """List the controllers. With several banks, a map stands for those of their axes, unless `every` one is wanted."""
    mapped: set[str] = set()
    if len(database.banks) > 1:
        _show_map(database)
        mapped = set() if every else axis_controllers(database.scenarios)
    listed = (database.describe(name) for name in database.controllers if name not in mapped)
    if rows := [
        (row["name"], row["standing"], *(percent(row.get(key)) for key in _QUALITIES), row.get("stop"))
        for row in listed
    ]:
        print_table(("controller", "standing", *_QUALITIES.values(), "stopped by *"), rows)
        say()
    if gaps := database.gaps:
        print_table(("no controller for", "because *"), gaps.items())
        say()
    if short := lacking(stored_loops(database)):
        print_table(("cannot have the required margins", *LOOP_HEADINGS), worst_cells(short))
        say("\nEach row is the worst of those loops. `margins --condition POINT` has them all.\n")
    if rows or gaps:
        say(FROM_TRAINING)
    if mapped:
        say("`inspect --all` lists each controller, as POINT/SCENARIO/AXIS.")
    counts = {
        "controllers": len(database.controllers),
        "scenarios": len(database.scenarios),
        "without a controller": len(gaps),
        "without the required margins": len(short),
    }
    say(f"{database.path}: " + ", ".join(f"{what} {count}" for what, count in counts.items() if count))


def _show_map(database: "Database") -> None:
    points, rated = database.points, database.rated_scenarios
    certified = Counter(row["bank"] for row in rated if row["standing"] == Standing.CERTIFIED)
    sizes = Counter(row["bank"] for row in rated)
    print_table(
        ("", "operating point", *POINT_HEADINGS.values(), "certified"),
        (
            (number, name, *map(point.get, POINT_HEADINGS), f"{certified[name]} of {sizes[name]}")
            for number, (name, point) in enumerate(points.items(), 1)
        ),
    )
    say()
    marks: dict[str, dict[str, str]] = {row["name"]: {} for row in rated}
    for row in rated:
        gusts = row["strongest_turbulence_mps"]
        mark = _MARKS.get(row["standing"], row["standing"])
        marks[row["name"]][row["bank"]] = mark if gusts is None else f"{mark} {at_least(gusts, 1)}"
    print_table(
        ("scenario", *map(str, range(1, len(points) + 1))),
        ((name, *(row.get(point, "") for point in points)) for name, row in marks.items()),
    )
    say("\nThe weaker of its two axes: " + ", ".join(f"{mark} {word}" for word, mark in _MARKS.items()) + ".")
    say("A number is the deviation of the strongest turbulence that it is certified in, in m/s.\n")


def show_scenarios(database: "Database", condition: str | None) -> None:
    """The scenarios of one operating point, by default the first, with how much turbulence and motion each takes."""
    if condition is not None and condition not in database.banks:
        choose_bank(database.banks, condition)  # It says which there are.
    point = condition or next(iter(database.banks), None)
    rows = [row for row in database.rated_scenarios if row["bank"] == point and row["extent_deg"]]
    if rows:
        cells = ([row["name"], row["standing"], *reach_cells(row)] for row in rows)
        print_table(("scenario", "standing", *REACH_HEADINGS), cells, f"\nEach scenario at {point}")
        say(f"\n{REACH_LEGEND}" + " `inspect --condition POINT` shows another point." * (len(database.banks) > 1))


def reach_cells(scenario: Mapping[str, Any]) -> list[str]:
    """The cells under `REACH_HEADINGS`, for one of `Database.rated_scenarios`."""
    extents = (scenario["extent_deg"].get(name) for name in ANGLES)
    sizes = (ends and min(-ends["min"], ends["max"]) for ends in extents)
    return [at_least(scenario["strongest_turbulence_mps"], 2), *(at_least(size, 1) for size in sizes)]


def show_warnings(database: "Database") -> None:
    """Warn of each controller that is of little use. A fleet has many by its nature, and gets only a count."""
    in_banks, warnings = database.in_banks, database.warnings
    for name in (name for name in warnings if name not in in_banks):
        warn(name, warnings[name])
    if count := len(in_banks & warnings.keys()):
        total = len(in_banks & database.controllers.keys())
        say(
            f"warning: {count} of the aircraft's {total} controllers have a small set or wide bounds, as is usual. "
            "`inspect --controller NAME` has each one's."
        )


def warn(name: str, texts: Iterable[str]) -> None:
    """Print one controller's warnings."""
    for text in texts:
        say(f"warning: {name}: {text}")


def extent_of(ends: Mapping[str, Any]) -> tuple[Any, ...]:
    """The unit, the least and the most of one state in a set, with angles in degrees."""
    return in_degrees(ends["unit"], ends["min"], ends["max"])
