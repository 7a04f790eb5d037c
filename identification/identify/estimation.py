"""Find the unknowns and the noise levels that make a log most likely, and how sure they are."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import lsq_linear

from intervalq.identification.identify import noise
from intervalq.identification.identify.flight_model import ALPHA, BETA, P_HAT, Q_HAT, R_HAT
from intervalq.identification.identify.likelihood import Evidence, Parameters, Sensitivity
from intervalq.identification.identify.log_filter import LogFilter, LostTrack
from intervalq.identification.identify.prediction import RATES
from intervalq.identification.identify.stretch import Stretch
from intervalq.identification.identify.survey import Learner, Recording
from intervalq.identification.identify.unknowns import Group
from intervalq.models.arrays import Flags, Floats
from intervalq.models.errors import InputError
from intervalq.models.wind import GUST_LENGTH

MOST_PASSES = 25
ROUGH = 1.5  # The first guess of the gusts, in m/s.
SAMPLE_ROWS, MOST_SAMPLES = 48, 8  # The search starts on samples of so many rows, up to so many for each rate,
SAMPLED_ONE_IN = 3  # and up to this part of the log,
WARM_UP_PASSES = 3  # for this many passes.
SETTLED = 1.0  # The search ends when no derivative would move by this many of its deviations,
SETTLED_COST = 50.0  # and the cost would fall by less than this.
UNSETTLED = 2.0  # A search that gives up further off than this many deviations has not settled.
SHORTFALL_SIGMAS = 3.0  # Innovations are too small when they are so by this many deviations.
FAIR_ROUNDS = 2
SHORTEST_STEP = 0.2  # A step that raises the cost is halved, until it is this share of what it was.
LEVEL_STEPS = (0.01, 30.0)  # A step multiplies a noise level by a factor in this range.
GUST_STEP = 0.06  # A gust's least factor. One that has fallen too far is slow to rise again.
AIRSPEED_BIAS = 0.2  # Assumed: its deviation, in m/s.
LEVEL_DOUBT = 3.0  # The deviation of a level's relative change, where the log says nothing about it.
BLOCK_SECONDS = 2.0  # Errors are taken to be independent from one such block to the next.
ROWS_AT_ONCE = 48  # Their arrays fit in a processor's cache.


@dataclass(frozen=True, eq=False)
class Solution:
    """The unknowns' `changes` with their `covariance`, and the noise `levels` with their relative deviations."""

    changes: Floats
    covariance: Floats
    levels: Floats
    level_sigmas: Floats
    settled: bool


def estimate(recording: Recording, free: Flags) -> Solution:
    """Fit the `free` unknowns and the noise levels. The others keep their start and its doubt."""
    levels = recording.levels.copy()
    # Gusts that are taken for too weak pass for larger derivatives, so the first guess errs on the rough side.
    levels[noise.OF_GUSTS] = ROUGH**2
    recording = replace(recording, changes=recording.unknowns.cautious(recording.changes * free), levels=levels)
    try:
        solution = _after_warm_up(recording, free) or _score(recording, free, MOST_PASSES)
    except LostTrack as lost:
        raise InputError(
            f"{recording.log.source}: at {lost.args[0]:.1f} s the filter has lost the aircraft. Check the aircraft, "
            "the mass and the columns' units, and cut the log to the part in ordinary flight."
        ) from None
    if (timing := noise.least_timing(recording.log, recording.unknowns.airframe)) > solution.levels[noise.TIMING]:
        levels = solution.levels.copy()
        levels[noise.TIMING] = timing
        doubting = _score(replace(recording, changes=solution.changes, levels=levels), free, passes=0)
        solution = replace(solution, covariance=doubting.covariance)
    return replace(solution, covariance=solution.covariance + _speed_doubt(recording, free, solution))


