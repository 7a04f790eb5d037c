"""A recorded flight: its signals as a file has them, and the log that they make on one clock."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from intervalq.identification.measurement import remoteness
from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats, Integers
from intervalq.models.errors import InputError
from intervalq.models.failures import SENSORS

MIN_ROWS = 10
SHORT_GAP = 0.5  # A signal is interpolated across this many seconds,
GAP_INTERVALS = 2.5  # or across this many of its usual intervals.
SPEED_RANGE = (0.55, 1.8)  # As shares of a flight condition's. Knots for m/s, and the reverse, are outside it.


@dataclass(frozen=True, eq=False)
class Signal:
    """One column at its own times, in seconds. `unit` is one of its quantity's, and `label` is its name in `source`.

    `lines` are the samples' line numbers, in a text file. With `stated_sign` or `stated_scale`, the user has vouched
    for that.
    """

    source: str
    label: str
    time: Floats
    values: Floats
    unit: str = ""
    lines: Integers | None = None
    stated_sign: bool = False
    stated_scale: bool = False

    def place(self, sample: int) -> str:
        """Where a sample is, for a message."""
        where = f"at {self.time[sample]:.2f} s" if self.lines is None else f"line {self.lines[sample]}"
        return f"{self.source}: {where}"

    def at(self, time: Floats) -> Floats:
        """The values at other times. They are NaN beyond the signal's ends and in its gaps."""
        return bridged(self.time, self.values, time)


@dataclass(frozen=True, eq=False)
class Log:
    """A flight in SI units, with NaN for what was not recorded.

    Attributes
    ----------
    readings, effectors
        The columns of `SENSORS`, and of the aircraft's effectors. An effector's column holds its measured position,
        or where `commanded` its command for the interval that follows.
    unsigned
        The surfaces that may follow either sign convention.
    origins
        The signal that gave each sensor and effector, by name.
    thrust_known
        Whether the engines were recorded as shares of full thrust, and not as N1, as fuel flow or not at all.
    coarse
        The sensors that came in steps, so that they repeat themselves when nothing is wrong.
    notes
        What was dropped or corrected in reading it.
    usual_altitude
        The altitude to assume where none was read, if it is not the aircraft's own.
    """

    source: str
    time: Floats
    readings: Floats
    effectors: Floats
    commanded: tuple[bool, ...]
    unsigned: tuple[int, ...]
    origins: Mapping[str, Signal] = field(default_factory=dict)
    thrust_known: bool = True
    coarse: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    usual_altitude: float | None = None

    def rows(self, which: slice | np.ndarray) -> "Log":
        return replace(self, time=self.time[which], readings=self.readings[which], effectors=self.effectors[which])

    def reading(self, sensor: str) -> Floats:
        return self.readings[:, SENSORS.index(sensor)]

    def with_reading(self, sensor: str, values: Floats | float, *notes: str) -> "Log":
        """The log with one sensor's column replaced, and notes that say why."""
        readings = self.readings.copy()
        readings[:, SENSORS.index(sensor)] = values
        return replace(self, readings=readings, notes=(*self.notes, *notes))

    def with_reversed(self, sensor: str, witness: str) -> "Log":
        """The log with a sensor turned round, since the `witness` shows that it is reversed."""
        origin = self.origins[sensor]
        finding = f"{origin.label} ({sensor}) is reversed, as {witness} shows"
        if origin.stated_sign:
            raise InputError(f"{origin.source}: {finding}. Change its sign in the column map.")
        return self.with_reading(sensor, -self.reading(sensor), f"The column {finding}: it was turned round.")

    @property
    def absent(self) -> list[str]:
        """The sensors that have no reading at all."""
        return [name for name in SENSORS if np.isnan(self.reading(name)).all()]

    def surface_interval(self, airframe: Airframe) -> float:
        """The seconds between the samples of the surface that was sampled most slowly."""
        signals = (
            self.origins[name] for name in airframe.effector_names[: airframe.surface_count] if name in self.origins
        )
        return max(usual_interval(signal.time[np.isfinite(signal.values)]) for signal in signals)

    def nearest(self, conditions: Mapping[str, tuple[float, float]]) -> str:
        """The first of the flight conditions, each a true airspeed and an altitude, that is nearest to the log's."""
        speed = float(np.nanmedian(self.reading("airspeed")))
        height = math.nan if "altitude" in self.absent else float(np.nanmedian(self.reading("altitude")))
        name = min(conditions, key=lambda name: remoteness(speed, height, *conditions[name]))
        usual, _ = conditions[name]
        if not SPEED_RANGE[0] < speed / usual < SPEED_RANGE[1]:
            raise InputError(
                f"{self.source}: the airspeed in {self.origins['airspeed'].label} is typically {speed:.3g} m/s, and "
                f'that of "{name}" is {usual:.3g}. Check its unit and the aircraft.'
            )
        return name

    def remarks(self, airframe: Airframe) -> Iterator[str]:
        """What a user should know about how the log was taken."""
        yield from self.notes
        if never := [name for name in self.absent if name not in self.origins]:
            yield f"The log has no {', '.join(never)}."
        surfaces = airframe.effector_names[: airframe.surface_count]
        if still := [name for name in surfaces if name not in self.origins]:
            yield f"The log has no {', '.join(still)}: taken as steady."
        if not self.thrust_known:
            engines = airframe.effector_names[airframe.surface_count :]
            hints = dict.fromkeys(self.origins[name].label for name in engines if name in self.origins)
            yield f"The log has no throttle, so the thrust is worked out from {' and '.join([*hints, 'the motion'])}."
        if (count := len(self.pieces(airframe.surface_count))) > 1:
            yield f"Gaps cut the log into {count} stretches, and the motion is picked up afresh in each."

    def states(self, airframe: Airframe, at: Floats) -> Floats:
        """The motion up to the altitude as read at these times, or else as in the aircraft's reference flight."""
        usual = np.zeros(af.ALTITUDE + 1)
        usual[af.SPEED], usual[[af.ALPHA, af.PITCH]] = airframe.airspeed, airframe.alpha
        usual[af.ALTITUDE] = airframe.altitude if self.usual_altitude is None else self.usual_altitude
        return sampled(self.time, self.readings[:, : len(usual)], at, usual)

    def pieces(self, surfaces: int) -> list["Log"]:
        """The stretches between the gaps in which the surfaces may have moved unseen."""
        breaks, usable = np.zeros(len(self.time), dtype=bool), np.ones(len(self.time), dtype=bool)
        for column in self.effectors.T[:surfaces]:
            if len(seen := np.flatnonzero(np.isfinite(column))) > 1:
                gaps = np.flatnonzero(np.diff(self.time[seen]) > longest_bridge(self.time[seen]))
                breaks[seen[gaps + 1]], usable[: seen[0]], usable[seen[-1] + 1 :] = True, False, False
                for gap in gaps:
                    usable[seen[gap] + 1 : seen[gap + 1]] = False
        breaks[1:] |= usable[1:] != usable[:-1]
        edges = [0, *np.flatnonzero(breaks), len(self.time)]
        found = [slice(a, b) for a, b in itertools.pairwise(edges) if b - a >= MIN_ROWS and usable[a]]
        pieces = [piece for piece in map(self.rows, found) if np.isfinite(piece.reading("airspeed")).any()]
        if not pieces:
            raise InputError(f"{self.source}: no {MIN_ROWS} rows in a row have the surfaces. Give a fuller log.")
        return pieces


