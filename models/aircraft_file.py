"""An aircraft from a TOML file of stability derivatives."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe, Effector, Role
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import atmosphere
from intervalq.models.toml_input import Table, read_toml, suggest, validate
from intervalq.models.units import UnitTable

# The shape of the stall is assumed. On the 747 with flaps 20 it gives NASA CR-114494's rise of lift up to the peak.
ROUND_OFF = math.radians(6.5)
POST_STALL_WIDTH = math.radians(10)
POST_STALL_LOSS = 0.25
ALPHA_STEP = math.radians(0.5)
RUN_DOWN_RATE = 0.5  # Assumed: a failed engine loses this share of full thrust each second.


def _ordered(travel: tuple[float, float]) -> tuple[float, float]:
    if not travel[0] < 0 < travel[1]:
        raise ValueError(f"the limits {list(travel)} must be a negative one and then a positive one. Correct them.")
    return travel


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


class Configuration(UnitTable):
    mass_kg: PositiveFloat
    Ix_kgm2: PositiveFloat
    Iy_kgm2: PositiveFloat
    Iz_kgm2: PositiveFloat
    Ixz_kgm2: float = 0.0
    altitude_m: float = Field(ge=-500, le=20000)
    true_airspeed_mps: PositiveFloat
    alpha_deg: float = Field(ge=-10, le=30)
    stall_alpha_deg: float = Field(le=45)
    thrust_each_N: PositiveFloat
    max_airspeed_mps: PositiveFloat
    max_mach: PositiveFloat = 1.0
    travel_deg: dict[str, Travel] = {}
    derivatives: Derivatives
    controls: dict[str, Control]

    @model_validator(mode="after")
    def _plausible(self) -> Self:
        if self.stall_alpha_deg <= self.alpha_deg + 1:
            raise ValueError("stall_alpha_deg must be more than a degree above alpha_deg. Raise it.")
        if self.Ixz_kgm2**2 >= self.Ix_kgm2 * self.Iz_kgm2:
            raise ValueError("Ixz is too large for Ix and Iz: no body has this inertia. Check their units.")
        return self


class AircraftFile(Table):
    name: str
    geometry: Geometry
    surfaces: dict[str, Surface] = Field(min_length=1, max_length=8)
    engines: Engines
    configurations: dict[str, Configuration] = Field(min_length=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, c in self.configurations.items():
            for surface in [*c.controls, *c.travel_deg]:
                if surface not in self.surfaces:
                    hint = suggest(surface, list(self.surfaces))
                    raise ValueError(f'configurations.{name}: there is no surface "{surface}". {hint}')
            for surface in self.surfaces.keys() - c.controls.keys():
                raise ValueError(f"configurations.{name}.controls.{surface}: it is missing. Add it.")
            share = _load(self, c) * c.derivatives.CL / (c.mass_kg * af.GRAVITY)
            if not 0.7 < share < 1.4:
                raise ValueError(
                    f"configurations.{name}: CL carries {share:.2g} times the weight at this speed and altitude. "
                    "Check the units of the mass, the area, the airspeed and the altitude."
                )
        return self


def read_derivative_aircraft(path: Path) -> dict[str, Airframe]:
    """The airframe in each configuration of an aircraft file."""
    file = validate(AircraftFile, read_toml(path), path)
    return {name: _airframe(file, configuration) for name, configuration in file.configurations.items()}


def _load(file: AircraftFile, c: Configuration) -> float:
    return 0.5 * atmosphere(c.altitude_m)[0] * c.true_airspeed_mps**2 * file.geometry.area_m2


def _airframe(file: AircraftFile, c: Configuration) -> Airframe:
    engines, alpha, tilt = file.engines, math.radians(c.alpha_deg), math.radians(file.engines.tilt_up_deg)
    force = c.thrust_each_N * np.array([math.cos(tilt), 0.0, -math.sin(tilt)])
    jets = np.array([[*force, *np.cross([0.0, y, engines.below_cg_m], force)] for y in engines.right_of_cg_m])
    effectors = [surface.effector(name, c.travel_deg.get(name)) for name, surface in file.surfaces.items()]
    effectors += [
        Effector(f"engine{i + 1}", Role.THRUST, engines.idle, 1.0, RUN_DOWN_RATE, engines.lag_s)
        for i in range(len(jets))
    ]
    # The reference angle lies between two knots, where the table's slopes are the published ones.
    alphas = alpha + ALPHA_STEP * (np.arange(-40, 90) + 0.5)
    table = _table(c, [c.controls[name] for name in file.surfaces], alphas)
    # With every surface at zero, the aerodynamic moment balances that of the thrust that balances the drag.
    thrust_arm = engines.below_cg_m * math.cos(tilt) / math.cos(alpha + tilt)
    table[:, af.PITCHING, af.BY_ONE] -= c.derivatives.CD * thrust_arm / file.geometry.chord_m
    return Airframe(
        name=file.name,
        mass=c.mass_kg,
        inertia=np.array([[c.Ix_kgm2, 0, -c.Ixz_kgm2], [0, c.Iy_kgm2, 0], [-c.Ixz_kgm2, 0, c.Iz_kgm2]]),
        area=file.geometry.area_m2,
        span=file.geometry.span_m,
        chord=file.geometry.chord_m,
        alphas=alphas,
        table=table,
        effectors=tuple(effectors),
        jets=jets,
        altitude=c.altitude_m,
        airspeed=c.true_airspeed_mps,
        alpha=alpha,
        stall_alpha=math.radians(c.stall_alpha_deg),
        max_airspeed=c.max_airspeed_mps,
        max_mach=c.max_mach,
        engine_delay=engines.delay_s,
        engine_mass=engines.mass_kg,
        windmill_drag=engines.windmill_drag,
    )


def _table(c: Configuration, controls: list[Control], alphas: Floats) -> Floats:
    d, alpha, stall = c.derivatives, math.radians(c.alpha_deg), math.radians(c.stall_alpha_deg)
    rows = [
        [d.CD, 0, 0, d.CDq, 0, 0, d.CDu],
        [0, d.CYb, d.CYp, 0, d.CYr, 0, 0],
        [d.CL, 0, 0, d.CLq, 0, d.CLadot, d.CLu],
        [0, d.Clb, d.Clp, 0, d.Clr, 0, 0],
        [0, 0, 0, d.Cmq, 0, d.Cmadot, d.Cmu],
        [0, d.Cnb, d.Cnp, 0, d.Cnr, 0, 0],
    ]
    columns = np.array([[s.CD, s.CY, s.CL, s.Cl, s.Cm, s.Cn] for s in controls]).T
    table = np.tile(np.hstack([rows, columns]), (len(alphas), 1, 1))

    off = alphas - alpha
    width = min(ROUND_OFF, 0.7 * (stall - alpha))
    rounded = np.clip((alphas - stall) / width + 1, 0, 1)
    peak = d.CL + d.CLa * (stall - alpha - width / 2)
    lift = d.CL + d.CLa * (np.minimum(alphas, stall) - alpha - width * rounded**2 / 2)
    past = np.clip((alphas - stall) / POST_STALL_WIDTH, 0, 1)
    table[:, af.LIFT, af.BY_ONE] = lift - POST_STALL_LOSS * peak * past**2 * (3 - 2 * past)
    # A parabolic polar through the published drag and its slope.
    table[:, af.DRAG, af.BY_ONE] += d.CDa * off + max(d.CDa, 0) * d.CLa / (2 * d.CL) * off**2
    table[:, af.PITCHING, af.BY_ONE] = d.Cma * off
    table[:, af.ROLLING, af.BY_P] *= 1 - 0.8 * rounded

    to_body = np.array([[math.cos(alpha), -math.sin(alpha)], [math.sin(alpha), math.cos(alpha)]])
    moments, rates = [af.ROLLING, af.YAWING], [af.BY_P, af.BY_R]
    table[:, moments] = to_body @ table[:, moments]
    table[:, :, rates] = table[:, :, rates] @ to_body.T
    return table
