"""Whether the risks that were claimed in a campaign were true."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from intervalq.simulation.campaign.score import Score
from intervalq.simulation.claims import LEVELS

SIGNIFICANCE = 0.025  # A claim fails if chance would explain the excess less often than this.


@dataclass(frozen=True)
class Tail:
    """The share of so many `steps` in which a signal was more than `level` claimed deviations from its centre.

    `error` is half the `observed` share's 95 % interval. It is taken between runs, since such steps come in bursts.
    """

    signal: str
    level: int
    steps: int
    claimed: float
    observed: float
    error: float
    holds: bool


@dataclass(frozen=True)
class Calibration:
    """Of the `minutes` that began at a certified step, a limit was `touched` in so many, for this `summed_risk`.

    It `holds` if chance explains that count, and every one of the `tails` holds.
    """

    certified_hours: float
    tails: tuple[Tail, ...]
    minutes: int
    touched: int
    summed_risk: float
    holds: bool


def calibration(scores: Sequence[Score]) -> Calibration:
    names = dict.fromkeys(name for score in scores for name in score.tails)
    tails = tuple(tail for name in names for tail in _tails(name, [s.tails[name] for s in scores if name in s.tails]))
    touched, risk = sum(s.wrongly_certified for s in scores), math.fsum(s.summed_risk for s in scores)
    explained = not touched or special.gammainc(touched, risk) >= SIGNIFICANCE  # Poisson's chance of so many.
    hours, minutes = sum(s.certified_seconds for s in scores) / 3600, sum(s.minutes for s in scores)
    return Calibration(hours, tails, minutes, touched, risk, bool(explained) and all(tail.holds for tail in tails))


def _tails(signal: str, counts: list[tuple[int, ...]]) -> list[Tail]:
    steps, *beyond = np.transpose(counts)
    tails, freedoms = [], max(len(steps) - 1, 1)
    for level, count in zip(LEVELS, beyond, strict=True):
        claimed, observed = math.erfc(level / math.sqrt(2)), float(count.sum() / steps.sum())
        deviation = np.linalg.norm(count - observed * steps) / steps.sum() * math.sqrt(len(steps) / freedoms)
        error = float(special.stdtrit(freedoms, 1 - SIGNIFICANCE) * deviation)
        # One run shows nothing of how runs differ, so it cannot fail.
        holds = len(steps) == 1 or observed - error <= claimed
        tails.append(Tail(signal, level, int(steps.sum()), claimed, observed, error, holds))
    return tails
