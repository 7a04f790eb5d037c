"""Failures as data, and what each kind does to an airframe.

The sizes of the aerodynamic effects are assumed. Those of fin and wing damage carry over ratios from the wind-tunnel
tests of NASA's Generic Transport Model (Cunningham et al., AIAA 2011-6451), which is not a 747.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe, Effector, Role
from intervalq.models.derivatives import BY_ALPHA, place
from intervalq.models.design.mixing import serving, side_of

HEALTHY = "healthy"

# What the onboard filter is given, in its order.
SENSORS = ("airspeed", "alpha", "q", "pitch", "beta", "p", "r", "bank", "altitude", "ax", "ay", "az", "climb_rate")


@dataclass(frozen=True)
class Effect:
    """One thing that has gone wrong with `targets`, or with the part `share` of each. `severity` is in file units."""

    kind: str
    severity: float
    targets: tuple[str, ...] = ()
    share: float = 1.0


@dataclass(frozen=True)
class Failure:
    """Effects that strike together.

    The first effect's severity may be one of a sweep. It then stands for those from `least` to `most`, half-way to its
    neighbours. `start_airspeed` is an equivalent airspeed to be flying when it strikes, or None for the usual one.
    It strikes at the named `conditions`, or with none named at any.
    """

    name: str
    effects: tuple[Effect, ...] = ()
    least: float = 0.0
    most: float = 0.0
    onset_seconds: float = 0.0
    start_airspeed: float | None = None
    note: str = ""
    conditions: tuple[str, ...] = ()

    def strikes_at(self, condition: str) -> bool:
        return not self.conditions or condition in self.conditions

    @property
    def family(self) -> str:
        return self.name.partition(":")[0]

    def at(self, severity: float) -> "Failure":
        """The same failure at another severity."""
        effects = (replace(self.effects[0], severity=severity), *self.effects[1:])
        return replace(self, name=f"{self.family}:{severity:g}", effects=effects, least=severity, most=severity)


def damage(airframe: Airframe, failure: Failure) -> Airframe:
    """The airframe once `failure` has fully developed."""
    for effect in failure.effects:
        airframe = KINDS[effect.kind].apply(airframe, effect)
    return airframe


def _each(airframe: Airframe, names: tuple[str, ...], changes: Callable[[Effector], dict[str, Any]]) -> Airframe:
    effectors = (replace(e, **changes(e)) if e.name in names else e for e in airframe.effectors)
    return replace(airframe, effectors=tuple(effectors))


def _with_role(airframe: Airframe, *roles: Role) -> tuple[str, ...]:
    return tuple(e.name for e in airframe.effectors if e.role in roles)


def _serving(airframe: Airframe, *roles: Role) -> tuple[str, ...]:
    return tuple(airframe.effector_names[i] for role in roles for i in serving(airframe, role))


def _weaken(airframe: Airframe, names: tuple[str, ...], loss: float) -> Airframe:
    return _each(airframe, names, lambda e: {"gain": e.gain * (1 - loss)})


def _scale(airframe: Airframe, losses: dict[tuple[int, int], float], severity: float) -> Airframe:
    table = airframe.table.copy()
    for (row, column), loss in losses.items():
        table[:, row, column] *= 1 - loss * severity
    return replace(airframe, table=table)


def _move_cg(airframe: Airframe, forward: float, right: float) -> Airframe:
    """Take the moments about a centre of gravity that has moved. The inertia is left as it is."""
    table, jets = airframe.table.copy(), airframe.jets.copy()
    cos, sin = np.cos(airframe.alphas)[:, None], np.sin(airframe.alphas)[:, None]
    drag, side, lift = table[:, af.DRAG], table[:, af.SIDE], table[:, af.LIFT]
    force = np.stack([lift * sin - drag * cos, side, -lift * cos - drag * sin], axis=1)
    arm = np.array([-forward, -right, 0.0])
    table[:, af.ROLLING :] += np.cross(arm, force, axisb=1, axisc=1) / [
        [airframe.span],
        [airframe.chord],
        [airframe.span],
    ]
    jets[:, af.ABOUT_X :] += np.cross(arm, jets[:, : af.ABOUT_X])
    return replace(airframe, table=table, jets=jets)


def _engine_offset(airframe: Airframe, name: str) -> float:
    jet = airframe.jets[airframe.effector_names.index(name) - airframe.surface_count]
    return float(-jet[af.ABOUT_Z] / jet[af.FORWARD])


def _effectiveness(airframe: Airframe, effect: Effect) -> Airframe:
    return _weaken(airframe, effect.targets, effect.share * effect.severity)


def _reversal(airframe: Airframe, effect: Effect) -> Airframe:
    return _weaken(airframe, effect.targets, effect.share * (1 + effect.severity))


def _jam(airframe: Airframe, effect: Effect) -> Airframe:
    angle = math.radians(effect.severity)
    return _each(airframe, effect.targets, lambda e: {"stuck_share": effect.share, "stuck_at": angle})


def _hardover(airframe: Airframe, effect: Effect) -> Airframe:
    up = effect.severity > 0
    return _each(airframe, effect.targets, lambda e: {"stuck_share": effect.share, "stuck_at": e.high if up else e.low})


def _float(airframe: Airframe, effect: Effect) -> Airframe:
    """A free surface trails with the flow, by `severity` of the flow's angle, which takes away some stability."""
    table = airframe.table.copy()
    for name in effect.targets:
        index = airframe.effector_names.index(name)
        column = effect.share * effect.severity * table[:, :, af.BY_SURFACE + index]
        power = airframe.derivatives(airframe.alpha)[:, af.BY_SURFACE + index]
        if airframe.effectors[index].role is Role.YAW:
            table[:, :, af.BY_BETA] -= np.sign(power[af.YAWING]) * column
        elif airframe.effectors[index].role is not Role.ROLL:
            table[:, :, af.BY_ONE] += np.sign(power[af.PITCHING]) * column * (airframe.alphas - airframe.alpha)[:, None]
    return _weaken(replace(airframe, table=table), effect.targets, effect.share)