def _speed_doubt(recording: Recording, free: Flags, solution: Solution) -> Floats:
    """The covariance that the fit cannot see: from the airspeed's bias, and from a lasting head or tail gust.

    The bias scales a derivative by a rate once, and any other twice. The gust changes how much a turn of the aircraft
    changes its flow angles, and so scales the derivatives by those.
    """
    u, speed = recording.unknowns, recording.airspeed
    values = (u.start + solution.changes) * (free & u.of(Group.DERIVATIVE))
    by_rate, by_angle = (u.terms[:, :, by].any(axis=(1, 2)) for by in ([P_HAT, Q_HAT, R_HAT], [ALPHA, BETA]))
    biased = values * np.where(by_rate, 1, 2) * AIRSPEED_BIAS / speed
    # A gust's mean over many of its lengths is smaller.
    distance = speed * sum(np.ptp(part.log.time) for part in recording.stretches)
    lasting = solution.levels[noise.OF_GUSTS].mean() / (1 + distance / (2 * GUST_LENGTH))
    gusted = values * by_angle * np.sqrt(lasting) / speed
    return np.outer(biased, biased) + np.outer(gusted, gusted)


def _after_warm_up(recording: Recording, free: Flags) -> Solution | None:
    """The solution, with most of the way found on the liveliest parts of the log, unless they mislead."""
    if samples := _liveliest(recording.stretches):
        with suppress(LostTrack):
            rough = _score(replace(recording, stretches=samples), free, WARM_UP_PASSES)
            # Short samples say little about the zeros, which a quick pass over the whole log finds.
            u = recording.unknowns
            learner = Learner(u, free & u.of(Group.OFFSET, Group.BIAS), u.cautious(rough.changes), rough.levels)
            return _score(
                replace(recording, changes=learner.learn(recording.stretches), levels=rough.levels), free, MOST_PASSES
            )
    return None


