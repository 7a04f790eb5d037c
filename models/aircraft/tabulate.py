"""From anything that gives state rates to an aerodynamic table, by undoing the rigid-body equations."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from intervalq.models import airframe as af
from intervalq.models.aircraft.derivative_table import ALPHA_STEP, knots, through_stall
from intervalq.models.aircraft.rate_model import RateModel
from intervalq.models.aircraft.throttle import LEAST_THRUST, Throttle
from intervalq.models.airframe import GRAVITY, Airframe
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import atmosphere
from intervalq.models.body import Body, body_of
from intervalq.models.dynamics import Vector, evaluate, times
from intervalq.models.errors import InputError
from intervalq.models.kernels import kernel

_ACCELERATIONS = [af.SPEED, af.ALPHA, af.Q, af.BETA, af.P, af.R]
_STEP = 1e-4
_BELOW_TRIM, _PAST_STALL = math.radians(12), math.radians(5)
_KINEMATIC_TOLERANCE = 0.04
_INCOMPRESSIBLE_MACH = 0.5
_USUAL_TRAVEL, _USUAL_SIDESLIP = 0.15, math.radians(2)  # Assumed, for flight in light turbulence.


@kernel
def coefficients(body: Body, x: Floats, extra: Floats, out: Floats) -> None:
    """Write to `out` the six aerodynamic coefficients that add `extra` to the rates of the state `x`."""
    rigid, speed, cos_b, sin_b = body.rigid, x[af.SPEED], math.cos(x[af.BETA]), math.sin(x[af.BETA])
    load = 0.5 * atmosphere(x[af.ALTITUDE])[0] * speed * speed * rigid.area / body.extra.loading
    out[af.DRAG] = rigid.mass * (speed * extra[af.BETA] * sin_b - extra[af.SPEED] * cos_b) / load
    out[af.SIDE] = rigid.mass * (speed * extra[af.BETA] * cos_b + extra[af.SPEED] * sin_b) / load
    out[af.LIFT] = -rigid.mass * speed * cos_b * extra[af.ALPHA] / load
    moment = times(rigid.inertia, Vector(extra[af.P], extra[af.Q], extra[af.R]))
    out[af.ROLLING], out[af.YAWING] = moment.x / (load * rigid.span), moment.z / (load * rigid.span)
    out[af.PITCHING] = moment.y / (load * rigid.chord)


def level(airframe: Airframe, alpha: float) -> Floats:
    """The 12 states in level flight at the airframe's reference speed and altitude."""
    x = np.zeros(12)
    x[[af.SPEED, af.ALPHA, af.PITCH, af.ALTITUDE]] = airframe.airspeed, alpha, alpha, airframe.altitude
    return x


def tabulate_function(bare: Airframe, model: RateModel, drag: float | None) -> Airframe:
    """`bare`, which has no aerodynamics or thrust, with those of a nonlinear model about its level trim.

    `drag` is the coefficient there, if it is known.
    """
    _check_rigid_body(bare, model, level(bare, bare.alpha), _start(bare))
    alpha, commands = _level_trim(bare, model)
    commands = Throttle(bare, model, level(bare, alpha), commands).proportional(drag, linear=False)
    powered = _with_jets(replace(bare, alpha=alpha), model, commands)
    alphas = knots(alpha)
    alphas = alphas[(alphas > alpha - _BELOW_TRIM) & (alphas < bare.stall_alpha + _PAST_STALL)]
    table = np.array([_knot(powered, model, at, commands, lagging=True) for at in alphas])
    tabulated = _with_propellers(replace(powered, alphas=alphas, table=table), model)
    return replace(tabulated, residual=_residual(tabulated, model, commands))


def _residual(airframe: Airframe, model: RateModel, commands: Floats) -> Floats:
    """The table is linear in the surfaces and the sideslip, and a function need not be."""
    (low, high), surfaces = airframe.travel, airframe.surface_count
    moves = np.diag([*(_USUAL_TRAVEL * (high - low) / 2)[:surfaces], _USUAL_SIDESLIP])
    moves = np.vstack([0 * moves[0], moves, -moves])
    x = level(airframe, airframe.alpha) + np.outer(moves[:, -1], np.arange(af.STATES) == af.BETA)
    felt = _felt(airframe, model, x, commands + np.pad(moves[:, :-1], ((0, 0), (0, len(airframe.jets)))))[0]
    return np.sqrt(((felt[1:] - felt[0]) ** 2).sum(axis=0) / 2)


