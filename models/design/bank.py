"""What is stored about an aircraft at one flight condition: its failure scenarios, and how to tell them apart."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats, Integers
from intervalq.models.errors import InputError
from intervalq.models.failures import Failure
from intervalq.models.problem import LinearProblem

# In the order of the rigid-body state, of which each axis has four entries.
AXES = ("longitudinal", "lateral")


@dataclass(frozen=True, eq=False)
class Trim:
    """Steady flight: the state up to the altitude, each effector's command, and the flight path angle."""

    state: Floats
    commands: Floats
    path: float


@dataclass(frozen=True)
class Advice:
    """Where an aircraft still trims, in the model: the least equivalent airspeed, and the bank at its trim speed."""

    min_airspeed: float
    max_bank: float
    holds_height: bool


@dataclass(frozen=True, eq=False)
class Axis:
    """How one axis's control problem is tied to the aircraft.

    The axis steers through channels: a surface, or the engines together or against each other. Row `i` of `patterns`
    is what one unit of channel `i` adds to each effector's command, and `orders[i]` is its number of states: 1 for a
    surface, more for engines. `model` is the continuous `[A B G]` of the axis's four motions, for the channels and the
    three gusts. `envelope` holds the largest departures of the motions and channels from their set point over which
    the mismatch was sampled.
    """

    patterns: Floats
    orders: Integers
    model: Floats
    envelope: Floats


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


@dataclass(frozen=True, eq=False)
class Assumptions:
    """What a bank was designed for.

    `noise` and `bias` are standard deviations in the order of `SENSORS`. `model_error` bounds the relative error of
    each derivative. `bank` and `path` are the largest commands that the certificates cover, and `command_rates` is how
    fast commands of speed, flight path and bank are taken up. `probe` is each surface's largest probing amplitude.
    `buffet` is how far the filter expects p, q and r to wander in a second, beyond what gusts and the model explain.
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


@dataclass(frozen=True, eq=False)
class Bank:
    """The healthy airframe and its scenarios, the healthy one first.

    Row `i` of `signatures` is scenario `i` in terms of the identified `parameters`, and row `i` of `spreads` is one
    standard deviation of its severity. `tolerance` is each parameter's standard deviation about a signature, and
    `reach` is the size of a failure in it.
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

    @property
    def names(self) -> list[str]:
        return [scenario.name for scenario in self.scenarios]

    @property
    def trim(self) -> Trim:
        """The healthy aircraft's trim, which is the flight condition."""
        trim = self.scenarios[0].trim
        assert trim is not None
        return trim

    def verify(self, problems: Mapping[str, LinearProblem]) -> list[str]:
        """Check, in exact arithmetic, that what the axes of a scenario may command together is within each travel."""
        broken = []
        for scenario in self.scenarios:
            if scenario.trim is None or any(scenario.controllers[axis] not in problems for axis in scenario.axes):
                continue
            for i, effector in enumerate(self.airframe.effectors):
                low = high = Fraction(scenario.trim.commands[i])
                for name, axis in scenario.axes.items():
                    problem, slot = problems[scenario.controllers[name]], 4
                    for j, order in enumerate(axis.orders):
                        limits, at = (problem.states, slot) if order == 1 else (problem.actions, j)
                        ends = [Fraction(axis.patterns[j, i]) * Fraction(end[at]) for end in (limits.low, limits.high)]
                        low, high, slot = low + min(ends), high + max(ends), slot + order
                if low < effector.low or high > effector.high:
                    broken.append(f"{self.name}/{scenario.name}: the axes' shares exceed the travel of {effector.name}")
        return broken


def choose_bank(banks: Mapping[str, Bank], condition: str | None) -> Bank:
    """The bank of the named flight condition, or the first one."""
    if not banks:
        raise InputError("This database holds no aircraft. Synthesize one from a fleet, such as b747.")
    if condition is None:
        return next(iter(banks.values()))
    if condition not in banks:
        raise InputError(f'There is no flight condition "{condition}". Use one of: {", ".join(banks)}.')
    return banks[condition]
