"""The six-degree-of-freedom equations of motion. The plant, the trim and the onboard filter all use this one copy."""

import math
from functools import lru_cache

import numpy as np

from intervalq.models.airframe import (
    ALPHA,
    ALTITUDE,
    BANK,
    BETA,
    BY_ALPHA_RATE,
    BY_BETA,
    BY_MACH,
    BY_ONE,
    BY_P,
    BY_Q,
    BY_R,
    BY_SURFACE,
    DRAG,
    EAST,
    GRAVITY,
    HEADING,
    LIFT,
    NORTH,
    PITCH,
    PITCHING,
    ROLLING,
    SIDE,
    SPEED,
    YAWING,
    Airframe,
    P,
    Q,
    R,
)
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import atmosphere
from intervalq.models.kernels import kernel

# After the 12 state rates, `motion` writes the specific force in body axes and the air data.
AX, AY, AZ, AIRSPEED, AIR_ALPHA, AIR_BETA = range(12, 18)
OUTPUTS = 18

# `motion` takes changes to the aerodynamics: an offset of each coefficient, these derivatives, and then each
# effector's relative change of effectiveness. They are what the onboard filter identifies.
OFFSETS = ("CD", "CY", "CL", "Cl", "Cm", "Cn")
SLOPES = ("CYb", "CLa", "Clb", "Clp", "Cla", "Cma", "Cmq", "Cnb", "Cnr")
GAINS = len(OFFSETS) + len(SLOPES)

THRUST_LAPSE = 0.7  # Assumed: thrust follows this power of the air's density.

Packed = tuple[Floats, Floats, Floats]


@lru_cache(maxsize=64)
def pack(airframe: Airframe) -> Packed:
    """The first three arguments of the kernels: constants, table and jets."""
    a = airframe
    density, sound = atmosphere(a.altitude)
    scalars = [a.mass, a.area, a.span, a.chord, a.alphas[0], a.alphas[1] - a.alphas[0], a.airspeed / sound, density]
    squares = np.zeros(6) if a.by_beta_squared is None else a.by_beta_squared
    body = np.concatenate([scalars, [a.alpha], a.inertia.ravel(), np.linalg.inv(a.inertia).ravel(), squares])
    return body, np.array(a.table, order="C"), np.array(a.jets, order="C")


