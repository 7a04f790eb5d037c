"""Adaptive incremental nonlinear dynamic inversion with control allocation: a rival that needs no bank of failures.

Outer loops turn the commands into accelerations of the speed and of the three rates. Each frame asks the effectors for
the difference from the accelerations that the aircraft has, so nothing but their effect need be known. That is the
healthy aircraft's, times the effectiveness that the onboard filter identifies.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from intervalq.models import airframe as af
from intervalq.models.actuators import drive, settled
from intervalq.models.airframe import GRAVITY
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.design.bank import Bank
from intervalq.models.design.probing import probe_steps
from intervalq.models.linearize import linearize
from intervalq.simulation.rivals.controller import Cues

_INVERTED = [af.SPEED, af.P, af.Q, af.R]


class Gains(NamedTuple):
    """Bandwidths in rad/s, from a random search on flights of a 747. They scale with an aircraft's pace."""

    speed: float = 0.032
    pitch: float = 0.46
    bank: float = 0.49
    sideslip: float = 1.2
    roll_rate: float = 0.87
    pitch_rate: float = 5.8
    yaw_rate: float = 0.65
    smoothing: float = 12.0  # Of the accelerations, and of the effectors' positions alike.
    path_bias: float = 0.16  # Of the alpha that the pitch command allows for.
    # What the allocation weighs: an error in each acceleration, in g or rad/s^2, and a move of a whole half travel.
    errors: tuple[float, ...] = (1.2, 0.94, 4.6, 13.0)
    surfaces: float = 0.012
    engines: float = 0.094
    uneven: float = 0.38  # An engine's departure from the others' mean, and the trim surface's from its trim.
    helping: float = 0.56  # Sideslip makes up the roll that the effectors cannot give, at this bandwidth,
    releasing: float = 0.2  # and is let go at this one,
    most_sideslip: float = math.radians(3.8)  # up to this angle.
    probe: float = 0.3


class Indi:
    name = "indi"
    gains = Gains()

    def __init__(self, bank: Bank) -> None:
        self._bank, airframe, pace = bank, bank.airframe, bank.assumptions.pace
        speed, altitude = bank.trim.state[[af.SPEED, af.ALTITUDE]].tolist()
        linear, self._usual = linearize(airframe, bank.trim), speed / true_per_equivalent(altitude)
        self._B, self._dihedral, self._sideslip = linear.B[_INVERTED], linear.A[af.P, af.BETA], 0.0
        self._quick, self._slow, self._probes = 1 / pace.modes, 1 / pace.path, probe_steps(airframe, pace)
        self._engines = np.array([e.role is af.Role.THRUST for e in airframe.effectors])
        self._trims = np.array([e.role is af.Role.TRIM for e in airframe.effectors])
        self._half = np.diff(airframe.travel, axis=0)[0] / 2
        self._moves = np.where(self._engines, np.inf, [e.rate * bank.dt for e in airframe.effectors])
        self._last: Floats | None = None

    def step(self, cues: Cues) -> Floats:
        g, dt, x = self.gains, self._bank.dt, cues.state
        if self._last is None:
            self._actuators = settled(self._bank.airframe, cues.applied, dt)
            self._last, self._alpha, self._accelerations = x, x[af.ALPHA], np.zeros(len(_INVERTED))
            self._positions, self._start = cues.applied.copy(), cues.applied.copy()
        drive(self._actuators, cues.applied, dt)
        share = min(g.smoothing * self._quick * dt, 1.0)
        self._accelerations += share * ((x - self._last)[_INVERTED] / dt - self._accelerations)
        self._positions += share * (self._actuators.path.mean(axis=0) - self._positions)
        self._last, airspeed = x, x[af.SPEED] / true_per_equivalent(x[af.ALTITUDE])
        B = self._B * cues.effectiveness * np.where(self._engines, 1.0, (airspeed / self._usual) ** 2)
        missing = self._wanted(cues, airspeed) - self._accelerations
        action = self._allocate(B, missing, cues.applied)
        unmet = (missing - B @ (action - self._positions))[_INVERTED.index(af.P)]
        self._sideslip += self._quick * dt * (g.helping * unmet / self._dihedral - g.releasing * self._sideslip)
        self._sideslip = min(max(self._sideslip, -g.most_sideslip), g.most_sideslip)
        probe = g.probe * self._bank.assumptions.probe * np.sin(self._probes * cues.time / dt)
        return np.clip(action + probe, cues.applied - self._moves, cues.applied + self._moves)

    def _wanted(self, cues: Cues, airspeed: float) -> Floats:
        """The accelerations that the outer loops ask for."""
        g, quick, (speed, alpha, q, pitch, beta, p, r, bank, _) = self.gains, self._quick, cues.state.tolist()
        sin, cos = math.sin(bank), max(math.cos(bank), 0.3)
        self._alpha += min(g.path_bias * quick * self._bank.dt, 1.0) * (alpha - self._alpha)
        climb = self._alpha * cos + beta * sin + cues.path - pitch
        stall = self._bank.airframe.stall_alpha - math.radians(3) - alpha
        wanted_q = min((g.pitch * quick * climb + r * sin) / cos, quick * stall)
        wanted_p = g.bank * quick * (cues.bank - bank) - math.tan(pitch) * (q * sin + r * cos)
        wanted_r = GRAVITY * sin / speed + p * alpha + g.sideslip * quick * (beta - self._sideslip)
        rates = g.roll_rate * (wanted_p - p), g.pitch_rate * (wanted_q - q), g.yaw_rate * (wanted_r - r)
        return np.array([g.speed * self._slow * (cues.airspeed / airspeed - 1) * speed, *np.multiply(quick, rates)])

    def _allocate(self, B: Floats, missing: Floats, applied: Floats) -> Floats:
        """The commands within their travel and rate that best make up the `missing` accelerations."""
        g, engines, (low, high) = self.gains, self._engines, self._bank.airframe.travel
        errors = np.array(g.errors) / [GRAVITY, *[self._quick**2] * 3]
        moves = np.where(engines, g.engines, g.surfaces) / self._half
        home = np.where(engines, self._positions[engines].mean() if engines.any() else 0.0, self._start)
        uneven = g.uneven * (engines | self._trims) / self._half
        rows = np.vstack([errors[:, None] * B, np.diag(moves), np.diag(uneven)])
        wanted = np.concatenate([errors * (missing + B @ self._positions), moves * self._positions, uneven * home])
        low, high = np.maximum(low, applied - self._moves), np.minimum(high, applied + self._moves)
        return lsq_linear(rows, wanted, (np.minimum(low, high - 1e-9), high), method="bvls").x
