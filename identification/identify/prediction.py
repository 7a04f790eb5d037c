"""How well an airframe predicts a recorded flight from its surfaces alone."""

import math

import numpy as np
from scipy.optimize import least_squares

from intervalq.identification.identify.log_filter import half_steps, positions
from intervalq.identification.identify.unknowns import Unknowns
from intervalq.identification.logs import MIN_ROWS, Log
from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats, Integers
from intervalq.models.body import Body, body_of
from intervalq.models.dynamics import GAINS, advance
from intervalq.models.kernels import kernel

WINDOW = 30.0
GROWTHS = 3.0  # An unstable aircraft's window is at most this many time constants.
RATES = [af.P, af.Q, af.R]

# What counts as one unit of misfit in each motion. The vanes are left out, as their errors are not the aircraft's.
_MISFIT = np.array([3.0, math.inf, *np.radians([1, 5, math.inf, 1, 1, 10])])
# How far the start may be from the first readings, and the offsets from their estimates, at the cost of one unit.
_FREEDOM = np.array([0.3, *np.radians([2, 0.1, 1, 2, 0.1, 0.1, 0.3]), 0.03, 0.02, 0.1, 0.01, 0.05, 0.01])


def predicted_rates(unknowns: Unknowns, changes: Floats, piece: Log, idle: Floats, growth: float) -> Floats:
    """The rates p, q and r at each row, flown open loop in windows of up to 30 s.

    Each window's starting state and trim offsets are fitted, and nothing else. `growth` is the largest real part of
    the aircraft's modes.
    """
    seconds = piece.time[-1] - piece.time[0]
    windows = min(math.ceil(seconds * max(1 / WINDOW, growth / GROWTHS)), len(piece.time) // MIN_ROWS)
    rows = np.array_split(np.arange(len(piece.time)), max(windows, 1))
    model = unknowns.airframe_with(changes), changes[unknowns.delays]
    starts = piece.states(unknowns.airframe, piece.time[[r[0] for r in rows]])
    cut = (piece.rows(slice(r[0], r[-1] + 1)) for r in rows)
    return np.vstack([_window(*model, log, first, idle) for log, first in zip(cut, starts, strict=True)])


def _window(airframe: Airframe, delays: Floats, log: Log, first: Floats, idle: Floats) -> Floats:
    times, edges = half_steps(log.time)
    path, measured = positions(log, times, delays, idle), log.readings[:, : af.ALTITUDE]
    seen = np.isfinite(measured)

    def flown(z: Floats) -> Floats:
        moved, offsets = np.split(z * _FREEDOM, [af.ALTITUDE])
        change = np.pad(offsets, (0, GAINS + len(idle) - len(offsets)))
        return _open_loop(body_of(airframe), first + np.append(moved, 0), path, edges, log.time, change)

    def misfit(z: Floats, seconds: float) -> Floats:
        errors = ((flown(z) - measured) / _MISFIT)[seen & (log.time <= log.time[0] + seconds)[:, None]]
        return np.concatenate([np.nan_to_num(errors, nan=1e3).clip(-1e3, 1e3), z])

    # The offsets are found on a short stretch first, before the flight can wander out of reach.
    z = np.zeros(len(_FREEDOM))
    for seconds in 3.0, math.inf:
        z = least_squares(misfit, z, args=(seconds,), method="lm", ftol=1e-3, xtol=1e-3, max_nfev=150).x
    return flown(z)[:, RATES]


@kernel
def _open_loop(body: Body, x: Floats, path: Floats, edges: Integers, time: Floats, change: Floats) -> Floats:
    states, calm = np.empty((len(time), af.ALTITUDE)), np.zeros((len(path), 3))
    for row in range(len(time)):
        if row:
            inputs = path[edges[row - 1] : edges[row] + 1]
            advance(body, x, inputs, calm, change, time[row] - time[row - 1])
        for i in range(af.ALTITUDE):
            states[row, i] = x[i]
    return states
