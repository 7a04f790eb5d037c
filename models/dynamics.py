"""The six-degree-of-freedom equations of motion. The plant, the trim and the onboard filter all use this one copy."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from intervalq.models import airframe as af
from intervalq.models.airframe import GRAVITY, Airframe
from intervalq.models.arrays import Floats, Record
from intervalq.models.atmosphere import atmosphere
from intervalq.models.body import THRUST_LAPSE, Body, body_of
from intervalq.models.derivatives import COEFFICIENTS
from intervalq.models.kernels import in_place, kernel
from intervalq.models.wind import DOWN_GUST, FORWARD_GUST, LINEAR_GUSTS, ROLLING_GUST, SIDE_GUST

# After the state's rates, `motion` writes the specific force in body axes and the air data.
AX, AY, AZ, AIRSPEED, AIR_ALPHA, AIR_BETA = range(af.STATES, af.STATES + 6)
OUTPUTS = AIR_BETA + 1

# `motion` takes a `change` of the aerodynamics: an offset of each coefficient, these derivatives, and from `GAINS` on
# each effector's relative change of effectiveness. They are what the onboard filter identifies.
SLOPES = ("CYb", "CLa", "Clb", "Clp", "Cla", "Cma", "Cmq", "Cnb", "Cnr")
GAINS = len(COEFFICIENTS) + len(SLOPES)
_CY_BETA, _CL_ALPHA, _ROLL_BETA, _ROLL_P, _ROLL_ALPHA, _CM_ALPHA, _CM_Q, _CN_BETA, _CN_R = range(af.ROWS, GAINS)

_BLEND_REACH = 0.02  # The slopes of a blend's weights hold for about this change of Mach number.

register_jitable(atmosphere)  # Here, so that a program which only reads an airframe does not load numba.
_inlined = in_place(fastmath=True, forceinline=True)


class Vector(NamedTuple):
    x: float
    y: float
    z: float


class _Flow(NamedTuple):
    """The air as the aircraft meets it. The rates are scaled by b/2V or c/2V."""

    alpha: float
    beta: float
    p: float
    q: float
    r: float
    mach: float


@_inlined
def velocity(x: Floats) -> Vector:
    """The velocity relative to the mean air, in body axes."""
    in_plane = x[af.SPEED] * math.cos(x[af.BETA])
    return Vector(
        in_plane * math.cos(x[af.ALPHA]), x[af.SPEED] * math.sin(x[af.BETA]), in_plane * math.sin(x[af.ALPHA])
    )


@_inlined
def times(matrix: Floats, v: Vector) -> Vector:
    """A 3 by 3 matrix times a vector."""
    return Vector(_dot(matrix, 0, v), _dot(matrix, 1, v), _dot(matrix, 2, v))


@_inlined
def _dot(matrix: Floats, row: int, v: Vector) -> float:
    return matrix[row, 0] * v.x + matrix[row, 1] * v.y + matrix[row, 2] * v.z


@_inlined
def _turned(a: float, b: float, angle: float) -> tuple[float, float]:
    return math.cos(angle) * a - math.sin(angle) * b, math.sin(angle) * a + math.cos(angle) * b


@_inlined
def to_earth(v: Vector, attitude: Vector) -> Vector:
    """A vector in body axes, as north, east and down. `attitude` holds the bank, the pitch and the heading."""
    right, down = _turned(v.y, v.z, attitude.x)
    down, ahead = _turned(down, v.x, attitude.y)
    north, east = _turned(ahead, right, attitude.z)
    return Vector(north, east, down)


@_inlined
def to_body(v: Vector, attitude: Vector) -> Vector:
    """The inverse of `to_earth`."""
    ahead, right = _turned(v.x, v.y, -attitude.z)
    down, ahead = _turned(v.z, ahead, -attitude.y)
    right, down = _turned(right, down, -attitude.x)
    return Vector(ahead, right, down)


@_inlined
def _interval(part: Record, alpha: float) -> tuple[int, float]:
    """The knot of a table that is below `alpha`, and how far past it `alpha` is, in steps."""
    place = (alpha - part.first_alpha) / part.alpha_step
    knot = min(max(int(place), 0), part.knots - 2)
    return knot, place - knot


@_inlined
def by_alpha_rate(body: Body, alpha: float) -> tuple[float, float]:
    """The slopes of the lift's and the pitching moment's coefficients with alpha'c/2V."""
    lift = pitching = 0.0
    for k in range(len(body.parts)):
        part = body.parts[k]
        if part.weight != 0:
            knot = _interval(part, alpha)[0]
            lift += part.weight * body.tables[k, knot, af.LIFT, af.BY_ALPHA_RATE]
            pitching += part.weight * body.tables[k, knot, af.PITCHING, af.BY_ALPHA_RATE]
    return lift, pitching


