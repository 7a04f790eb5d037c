"""A first look at a log, with the derivatives held: each surface's sign and strength, and the sensors' zeros."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from intervalq.identification.identify.flight_model import gust_lengths
from intervalq.identification.identify.likelihood import Parameters, Sensitivity
from intervalq.identification.identify.log_filter import LogFilter, LostTrack
from intervalq.identification.identify.noise import first_levels
from intervalq.identification.identify.stretch import Stretch, stretch
from intervalq.identification.identify.unknowns import Group, Unknowns
from intervalq.identification.logs import Log
from intervalq.identification.logs.names import STEERED_RATES
from intervalq.identification.logs.record import usual_interval
from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Flags, Floats
from intervalq.models.atmosphere import atmosphere
from intervalq.models.design.bank import Trim
from intervalq.models.errors import InputError
from intervalq.models.linearize import linearize
from intervalq.models.trim import NoTrim, trim

BOLD = 0.04  # The effect of a surface that is commanded, or moves by this share of its travel,
FAINT = 0.1  # and that has this share of the aircraft file's effect,
CLEAR = 5.0  # is clear once it is this many deviations from none. Any other needs
CLEAR_ANYWAY = 15.0  # this many: a free surface floats with the flow, which looks like a weak effect of either sign.
SIGN_ODDS = 2.0  # The log-likelihood ratio at which a surface's record is taken to have the opposite sign,
GYRO_ODDS = 30.0  # and at which its axis's gyro is, instead.
UNIT_ODDS = (1.0, 3.0)  # The same for doubting, and for refusing, radians that look like shares of the travel.
SHOWN = 3.0  # A surface's effect counts in that if it is this many deviations from none.
EFFECT_SPREAD = 0.5  # Assumed: the deviation of the logarithm of a surface's true effect over the aircraft file's.
STRONGEST = 6.0  # No surface has this many times the aircraft file's effect.
LOOK_SECONDS = 0.3  # The unknowns are first brought up to date after this long,
LOOK_ROWS = 16  # then after up to this many rows,
LATER_ROWS = 64  # and after this many once every surface is clear.
MORE_ROWS = 300  # The survey ends this many rows after that.
LONGEST_STEP = 0.25  # Of the filter, in seconds,
STEP_TIME_CONSTANTS = 1.5  # and in time constants of the fastest mode.
ALTITUDES = (-2000.0, 20000.0)


@dataclass(frozen=True, eq=False)
class Recording:
    """A `log` and its unbroken `stretches`, with every surface in the aircraft's own signs.

    `idle` is the trim at its mean `airspeed` and `altitude`. `signs` turned each surface's record into the aircraft's
    convention, `bold` says which were moved on purpose, and `felt` whose effect was clear.
    `changes` and `levels` are first guesses of the
    unknowns and of the noise.
    """

    unknowns: Unknowns
    log: Log
    stretches: list[Stretch]
    airspeed: float
    altitude: float
    idle: Floats
    signs: Floats
    bold: Flags
    felt: Flags
    changes: Floats
    levels: Floats

    def remarks(self) -> Iterator[str]:
        """What a user should know about how the log was taken."""
        airframe = self.unknowns.airframe
        yield from self.log.remarks(airframe)
        for i in self.log.unsigned:
            if self.signs[i] < 0:
                yield (
                    f"The {airframe.effector_names[i]} acts against the aircraft's sign from the first, which is taken "
                    "for the recorder's convention. If it was really reversed, give it sign = 1 in a column map."
                )
            elif not self.felt[i]:
                yield f"The {airframe.effector_names[i]} moves too little to be sure of its sign."


class Learner:
    """Learns the `free` unknowns as it goes through a log, by recursive least squares on the filter's innovations.

    It has taken in `rows` rows, and stops at `last_row`. While it is `watching`, it looks often.
    """

    def __init__(self, unknowns: Unknowns, free: Flags, changes: Floats, levels: Floats) -> None:
        self.unknowns, self.free, self.changes, self.levels = unknowns, free, changes.copy(), levels
        self.parameters, self.cost = Parameters(unknowns.terms[free], with_noise=False), 0.0
        self.information = np.diag(unknowns.sigma[free] ** -2.0)
        self.watching, self.rows, self.last_row = True, 0, sys.maxsize

    def learn(self, stretches: list[Stretch]) -> Floats:
        """The changes of the unknowns after these stretches."""
        for _ in self.looks(stretches):
            self.watching = False
        return self.changes

    def looks(self, stretches: list[Stretch]) -> Iterator[Floats]:
        """Go through the stretches, and yield the unknowns' deviations at each look. It ends early if it is lost."""
        u, sigma = self.unknowns, self.unknowns.sigma.copy()
        for part in stretches:
            # While the unknowns are far off, large innovations are what there is to learn from.
            sensitivity = Sensitivity(LogFilter(u, self.changes, self.levels, part, math.inf), self.parameters)
            first, few = 0, math.ceil(LOOK_SECONDS / usual_interval(part.log.time))
            while first < len(part.log.time) and self.rows < self.last_row:
                count = min(max(few, first), LOOK_ROWS if self.watching else LATER_ROWS, self.last_row - self.rows)
                try:
                    evidence = sensitivity.take(first, count)
                except LostTrack:
                    self.cost = math.inf
                    return
                self.information += evidence.information
                self.rows += len(evidence.gradients)
                covariance, gradient = np.linalg.inv(self.information), evidence.gradients.sum(axis=0)
                step, first = -covariance @ gradient, first + count
                sensitivity.shift(step, np.tensordot(step, u.terms[self.free], 1))
                self.changes[self.free] += step
                self.cost += evidence.cost + gradient @ step / 2
                sigma[self.free] = np.sqrt(covariance.diagonal())
                yield sigma


