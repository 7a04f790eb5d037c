"""Dryden turbulence (MIL-F-8785C), without its rotary terms."""

import math

import numpy as np
from scipy.signal import lfilter

from intervalq.models.arrays import Floats
from intervalq.models.wind import GUST_LENGTH


def dryden(random: np.random.Generator, sigma: float, speed: float, dt: float, count: int) -> Floats:
    """`count` samples, `dt` apart, of the forward, sideways and vertical gusts, each of deviation `sigma`.

    Notes
    -----
    With x = speed * dt / L, the correlation at lag k is exp(-kx) forward, and (1 - kx/2) exp(-kx) across. Both are
    met exactly at the samples: the second is a double pole and one zero, which its first two lags fix.
    """
    x = speed * dt / GUST_LENGTH
    pole, settling = math.exp(-x), math.ceil(12 / x)
    white = sigma * random.standard_normal((count + settling, 3))
    poles = np.array([1, -2 * pole, pole**2])
    lags = np.abs(np.subtract.outer(np.arange(4), np.arange(3))) * x
    filtered = (1 - lags / 2) * np.exp(-lags) @ poles
    variance, neighbours = poles @ filtered[:3], poles @ filtered[1:]
    plus, minus = math.sqrt(max(variance + 2 * neighbours, 0)), math.sqrt(variance - 2 * neighbours)
    forward = lfilter([math.sqrt(1 - pole**2)], [1, -pole], white[:, :1], axis=0)
    across = lfilter([(plus + minus) / 2, (plus - minus) / 2], poles, white[:, 1:], axis=0)
    return np.hstack([forward, across])[settling:]
