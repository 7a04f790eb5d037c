"""The levels of all that is random in a log, as one vector of variances, which is fitted along with the derivatives."""

import math

import numpy as np

from intervalq.identification.identify import flight_model as fm
from intervalq.identification.identify.unknowns import DELAY_WANDER
from intervalq.identification.logs import Log
from intervalq.identification.logs.record import usual_interval
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.fleet.schema import Noises
from intervalq.models.wind import ROLLING_GUST

# First come two factors: on the unknowns' wander, and on that of the surfaces' delays.
WANDER, TIMING = range(2)
FACTORS = TIMING + 1
# Then, for each state, what it drifts by in a second; but a gust has its own variance. Last come the sensors'.
OF_STATES = slice(FACTORS, FACTORS + fm.STATES)
OF_SENSORS = slice(OF_STATES.stop, OF_STATES.stop + fm.READINGS)
LEVELS = OF_SENSORS.stop
OF_GUSTS = slice(OF_STATES.start + fm.GUSTS, OF_STATES.start + fm.GUSTS + ROLLING_GUST)
OF_THRUST = OF_STATES.start + fm.THRUST

# The least deviations that are believed, and the first guesses. All are assumed.
_LEAST_DRIFTS = {"speed": 0.01, "altitude": 0.02} | {
    name: math.radians(degrees)
    for name, degrees in {
        "alpha": 0.01,
        "beta": 0.01,
        "pitch": 0.01,
        "bank": 0.01,
        "p": 0.02,
        "q": 0.02,
        "r": 0.02,
    }.items()
}
_LEAST_WANDER = 0.1
_SMOOTHED = 0.3  # A gyro with less than this share of the usual noise has been smoothed.
_SLOWER = 1.5
_FIRST_DRIFT = 10.0  # Times the least.
_FIRST_SENSOR = 2.0  # Times the least.
_GUST = (0.02, 0.5)  # The least and the first, in m/s.
_ROLLING_GUST = (1e-4, 2e-3)  # In rad/s.
_THRUST_DRIFT = (1e-3, 0.01)  # As a share of full thrust.
UNRECORDED_THRUST_DRIFT = 0.1
_CHI_SQUARE_MEDIAN = 0.455
_ORDER = 4  # Of the differences that take the motion out of the readings, and leave the noise.


def least_levels(log: Log) -> Floats:
    """The levels below which the fit may not go.

    A smoothed recording looks more exact than any model is. So the sensors count as no better than usual ones, and
    with smoothed gyros, whose innovations cannot show the model's errors, the derivatives wander in full.
    """
    drifts = [_LEAST_DRIFTS[name] for name in af.STATE_NAMES[: fm.GUSTS]]
    states = [*drifts, *[_GUST[0]] * ROLLING_GUST, _ROLLING_GUST[0], _THRUST_DRIFT[0]]
    levels = np.array([*[_LEAST_WANDER] * FACTORS, *states, *Noises().values()]) ** 2
    if (_jaggedness(log) < _SMOOTHED**2 * levels[OF_SENSORS])[[af.P, af.Q, af.R]].all():
        levels[:FACTORS] = 1
    return levels


def least_timing(log: Log, airframe: af.Airframe) -> float:
    """The level of `TIMING` that the deviations must allow for, whatever the fit finds.

    A surface that is sampled more slowly than the motion may have made its step up to an interval from where it seems
    to. A log has few steps, so the fit takes much of that error into the derivatives, and cannot see it.
    """
    interval = log.surface_interval(airframe)
    return interval**3 / 3 / DELAY_WANDER**2 if interval > _SLOWER * usual_interval(log.time) else 0.0


def first_levels(log: Log) -> Floats:
    """A first guess, in which a sensor is at least as noisy as its readings are jagged."""
    least = least_levels(log)
    thrust = _THRUST_DRIFT[1] if log.thrust_known else UNRECORDED_THRUST_DRIFT
    states = [
        *_FIRST_DRIFT * np.sqrt(least[OF_STATES][: fm.GUSTS]),
        *[_GUST[1]] * ROLLING_GUST,
        _ROLLING_GUST[1],
        thrust,
    ]
    sensors = np.maximum(_FIRST_SENSOR**2 * least[OF_SENSORS], _jaggedness(log))
    return np.r_[np.ones(FACTORS), np.square(states), sensors]


def _jaggedness(log: Log) -> Floats:
    """The variance of the white noise that would make each sensor's readings as jagged as they are."""
    jags = (np.diff(column[np.isfinite(column)], _ORDER) for column in log.readings.T)
    return np.array([np.median(jag**2) if len(jag) else 0.0 for jag in jags]) / (
        _CHI_SQUARE_MEDIAN * math.comb(2 * _ORDER, _ORDER)
    )
