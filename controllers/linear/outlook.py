"""The risk of touching a limit in the next minute, from the tube's present error and the noise's present strength.

`k` steps ahead, a limited signal's error is Gaussian. Its mean is `C F^k` times the present error and sources, and its
variance is linear in the shocks' covariance. Both are tabulated over spans of steps that grow, so the work does not
depend on the frame time.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from intervalq.controllers.linear.risk import Extended, samples, tail
from intervalq.models.arrays import Floats, Integers
from intervalq.models.kernels import in_place

SPANS = 28
_FAR = 8.5  # A limit that is so many deviations away adds under 1e-13, and is bounded without its table.

register_jitable(tail)


class Outlook(NamedTuple):
    """Through span `s`, of `steps[s]` steps, row `j` of `C F^k` is within `radius[j, s]` of `middle[j, s]`.

    `peak[j]` bounds its size in all of them. Signal `j`'s variance in that span is at most `weights[j, s]` times the
    entries of the shocks' covariance that `pairs` names.
    """

    steps: Floats
    middle: Floats
    radius: Floats
    peak: Floats
    weights: Floats
    pairs: Integers


class Present(NamedTuple):
    """The tube's `error` followed by the sources, the entries of the `shocks`' covariance, and for each signal the
    variance of its true value about its `estimate`, the room `below` and `above` its nominal value, and an `excess`
    of at least 1, by which the shocks are taken to be stronger for it.
    """

    error: Floats
    shocks: Floats
    estimate: Floats
    below: Floats
    above: Floats
    excess: Floats


def new_outlook(loop: Extended, dt: float, groups: list[Integers]) -> Outlook:
    """For shocks that enter at these `groups` of places in the extended state, each independent of the others."""
    count, responses, power = samples(dt), loop.C[None], loop.F
    while len(responses) < count:
        responses, power = np.concatenate([responses, responses @ power]), power @ power
    responses = responses[:count]
    edges = np.unique(np.geomspace(1, count + 1, SPANS).round().astype(int)) - 1
    least, most = np.minimum.reduceat(responses, edges[:-1]), np.maximum.reduceat(responses, edges[:-1])

    pairs = np.hstack([group[np.array(np.triu_indices(len(group)))] for group in groups])
    # A span's last step has felt the shocks of all the steps before it.
    parts = np.split(responses.transpose(1, 0, 2), edges[1:] - 1, axis=1)[:-1]
    gramians = np.cumsum([part.transpose(0, 2, 1) @ part for part in parts], axis=0)
    weights = gramians[..., pairs[0], pairs[1]] * np.where(pairs[0] == pairs[1], 1, 2)
    middle, radius, weights = (t.transpose(1, 0, 2).copy() for t in ((most + least) / 2, (most - least) / 2, weights))
    return Outlook(np.diff(edges).astype(float), middle, radius, abs(responses).max(axis=0), weights, pairs.T.copy())


@in_place(fastmath=True)
def deviation(outlook: Outlook, now: Present, signal: int, span: int) -> float:
    """One signal's deviation at the end of a span. The last span's is the largest."""
    variance = 0.0
    for i in range(len(now.shocks)):
        variance += outlook.weights[signal, span, i] * now.shocks[i]
    return math.sqrt(abs(variance) * now.excess[signal] + now.estimate[signal])


@in_place
def bound(outlook: Outlook, now: Present) -> float:
    """The sum, over the limits and the steps of the next minute, of the chance of being at that limit or past it."""
    total, count, last = 0.0, 0.0, len(outlook.steps) - 1
    for steps in outlook.steps:
        count += steps
    for j in range(len(now.below)):
        largest, room = deviation(outlook, now, j, last), min(now.below[j], now.above[j])
        for i in range(len(now.error)):
            room -= outlook.peak[j, i] * abs(now.error[i])
        if room > _FAR * largest:
            total += 2 * count * tail(room, largest)
            continue
        for span, steps in enumerate(outlook.steps):
            mean, doubt, size = 0.0, 0.0, deviation(outlook, now, j, span)
            for i in range(len(now.error)):
                mean += outlook.middle[j, span, i] * now.error[i]
                doubt += outlook.radius[j, span, i] * abs(now.error[i])
            total += steps * (tail(now.below[j] + mean - doubt, size) + tail(now.above[j] - mean - doubt, size))
    return min(total, 1.0)
