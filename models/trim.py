"""Steady flight of a healthy or damaged airframe."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import least_squares, minimize

from intervalq.models import airframe as af
from intervalq.models.airframe import GRAVITY, Airframe, Role
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Trim
from intervalq.models.design.mixing import SPARE_SHARE, surface_moves
from intervalq.models.dynamics import evaluate
from intervalq.models.errors import InputError


class Sought:
    """The unknowns of steady flight, before the effectors' commands. The speed is a ratio to the wanted one."""

    SPEED, ALPHA, PITCH, BETA, BANK, TURN, COMMANDS = range(7)


_ACCELERATIONS = [af.SPEED, af.ALPHA, af.Q, af.BETA, af.P, af.R]
PATH = len(_ACCELERATIONS)  # Where `balance` puts the flight path.

MAX_SIDESLIP = math.radians(16)
STEEPEST_DESCENT = math.radians(-10)
STALL_MARGIN = math.radians(2)
TRAVEL_MARGIN = 0.03  # A trim against a stop leaves nothing to control with.
COMFORT = 0.55  # The share of an effector's half travel that a trim may use without a second thought.


class NoTrim(InputError):
    """The aircraft has no steady flight. The message says what is left unbalanced and which limits were reached."""


@dataclass
class SteadySearch:
    """Steady flight as equations in the unknowns, within the bounds `low` and `high`, no steeper than `steepest`."""

    airframe: Airframe
    altitude: float
    speed: float
    steepest: float = STEEPEST_DESCENT

    def __post_init__(self) -> None:
        a = self.airframe
        top = max(1.0, 0.93 * a.fastest(self.altitude) / self.speed)
        low, high = a.travel
        margin = TRAVEL_MARGIN * (high - low)
        self.low = np.array([0.8, -0.15, -0.3, -MAX_SIDESLIP, 0, -0.3, *(low + margin)])
        self.high = np.array([top, a.stall_alpha - STALL_MARGIN, 0.45, MAX_SIDESLIP, 0, 0.3, *(high - margin)])
        self._latest: tuple[bytes, Floats, Floats] = (b"", np.zeros(0), np.zeros(0))

    def states(self, z: Floats) -> Floats:
        x = np.zeros((len(z), af.ALTITUDE + 1))
        x[:, af.SPEED], x[:, af.ALTITUDE] = z[:, Sought.SPEED] * self.speed, self.altitude
        x[:, [af.ALPHA, af.PITCH, af.BETA, af.BANK]] = z[:, Sought.ALPHA : Sought.TURN]
        x[:, af.P] = -z[:, Sought.TURN] * np.sin(z[:, Sought.PITCH])
        x[:, af.Q] = z[:, Sought.TURN] * np.cos(z[:, Sought.PITCH]) * np.sin(z[:, Sought.BANK])
        x[:, af.R] = z[:, Sought.TURN] * np.cos(z[:, Sought.PITCH]) * np.cos(z[:, Sought.BANK])
        return x

    def balance(self, z: Floats) -> tuple[Floats, Floats]:
        """The six accelerations and the sine of the flight path, and their Jacobian."""
        if self._latest[0] != z.tobytes():
            step = 1e-7
            rows = z + np.vstack([np.zeros(len(z)), step * np.eye(len(z))])
            x = self.states(rows)
            out = evaluate(self.airframe, x, rows[:, Sought.COMMANDS :])
            values = np.column_stack([out[:, _ACCELERATIONS], out[:, af.ALTITUDE] / x[:, af.SPEED]])
            values[:, :PATH] *= [1 / GRAVITY, self.speed / GRAVITY, 3, self.speed / GRAVITY, 3, 3]
            self._latest = z.tobytes(), values[0], (values[1:] - values[0]).T / step
        return self._latest[1].copy(), self._latest[2].copy()

    def best(self, cost: Callable[[Floats], tuple[float, Floats]], start: Floats) -> Floats | None:
        """The steady flight of least `cost`, or None if the search finds none."""
        steady = {"fun": lambda z: self.balance(z)[0][:PATH], "jac": lambda z: self.balance(z)[1][:PATH]}
        descent = {
            "fun": lambda z: self.balance(z)[0][PATH] - math.sin(self.steepest),
            "jac": lambda z: self.balance(z)[1][PATH],
        }
        z = minimize(
            cost,
            np.clip(start, self.low, self.high),
            jac=True,
            method="SLSQP",
            bounds=list(zip(self.low, self.high, strict=True)),
            constraints=[{"type": "eq", **steady}, {"type": "ineq", **descent}],
            options={"maxiter": 80, "ftol": 1e-12},
        ).x
        return z if np.abs(self.balance(z)[0][:PATH]).max() < 1e-6 else None

    def nearest(self, start: Floats) -> Floats:
        """The unknowns that come nearest to steady flight."""
        bounds = (self.low - 1e-12, self.high + 1e-12)
        start = np.clip(start, self.low, self.high)
        return least_squares(lambda z: self.balance(z)[0][:PATH], start, lambda z: self.balance(z)[1][:PATH], bounds).x

    def explain(self, z: Floats) -> str:
        left = self.balance(z)[0][:PATH]
        what = ("drag", "lift", "pitching moment", "side force", "rolling moment", "yawing moment")
        names = ("airspeed", "angle of attack", "pitch", "sideslip", "", "turn rate", *self.airframe.effector_names)
        stopped = np.minimum(z - self.low, self.high - z) < 1e-3 * (self.high - self.low)
        at_limit = ", ".join(name for name, stop in zip(names, stopped, strict=True) if stop and name)
        if np.abs(left).max() < 1e-6:
            return f"it is steady only in a descent steeper than {-math.degrees(STEEPEST_DESCENT):.0f} deg"
        worst = int(np.argmax(np.abs(left)))
        limits = f"with these at their limits: {at_limit}" if at_limit else "though nothing is at a limit"
        return f"the {what[worst]} stays unbalanced (residual {left[worst]:.2g}), {limits}"


