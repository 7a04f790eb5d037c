"""The true aircraft."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from intervalq.identification.measurement import Measurement
from intervalq.models import airframe as af
from intervalq.models.actuators import drive, settled
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import CEILING, true_per_equivalent
from intervalq.models.body import Body
from intervalq.models.design.airmass import join_air
from intervalq.models.design.bank import Bank
from intervalq.models.design.filter_model import read_sensors
from intervalq.models.design.signature import with_derivative_errors
from intervalq.models.dynamics import GAINS, OUTPUTS, Vector, advance, motion, to_body, velocity
from intervalq.models.envelope import Aeroplane, Setting, airframe_at, moved_towards
from intervalq.models.errors import InputError
from intervalq.models.failures import damage
from intervalq.models.kernels import kernel
from intervalq.models.trim import NoTrim, trim
from intervalq.models.wind import shear
from intervalq.onboard.autopilot import MASS_RANGE
from intervalq.simulation.plant.turbulence import Turbulence
from intervalq.simulation.trial import Trial

# What a plant reports: what ideal sensors would read, and then its position.
TRUTH = (*Measurement._fields, "north", "east")
TRUE_HEADING = TRUTH.index("heading")  # It and the position are in the order of the state.


class Plant(Protocol):
    """An aircraft that starts in trim under `commands`, and suffers a trial's failures and weather.

    `airframe` is the healthy aircraft at its condition, as nearly as an `Airframe` can say it, for judging which stored
    model is right. `name` tells the user what was flown. `setting` holds its flaps and gear.
    """

    name: str
    airframe: Airframe
    commands: Floats
    setting: Setting

    def truth(self) -> Floats:
        """The present values of `TRUTH`."""

    def limits(self) -> tuple[float, float]:
        """The present stall's angle of attack, and the greatest true airspeed."""

    def step(self, commands: Floats, time: float, levers: Setting | None = None) -> None:
        """Fly the frame that starts at `time`, with the flaps and the gear following their `levers`."""


PlantMaker = Callable[[Bank, Trial, int], Plant]
"""Makes the plant for a trial of so many frames."""


def starting_point(bank: Bank, trial: Trial) -> tuple[float, float]:
    """The altitude and the true airspeed at which a trial starts."""
    speed, usual = bank.trim.state[[af.SPEED, af.ALTITUDE]].tolist()
    altitude = usual + trial.height
    return altitude, (trial.airspeed or speed / true_per_equivalent(usual)) * true_per_equivalent(altitude)


