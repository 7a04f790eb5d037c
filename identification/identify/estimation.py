"""Pass the filter over a log until its constants and its noise levels have settled."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from intervalq.identification.identify.log_filter import BIAS, OFFSET, PARAMETERS, UNKNOWN, LogFilter, Noise
from intervalq.identification.identify.unknowns import Unknowns
from intervalq.identification.logs import MIN_ROWS, Log, sampled
from intervalq.models import airframe as af
from intervalq.models.actuators import drive, settled
from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import atmosphere
from intervalq.models.design.filter_model import BIASED
from intervalq.models.dynamics import THRUST_LAPSE
from intervalq.models.errors import InputError
from intervalq.models.failures import SENSORS
from intervalq.models.fleet import Noises
from intervalq.models.trim import NoTrim, trim

PASSES = 5
BOLD = 0.04  # The effect of a surface that is commanded, or moves by this share of its travel,
CLEAR = 5.0  # is clear once it is this many deviations from none. Any other needs three times as many.
SIGN_ODDS = 2.0  # The log-likelihood ratio at which a surface's record is taken to have the opposite sign.
ROUGH, CALM = 2.5, 0.3  # Gust deviations, m/s.
ZEROING_SECONDS = 3.0
ALTITUDES = (-2000.0, 20000.0)

# Assumed deviations of the coefficients' offsets, and of the biases in the order of `process.BIASED`.
_OFFSETS = np.array([0.03, 0.02, 0.15, 0.01, 0.05, 0.01])
_BIASES = np.array([*np.radians([2, 0.1, 0.5, 1, 0.1, 0.1, 0.5]), 0.2, 0.2, 0.2])
_DRIFT = np.array([0.01, *np.radians([0.01, 0.02, 0.01, 0.01, 0.02, 0.02, 0.01]), 0.02])
_LEAST = Noise(Noises().values() ** 2, np.full(3, 0.05**2), _DRIFT**2)


@dataclass(frozen=True, eq=False)
class Recording:
    """A log's unbroken `pieces`, with every effector as a position in the aircraft's own signs.

    `idle` is the trim at its mean `airspeed` and `altitude`. `signs` turned each surface's record into the aircraft's
    convention, and `felt` says whose effect could be measured. `constants` has first offsets and biases.
    """

    unknowns: Unknowns
    pieces: list[Log]
    airspeed: float
    altitude: float
    idle: Floats
    signs: Floats
    felt: list[bool]
    constants: Floats

    def excited(self, lateral: bool) -> bool:
        """Whether the surfaces of this axis moved the aircraft."""
        surfaces = zip(self.unknowns.airframe.effectors, self.felt, strict=False)
        return any(felt and (e.role in (Role.ROLL, Role.YAW)) == lateral for e, felt in surfaces)


def at_density(log: Log, airframe: Airframe, density: float | None) -> Log:
    """The log with its altitude moved to where the standard atmosphere has this mean density."""
    readings = log.readings.copy()
    heights = readings[:, af.ALTITUDE]
    if "altitude" in log.absent:
        heights[:] = airframe.altitude
    if density is not None:
        most, least = (atmosphere(altitude)[0] for altitude in ALTITUDES)
        if not least <= density <= most:
            raise InputError(f"The density is {density:g}. Give it in kg/m3, from {least:.2f} to {most:.2f}.")
        heights += brentq(lambda altitude: atmosphere(altitude)[0] - density, *ALTITUDES) - np.nanmean(heights)
    return replace(log, readings=readings)


def survey(log: Log, airframe: Airframe) -> Recording:
    """A first pass, which holds the derivatives and knows nothing of the size or the sign of any surface's effect."""
    airspeed, altitude = np.nanmean(log.readings[:, [af.SPEED, af.ALTITUDE]], axis=0).tolist()
    try:
        idle = trim(airframe, altitude, airspeed).commands
    except NoTrim as error:
        raise InputError(
            f"{log.source}: the aircraft has no steady flight at this log's {airspeed:.0f} m/s: {error}. "
            "Check the mass, the density and the airspeed's unit."
        ) from None
    u, count = Unknowns(airframe), airframe.surface_count
    pieces = [_positioned(piece, airframe, idle) for piece in log.pieces(count)]
    # Measured from their medians, the surfaces' zeros are not mixed up with their gains.
    medians = np.median(np.vstack([sampled(p.time, p.effectors, p.time, idle) for p in pieces]), axis=0)
    medians[count:] = 0
    centred = [replace(piece, effectors=piece.effectors - medians) for piece in pieces]
    mean, sigma = np.zeros(BIAS.stop + len(u.sigma)), np.concatenate([_OFFSETS, _BIASES, 0 * u.sigma])
    mean[UNKNOWN][u.gains], sigma[UNKNOWN][u.gains] = -1, 1
    sigma[UNKNOWN][u.squares.start :] = u.sigma[u.squares.start :]
    ekf = LogFilter(u, 0 * mean, _first_noise(pieces), np.where(np.arange(len(idle)) < count, 0, idle), (mean, sigma))
    history = np.vstack([ekf.run(piece)[1] for piece in centred])
    effects, deviations = 1 + history[:, 0], np.sqrt(history[:, 1])
    # A free surface floats with the flow, which looks like a small movement with a weak effect of either sign.
    moved = np.max([np.nan_to_num(np.abs(piece.effectors)).max(axis=0) for piece in centred], axis=0)[:count]
    bold = (moved > BOLD * np.ptp(airframe.travel, axis=0)[:count]) | np.array(log.commanded[:count])
    clear = np.abs(effects) > np.where(bold & (np.abs(effects) > 0.3), CLEAR, 3 * CLEAR) * deviations
    # The earliest clear evidence gives the recorder's convention, so that a reversal in flight is still a failure.
    verdicts = [clear[:, i].argmax() if clear[:, i].any() else -1 for i in range(count)]
    odds = (2 * effects / deviations**2)[verdicts, np.arange(count)]
    signs = np.array([-1.0 if i in log.unsigned and odds[i] < -SIGN_ODDS else 1.0 for i in range(len(idle))])
    constants = ekf.x[PARAMETERS:].copy()
    constants[UNKNOWN][u.gains] = 0
    constants[OFFSET] -= airframe.derivatives(airframe.alpha)[:, af.BY_SURFACE :] @ (signs * medians)[:count]
    pieces = [replace(piece, effectors=piece.effectors * signs) for piece in pieces]
    return Recording(u, pieces, airspeed, altitude, idle, signs[:count], [bool(c.any()) for c in clear.T], constants)


