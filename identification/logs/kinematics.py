"""Check a log against itself, by relations that hold for any aircraft.

Each relation says how fast one sensor must change, given others. A column is reversed, in the wrong unit or late if
the matching correction makes a relation hold that did not, and spoils no other.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, minimum_filter1d
from scipy.optimize import minimize_scalar

from intervalq.identification.logs.names import QUANTITIES
from intervalq.identification.logs.record import Log, bridged, usual_interval
from intervalq.models.airframe import GRAVITY, Airframe
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError
from intervalq.models.failures import SENSORS

# A misfit is the variance of the difference of a relation's two sides, over the sum of their variances. It is 0 if
# they agree, 1 if they are unrelated, and 2 if they are opposite.
HOLDS = 0.15
SLIGHT = 0.03  # No sign or unit is doubted for less than this,
NEGLIGIBLE = 0.002  # and no timing for less than this.
UNRELATED = 0.6
CURE = 4.0  # A correction of a sign or a unit must divide a misfit by this,
LAG_CURE = 2.0  # and one of timing by this,
INERTIAL_LAG_CURE = 8.0  # or by this if it blames a gyro or an accelerometer, which are seldom late.
RIVAL = 2.0  # One correction is singled out if its misfits are this many times smaller than with any other.
FEWEST_SPANS = 12  # A relation is tested on no fewer than this many of its smoothing times.
SPANS_APART = 3.5  # Samples are independent when they are this many smoothing times apart.
CHANCE, LAG_CHANCE = 3e-3, 1e-4  # How seldom unrelated signals may seem to hold, after a correction or at some lag.
LONGEST_LAG = 2.0
USABLE_LAG = 0.3  # A sensor that is later than this many seconds has most likely been smoothed too.
LOAD_RANGE = (0.7, 1.4)  # The accelerometer's usual reading, as a share of what gravity and the turns call for.
BRISK = math.radians(3)  # An RMS rate that any attitude sensor must show.
_GYROS = ("p", "q", "r")
_VANE = ("alpha",)  # Without it the path is taken for the pitch, which it follows late.


class Motion(NamedTuple):
    """The readings at even times, `dt` apart."""

    dt: float
    airspeed: Floats
    alpha: Floats
    beta: Floats
    p: Floats
    q: Floats
    r: Floats
    bank: Floats
    pitch: Floats
    heading: Floats
    altitude: Floats
    climb_rate: Floats
    ax: Floats
    ay: Floats
    az: Floats

    def turning(self) -> Floats:
        return self.q * np.sin(self.bank) + self.r * np.cos(self.bank)

    def path(self) -> Floats:
        """The sine of the flight path angle."""
        sinking = np.sin(self.alpha) * np.cos(self.bank) + self.beta * np.sin(self.bank)
        return np.cos(self.alpha) * np.sin(self.pitch) - sinking * np.cos(self.pitch)

    def upward(self) -> Floats:
        downward = self.ay * np.sin(self.bank) + self.az * np.cos(self.bank)
        return self.ax * np.sin(self.pitch) - downward * np.cos(self.pitch) - GRAVITY

    def pulling(self) -> Floats:
        """The rate at which the flight path bends towards the aircraft's top."""
        return -(self.az + GRAVITY * np.cos(self.pitch) * np.cos(self.bank)) / self.airspeed

    def slipping(self) -> Floats:
        """The rate at which the flight path bends towards the right wing."""
        return (self.ay + GRAVITY * np.cos(self.pitch) * np.sin(self.bank)) / self.airspeed


@dataclass(frozen=True)
class Relation:
    """The sensor `level` changes at the `rate`, which the first of its `drivers` mostly sets.

    The `helpers` are used if they were recorded. Both sides are smoothed over `seconds`. A lag of under `least_lag`
    may come from where a sensor sits, and is let be. Timing is tested only if the log has the sensors `timed_with`.
    """

    level: str
    drivers: tuple[str, ...]
    helpers: tuple[str, ...]
    rate: Callable[[Motion], Floats]
    seconds: float
    least_lag: float
    timed_with: tuple[str, ...] = ()

    @property
    def sensors(self) -> tuple[str, ...]:
        return (self.level, *self.drivers, *self.helpers)


