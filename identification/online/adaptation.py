"""Fit the filter's noises to the corrections that it really needs."""

import math
from typing import NamedTuple

import numpy as np

from intervalq.models.arrays import Floats, Records, fields
from intervalq.models.design.filter_model import GUSTS, PARAMETERS, Process
from intervalq.models.design.filter_noise import Variances
from intervalq.models.design.tuning import Weather
from intervalq.models.kernels import in_place
from intervalq.models.wind import ALL_GUSTS, DOWN_GUST, FORWARD_GUST, SIDE_GUST

# For each gust: the running sum of its `corrections`, that sum's `expected` square, the `trend` of their ratio, the
# `frames` that the fit averages over, and the range of its variance.
_FIT = fields("corrections", "expected", "trend", "frames", "least", "most")
_UNSEEN = 1e-9  # With less expected of the corrections than this, no sensor shows the gust.


class Correction(NamedTuple):
    """The filter's state and covariance, before a frame's readings and after."""

    x_prior: Floats
    P_prior: Floats
    x: Floats
    P: Floats


def new_fits(calmest: float, roughest: float) -> Records:
    fits = np.zeros(ALL_GUSTS, _FIT)
    fits["least"], fits["most"] = calmest**2, roughest**2
    return fits


@in_place
def adapt(process: Process, fits: Records, step: Correction, stated: Variances, settings: Weather) -> None:
    """Set the next frame's gust variances and drifts."""
    variance = process.gust_variance
    for g in (SIDE_GUST, DOWN_GUST):
        fit, i = fits[g], GUSTS + g
        fit.corrections = settings.fading * fit.corrections + step.x[i] - step.x_prior[i]
        fit.expected = settings.fading**2 * fit.expected + step.P_prior[i, i] - step.P[i, i]
        if fit.expected > _UNSEEN:
            excess = min(fit.corrections**2 / fit.expected, settings.most_ratio) - 1
            fit.trend += settings.trend_gain * (excess - fit.trend)
            settled = settings.calmer < fit.trend < settings.rougher
            fit.frames = min(fit.frames + 1, settings.most_frames if settled else settings.frames_in_change)
            variance[g] *= 1 + excess / (fit.frames + settings.least_frames)
            variance[g] = min(max(variance[g], fit.least), fit.most)
    # The airspeed is too noisy to show the forward gust's strength.
    variance[FORWARD_GUST] = math.sqrt(variance[SIDE_GUST] * variance[DOWN_GUST])
    # Parameters and biases wander only within their first variance.
    for i in range(PARAMETERS, len(step.x)):
        process.drifts[i] = stated.drifts[i] if step.P[i, i] < stated.first[i] else 0.0
