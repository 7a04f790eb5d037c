"""Take out of a log what is no reading of the flight: placeholders, repeats, and time on the ground."""

import math
from dataclasses import replace

import numpy as np

from intervalq.identification.logs.record import MIN_ROWS, Log, Signal, longest_bridge, runs, sampled
from intervalq.models import airframe as af
from intervalq.models.airframe import GRAVITY, Airframe
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import SEA_LEVEL_DENSITY
from intervalq.models.errors import InputError

FEW_VALUES = (
    3  # Impossible readings are placeholders if they take no more values than this. Otherwise, a unit is wrong.
)
JUMP = 15.0  # A step is a jump if it is this many times
LARGE_STEP = 90  # this percentile of a signal's steps.
REPEATING = 0.3  # A signal is slow or coarse if this share of its samples repeat the one before.
REGULAR = 0.8  # It is slow if this share of its values are held equally long,
SMALL_STEPS = 0.3  # and coarse if this share of its steps are of the one smallest size.
ROUNDING = 0.2
# These are assumed. The speeds are shares of the stall speed at sea level.
TAXI_SPEED = 0.6
FLYING_SPEED = 1.2
GROUND_HEIGHT = 3.0  # Metres.
GROUND_MARGIN = 2.0  # Seconds before a touchdown and after a lift-off.
LONGEST_ROLL = 60.0  # Seconds.
QUIET = 0.3  # A parked aircraft's rates are below this share of those in flight.


def without_impossible(signal: Signal, name: str, largest: float) -> tuple[Signal, Floats]:
    """The signal without the values that its quantity cannot have, and their times."""
    with np.errstate(invalid="ignore"):
        impossible = np.abs(signal.values) > largest
    # An autopilot's own topics have no unit to get wrong, and a hard landing is full of such values.
    claimed = bool(signal.unit) or signal.lines is not None
    if (claimed and len(np.unique(signal.values[impossible])) > FEW_VALUES) or impossible.all():
        raise InputError(
            f"{signal.place(int(impossible.argmax()))}, column {signal.label}: the value is too large for {name}. "
            "Check the column's unit, and leave a cell empty where there is no reading."
        )
    return replace(signal, values=np.where(impossible, np.nan, signal.values)), signal.time[impossible]


def without_dropouts(signal: Signal) -> tuple[Signal, Floats]:
    """The signal without the constant values that it jumps to and back from, and their times."""
    seen = np.flatnonzero(np.isfinite(signal.values))
    steps = np.diff(signal.values[seen])
    changes = np.flatnonzero(steps)
    if len(changes) < MIN_ROWS:
        return signal, np.empty(0)
    jumps = steps[changes] * (np.abs(steps[changes]) > JUMP * np.percentile(np.abs(steps[changes]), LARGE_STEP))
    values = signal.values.copy()
    for k in np.flatnonzero(jumps[:-1] * jumps[1:] < 0):
        # Between two dropouts, one good sample looks like a third.
        if np.isfinite(values[seen[changes[k]]]):
            values[seen[changes[k] + 1 : changes[k + 1] + 1]] = np.nan
    return replace(signal, values=values), signal.time[np.isnan(values) & np.isfinite(signal.values)]


def without_zeros(signal: Signal, suspect: Floats) -> tuple[Signal, Floats]:
    """The signal without the runs of zeros that lie wholly in the `suspect` times, and their times."""
    values, doubted = signal.values.copy(), np.isin(signal.time, suspect)
    for run in runs(values == 0) if doubted.any() else ():
        if doubted[run].all():
            values[run] = np.nan
    return replace(signal, values=values), signal.time[np.isnan(values) & np.isfinite(signal.values)]


