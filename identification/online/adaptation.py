"""Fit the filter's noises to the corrections that it really needs."""

import math
from typing import NamedTuple

import numpy as np

from intervalq.identification.online.cusum import Update
from intervalq.models.arrays import Floats, Records, fields
from intervalq.models.design.filter_model import GUSTS, LATENCY, MASS, PARAMETERS, Process
from intervalq.models.design.filter_noise import Variances
from intervalq.models.design.tuning import LONGEST_LATENCY, Doubts, Weather
from intervalq.models.kernels import in_place
from intervalq.models.pinning import pinned
from intervalq.models.wind import ALL_GUSTS, DOWN_GUST, FORWARD_GUST, ROLLING_GUST, SIDE_GUST

# For each gust: the running sum of its `corrections`, that sum's `expected` square, the `trend` of their ratio, the
# `frames` that the fit averages over, and the range of its variance. The rolling gust's is relative to the vertical's.
_FIT = fields("corrections", "expected", "trend", "frames", "least", "most")
_UNSEEN = 1e-12  # With less expected of the corrections than this, no sensor shows the gust.


class Correction(NamedTuple):
    """The filter's state and covariance, before a frame's readings and after."""

    x_prior: Floats
    P_prior: Floats
    x: Floats
    P: Floats


def new_fits(doubts: Doubts) -> Records:
    fits = np.zeros(ALL_GUSTS, _FIT)
    fits["least"], fits["most"] = doubts.calmest**2, doubts.roughest**2
    return fits


def allow_rolling(fits: Records, doubts: Doubts, share: float) -> None:
    """Set the rolling gust's range, given the standard's `share` for it."""
    rolling = fits[ROLLING_GUST]
    rolling["least"], rolling["most"] = (doubts.least_rolling * share) ** 2, (doubts.most_rolling * share) ** 2


@pinned
@in_place
def adapt_process(process: Process, fits: Records, step: Correction, stated: Variances, settings: Weather) -> None:
    """Set the next frame's gust variances and drifts."""
    variance = process.gust_variance
    for g in (SIDE_GUST, DOWN_GUST, ROLLING_GUST):
        fit, i = fits[g], GUSTS + g
        fit.corrections = settings.fading * fit.corrections + step.x[i] - step.x_prior[i]
        fit.expected = settings.fading**2 * fit.expected + step.P_prior[i, i] - step.P[i, i]
        if fit.expected > _UNSEEN:
            excess = min(fit.corrections**2 / fit.expected, settings.most_ratio) - 1
            fit.trend += settings.trend_gain * (excess - fit.trend)
            settled = settings.calmer < fit.trend < settings.rougher
            fit.frames = min(fit.frames + 1, settings.most_frames if settled else settings.frames_in_change)
            variance[g] *= 1 + excess / (fit.frames + settings.least_frames)
        unit = variance[DOWN_GUST] if g == ROLLING_GUST else 1.0
        variance[g] = min(max(variance[g], unit * fit.least), unit * fit.most)
    # The airspeed is too noisy to show the forward gust's strength.
    variance[FORWARD_GUST] = math.sqrt(variance[SIDE_GUST] * variance[DOWN_GUST])
    process.drifts[LATENCY] += (1 - settings.latency_fading) * (stated.drifts[LATENCY] - process.drifts[LATENCY])
    # Parameters and biases wander only within their first variance.
    for i in range(PARAMETERS, len(step.x)):
        process.drifts[i] = stated.drifts[i] if step.P[i, i] < stated.first[i] else 0.0


@pinned
@in_place
def adapt_sensors(sigma: Floats, frames: Floats, update: Update, stated: Floats, settings: Weather) -> None:
    """Move each sensor's noise `sigma` up the slope of the innovations' likelihood. `frames` is what it rests on."""
    for i in range(len(sigma)):
        if update.used[i]:
            weighted, share = 0.0, update.inverse[i, i]  # The share of its innovation that is the sensor's own noise.
            for j in range(len(sigma)):
                weighted += update.inverse[i, j] * update.y[j]
            frames[i] = min(frames[i] + share * share, settings.noise_frames)
            excess = min(weighted * weighted / share, settings.noise_ratio) - 1
            variance = sigma[i] ** 2 * (1 + share * excess / (frames[i] + settings.least_frames))
            sigma[i] = math.sqrt(min(max(variance, stated[i]), settings.most_noise**2 * stated[i]))


@in_place
def confine(x: Floats, most_mass: float) -> None:
    """Keep the mass and the latency to what they can be."""
    x[MASS] = min(max(x[MASS], -most_mass), most_mass)
    x[LATENCY] = min(max(x[LATENCY], 0.0), LONGEST_LATENCY)
