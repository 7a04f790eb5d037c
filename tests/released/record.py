"""Record what release 0.1.0 does with `fleet1.h5`, which it wrote. Run it with that release installed."""

from pathlib import Path

import numpy as np

from intervalq.controllers.database import Database
from intervalq.simulation.loop import simulate

HERE = Path(__file__).parent
database, recorded = Database.open(HERE / "fleet1.h5"), {}
for seed, failure in enumerate(database.failures):
    flight = simulate(database, failure, seed=seed, seconds=25, gust_sigma=0.9)
    for field in "measurements", "commands", "states", "statuses", "selections":
        recorded[f"{failure}/{field}"] = getattr(flight, field)
for name, controller in database.controllers.items():
    limits = controller.problem.states
    states = (
        np.random.default_rng(0).uniform(limits.low, limits.high, (12, len(limits.low)))
        * np.geomspace(0.01, 1, 12)[:, None]
    )
    recorded[f"{name}/states"] = states
    recorded |= {f"{name}/{field}": values for field, values in vars(controller.query(states)).items()}
np.savez_compressed(HERE / "recorded.npz", **recorded)
