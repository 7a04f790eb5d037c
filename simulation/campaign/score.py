"""How one flight went, in a few numbers."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from intervalq.controllers.database import Database
from intervalq.controllers.linear.controller import LinearController
from intervalq.models.airframe import MOTIONS
from intervalq.models.arrays import Flags, Integers
from intervalq.models.design.bank import AXES
from intervalq.onboard.events import Kind
from intervalq.simulation.flight import Flight
from intervalq.simulation.touchdown import Touchdown


@dataclass(frozen=True)
class Score:
    """Errors are root mean squares from the failure on, in degrees.

    `exceeded` says that the true motion broke a limit of the right model, and `warned_first` that a warning came
    between the failure and that. `wrongly_certified` counts the certified steps at which it broke a limit of the model
    in use. A switch or a warning is false while nothing has damaged the aircraft.
    """

    loss: str
    selected: str
    right: bool
    nearest: bool
    seconds_to_select: float | None
    exceeded: bool
    warned_first: bool
    height_lost: float
    bank_error: float
    path_error: float
    switches: int
    warnings: dict[str, int]
    healthy_seconds: float
    false_switches: int
    false_inversions: int
    steps: int
    certified_steps: int
    wrongly_certified: int
    touchdown: Touchdown | None = None


def _beyond_limits(flight: Flight, scenarios: Integers, database: Database) -> Flags:
    """For each frame and each motion, whether the truth is outside that frame's scenario's limits at its point."""
    beyond = np.zeros((len(flight.time), MOTIONS), dtype=bool)
    for point, index in set(zip(flight.points.tolist(), scenarios.tolist(), strict=True)):
        bank = database.banks[flight.conditions[point]]
        frames = np.flatnonzero((flight.points == point) & (scenarios == index))
        scenario = bank.scenarios[index]
        if not all(scenario.controllers.get(axis) in database.controllers for axis in AXES):
            scenario = bank.scenarios[0]
        for axis, signals in AXES.items():
            controller, rows = database.controllers[scenario.controllers[axis]], signals.rows
            assert scenario.trim and isinstance(controller, LinearController)
            departure, limits = flight.truth[frames][:, rows] - scenario.trim.state[rows], controller.problem.states
            beyond[np.ix_(frames, rows)] = (departure < limits.low[: len(rows)]) | (
                departure > limits.high[: len(rows)]
            )
    return beyond


def score(flight: Flight, database: Database) -> Score:
    bank, struck = flight.bank, flight.trial.failure_time
    after = flight.time >= min(struck, flight.time[-1])
    outside = _beyond_limits(flight, np.full(len(flight.time), bank.names.index(flight.right[0])), database)
    # A limit is broken by crossing it. The aircraft may be outside the damaged model's limits before the damage.
    beyond = np.append(False, (outside[1:] & ~outside[:-1]).any(axis=1)) & after
    first_beyond = flight.time[beyond.argmax()] if beyond.any() else flight.time[-1]
    certified = flight.statuses == 0
    wrongly = int(_beyond_limits(flight, flight.selections, database)[certified].any(axis=1).sum())
    damaging = [
        s.time for s in flight.trial.strikes if any(not e.kind.startswith("sensor-") for e in s.failure.effects)
    ]
    healthy = float(min([*damaging, flight.time[-1]]))
    false = Counter(event.kind for event in flight.events if event.time < healthy - 1e-9)
    altitude = flight.true("altitude")[after]
    path = np.arcsin(np.clip(flight.true("climb_rate") / flight.true("airspeed"), -1, 1))
    return Score(
        loss=flight.loss,
        selected=flight.selected,
        right=flight.selected in flight.right,
        nearest=flight.selected == flight.right[0],
        seconds_to_select=flight.seconds_to_select,
        exceeded=bool(beyond.any()) or flight.lost,
        warned_first=any(struck <= event.time <= first_beyond + 1e-9 for event in flight.warnings),
        height_lost=float(altitude[0] - altitude.min()),
        bank_error=float(np.degrees(np.sqrt(np.mean((flight.true("bank") - flight.wanted_bank)[after] ** 2)))),
        path_error=float(np.degrees(np.sqrt(np.mean(path[after] ** 2)))),
        switches=len(flight.switches),
        warnings=dict(Counter(str(event.kind) for event in flight.warnings)),
        healthy_seconds=healthy,
        false_switches=false[Kind.SWITCH],
        false_inversions=false[Kind.INVERSION],
        steps=len(certified),
        certified_steps=int(certified.sum()),
        wrongly_certified=wrongly,
        touchdown=flight.touchdown,
    )