@dataclass(frozen=True, eq=False)
class _Verdict:
    """Each surface's `effect` as a share of the aircraft file's, with its deviation, when it first became clear."""

    effects: Floats
    deviations: Floats
    bold: Flags
    clear: Flags
    learner: Learner

    @property
    def reversed(self) -> Flags:
        return 2 * self.effects / self.deviations**2 < -SIGN_ODDS


def at_density(log: Log, airframe: Airframe, density: float | None) -> Log:
    """The log with its altitude moved to where the standard atmosphere has this mean density."""
    heights = log.reading("altitude")
    # One that was late still gives the density.
    given = log.origins["altitude"].values if "altitude" in log.origins else np.array([airframe.altitude])
    mean = wanted = float(np.nanmean(given if "altitude" in log.absent else heights))
    if density is not None:
        most, least = (atmosphere(altitude)[0] for altitude in ALTITUDES)
        if not least <= density <= most:
            raise InputError(f"The density is {density:g}. Give it in kg/m3, from {least:.2f} to {most:.2f}.")
        wanted = brentq(lambda altitude: atmosphere(altitude)[0] - density, *ALTITUDES)
    return replace(log.with_reading("altitude", heights + wanted - mean), usual_altitude=wanted)


def survey(log: Log, airframe: Airframe, steady: Trim | None = None) -> Recording:
    """A first pass, which knows nothing of the size or the sign of any surface's effect.

    The effectors that the log lacks are as in the `steady` flight, by default the level one at the log's speed.
    """
    airspeed = float(np.nanmean(log.reading("airspeed")))
    altitude = float(log.states(airframe, log.time)[:, af.ALTITUDE].mean())
    try:
        steady = steady or trim(airframe, altitude, airspeed)
    except NoTrim as error:
        raise InputError(
            f"{log.source}: the aircraft has no steady flight at this log's {airspeed:.0f} m/s and {altitude:.0f} m: "
            f"{error}. Check the mass, the density, and the units of the airspeed and the altitude."
        ) from None
    u, count, idle = Unknowns(airframe), airframe.surface_count, np.array(steady.commands)
    rates = [*np.abs(np.linalg.eigvals(linearize(airframe, steady).A)), *airspeed / gust_lengths(airframe)]
    longest = min(LONGEST_STEP, STEP_TIME_CONSTANTS / max(rates))
    log = _with_scaled_thrust(log, airframe, idle)

    def stretches(log: Log) -> list[Stretch]:
        return [stretch(piece, airframe, idle, longest) for piece in log.pieces(count)]

    parts = stretches(log)
    # Measured from their medians, the surfaces' zeros are not mixed up with their gains.
    medians = np.median(np.vstack([part.positions for part in parts]), axis=0) * (np.arange(len(idle)) < count)
    verdict = _judge(u, log, parts, medians)
    # A reversed gyro makes its surface look reversed. The rest of the motion tells the two apart.
    for i in np.flatnonzero(verdict.reversed & (verdict.bold | verdict.clear)):
        if gyro := STEERED_RATES.get(airframe.effectors[i].role):
            turned = log.with_reading(gyro, -log.reading(gyro))
            other = _judge(u, log, stretches(turned), medians, verdict.learner.rows)
            if other.learner.cost < verdict.learner.cost - GYRO_ODDS and not other.reversed[i]:
                log, verdict = log.with_reversed(gyro, "the aircraft's motion"), other
    notes = (*log.notes, *_check_units(log, airframe, verdict))

    signs = np.ones(len(idle))
    signs[[i for i in log.unsigned if verdict.reversed[i]]] = -1
    log = replace(log, effectors=log.effectors * signs, notes=notes)
    changes = _first_changes(u, verdict, signs * medians)
    return Recording(
        u,
        log,
        stretches(log),
        airspeed,
        altitude,
        idle,
        signs[:count],
        verdict.bold,
        verdict.clear,
        changes,
        first_levels(log),
    )


