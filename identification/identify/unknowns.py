"""What `identify` solves for: an aircraft's derivatives, named as in its file, and how its sensors are installed."""

from dataclasses import replace

import numpy as np

from intervalq.identification.logs import Log
from intervalq.models import airframe as af
from intervalq.models.aircraft.derivative_table import to_body_axes
from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import atmosphere
from intervalq.models.derivatives import BY_ALPHA, COEFFICIENTS, all_derivatives, place
from intervalq.models.failures import SENSORS

# Before the log is seen, a derivative's standard deviation is this share of its value, plus the floor given below.
DOUBT = 0.4
# No aircraft is as linear as its derivatives, so each is taken to wander: its mean over a second has this share of
# that deviation. Without it, smooth recordings bend the derivatives far out of shape to fit what they cannot express.
WANDER = 0.1
CRUDE_WANDER = 0.3  # The same for the sideslip's square and the installation.
_FLOORS = {
    **{"CLa": 0.3, "CDa": 0.2, "Cma": 0.2, "CLq": 2.0, "Cmq": 2.0, "CLu": 0.2, "CDu": 0.02, "Cmu": 0.05},
    **{"CYb": 0.05, "Clb": 0.02, "Cnb": 0.02, "CYp": 0.1, "Clp": 0.05, "Cnp": 0.04, "CYr": 0.3, "Clr": 0.05},
    **{"Cnr": 0.04, "CYa": 0.05, "Cla": 0.03, "Cna": 0.01},
}
_LATERAL_CONTROLS = {"CY": 0.05, "Cl": 0.01, "Cn": 0.01}
_PITCH_CONTROLS = {"CL": 0.05, "Cm": 0.05}
_DELAY = 0.05
# Sideslip to either side adds these, times its square. A Dutch roll shows them in the pitch axis.
_SQUARES = {"CDb2": 1.0, "CLb2": 2.0, "Cmb2": 1.0}
_SQUARE_ROWS = np.eye(len(COEFFICIENTS))[:, [af.DRAG, af.LIFT, af.PITCHING]]
_ACCELEROMETERS = slice(SENSORS.index("ax"), SENSORS.index("az") + 1)


class Unknowns:
    """The unknowns as one vector of changes from `start`, whose prior standard deviations are `sigma`.

    In order they are: the `derivatives`; the relative change of each surface's whole effect (`gains`), which serves
    only to find its sign; the `delays` by which each surface acts after its record; the effects of the
    sideslip's square (`squares`); and the `installation`. `lateral` marks that axis's derivatives.
    """

    def __init__(self, airframe: Airframe) -> None:
        self.airframe, surfaces = airframe, airframe.effectors[: airframe.surface_count]
        body = all_derivatives(airframe)
        given = to_body_axes(body, -airframe.alpha)
        entries = {name: (*place(name), floor) for name, floor in _FLOORS.items()}
        for i, surface in enumerate(surfaces):
            for name, floor in (
                _LATERAL_CONTROLS if surface.role in (Role.ROLL, Role.YAW) else _PITCH_CONTROLS
            ).items():
                entries[f"{name}_{surface.name}"] = (COEFFICIENTS.index(name), af.BY_SURFACE + i, floor)
        rows, columns, floors = map(np.array, zip(*entries.values(), strict=True))
        n, m, reach = len(entries), len(surfaces), airframe.span / 4
        others = {f"{s.name}_gain": 0.0 for s in surfaces} | {f"{s.name}_delay_s": _DELAY for s in surfaces} | _SQUARES
        others |= {"accelerometer_ahead_m": reach, "accelerometer_below_m": reach / 4}
        others |= {"vane_ahead_m": reach, "vane_per_sideslip": 0.3, "vane_excess_gain": 0.3}
        edges = np.cumsum([0, n, m, m, len(_SQUARES), 5]).tolist()
        self.derivatives, self.gains, self.delays, self.squares, self.installation = map(slice, edges, edges[1:])
        self.names, self.start = [*entries, *others], np.pad(given[rows, columns], (0, len(others)))
        self.sigma = DOUBT * np.abs(self.start) + [*floors, *others.values()]
        if airframe.by_beta_squared is not None:
            self.start[self.squares] = airframe.by_beta_squared @ _SQUARE_ROWS
        self.wander = self.sigma * np.where(np.arange(len(self.names)) < self.squares.start, WANDER, CRUDE_WANDER)
        self.lateral = np.isin(rows, [af.SIDE, af.ROLLING, af.YAWING])
        self._basis = np.zeros((n + m, *body.shape))
        self._basis[np.arange(n), rows, columns] = 1
        self._basis = to_body_axes(self._basis, airframe.alpha)
        for i in range(m):
            self._basis[n + i, :, af.BY_SURFACE + i] = body[:, af.BY_SURFACE + i]
        self._controls = body[:, af.BY_SURFACE : BY_ALPHA]

    def airframe_with(self, changes: Floats) -> Airframe:
        """The airframe whose derivatives have these changes, at every angle of attack."""
        a, change = self.airframe, np.tensordot(changes[: len(self._basis)], self._basis, 1)
        table = a.table + change[:, :BY_ALPHA]
        table[:, :, af.BY_ONE] += np.outer(a.alphas - a.alpha, change[:, BY_ALPHA])
        return replace(a, table=table, by_beta_squared=_SQUARE_ROWS @ (self.start + changes)[self.squares])

    def coefficient_slopes(self, flow: Floats, surfaces: Floats, moving: Floats) -> Floats:
        """The slope of the six coefficients with each unknown but the installation.

        `flow` is the motion relative to the gusty air, and `moving` holds the surfaces' rates.
        """
        a, (speed, alpha, q, _, beta, p, r, _, altitude) = self.airframe, flow.tolist()
        mach = speed / a.airspeed * atmosphere(a.altitude)[1] / atmosphere(altitude)[1] - 1
        rates = (p * a.span / (2 * speed), q * a.chord / (2 * speed), r * a.span / (2 * speed))
        by_table = self._basis @ np.array([0, beta, *rates, 0, mach, *surfaces, alpha - a.alpha])
        return np.hstack([by_table.T, -self._controls * moving, _SQUARE_ROWS * beta**2])

    def reading_slopes(self, log: Log) -> Floats:
        """For each row of a log, the slope of each reading with each unknown of the installation.

        The vane's last two depend on the flow, and are left for the filter to fill in.
        """
        x = log.states(self.airframe, log.time)
        spin, slopes = x[:, [af.P, af.Q, af.R]], np.zeros((*log.readings.shape, 5))
        for i, arm in enumerate(np.eye(3)[[0, 2]]):
            swing = np.cross(np.gradient(spin, log.time, axis=0), arm)
            slopes[:, _ACCELEROMETERS, i] = swing + np.cross(spin, np.cross(spin, arm))
        slopes[:, af.ALPHA, 2] = -x[:, af.Q] / x[:, af.SPEED]
        return slopes
