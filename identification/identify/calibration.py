"""Make of a recorder's log what the onboard filter expects: sensors without bias, and effectors from true zeros."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from intervalq.identification.identify import flight_model as fm
from intervalq.identification.identify import noise
from intervalq.identification.identify.log_filter import LogFilter, LostTrack
from intervalq.identification.identify.stretch import Stretch
from intervalq.identification.identify.survey import LATER_ROWS, Learner, Recording
from intervalq.identification.identify.unknowns import Group
from intervalq.identification.logs import MIN_ROWS, Log, sampled
from intervalq.identification.logs.names import STEERED_RATES
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import atmosphere
from intervalq.models.body import THRUST_LAPSE

ZEROING_SECONDS = 3.0
# The filter that finds the thrust must follow a damaged aircraft: its rates may drift by this many rad/s in a second.
DAMAGE_DRIFT = 0.03
ROUGH = 2.0  # And it allows for gusts of this many m/s, which would otherwise pass for thrust.


def calibrated(recording: Recording, *, zero: bool) -> list[Log]:
    """The log's unbroken pieces, with a value for every effector.

    With `zero`, they are as sensors without bias at the centre of gravity would give them, with surfaces from true
    zeros. The zeros and the biases come from the first seconds alone, so that a later failure cannot hide in them.
    Without a recorded throttle, the engines share the thrust that the motion shows and the log does not.
    """
    u, a = recording.unknowns, recording.unknowns.airframe
    changes = _zeros(recording) if zero else np.zeros(len(u.names))
    shift, pieces = _as_effectors(recording, changes[u.of(Group.OFFSET)]), []
    for piece, stretch in zip(recording.log.pieces(a.surface_count), recording.stretches, strict=True):
        effectors = sampled(piece.time, piece.effectors, piece.time, recording.idle) + shift
        if not piece.thrust_known:
            hidden = _hidden_thrust(recording, changes, stretch)
            thrust = np.interp(piece.time, stretch.log.time, hidden)
            effectors[:, a.surface_count :] += thrust[:, None]
        errors = _sensor_regressors(piece, a) @ np.tensordot(changes, u.terms, 1)[af.ROWS :, : fm.SURFACES].T
        pieces.append(replace(piece, readings=piece.readings - errors, effectors=effectors))
    return pieces


def _zeros(recording: Recording) -> Floats:
    """The offsets and the biases as the first seconds show them, with the installation as the survey does."""
    u, first = recording.unknowns, recording.stretches[0]
    rows = max(MIN_ROWS, int(np.searchsorted(first.log.time, first.log.time[0] + ZEROING_SECONDS)))
    free = u.of(Group.OFFSET, Group.BIAS) & (u.sigma > 0)
    learner = Learner(u, free, recording.changes * ~u.of(Group.BIAS), recording.levels)
    return learner.learn([replace(first, log=first.log.rows(slice(rows)))])


def _as_effectors(recording: Recording, offsets: Floats) -> Floats:
    """The changes of the effectors that do what these offsets of the moments and the drag do."""
    a, shift = recording.unknowns.airframe, np.zeros(len(recording.idle))
    steering = [i for i, e in enumerate(a.effectors) if e.role in STEERED_RATES]
    controls = a.derivatives(a.alpha)[:, af.BY_SURFACE :][:, steering]
    shift[steering] = np.linalg.lstsq(controls[af.ROLLING :], offsets[af.ROLLING :])[0]
    density, drag = atmosphere(recording.altitude)[0], offsets[af.DRAG] - controls[af.DRAG] @ shift[steering]
    thrust = a.jets[:, af.FORWARD].sum() * (density / atmosphere(a.altitude)[0]) ** THRUST_LAPSE
    shift[a.surface_count :] = -drag * 0.5 * density * recording.airspeed**2 * a.area / thrust
    return shift


def _hidden_thrust(recording: Recording, changes: Floats, stretch: Stretch) -> Floats:
    """The share of full thrust that each row needs beyond the log's. Once the filter is lost, it stays as it was."""
    levels, time = recording.levels.copy(), stretch.log.time
    levels[noise.OF_STATES][[af.P, af.Q, af.R]], levels[noise.OF_GUSTS] = DAMAGE_DRIFT**2, ROUGH**2
    follower, thrust = LogFilter(recording.unknowns, changes, levels, stretch), [0.0]
    with suppress(LostTrack):
        for first in range(0, len(time), LATER_ROWS):
            thrust += follower.take(first, LATER_ROWS)[1].states[:, fm.THRUST].tolist()
    return np.pad(thrust, (0, len(time) + 1 - len(thrust)), mode="edge")[1:]


def _sensor_regressors(piece: Log, airframe: af.Airframe) -> Floats:
    """The regressors of the biases and of the sensors' positions, from the readings themselves."""
    x, regressors = piece.states(airframe, piece.time), np.zeros((len(piece.time), fm.SURFACES))
    spin, axes = x[:, [af.P, af.Q, af.R]], np.eye(3)
    regressors[:, fm.ONE], regressors[:, fm.PATH_CURVATURE] = 1, x[:, af.Q] / x[:, af.SPEED]
    for first, arm in (fm.SWING_AHEAD, axes[af.FORWARD]), (fm.SWING_BELOW, axes[af.DOWN]):
        swing = np.cross(np.gradient(spin, piece.time, axis=0), arm)
        regressors[:, first : first + len(axes)] = swing + np.cross(spin, np.cross(spin, arm))
    return regressors
