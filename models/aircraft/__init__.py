"""Read an aircraft file, whose aerodynamics are derivatives, a function, a StateSpace or matrices, into airframes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.aircraft.control_power import check_control_power
from intervalq.models.aircraft.derivative_table import knots, through_stall, to_body_axes
from intervalq.models.aircraft.jsbsim_model import StateRates
from intervalq.models.aircraft.model_table import load_model
from intervalq.models.aircraft.rate_model import RateModel
from intervalq.models.aircraft.schema import AircraftFile, Configuration
from intervalq.models.aircraft.tabulate import level, tabulate_function, tabulate_linear
from intervalq.models.airframe import Airframe, Effector, Role
from intervalq.models.arrays import Floats
from intervalq.models.design.mixing import serving, with_twins
from intervalq.models.errors import InputError
from intervalq.models.files.builtin import locate
from intervalq.models.files.toml_input import read_toml, validate

RUN_DOWN_RATE = 0.5  # Assumed: a failed engine loses this share of full thrust each second.

Spec = str | Path | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Aircraft:
    """One configuration: its airframe, and the nonlinear function that this was tabulated from, if there is one."""

    airframe: Airframe
    function: RateModel | None = None


def read_aircraft(spec: Spec, folder: Path = Path(), model: Any = None) -> dict[str, Airframe]:
    """The airframe in each configuration of an aircraft.

    `spec` is a built-in name, a file relative to `folder`, or the tables of such a file. `model` is a function, a
    python-control `StateSpace` or a list of those for separate axes, to use for the one that the file would name;
    a dictionary gives one for each configuration.
    """
    return {name: aircraft.airframe for name, aircraft in read_configurations(spec, folder, model).items()}


def read_configurations(spec: Spec, folder: Path = Path(), model: Any = None) -> dict[str, Aircraft]:
    """As `read_aircraft`, with the functions kept."""
    source: object = "aircraft"
    if not isinstance(spec, Mapping):
        source = path = locate("aircraft", spec, folder)
        spec, folder = read_toml(path), path.parent
    file, found = validate(AircraftFile, spec, source), {}
    if model is not None and not isinstance(model, Mapping) and len(file.configurations) > 1:
        raise InputError(f"{source}: it has several configurations. Give a dictionary of models by their names.")
    models = model if isinstance(model, Mapping) else dict.fromkeys(file.configurations, model)
    for name in models.keys() - file.configurations.keys():
        raise InputError(f'{source}: there is no configuration "{name}". Use one of: {", ".join(file.configurations)}.')
    for name, c in file.configurations.items():
        place, given = f"{source}: configurations.{name}", models.get(name)
        if c.derivatives and given is not None:
            raise InputError(f"{place}: it has derivatives, and a model is given too. Keep one of them.")
        if not (c.derivatives or c.model or given is not None):
            raise InputError(f"{place}: it has no aerodynamics. Add a derivatives table or a model table.")
        if c.derivatives:
            found[name], advice = Aircraft(_derived(file, c)), "Give all of each surface's controls per radian."
        else:
            found[name], advice = _modelled(file, c, given, folder, place), "Check _rad and _deg in the model's inputs."
        check_control_power(found[name].airframe, place, advice)
    paired = with_twins([aircraft.airframe for aircraft in found.values()])
    if not serving(paired[0], Role.PITCH) or not serving(paired[0], Role.ROLL) + serving(paired[0], Role.YAW):
        raise InputError(
            f'{source}: surfaces: one needs the role "pitch", and one "roll" or "yaw", unless two mirror each other '
            "and can do both, as elevons do. Add what is missing."
        )
    return {name: replace(found[name], airframe=airframe) for name, airframe in zip(found, paired, strict=True)}


def _bare(file: AircraftFile, c: Configuration) -> Airframe:
    """The airframe without aerodynamics, and with engines of one newton."""
    engines, alpha, tilt = file.engines, math.radians(c.alpha_deg), math.radians(file.engines.tilt_up_deg)
    force = np.array([math.cos(tilt), 0.0, -math.sin(tilt)])
    jets = np.reshape(
        [[*force, *np.cross([0.0, y, engines.below_cg_m], force)] for y in engines.right_of_cg_m], (-1, 6)
    )
    effectors = [surface.effector(name, c.travel_deg.get(name)) for name, surface in file.surfaces.items()]
    effectors += [
        Effector(f"engine{i + 1}", Role.THRUST, engines.idle, 1.0, RUN_DOWN_RATE, engines.lag_s)
        for i in range(len(jets))
    ]
    return Airframe(
        name=file.name,
        mass=c.mass_kg,
        inertia=np.array([[c.Ix_kgm2, 0, -c.Ixz_kgm2], [0, c.Iy_kgm2, 0], [-c.Ixz_kgm2, 0, c.Iz_kgm2]]),
        area=file.geometry.area_m2,
        span=file.geometry.span_m,
        chord=file.geometry.chord_m,
        alphas=knots(alpha),
        table=np.zeros((len(knots(alpha)), 6, af.BY_SURFACE + len(file.surfaces))),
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
        flap_angle=math.radians(c.flaps_deg),
        gear_down=c.gear_down,
        flaps=file.flaps.flaps() if file.flaps else None,
        gear=file.gear.gear(),
    )


def _derived(file: AircraftFile, c: Configuration) -> Airframe:
    assert c.derivatives
    bare, d, tilt = _bare(file, c), c.derivatives, math.radians(file.engines.tilt_up_deg)
    # With the trim surface at `trim_deg` and the others at zero, the aerodynamic moment balances that of the thrust
    # that balances the drag.
    moment = -d.CD * file.engines.below_cg_m * math.cos(tilt) / math.cos(bare.alpha + tilt) / bare.chord
    rows = [
        [d.CD, 0, 0, d.CDq, 0, 0, d.CDu],
        [0, d.CYb, d.CYp, 0, d.CYr, 0, 0],
        [d.CL, 0, 0, d.CLq, 0, d.CLadot, d.CLu],
        [0, d.Clb, d.Clp, 0, d.Clr, 0, 0],
        [moment, 0, 0, d.Cmq, 0, d.Cmadot, d.Cmu],
        [0, d.Cnb, d.Cnp, 0, d.Cnr, 0, 0],
    ]
    columns = np.array([[s.CD, s.CY, s.CL, s.Cl, s.Cm, s.Cn] for s in (c.controls[name] for name in file.surfaces)])
    slopes = np.array([d.CDa, d.CYa, d.CLa, d.Cla, d.Cma, d.Cna])
    table = through_stall(np.hstack([rows, columns.T]), slopes, bare.alpha, bare.stall_alpha)
    trimming = [surface.role == Role.TRIM for surface in file.surfaces.values()]
    table[:, :, af.BY_ONE] -= math.radians(c.trim_deg) * columns[trimming].sum(axis=0)
    return replace(
        bare,
        table=to_body_axes(table, bare.alpha),
        jets=(c.thrust_each_N or 0.0) * bare.jets,
        by_beta_squared=np.array([d.CDb2, 0, d.CLb2, 0, d.Cmb2, 0]),
    )


def _modelled(file: AircraftFile, c: Configuration, given: Any, folder: Path, place: str) -> Aircraft:
    bare, loaded = _bare(file, c), load_model(c.model, given, folder, f"{place}.model")
    if isinstance(loaded.model, StateRates):
        loaded.model.simulator.configure(bare.flap_angle, bare.gear_down)
    thrust = c.thrust_each_N and c.thrust_each_N * len(bare.jets)
    if not isinstance(matrix := loaded.model, np.ndarray):
        model = RateModel(matrix, loaded.states, loaded.inputs, bare, thrust, f"{place}.model")
        return Aircraft(tabulate_function(bare, model, c.trim_CD), model)
    if c.trim_throttle is None:
        raise InputError(f"{place}: a linear model needs trim_throttle, its throttle in trim from 0 to 1. Add it.")

    def rates(x: Floats, u: Floats) -> Floats:
        return matrix @ (np.concatenate([x, u]) - at_trim)

    model = RateModel(rates, loaded.states, loaded.inputs, bare, thrust, f"{place}.model")
    commands = np.array([c.trim_throttle if e.role is Role.THRUST else 0.0 for e in bare.effectors])
    at_trim = np.concatenate(model.arguments(level(bare, bare.alpha), commands))
    return Aircraft(tabulate_linear(bare, model, commands, c.trim_CD))
