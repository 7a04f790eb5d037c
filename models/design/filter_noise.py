"""How unsure the onboard filter is: at the start, from frame to frame, and once it has settled."""

import math

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.actuators import HALF_STEPS
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Assumptions, Trim
from intervalq.models.design.filter_model import BIASED, BIASES, GUSTS, observation, transition
from intervalq.models.dynamics import pack

CALMEST = 0.1  # The least gust deviation that the filter believes in, m/s.

# The motion's random walk in a second, for each unit of error in the derivatives that are not identified.
_MOTION_WALK = np.array([0.3, *np.radians([0.3, 0.3, 0.1, 0.3, 0.6, 0.3, 0.1]), 0.4])
# The seconds in which a parameter may wander by its tolerance, and a bias by its own deviation.
_PARAMETER_SECONDS, _BIAS_SECONDS = 600.0, 3600.0


def first_variances(assumptions: Assumptions, tolerance: Floats) -> Floats:
    """Each state's variance at the first reading."""
    # The vertical gust shows at once in the lift, so it costs nothing to allow for much rougher air in it.
    gusts = np.array([1, 1, 4]) * max(assumptions.gust_sigma, CALMEST)
    return np.concatenate([30 * assumptions.noise[:GUSTS], gusts, tolerance, assumptions.bias[list(BIASED)]]) ** 2


def frame_variances(assumptions: Assumptions, tolerance: Floats, dt: float) -> Floats:
    """The variance that a frame adds to each state, the gusts aside."""
    motion, biases = _MOTION_WALK * assumptions.model_error, assumptions.bias[list(BIASED)]
    if assumptions.buffet is not None:
        motion[[af.P, af.Q, af.R]] += assumptions.buffet
    return dt * np.concatenate([motion**2, np.zeros(3), tolerance**2 / _PARAMETER_SECONDS, biases**2 / _BIAS_SECONDS])


def settle(
    airframe: Airframe, trim: Trim, change: Floats, sigma: Floats, gust_sigma: float, first: Floats, noise: Floats,
    dt: float, seconds: float,
) -> tuple[Floats, Floats, Floats]:  # fmt: skip
    """The filter after so many seconds at a trim: its covariance, its gain and its inverse innovation covariance."""
    x = np.concatenate([trim.state, np.zeros(3), change, np.zeros(BIASES)])
    path = np.tile(trim.commands, (HALF_STEPS + 1, 1))
    F, Q, H, P = np.eye(len(x)), np.zeros((len(x), len(x))), np.zeros((len(sigma), len(x))), np.diag(first)
    observation(*pack(airframe), x, path[-1], np.array(sigma), H, np.zeros(len(sigma)))
    transition(*pack(airframe), x, path, dt, np.full(3, max(gust_sigma, CALMEST) ** 2), noise, F, Q)
    for _ in range(math.ceil(seconds / dt)):
        P = F @ P @ F.T + Q
        inverse = np.linalg.inv(H @ P @ H.T + np.eye(len(H)))
        gain = P @ H.T @ inverse
        P = P - gain @ H @ P
        P = (P + P.T) / 2
    return P, gain, inverse.astype(float)


def estimation_sigma(airframe: Airframe, trim: Trim, assumptions: Assumptions, tolerance: Floats, dt: float) -> Floats:
    """The deviation of the error in each of the eight motions, for the healthy aircraft in the design turbulence."""
    a = assumptions
    first, noise = first_variances(a, tolerance), frame_variances(a, tolerance, dt)
    # The filter's own estimate of the turbulence wanders about the true one, and its covariance with it.
    P = settle(airframe, trim, 0 * tolerance, a.noise, 1.25 * a.gust_sigma, first, noise, dt, 10.0)[0]
    sigma = 1.1 * np.sqrt(P.diagonal()[: af.ALTITUDE])
    # In manoeuvres the rates' errors grow with the doubt about the controls, and sideslip's error spills into alpha.
    sigma[[af.P, af.Q, af.R]] *= 1.2
    sigma[af.ALPHA] = math.hypot(sigma[af.ALPHA], 0.75 * sigma[af.BETA] * math.sin(a.bank))
    return sigma
