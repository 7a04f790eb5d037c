"""The tables of a fleet file."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat

from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import CEILING
from intervalq.models.design.bank import RequiredMargins
from intervalq.models.design.tuning import LONGEST_LATENCY
from intervalq.models.errors import suggest
from intervalq.models.failures import SENSORS
from intervalq.models.files.toml_input import Table
from intervalq.models.files.unit_table import UnitTable
from intervalq.models.files.units import FOOT
from intervalq.models.fleet.failure_table import FailureTable

Unused = dict[str, Any] | None  # A table that a file may have, and that nothing reads.
OPTIONAL_SENSORS = ("alpha", "beta", "ax", "ay", "az", "climb_rate")


class Limits(UnitTable):
    """Hard limits: about the trim in pitch, and about zero laterally. Alpha also stays 2 deg short of the stall.

    Here and in the next three tables, what is not given is derived from the aircraft.
    """

    speed: float | None = Field(default=None, gt=0, lt=0.5)
    alpha_deg: PositiveFloat | None = None
    q_dps: PositiveFloat | None = None
    pitch_deg: PositiveFloat | None = None
    beta_deg: PositiveFloat | None = None
    p_dps: PositiveFloat | None = None
    r_dps: PositiveFloat | None = None
    bank_deg: PositiveFloat | None = None
    least_load_g: float | None = None
    most_load_g: float | None = None


Weight = Annotated[float, Field(ge=1e-6, le=1e6)] | None


class WeightsTable(Table):
    """What each signal costs in a frame, when it is at its limit."""

    speed: Weight = None
    alpha: Weight = None
    q: Weight = None
    pitch: Weight = None
    beta: Weight = None
    p: Weight = None
    r: Weight = None
    bank: Weight = None
    surfaces: Weight = None
    thrust: Weight = None
    roll_rate: Weight = None
    pitch_rate: Weight = None
    yaw_rate: Weight = None


class CommandsTable(UnitTable):
    """How fast a new command is taken up."""

    acceleration_g: float | None = Field(default=None, gt=0, le=1)
    path_dps: PositiveFloat | None = None
    bank_dps: PositiveFloat | None = None


class LossTable(UnitTable):
    """Beyond these a simulated aircraft counts as lost."""

    bank_deg: float | None = Field(default=None, ge=5, le=85)
    sideslip_deg: float | None = Field(default=None, ge=2, le=45)
    least_pitch_deg: float | None = Field(default=None, ge=-80, lt=0)
    most_pitch_deg: float | None = Field(default=None, gt=0, le=80)
    least_load_g: float | None = Field(default=None, ge=-20, lt=1)
    most_load_g: float | None = Field(default=None, gt=1, le=20)
    stall_s: PositiveFloat | None = None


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


class MarginsTable(UnitTable):
    """The least stability margins of each loop. The delay is beyond the declared latency, and a frame by default."""

    gain_db: float = Field(default=6.0, ge=0, le=40)
    phase_deg: float = Field(default=45.0, ge=0, lt=90)
    delay_s: float | None = Field(default=None, ge=0, le=5)

    def required(self, dt: float) -> RequiredMargins:
        delay = dt if self.delay_s is None else self.delay_s
        return RequiredMargins(10 ** (self.gain_db / 20), math.radians(self.phase_deg), delay)


class ConditionTable(UnitTable):
    configuration: str | None = None
    altitude_m: float | None = Field(default=None, ge=0, le=CEILING)
    equivalent_airspeed_mps: PositiveFloat | None = None
    mass_kg: PositiveFloat | None = None
    gust_sigma_mps: NonNegativeFloat = 3.1 * FOOT
    bank_command_deg: float = Field(default=20.0, ge=0, le=45)
    path_command_deg: float = Field(default=1.0, ge=0, le=10)
    envelope: Unused = None
    library: bool = True
    stall_recovery: tuple[str, ...] = ()


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if not 0 <= ends[0] <= ends[1] <= CEILING:
        raise ValueError(f"give the least and then the greatest, each from 0 to {CEILING:,.0f} in SI units.")
    return ends


def _sensor(name: str) -> str:
    if name not in OPTIONAL_SENSORS:
        cause = "the autopilot cannot do without it" if name in SENSORS else "there is no such sensor"
        raise ValueError(f'"{name}": {cause}. {suggest(name, list(OPTIONAL_SENSORS))}')
    return name


class ScheduleTable(UnitTable):
    """The region to cover: these altitudes and speeds with the least flaps, and further flaps near the ground."""

    altitude_m: Annotated[tuple[float, float], AfterValidator(_rising)]
    equivalent_airspeed_mps: Annotated[tuple[float, float], AfterValidator(_rising)]
    flaps_deg: list[NonNegativeFloat] = Field(default=[], max_length=16)
    configurations: list[str] = Field(default=[])


class FleetFile(UnitTable):
    aircraft: str
    dt_s: float | None = Field(default=None, ge=0.001, le=1)
    model_error: float = Field(default=0.05, gt=0, le=0.5)
    probing: float = Field(default=1.0, ge=0, le=3)
    latency_s: float = Field(default=0.0, ge=0, le=LONGEST_LATENCY)
    absent: list[Annotated[str, AfterValidator(_sensor)]] = Field(default=[])
    experiments: int | None = Field(default=None, ge=1)
    schedule: ScheduleTable | None = None
    limits: Limits = Limits()
    weights: WeightsTable = WeightsTable()
    commands: CommandsTable = CommandsTable()
    loss: LossTable = LossTable()
    envelope: Unused = None
    noise: Noises = Noises()
    bias: Biases = Biases()
    buffet: Buffet = Buffet()
    margins: MarginsTable = MarginsTable()
    conditions: dict[str, ConditionTable] = Field(default_factory=dict)
    failures: dict[str, FailureTable] = Field(default_factory=dict)