def _slow(airframe: Airframe, effect: Effect) -> Airframe:
    return _each(airframe, effect.targets, lambda e: {"rate": e.rate * (1 - effect.severity)})


def _hydraulic(airframe: Airframe, effect: Effect) -> Airframe:
    """The surfaces on the lost systems go limp at neutral, and the others move more slowly."""
    names = _with_role(airframe, Role.ROLL, Role.PITCH, Role.YAW, Role.TRIM)
    slowed = _slow(airframe, Effect("rate", effect.severity / 2, names))
    return _weaken(slowed, names, effect.severity)


def _stop(airframe: Airframe, names: tuple[str, ...], loss: float) -> Airframe:
    if airframe.propeller_drag_slope:
        table = airframe.table.copy()
        table[:, af.DRAG, af.BY_MACH] -= airframe.propeller_drag_slope * loss * len(names) / len(airframe.jets)
        airframe = replace(airframe, table=table)
    return _each(airframe, names, lambda e: {"stuck_share": loss, "stuck_at": 0.0})


def _engine_out(airframe: Airframe, effect: Effect) -> Airframe:
    table, drag = airframe.table.copy(), airframe.windmill_drag * effect.severity
    for name in effect.targets:
        table[:, af.DRAG, af.BY_ONE] += drag
        table[:, af.YAWING, af.BY_ONE] += drag * _engine_offset(airframe, name) / airframe.span
    return _stop(replace(airframe, table=table), effect.targets, effect.severity)


def _engine_separation(airframe: Airframe, effect: Effect) -> Airframe:
    mass = airframe.mass - airframe.engine_mass * len(effect.targets)
    right = -airframe.engine_mass * sum(_engine_offset(airframe, name) for name in effect.targets) / mass
    return _stop(replace(_move_cg(airframe, 0.0, right), mass=mass), effect.targets, 1.0)


def _fin(airframe: Airframe, effect: Effect) -> Airframe:
    losses = {
        (af.SIDE, af.BY_BETA): 0.607,
        (af.ROLLING, af.BY_BETA): 0.424,
        (af.YAWING, af.BY_BETA): 1.405,
        (af.SIDE, af.BY_R): 0.715,
        (af.ROLLING, af.BY_R): 0.419,
        (af.YAWING, af.BY_R): 0.875,
    }
    return _weaken(_scale(airframe, losses, effect.severity), _serving(airframe, Role.YAW), effect.severity)