def estimate(recording: Recording, free: Floats) -> tuple[Floats, Floats, float]:
    """The constants, their covariance and the gusts' deviation. `free` marks the unknowns that may change."""
    u, near = recording.unknowns, recording.constants.copy()
    sigma = np.concatenate([_OFFSETS, _BIASES, u.sigma * free])
    # Gusts that are taken for too weak pass for larger derivatives, so the first guess errs on the rough side.
    noise = replace(_first_noise(recording.pieces), gusts=np.full(3, ROUGH**2))
    for _ in range(PASSES):
        # In turbulence, the vane's gain cannot be told from the size of the gusts.
        calm = noise.gusts[-1] < CALM**2
        near[-1], sigma[-1] = calm * near[-1], calm * u.sigma[-1]
        follower = LogFilter(u, near, noise, recording.idle)
        learner = LogFilter(u, near, noise, recording.idle, (np.pad(near[OFFSET], (0, len(near) - OFFSET.stop)), sigma))
        for piece in recording.pieces:
            learner.run(piece, follower.run(piece)[0])
        near, noise = learner.x[PARAMETERS:], learner.adapted(_LEAST)
    return near, learner.P[PARAMETERS:, PARAMETERS:], float(np.sqrt(noise.gusts[1:].max()))


def zeroed(recording: Recording) -> list[Log]:
    """The pieces as sensors without bias at the centre of gravity would give them, with surfaces from true zeros.

    The zeros and the biases come from the first seconds alone, so that a later failure cannot hide in them. Engines
    that were not recorded get the thrust that was needed then.
    """
    u, idle, first = recording.unknowns, recording.idle, recording.pieces[0]
    a, near = u.airframe, recording.constants
    start = first.rows(slice(max(MIN_ROWS, int(np.searchsorted(first.time, first.time[0] + ZEROING_SECONDS)))))
    mean, sigma = near.copy(), np.concatenate([_OFFSETS, _BIASES, 0 * u.sigma])
    mean[BIAS] = 0
    ekf = LogFilter(u, near, _first_noise(recording.pieces), idle, (mean, sigma))
    ekf.run(start)
    offsets, biases = ekf.x[PARAMETERS:][OFFSET], np.zeros(len(SENSORS))
    biases[list(BIASED)] = ekf.x[PARAMETERS:][BIAS]
    steering = [i for i, e in enumerate(a.effectors) if e.role in (Role.ROLL, Role.PITCH, Role.YAW)]
    controls, shift = a.derivatives(a.alpha)[:, af.BY_SURFACE :][:, steering], np.zeros(len(idle))
    shift[steering] = np.linalg.lstsq(controls[af.ROLLING :], offsets[af.ROLLING :])[0]
    density, drag = atmosphere(recording.altitude)[0], offsets[af.DRAG] - controls[af.DRAG] @ shift[steering]
    thrust = a.jets[:, 0].sum() * (density / atmosphere(a.altitude)[0]) ** THRUST_LAPSE
    shift[a.surface_count :] = -drag * 0.5 * density * recording.airspeed**2 * a.area / thrust
    return [
        replace(
            piece,
            readings=piece.readings - biases - u.reading_slopes(piece) @ near[UNKNOWN][u.installation],
            effectors=sampled(piece.time, piece.effectors, piece.time, idle) + shift,
        )
        for piece in recording.pieces
    ]


def _first_noise(pieces: list[Log]) -> Noise:
    """A first guess, in which a sensor is at least as noisy as its readings are jagged."""
    jags = np.ma.masked_invalid(np.vstack([np.diff(piece.readings, 2, axis=0) for piece in pieces]))
    # The median of a squared normal is 0.455 of its variance, and a second difference has six times the noise's.
    sensors = np.ma.median(jags**2, axis=0).filled(0) / (0.455 * 6)
    return Noise(np.maximum(sensors, 4 * _LEAST.sensors), np.full(3, 0.5**2), 100 * _LEAST.drift)


def _positioned(piece: Log, airframe: Airframe, idle: Floats) -> Log:
    """The piece with its commands run through the actuators."""
    if not any(piece.commanded):
        return piece
    commands, intervals = sampled(piece.time, piece.effectors, piece.time, idle), np.diff(piece.time)
    actuators, reached = settled(airframe, commands[0], float(np.median(intervals))), commands.copy()
    for row, dt in enumerate(intervals.tolist()):
        drive(actuators, commands[row], dt)
        reached[row + 1] = actuators.path[-1]
    return replace(piece, effectors=np.where(piece.commanded, reached, piece.effectors), commanded=(False,) * len(idle))