def without_repeats(signal: Signal, noise: float) -> tuple[Signal, str | None, bool]:
    """A slow sensor's fresh samples, or a coarse one's steps smoothed. Also a note, and whether it was coarse.

    Steps that are far below the usual `noise` of such a sensor are only rounding, and earn no note.
    """
    seen = np.flatnonzero(np.isfinite(signal.values))
    time, values = signal.time[seen], signal.values[seen]
    fresh = np.flatnonzero(np.diff(values)) + 1
    if not 0 < len(fresh) < (1 - REPEATING) * (len(values) - 1):
        return signal, None, False
    steps, lengths, cleaned = np.abs(np.diff(values))[fresh - 1], np.diff(fresh), np.full(len(signal.time), np.nan)
    if np.mean(steps < 1.5 * steps.min()) > SMALL_STEPS:
        # As the reading changes, the truth is halfway between the two values.
        crossings = [(series[fresh] + series[fresh - 1]) / 2 for series in (time, values)]
        cleaned[seen] = np.interp(
            time, np.r_[time[0], crossings[0], time[-1]], np.r_[values[0], crossings[1], values[-1]]
        )
        note = f"The column {signal.label} comes in steps, which were smoothed."
        return replace(signal, values=cleaned), note if steps.min() > ROUNDING * noise else None, True
    if len(lengths) >= MIN_ROWS and np.mean((np.abs(lengths - np.median(lengths)) <= 1) & (lengths > 1)) > REGULAR:
        cleaned[seen[np.r_[0, fresh]]] = values[np.r_[0, fresh]]
        note = f"The column {signal.label} repeats each reading, and only the first of each is used."
        return replace(signal, values=cleaned), note, False
    return signal, None, False


def airborne(log: Log, airframe: Airframe) -> Log:
    """The log without its time on the ground. An airspeed that falls away while the flight goes on is dropped too."""
    most_lift = airframe.table[:, af.LIFT, af.BY_ONE].max()
    stall = math.sqrt(2 * airframe.mass * GRAVITY / (SEA_LEVEL_DENSITY * airframe.area * most_lift))
    speed = sampled(log.time, log.reading("airspeed")[:, None], log.time, np.zeros(1))[:, 0]
    slow, ground = speed < TAXI_SPEED * stall, np.zeros(len(speed), dtype=bool)
    lost = ground.copy()
    for run in runs(slow):
        if _still_flying(log, run, speed > stall):
            lost[run] = True
        else:
            ground[_with_rolls(log, run, speed < FLYING_SPEED * stall)] = True
    label = log.origins["airspeed"].label
    if np.count_nonzero(~ground) < MIN_ROWS:
        raise InputError(
            f"{log.source}: the aircraft never flies: {label} reaches {speed.max():.3g} m/s, and it stalls at "
            f"{stall:.3g}. Check the column's unit and the aircraft."
        )
    if lost.any():
        note = f"The column {label} falls away in flight, first at {log.time[lost][0]:.1f} s. It is left out there."
        log = log.with_reading("airspeed", np.where(lost, np.nan, log.reading("airspeed")), note)
    if ground.any():
        spans = ", ".join(f"{log.time[run.start]:.1f} to {log.time[run.stop - 1]:.1f} s" for run in runs(ground)[:4])
        log = replace(log.rows(~ground), notes=(*log.notes, f"The time on the ground is left out: {spans}."))
    return log


def _still_flying(log: Log, slow: slice, fast: np.ndarray) -> bool:
    """Whether the airspeed fell at once from that of flight, while the aircraft went on moving as before."""
    read = np.flatnonzero(np.isfinite(log.reading("airspeed")[: slow.start]))
    if (
        not len(read)
        or not fast[read[-1]]
        or log.time[slow.start] - log.time[slow.start - 1] > longest_bridge(log.time)
    ):
        return False
    turning = np.nan_to_num(np.abs(log.readings[:, [af.P, af.Q, af.R]])).sum(axis=1)
    return bool(fast[slow.stop : slow.stop + 1].any() or np.median(turning[slow]) > QUIET * np.median(turning[fast]))


def _with_rolls(log: Log, slow: slice, rolling: np.ndarray) -> slice:
    """A slow stretch, with the landing roll before it and the take-off roll after it."""
    time, heights, reach = log.time, log.reading("altitude"), []
    unbroken = np.cumsum(np.diff(time, prepend=time[0]) > longest_bridge(time))
    for edge, outward in (slow.start, -1), (slow.stop - 1, 1):
        away = outward * (time - time[edge])
        beyond = (away >= 0) & (away < LONGEST_ROLL) & (unbroken == unbroken[edge])
        low = np.zeros(len(time), dtype=bool)
        if np.isfinite(heights[slow]).any():
            height = sampled(time, heights[:, None], time, np.zeros(1))[:, 0]
            low = height < height[edge] + GROUND_HEIGHT
        flying = away[beyond & ~rolling & ~low]
        # A height that never leaves the ground's says nothing about where the flight starts.
        flying = flying if len(flying) else away[beyond & ~rolling]
        reach.append(np.flatnonzero(beyond & (away <= flying.min(initial=LONGEST_ROLL) + GROUND_MARGIN)))
    return slice(reach[0][0], reach[1][-1] + 1)