def usual_interval(time: Floats) -> float:
    return float(np.median(np.diff(time)))


def longest_bridge(time: Floats) -> float:
    """The longest interval between these times that is no gap."""
    return max(SHORT_GAP, GAP_INTERVALS * usual_interval(time))


def bridged(time: Floats, values: Floats, at: Floats) -> Floats:
    """`values` interpolated at the times `at`, but not across gaps, nor for more than an interval beyond the ends."""
    seen = np.isfinite(values)
    if np.count_nonzero(seen) < 2:
        return np.full(len(at), np.nan)
    time = time[seen]
    after = np.searchsorted(time, at).clip(1, len(time) - 1)
    nearest = np.minimum(np.abs(time[after] - at), np.abs(at - time[after - 1]))
    inside = (time[0] <= at) & (at <= time[-1])
    short = time[after] - time[after - 1] <= longest_bridge(time)
    known = np.where(inside, short | (nearest == 0), nearest <= usual_interval(time))
    return np.where(known, np.interp(at, time, values[seen]), np.nan)


def sampled(time: Floats, columns: Floats, at: Floats, default: Floats) -> Floats:
    """Each of `columns` interpolated at the times `at`, across its NaNs. An empty one takes its `default`."""
    values = np.tile(default, (len(at), 1))
    for i, column in enumerate(columns.T):
        if (seen := np.isfinite(column)).any():
            values[:, i] = np.interp(at, time[seen], column[seen])
    return values


def runs(flags: np.ndarray) -> list[slice]:
    """The stretches in which `flags` is true."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]
