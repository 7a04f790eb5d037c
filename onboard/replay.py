"""The onboard selector and monitor over a recorded flight, which they watch and do not fly."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from intervalq.controllers.database import Database
from intervalq.identification.identify.calibration import calibrated
from intervalq.identification.identify.survey import at_density, survey
from intervalq.identification.logs import ColumnMap, Log, LogFiles, read_log, sampled
from intervalq.identification.logs.record import GAP_INTERVALS, runs, usual_interval
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats, Integers
from intervalq.models.design.bank import Bank, choose_bank
from intervalq.models.errors import InputError
from intervalq.models.failures import SENSORS
from intervalq.onboard.autopilot import Autopilot
from intervalq.onboard.events import Cause, Event, Kind

LONGEST_DROPOUT = 3.0  # A sensor that is away, or stuck, for no more than this many seconds has not failed.
ENGINE_ONSET = 5.0  # An engine starts to fail no more than this many seconds before it is noticed.
_SAME_TIME = 0.02  # As a share of a frame.
_NEAR = 0.51  # The same, for a reading that counts as a frame's.
_ENGINE_SMOOTHING = 0.5  # In an engine's lags.


@dataclass(frozen=True, eq=False)
class Replay:
    """One row for each of the bank's frames, at the log's own clock.

    `selections` are indices into `bank.scenarios`. `parameters` and `deviations` are the filter's, for
    `bank.parameters`. `unknown` says whether the aircraft was near no stored model at the end.
    """

    bank: Bank
    time: Floats
    selections: Integers
    parameters: Floats
    deviations: Floats
    unknown: bool
    events: tuple[Event, ...]
    notes: tuple[str, ...]

    @property
    def selected(self) -> str:
        """The model that was held at the end."""
        return self.bank.names[self.selections[-1]]

    def summary(self) -> dict[str, Any]:
        """What `intervalq replay` shows."""
        switches = sum(event.kind is Kind.SWITCH for event in self.events)
        held = np.bincount(self.selections) * self.bank.dt
        return {
            "condition": self.bank.name,
            "selected": self.selected,
            "unknown": self.unknown,
            "switches": switches,
            "warnings": len(self.events) - switches,
            "seconds_selected": {
                name: round(s, 6) for name, s in zip(self.bank.names, held.tolist(), strict=False) if s
            },
            "events": [event.row() for event in self.events],
            "notes": self.notes,
        }


def replay(database: Database, log: LogFiles, *, condition: str | None = None, columns: ColumnMap = None) -> Replay:
    """Run the filter, the selector and the monitor over a log, by default at the nearest flight condition.

    Commands that are given as angles are taken as they are. Other surfaces are first put in the aircraft's signs,
    and zeroed.
    """
    bank = choose_bank(database.banks, condition)
    record = read_log(log, bank.airframe, columns)
    banks = [bank] if condition else database.banks.values()
    bank = database.banks[record.nearest({b.name: (b.trim.state[af.SPEED], b.trim.state[af.ALTITUDE]) for b in banks})]
    recording = survey(at_density(record, bank.airframe, None), bank.airframe, bank.trim)
    a, autopilot, notes = bank.airframe, Autopilot(database, bank.name, prepare="none"), tuple(recording.remarks())
    pieces = calibrated(recording, zero=bool(record.unsigned) or not any(record.commanded[: a.surface_count]))
    result, doubt = _watch(autopilot, bank, pieces, notes)
    changes = [event.time for event in result.events if event.kind in (Kind.CHANGE, Kind.SWITCH)]
    if record.thrust_known or len(a.jets) < 2 or not changes:
        return result
    # Thrust that is worked out from the motion hides a dead engine's loss, and leaves only its yaw to be explained.
    other, its_doubt = _watch(autopilot, bank, [_with_one_engine_out(piece, a, changes[0]) for piece in pieces], notes)
    failure = bank.scenarios[other.selections[-1]].failure
    return other if its_doubt < doubt and any(effect.kind == "engine-out" for effect in failure.effects) else result


def _with_one_engine_out(piece: Log, airframe: af.Airframe, noticed: float) -> Log:
    """The piece with the throttles that would give its thrust if an engine had died just before it was `noticed`."""
    effectors, engines = piece.effectors.copy(), len(airframe.jets)
    throttles, onset = effectors[:, airframe.surface_count :], np.searchsorted(piece.time, noticed - ENGINE_ONSET)
    if onset < len(throttles):
        needed = throttles[onset:] * engines / (engines - 1)
        # While the dying engine still pushes, the others need not.
        dead = piece.time[onset:, None] > noticed
        throttles[onset:] = np.where(dead, needed, np.minimum(needed, throttles[onset]))
    return replace(piece, effectors=effectors)


def _watch(
    autopilot: Autopilot, bank: Bank, pieces: list[Log], notes: tuple[str, ...]
) -> tuple[Replay, tuple[float, ...]]:
    """The replay, and what is against it: an unknown aircraft, else the alarms, else its last model's distance."""
    frames, events = [_frames(piece, bank) for piece in pieces], []
    time = np.concatenate([times for times, _, _ in frames])
    selections, row = np.zeros(len(time), dtype=np.int64), 0
    parameters, variances = np.zeros((2, len(time), len(bank.parameters)))
    for times, readings, applied in frames:
        autopilot.reset(applied[0])
        autopilot.keep_to_bank()  # It only watches.
        silences = _Silences(readings, bank.dt, pieces[0].coarse)
        for frame, (now, z, given) in enumerate(zip(times.tolist(), readings, applied, strict=True)):
            raised = silences.correct(frame, autopilot.step(z, applied=given).events)
            events += [event._replace(time=round(now, 6)) for event in raised]
            ekf, selections[row] = autopilot.observer.filter, autopilot.observer.selector.selected
            parameters[row], variances[row] = ekf.x[ekf.parameters], ekf.P.diagonal()[ekf.parameters]
            row += 1
    selector, alarms = autopilot.observer.selector, sum(event.cause is Cause.ALARM for event in events)
    result = Replay(
        bank, time, selections, parameters, np.sqrt(variances), bool(selector.unknown), tuple(events), notes
    )
    return result, (result.unknown, alarms, selector.least)


