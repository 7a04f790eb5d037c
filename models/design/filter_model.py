"""The filter's model: the equations of motion with gusts, aerodynamic changes and sensor biases as further states."""

import math

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.dynamics import AIR_ALPHA, AIR_BETA, AIRSPEED, AX, OUTPUTS, advance, motion
from intervalq.models.failures import SENSORS
from intervalq.models.kernels import kernel
from intervalq.models.wind import GUST_LENGTH

# The filter's state is the motion up to the altitude, three gusts, the parameters, and these sensors' biases.
GUSTS = af.ALTITUDE + 1
PARAMETERS = GUSTS + 3
BIASED = tuple(SENSORS.index(name) for name in ("alpha", "q", "pitch", "beta", "p", "r", "bank", "ax", "ay", "az"))
BIASES = len(BIASED)

_STEP = 1e-6


@kernel
def _jacobian(body: Floats, table: Floats, jets: Floats, x: Floats, effective: Floats) -> Floats:
    """Row `j` is the slope of `motion`'s outputs with state `j`, biases aside. The last row holds the outputs."""
    size = len(x) - BIASES
    rows = np.zeros((size + 1, OUTPUTS))
    state, gust, change = x[:GUSTS], x[GUSTS:PARAMETERS], x[PARAMETERS:size]
    motion(body, table, jets, state, effective, gust, change, rows[size])
    for j in range(size):
        kept = x[j]
        x[j] += _STEP
        motion(body, table, jets, state, effective, gust, change, rows[j])
        x[j] = kept
        for i in range(OUTPUTS):
            rows[j, i] = (rows[j, i] - rows[size, i]) / _STEP
    return rows


@kernel
def coast(body: Floats, table: Floats, jets: Floats, x: Floats, path: Floats, dt: float) -> None:
    """Move the state `x` on by a frame, through which the effectors follow `path`."""
    gusts = np.empty((len(path), 3))
    for i in range(3):
        decay = gust_decay(x[af.SPEED], dt, i)
        for k in range(len(path)):
            gusts[k, i] = x[GUSTS + i] * (1 + (decay - 1) * k / (len(path) - 1))
        x[GUSTS + i] *= decay
    advance(body, table, jets, x[:GUSTS], path, gusts, x[PARAMETERS : len(x) - BIASES], dt)


@kernel
def gust_decay(speed: float, dt: float, direction: int) -> float:
    # Over short times, Dryden's sideways and vertical gusts are first-order ones of two thirds the length.
    return math.exp(-dt * abs(speed) / GUST_LENGTH * (1.5 if direction else 1.0))


@kernel(fastmath=True)
def transition(
    body: Floats, table: Floats, jets: Floats, x: Floats, path: Floats, dt: float, gust_variance: Floats,
    noise: Floats, F: Floats, Q: Floats,
) -> None:  # fmt: skip
    """Predict `x` in place, and write the step's Jacobian and noise. `noise` is the variance added to each state."""
    slopes = _jacobian(body, table, jets, x, path[len(path) // 2])
    size = len(slopes) - 1
    # The integral of exp(A t) over the frame, to third order.
    held = np.empty((GUSTS, GUSTS))
    for i in range(GUSTS):
        for j in range(GUSTS):
            squared = 0.0
            for k in range(GUSTS):
                squared += slopes[k, i] * slopes[j, k]
            held[i, j] = dt * ((i == j) + dt / 2 * slopes[j, i] + dt * dt / 6 * squared)
    for i in range(GUSTS):
        for j in range(size):
            total = 1.0 if i == j else 0.0
            for k in range(GUSTS):
                total += held[i, k] * slopes[j, k]
            F[i, j] = total
        for j in range(GUSTS):
            Q[i, j] = 0.0
    for i in range(len(x)):
        Q[i, i] = noise[i]
    for g in range(GUSTS, PARAMETERS):
        F[g, g] = gust_decay(x[af.SPEED], dt, g - GUSTS)
        fresh = gust_variance[g - GUSTS] * (1 - F[g, g] ** 2)
        # A gust changes during the frame, so part of its change has moved the aircraft by the frame's end.
        Q[g, g] = fresh
        for i in range(GUSTS):
            Q[i, g] = Q[g, i] = F[i, g] * fresh / 2
            for j in range(GUSTS):
                Q[i, j] += F[i, g] * F[j, g] * fresh / 3
    coast(body, table, jets, x, path, dt)


@kernel
def read_sensors(x: Floats, outputs: Floats, readings: Floats) -> None:
    """What ideal sensors read, given the state and `motion`'s outputs. It is linear in both."""
    for i in range(GUSTS):
        readings[i] = x[i]
    readings[af.SPEED], readings[af.ALPHA], readings[af.BETA] = outputs[AIRSPEED], outputs[AIR_ALPHA], outputs[AIR_BETA]
    for i in range(3):
        readings[GUSTS + i] = outputs[AX + i]
    readings[GUSTS + 3] = outputs[af.ALTITUDE]


@kernel
def observation(
    body: Floats, table: Floats, jets: Floats, x: Floats, effective: Floats, sigma: Floats, H: Floats, expected: Floats
) -> None:
    """Write the `expected` readings, and their Jacobian `H` in units of each sensor's noise `sigma`."""
    slopes = _jacobian(body, table, jets, x, effective)
    size = len(slopes) - 1
    unit = np.zeros(len(x))
    for j in range(size):
        unit[j] = 1.0
        read_sensors(unit, slopes[j], expected)
        unit[j] = 0.0
        for i in range(len(expected)):
            H[i, j] = expected[i] / sigma[i]
    read_sensors(x, slopes[size], expected)
    for k, i in enumerate(BIASED):
        expected[i] += x[size + k]
        H[i, size + k] = 1 / sigma[i]