_RELATIONS = (
    Relation("bank", ("p",), ("r",), lambda m: m.p + np.tan(m.pitch) * m.turning(), 0.15, 0.03),
    Relation("pitch", ("q", "bank"), ("r",), lambda m: m.q * np.cos(m.bank) - m.r * np.sin(m.bank), 0.15, 0.03),
    Relation("heading", ("r", "bank"), (), lambda m: m.turning() / np.cos(m.pitch), 0.3, math.inf),
    Relation("alpha", ("q", "az"), (), lambda m: m.q - m.p * m.beta - m.pulling(), 0.3, 0.15),
    Relation("beta", ("r", "ay", "bank"), (), lambda m: m.p * np.sin(m.alpha) - m.r + m.slipping(), 0.3, 0.15),
    Relation("climb_rate", ("az", "bank"), (), Motion.upward, 0.4, 0.1),
    Relation(
        "climb_rate", ("pitch", "airspeed"), (), lambda m: np.gradient(m.airspeed * m.path(), m.dt), 0.4, 0.2, _VANE
    ),
    Relation("altitude", ("climb_rate",), (), lambda m: m.climb_rate, 0.8, 0.2),
    Relation("altitude", ("pitch", "airspeed"), (), lambda m: m.airspeed * m.path(), 0.8, 0.3, _VANE),
    Relation("airspeed", ("ax", "pitch"), (), lambda m: m.ax + m.az * np.sin(m.alpha) - GRAVITY * m.path(), 0.8, 0.3),
)


def checked(log: Log, airframe: Airframe) -> Log:
    """The log with a reversed gyro turned round and late sensors put right. Any other contradiction is refused."""
    _check_gravity(_Evidence(log, airframe))
    for _ in _GYROS:
        if (mended := _with_one_cure(_Evidence(log, airframe))) is log:
            break
        log = mended
    evidence = _Evidence(log, airframe)
    for relation in _RELATIONS:
        if (mended := _in_time(evidence, relation)) is not log:
            log, evidence = mended, _Evidence(mended, airframe)
    return replace(log, notes=(*log.notes, *_strangers(evidence)))


class _Evidence:
    """A log's readings at even times, with each long gap shortened, and the misfits of the relations."""

    def __init__(self, log: Log, airframe: Airframe) -> None:
        self.log, self.dt = log, usual_interval(log.time)
        shortened = np.append(0, np.cumsum(np.minimum(np.diff(log.time), 2 * LONGEST_LAG + 3 * self.dt)))
        time = np.interp(np.arange(0, shortened[-1], self.dt), shortened, log.time)
        columns = {name: bridged(log.time, log.reading(name), time) for name in SENSORS if name not in log.absent}
        if "heading" in log.origins:
            columns["heading"] = log.origins["heading"].at(time)
        self._known = {name: np.isfinite(column) for name, column in columns.items() if np.isfinite(column).any()}
        usual = {"alpha": airframe.alpha, "pitch": airframe.alpha, "az": -GRAVITY}
        filled = {name: np.interp(time, time[seen], columns[name][seen]) for name, seen in self._known.items()}
        self.motion = Motion(
            self.dt, *(filled.get(n, np.full(len(time), usual.get(n, 0.0))) for n in Motion._fields[1:])
        )
        self.usable = {relation: rows for relation in _RELATIONS if (rows := self._usable(relation)) is not None}

    def _usable(self, relation: Relation) -> np.ndarray | None:
        if not all(name in self._known for name in (relation.level, *relation.drivers)):
            return None
        known = np.all([self._known[name] for name in (relation.level, *relation.drivers)], axis=0)
        reach = math.ceil(3 * max(relation.seconds / self.dt, 1))
        rows = minimum_filter1d(known, 2 * reach + 1, mode="constant")
        return rows if np.count_nonzero(rows) > FEWEST_SPANS * max(relation.seconds / self.dt, 1) else None

    def sides(self, relation: Relation, motion: Motion | None = None) -> tuple[Floats, Floats]:
        """The level's rate of change as it was read, and as the other sensors give it."""
        motion, width = motion or self.motion, max(relation.seconds / self.dt, 1)
        read = gaussian_filter1d(getattr(motion, relation.level), width, order=1, mode="nearest") / self.dt
        return read, gaussian_filter1d(relation.rate(motion), width, mode="nearest")

    def misfit(self, relation: Relation, read: Floats, given: Floats, lag: float = 0.0) -> float:
        rows = np.flatnonzero(self.usable[relation])
        read, given = np.interp(rows + lag / self.dt, np.arange(len(read)), read) if lag else read[rows], given[rows]
        read, given = read - read.mean(), given - given.mean()
        return float(1 - 2 * read @ given / total) if (total := read @ read + given @ given) > 0 else 1.0

    def holds(self, relation: Relation, chance: float) -> float:
        """The misfit below which a relation holds. It is low for a short log, whose wiggles may agree by chance."""
        samples = np.count_nonzero(self.usable[relation]) * self.dt / (SPANS_APART * max(relation.seconds, self.dt))
        return min(HOLDS, chance ** (2 / samples))

    def best_lag(self, relation: Relation, read: Floats, given: Floats) -> tuple[float, float]:
        """The seconds by which the level is late, and the misfit that is left."""
        lags, step = np.linspace(-LONGEST_LAG, LONGEST_LAG, 21, retstep=True)
        near = min(lags, key=lambda lag: self.misfit(relation, read, given, lag))
        best = minimize_scalar(
            lambda lag: self.misfit(relation, read, given, lag),
            bounds=(near - step, near + step),
            options={"xatol": 2e-3},
        )
        return float(best.x), float(best.fun)

    def misfits(self, motion: Motion | None = None) -> dict[Relation, float]:
        return {relation: self.misfit(relation, *self.sides(relation, motion)) for relation in self.usable}

    def label(self, name: str) -> str:
        return self.log.origins[name].label


