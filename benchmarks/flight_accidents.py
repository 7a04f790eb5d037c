"""The three accidents with and without switching, each with a report, and El Al over speed and wing damage."""

from _common import FULL, flight_options, full_database, table

from intervalq.cli.report import write_report
from intervalq.controllers.database import Database
from intervalq.models.files.units import KNOT
from intervalq.onboard.autopilot import Autopilot
from intervalq.simulation.loop import fly, simulate
from intervalq.simulation.trial import Strike, Trial, find_failure


def outcome(flight):
    if flight.lost:
        return f"lost: {flight.loss}"
    return f"flies on as `{flight.selected}`, {flight.true('altitude').max() - flight.true('altitude')[-1]:.0f} m down"


def accidents():
    rows = []
    FULL.parent.mkdir(parents=True, exist_ok=True)
    for name in "el-al-1862", "colgan-3407", "air-france-447":
        flights = [simulate(database, name, seed=options.seed, switching=switching) for switching in (False, True)]
        write_report(FULL.with_name(f"{name}.html"), database, flights=flights)
        rows.append([f"`{name}`", *map(outcome, flights)])
    table(["", "Without switching", "With switching"], rows)


def sweep():
    autopilot, severities, rows = Autopilot(database, "climb"), (0.3, 0.9, 1.5, 2.0), []
    seeds = range(options.seed, options.seed + max(1, round(5 * options.scale)))
    for knots in 280, 260, 220, 200:
        rows.append([f"{knots} kt"])
        for severity in severities:
            strike = Strike(15.0, find_failure(autopilot.bank, f"el-al-1862:{severity}"))
            trials = [Trial("climb", (strike,), seed, airspeed=knots * KNOT) for seed in seeds]
            lost = [
                sum(fly(autopilot, trial, variant).lost for trial in trials)
                for variant in ("no-switching", "switching")
            ]
            rows[-1].append("{} / {}".format(*lost))
    table([f"Lost of {len(seeds)}, without / with switching", *(f"Wing damage {s}" for s in severities)], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accidents, sweep)}
    options = flight_options(__doc__, parts, seed=204)
    database = Database.open(options.database or full_database())
    for name in options.only:
        parts[name]()
