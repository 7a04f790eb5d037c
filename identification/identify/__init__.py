"""An aircraft's derivatives and modes from a recorded flight."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from intervalq.identification.identify import noise
from intervalq.identification.identify.estimation import Solution, estimate
from intervalq.identification.identify.prediction import RATES, predicted_rates
from intervalq.identification.identify.survey import CLEAR, Recording, at_density, survey
from intervalq.identification.identify.unknowns import AXES, Group, Unknowns
from intervalq.identification.logs import ColumnMap, LogFiles, read_log
from intervalq.models.aircraft import Spec, read_aircraft
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Trim
from intervalq.models.errors import InputError, suggest
from intervalq.models.linearize import linearize, modes
from intervalq.models.trim import trim

MASS_RANGE = (0.5, 1.6)  # As shares of the aircraft file's mass. A mass in pounds is outside it.
POOR_FIT = 0.7  # A prediction error, as a share of the motion, that earns a note.
STRANGE = 2.5  # So does a derivative that has moved by this many of its first deviations.
CALM = 0.3  # Gusts earn one when their deviation is over this many m/s,
GUST_SIGMAS = 2.0  # even after this many of its own deviations are taken off.
_SHOWN = (Group.DERIVATIVE, Group.DELAY, Group.SQUARE, Group.INSTALLATION)


@dataclass(frozen=True)
class Estimate:
    """A parameter's `value` and standard deviation, and the `start` that the aircraft file gave it."""

    value: float
    sigma: float
    start: float


@dataclass(frozen=True)
class Fit:
    """RMS errors in deg/s of the rates "p", "q" and "r", and of "all" three, as predicted from the surfaces alone.

    `motion` is the rates' own RMS about their means, which is the error of no model at all.
    """

    identified: dict[str, float]
    start: dict[str, float]
    motion: dict[str, float]


@dataclass(frozen=True, eq=False)
class Identification:
    """What a log says about an aircraft. The modes are eigenvalues in 1/s, in level flight at its mean `airspeed`.

    `airframe` has the identified derivatives. The derivatives of an axis that is not among the `excited` ones keep
    their starting values. `notes` says what was assumed about the log.
    """

    airframe: Airframe
    configuration: str
    airspeed: float
    parameters: dict[str, Estimate]
    modes: dict[str, complex]
    mode_sigmas: dict[str, complex]
    start_modes: dict[str, complex]
    excited: tuple[str, ...]
    fit: Fit
    notes: tuple[str, ...]
    _start: Airframe

    def predict(
        self,
        log: LogFiles,
        *,
        mass: float | None = None,
        density: float | None = None,
        columns: ColumnMap = None,
    ) -> Fit:
        """How well these derivatives predict another log. The mass is by default that of the fitted one."""
        airframe = weighing(self._start, mass)
        record = read_log(log, airframe, columns)
        record.nearest({self.configuration: (airframe.airspeed, airframe.altitude)})
        recording = survey(at_density(record, airframe, density), airframe)
        changes = (self.parameters.get(name, Estimate(0, 0, 0)) for name in recording.unknowns.names)
        return _fit(recording, np.array([change.value - change.start for change in changes]))

    def summary(self) -> dict[str, Any]:
        """What `intervalq identify --json` prints."""
        shown = ("configuration", "parameters", "modes", "mode_sigmas", "start_modes", "excited", "fit", "notes")
        return {"aircraft": self.airframe.name, "airspeed_mps": self.airspeed} | {k: getattr(self, k) for k in shown}


def identify(
    log: LogFiles,
    aircraft: Spec | Airframe,
    *,
    mass: float | None = None,
    density: float | None = None,
    configuration: str | None = None,
    columns: ColumnMap = None,
) -> Identification:
    """Find the derivatives that make a log most likely, starting from an aircraft's own.

    Parameters
    ----------
    log
        A CSV file, several of them or their folder, a PX4 ULog or an ArduPilot log.
    aircraft, configuration
        A built-in name, an aircraft file or an airframe; and its configuration, by default the first that is nearest
        to the log's speed and height.
    mass, density
        In kg and kg/m3, during the log. By default, the aircraft's mass and the standard density at the log's altitude.
    columns
        A column map, for a log with other names.
    """
    airframes = {aircraft.name: aircraft} if isinstance(aircraft, Airframe) else read_aircraft(aircraft)
    if configuration is not None:
        if configuration not in airframes:
            hint = suggest(configuration, list(airframes))
            raise InputError(f'The aircraft has no configuration "{configuration}". {hint}')
        airframes = {configuration: airframes[configuration]}
    record = read_log(log, next(iter(airframes.values())), columns)
    configuration = record.nearest({name: (a.airspeed, a.altitude) for name, a in airframes.items()})
    airframe = weighing(airframes[configuration], mass)
    recording = survey(at_density(record, airframe, density), airframe)
    u, (solution, excited) = recording.unknowns, _solve(recording)
    # Lift and drag keep their offsets, which set the angle of attack. The moments' are only the surfaces' zeros.
    changes = solution.changes * (u.of(*_SHOWN) | np.isin(u.names, ["CD", "CL"]))
    identified = u.airframe_with(changes)
    steady = _level(identified, recording)
    found, fit = modes(linearize(identified, steady).A), _fit(recording, changes)
    notes = list(recording.remarks())
    notes += [
        f"The surfaces hardly moved the {a} axis: it keeps its starting values." for a in AXES if a not in excited
    ]
    if density is None and "altitude" not in record.origins:
        notes.append(f"Without an altitude or a density, the air is taken as that at {airframe.altitude:.0f} m.")
    if excited and not fit.identified["all"] < POOR_FIT * fit.motion["all"]:
        notes.append("The model explains little of this log. Look for turbulence, a failure part-way, or wrong units.")
    sigmas = np.sqrt(solution.covariance.diagonal())
    return Identification(
        airframe=identified,
        configuration=configuration,
        airspeed=recording.airspeed,
        parameters={
            u.names[i]: Estimate(float(u.start[i] + changes[i]), float(sigmas[i]), float(u.start[i]))
            for i in np.flatnonzero(u.of(*_SHOWN))
        },
        modes=found,
        mode_sigmas=_mode_sigmas(u, changes, solution.covariance, steady, found),
        start_modes=modes(linearize(airframe, _level(airframe, recording)).A),
        excited=tuple(excited),
        fit=fit,
        notes=(*notes, *_doubts(u, solution)),
        _start=airframe,
    )


