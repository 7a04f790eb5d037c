"""The nonlinear F-16 of Stevens, Lewis and Johnson, Aircraft Control and Simulation, 3rd ed., in the book's units.

The state is the speed (ft/s); alpha, beta, bank, pitch and heading (rad); p, q and r (rad/s); and north, east and
the altitude (ft). Surfaces are in degrees: positive elevator pitches down, aileron rolls left and rudder yaws left.
"""

import math
import tomllib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]

TABLES = tomllib.loads((Path(__file__).parent / "tables.toml").read_text(encoding="utf-8"))
AREA, SPAN, CHORD, REFERENCE_CG = 300.0, 30.0, 11.32, 0.35
MASS, GRAVITY = 636.94, 32.17
IX, IY, IZ, IXZ, ENGINE_MOMENTUM = 9496.0, 55814.0, 63100.0, 982.0, 160.0

Place = tuple[int, float]


def _place(value: float, first: float, step: float, count: int) -> Place:
    """The interval of an evenly spaced axis to interpolate or extrapolate in, and how far along it `value` is."""
    position = (value - first) / step
    index = min(max(int(position), 0), count - 2)
    return index, position - index


def _curve(values: list[float], at: Place) -> float:
    return values[at[0]] + at[1] * (values[at[0] + 1] - values[at[0]])


def _surface(name: str, row: Place, column: Place) -> float:
    below, above = _curve(TABLES[name][row[0]], column), _curve(TABLES[name][row[0] + 1], column)
    return below + row[1] * (above - below)


def _thrust(power: float, mach: float, altitude: float) -> float:
    at = _place(mach, 0, 0.2, 6), _place(altitude, 0, 10000, 6)
    military = _surface("military", *at)
    return military + abs(power / 50 - 1) * (_surface("idle" if power < 50 else "maximum", *at) - military)


def rates(x: Vector, inputs: Vector, cg: float = REFERENCE_CG) -> list[float]:
    """The rates of the 12 states. `inputs` is the engine's power (%), the elevator, the aileron and the rudder."""
    speed, alpha, beta, bank, pitch, heading, p, q, r, _, _, altitude = x.tolist()
    power, elevator, aileron, rudder = inputs.tolist()
    cooling = 1 - 0.703e-5 * altitude
    load = 0.5 * 2.377e-3 * cooling**4.14 * speed**2 * AREA
    mach = speed / math.sqrt(1.4 * 1716.3 * (519 * cooling if altitude < 35000 else 390))

    slip, t = math.degrees(beta), TABLES
    a, e = _place(math.degrees(alpha), -10, 5, 12), _place(elevator, -24, 12, 5)
    b, size, sign = _place(slip, -30, 10, 7), _place(abs(slip), 0, 5, 7), math.copysign(1, slip)
    p_hat, q_hat, r_hat = p * SPAN / (2 * speed), q * CHORD / (2 * speed), r * SPAN / (2 * speed)
    da, dr, arm = aileron / 20, rudder / 30, REFERENCE_CG - cg
    CX = _surface("CX", e, a) + _curve(t["CXq"], a) * q_hat
    CY = -0.02 * slip + 0.021 * da + 0.086 * dr + _curve(t["CYr"], a) * r_hat + _curve(t["CYp"], a) * p_hat
    CZ = _curve(t["CZ"], a) * (1 - (slip / 57.3) ** 2) - 0.19 * elevator / 25 + _curve(t["CZq"], a) * q_hat
    Cl = sign * _surface("Cl", size, a) + _surface("Cl_da", b, a) * da + _surface("Cl_dr", b, a) * dr
    Cl += _curve(t["Clr"], a) * r_hat + _curve(t["Clp"], a) * p_hat
    Cm = _surface("Cm", e, a) + _curve(t["Cmq"], a) * q_hat + arm * CZ
    Cn = sign * _surface("Cn", size, a) + _surface("Cn_da", b, a) * da + _surface("Cn_dr", b, a) * dr
    Cn += _curve(t["Cnr"], a) * r_hat + _curve(t["Cnp"], a) * p_hat - arm * CY * CHORD / SPAN

    sin_bank, cos_bank, sin_pitch, cos_pitch = math.sin(bank), math.cos(bank), math.sin(pitch), math.cos(pitch)
    in_plane = speed * math.cos(beta)
    u, v, w = in_plane * math.cos(alpha), speed * math.sin(beta), in_plane * math.sin(alpha)
    du = r * v - q * w - GRAVITY * sin_pitch + (load * CX + _thrust(power, mach, altitude)) / MASS
    dv = p * w - r * u + GRAVITY * cos_pitch * sin_bank + load * CY / MASS
    dw = q * u - p * v + GRAVITY * cos_pitch * cos_bank + load * CZ / MASS
    gaining = (u * du + v * dv + w * dw) / speed

    spin_x, spin_y, spin_z = IX * p - IXZ * r + ENGINE_MOMENTUM, IY * q, IZ * r - IXZ * p
    rolling = load * SPAN * Cl - q * spin_z + r * spin_y
    pitching = load * CHORD * Cm - r * spin_x + p * spin_z
    yawing = load * SPAN * Cn - p * spin_y + q * spin_x
    turning, sinking = (q * sin_bank + r * cos_bank) / cos_pitch, v * sin_bank + w * cos_bank
    ahead, right = u * cos_pitch + sinking * sin_pitch, v * cos_bank - w * sin_bank
    return [
        gaining,
        (u * dw - w * du) / in_plane**2,
        (speed * dv - v * gaining) / (speed * in_plane),
        p + turning * sin_pitch,
        q * cos_bank - r * sin_bank,
        turning,
        (IZ * rolling + IXZ * yawing) / (IX * IZ - IXZ**2),
        pitching / IY,
        (IXZ * rolling + IX * yawing) / (IX * IZ - IXZ**2),
        ahead * math.cos(heading) - right * math.sin(heading),
        ahead * math.sin(heading) + right * math.cos(heading),
        u * sin_pitch - sinking * cos_pitch,
    ]


def commanded_power(throttle: float) -> float:
    """The power (%) at which the book's throttle lever, from 0 to 1, settles."""
    return 64.94 * throttle if throttle <= 0.77 else 217.38 * throttle - 117.38


def power_rate(power: float, throttle: float) -> float:
    """The rate of the book's thirteenth state. In flight, the aircraft file's engine lags stand in for it."""
    wanted = commanded_power(throttle)
    if power >= 50:
        return 5 * ((wanted if wanted >= 50 else 40) - power)
    behind = (60 if wanted >= 50 else wanted) - power
    return min(max(1.9 - 0.036 * behind, 0.1), 1.0) * behind
