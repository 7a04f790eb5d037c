"""One controller as tables, for `inspect --controller`."""

from collections.abc import Mapping
from typing import Any

from intervalq.cli.listing import FROM_TRAINING, extent_of
from intervalq.cli.margins import LOOP_HEADINGS, loop_cells
from intervalq.cli.output import in_degrees, percent, print_fields, print_table, say
from intervalq.controllers.database.loops import loop_rows

_SHARES = ("coverage", "set_share", "mean_width", "max_width", "largest_share")
_TABLED = ("extent", "deviations", "shares", "margins", "tolerated", "range", "warnings", "from_training")


def show_controller(described: Mapping[str, Any]) -> None:
    """Print what `Database.describe` gives, with a star on all that `verify` cannot re-check."""
    fields: dict[str, Any] = {}
    for key, value in described.items():
        if key not in _TABLED:
            star = " *" * (key in described["from_training"])
            fields |= {name + star: each for name, each in _flat(key, value).items()}
            if key == "coverage" and "set_share" in described:
                fields[key + star] += f" of the viable states that the tube leaves, {_size(described)}"
    print_fields(fields)
    _show_signals(described)
    if tolerated := described.get("tolerated"):
        print_table(("source", "multiple of it that fits"), tolerated.items(), "\nTolerated disturbances")
    if loops := loop_rows("", described):
        print_table(LOOP_HEADINGS, map(loop_cells, loops), "\nStability margins")
    say(f"\n{FROM_TRAINING}")


def _size(described: Mapping[str, Any]) -> str:
    return f"and {percent(described['set_share'])} of them all"


def _flat(key: str, value: Any) -> dict[str, Any]:
    """A line for each value within a mapping."""
    if isinstance(value, Mapping):
        return {name: each for inner, item in value.items() for name, each in _flat(f"{key} {inner}", item).items()}
    return {key: percent(value) if key in _SHARES else value}


def _show_signals(described: Mapping[str, Any]) -> None:
    extent, ranges = described.get("extent", {}), described.get("range", {})
    if extent or ranges:
        rows = [
            [name, *extent_of(extent[name])] if name in extent else [name, "", None, None] for name in extent or ranges
        ]
        headers = ["state", "unit", "least", "most"]
        if ranges:
            headers += ["trained from", "to"]
            rows = [[*row, *in_degrees(extent.get(row[0], {}).get("unit", ""), *ranges[row[0]])[1:]] for row in rows]
        print_table(headers, rows, "\nExtent of the set")
    if shares := described.get("shares"):
        signals = next(iter(shares.values()))
        parts = {name: [each[name] for each in shares.values()] for name in signals}
        rows = [[name, *map(percent, [*each, sum(each)])] for name, each in parts.items()]
        print_table(("limit", *shares, "together"), rows, "\nShare of each limit that each source takes")
    if deviations := described.get("deviations"):
        sizes = ([name, *in_degrees(extent.get(name, {}).get("unit", "SI"), size)] for name, size in deviations.items())
        print_table(("signal", "unit", "deviation"), sizes, "\nDeviations under the noise")