def _check_gravity(evidence: _Evidence) -> None:
    if "az" in evidence.log.absent:
        return
    m = evidence.motion
    needed = -GRAVITY * np.cos(m.pitch) * np.cos(m.bank) - m.q * m.airspeed
    # A dead accelerometer reads 0 from some time on, so it is enough that either the whole log or its start agrees.
    start = slice(math.ceil(2 * LONGEST_LAG / evidence.dt))
    read = [float(np.median(m.az[rows])) for rows in (slice(None), start)]
    # Steady flight always agrees, so that a fault of the gyro or the attitude is not blamed on the accelerometer.
    if not any(LOAD_RANGE[0] < az / usual < LOAD_RANGE[1] for az in read for usual in (np.median(needed), -GRAVITY)):
        origin = evidence.log.origins["az"]
        raise InputError(
            f"{origin.source}: {origin.label} gives a downward specific force of {read[0] / GRAVITY:+.2f} g, "
            "and in level flight that is -1 g. Check its unit. A load factor, which is 1 in level flight, goes in a "
            f'column map as az_g = {{ column = "{origin.label}", sign = -1 }}. an_g is the load factor minus 1.'
        )


class _Cure(NamedTuple):
    """Multiplying a sensor by `factor` makes the `relation` hold. `gain` is how it divides all the misfits together."""

    gain: float
    sensor: str
    factor: float
    relation: Relation


def _cures(evidence: _Evidence) -> Iterator[_Cure]:
    before = evidence.misfits()
    failing = [relation for relation, misfit in before.items() if misfit > SLIGHT]
    for sensor in dict.fromkeys(name for r in failing for name in r.sensors):
        sizes = QUANTITIES[sensor].units
        # Gravity has shown the accelerometers' unit, and a gust can make a weaker reading seem to fit.
        size = None if sensor in ("ax", "ay", "az") else sizes.get(evidence.log.origins[sensor].unit)
        for factor in (-1.0, *(other / size for other in sizes.values() if size and other != size)):
            motion = evidence.motion._replace(**{sensor: factor * getattr(evidence.motion, sensor)})
            after = {r: evidence.misfit(r, *evidence.sides(r, motion)) for r in failing if sensor in r.sensors}
            cured = [r for r in after if after[r] < min(evidence.holds(r, CHANCE), before[r] / CURE)]
            # Half a period's lag looks like a reversal, and the reverse.
            if cured := [r for r in cured if after[r] < RIVAL * evidence.best_lag(r, *evidence.sides(r))[1]]:
                after = evidence.misfits(motion)
                gain = math.prod((before[r] + NEGLIGIBLE) / (after[r] + NEGLIGIBLE) for r in before)
                if gain > CURE:
                    yield _Cure(gain, sensor, factor, cured[0])