class _Silences:
    """Tells a sensor that has failed from one that the recorder lacks, or reads seldom or coarsely."""

    def __init__(self, readings: Floats, dt: float, coarse: tuple[str, ...]) -> None:
        self._lost: dict[int, list[Event]] = defaultdict(list)
        self._stuck: dict[str, list[slice]] = defaultdict(list)
        for name, column in zip(SENSORS, readings.T, strict=False):
            if len(seen := np.flatnonzero(np.isfinite(column))) < 2:
                continue
            longest = max(LONGEST_DROPOUT / dt, GAP_INTERVALS * float(np.median(np.diff(seen))))
            for gap in runs(np.isnan(column)):
                self._lost[gap.start] += [Event(0.0, Cause.MISSING, name)] * (gap.stop - gap.start > longest)
            repeats = runs(np.diff(column, prepend=np.nan) == 0)
            self._stuck[name] = [run for run in repeats if run.stop - run.start > longest and name not in coarse]

    def correct(self, frame: int, events: tuple[Event, ...]) -> list[Event]:
        """A frame's events, in which a sensor is missing or frozen only if it stays so for unusually long."""
        return self._lost.get(frame, []) + [
            event
            for event in events
            if event.cause is not Cause.MISSING
            and (event.cause is not Cause.FROZEN or any(r.start <= frame < r.stop for r in self._stuck[event.subject]))
        ]


def _frames(piece: Log, bank: Bank) -> tuple[Floats, Floats, Floats]:
    """Each frame's time, its measurement, and the commands for the frame before it."""
    dt, a = bank.dt, bank.airframe
    times = piece.time[0] + dt * np.arange(int((piece.time[-1] - piece.time[0]) / dt + _SAME_TIME) + 1)
    if len(times) < 2:
        raise InputError(f"{piece.source}: the stretch at {piece.time[0]:.1f} s is shorter than a frame. Remove it.")
    readings = np.full((len(times), len(SENSORS) + 1), np.nan)
    for i, column in enumerate(piece.readings.T):
        if len(seen := np.flatnonzero(np.isfinite(column))) > 1:
            at = piece.time[seen]
            after = np.searchsorted(at, times).clip(1, len(at) - 1)
            # A reading is interpolated to a frame that it is near, and no frame is invented across a gap.
            near = np.minimum(np.abs(at[after] - times), np.abs(times - at[after - 1])) < _NEAR * dt
            readings[near, i] = np.interp(times[near], at, column[seen])

    def effectors(ahead: float) -> Floats:
        return sampled(piece.time, piece.effectors, times + ahead, bank.trim.commands)

    # A logged command is reached by the next row, or by the next frame where the log leaves frames out.
    commands = effectors(-min(dt, usual_interval(piece.time)))
    for i, effector in enumerate(a.effectors):
        if not piece.commanded[i] and effector.role is af.Role.THRUST:
            commands[:, i] = _before_two_lags(effectors(a.engine_delay - dt / 2)[:, i], effector.lag / dt)
        elif not piece.commanded[i]:
            # The command that takes a lagging surface to where it was measured.
            commands[:, i] = (position := effectors(0)[:, i]) + effector.lag * np.gradient(position, dt)
    return times, readings, commands


def _before_two_lags(thrust: Floats, lag: float) -> Floats:
    """The command that gives this thrust through two lags of so many frames, smoothed against the noise."""
    command = gaussian_filter1d(thrust, max(_ENGINE_SMOOTHING * lag, 1), mode="nearest")
    for _ in range(2):
        command = command + lag * np.gradient(command)
    return command