def _solve(recording: Recording) -> tuple[Solution, list[str]]:
    """The solution, and the axes that the surfaces clearly moved. Any other keeps its starting derivatives."""
    u = recording.unknowns
    tried = np.isin(u.axis, ["", *u.axes_of(recording.felt | recording.bold)])
    solution = estimate(recording, tried & ~u.of(Group.GAIN) & (u.sigma > 0))
    clear = np.abs(u.start + solution.changes) > CLEAR * np.sqrt(solution.covariance.diagonal())
    excited = u.axes_of(recording.felt | recording.bold & np.isin(np.arange(len(recording.bold)), u.surface[clear]))
    kept = np.isin(u.axis, ["", *excited])
    covariance = np.where(np.outer(kept, kept), solution.covariance, np.diag(u.sigma**2))
    return replace(solution, changes=solution.changes * kept, covariance=covariance), excited


def _doubts(u: Unknowns, solution: Solution) -> Iterator[str]:
    variances, sigmas = solution.levels[noise.OF_GUSTS], solution.level_sigmas[noise.OF_GUSTS]
    if len(sure := variances[variances * (1 - GUST_SIGMAS * sigmas) > CALM**2]):
        yield f"The air had gusts of about {np.sqrt(sure.mean()):.1f} m/s, which the deviations allow for."
    if len(strange := np.flatnonzero(u.of(Group.DERIVATIVE) & (np.abs(solution.changes) > STRANGE * u.sigma))):
        names = ", ".join(u.names[i] for i in strange)
        yield f"Far from the start: {names}. Look for a failure, or a wrong sign or unit."
    if not solution.settled:
        yield "The fit did not settle, so the deviations may be too small. Cut the log to the manoeuvres."


def weighing(airframe: Airframe, mass: float | None) -> Airframe:
    """The airframe at the mass that a user gave for a log."""
    least, most = (share * airframe.mass for share in MASS_RANGE)
    if mass is not None and not least <= mass <= most:
        raise InputError(f"The mass is {mass:g}. Give it in kg, from {least:.0f} to {most:.0f} for this aircraft.")
    return airframe.with_mass(mass) if mass else airframe


def _level(airframe: Airframe, recording: Recording) -> Trim:
    try:
        return trim(airframe, recording.altitude, recording.airspeed)
    except InputError as error:
        raise InputError(
            f"{recording.log.source}: the identified aircraft has no steady flight: {error}. "
            "Check the mass and the density, and cut the log to a part in which the aircraft does not change."
        ) from None


def _mode_sigmas(
    unknowns: Unknowns, changes: Floats, covariance: Floats, steady: Trim, found: dict[str, complex]
) -> dict[str, complex]:
    """The deviations of each mode's real and imaginary parts, to first order."""
    step, wanted, slopes = 1e-5, np.array(list(found.values())), []
    derivatives = unknowns.of(Group.DERIVATIVE)
    for moved in changes + step * np.eye(len(changes))[derivatives]:
        slopes.append(_nearest_roots(linearize(unknowns.airframe_with(moved), steady).A, wanted))
    slope = (np.array(slopes) - _nearest_roots(linearize(unknowns.airframe_with(changes), steady).A, wanted)) / step
    covariance = covariance[np.ix_(derivatives, derivatives)]
    real, imaginary = (np.sqrt(np.einsum("im,ij,jm->m", part, covariance, part)) for part in (slope.real, slope.imag))
    return dict(zip(found, (real + 1j * imaginary).tolist(), strict=True))


def _nearest_roots(A: Floats, wanted: np.ndarray) -> np.ndarray:
    roots = np.linalg.eigvals(A).astype(complex)
    return roots[np.abs(roots[:, None] - wanted).argmin(axis=0)]


def _fit(recording: Recording, changes: Floats) -> Fit:
    u, measured = recording.unknowns, np.vstack([part.log.readings[:, RATES] for part in recording.stretches])
    growth = np.linalg.eigvals(linearize(u.airframe, _level(u.airframe, recording)).A).real.max()

    def rms(predicted: Floats) -> dict[str, float]:
        squares = np.nanmean(np.degrees(predicted - measured) ** 2, axis=0)
        return dict(zip(("p", "q", "r", "all"), np.sqrt([*squares, squares.mean()]).tolist(), strict=True))

    identified, start = (
        rms(np.vstack([predicted_rates(u, model, part, growth) for part in recording.stretches]))
        for model in (changes, 0 * changes)
    )
    return Fit(identified, start, rms(np.nanmean(measured, axis=0)))
