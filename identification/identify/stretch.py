"""An unbroken stretch of a log, as the filter takes it: in steps that are short enough, with the effectors' paths."""

from dataclasses import dataclass

import numpy as np

from intervalq.identification.logs import Log, sampled
from intervalq.identification.logs.record import usual_interval
from intervalq.models.actuators import HALF_STEPS, drive, settled
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats


@dataclass(frozen=True, eq=False)
class Stretch:
    """`log` has empty rows where the recorded ones were more than `longest_step` seconds apart.

    `positions` are the effectors' at the finer times `clock`. Commands have been run through the actuators.
    """

    log: Log
    clock: Floats
    positions: Floats
    longest_step: float

    def path(self, delays: Floats) -> Floats:
        """The effectors at every half step of every row, with each surface so many seconds behind its record."""
        times, late = subdivided(self.log.time, HALF_STEPS), np.pad(delays, (0, self.positions.shape[1] - len(delays)))
        return np.column_stack(
            [np.interp(times - lag, self.clock, x) for lag, x in zip(late, self.positions.T, strict=True)]
        )


def stretch(piece: Log, airframe: Airframe, idle: Floats, longest_step: float) -> Stretch:
    """The effectors that the log lacks are held at `idle`."""
    clock = subdivided(piece.time, HALF_STEPS)
    positions = sampled(piece.time, piece.effectors, clock, idle)
    if any(piece.commanded):
        commands, driven = np.ascontiguousarray(positions[::HALF_STEPS]), positions.copy()
        actuators = settled(airframe, commands[0], usual_interval(piece.time))
        for row, dt in enumerate(np.diff(piece.time).tolist()):
            drive(actuators, commands[row], dt)
            driven[HALF_STEPS * row : HALF_STEPS * (row + 1) + 1] = actuators.path
        positions = np.where(piece.commanded, driven, positions)
    steps = np.ceil(np.diff(piece.time) / longest_step).astype(np.int64)
    recorded = np.append(0, np.cumsum(steps))
    log = piece.rows(np.repeat(np.arange(len(piece.time)), np.append(steps, 1)))
    log.time[:] = np.interp(np.arange(len(log.time)), recorded, piece.time)
    added = np.setdiff1d(np.arange(len(log.time)), recorded)
    log.readings[added] = log.effectors[added] = np.nan
    return Stretch(log, clock, positions, longest_step)


def subdivided(time: Floats, parts: int) -> Floats:
    """The times that cut each interval into equal `parts`."""
    return np.interp(np.arange(parts * (len(time) - 1) + 1) / parts, np.arange(len(time)), time)
