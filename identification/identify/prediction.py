"""How well an airframe predicts a recorded flight from its surfaces alone."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from intervalq.identification.identify.stretch import Stretch
from intervalq.identification.identify.unknowns import Group, Unknowns
from intervalq.identification.logs import MIN_ROWS, Log
from intervalq.models import airframe as af
from intervalq.models.actuators import HALF_STEPS
from intervalq.models.arrays import Floats
from intervalq.models.body import Body, body_of
from intervalq.models.dynamics import GAINS, advance
from intervalq.models.kernels import kernel
from intervalq.models.wind import LINEAR_GUSTS

WINDOW = 30.0
FIRST_SECONDS = 3.0  # The offsets are found on this short a stretch first, before the flight can wander out of reach.
GROWTHS = 3.0  # An unstable aircraft's window is at most this many time constants.
MOST_FLIGHTS = 5  # Trial flights in each fit.
TOLERANCE = 0.01  # A fit ends when its misfit falls by less than this share.
RATES = [af.P, af.Q, af.R]

_DEGREE = math.radians(1)
# What counts as one unit of misfit in each motion. The vanes are left out, as their errors are not the aircraft's.
_MISFITS = {"speed": 3.0, "pitch": 5 * _DEGREE, "bank": 10 * _DEGREE, **dict.fromkeys("pqr", _DEGREE)}
_MISFIT = np.array([_MISFITS.get(name, math.inf) for name in af.STATE_NAMES[: af.MOTIONS]])
# How far the start may be from the first readings at the cost of one unit.
_SLACKS = {"speed": 0.3, "pitch": _DEGREE, "bank": 0.3 * _DEGREE, "alpha": 2 * _DEGREE, "beta": 2 * _DEGREE}
_SLACK = np.array([_SLACKS.get(name, 0.1 * _DEGREE) for name in af.STATE_NAMES[: af.MOTIONS]])
_WORST = 1e3  # The misfit of a flight that has left all bounds.
_STEP = 1e-5


class _OpenLoopWindow(NamedTuple):
    """The `first` state as read, the rows' `time`, and the effectors at the start, the middle and the end of each."""

    body: Body
    first: Floats
    time: Floats
    path: Floats


def predicted_rates(unknowns: Unknowns, changes: Floats, stretch: Stretch, growth: float) -> Floats:
    """The rates p, q and r at each row, flown open loop in windows of up to 30 s.

    Each window's starting state and trim offsets are fitted, and nothing else. `growth` is the largest real part of
    the aircraft's modes.
    """
    log, body = stretch.log, body_of(unknowns.airframe_with(changes * ~unknowns.of(Group.OFFSET)))
    count = min(math.ceil(np.ptp(log.time) * max(1 / WINDOW, growth / GROWTHS)), len(log.time) // MIN_ROWS)
    path = stretch.path(changes[unknowns.of(Group.DELAY)])[:: HALF_STEPS // 2].copy()
    windows = np.array_split(np.arange(len(log.time)), max(count, 1))
    starts = log.states(unknowns.airframe, log.time[[rows[0] for rows in windows]])
    stride = max(int(stretch.longest_step / np.diff(log.time).max()), 1)
    freedom = np.r_[_SLACK, unknowns.sigma[unknowns.of(Group.OFFSET)]]
    return np.vstack(
        [
            _fitted(
                _OpenLoopWindow(body, first, log.time[rows], path[2 * rows[0] : 2 * rows[-1] + 1]),
                log.rows(rows),
                freedom,
                stride,
            )
            for rows, first in zip(windows, starts, strict=True)
        ]
    )


def _fitted(window: _OpenLoopWindow, log: Log, freedom: Floats, stride: int) -> Floats:
    """The slopes, which take most of the time and need not be exact, are flown in steps of `stride` rows."""
    measured = log.readings[:, : af.MOTIONS]
    counted = np.isfinite(measured) & np.isfinite(_MISFIT)

    def misfits(z: Floats, rows: int, stride: int = 1) -> Floats:
        flown = _open_loop(window, z * freedom, rows, stride)
        errors = (flown - measured[:rows]) / _MISFIT
        return np.hstack([np.nan_to_num(errors[:, counted[:rows]], nan=_WORST).clip(-_WORST, _WORST), z])

    def slopes(z: Floats, rows: int) -> Floats:
        both = misfits(z + _STEP * np.eye(len(z) + 1, len(z)), rows, stride)
        return (both[:-1] - both[-1]).T / _STEP

    z = np.zeros(len(freedom))
    for rows in int(np.searchsorted(log.time, log.time[0] + FIRST_SECONDS)), len(log.time):
        settings = {"args": (rows,), "method": "lm", "ftol": TOLERANCE, "max_nfev": MOST_FLIGHTS}
        z = least_squares(lambda z, rows: misfits(z[None], rows)[0], z, slopes, **settings).x
    return _open_loop(window, z[None] * freedom, len(log.time), 1)[0][:, RATES]


@kernel
def _open_loop(window: _OpenLoopWindow, trials: Floats, rows: int, stride: int) -> Floats:
    """The motions over the first `rows` rows, for each trial's changes of the start and then of the coefficients."""
    states, calm = np.empty((len(trials), rows, af.MOTIONS)), np.zeros((3, LINEAR_GUSTS))
    path = window.path[: len(calm)].copy()
    for trial in range(len(trials)):
        x, change = window.first.copy(), np.zeros(GAINS + window.path.shape[1])
        for i in range(af.MOTIONS):
            x[i] += trials[trial, i]
        for i in range(af.ROWS):
            change[i] = trials[trial, af.MOTIONS + i]
        for i in range(af.MOTIONS):
            states[trial, 0, i] = x[i]
        for start in range(0, rows - 1, stride):
            end = min(start + stride, rows - 1)
            for i in range(path.shape[1]):
                for k, half_step in enumerate((2 * start, start + end, 2 * end)):
                    path[k, i] = window.path[half_step, i]
            advance(window.body, x, path, calm, change, window.time[end] - window.time[start])
            for i in range(af.MOTIONS):
                for row in range(start + 1, end + 1):
                    before = states[trial, start, i]
                    states[trial, row, i] = before + (x[i] - before) * (row - start) / (end - start)
    return states