def _liveliest(stretches: list[Stretch]) -> list[Stretch]:
    """For each of the three rates, the short samples in which it varies most. A short log has none."""
    starts = [(part, row) for part in stretches for row in range(0, len(part.log.time) - SAMPLE_ROWS, SAMPLE_ROWS)]
    samples = [replace(part, log=part.log.rows(slice(row, row + SAMPLE_ROWS))) for part, row in starts]
    each = min(len(samples) // (SAMPLED_ONE_IN * len(RATES)), MOST_SAMPLES)
    if not each:
        return []
    spreads = [np.ma.masked_invalid(sample.log.readings[:, RATES]).var(axis=0).filled(0) for sample in samples]
    return [samples[i] for i in np.unique(np.argsort(spreads, axis=0)[-each:])]


def _score(recording: Recording, free: Flags, passes: int) -> Solution:
    """Fisher's scoring, from the recording's first guesses, for up to so many further `passes` over it."""
    u, changes, levels = recording.unknowns, recording.changes, recording.levels
    least = noise.least_levels(recording.log)
    precision = np.diag(np.r_[np.full(noise.LEVELS, LEVEL_DOUBT), u.sigma[free]] ** -2.0)

    def cost(evidence: Evidence, changes: Floats, excess: Floats | float = 0.0) -> float:
        return evidence.cost + (np.sum((changes[free] / u.sigma[free]) ** 2) - np.sum(excess * evidence.spreads)) / 2

    watched = u.of(Group.DERIVATIVE, Group.DELAY)[free]
    evidence, share = _evidence(recording, free, changes, levels), 1.0
    for left in range(passes, -1, -1):
        information = evidence.information + precision
        gradient = evidence.gradients.sum(axis=0) + precision @ np.pad(changes[free], (noise.LEVELS, 0))
        step, excess, fall = _fair_step(evidence, information, gradient, least / levels)
        covariance = np.linalg.inv(information)
        move = np.abs(step / np.sqrt(covariance.diagonal()))[noise.LEVELS :][watched].max()
        tried, tried_levels = changes.copy(), levels * _factors(share * step[: noise.LEVELS])
        tried[free] += share * step[noise.LEVELS :]
        if move < SETTLED and fall < SETTLED_COST:
            changes, levels = tried, tried_levels
            break
        if share < SHORTEST_STEP or not left:
            break
        with suppress(LostTrack):
            new = _evidence(recording, free, tried, tried_levels)
            if any(cost(new, tried, left_out) < cost(evidence, changes, left_out) for left_out in (0.0, excess)):
                changes, levels, evidence, share = tried, tried_levels, new, min(2 * share, 1)
                continue
        share /= 2
    whole = np.diag(u.sigma**2)
    whole[np.ix_(free, free)] = _widened(covariance, evidence.gradients)[noise.LEVELS :, noise.LEVELS :]
    return Solution(changes, whole, levels, np.sqrt(covariance.diagonal()[: noise.LEVELS]), bool(move < UNSETTLED))


def _evidence(recording: Recording, free: Flags, changes: Floats, levels: Floats) -> Evidence:
    """One pass over the log. The gradients are summed in blocks."""
    parameters, parts, blocks = Parameters(recording.unknowns.terms_at(changes)[free], with_noise=True), [], []
    for stretch in recording.stretches:
        time = stretch.log.time
        sensitivity = Sensitivity(LogFilter(recording.unknowns, changes, levels, stretch), parameters)
        taken = [sensitivity.take(first, ROWS_AT_ONCE) for first in range(0, len(time), ROWS_AT_ONCE)]
        starts = np.unique((time - time[0]) // BLOCK_SECONDS, return_index=True)[1]
        blocks.append(np.add.reduceat(np.vstack([part.gradients for part in taken]), starts))
        parts += taken
    summed = (field.name for field in fields(Evidence) if field.name != "gradients")
    return Evidence(np.vstack(blocks), **{name: np.sum([getattr(p, name) for p in parts], axis=0) for name in summed})


def _factors(steps: Floats) -> Floats:
    """What the levels are multiplied by. The innovations grow more slowly than a state's noise, so it rises further."""
    factors = 1 + steps
    factors[noise.OF_STATES] += np.maximum(steps[noise.OF_STATES], 0) ** 2 / 4
    return factors


def _fair_step(
    evidence: Evidence, information: Floats, gradient: Floats, least: Floats
) -> tuple[Floats, Floats, float]:
    """The step, the share of each sensor's variance that its innovations will not show, and the fall in the cost.

    Where a noise level is held up at its least, the innovations are smaller than the filter expects. The likelihood
    would then bend the derivatives towards whatever damps that noise, so this pull is taken out of their gradient.
    """
    counts, slopes = np.maximum(evidence.counts, 1), evidence.spread_slopes
    pulls = slopes * (np.arange(len(gradient)) >= noise.LEVELS) / 2
    step, excess = _bounded_step(information, gradient, least), np.zeros(len(counts))
    for _ in range(FAIR_ROUNDS):
        shortfall = 1 - (evidence.squares - slopes @ step) / counts
        excess = np.clip(shortfall, 0, 1) * (shortfall > SHORTFALL_SIGMAS * np.sqrt(2 / counts))
        if not excess[evidence.counts > 0].any():
            break
        step = _bounded_step(information, gradient - excess @ pulls, least)
    return step, excess, float(-step @ (gradient - excess @ pulls + information @ step / 2))


def _bounded_step(information: Floats, gradient: Floats, least: Floats) -> Floats:
    """The step that minimizes the cost's quadratic model, and leaves each level at `least` of itself or more."""
    low, high = np.full(len(gradient), -np.inf), np.full(len(gradient), np.inf)
    low[: noise.LEVELS], high[: noise.LEVELS] = np.maximum(least, LEVEL_STEPS[0]) - 1, LEVEL_STEPS[1] - 1
    low[noise.OF_GUSTS] = np.maximum(low[noise.OF_GUSTS], GUST_STEP - 1)
    scale = np.sqrt(information.diagonal())
    root = np.linalg.cholesky(information / np.outer(scale, scale))
    target = -solve_triangular(root, gradient / scale, lower=True)
    return lsq_linear(root.T, target, (low * scale, high * scale), method="bvls").x / scale


def _widened(covariance: Floats, gradients: Floats) -> Floats:
    """The covariance, with each deviation at least what the scatter between the log's blocks gives.

    Where the model is wrong, its errors last for many rows, and the information overstates what the log shows.
    """
    pulls = (gradients - gradients.mean(axis=0)) @ covariance
    widening = np.sqrt(np.maximum((pulls**2).sum(axis=0) / covariance.diagonal(), 1))
    return covariance * np.outer(widening, widening)
