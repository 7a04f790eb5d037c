"""The `margins` command, and the tables of stability margins that it shares with `inspect` and the report."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from intervalq.cli import options
from intervalq.cli.output import at_least, percent, print_json, print_table, say

if TYPE_CHECKING:
    from intervalq.controllers.database.loops import LoopRow
    from intervalq.models.design.bank import RequiredMargins

MEASURES = ("gain up (dB)", "gain down (dB)", "phase (deg)", "delay (s)", "disk")
LOOP_HEADINGS = ("actuator", "law", "loop", *MEASURES, "lacks")
LEGEND = (
    "Each loop is broken at one actuator, with the others closed. The flown loop has the filter, the set point, the "
    "real actuators and the declared latency in it. The design loop is the design model with its true state fed back."
)


def margins(
    path: options.DatabasePath,
    condition: options.Condition = None,
    hand_over: Annotated[
        bool | None, Option(help="Also fly to find how long identification may take. It is the default with --json.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Give the gain, phase, delay and disk margins of each scenario's loops."""
    from intervalq.controllers.database import Database
    from intervalq.models.design.bank import choose_bank
    from intervalq.simulation import margins as sampled

    database, hand_over = Database.open(path), json if hand_over is None else hand_over
    bank, found = choose_bank(database.banks, condition), sampled.margins(database, condition, hand_over=hand_over)
    if json:
        return print_json(found)
    rows = ([m.scenario, *loop_cells(row)] for m in found for row in m.loops)
    print_table(("scenario", *LOOP_HEADINGS), rows, f"Stability margins at {bank.name}")
    say(f"\n{LEGEND}\n")
    if hand_over:
        headers = ["scenario", "standings", *(f"{scale:g} x" for scale in sampled.SCALES), "level", "right", "left"]
        spare = (
            [m.scenario, list(m.standings.values()), *map(percent, m.inside.values()), *m.hand_over] for m in found
        )
        print_table(
            headers, spare, "Mismatch within its bound, by size of envelope; longest hand-over (s), by starting bank"
        )
        say()
    short = [m.scenario for m in found if any(row.lacks for row in m.loops)]
    if required := bank.assumptions.margins:
        say(f"Required: {in_words(required)}. {len(found) - len(short)} of {len(found)} scenarios have them all.")
    if short:
        say(f"These cannot have them: {', '.join(short)}.")


def in_words(required: "RequiredMargins") -> str:
    return (
        f"{20 * math.log10(required.gain):.3g} dB, {math.degrees(required.phase):.3g} deg "
        f"and {required.delay:.3g} s beyond the declared latency"
    )


def loop_cells(row: "LoopRow") -> list[str]:
    """The cells under `LOOP_HEADINGS`."""
    measures = (row.gain_up_db, 1), (row.gain_down_db, 1), (row.phase_deg, 1), (row.delay_s, 3), (row.disk, 2)
    lacks = ", ".join(row.lacks) if row.disk else "stability"
    return [row.actuator, row.law, row.loop, *(at_least(*each) for each in measures), lacks]


def worst_cells(short: "Mapping[str, Sequence[LoopRow]]") -> list[list[str]]:
    """For each scenario, its name and the cells of its loop with the least disk margin."""
    return [[name, *loop_cells(min(rows, key=lambda row: row.disk))] for name, rows in short.items()]
