"""An aircraft's derivatives and modes from a recorded flight."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from intervalq.identification.identify.estimation import CALM, Recording, at_density, estimate, survey
from intervalq.identification.identify.log_filter import OFFSET, UNKNOWN
from intervalq.identification.identify.prediction import RATES, predicted_rates
from intervalq.identification.identify.unknowns import Unknowns
from intervalq.identification.logs import ColumnMap, read_log
from intervalq.models import airframe as af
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
        log: str | os.PathLike[str],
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
    log: str | os.PathLike[str],
    aircraft: Spec | Airframe,
    *,
    mass: float | None = None,
    density: float | None = None,
    configuration: str | None = None,
    columns: ColumnMap = None,
) -> Identification:
    """Run the extended Kalman filter over a CSV log, starting from an aircraft's own derivatives.

    Parameters
    ----------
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
    u, axes = recording.unknowns, {"longitudinal": recording.excited(False), "lateral": recording.excited(True)}
    free = np.ones(len(u.names))
    free[u.derivatives] = np.where(u.lateral, axes["lateral"], axes["longitudinal"])
    constants, covariance, gusts = estimate(recording, free)
    changes, covariance = constants[UNKNOWN], covariance[UNKNOWN, UNKNOWN]
    covariance += np.diag(u.sigma**2 * (covariance.diagonal() == 0))  # What was held is as unsure as before.

    # Lift and drag keep their offsets, which set the angle of attack. The moments' are only the surfaces' zeros.
    table = airframe.table.copy()
    table[:, [af.DRAG, af.LIFT], af.BY_ONE] += constants[OFFSET][[af.DRAG, af.LIFT]]
    shifted = Unknowns(replace(airframe, table=table))
    steady = _level(shifted.airframe_with(changes), recording)
    found, fit = modes(linearize(shifted.airframe_with(changes), steady).A), _fit(recording, changes)
    notes = [*record.remarks(airframe, recording.signs, recording.felt)]
    notes += [f"The surfaces hardly moved the {a} axis: it keeps its starting values." for a in axes if not axes[a]]
    if density is None and "altitude" in record.absent:
        notes.append(f"Without an altitude or a density, the air is taken as that at {airframe.altitude:.0f} m.")
    if any(axes.values()) and not fit.identified["all"] < POOR_FIT * fit.motion["all"]:
        notes.append("The model explains little of this log. Look for turbulence, a failure part-way, or wrong units.")
    if gusts > CALM:
        notes.append(f"In gusts of {gusts:.1f} m/s, derivatives by alpha and beta may be several sigma off.")
    if strange := [u.names[i] for i in range(u.derivatives.stop) if abs(changes[i]) > STRANGE * u.sigma[i]]:
        notes.append(f"Far from the start: {', '.join(strange)}. Look for a failure, or a wrong sign or unit.")
    sigmas = np.sqrt(covariance.diagonal())
    return Identification(
        airframe=shifted.airframe_with(changes),
        configuration=configuration,
        airspeed=recording.airspeed,
        parameters={
            name: Estimate(float(u.start[i] + changes[i]), float(sigmas[i]), float(u.start[i]))
            for i, name in enumerate(u.names)
            if u.sigma[i]
        },
        modes=found,
        mode_sigmas=_mode_sigmas(shifted, changes, covariance, steady, found),
        start_modes=modes(linearize(airframe, _level(airframe, recording)).A),
        excited=tuple(axis for axis in axes if axes[axis]),
        fit=fit,
        notes=tuple(notes),
        _start=airframe,
    )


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
            f"{recording.pieces[0].source}: the identified aircraft has no steady flight: {error}. "
            "Check the mass and the density, and cut the log to a part in which the aircraft does not change."
        ) from None


def _mode_sigmas(
    unknowns: Unknowns, changes: Floats, covariance: Floats, steady: Trim, found: dict[str, complex]
) -> dict[str, complex]:
    """The deviations of each mode's real and imaginary parts, to first order."""
    step, wanted, slopes = 1e-5, np.array(list(found.values())), []
    for moved in changes + step * np.eye(len(changes))[unknowns.derivatives]:
        slopes.append(_nearest_roots(linearize(unknowns.airframe_with(moved), steady).A, wanted))
    slope = (np.array(slopes) - _nearest_roots(linearize(unknowns.airframe_with(changes), steady).A, wanted)) / step
    covariance = covariance[unknowns.derivatives, unknowns.derivatives]
    real, imaginary = (np.sqrt(np.einsum("im,ij,jm->m", part, covariance, part)) for part in (slope.real, slope.imag))
    return dict(zip(found, (real + 1j * imaginary).tolist(), strict=True))


def _nearest_roots(A: Floats, wanted: np.ndarray) -> np.ndarray:
    roots = np.linalg.eigvals(A).astype(complex)
    return roots[np.abs(roots[:, None] - wanted).argmin(axis=0)]


def _fit(recording: Recording, changes: Floats) -> Fit:
    u, measured = recording.unknowns, np.vstack([piece.readings[:, RATES] for piece in recording.pieces])
    growth = np.linalg.eigvals(linearize(u.airframe, _level(u.airframe, recording)).A).real.max()

    def rms(predicted: Floats) -> dict[str, float]:
        squares = np.nanmean(np.degrees(predicted - measured) ** 2, axis=0)
        return dict(zip(("p", "q", "r", "all"), np.sqrt([*squares, squares.mean()]).tolist(), strict=True))

    identified, start = (
        rms(np.vstack([predicted_rates(u, model, piece, recording.idle, growth) for piece in recording.pieces]))
        for model in (changes, 0 * changes)
    )
    return Fit(identified, start, rms(np.nanmean(measured, axis=0)))
