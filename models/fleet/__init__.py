"""A fleet file: an aircraft, the conditions it flies at, its failures, and what its controllers must withstand."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from intervalq.models.aircraft import read_aircraft
from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.errors import InputError, suggest
from intervalq.models.failures import HEALTHY, Failure
from intervalq.models.files.builtin import locate
from intervalq.models.files.toml_input import read_toml, validate
from intervalq.models.files.unit_table import UnitTable
from intervalq.models.files.units import FOOT
from intervalq.models.fleet.failure_table import FailureTable, check_targets

MAX_SCENARIOS = 10_000


class Motions(UnitTable):
    """A size for each of the eight motions. That of the speed is a share of the airspeed."""

    speed: PositiveFloat
    alpha_deg: PositiveFloat
    q_dps: PositiveFloat
    pitch_deg: PositiveFloat
    beta_deg: PositiveFloat
    p_dps: PositiveFloat
    r_dps: PositiveFloat
    bank_deg: PositiveFloat

    def values(self, airspeed: float) -> Floats:
        speed, *angles = (getattr(self, name) for name in Motions.model_fields)
        return np.array([speed * airspeed, *np.radians(angles)])


class Limits(Motions):
    """Hard limits: about the trim in pitch, and about zero laterally. Alpha also stays 2 deg short of the stall."""

    speed: float = Field(default=0.2, gt=0, lt=0.5)
    alpha_deg: PositiveFloat = 10.0
    q_dps: PositiveFloat = 8.0
    pitch_deg: PositiveFloat = 13.0
    beta_deg: float = Field(default=10.0, gt=0, le=19)
    p_dps: PositiveFloat = 15.0
    r_dps: PositiveFloat = 8.0
    bank_deg: float = Field(default=35.0, gt=0, le=59)


class Envelope(Motions):
    """Departures from the set point over which mismatch is sampled, and beyond which no step is certified.

    Speed, alpha and beta must also keep within theirs, or within the gust bound if that is more, with the gust added.
    Those of the surfaces are shares of half their travel, and that of the thrust is a share of full thrust.
    """

    speed: PositiveFloat = 0.015
    alpha_deg: PositiveFloat = 1.8
    q_dps: PositiveFloat = 0.9
    pitch_deg: PositiveFloat = 1.5
    beta_deg: PositiveFloat = 1.7
    p_dps: PositiveFloat = 4.5
    r_dps: PositiveFloat = 1.3
    bank_deg: PositiveFloat = 7.0
    roll_surfaces: float = Field(default=0.42, gt=0, le=2)
    pitch_surfaces: float = Field(default=0.12, gt=0, le=2)
    yaw_surfaces: float = Field(default=0.22, gt=0, le=2)
    thrust: float = Field(default=0.1, gt=0, le=1)

    def channels(self) -> dict[Role, float]:
        pitch = dict.fromkeys((Role.PITCH, Role.TRIM), self.pitch_surfaces)
        return pitch | {Role.ROLL: self.roll_surfaces, Role.YAW: self.yaw_surfaces, Role.THRUST: self.thrust}


class Noises(UnitTable):
    """Standard deviations. The defaults are assumed."""

    airspeed_mps: PositiveFloat = 0.5
    vanes_deg: PositiveFloat = 0.25
    gyros_dps: PositiveFloat = 0.1
    attitude_deg: PositiveFloat = 0.2
    altitude_m: PositiveFloat = 2.0
    accelerometers: PositiveFloat = 0.05
    climb_rate_mps: PositiveFloat = 0.2

    def values(self) -> Floats:
        """In the order of `SENSORS`."""
        vane, gyro, attitude = np.radians([self.vanes_deg, self.gyros_dps, self.attitude_deg])
        motion = [self.airspeed_mps, vane, gyro, attitude, vane, gyro, gyro, attitude, self.altitude_m]
        return np.array([*motion, *[self.accelerometers] * 3, self.climb_rate_mps])


class Biases(Noises):
    airspeed_mps: NonNegativeFloat = 0.2
    vanes_deg: NonNegativeFloat = 0.1
    gyros_dps: NonNegativeFloat = 0.03
    attitude_deg: NonNegativeFloat = 0.1
    altitude_m: NonNegativeFloat = 2.0
    accelerometers: NonNegativeFloat = 0.02
    climb_rate_mps: NonNegativeFloat = 0.0


class Buffet(UnitTable):
    """Deviations of each rate's random walk in a second. Real air rolls an aircraft, which uniform gusts do not."""

    p_dps: float = Field(default=0.0, ge=0, le=30)
    q_dps: float = Field(default=0.0, ge=0, le=30)
    r_dps: float = Field(default=0.0, ge=0, le=30)


