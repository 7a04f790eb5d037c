"""The whole pipeline in one call."""

from pathlib import Path

from intervalq.cli.output import say
from intervalq.cli.report.page import check_report, touched_down, write_report
from intervalq.models.files.builtin import builtin
from intervalq.models.files.writes import writing
from intervalq.simulation.flight import Flight
from intervalq.simulation.loop import simulate
from intervalq.simulation.touchdown import BOX
from intervalq.synthesis.batch import synthesize

FAILURE = "elevator-reversal"


def run_demo(out: str | Path = "out", *, workers: int | None = None) -> list[Flight]:
    """Write `controllers.h5` and `report.html` to `out`, and say how the flights ended.

    Returns the flights without and with switching.
    """
    out = Path(out)
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    check_report(out / "report.html")
    database = synthesize(builtin("fleets")["demo"], out / "controllers.h5", workers=workers)
    flights = [simulate(database, FAILURE, switching=switching, land=True) for switching in (False, True)]
    write_report(out / "report.html", database, flights=flights)
    for flight in flights:
        say(f"With {FAILURE} and {flight.variant.replace('-', ' ')}, the 747 {_ending(flight)}.")
    return flights


def _ending(flight: Flight) -> str:
    if flight.lost or not flight.touchdown:
        return f"was lost after {flight.time[-1]:.0f} s: {flight.loss}"
    return f"{touched_down(flight.touchdown)}: {' and '.join(flight.touchdown.beyond(BOX)) or 'in the box'}"
