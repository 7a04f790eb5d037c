"""The three accidents with and without switching, each with a report, and El Al over speed and wing damage."""

from _common import full_database, table

from intervalq.cli.report import write_report
from intervalq.controllers.database import Database
from intervalq.models.files.units import KNOT
from intervalq.onboard.autopilot import Autopilot
from intervalq.simulation.loop import fly, simulate
from intervalq.simulation.trial import Strike, Trial, find_failure

database, rows = Database.open(full_database()), []


def outcome(flight):
    if flight.lost:
        return f"lost: {flight.loss}"
    return f"flies on as `{flight.selected}`, {flight.true('altitude').max() - flight.true('altitude')[-1]:.0f} m down"


for name in "el-al-1862", "colgan-3407", "air-france-447":
    flights = [simulate(database, name, switching=switching) for switching in (False, True)]
    write_report(database.path.with_name(f"{name}.html"), database, flights=flights)
    rows.append([f"`{name}`", *map(outcome, flights)])
table(["", "Without switching", "With switching"], rows)

autopilot, severities, rows = Autopilot(database, "climb"), (0.3, 0.9, 1.5, 2.0), []
for knots in 280, 260, 220, 200:
    rows.append([f"{knots} kt"])
    for severity in severities:
        strike = Strike(15.0, find_failure(autopilot.bank, f"el-al-1862:{severity}"))
        trials = [Trial("climb", (strike,), seed, airspeed=knots * KNOT) for seed in range(5)]
        lost = [
            sum(fly(autopilot, trial, variant).lost for trial in trials) for variant in ("no-switching", "switching")
        ]
        rows[-1].append("{} / {}".format(*lost))
table(["Lost of 5, without / with switching", *(f"Wing damage {s}" for s in severities)], rows)
