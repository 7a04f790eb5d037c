"""Draw a campaign's trials. Each depends only on the plan and on its own seed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from intervalq.models import airframe as af
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.design.bank import Bank, choose_bank
from intervalq.models.errors import InputError, suggest
from intervalq.models.failures import Failure
from intervalq.models.files.units import KNOT
from intervalq.models.wind import FORWARD_GUST
from intervalq.simulation.plant.turbulence import strengths
from intervalq.simulation.trial import SECONDS_AFTER_FAILURE, Strike, Trial, landing, turns

SPEED_SPREAD = 0.05  # About a lone condition,
HEIGHT_SPREAD = 300.0
SCHEDULE_SPEED_SPREAD = 0.11  # and about a point of a schedule, whose reaches then meet.
SCHEDULE_HEIGHT_SPREAD = 2000.0
MASS_SPREAD = 0.15
LATEST = 0.2  # The most latency beyond the declared one, s. It is at most a frame.
BURN = 0.04 / 3600  # Of the mass: 10 t an hour for the 747.
HEADWINDS, CROSSWIND = (-10 * KNOT, 25 * KNOT), 15 * KNOT  # FAA AC 20-57A.
START_FACTOR, START_SHARE = 1.25, 0.92  # A flight starts between these multiples of its least and greatest airspeeds,
START_GUSTS = 4.5  # and so many deviations of the gusts below the greatest.
MODEL_ERROR = 0.05
UPSET_BANK, UPSET_SECONDS = math.radians(25), 4.0
SECOND_AFTER = 20.0


@dataclass(frozen=True)
class Plan:
    """What a campaign draws from.

    Every scenario of the `conditions` and `failures` (names or families) is equally likely; none means all. The
    turbulence is one of `gust_sigmas`, and the flight one of `turning`. With `spread`, a flight starts anywhere near
    its condition, with a drawn mass, latency and wind, unless those are given. With `leave_out`, the selector has no
    model of the failure's family. With `land`, it goes on to a runway. With `upset`, the failure strikes in a turn,
    and wrong inputs follow it. With `second_failure`, one of another family strikes later.
    """

    conditions: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    gust_sigmas: tuple[float | str, ...] = ("light", "moderate")
    turning: tuple[bool, ...] = (False, True)
    seconds: float = SECONDS_AFTER_FAILURE
    spread: bool = True
    leave_out: bool = False
    land: bool = False
    mass: float | None = None
    latency: float | None = None
    headwind: float | None = None
    crosswind: float | None = None
    upset: bool = False
    second_failure: bool = False

    def choices(self, banks: Mapping[str, Bank]) -> list[tuple[Bank, Failure]]:
        chosen = [choose_bank(banks, name) for name in self.conditions or list(banks) or [""]]
        everything = [(bank, scenario.failure) for bank in chosen for scenario in bank.scenarios]
        everything = [
            (bank, f)
            for bank, f in everything
            if f.strikes_at(bank.name) or (self.conditions and f.name in self.failures)
        ]
        known = list(dict.fromkeys(name for _, failure in everything for name in (failure.family, failure.name)))
        for name in self.failures:
            if name not in known:
                raise InputError(f'There is no failure "{name}". {suggest(name, known)}')
        return [(bank, f) for bank, f in everything if not self.failures or {f.name, f.family} & set(self.failures)]

    def trial(self, banks: Mapping[str, Bank], seed: int) -> Trial:
        """The trial of one run. A failure in a sweep gets any severity up to half-way to its neighbours."""
        random, choices = Trial("", (), seed).random("plan"), self.choices(banks)
        bank, failure = choices[random.integers(len(choices))]
        where, at = random.uniform([0, 10], [1, 20]).tolist()
        at += UPSET_BANK / bank.assumptions.command_rates[-1] if self.upset else 0.0
        strikes = [Strike(round(at / bank.dt) * bank.dt, _at_severity(failure, where))]
        if self.second_failure:
            strikes.append(Strike(round((at + SECOND_AFTER) / bank.dt) * bank.dt, _another(bank, failure, seed)))
        kin = {s.name for s in bank.scenarios if s.failure.family in {strike.failure.family for strike in strikes}}
        kin |= {s.same_as for s in bank.scenarios if s.name in kin and s.same_as}
        trial = Trial(
            condition=bank.name,
            strikes=tuple(strikes),
            seed=seed,
            gust_sigma=self.gust_sigmas[random.integers(len(self.gust_sigmas))],
            airspeed=failure.start_airspeed,
            model_error=MODEL_ERROR,
            seconds=self.seconds,
            left_out=tuple(sorted(kin)) if self.leave_out else (),
            mass=self.mass,
            upset=UPSET_SECONDS * self.upset,
        )
        trial = _spread(trial, bank) if self.spread else trial
        given: dict[str, Any] = {"latency": self.latency, "headwind": self.headwind, "crosswind": self.crosswind}
        trial = replace(trial, **{name: value for name, value in given.items() if value is not None})
        if self.land:
            return landing(trial, bank)
        if self.upset:  # It is told to roll out when it gets the controls.
            side = trial.random("turns").choice([-1.0, 1.0])
            return replace(trial, banks=((0.0, side * UPSET_BANK), (strikes[0].time + UPSET_SECONDS, 0.0)))
        turning, seconds = random.choice(self.turning), at + SECOND_AFTER * self.second_failure + self.seconds
        return replace(trial, banks=turns(trial.random("turns"), seconds)) if turning else trial


def _at_severity(failure: Failure, where: float) -> Failure:
    if failure.least == failure.most:
        return failure
    return failure.at(round(failure.least + where * (failure.most - failure.least), 3))


def _another(bank: Bank, first: Failure, seed: int) -> Failure:
    """A failure of another family, and of other parts: a second jam of one surface would only undo the first."""
    random, parts = Trial("", (), seed).random("second"), {name for effect in first.effects for name in effect.targets}
    others = [
        failure
        for failure in (scenario.failure for scenario in bank.scenarios[1:])
        if failure.family != first.family
        and failure.strikes_at(bank.name)
        and parts.isdisjoint(name for effect in failure.effects for name in effect.targets)
    ]
    if not others:
        raise InputError(f'"{bank.name}" has no second failure to add to "{first.name}". Give the fleet more kinds.')
    return _at_severity(others[random.integers(len(others))], random.uniform())


def _spread(trial: Trial, bank: Bank) -> Trial:
    """The trial in a drawn world. An accident that states its airspeed keeps that, and the mass that goes with it."""
    random, airframe, advice = trial.random("world"), bank.airframe, bank.scenarios[0].advice
    faster, higher, heavier, across = random.uniform(-1, 1, 4).tolist()
    trial = replace(
        trial,
        latency=bank.assumptions.latency + random.uniform(0, min(LATEST, bank.dt)),
        headwind=random.uniform(*HEADWINDS),
        crosswind=CROSSWIND * across,
        burn=min(BURN, MASS_SPREAD / (trial.failure_time + trial.seconds)),
    )
    if trial.airspeed is not None or advice is None:
        return trial
    speed, altitude = bank.trim.state[[af.SPEED, af.ALTITUDE]].tolist()
    wide = bool(bank.schedule)
    height = min(SCHEDULE_HEIGHT_SPREAD if wide else HEIGHT_SPREAD, altitude / 3) * higher
    if wide:
        height = min(height, max(each.altitude for each in (airframe, *bank.aircraft)) - altitude)
    mass = trial.mass or airframe.mass * (1 + MASS_SPREAD * heavier)
    airspeed = speed / true_per_equivalent(altitude) * (1 + (SCHEDULE_SPEED_SPREAD if wide else SPEED_SPREAD) * faster)
    slowest = START_FACTOR * advice.min_airspeed * math.sqrt(mass / airframe.mass)
    greatest, gust = airframe.fastest(altitude + height), strengths(trial.gust_sigma, airframe.span, altitude + height)
    fastest = min(START_SHARE * greatest, greatest - START_GUSTS * gust[FORWARD_GUST]) / true_per_equivalent(
        altitude + height
    )
    return replace(trial, height=height, mass=mass, airspeed=min(max(airspeed, slowest), fastest))
