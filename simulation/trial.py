"""Everything that decides one flight."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from intervalq.models.airframe import ALTITUDE, SPEED
from intervalq.models.design.bank import Bank
from intervalq.models.errors import InputError, suggest
from intervalq.models.failures import HEALTHY, Failure
from intervalq.models.files.units import FOOT
from intervalq.models.fleet.failure_table import check_targets
from intervalq.models.wind import LEVELS

DESIGN_GUSTS = 3.1 * FOOT  # The deviation that a fleet is designed for, unless it says otherwise.
LONGEST_LANDING = 3600.0
LONGEST_DELAY = 5.0
STRONGEST_WIND = 40.0
SECONDS_AFTER_FAILURE = 60.0
MAX_SECONDS = 100 * 3600.0


@dataclass(frozen=True)
class Strike:
    time: float
    failure: Failure

    def progress(self, time: float) -> float:
        """How far the failure has developed, from 0 to 1."""
        since = time - self.time + 1e-9
        return 0.0 if since < 0 else min(since / max(self.failure.onset_seconds, 1e-12), 1.0)


class Start(NamedTuple):
    """Where a landing starts: along the runway from its threshold, to its right, and the heading less the runway's."""

    along: float
    right: float
    heading: float


@dataclass(frozen=True)
class Trial:
    """A flight to be flown.

    `banks` lists the times at which the commanded bank starts to roll to new values. `airspeed` is the equivalent
    airspeed to start at and to hold, or None for the condition's, and `height` is added to the condition's altitude.
    Each derivative is off by an error drawn uniformly within `model_error`. The selector must do without the
    scenarios that are `left_out`. `gust_sigma` is a deviation for all heights, or a level of the standard's by name.
    `altitude` is one to fly to, in place of a level path.

    The autopilot is not told the rest. `mass` and `latency` are the true ones, or None for the condition's. The fuel
    burns at `burn` of that mass in a second. The sensors have `noise` times their stated noise, and the share `missed`
    of the frames never reaches the autopilot. The winds are those at 20 ft, from ahead of the runway and from its
    right. With a `start`, the flight lands, unless its `seconds` run out first. For `upset` seconds from the first
    failure, wrong inputs are held in place of the controller's.
    """

    condition: str
    strikes: tuple[Strike, ...]
    seed: int = 0
    gust_sigma: float | str = DESIGN_GUSTS
    banks: tuple[tuple[float, float], ...] = ()
    airspeed: float | None = None
    height: float = 0.0
    model_error: float = 0.05
    seconds: float = SECONDS_AFTER_FAILURE
    left_out: tuple[str, ...] = ()
    altitude: float | None = None
    mass: float | None = None
    burn: float = 0.0
    latency: float | None = None
    noise: float = 1.0
    missed: float = 0.0
    headwind: float = 0.0
    crosswind: float = 0.0
    start: Start | None = None
    upset: float = 0.0

    def __post_init__(self) -> None:
        times = [self.seconds, self.upset, *(strike.time for strike in self.strikes)]
        if not all(0 <= time <= MAX_SECONDS for time in times):
            raise InputError(f"A flight's times must be from 0 to {MAX_SECONDS:.0f} s. Change them.")
        if isinstance(self.gust_sigma, str):
            if self.gust_sigma not in LEVELS:
                raise InputError(f'The turbulence "{self.gust_sigma}" is not known. Use {", ".join(LEVELS)}, or m/s.')
        elif not 0 <= self.gust_sigma <= 20:
            raise InputError(f"The gusts' deviation is {self.gust_sigma:g} m/s. Give one from 0 to 20.")
        for what, value, least, most in (
            ("latency in seconds", self.latency or 0, 0, LONGEST_DELAY),
            ("headwind in m/s", self.headwind, -STRONGEST_WIND, STRONGEST_WIND),
            ("crosswind in m/s", self.crosswind, -STRONGEST_WIND, STRONGEST_WIND),
            ("share of frames missed", self.missed, 0, 0.9),
            ("share of the mass that is burnt", self.burn * (self.failure_time + self.seconds), 0, 0.9),
            ("multiple of the sensors' noise", self.noise, 0, 100),
        ):
            if not least <= value <= most:
                raise InputError(f"The {what} is {value:g}. Give one from {least:g} to {most:g}.")

    @property
    def failure_time(self) -> float:
        """When the last failure strikes. The flight lasts `seconds` from then."""
        return max((strike.time for strike in self.strikes), default=0.0)

    @property
    def rivals_from(self) -> float:
        """When a rival gets the controls. Our healthy ones fly it to an upset, so that all meet the same one."""
        return min(strike.time for strike in self.strikes) - 1e-9 if self.upset and self.strikes else 0.0

    @property
    def failure(self) -> Failure:
        """All the failures as one."""
        failures = [strike.failure for strike in self.strikes] or [Failure(HEALTHY)]
        effects = tuple(effect for failure in failures for effect in failure.effects)
        return replace(failures[0], name=" + ".join(failure.name for failure in failures), effects=effects)

    def random(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that flights that are compared meet the same weather and noise."""
        return np.random.default_rng([self.seed, *purpose.encode()])


def turns(random: np.random.Generator, seconds: float) -> tuple[tuple[float, float], ...]:
    """Banks of 10 to 20 deg to alternate sides, each held for 15 to 25 s."""
    count = int(seconds / 15) + 1
    times = 3 + np.cumsum([0, *random.uniform(15, 25, count - 1)])
    banks = random.choice([-1, 1]) * (-1) ** np.arange(count) * np.radians(random.uniform(10, 20, count))
    return tuple(zip(times.tolist(), banks.tolist(), strict=True))


def landing(trial: Trial, bank: Bank) -> Trial:
    """The trial flown to a runway, which is about as far ahead as a steady descent needs, and a little to one side."""
    speed, altitude = bank.trim.state[[SPEED, ALTITUDE]].tolist()
    further, aside, turned = trial.random("runway").uniform([0, -1, -1], 1).tolist()
    distance = (altitude + trial.height) / math.tan(math.radians(2.5)) + speed * (20 + 20 * further)
    start = Start(-distance, 12 * speed * aside, math.radians(15) * turned)
    return replace(trial, start=start, banks=(), seconds=LONGEST_LANDING)


def find_failure(bank: Bank, name: str) -> Failure:
    """A stored failure by name, or one of a stored kind at another severity, as in "rudder-jam:7.5"."""
    failures = {scenario.name: scenario.failure for scenario in bank.scenarios}
    if name in failures:
        return failures[name]
    family, _, text = name.partition(":")
    relative = next((f for f in failures.values() if f.family == family and f.effects), None)
    try:
        severity = float(text)
    except ValueError:
        severity = math.nan
    if relative is None or not math.isfinite(severity):
        raise InputError(f'There is no failure "{name}" at "{bank.name}". {suggest(name, list(failures))}')
    check_targets(relative.at(severity), bank.airframe, bank.name)
    return relative.at(severity)