@_inlined
def _coefficients(body: Body, flow: _Flow, effective: Floats, change: Floats, out: Floats) -> None:
    """Write the six coefficients to the start of `out`, without the effect of alpha's rate."""
    for row in range(af.ROWS):
        out[row] = change[row] + body.extra.offsets[row] + body.rigid.by_beta_squared[row] * flow.beta * flow.beta
    for k in range(len(body.parts)):
        part = body.parts[k]
        if part.weight == 0:
            continue
        below, past = _interval(part, flow.alpha)
        faster = flow.mach / part.mach - 1
        # Between the data's conditions, much of the change with speed is the change of the blend itself.
        share = part.weight + part.slope * min(max(flow.mach - body.extra.mach, -_BLEND_REACH), _BLEND_REACH)
        for knot, weight in ((below, 1 - past), (below + 1, past)):
            for row in range(af.ROWS):
                by = body.tables[k, knot, row]
                total = by[af.BY_ONE] + by[af.BY_BETA] * flow.beta + by[af.BY_MACH] * faster
                total += by[af.BY_P] * flow.p + by[af.BY_Q] * flow.q + by[af.BY_R] * flow.r
                for i in range(body.extra.surfaces):
                    total += by[af.BY_SURFACE + i] * effective[i] * (1 + change[GAINS + i])
                out[row] += share * weight * total
    alpha = flow.alpha - body.rigid.alpha
    out[af.SIDE] += change[_CY_BETA] * flow.beta
    out[af.LIFT] += change[_CL_ALPHA] * alpha
    out[af.ROLLING] += change[_ROLL_BETA] * flow.beta + change[_ROLL_P] * flow.p + change[_ROLL_ALPHA] * alpha
    out[af.PITCHING] += change[_CM_ALPHA] * alpha + change[_CM_Q] * flow.q
    out[af.YAWING] += change[_CN_BETA] * flow.beta + change[_CN_R] * flow.r


@_inlined
def _thrust(body: Body, effective: Floats, change: Floats, lapse: float) -> tuple[Vector, Vector]:
    """The engines' force and moment."""
    x = y = z = rolling = pitching = yawing = 0.0
    for e in range(body.extra.surfaces, len(effective)):
        level, full = lapse * effective[e] * (1 + change[GAINS + e]), body.rigid.engines[e - body.extra.surfaces]
        x, y, z = x + level * full[af.FORWARD], y + level * full[af.RIGHT], z + level * full[af.DOWN]
        rolling, pitching = rolling + level * full[af.ABOUT_X], pitching + level * full[af.ABOUT_Y]
        yawing += level * full[af.ABOUT_Z]
    return Vector(x, y, z), Vector(rolling, pitching, yawing)


