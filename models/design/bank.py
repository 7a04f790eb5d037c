"""What is stored about an aircraft at one flight condition: its failure scenarios, and how to tell them apart."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from intervalq.models.airframe import STATE_NAMES, Airframe
from intervalq.models.arrays import Flags, Floats, Integers
from intervalq.models.design.tuning import Pace, Tuning, scaled_tuning
from intervalq.models.errors import InputError
from intervalq.models.failures import Failure


class Goals(NamedTuple):
    """What set points are aimed at: the changes of true airspeed and sideslip from the trim, the path and the bank.

    Short of thrust, the speed is kept and the path is given up, unless `trade` is 1.
    """

    speed: float = 0.0
    path: float = 0.0
    beta: float = 0.0
    bank: float = 0.0
    trade: float = 0.0


class AxisSignals(NamedTuple):
    """The states that an axis steers, and the `Goals` that it holds. Its effectors depend on the failure."""

    motions: tuple[str, ...]
    outputs: tuple[str, ...]

    @property
    def rows(self) -> Integers:
        """Where the motions are in the rigid-body state."""
        return np.array([STATE_NAMES.index(name) for name in self.motions])


LONGITUDINAL, LATERAL, STALL = "longitudinal", "lateral", "stall"  # What a scenario may have controllers for.
AXES = {
    LONGITUDINAL: AxisSignals(("speed", "alpha", "q", "pitch"), ("speed", "path")),
    LATERAL: AxisSignals(("beta", "p", "r", "bank"), ("beta", "bank")),
}


@dataclass(frozen=True, eq=False)
class Trim:
    """Steady flight: the state up to the altitude, each effector's command, and the flight path angle."""

    state: Floats
    commands: Floats
    path: float


@dataclass(frozen=True)
class Advice:
    """Where an aircraft still trims, in the model: the least equivalent airspeed, and the bank at its trim speed.

    `approach` holds the equivalent airspeed to land at, with this point's flaps, for each of the bank's `masses`. It is
    infinite where there is no approach with the margins of `advice.approach_speed`.
    """

    min_airspeed: float
    max_bank: float
    holds_height: bool
    approach: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Axis:
    """How one axis's control problem is tied to the aircraft.

    The axis steers through channels: a surface, or twins or engines together or against each other. Row `i` of
    `patterns` is what one unit of channel `i` adds to each effector's command, and `orders[i]` is its number of states:
    1 for surfaces, more for engines. It carries the probe numbered `probes[i]`, by default that of its one surface.
    `model` is the continuous `[A B G]` of the axis's motions, for the channels and the three gusts. A `spare` channel
    is there for its probe, and no set point leans on it.
    """

    patterns: Floats
    orders: Integers
    model: Floats
    probes: Integers | None = None
    spare: Flags | None = None

    @property
    def probed(self) -> dict[int, int]:
        """The probe of each channel that has one, by their numbers."""
        probes = self.patterns.argmax(axis=1) if self.probes is None else self.probes
        return {j: int(probes[j]) for j in np.flatnonzero(self.orders == 1).tolist()}

    @property
    def motions(self) -> int:
        return len(self.model)

    @property
    def size(self) -> int:
        """The length of a *point*, which holds the motions and then the channels."""
        return self.motions + len(self.orders)

    @property
    def A(self) -> Floats:
        return self.model[:, : self.motions]

    @property
    def B(self) -> Floats:
        return self.model[:, self.motions : self.size]

    @property
    def G(self) -> Floats:
        return self.model[:, self.size :]

    @cached_property
    def slots(self) -> Integers:
        """Where each entry of a point is among the problem's states, and at the end the number of those."""
        return np.cumsum([0, *[1] * self.motions, *self.orders])


@dataclass(frozen=True, eq=False)
class Scenario:
    """One failure at one condition. Without a trim it has a `reason`, and no controllers.

    `same_as` names an earlier scenario whose aircraft is the same, which the selector picks in this one's place.
    """

    failure: Failure
    trim: Trim | None = None
    advice: Advice | None = None
    axes: dict[str, Axis] = field(default_factory=dict)
    controllers: dict[str, str] = field(default_factory=dict)
    reason: str = ""
    same_as: str = ""

    @property
    def name(self) -> str:
        return self.failure.name

    @property
    def used(self) -> Flags:
        """Which effectors some axis steers with."""
        return np.abs(np.vstack([axis.patterns for axis in self.axes.values()])).sum(axis=0) > 0


@dataclass(frozen=True)
class RequiredMargins:
    """The least stability margins of each loop.

    `gain` is a factor, either way, and `phase` an angle. `delay` is in seconds, beyond the declared latency.
    """

    gain: float
    phase: float
    delay: float