@kernel(fastmath=True)
def motion(
    body: Floats, table: Floats, jets: Floats, x: Floats, effective: Floats, gust: Floats, change: Floats, out: Floats
) -> None:
    """Write the rates of the state `x`, the specific force and the air data to `out`.

    `effective` holds the effectors as the air feels them, and `gust` the air's velocity in body axes. An `x` that
    ends at the altitude gets no heading or position rates.
    """
    mass, area, span, chord = body[0], body[1], body[2], body[3]
    p, q, r = x[P], x[Q], x[R]
    cos_beta = math.cos(x[BETA])
    u, v, w = x[SPEED] * math.cos(x[ALPHA]) * cos_beta, x[SPEED] * math.sin(x[BETA]), x[SPEED] * math.sin(x[ALPHA])
    w *= cos_beta
    air_u, air_v, air_w = u - gust[0], v - gust[1], w - gust[2]
    in_plane = math.sqrt(air_u * air_u + air_w * air_w)
    airspeed = math.sqrt(in_plane * in_plane + air_v * air_v)
    cos_a, sin_a = air_u / in_plane, air_w / in_plane
    alpha, beta = math.atan2(air_w, air_u), math.asin(air_v / airspeed)
    density, sound = atmosphere(x[ALTITUDE])
    load = 0.5 * density * airspeed * airspeed * area
    p_hat, q_hat, r_hat = p * span / (2 * airspeed), q * chord / (2 * airspeed), r * span / (2 * airspeed)
    mach = airspeed / (sound * body[6]) - 1

    place = (alpha - body[4]) / body[5]
    k = min(max(int(place), 0), len(table) - 2)
    surfaces = len(effective) - len(jets)
    for row in range(6):
        total = change[row] + body[27 + row] * beta * beta
        for knot, weight in ((k, k + 1 - place), (k + 1, place - k)):
            at_knot = table[knot, row, BY_ONE] + table[knot, row, BY_BETA] * beta + table[knot, row, BY_MACH] * mach
            at_knot += table[knot, row, BY_P] * p_hat + table[knot, row, BY_Q] * q_hat + table[knot, row, BY_R] * r_hat
            for i in range(surfaces):
                at_knot += table[knot, row, BY_SURFACE + i] * effective[i] * (1 + change[GAINS + i])
            total += weight * at_knot
        out[row] = total
    off_alpha = alpha - body[8]
    drag = load * out[DRAG]
    side = load * (out[SIDE] + change[6] * beta)
    lift = load * (out[LIFT] + change[7] * off_alpha)
    rolling = load * span * (out[ROLLING] + change[8] * beta + change[9] * p_hat + change[10] * off_alpha)
    pitching = load * chord * (out[PITCHING] + change[11] * off_alpha + change[12] * q_hat)
    yawing = load * span * (out[YAWING] + change[13] * beta + change[14] * r_hat)

    forward, down = lift * sin_a - drag * cos_a, -lift * cos_a - drag * sin_a
    lapse = (density / body[7]) ** THRUST_LAPSE
    for i in range(len(jets)):
        level = lapse * effective[surfaces + i] * (1 + change[GAINS + surfaces + i])
        forward, side, down = forward + level * jets[i, 0], side + level * jets[i, 1], down + level * jets[i, 2]
        rolling += level * jets[i, 3]
        pitching += level * jets[i, 4]
        yawing += level * jets[i, 5]

    sin_bank, cos_bank = math.sin(x[BANK]), math.cos(x[BANK])
    sin_pitch, cos_pitch = math.sin(x[PITCH]), math.cos(x[PITCH])
    du = r * v - q * w - GRAVITY * sin_pitch + forward / mass
    dv = p * w - r * u + GRAVITY * cos_pitch * sin_bank + side / mass
    dw = q * u - p * v + GRAVITY * cos_pitch * cos_bank + down / mass

    # Lift depends on the rate of alpha, which depends on lift: the loop is linear, so it is solved exactly.
    per_alpha_rate = load * chord / (2 * airspeed)
    late_lift = per_alpha_rate * table[k, LIFT, BY_ALPHA_RATE] / mass
    alpha_rate = (u * dw - w * du) / (u * u + w * w + late_lift * (u * cos_a + w * sin_a))
    late_x, late_z = late_lift * alpha_rate * sin_a, -late_lift * alpha_rate * cos_a
    du, dw = du + late_x, dw + late_z
    pitching += per_alpha_rate * chord * table[k, PITCHING, BY_ALPHA_RATE] * alpha_rate

    spin_x = body[9] * p + body[10] * q + body[11] * r
    spin_y = body[12] * p + body[13] * q + body[14] * r
    spin_z = body[15] * p + body[16] * q + body[17] * r
    rolling -= q * spin_z - r * spin_y
    pitching -= r * spin_x - p * spin_z
    yawing -= p * spin_y - q * spin_x
    out[P] = body[18] * rolling + body[19] * pitching + body[20] * yawing
    out[Q] = body[21] * rolling + body[22] * pitching + body[23] * yawing
    out[R] = body[24] * rolling + body[25] * pitching + body[26] * yawing

    out[SPEED] = (u * du + v * dv + w * dw) / x[SPEED]
    out[ALPHA] = alpha_rate
    out[BETA] = (dv * x[SPEED] - v * out[SPEED]) / (x[SPEED] * x[SPEED] * cos_beta)
    out[HEADING] = (q * sin_bank + r * cos_bank) / cos_pitch
    out[BANK] = p + out[HEADING] * sin_pitch
    out[PITCH] = q * cos_bank - r * sin_bank
    sinking = v * sin_bank + w * cos_bank
    out[ALTITUDE] = u * sin_pitch - sinking * cos_pitch
    if len(x) > HEADING:
        ahead, right = u * cos_pitch + sinking * sin_pitch, v * cos_bank - w * sin_bank
        out[NORTH] = ahead * math.cos(x[HEADING]) - right * math.sin(x[HEADING])
        out[EAST] = ahead * math.sin(x[HEADING]) + right * math.cos(x[HEADING])
    out[AX], out[AY], out[AZ] = forward / mass + late_x, side / mass, down / mass + late_z
    out[AIRSPEED], out[AIR_ALPHA], out[AIR_BETA] = airspeed, alpha, beta


@kernel
def advance(
    body: Floats, table: Floats, jets: Floats, x: Floats, path: Floats, gusts: Floats, change: Floats, dt: float
) -> None:
    """Move `x` on by `dt`, by Runge-Kutta steps. `path` and `gusts` hold the inputs at every half step."""
    steps = len(path) // 2
    h = dt / steps
    start, stage, out = x.copy(), x.copy(), np.zeros(OUTPUTS)
    for step in range(steps):
        for i in range(len(x)):
            start[i] = stage[i] = x[i]
        for half, weight, reach in ((0, 1 / 6, 0.5), (1, 1 / 3, 0.5), (1, 1 / 3, 1.0), (2, 1 / 6, 0.0)):
            motion(body, table, jets, stage, path[2 * step + half], gusts[2 * step + half], change, out)
            for i in range(len(x)):
                x[i] += h * weight * out[i]
                stage[i] = start[i] + h * reach * out[i]


@kernel
def motions(body: Floats, table: Floats, jets: Floats, x: Floats, eff: Floats, gust: Floats, change: Floats) -> Floats:
    """`motion` for each row of the inputs."""
    out = np.zeros((len(x), OUTPUTS))
    for i in range(len(x)):
        motion(body, table, jets, x[i], eff[i], gust[i], change[i], out[i])
    return out


def evaluate(
    airframe: Airframe, x: Floats, commands: Floats, gust: Floats | float = 0.0, change: Floats | float = 0.0
) -> Floats:
    """The state rates, specific force and air data under steady `commands`. Any input may have one row per case."""
    inputs = (x, airframe.effective(commands), gust, change)
    cases = np.broadcast_shapes(*(np.shape(values)[:-1] for values in inputs))
    widths = (x.shape[-1], len(airframe.effectors), 3, GAINS + len(airframe.effectors))
    rows = [np.empty((math.prod(cases), width)) for width in widths]
    for filled, values in zip(rows, inputs, strict=True):
        filled[:] = values
    return motions(*pack(airframe), *rows).reshape(*cases, OUTPUTS)