def _wing(airframe: Airframe, effect: Effect) -> Airframe:
    """A severity of 1 takes the outer quarter of one wing, and its aileron."""
    damaged = _scale(airframe, {(af.ROLLING, af.BY_P): 0.267, (af.ROLLING, af.BY_BETA): 0.083}, effect.severity)
    lost_lift = 0.094 * effect.severity * airframe.table[:, af.LIFT, af.BY_ONE]
    table = damaged.table
    table[:, af.LIFT, af.BY_ONE] -= lost_lift
    table[:, af.ROLLING, af.BY_ONE] += (0.275 if effect.targets == ("right",) else -0.275) * lost_lift
    table[:, af.PITCHING, af.BY_ONE] += 0.52 * lost_lift
    for index in serving(airframe, Role.ROLL):
        side = side_of(airframe, index)
        loss = effect.severity / 2 if not side else min(effect.severity, 1.0) if (side,) == effect.targets else 0.0
        damaged = _weaken(damaged, (airframe.effector_names[index],), loss)
    return damaged


def _icing(airframe: Airframe, effect: Effect) -> Airframe:
    """At a severity of 1 the stall comes 40 % of the way nearer, with 8 % less lift and 50 % more drag."""
    earlier = 0.4 * effect.severity * (airframe.stall_alpha - airframe.alpha)
    table = airframe.table.copy()
    for row, column in (af.LIFT, af.BY_ONE), (af.ROLLING, af.BY_P):
        table[:, row, column] = np.interp(airframe.alphas + earlier, airframe.alphas, table[:, row, column])
    table[:, af.LIFT, af.BY_ONE] -= airframe.alpha_slopes()[af.LIFT] * earlier
    iced = replace(airframe, table=table, stall_alpha=airframe.stall_alpha - earlier)
    iced = _scale(iced, {(af.LIFT, af.BY_ONE): 0.08, (af.DRAG, af.BY_ONE): -0.5}, effect.severity)
    return _weaken(iced, _with_role(airframe, Role.ROLL, Role.PITCH), 0.1 * effect.severity)


def _drag(airframe: Airframe, effect: Effect) -> Airframe:
    return _scale(airframe, {(af.DRAG, af.BY_ONE): -1.0}, effect.severity)


def _cg(airframe: Airframe, effect: Effect) -> Airframe:
    return _move_cg(airframe, -effect.severity * airframe.chord, 0.0)


def _change(airframe: Airframe, effect: Effect) -> Airframe:
    """Add to a coefficient, to one of its derivatives, or to an effector's effectiveness, which is 1 when healthy."""
    if effect.targets[0] in airframe.effector_names:
        return _weaken(airframe, effect.targets, -effect.severity)
    table, (row, column) = airframe.table.copy(), place(effect.targets[0])
    if column == BY_ALPHA:
        table[:, row, af.BY_ONE] += effect.severity * (airframe.alphas - airframe.alpha)
    else:
        table[:, row, column] += effect.severity
    return replace(airframe, table=table)


def _sensor(airframe: Airframe, effect: Effect) -> Airframe:
    return airframe


@dataclass(frozen=True)
class FailureKind:
    """How a kind of failure is written: the key that names its targets, and its severity's key, range and default."""

    apply: Callable[[Airframe, Effect], Airframe]
    target_key: str = ""
    severity_key: str = ""
    least: float = 0.0
    most: float = 1.0
    default: float | None = 1.0


KINDS = {
    "effectiveness": FailureKind(_effectiveness, "surface", "loss", default=None),
    "reversal": FailureKind(_reversal, "surface", "strength"),
    "jam": FailureKind(_jam, "surface", "angle_deg", -90, 90, 0.0),
    "runaway": FailureKind(_jam, "surface", "angle_deg", -90, 90, None),
    "hardover": FailureKind(_hardover, "surface", "direction", -1, 1, None),
    "float": FailureKind(_float, "surface", "trail", default=0.4),
    "rate": FailureKind(_slow, "surface", "loss", most=0.99, default=None),
    "hydraulic": FailureKind(_hydraulic, "", "loss"),
    "engine-out": FailureKind(_engine_out, "engines", "loss"),
    "engine-separation": FailureKind(_engine_separation, "engines"),
    "fin": FailureKind(_fin, "", "loss"),
    "wing": FailureKind(_wing, "side", "severity", most=2),
    "icing": FailureKind(_icing, "", "severity", most=2),
    "drag": FailureKind(_drag, "", "increase", most=10, default=None),
    "cg": FailureKind(_cg, "", "aft", -0.5, 0.5, None),
    "change": FailureKind(_change, "parameter", "by", -1000, 1000, None),
    "sensor-frozen": FailureKind(_sensor, "sensor"),
    "sensor-dead": FailureKind(_sensor, "sensor"),
    "sensor-nan": FailureKind(_sensor, "sensor"),
    "sensor-biased": FailureKind(_sensor, "sensor", "offset", -1000, 1000, None),
}