def _with_scaled_thrust(log: Log, airframe: Airframe, idle: Floats) -> Log:
    """The log with N1 or fuel flow turned into a share of full thrust, whose mean is that of level flight."""
    engines, effectors = slice(airframe.surface_count, None), log.effectors.copy()
    if log.thrust_known or any(log.commanded[engines]) or not np.nanmax(effectors[:, engines], initial=0) > 0:
        return log
    effectors[:, engines] *= idle[engines].mean() / np.nanmean(effectors[:, engines])
    return replace(log, effectors=effectors)


def _judge(u: Unknowns, log: Log, parts: list[Stretch], medians: Floats, rows: int = sys.maxsize) -> _Verdict:
    """The earliest clear evidence gives the recorder's convention, so that a reversal in flight is still a failure.

    It takes in so many `rows`, or by default goes on a little after the last surface has become clear.
    """
    a, gains = u.airframe, u.of(Group.GAIN)
    centred = [replace(part, positions=part.positions - medians) for part in parts]
    moved = np.max([np.abs(part.positions).max(axis=0) for part in centred], axis=0)
    bold = ((moved > BOLD * np.ptp(a.travel, axis=0)) | np.array(log.commanded) & (moved > 0))[: a.surface_count]
    free = ~u.of(Group.DERIVATIVE, Group.DELAY) & (u.sigma > 0)
    learner = Learner(u, free, np.where(gains, -1.0, 0.0), first_levels(log))
    learner.last_row = rows
    effects, deviations, clear = np.zeros(len(bold)), np.ones(len(bold)), np.zeros(len(bold), dtype=bool)
    for sigma in learner.looks(centred):
        effects[~clear], deviations[~clear] = 1 + learner.changes[gains][~clear], sigma[gains][~clear]
        clear |= np.abs(effects) > np.where(bold & (np.abs(effects) > FAINT), CLEAR, CLEAR_ANYWAY) * deviations
        learner.watching = not (clear | (moved[: len(clear)] == 0)).all()
        if not learner.watching and learner.last_row == sys.maxsize:
            learner.last_row = learner.rows + MORE_ROWS
    return _Verdict(effects, deviations, bold, clear, learner)


def _check_units(log: Log, airframe: Airframe, verdict: _Verdict) -> Iterator[str]:
    """Refuse surfaces whose effects say that they are not in the unit that they claim, or yield a note if in doubt."""
    names, shown = airframe.effector_names, verdict.bold & (np.abs(verdict.effects) > SHOWN * verdict.deviations)
    felt = [i for i in np.flatnonzero(shown | verdict.clear) if not log.origins[names[i]].stated_scale]
    origins, effects = [log.origins[names[i]] for i in felt], np.abs(verdict.effects[felt])
    advice = "If the unit is right, say so with scale = 1 in a column map."
    for origin, effect in zip(origins, effects, strict=True):
        if effect > STRONGEST:
            raise InputError(
                f"{origin.source}: {origin.label} has {effect:.0f} times the effect that the aircraft's file gives it. "
                f"Check whether it is in radians or in shares of the travel. {advice}"
            )
    as_shares = effects / (np.ptp(airframe.travel, axis=0)[felt] / 2)
    odds = (np.log(effects) ** 2 - np.log(as_shares) ** 2) / (2 * EFFECT_SPREAD**2)
    if not felt or any(origin.unit != "rad" for origin in origins) or odds.min() < 0 or odds.sum() < UNIT_ODDS[0]:
        return
    finding = (
        f"{', '.join(origin.label for origin in origins)}: the effect is at most {effects.max():.0%} of what the "
        "aircraft's file says, as if the numbers ran from -1 to 1 over the travel. If so, write _norm for _rad."
    )
    # One weak surface may well be a damaged one.
    if len(felt) > 1 and odds.sum() > UNIT_ODDS[1]:
        raise InputError(f"{log.source}: {finding} {advice}")
    yield finding


def _first_changes(u: Unknowns, verdict: _Verdict, medians: Floats) -> Floats:
    """What the survey learnt, for surfaces that have the aircraft file's effect and are not measured from `medians`."""
    a = u.airframe
    changes = verdict.learner.changes * ~u.of(Group.GAIN) * math.isfinite(verdict.learner.cost)
    changes[u.of(Group.OFFSET)] -= a.derivatives(a.alpha)[:, af.BY_SURFACE :] @ medians[: a.surface_count]
    return changes