@dataclass(frozen=True)
class LossCriteria:
    """Beyond these an aircraft counts as lost. The loads are in g. The defaults are a transport aircraft's.

    A stall that lasts `stall_seconds`, or to the end of the flight, has not been recovered from.
    """

    bank: float = math.radians(60)
    sideslip: float = math.radians(20)
    least_pitch: float = math.radians(-20)
    most_pitch: float = math.radians(30)
    least_load: float = -1.0
    most_load: float = 2.5
    stall_seconds: float = 10.0


@dataclass(frozen=True, eq=False)
class Assumptions:
    """What a bank was designed for.

    `noise` and `bias` are standard deviations in the order of `SENSORS`. `model_error` bounds the relative error of
    each derivative. `bank` and `path` are the largest commands that the certificates cover, and `command_rates` is how
    fast commands of speed, flight path and bank are taken up. `probe` is each surface's largest probing amplitude.
    `buffet` is how far the filter expects p, q and r to wander in a second, beyond what gusts and the model explain.
    `unmodelled` is the noise that it adds to each sensor's, for what its model is known to miss.
    `latency` is how late the sensors and the commands are together, and the `absent` sensors are not fitted.
    `load_limits` are the least and the greatest load factor that certificates keep to, if they keep to any.
    `margins` is None in a database that was made without any. `pace` scales the runtime's `tuning` to the aircraft.
    `chosen` holds each setting by its key in a fleet file, for `choices.choices`, and `stated` those that the file had.
    """

    gust_sigma: float
    model_error: float
    bank: float
    path: float
    command_rates: Floats
    noise: Floats
    bias: Floats
    probe: Floats
    buffet: Floats | None = None
    latency: float = 0.0
    absent: tuple[str, ...] = ()
    margins: RequiredMargins | None = None
    loss: LossCriteria = LossCriteria()
    pace: Pace = field(default_factory=Pace)
    chosen: dict[str, float] = field(default_factory=dict)
    stated: tuple[str, ...] = ()
    unmodelled: Floats | None = None
    load_limits: tuple[float, float] | None = None

    @property
    def tuning(self) -> Tuning:
        """The runtime's settings for this aircraft and frame time."""
        return scaled_tuning(self.pace)


@dataclass(frozen=True, eq=False)
class Bank:
    """The healthy airframe and its scenarios, the healthy one first.

    Row `i` of `signatures` is scenario `i` in terms of the identified `parameters`, and row `i` of `spreads` is one
    standard deviation of its severity. `tolerance` is each parameter's standard deviation about a signature, and
    `reach` is the size of a failure in it.

    The banks that `schedule` names have the same scenarios, and the autopilot moves between them. Each of them
    holds the `airframes` that give the aircraft at any condition. A bank that may serve for a landing has `masses`.
    """

    name: str
    dt: float
    airframe: Airframe
    assumptions: Assumptions
    scenarios: tuple[Scenario, ...]
    parameters: tuple[str, ...]
    signatures: Floats
    spreads: Floats
    tolerance: Floats
    reach: Floats
    schedule: tuple[str, ...] = ()
    airframes: tuple[Airframe, ...] = ()
    masses: tuple[float, ...] = ()

    @property
    def names(self) -> list[str]:
        return [scenario.name for scenario in self.scenarios]

    @property
    def aircraft(self) -> tuple[Airframe, ...]:
        """All that is known of the healthy aircraft. Without a schedule, that is this condition's airframe."""
        return self.airframes or (self.airframe,)

    @property
    def trim(self) -> Trim:
        """The healthy aircraft's trim, which is the flight condition."""
        trim = self.scenarios[0].trim
        assert trim is not None
        return trim

    def verify(self, problems: Mapping[str, object], banks: "Mapping[str, Bank] | None" = None) -> list[str]:
        """Name whatever does not tie the controllers' `problems` to this bank, or this to its schedule's `banks`."""
        from intervalq.models.design.ties import bank_faults  # It needs numba, and reading a bank does not.

        return bank_faults(self, problems, banks or {self.name: self})


def schedule_of(banks: Mapping[str, Bank], bank: Bank) -> tuple[Bank, ...]:
    """The banks that a flight from `bank` can move between."""
    if missing := [name for name in bank.schedule if name not in banks]:
        raise InputError(f'The schedule of "{bank.name}" lacks its point "{missing[0]}". Synthesize it again.')
    return tuple(banks[name] for name in bank.schedule) or (bank,)


def choose_bank(banks: Mapping[str, Bank], condition: str | None) -> Bank:
    """The bank of the named flight condition, or the first one."""
    if not banks:
        raise InputError("This database holds no aircraft. Synthesize one from a fleet, such as b747.")
    if condition is None:
        return next(iter(banks.values()))
    if condition not in banks:
        raise InputError(f'There is no flight condition "{condition}". Use one of: {", ".join(banks)}.')
    return banks[condition]