def tabulate_linear(bare: Airframe, model: RateModel, commands: Floats, drag: float | None) -> Airframe:
    """The same for a linear model that is in trim under `commands`. The shape of its stall is assumed."""
    _check_rigid_body(bare, model, level(bare, bare.alpha), commands)
    throttle = Throttle(bare, model, level(bare, bare.alpha), commands)
    commands = throttle.proportional(drag, linear=True)
    powered = _with_jets(replace(bare, drag_assumed=throttle.drag_assumed or None), model, commands)
    below, at, above = (_knot(powered, model, bare.alpha + off, commands, lagging=False) for off in (-_STEP, 0, _STEP))
    slopes = (above - below)[:, af.BY_ONE] / (2 * _STEP)
    table = through_stall(at, slopes, bare.alpha, bare.stall_alpha)
    return _with_propellers(replace(powered, alphas=knots(bare.alpha), table=table), model)


def _with_propellers(airframe: Airframe, model: RateModel) -> Airframe:
    """In slow flight the drag coefficient does not change with speed, so what seems to is the engines' doing."""
    if model.throttle_curve is None or airframe.airspeed > _INCOMPRESSIBLE_MACH * atmosphere(airframe.altitude)[1]:
        return airframe
    return replace(airframe, propeller_drag_slope=float(airframe.derivatives(airframe.alpha)[af.DRAG, af.BY_MACH]))


def _start(bare: Airframe) -> Floats:
    return np.where(np.arange(len(bare.effectors)) < bare.surface_count, 0.0, 0.3)


def _felt(airframe: Airframe, model: RateModel, x: Floats, commands: Floats) -> tuple[Floats, Floats]:
    """For each row, the coefficients that the model has beyond `airframe`'s, and the model's rates."""
    rates = np.array([model.finite(*case) for case in zip(x, commands, strict=True)])
    felt = np.zeros((len(x), 6))
    for case in zip(x, rates - evaluate(airframe, x, commands)[:, :12], felt, strict=True):
        coefficients(body_of(airframe), *case)
    return felt, rates


def _check_rigid_body(bare: Airframe, model: RateModel, x: Floats, commands: Floats) -> None:
    """Gravity and the attitude's rates are the same for every aircraft, so they show up wrong units and orders."""
    n = af.ALTITUDE
    moved = x + _STEP * np.vstack([np.eye(n, 12), -np.eye(n, 12)])
    theirs = np.subtract(*np.split(np.array([model.finite(row, commands) for row in moved]), 2)).T[:n] / (2 * _STEP)
    ours = np.subtract(*np.split(evaluate(bare, moved, commands), 2)).T[:n] / (2 * _STEP)
    gravity = [(af.SPEED, af.PITCH, GRAVITY), (af.BETA, af.BANK, GRAVITY / bare.airspeed)]
    turning = [(row, column, 1.0) for row in (af.PITCH, af.BANK) for column in range(n)]
    attitude = [(row, column, 1.0) for row in _ACCELERATIONS[1:] for column in (af.PITCH, af.BANK)]
    for row, column, size in gravity + turning + attitude:
        if abs(theirs[row, column] - ours[row, column]) > _KINEMATIC_TOLERANCE * size:
            raise InputError(
                f"{model.place}: in SI units, the rate of {model.label(row)} changes by {theirs[row, column]:.3g} "
                f"per unit of {model.label(column)}, and a rigid aircraft's by {ours[row, column] + 0:.3g}. Check the "
                "order and the units of the states, the airspeed, and alpha_deg, which is 0 in stability axes."
            )


