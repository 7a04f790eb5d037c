"""The model that is fitted to a log: an airframe, plus terms that are linear in the unknowns.

Each term is an unknown times a regressor, such as the sideslip, and adds to a coefficient or to a sensor's reading.
"""

import math
from typing import NamedTuple

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import atmosphere
from intervalq.models.body import Body
from intervalq.models.design.filter_model import read_sensors
from intervalq.models.dynamics import GAINS, OUTPUTS, STAGES, motion, velocity
from intervalq.models.failures import SENSORS
from intervalq.models.kernels import in_place
from intervalq.models.wind import ALL_GUSTS, DOWN_GUST, FORWARD_GUST, ROLLING_GUST, SIDE_GUST, first_order_lengths

# The state is the motion up to the altitude, the gusts, and the share of full thrust that the log does not explain.
GUSTS = af.FLIGHT_STATES
THRUST = GUSTS + ALL_GUSTS
STATES = THRUST + 1
READINGS = len(SENSORS)
TARGETS = af.ROWS + READINGS  # What a term may add to: the coefficients, and then the readings.

# The regressors. `SWING_AHEAD` and `SWING_BELOW` are each three: what an accelerometer feels a metre from the centre
# of gravity. From `SURFACES` on come the surfaces' positions, and then their rates.
ONE, ALPHA, BETA, BETA_SQUARED, P_HAT, Q_HAT, R_HAT, MACH, PATH_CURVATURE, SWING_AHEAD = range(10)
SWING_BELOW = SWING_AHEAD + 3
SURFACES = SWING_BELOW + 3

# `respond` writes the state's rates, and from these places on the readings and the regressors.
READ = STATES
REGRESSORS = READ + READINGS
_STEP = 1e-6  # Of the forward differences.


class FlightModel(NamedTuple):
    """`terms[target, regressor]` is the sum of the unknowns' terms. `change`, `effective` and `motions` are scratch."""

    body: Body
    terms: Floats
    gust_lengths: Floats
    change: Floats
    effective: Floats
    motions: Floats


def gust_lengths(airframe: af.Airframe) -> Floats:
    """Those of high air, since a log does not say its height above the ground."""
    return first_order_lengths(airframe.span, math.inf)


def new_model(body: Body, terms: Floats, lengths: Floats, effectors: int) -> FlightModel:
    return FlightModel(body, terms, lengths, np.zeros(GAINS + effectors), np.zeros(effectors), np.zeros(OUTPUTS))


@in_place(fastmath=True)
def respond(model: FlightModel, x: Floats, effectors: Floats, pushed: int, out: Floats) -> None:
    """Write the rates, the readings and the regressors. The coefficient `pushed`, if there is one, is nudged."""
    body, by, surfaces = model.body, out[REGRESSORS:], model.body.extra.surfaces
    u, v, w = velocity(x)
    u, v, w = u - x[GUSTS + FORWARD_GUST], v - x[GUSTS + SIDE_GUST], w - x[GUSTS + DOWN_GUST]
    airspeed, p, q, r = math.sqrt(u * u + v * v + w * w), x[af.P], x[af.Q], x[af.R]
    by[ONE], by[ALPHA], by[BETA] = 1.0, math.atan2(w, u) - body.rigid.alpha, math.asin(v / airspeed)
    by[BETA_SQUARED], by[PATH_CURVATURE] = by[BETA] ** 2, q / airspeed
    by[P_HAT] = (p - x[GUSTS + ROLLING_GUST]) * body.rigid.span / (2 * airspeed)
    by[Q_HAT], by[R_HAT] = q * body.rigid.chord / (2 * airspeed), r * body.rigid.span / (2 * airspeed)
    by[MACH] = airspeed / (atmosphere(x[af.ALTITUDE])[1] * body.parts[0].mach) - 1
    for e in range(len(effectors)):
        model.effective[e] = effectors[e] + (x[THRUST] if e >= surfaces else 0.0)
    for e in range(surfaces):
        by[SURFACES + e] = effectors[e]
    for row in range(af.ROWS):
        total = _STEP if row == pushed else 0.0
        for c in range(PATH_CURVATURE):
            total += model.terms[row, c] * by[c]
        for c in range(SURFACES, SURFACES + surfaces):
            total += model.terms[row, c] * by[c]
        model.change[row] = total

    rates = model.motions
    motion(body, x[:GUSTS], model.effective, x[GUSTS:THRUST], model.change, rates)
    for i in range(GUSTS):
        out[i] = rates[i]
    for g in range(ALL_GUSTS):
        out[GUSTS + g] = -x[GUSTS + g] * x[af.SPEED] / model.gust_lengths[g]
    out[THRUST] = 0.0
    by[SWING_AHEAD], by[SWING_BELOW] = -q * q - r * r, p * r + rates[af.Q]
    by[SWING_AHEAD + af.RIGHT], by[SWING_BELOW + af.RIGHT] = p * q + rates[af.R], q * r - rates[af.P]
    by[SWING_AHEAD + af.DOWN], by[SWING_BELOW + af.DOWN] = p * r - rates[af.Q], -p * p - q * q
    read_sensors(x, rates, out[READ:REGRESSORS])
    for i in range(READINGS):
        for c in range(SURFACES):
            out[READ + i] += model.terms[af.ROWS + i, c] * by[c]


@in_place
def differentiate(model: FlightModel, x: Floats, effectors: Floats, out: Floats, slopes: Floats) -> None:
    """Write `respond`'s outputs, and as the rows of `slopes` their slopes with each state and each coefficient."""
    respond(model, x, effectors, -1, out)
    for j in range(STATES + af.ROWS):
        if j < STATES:
            kept = x[j]
            x[j] += _STEP
            respond(model, x, effectors, -1, slopes[j])
            x[j] = kept
        else:
            respond(model, x, effectors, j - STATES, slopes[j])
        for i in range(REGRESSORS + SURFACES):
            slopes[j, i] = (slopes[j, i] - out[i]) / _STEP
        slopes[j, REGRESSORS + SURFACES :] = 0.0


@in_place
def fly(model: FlightModel, x: Floats, path: Floats, dt: float, work: Floats, mean: Floats) -> None:
    """Move `x` on by `dt`, with the effectors at every half step in `path`. Write the regressors' `mean` on the way.

    `work` is three rows of scratch, each as long as `respond`'s outputs.
    """
    steps, start, stage, out = len(path) // 2, work[0], work[1], work[2]
    mean[:] = 0.0
    for step in range(steps):
        for i in range(STATES):
            start[i] = stage[i] = x[i]
        for half, weight, reach in STAGES:
            respond(model, stage, path[2 * step + half], -1, out)
            for i in range(STATES):
                x[i] += dt / steps * weight * out[i]
                stage[i] = start[i] + dt / steps * reach * out[i]
            for c in range(len(mean)):
                mean[c] += weight / steps * out[REGRESSORS + c]
