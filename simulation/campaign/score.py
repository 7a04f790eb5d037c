"""How one flight went, in a few numbers."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from intervalq.controllers.database import Database
from intervalq.controllers.linear.controller import LinearController
from intervalq.controllers.linear.risk import samples
from intervalq.models.airframe import MOTIONS
from intervalq.models.arrays import Flags
from intervalq.models.design.bank import AXES
from intervalq.models.problem import RISK
from intervalq.onboard.events import Cause, Kind
from intervalq.simulation.claims import is_unseen
from intervalq.simulation.flight import Flight
from intervalq.simulation.touchdown import Touchdown


@dataclass(frozen=True)
class Score:
    """Errors are root mean squares from the failure on, in degrees.

    `exceeded` says that the true motion broke a limit of the right model, and `warned_first` that a warning came
    between the failure and that. A switch or a warning is false while nothing has damaged the aircraft.

    The flight is cut into `minutes` that each begin at a certified step, and end early at a failure. `summed_risk` adds
    up the risks of those steps, and a limit was touched in the `wrongly_certified` ones. `tails` are the flight's.
    `seconds_to_certify` runs from the failure to the first certified step after the change was noticed,
    and `seconds_to_exceed` to the first limit that was broken.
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
    certified_seconds: float
    certified_on_wrong_model: int
    minutes: int
    summed_risk: float
    tails: dict[str, tuple[int, ...]]
    touchdown: Touchdown | None = None
    recovering_steps: int = 0
    designs: int = 0
    false_designs: int = 0
    seconds_to_certify: float | None = None
    seconds_to_exceed: float | None = None


def _beyond_limits(flight: Flight, index: int, database: Database) -> Flags:
    """For each frame and each motion, whether the truth is outside one scenario's limits at that frame's point."""
    beyond = np.zeros((len(flight.time), MOTIONS), dtype=bool)
    for point in set(flight.points.tolist()):
        bank = database.banks[flight.conditions[point]]
        frames = np.flatnonzero(flight.points == point)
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


def _minutes(flight: Flight) -> list[slice]:
    """Successive stretches of up to a minute, each from a certified step on. None spans an unseen failure."""
    unseen, minutes, frame = np.append(is_unseen(flight.trial, flight.time), True), [], 0
    starts, ends = np.flatnonzero((flight.risks <= RISK) & ~unseen[:-1]), np.flatnonzero(unseen)
    while (at := np.searchsorted(starts, frame)) < len(starts):
        start = int(starts[at])
        frame = min(start + samples(flight.bank.dt), int(ends[np.searchsorted(ends, start)]))
        minutes.append(slice(start, frame))
    return minutes


def score(flight: Flight, database: Database) -> Score:
    bank, struck = flight.bank, flight.trial.failure_time
    after = flight.time >= min(struck, flight.time[-1])
    outside = _beyond_limits(flight, bank.names.index(flight.right[0]), database)
    # A limit is broken by crossing it. The aircraft may be outside the damaged model's limits before the damage.
    beyond = np.append(False, (outside[1:] & ~outside[:-1]).any(axis=1)) & after
    first_beyond = flight.time[beyond.argmax()] if beyond.any() else flight.time[-1]
    certified = flight.statuses == 0
    minutes, right = _minutes(flight), [bank.names.index(name) for name in flight.right]
    first = min((strike.time for strike in flight.trial.strikes), default=0.0)
    wrong = (flight.time >= struck) & ~np.isin(flight.selections, right) | (flight.time < first) & (
        flight.selections != 0
    )
    damaging = [
        s.time for s in flight.trial.strikes if any(not e.kind.startswith("sensor-") for e in s.failure.effects)
    ]
    healthy = float(min([*damaging, flight.time[-1]]))
    false = Counter(event.kind for event in flight.events if event.time < healthy - 1e-9)
    noticed = (e.time for e in flight.events if e.time >= struck and e.kind in (Kind.CHANGE, Kind.SWITCH))
    again = flight.time[certified & (flight.time > next(noticed, np.inf))]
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
        wrongly_certified=sum(bool(flight.touched[minute].any()) for minute in minutes),
        certified_seconds=float(certified.sum() * bank.dt),
        certified_on_wrong_model=int((certified & wrong & ~flight.redesigned).sum()),
        minutes=len(minutes),
        summed_risk=float(sum(flight.risks[minute.start] for minute in minutes)),
        tails=flight.tails,
        touchdown=flight.touchdown,
        recovering_steps=int(flight.recovering.sum()),
        designs=len(flight.designs),
        false_designs=sum(e.cause is Cause.DESIGNING and e.time < healthy - 1e-9 for e in flight.events),
        seconds_to_certify=float(again[0] - struck) if len(again) else None,
        seconds_to_exceed=float(first_beyond - struck) if beyond.any() or flight.lost else None,
    )