class TablePlant:
    """The bank's own nonlinear aircraft, with the trial's errors on its derivatives, its gear and its ground effect."""

    name = "the database's aerodynamic table"

    def __init__(self, bank: Bank, trial: Trial, frames: int) -> None:
        usual, (altitude, speed) = bank.airframe, starting_point(bank, trial)
        if (
            not usual.mass / MASS_RANGE
            < (mass := usual.mass if trial.mass is None else trial.mass)
            < usual.mass * MASS_RANGE
        ):
            raise InputError(f"The mass is {mass:g}, and this aircraft's is about {usual.mass:.3g} kg. Give it in kg.")
        self.airframe, stages = _erred(usual, trial), [[_erred(each, trial).with_mass(mass) for each in bank.aircraft]]
        self.setting = Setting(usual.flap_angle, float(usual.gear_down), altitude)
        try:
            steady = trim(airframe_at(stages[0], altitude, speed, self.setting), altitude, speed)
        except NoTrim as error:
            raise InputError(
                f"The flight cannot start in trim: {error}. Change its airspeed, height or mass."
            ) from None
        self._strikes = sorted(trial.strikes, key=lambda strike: strike.time)
        for strike in self._strikes:
            stages.append([damage(each, strike.failure) for each in stages[-1]])
        self._aeroplane, self._progress = Aeroplane(*stages), [0.0] * len(self._strikes)
        self.commands, self.state = steady.commands, np.pad(steady.state, (0, af.STATES - af.FLIGHT_STATES))
        if trial.start:
            self.state[[af.NORTH, af.EAST, af.HEADING]] = trial.start
        self.actuators = settled(usual, self.commands, bank.dt)._replace(limits=self._aeroplane.limits)
        self._dt, self._surfaces, self._trial, self._levers = bank.dt, usual.surface_count, trial, self.setting
        self._air = Turbulence(trial.gust_sigma, usual.span, trial.random("gusts"))
        self._wind, self._truth = shear(altitude + usual.gear.height), np.zeros(len(TRUTH))
        self._air.blow(altitude + usual.gear.height, speed, 0.0)
        if drift := bank.assumptions.pace.drift:  # A slow aircraft could not have met its first gust all at once.
            join_air(self.state, self._air.gusts[-1], drift)
        self._aeroplane.place(altitude, speed, self.setting)
        self._advance(self.commands, 0.0)

    def truth(self) -> Floats:
        return self._truth

    def limits(self) -> tuple[float, float]:
        aeroplane = self._aeroplane
        return aeroplane.stall_alpha, aeroplane.fastest(self._truth.item(af.ALTITUDE), self.setting.flaps)

    def step(self, commands: Floats, time: float, levers: Setting | None = None) -> None:
        progress = [strike.progress(time) for strike in self._strikes]
        if progress != self._progress:
            self._aeroplane.progress, self._progress = -np.diff([1.0, *progress, 0.0]), progress
        speed, altitude = self._truth.item(af.SPEED), min(self._truth.item(af.ALTITUDE), CEILING)
        self._levers = levers or self._levers
        flaps, gear, _ = moved_towards(self.setting, self._levers, self.airframe, self._dt)
        self.setting = Setting(flaps, gear, altitude)
        self._aeroplane.place(altitude, speed, self.setting)
        if self._trial.burn:
            self._aeroplane.body.extra["loading"] = 1 - self._trial.burn * time
        wing = altitude + self.airframe.gear.height
        self._air.blow(wing, speed, self._dt)
        if self._trial.headwind or self._trial.crosswind:
            self._meet_wind(shear(wing))
        self._advance(commands, self._dt)

    def _meet_wind(self, strength: float) -> None:
        """Drift through the frame with the mean wind, which is `strength` times that at 20 ft."""
        wind = Vector(-self._trial.headwind, -self._trial.crosswind, 0.0)
        _drift(self.state, wind, strength * self._dt, strength - self._wind)
        self._wind = strength

    def _advance(self, commands: Floats, dt: float) -> None:
        """Fly one frame, or with a `dt` of zero only read the sensors."""
        if dt > 0:
            drive(self.actuators, commands, dt)
        _fly(self._aeroplane.body, self.state, self.actuators.path, self._air.gusts, dt, self._truth)


def _erred(airframe: Airframe, trial: Trial) -> Airframe:
    random, gear = trial.random("derivatives"), airframe.gear
    errors = trial.model_error * random.uniform(-1, 1, airframe.table.shape[1:])
    drag, lift, pitching = (1 + trial.model_error * random.uniform(-1, 1, 3)).tolist()
    gear = replace(
        gear,
        drag=drag * gear.drag,
        ground_lift=lift * gear.ground_lift,
        ground_pitching=pitching * gear.ground_pitching,
    )
    return replace(with_derivative_errors(airframe, errors), gear=gear)


@kernel
def _drift(x: Floats, wind: Vector, carried: float, gained: float) -> None:
    """Move by `carried` times the wind. It has grown by `gained` times itself, which the aircraft's inertia ignores."""
    x[af.NORTH] += carried * wind.x
    x[af.EAST] += carried * wind.y
    (u, v, w), met = velocity(x), to_body(wind, Vector(x[af.BANK], x[af.PITCH], x[af.HEADING]))
    u, v, w = u - gained * met.x, v - gained * met.y, w - gained * met.z
    x[af.SPEED] = math.sqrt(u * u + v * v + w * w)
    x[af.ALPHA], x[af.BETA] = math.atan2(w, u), math.asin(v / x[af.SPEED])


@kernel
def _fly(body: Body, x: Floats, path: Floats, gusts: Floats, dt: float, truth: Floats) -> None:
    unchanged, outputs = np.zeros(GAINS + path.shape[1]), np.zeros(OUTPUTS)
    if dt > 0:
        advance(body, x, path, gusts, unchanged, dt)
    motion(body, x, path[-1], gusts[-1], unchanged, outputs)
    read_truth(x, outputs, truth)


@kernel
def read_truth(x: Floats, outputs: Floats, truth: Floats) -> None:
    """Write the values of `TRUTH`, given the state and `motion`'s outputs."""
    read_sensors(x, outputs, truth)
    for i in range(af.STATES - af.HEADING):
        truth[TRUE_HEADING + i] = x[af.HEADING + i]
