"""What `identify` solves for: an aircraft's derivatives, named as in its file, and how its sensors are installed."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from intervalq.identification.identify import flight_model as fm
from intervalq.models import airframe as af
from intervalq.models.aircraft.derivative_table import to_body_axes
from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Flags, Floats
from intervalq.models.derivatives import BY_ALPHA, COEFFICIENTS, all_derivatives, place
from intervalq.models.failures import SENSORS

# Before the log is seen, a derivative's standard deviation is this share of its value, plus its floor. The floors,
# and the deviations of the other unknowns, are assumed.
DOUBT = 0.4
_FLOORS = {
    **{"CLa": 0.3, "CDa": 0.2, "Cma": 0.2, "CLq": 2.0, "Cmq": 2.0, "CLu": 0.2, "CDu": 0.02, "Cmu": 0.05},
    **{"CYb": 0.05, "Clb": 0.02, "Cnb": 0.02, "CYp": 0.1, "Clp": 0.05, "Cnp": 0.04, "CYr": 0.3, "Clr": 0.05},
    **{"Cnr": 0.04, "CYa": 0.05, "Cla": 0.03, "Cna": 0.01},
}
_LATERAL_CONTROLS = {"CY": 0.05, "Cl": 0.01, "Cn": 0.01}
_PITCH_CONTROLS = {"CL": 0.05, "Cm": 0.05}
_OFFSETS = {"CD": 0.03, "CY": 0.02, "CL": 0.15, "Cl": 0.01, "Cm": 0.05, "Cn": 0.01}
_BIASES = {
    **{name: math.radians(degrees) for name, degrees in {"alpha": 2, "beta": 1, "pitch": 0.5, "bank": 0.5}.items()},
    **dict.fromkeys(("p", "q", "r"), math.radians(0.1)),
    **dict.fromkeys(("ax", "ay", "az", "climb_rate"), 0.2),
}
FAR_FETCHED = 1.5  # In deviations.
_DELAY = 0.05
_VANE_ERROR = 0.3
# Sideslip to either side adds these, times its square. A Dutch roll shows them in the pitch axis.
_SQUARES = {"CDb2": 1.0, "CLb2": 2.0, "Cmb2": 1.0}
# No aircraft is as linear as its derivatives, so each is taken to wander: its mean over a second has this share of
# its first deviation, times a level that is fitted to the log.
WANDER = 0.1
CRUDE_WANDER = 0.3  # The same for the sideslip's square and the installation.
DELAY_WANDER = WANDER * _DELAY

AXES = ("longitudinal", "lateral")
_LATERAL_ROWS = (af.SIDE, af.ROLLING, af.YAWING)
_REGRESSORS = {af.BY_BETA: fm.BETA, af.BY_P: fm.P_HAT, af.BY_Q: fm.Q_HAT, af.BY_R: fm.R_HAT, af.BY_MACH: fm.MACH}


class Group(Enum):
    """A `GAIN` is the relative change of a surface's whole effect, and serves only to find its sign and its scale.

    A `DELAY` is the seconds by which a surface acts after its record.
    """

    DERIVATIVE = auto()
    DELAY = auto()
    SQUARE = auto()
    INSTALLATION = auto()
    GAIN = auto()
    OFFSET = auto()
    BIAS = auto()


@dataclass(frozen=True, eq=False)
class LogUnknown:
    """A unit change of it adds `terms[target, regressor]` to the model. `sigma` is its deviation before the log.

    A derivative has an `axis`, and a control's has the index of its `surface`.
    """

    name: str
    group: Group
    sigma: float
    terms: Floats
    start: float = 0.0
    axis: str = ""
    surface: int = -1


class Unknowns:
    """The unknowns as one vector of changes from their `start`, with each of `LogUnknown`'s fields as an array."""

    def __init__(self, airframe: Airframe) -> None:
        self.airframe, self._count = airframe, airframe.surface_count
        entries = [*self._derivatives(), *self._surfaces(), *self._squares(), *self._installation(), *self._zeros()]
        self.names, self._groups = [entry.name for entry in entries], [entry.group for entry in entries]
        self.sigma, self.terms, self.start, self.axis, self.surface = (
            np.array([getattr(entry, field) for entry in entries])
            for field in ("sigma", "terms", "start", "axis", "surface")
        )
        shares = WANDER * self.of(Group.DERIVATIVE, Group.DELAY) + CRUDE_WANDER * self.of(
            Group.SQUARE, Group.INSTALLATION
        )
        self.wander = shares * self.sigma

    def of(self, *groups: Group) -> Flags:
        """Which of the unknowns are in these groups."""
        return np.array([group in groups for group in self._groups])

    def axes_of(self, surfaces: Flags) -> list[str]:
        """The axes that these surfaces act on."""
        return [axis for axis in AXES if axis in self.axis[np.isin(self.surface, np.flatnonzero(surfaces))]]

    def cautious(self, changes: Floats) -> Floats:
        """A first guess with no far-fetched bias, which the filter would integrate until it lost the aircraft."""
        limit = np.where(self.of(Group.BIAS), FAR_FETCHED * self.sigma, np.inf)
        return changes.clip(-limit, limit)

    def terms_at(self, changes: Floats) -> Floats:
        """The `terms` once the unknowns have these changes: a delay's are those of its surface as it then acts."""
        terms, change = self.terms.copy(), np.tensordot(changes * self.of(Group.DERIVATIVE), self.terms, 1)
        for i, delay in enumerate(np.flatnonzero(self.of(Group.DELAY))):
            terms[delay, :, fm.SURFACES + self._count + i] -= change[:, fm.SURFACES + i]
        return terms

    def airframe_with(self, changes: Floats) -> Airframe:
        """The airframe with these changes to its coefficients, at every angle of attack."""
        a, terms = self.airframe, np.tensordot(changes, self.terms, 1)[: af.ROWS]
        table = a.table.copy()
        for column, regressor in (self._columns() | {af.BY_ONE: fm.ONE}).items():
            table[:, :, column] += terms[:, regressor]
        table[:, :, af.BY_ONE] += np.outer(a.alphas - a.alpha, terms[:, fm.ALPHA])
        squares = terms[:, fm.BETA_SQUARED] + (0 if a.by_beta_squared is None else a.by_beta_squared)
        return replace(a, table=table, by_beta_squared=squares)

    def _columns(self) -> dict[int, int]:
        """The regressor of each column of the airframe's table."""
        return _REGRESSORS | {af.BY_SURFACE + i: fm.SURFACES + i for i in range(self._count)}

    def _term(self, target: int | slice | list[int], regressor: int | list[int], size: Floats | float = 1.0) -> Floats:
        terms = np.zeros((fm.TARGETS, fm.SURFACES + 2 * self._count))
        terms[target, regressor] = size
        return terms

    def _derivatives(self) -> list[LogUnknown]:
        """They are in stability axes, as in the aircraft's file, and the model is in body axes."""
        a, floors, found = self.airframe, dict(_FLOORS), []
        given, columns = to_body_axes(all_derivatives(a), -a.alpha), self._columns() | {BY_ALPHA: fm.ALPHA}
        for surface in a.effectors[: self._count]:
            controls = _LATERAL_CONTROLS if surface.role in (Role.ROLL, Role.YAW) else _PITCH_CONTROLS
            floors |= {f"{name}_{surface.name}": floor for name, floor in controls.items()}
        for name, floor in floors.items():
            where, unit = place(name, a.effector_names), np.zeros_like(given)
            unit[where] = 1
            terms = self._term(slice(af.ROWS), list(columns.values()), to_body_axes(unit, a.alpha)[:, list(columns)])
            start = float(given[where])
            sigma = DOUBT * abs(start) + floor
            axis = "lateral" if where.row in _LATERAL_ROWS else "longitudinal"
            found.append(
                LogUnknown(name, Group.DERIVATIVE, sigma, terms, start, axis, max(where.column - af.BY_SURFACE, -1))
            )
        return found

    def _surfaces(self) -> list[LogUnknown]:
        a, rows, found = self.airframe, slice(af.ROWS), []
        for i, effect in enumerate(a.derivatives(a.alpha)[:, af.BY_SURFACE :].T):
            name, position = a.effector_names[i], fm.SURFACES + i
            found.append(LogUnknown(f"{name}_gain", Group.GAIN, 1.0, self._term(rows, position, effect)))
            found.append(
                LogUnknown(f"{name}_delay_s", Group.DELAY, _DELAY, self._term(rows, position + self._count, -effect))
            )
        return found

    def _squares(self) -> list[LogUnknown]:
        given = np.zeros(af.ROWS) if self.airframe.by_beta_squared is None else self.airframe.by_beta_squared
        rows = {name: COEFFICIENTS.index(name.removesuffix("b2")) for name in _SQUARES}
        return [
            LogUnknown(name, Group.SQUARE, sigma, self._term(rows[name], fm.BETA_SQUARED), float(given[rows[name]]))
            for name, sigma in _SQUARES.items()
        ]

    def _installation(self) -> list[LogUnknown]:
        reach, vane, axes = self.airframe.span / 4, _target("alpha"), (af.FORWARD, af.RIGHT, af.DOWN)
        accelerometers = [_target(name) for name in ("ax", "ay", "az")]
        entries = {
            "accelerometer_ahead_m": (reach, self._term(accelerometers, [fm.SWING_AHEAD + axis for axis in axes])),
            "accelerometer_below_m": (reach / 4, self._term(accelerometers, [fm.SWING_BELOW + axis for axis in axes])),
            "vane_ahead_m": (reach, self._term(vane, fm.PATH_CURVATURE, -1)),
            "vane_per_sideslip": (_VANE_ERROR, self._term(vane, fm.BETA)),
            "vane_excess_gain": (_VANE_ERROR, self._term(vane, fm.ALPHA)),
        }
        return [LogUnknown(name, Group.INSTALLATION, *entry) for name, entry in entries.items()]

    def _zeros(self) -> list[LogUnknown]:
        """An offset of each coefficient, and a bias of each sensor. A log cannot show the air data's."""
        biases = _BIASES | {"airspeed": 0.0, "altitude": 0.0}
        return [
            *(
                LogUnknown(name, Group.OFFSET, _OFFSETS[name], self._term(row, fm.ONE))
                for row, name in enumerate(COEFFICIENTS)
            ),
            *(
                LogUnknown(f"{name}_bias", Group.BIAS, biases[name], self._term(_target(name), fm.ONE))
                for name in SENSORS
            ),
        ]


def _target(sensor: str) -> int:
    return af.ROWS + SENSORS.index(sensor)