class ConditionTable(UnitTable):
    configuration: str | None = None
    altitude_m: float | None = Field(default=None, ge=0, le=20000)
    equivalent_airspeed_mps: PositiveFloat | None = None
    mass_kg: PositiveFloat | None = None
    gust_sigma_mps: NonNegativeFloat = 3.1 * FOOT
    bank_command_deg: float = Field(default=20.0, ge=0, le=45)
    path_command_deg: float = Field(default=1.0, ge=0, le=10)
    envelope: Envelope | None = None
    library: bool = True
    stall_recovery: tuple[str, ...] = ()


class FleetFile(UnitTable):
    aircraft: str
    dt_s: float = Field(default=0.2, ge=0.005, le=1)
    model_error: float = Field(default=0.05, gt=0, le=0.5)
    probing: float = Field(default=1.0, ge=0, le=3)
    limits: Limits = Limits()
    envelope: Envelope = Envelope()
    noise: Noises = Noises()
    bias: Biases = Biases()
    buffet: Buffet = Buffet()
    conditions: dict[str, ConditionTable] = Field(default_factory=dict)
    failures: dict[str, FailureTable] = Field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Condition:
    """A healthy airframe at an altitude and a true airspeed, and the failures that it may suffer there."""

    name: str
    airframe: Airframe
    altitude: float
    airspeed: float
    gust_sigma: float
    bank: float
    path: float
    envelope: Envelope
    failures: tuple[Failure, ...]
    stall_recovery: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Fleet:
    source: str
    settings: FleetFile
    conditions: tuple[Condition, ...]


def read_fleet(spec: str | Path) -> Fleet:
    """Read a fleet file, or a built-in fleet by name."""
    path = locate("fleets", spec)
    settings = validate(FleetFile, read_toml(path), path)
    return build_fleet(settings, read_aircraft(settings.aircraft, path.parent), str(spec))


def build_fleet(settings: FleetFile, airframes: dict[str, Airframe], source: str = "fleet") -> Fleet:
    """The fleet that `settings` declares for these configurations. Without conditions, each configuration is one."""
    tables = settings.conditions or {name: ConditionTable() for name in airframes}
    library = [name for name, table in tables.items() if table.library]
    failures = {name: [Failure(HEALTHY)] for name in tables}
    count = 0
    for name, table in settings.failures.items():
        if name == HEALTHY or ":" in name or not name:
            raise InputError(f'{source}: a failure cannot be named "{name}": "{HEALTHY}" and ":" are taken. Rename it.')
        for condition in dict.fromkeys(library if table.conditions is None else table.conditions):
            if condition not in tables:
                hint = suggest(condition, list(tables))
                raise InputError(f'{source}: failures.{name}: there is no condition "{condition}". {hint}')
            if (count := count + len(table.severities())) > MAX_SCENARIOS:
                raise InputError(f"{source}: there are over {MAX_SCENARIOS} scenarios. Shorten the sweeps.")
            failures[condition] += table.failures(name)
    conditions = (
        _condition(name, table, settings, airframes, failures[name], source) for name, table in tables.items()
    )
    return Fleet(source, settings, tuple(conditions))


def _condition(
    name: str,
    table: ConditionTable,
    settings: FleetFile,
    airframes: dict[str, Airframe],
    failures: list[Failure],
    source: str,
) -> Condition:
    configuration = table.configuration or (next(iter(airframes)) if len(airframes) == 1 else name)
    if configuration not in airframes:
        hint = suggest(configuration, list(airframes))
        raise InputError(f'{source}: conditions.{name}: the aircraft has no configuration "{configuration}". {hint}')
    airframe = airframes[configuration]
    if table.mass_kg:
        airframe = airframe.with_mass(table.mass_kg)
    for failure in failures:
        check_targets(failure, airframe, source)
    known = [failure.name for failure in failures]
    for missing in set(table.stall_recovery) - set(known):
        hint = suggest(missing, known)
        raise InputError(f'{source}: conditions.{name}.stall_recovery: there is no scenario "{missing}". {hint}')
    # Data for sea level is flown high enough to leave the ground out of it.
    altitude = max(airframe.altitude, 3000 * FOOT) if table.altitude_m is None else table.altitude_m
    equivalent = table.equivalent_airspeed_mps or airframe.airspeed / true_per_equivalent(airframe.altitude)
    bank, path = math.radians(table.bank_command_deg), math.radians(table.path_command_deg)
    airspeed = equivalent * true_per_equivalent(altitude)
    envelope = table.envelope or settings.envelope
    return Condition(
        name,
        airframe,
        altitude,
        airspeed,
        table.gust_sigma_mps,
        bank,
        path,
        envelope,
        tuple(failures),
        table.stall_recovery,
    )