@in_place(fastmath=True)
def motion(body: Body, x: Floats, effective: Floats, gust: Floats, change: Floats, out: Floats) -> None:
    """Write the rates of the state `x`, the specific force and the air data to `out`.

    `effective` holds the effectors as the air feels them. An `x` that ends at the altitude gets no position rates.
    """
    rigid, p, q, r = body.rigid, x[af.P], x[af.Q], x[af.R]
    u, v, w = velocity(x)
    air = Vector(u - gust[FORWARD_GUST], v - gust[SIDE_GUST], w - gust[DOWN_GUST])
    air_p = p - gust[ROLLING_GUST] if len(gust) > ROLLING_GUST else p
    in_plane = math.sqrt(air.x * air.x + air.z * air.z)
    airspeed = math.sqrt(in_plane * in_plane + air.y * air.y)
    cos_a, sin_a = air.x / in_plane, air.z / in_plane
    density, sound = atmosphere(x[af.ALTITUDE])
    by_span, by_chord = rigid.span / (2 * airspeed), rigid.chord / (2 * airspeed)
    alpha, beta = math.atan2(air.z, air.x), math.asin(air.y / airspeed)
    _coefficients(
        body, _Flow(alpha, beta, air_p * by_span, q * by_chord, r * by_span, airspeed / sound), effective, change, out
    )

    # A heavier aircraft has its inertia in proportion, so it moves as if every load were lighter.
    load = 0.5 * density * airspeed * airspeed * rigid.area / body.extra.loading
    thrust, twist = _thrust(body, effective, change, density**THRUST_LAPSE / body.extra.loading)
    drag, lift = load * out[af.DRAG], load * out[af.LIFT]
    ax = (lift * sin_a - drag * cos_a + thrust.x) / rigid.mass
    ay = (load * out[af.SIDE] + thrust.y) / rigid.mass
    az = (-lift * cos_a - drag * sin_a + thrust.z) / rigid.mass
    rolling = load * rigid.span * out[af.ROLLING] + twist.x
    pitching = load * rigid.chord * out[af.PITCHING] + twist.y
    yawing = load * rigid.span * out[af.YAWING] + twist.z

    sin_bank, cos_bank = math.sin(x[af.BANK]), math.cos(x[af.BANK])
    sin_pitch, cos_pitch = math.sin(x[af.PITCH]), math.cos(x[af.PITCH])
    du = r * v - q * w - GRAVITY * sin_pitch + ax
    dv = p * w - r * u + GRAVITY * cos_pitch * sin_bank + ay
    dw = q * u - p * v + GRAVITY * cos_pitch * cos_bank + az

    # Lift depends on the rate of alpha, which depends on lift: the loop is linear, so it is solved exactly.
    late_lift, late_pitching = by_alpha_rate(body, alpha)
    late_lift *= load * by_chord / rigid.mass
    alpha_rate = (u * dw - w * du) / (u * u + w * w + late_lift * (u * cos_a + w * sin_a))
    late_x, late_z = late_lift * alpha_rate * sin_a, -late_lift * alpha_rate * cos_a
    du, dw = du + late_x, dw + late_z
    pitching += load * by_chord * rigid.chord * late_pitching * alpha_rate

    spin = times(rigid.inertia, Vector(p, q, r))
    net = Vector(
        rolling - q * spin.z + r * spin.y, pitching - r * spin.x + p * spin.z, yawing - p * spin.y + q * spin.x
    )
    out[af.P], out[af.Q], out[af.R] = times(rigid.inverse_inertia, net)

    out[af.SPEED] = (u * du + v * dv + w * dw) / x[af.SPEED]
    out[af.ALPHA] = alpha_rate
    out[af.BETA] = (dv * x[af.SPEED] - v * out[af.SPEED]) / (x[af.SPEED] * x[af.SPEED] * math.cos(x[af.BETA]))
    out[af.HEADING] = (q * sin_bank + r * cos_bank) / cos_pitch
    out[af.BANK] = p + out[af.HEADING] * sin_pitch
    out[af.PITCH] = q * cos_bank - r * sin_bank
    sinking = v * sin_bank + w * cos_bank
    out[af.ALTITUDE] = u * sin_pitch - sinking * cos_pitch
    if len(x) > af.HEADING:
        ahead, right = u * cos_pitch + sinking * sin_pitch, v * cos_bank - w * sin_bank
        out[af.NORTH] = ahead * math.cos(x[af.HEADING]) - right * math.sin(x[af.HEADING])
        out[af.EAST] = ahead * math.sin(x[af.HEADING]) + right * math.cos(x[af.HEADING])
    out[AX], out[AY], out[AZ] = ax + late_x, ay, az + late_z
    out[AIRSPEED], out[AIR_ALPHA], out[AIR_BETA] = airspeed, alpha, beta


# The classical Runge-Kutta stages: the half step of their inputs, their weight, and how far they reach for the next.
STAGES = ((0, 1 / 6, 0.5), (1, 1 / 3, 0.5), (1, 1 / 3, 1.0), (2, 1 / 6, 0.0))


@kernel
def advance(body: Body, x: Floats, path: Floats, gusts: Floats, change: Floats, dt: float) -> None:
    """Move `x` on by `dt`, by Runge-Kutta steps. `path` and `gusts` hold the inputs at every half step."""
    steps = len(path) // 2
    h = dt / steps
    start, stage, out = x.copy(), x.copy(), np.zeros(OUTPUTS)
    for step in range(steps):
        for i in range(len(x)):
            start[i] = stage[i] = x[i]
        for half, weight, reach in STAGES:
            motion(body, stage, path[2 * step + half], gusts[2 * step + half], change, out)
            for i in range(len(x)):
                x[i] += h * weight * out[i]
                stage[i] = start[i] + h * reach * out[i]


@kernel
def _motions(body: Body, x: Floats, effective: Floats, gust: Floats, change: Floats) -> Floats:
    out = np.zeros((len(x), OUTPUTS))
    for i in range(len(x)):
        motion(body, x[i], effective[i], gust[i], change[i], out[i])
    return out


def evaluate(
    airframe: Airframe, x: Floats, commands: Floats, gust: Floats | float = 0.0, change: Floats | float = 0.0
) -> Floats:
    """The state rates, specific force and air data under steady `commands`. Any input may have one row per case."""
    inputs = (x, airframe.effective(commands), gust, change)
    cases = np.broadcast_shapes(*(np.shape(values)[:-1] for values in inputs))
    widths = (x.shape[-1], len(airframe.effectors), LINEAR_GUSTS, GAINS + len(airframe.effectors))
    rows = [np.empty((math.prod(cases), width)) for width in widths]
    for filled, values in zip(rows, inputs, strict=True):
        filled[:] = values
    return _motions(body_of(airframe), *rows).reshape(*cases, OUTPUTS)
