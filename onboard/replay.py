"""The onboard selector and monitor over a recorded flight, which they watch and do not fly."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from intervalq.controllers.database import Database
from intervalq.identification.identify.estimation import at_density, survey, zeroed
from intervalq.identification.logs import ColumnMap, Log, read_log, sampled
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats, Integers
from intervalq.models.design.bank import Bank, choose_bank
from intervalq.models.errors import InputError
from intervalq.onboard.autopilot import Autopilot
from intervalq.onboard.events import Event, Kind

_SAME_TIME = 0.02  # As a share of a frame.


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


def replay(
    database: Database, log: str | os.PathLike[str], *, condition: str | None = None, columns: ColumnMap = None
) -> Replay:
    """Run the filter, the selector and the monitor over a CSV log, by default at the nearest flight condition.

    A log of commands is taken as it is. A log of measured surfaces is first put in the aircraft's signs and zeroed.
    """
    bank = choose_bank(database.banks, condition)
    record = read_log(log, bank.airframe, columns)
    banks = [bank] if condition else database.banks.values()
    bank = database.banks[record.nearest({b.name: (b.trim.state[af.SPEED], b.trim.state[af.ALTITUDE]) for b in banks})]
    a = bank.airframe
    if any(record.commanded[: a.surface_count]):
        pieces, notes = (
            record.pieces(a.surface_count),
            record.remarks(a, np.ones(a.surface_count), [True] * a.surface_count),
        )
    else:
        recording = survey(at_density(record, a, None), a)
        pieces, notes = zeroed(recording), record.remarks(a, recording.signs, recording.felt)
    autopilot, events = Autopilot(database, bank.name), []
    frames = [_frames(piece, bank) for piece in pieces]
    time = np.concatenate([times for times, _, _ in frames])
    selections, row = np.zeros(len(time), dtype=np.int64), 0
    parameters, variances = np.zeros((2, len(time), len(bank.parameters)))
    for times, readings, applied in frames:
        autopilot.reset(applied[0])
        for now, z, given in zip(times.tolist(), readings, applied, strict=True):
            raised = autopilot.step(z, applied=given).events
            # A sensor that the log never had is in the notes, and is no fault.
            real = (e for e in raised if not (e.kind is Kind.SENSOR and e.subject in record.absent))
            events += [event._replace(time=round(now, 6)) for event in real]
            ekf, selections[row] = autopilot.observer.filter, autopilot.observer.selector.selected
            parameters[row], variances[row] = ekf.x[ekf.parameters], ekf.P.diagonal()[ekf.parameters]
            row += 1
    unknown = bool(autopilot.observer.selector.unknown)
    return Replay(bank, time, selections, parameters, np.sqrt(variances), unknown, tuple(events), tuple(notes))


def _frames(piece: Log, bank: Bank) -> tuple[Floats, Floats, Floats]:
    """Each frame's time, its measurement, and the commands for the frame before it."""
    dt = bank.dt
    times = piece.time[0] + dt * np.arange(int((piece.time[-1] - piece.time[0]) / dt + _SAME_TIME) + 1)
    if len(times) < 2:
        raise InputError(f"{piece.source}: line {piece.lines[0]}: this stretch is shorter than a frame. Remove it.")
    readings = np.full((len(times), piece.readings.shape[1] + 1), np.nan)
    for i, column in enumerate(piece.readings.T):
        if len(seen := np.flatnonzero(np.isfinite(column))) > 1:
            at = piece.time[seen]
            after = np.searchsorted(at, times).clip(1, len(at) - 1)
            # A reading is interpolated to a frame that it is near, and no frame is invented across a gap.
            near = np.minimum(np.abs(at[after] - times), np.abs(times - at[after - 1])) < 0.51 * dt
            readings[near, i] = np.interp(times[near], at, column[seen])
    now, before = (sampled(piece.time, piece.effectors, at, bank.trim.commands) for at in (times, times - dt))
    # The command that takes a lagging surface to where it was measured.
    lags = np.array([e.lag * (e.role is not af.Role.THRUST) for e in bank.airframe.effectors])
    return times, readings, np.where(piece.commanded, before, now + lags * np.gradient(now, dt, axis=0))
