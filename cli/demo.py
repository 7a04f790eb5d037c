"""The whole pipeline in one call."""

from pathlib import Path

from intervalq.cli.report.page import check_report, write_report
from intervalq.models.files.builtin import builtin
from intervalq.models.files.writes import writing
from intervalq.simulation.flight import Flight
from intervalq.simulation.loop import simulate
from intervalq.synthesis.batch import synthesize

FAILURE = "elevator-reversal"


def run_demo(out: str | Path = "out", *, workers: int | None = None) -> list[Flight]:
    """Write `controllers.h5` and `report.html` to `out`, and return the flights without and with switching."""
    out = Path(out)
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    check_report(out / "report.html")
    database = synthesize(builtin("fleets")["demo"], out / "controllers.h5", workers=workers)
    flights = [simulate(database, FAILURE, switching=switching, land=True) for switching in (False, True)]
    write_report(out / "report.html", database, flights=flights)
    return flights
