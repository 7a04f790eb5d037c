"""The tables of an aircraft file."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from intervalq.models.aircraft.model_table import ModelTable
from intervalq.models.airframe import GRAVITY, Effector, Flaps, Gear, Role
from intervalq.models.atmosphere import atmosphere
from intervalq.models.errors import suggest
from intervalq.models.files.toml_input import Table
from intervalq.models.files.unit_table import UnitTable

MAX_CONFIGURATIONS = 100


def _ordered(travel: tuple[float, float]) -> tuple[float, float]:
    if not travel[0] < 0 < travel[1]:
        raise ValueError(f"the limits {list(travel)} must be a negative one and then a positive one. Correct them.")
    if not 2 <= travel[1] - travel[0] <= 180:
        raise ValueError(f"a travel of {travel[1] - travel[0]:.3g} deg is not from 2 to 180 deg. Check its unit.")
    return travel


def _listed(tables: Any) -> Any:
    return tables if isinstance(tables, list) else [tables]


Travel = Annotated[tuple[float, float], AfterValidator(_ordered)]


class Geometry(UnitTable):
    area_m2: PositiveFloat
    span_m: PositiveFloat
    chord_m: PositiveFloat


class Surface(UnitTable):
    role: Literal["roll", "pitch", "yaw", "trim"]
    travel_deg: Travel
    rate_dps: PositiveFloat
    lag_s: NonNegativeFloat = 0.0

    def effector(self, name: str, travel_deg: tuple[float, float] | None = None) -> Effector:
        low, high = map(math.radians, travel_deg or self.travel_deg)
        return Effector(name, Role(self.role), low, high, math.radians(self.rate_dps), self.lag_s)


class Engines(UnitTable):
    right_of_cg_m: list[float] = Field(min_length=1, max_length=8)
    below_cg_m: float = 0.0
    tilt_up_deg: float = 0.0
    lag_s: PositiveFloat
    delay_s: float = Field(0.0, ge=0, le=5)
    idle: float = Field(0.05, ge=0, lt=1)
    mass_kg: NonNegativeFloat = 0.0
    windmill_drag: NonNegativeFloat = 0.0


NO_ENGINES = Engines.model_construct(right_of_cg_m=[], lag_s=1.0)


class FlapsTable(UnitTable):
    detents_deg: list[PositiveFloat] = Field(min_length=1, max_length=16)
    max_airspeed_mps: list[PositiveFloat]
    rate_dps: PositiveFloat

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.max_airspeed_mps) != len(self.detents_deg) or self.detents_deg != sorted(set(self.detents_deg)):
            raise ValueError("list the detents in rising order, without 0, and one greatest airspeed for each.")
        return self

    def flaps(self) -> Flaps:
        detents = (0.0, *map(math.radians, self.detents_deg))
        return Flaps(detents, tuple(self.max_airspeed_mps), math.radians(self.rate_dps))


class GearTable(UnitTable):
    CD: float = Field(default=0.0, ge=0, le=0.2)
    travel_s: PositiveFloat = 10.0
    wing_height_m: float = Field(default=0.0, ge=0, le=30)
    ground_CL: float = Field(default=0.0, ge=-1, le=1)
    ground_Cm: float = Field(default=0.0, ge=-1, le=1)

    def gear(self) -> Gear:
        return Gear(self.CD, self.travel_s, self.ground_CL, self.ground_Cm, self.wing_height_m)


class Control(Table):
    """The coefficients that one radian of a surface adds."""

    CD: float = 0.0
    CY: float = 0.0
    CL: float = 0.0
    Cl: float = 0.0
    Cm: float = 0.0
    Cn: float = 0.0


class Derivatives(Table):
    """In stability axes and per radian; rates are scaled by b/2V and c/2V, and `u` is the relative change of speed."""

    CL: PositiveFloat
    CD: PositiveFloat
    CLa: PositiveFloat
    CDa: float
    Cma: float
    CLadot: float = 0.0
    Cmadot: float = 0.0
    CLq: float = 0.0
    CDq: float = 0.0
    Cmq: float
    CLu: float = 0.0
    CDu: float = 0.0
    Cmu: float = 0.0
    CYb: float
    Clb: float
    Cnb: float
    CYp: float = 0.0
    Clp: float
    Cnp: float
    CYr: float = 0.0
    Clr: float
    Cnr: float
    CDb2: float = 0.0
    CLb2: float = 0.0
    Cmb2: float = 0.0
    CYa: float = 0.0
    Cla: float = 0.0
    Cna: float = 0.0

    @model_validator(mode="after")
    def _per_radian(self) -> Self:
        if not 1 < self.CLa < 12:
            raise ValueError(f"CLa is {self.CLa:g}, and a wing's is from 1 to 12. Give every derivative per radian.")
        return self


class Configuration(UnitTable):
    mass_kg: PositiveFloat
    Ix_kgm2: PositiveFloat
    Iy_kgm2: PositiveFloat
    Iz_kgm2: PositiveFloat
    Ixz_kgm2: float = 0.0
    altitude_m: float = Field(ge=-500, le=20000)
    true_airspeed_mps: PositiveFloat
    alpha_deg: float = Field(0.0, ge=-10, le=30)
    stall_alpha_deg: float = Field(le=45)
    thrust_each_N: PositiveFloat | None = None
    trim_throttle: float | None = Field(None, gt=0, lt=1)
    trim_CD: float | None = Field(None, gt=0.002, lt=2)
    max_airspeed_mps: PositiveFloat
    max_mach: PositiveFloat = 1.0
    flaps_deg: float = Field(0.0, ge=0, le=90)
    gear_down: bool = False
    trim_deg: float = Field(0.0, ge=-30, le=30)
    travel_deg: dict[str, Travel] = Field({})
    derivatives: Derivatives | None = None
    controls: dict[str, Control] = Field({})
    model: Annotated[list[ModelTable], BeforeValidator(_listed)] = Field([], max_length=4)

    @model_validator(mode="after")
    def _plausible(self) -> Self:
        if self.stall_alpha_deg <= self.alpha_deg + 1:
            raise ValueError("stall_alpha_deg must be more than a degree above alpha_deg. Raise it.")
        if self.Ixz_kgm2**2 >= self.Ix_kgm2 * self.Iz_kgm2:
            raise ValueError("Ixz is too large for Ix and Iz: no body has this inertia. Check their units.")
        if self.model and (self.derivatives or self.controls):
            raise ValueError("it has both a model and derivatives. Keep one of them.")
        if self.derivatives and self.trim_CD:
            raise ValueError("trim_CD is for a model, and the derivatives have their own CD. Remove it.")
        if self.derivatives and "alpha_deg" not in self.model_fields_set:
            raise ValueError("derivatives need alpha_deg. Add it.")
        return self


class AircraftFile(Table):
    name: str
    geometry: Geometry
    surfaces: dict[str, Surface] = Field(min_length=1, max_length=8)
    engines: Engines = NO_ENGINES
    flaps: FlapsTable | None = None
    gear: GearTable = GearTable()
    configurations: dict[str, Configuration] = Field(min_length=1, max_length=MAX_CONFIGURATIONS)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        roles = {surface.role for surface in self.surfaces.values()}
        for surface in self.surfaces:
            if surface.startswith(("engine", "throttle", "thrust")) or not surface:
                raise ValueError(f'surfaces: the name "{surface}" would be taken for an engine. Rename it.')
        for name, c in self.configurations.items():
            for surface in [*c.controls, *c.travel_deg]:
                if surface not in self.surfaces:
                    hint = suggest(surface, list(self.surfaces))
                    raise ValueError(f'configurations.{name}: there is no surface "{surface}". {hint}')
            for surface in self.surfaces:
                if c.derivatives and surface not in c.controls:
                    raise ValueError(f"configurations.{name}.controls.{surface}: it is missing. Add it.")
            if not self.engines.right_of_cg_m and (c.thrust_each_N or not c.derivatives):
                raise ValueError(
                    f"engines: it is missing. Add it, or for a glider give configurations.{name} derivatives and no "
                    "thrust_each_N."
                )
            if self.engines.right_of_cg_m and c.derivatives and not c.thrust_each_N:
                raise ValueError(f"configurations.{name}: derivatives need thrust_each_N. Add it.")
            if c.flaps_deg > (self.flaps.detents_deg[-1] if self.flaps else 0):
                raise ValueError(f"configurations.{name}.flaps_deg: it is past the last detent. List that in [flaps].")
            if c.trim_deg and not (c.derivatives and "trim" in roles):
                raise ValueError(
                    f'configurations.{name}.trim_deg: it needs derivatives and a "trim" surface. Remove it.'
                )
            self._check_sizes(c, f"configurations.{name}")
        return self

    def _check_sizes(self, c: Configuration, place: str) -> None:
        """Refuse figures that no aircraft has together, which is how a number in the wrong unit shows."""
        g, (density, sound) = self.geometry, atmosphere(c.altitude_m)
        needed = c.mass_kg * GRAVITY / (0.5 * density * c.true_airspeed_mps**2 * g.area_m2)
        advice = "Check the units of the mass, the area, the airspeed and the altitude."
        if c.derivatives and not 0.7 < (share := c.derivatives.CL / needed) < 1.4:
            raise ValueError(f"{place}: CL carries {share:.2g} times the weight at this speed and altitude. {advice}")
        if not 0.02 < needed < 4:
            raise ValueError(f"{place}: level flight would need a lift coefficient of {needed:.2g}. {advice}")
        # Where the drag is not known yet, take that of the best sailplanes.
        drag = c.mass_kg * GRAVITY * (c.derivatives.CD / needed if c.derivatives else 1 / 70)
        if c.thrust_each_N and (thrust := c.thrust_each_N * len(self.engines.right_of_cg_m)) < drag / 2:
            raise ValueError(
                f"{place}: the engines give {thrust:.3g} N in all, and level flight needs at least {drag:,.1f} N. "
                "Give thrust_each_N in newtons, not kN, or write thrust_each_lbf."
            )
        if not 0.6 < (share := g.span_m * g.chord_m / g.area_m2) < 2:
            raise ValueError(f"geometry: span times chord is {share:.2g} times the area. Check their units.")
        for axis, inertia in ("Ix", c.Ix_kgm2), ("Iy", c.Iy_kgm2), ("Iz", c.Iz_kgm2):
            if not 0.03 < (share := math.sqrt(inertia / c.mass_kg) / g.span_m) < 0.8:
                raise ValueError(f"{place}: {axis} puts the mass {share:.2g} spans from its axis. Check the units.")
        if c.true_airspeed_mps > c.max_mach * sound:
            mach = c.true_airspeed_mps / sound
            raise ValueError(f"{place}: the airspeed is Mach {mach:.2f}, over max_mach. Check its unit, or raise that.")
