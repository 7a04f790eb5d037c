"""The onboard step, selection among many models, and the closed loop, on the full 747 database."""

import time
from dataclasses import replace

import numpy as np
import psutil
from _common import INTERVALQ, full_database, measure, table

from intervalq.controllers.database import Database
from intervalq.onboard.autopilot import Autopilot
from intervalq.onboard.selector import Selector
from intervalq.simulation.campaign.plan import Plan
from intervalq.simulation.loop import fly
from intervalq.simulation.plant import TablePlant
from intervalq.simulation.sensors import Sensors
from intervalq.simulation.trial import Trial


class Timed(Autopilot):
    """Times each step of the flights that it flies."""

    def step(self, *arguments, **commands):
        start = time.perf_counter()
        command = super().step(*arguments, **commands)
        STEPS.append(time.perf_counter() - start)
        return command


STEPS = []
database = Database.open(full_database())
pilot = Timed(database, prepare="all")
trials = [Plan().trial(database.banks, 70_000_000 + i) for i in range(151)]
fly(pilot, trials.pop(0))
STEPS.clear()
start = time.perf_counter()
flights = [fly(pilot, trial) for trial in trials]
speed = sum(flight.time[-1] for flight in flights) / (time.perf_counter() - start)
median, tail, worst = np.percentile(STEPS, [50, 99.9, 100]) * 1e6
switches = sum(len(flight.switches) for flight in flights)
rows = [
    (f"Onboard step, median of {len(STEPS):,} with {switches} switches", f"{median:.0f} us", "250 us"),
    ("Onboard step, 99.9th percentile (worst)", f"{tail:.0f} us ({worst:.0f} us)", "2,000 us"),
    ("Closed loop, set-up included", f"{speed:.0f} x real time", "200 x"),
]

bank, random = database.banks["approach"], np.random.default_rng(0)
picks = np.append(0, random.integers(1, len(bank.scenarios), 999))
signatures = bank.signatures[picks] * random.uniform(0.5, 1.5, (1000, 1))
scenarios = tuple(bank.scenarios[i] for i in picks)
selector = Selector(replace(bank, scenarios=scenarios, signatures=signatures, spreads=bank.spreads[picks]))
covariance, times = np.diag(bank.tolerance**2), []
for estimate in signatures[random.integers(0, 1000, 3000)]:
    start = time.perf_counter()
    selector.measure(estimate, covariance)
    selector.decide(estimate)
    times.append(time.perf_counter() - start)
rows.append(("Selection among 1,000 models, median", f"{np.median(times) * 1e6:.0f} us", "100 us"))

autopilot, trial, frames, used = Autopilot(database, "approach"), Trial("approach", ()), round(36_000 / bank.dt), []
plant, sensors = TablePlant(bank, trial, frames), Sensors(bank.assumptions, trial, frames)
autopilot.reset(plant.commands)
for frame in range(frames):
    z = sensors.read(plant.truth(), frame, 0.0)
    plant.step(autopilot.step(z, heading=frame // 1500, altitude=900.0).action, 0.0)
    if frame in (1000, frames - 1):
        used.append(psutil.Process().memory_info().rss / 1e6)
rows.append(("Memory growth over ten hours of flight", f"{used[1] - used[0]:.1f} MB", "none"))

cost = measure(*INTERVALQ, "campaign", database.path, "--runs", 1000, "--seed", 71, "--variant", "switching")
rows.append(("`campaign`, 1,000 flights of one variant, 2 workers", f"{cost.seconds:.0f} s", "300 s"))
table(["", "Measured", "Target"], rows)
