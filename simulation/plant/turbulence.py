"""Dryden turbulence (MIL-F-8785C), whose strength and scales follow the aircraft's height and speed."""

import math

import numpy as np

from intervalq.models import wind
from intervalq.models.actuators import HALF_STEPS
from intervalq.models.arrays import Floats
from intervalq.models.kernels import in_place
from intervalq.models.wind import ALL_GUSTS, DOWN_GUST, SIDE_GUST

_FRAMES_DRAWN = 256  # Random numbers are drawn for so many frames at a time.
_ROOT3 = math.sqrt(3)


def strengths(turbulence: float | str, span: float, height: float) -> tuple[float, float, float, float]:
    """Each gust's deviation, for a level of the standard's. A number is that deviation, with no rolling gust."""
    if not isinstance(turbulence, str):
        return float(turbulence), float(turbulence), float(turbulence), 0.0
    level, vertical = wind.gust_sigmas(wind.LEVELS[turbulence], height)
    return level, level, vertical, vertical * wind.rolling_share(span, wind.scale_lengths(height)[1])


class Turbulence:
    """`gusts` holds them at each half step of the latest frame. A number for a strength keeps the scales of high air.

    Notes
    -----
    Each gust is its deviation times a process of unit variance. Over a distance x, in units of its length, the forward
    and the rolling one have the correlation exp(-x). The other two have (1 - x/2) exp(-x), as a sum of such a process
    and of the same once more lagged.
    """

    def __init__(self, turbulence: float | str, span: float, random: np.random.Generator) -> None:
        self._turbulence, self._span, self._random = turbulence, span, random
        self.gusts, self._white = np.zeros((HALF_STEPS + 1, ALL_GUSTS)), iter(np.zeros(0))
        self._first, more = random.standard_normal((2, ALL_GUSTS))
        self._lagged = (self._first + more) / 2

    def blow(self, height: float, speed: float, dt: float) -> None:
        """Draw the gusts of a frame of `dt`."""
        if (white := next(self._white, None)) is None:
            self._white = iter(self._random.standard_normal((_FRAMES_DRAWN, HALF_STEPS, ALL_GUSTS)))
            white = next(self._white)
        level, vertical = wind.scale_lengths(height if isinstance(self._turbulence, str) else math.inf)
        step = abs(speed) * dt / HALF_STEPS
        steps = step / level, step / level, step / vertical, step / wind.rolling_length(self._span)
        _blow(self._first, self._lagged, white, steps, strengths(self._turbulence, self._span, height), self.gusts)


@in_place
def _blow(
    first: Floats, lagged: Floats, white: Floats, steps: tuple[float, ...], sigmas: tuple[float, ...], gusts: Floats
) -> None:
    for g in range(ALL_GUSTS):
        kept, gusts[0, g] = math.exp(-steps[g]), gusts[-1, g]
        for k in range(len(white)):
            before = first[g]
            first[g] = kept * before + math.sqrt(1 - kept * kept) * white[k, g]
            lagged[g] = kept * lagged[g] + (1 - kept) * (before + first[g]) / 2
            across = (_ROOT3 * first[g] + (1 - _ROOT3) * lagged[g]) / math.sqrt(2)
            gusts[k + 1, g] = sigmas[g] * (across if g in (SIDE_GUST, DOWN_GUST) else first[g])