def _level_trim(bare: Airframe, model: RateModel) -> tuple[float, Floats]:
    surfaces, (low, high) = bare.surface_count, bare.travel
    scale = np.array([1, bare.airspeed, bare.chord, bare.airspeed, bare.span, bare.span]) / GRAVITY

    def commands(z: Floats) -> Floats:
        return np.concatenate([z[1:-1], np.full(len(bare.jets), z[-1])])

    def unbalanced(z: Floats) -> Floats:
        # The slight pull towards neutral decides between surfaces that do the same job.
        return np.append(model.finite(level(bare, z[0]), commands(z))[_ACCELERATIONS] * scale, 1e-3 * z[1:-1])

    bounds = np.array([[-0.2, *low[: surfaces + 1]], [bare.stall_alpha - 2 * ALPHA_STEP, *high[: surfaces + 1]]])
    start = np.clip([bare.alpha, *_start(bare)[: surfaces + 1]], *bounds)
    found = least_squares(unbalanced, start, bounds=bounds)
    if np.abs(found.fun[:6]).max() > 0.01:
        raise InputError(
            f"{model.place}: the model has no level trim at this airspeed and altitude: {np.abs(found.fun).max():.2g} "
            "g stays unbalanced. Check the inputs' units, the travels and stall_alpha_deg, and guess alpha_deg."
        )
    return float(found.x[0]), commands(found.x)


def _with_jets(bare: Airframe, model: RateModel, commands: Floats) -> Airframe:
    """`bare.jets[:, 5]` comes in as the yawing moment per newton of thrust, for engines that share one input."""
    arms, bare = bare.jets[:, 5], replace(bare, jets=np.zeros_like(bare.jets))
    moves = _STEP * np.eye(len(commands))[bare.surface_count :]
    x = np.tile(level(bare, bare.alpha), (len(moves), 1))
    load = 0.5 * atmosphere(bare.altitude)[0] * bare.airspeed**2 * bare.area
    ahead, behind = (_felt(bare, model, x, commands + sign * moves)[0] for sign in (1, -1))
    drag, side, lift, *moments = (load * (ahead - behind) / (2 * _STEP)).T
    cos, sin = math.cos(bare.alpha), math.sin(bare.alpha)
    forward, down = lift * sin - drag * cos, -lift * cos - drag * sin
    jets = np.column_stack([forward, side, down, np.transpose(moments) * [bare.span, bare.chord, bare.span]])
    if not np.all(forward > LEAST_THRUST * bare.mass * GRAVITY / len(jets)):
        raise InputError(f"{model.place}: the throttle gives next to no forward thrust. Check the inputs and units.")
    if np.count_nonzero(model.mixing[:, bare.surface_count :].any(axis=1)) == 1:
        jets[:, 5] += arms * forward
        jets[:, 3] -= arms * down
    return replace(bare, jets=jets)


def _knot(powered: Airframe, model: RateModel, alpha: float, commands: Floats, lagging: bool) -> Floats:
    """The table at one angle of attack. With `lagging`, the effect of alpha's rate gets a column of its own."""
    a, surfaces = powered, powered.surface_count
    per_rate = 2 * a.airspeed / np.array([a.span, a.chord, a.span])
    columns = [af.BY_BETA, af.BY_P, af.BY_Q, af.BY_R, af.BY_MACH, *range(af.BY_SURFACE, af.BY_SURFACE + surfaces)]
    moves = np.zeros((len(columns), 12 + len(commands)))
    entries = [af.BETA, af.P, af.Q, af.R, af.SPEED, *range(12, 12 + surfaces)]
    moves[np.arange(len(columns)), entries] = _STEP * np.array([1, *per_rate, a.airspeed, *np.ones(surfaces)])
    cases = np.concatenate([level(a, alpha), commands]) + np.vstack([0 * moves[:2], moves, -moves])
    # A bank changes what gravity does to alpha, and nothing else that the air feels.
    cases[1, af.BANK] = 1.0
    felt, rates = _felt(a, model, cases[:, :12], cases[:, 12:])
    knot = np.zeros(a.table.shape[1:])
    if lagging:
        rows, alpha_rate = [af.LIFT, af.PITCHING], rates[:, af.ALPHA] * a.chord / (2 * cases[:, af.SPEED])
        knot[rows, af.BY_ALPHA_RATE] = (felt[1] - felt[0])[rows] / (alpha_rate[1] - alpha_rate[0])
        felt -= np.outer(alpha_rate, knot[:, af.BY_ALPHA_RATE])
    knot[:, columns] = np.subtract(*np.split(felt[2:], 2)).T / (2 * _STEP)
    knot[:, af.BY_ONE] = felt[0] - knot[:, af.BY_SURFACE :] @ commands[:surfaces]
    return knot