def _with_one_cure(evidence: _Evidence) -> Log:
    cures = sorted(_cures(evidence), key=lambda cure: -cure.gain)
    if not cures:
        return evidence.log
    best = cures[0]
    rivals = {cure.sensor: cure for cure in reversed(cures) if cure.gain * RIVAL > best.gain}
    witness = evidence.label(best.relation.drivers[0] if best.sensor == best.relation.level else best.relation.level)
    if len(rivals) == 1 and best.factor < 0 and best.sensor in _GYROS:
        return evidence.log.with_reversed(best.sensor, witness)
    findings = ", or ".join(_finding(evidence, cure) for cure in sorted(rivals.values(), key=lambda cure: -cure.gain))
    raise InputError(
        f"{evidence.log.source}: {evidence.label(best.relation.level)} and {evidence.label(best.relation.drivers[0])} "
        f"disagree: {findings}. Correct the column's name, or give its unit or sign = -1 in a column map."
    )


def _finding(evidence: _Evidence, cure: _Cure) -> str:
    origin, sizes = evidence.log.origins[cure.sensor], QUANTITIES[cure.sensor].units
    if cure.factor < 0:
        return f"{origin.label} is reversed"
    unit = min(sizes, key=lambda unit: abs(sizes[unit] - cure.factor * sizes[origin.unit]))
    return f"{origin.label} is in {unit}, not {origin.unit}"


def _in_time(evidence: _Evidence, relation: Relation) -> Log:
    """The log with whichever side of the relation is late moved, or left out."""
    log = evidence.log
    if relation not in evidence.usable or math.isinf(relation.least_lag) or set(relation.timed_with) & set(log.absent):
        return log
    sides = evidence.sides(relation)
    if (prompt := evidence.misfit(relation, *sides)) < NEGLIGIBLE:
        return log
    lag, misfit = evidence.best_lag(relation, *sides)
    late, other = (relation.level, relation.drivers[0])[:: 1 if lag > 0 else -1]
    cure = INERTIAL_LAG_CURE if late in (*_GYROS, "az") else LAG_CURE
    if (
        abs(lag) < relation.least_lag
        or misfit > evidence.holds(relation, LAG_CHANCE)
        or prompt < cure * max(misfit, NEGLIGIBLE / 2)
    ):
        return log
    # A gust moves the airspeed and the path before the pitch follows, so only a level's own rate can be behind it.
    if lag < 0 and late not in (*_GYROS, "az", "climb_rate"):
        return log
    # A sensor that is in time by a surer relation is not late.
    if any(late in (r.level, r.drivers[0]) for r in _proven(evidence, relation)):
        return log
    finding = f"The column {evidence.label(late)} is {abs(lag):.2f} s later than {evidence.label(other)}"
    if abs(lag) > USABLE_LAG and late not in ("airspeed", *_GYROS):
        return log.with_reading(late, math.nan, f"{finding}, so it is not used.")
    values = log.reading(late)
    moved = np.where(np.isfinite(values), bridged(log.time, values, log.time + abs(lag)), np.nan)
    return log.with_reading(late, moved, f"{finding}, and was moved by that much.")


def _proven(evidence: _Evidence, relation: Relation) -> list[Relation]:
    """The relations before this one that hold as they are."""
    earlier = (r for r in _RELATIONS[: _RELATIONS.index(relation)] if r in evidence.usable)
    return [r for r in earlier if evidence.misfit(r, *evidence.sides(r)) < SLIGHT]


def _strangers(evidence: _Evidence) -> Iterator[str]:
    """Notes on attitudes that do not follow their gyros. A sensor may have failed in flight, so this is no refusal."""
    for relation in evidence.usable:
        if relation.level in ("bank", "pitch"):
            sides = evidence.sides(relation)
            moving = max(side[evidence.usable[relation]].std() for side in sides) > BRISK
            if moving and evidence.misfit(relation, *sides) > UNRELATED:
                level, gyro = evidence.label(relation.level), evidence.label(relation.drivers[0])
                yield f"The column {level} does not follow {gyro}. Check their axes and the time's unit."
