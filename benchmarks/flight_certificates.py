"""How much of the 747 library is certified, the largest gusts that are, and the hand-over times."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
from _common import full_database, table

from intervalq.controllers.base import Standing
from intervalq.controllers.database import Database
from intervalq.models.design.banks import design
from intervalq.models.files.units import FOOT
from intervalq.models.fleet import read_fleet
from intervalq.simulation.margins import margins
from intervalq.synthesis.linear import train


def largest_sigma(fleet, condition):
    """By bisection, with the mismatch and the filter's error worked out again for each strength."""
    low, high = 0.0, 4.0
    for _ in range(7):
        middle = replace(condition, gust_sigma=(low + high) / 2, failures=condition.failures[:1], stall_recovery=())
        problems = design(replace(fleet, conditions=(middle,), airframes=()))[1].values()
        certified = all(train(problem, experiments=1).standing == Standing.CERTIFIED for problem in problems)
        low, high = (middle.gust_sigma, high) if certified else (low, middle.gust_sigma)
    return f"{math.floor(10 * low / FOOT) / 10} ft/s"


database, fleet, rows, order = Database.open(full_database()), read_fleet("b747"), [], list(Standing)
for condition in (each for each in fleet.conditions if each.name in ("approach", "cruise")):
    bank = database.banks[condition.name]
    distinct = {scenario.name for scenario in bank.scenarios[1:] if not scenario.same_as}
    healthy, *found = margins(database, bank.name)
    found = [row for row in found if row.scenario in distinct]
    standings = Counter(max(row.standings.values(), key=order.index) for row in found)
    delays = [min(row.hand_over) for row in found if None not in row.hand_over]
    rows.append(
        [
            bank.name,
            " / ".join(healthy.standings.values()),
            largest_sigma(fleet, condition),
            f"{len(found)} of {len(distinct)}",
            " / ".join(str(standings[s]) for s in (Standing.CERTIFIED, Standing.STATISTICAL, Standing.BEST_EFFORT)),
            " / ".join(f"{100 * np.mean([row.inside[scale] for row in found]):.1f} %" for scale in (1.0, 1.5)),
            f"{len(delays)}; median {np.median(delays):.1f} s",
        ]
    )
headers = ["", "Healthy", "Largest sigma certified when healthy", "Distinct failures with controllers"]
headers += ["Certified / statistical / best effort", "Mismatch inside its bound, at 1 / 1.5 envelopes"]
table([*headers, "Failures with a hand-over time from all three starts"], rows)