def _drooping(airframe: Airframe) -> Floats:
    """Rows that measure how far split ailerons move together. A glide would otherwise use all their travel as flaps."""
    moves = surface_moves(airframe)
    spare = [j for j, move in enumerate(moves) if move.share == SPARE_SHARE and move.role is Role.PITCH]
    if not spare:
        return np.zeros((0, len(airframe.effectors)))
    return np.linalg.pinv(np.transpose([move.pattern * move.size(airframe) for move in moves]))[spare]


def trim(
    airframe: Airframe, altitude: float, speed: float, usual: Trim | None = None, engine_room: float = 0.0
) -> Trim:
    """Steady wings-level flight that is nearest to straight and level at the true airspeed `speed`.

    `usual` is the healthy aircraft's trim. A damaged aircraft keeps its speed, its height, even thrust and its trim
    surface where its other controls can balance it with room to spare, and otherwise trades them for that room.
    `engine_room` is the share of their half travel that the engines need both ways, to steer with.
    Raises `NoTrim` if there is no steady flight.
    """
    roles = np.array([e.role for e in airframe.effectors])
    engines, working = roles == Role.THRUST, np.array([abs(e.authority) > 1e-9 for e in airframe.effectors])
    low, high = airframe.travel
    half, middle = (high - low) / 2, (high + low) / 2
    centre = usual.commands if usual else np.where(engines, 0.5, 0.0)
    start = np.array([1, airframe.alpha, airframe.alpha, 0, 0, 0, *centre])
    spread = np.eye(len(roles))[engines & working]
    spread = spread - spread.sum(axis=0) / max(len(spread), 1)
    spread = np.vstack([spread, _drooping(airframe)])
    surface_weight = np.where(engines, 0.0, np.where(roles == Role.TRIM, 2.0 if usual else 1e-3, 1.0))
    weight = np.array([60, 0, 0, 1 / math.radians(6) ** 2, 0, 0, *(surface_weight / half**2)])
    comfortable = np.maximum(COMFORT, np.abs(centre - middle) / half + 0.1)
    if engine_room:
        comfortable[engines] = 1 - engine_room

    def crowding(z: Floats) -> Floats:
        used = (z[Sought.COMMANDS :] - middle) / half
        return working * (used - np.clip(used, -comfortable, comfortable))

    def cost(z: Floats, firmness: float) -> tuple[float, Floats]:
        values, slopes = search.balance(z)
        path, uneven, over = values[PATH] / math.radians(6), spread @ z[Sought.COMMANDS :], crowding(z) / firmness
        gradient = 2 * weight * (z - start) + 2 * firmness * path * slopes[PATH] / math.radians(6)
        gradient[Sought.COMMANDS :] += 2 * firmness * spread.T @ uneven + 40 * over / half / firmness
        total = firmness * (path**2 + uneven @ uneven) + weight @ (z - start) ** 2 + 20 * over @ over
        return float(total) / firmness, gradient / firmness

    search = SteadySearch(airframe, altitude, speed)
    held = [Sought.SPEED, *(Sought.COMMANDS + np.flatnonzero(roles == Role.TRIM) if usual else [])]
    search.low[held] = search.high[held] = start[held]
    firm = partial(cost, firmness=1e3)
    z = search.best(firm, start)
    final = firm
    if usual and (z is None or crowding(z).any() or abs(search.balance(z)[0][PATH] - usual.path) > 1e-3):
        search, final = SteadySearch(airframe, altitude, speed), partial(cost, firmness=1.0)
        z = search.best(final, start)
    if z is None:
        nearest = search.nearest(start)
        if (z := search.best(final, nearest)) is None:
            raise NoTrim(search.explain(nearest))
    if (engines & working).any():
        # An engine that is taken for dead is still commanded like the rest, in case it is not.
        z[Sought.COMMANDS :][engines & ~working] = z[Sought.COMMANDS :][engines & working].mean()
    return Trim(search.states(z[None])[0], z[Sought.COMMANDS :], math.asin(search.balance(z)[0][PATH]))
