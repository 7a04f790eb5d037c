"""The small sine waves on the surfaces that make a failure show in calm flight.

A probe and the design model's steady response to it solve the model exactly. The controller flies the difference, so
the probe costs its certificate only the room that it takes at each limit.
"""

import math

import numpy as np
from numpy.typing import NDArray

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Axis
from intervalq.models.problem import LinearProblem

# For each role: the rate that it moves, the probe's radians per frame, and the rate that it aims to cause (deg/s).
_PROBES = {Role.ROLL: (af.P, 0.41, 0.6), Role.PITCH: (af.Q, 0.34, 0.3), Role.YAW: (af.R, 0.28, 0.4)}
_MOST_TRAVEL = 0.15


def probe_steps(airframe: Airframe) -> Floats:
    """Each effector's advance of phase in one frame. No two are alike, so that their effects can be told apart."""
    roles = [e.role for e in airframe.effectors]
    return np.array([_PROBES[r][1] * 1.37 ** roles[:i].count(r) if r in _PROBES else 0.0 for i, r in enumerate(roles)])


def probe_amplitudes(airframe: Airframe, B: Floats, dt: float) -> Floats:
    """Each effector's amplitude, from the healthy aircraft's continuous control matrix."""
    amplitudes = np.zeros(len(airframe.effectors))
    for i, (effector, step) in enumerate(zip(airframe.effectors, probe_steps(airframe), strict=True)):
        if effector.role in _PROBES:
            row, _, rate = _PROBES[effector.role]
            wanted = math.radians(rate) * step / dt / max(abs(B[row, i]), 1e-9)
            amplitudes[i] = min(
                wanted, _MOST_TRAVEL * (effector.high - effector.low) / 2, 0.2 * effector.rate * dt / step
            )
    return amplitudes


def probe_response(axis: Axis, problem: LinearProblem, amplitudes: Floats, steps: Floats) -> NDArray[np.complex128]:
    """The phasors of the design model's state and action (rows), for each effector's probe (columns)."""
    n, k = problem.B.shape
    phasors = np.zeros((n + k, len(amplitudes)), complex)
    for j in np.flatnonzero(axis.orders == 1):
        e = int(axis.patterns[j].argmax())
        if amplitudes[e] > 0:
            turn = np.exp(1j * steps[e])
            phasors[n + j, e] = amplitudes[e] * (turn - 1) / problem.dt
            phasors[:n, e] = np.linalg.solve(turn * np.eye(n) - problem.A, problem.B[:, j]) * phasors[n + j, e]
    return phasors
