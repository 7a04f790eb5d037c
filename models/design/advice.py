"""The edges of an airframe's steady flight, and the speed at which it can land."""

import math

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.design.axes import engine_room
from intervalq.models.design.bank import Advice, Trim
from intervalq.models.trim import PATH, Sought, SteadySearch

STRAIGHT_BANK = math.radians(15)
MAX_ADVISED_BANK = math.radians(45)
_SLOWEST = 0.2  # Of the trim's speed.

# What an approach must have in hand. All are assumed.
APPROACH_PATH = math.radians(-2)  # It can fly this path, and so can regain a glide path of 3 degrees from below.
APPROACH_BANK, APPROACH_SIDESLIP = math.radians(4), math.radians(12)
STALL_FACTOR = 1.3  # Of its speed over the speed at the peak of its lift.
SURFACE_SHARE = 0.7  # The most of a surface's travel that it needs,
THRUST_SHARE = 0.9  # and of an engine's.
SPEED_SHARE = 0.94  # The most of its greatest allowed speed.


def _start(steady: Trim) -> Floats:
    x = steady.state
    return np.array([1, *x[[af.ALPHA, af.PITCH, af.BETA, af.BANK]], x[af.R] / math.cos(x[af.PITCH]), *steady.commands])


def _extreme(search: SteadySearch, start: Floats, unknown: int, sign: float) -> Floats | None:
    """The steady flight with the least of `sign` times one unknown."""
    return search.best(lambda z: (sign * z[unknown], sign * np.eye(len(z))[unknown]), start)


def advise(airframe: Airframe, steady: Trim) -> Advice:
    """The edges of steady flight, by local search from the trim: each is reached by a trim that was found."""
    altitude, speed, start = steady.state[af.ALTITUDE], steady.state[af.SPEED], _start(steady)

    def search(bounds: dict[int, tuple[float, float]]) -> SteadySearch:
        found = SteadySearch(airframe, altitude, speed)
        for unknown, (low, high) in bounds.items():
            found.low[unknown], found.high[unknown] = low, high
        return found

    straight = {Sought.BANK: (-STRAIGHT_BANK, STRAIGHT_BANK), Sought.TURN: (0.0, 0.0)}
    turning = {Sought.SPEED: (1.0, 1.0), Sought.BANK: (-MAX_ADVISED_BANK, MAX_ADVISED_BANK)}
    slowest = _extreme(search(straight | {Sought.SPEED: (_SLOWEST, 1.0)}), start, Sought.SPEED, 1)
    turns = [_extreme(search(turning), start, Sought.BANK, sign) for sign in (1, -1)]
    best_path = steady.path if steady.path > -1e-4 else _best_path(search(straight), start, enough=0.01)
    least = 1.0 if slowest is None else slowest[Sought.SPEED]
    return Advice(
        min_airspeed=float(least * speed / true_per_equivalent(altitude)),
        max_bank=float(min(0.0 if z is None else abs(z[Sought.BANK]) for z in turns)),
        holds_height=bool(best_path > -1e-4),
    )


def approach_speed(airframe: Airframe, steady: Trim) -> float:
    """The least equivalent airspeed for a straight approach with the margins above, or infinity if there is none.

    `steady` is a trim of this damage, at any mass, to start the search from.
    """
    altitude, speed = steady.state[af.ALTITUDE], steady.state[af.SPEED]
    search, (low, high) = SteadySearch(airframe, altitude, speed, APPROACH_PATH), airframe.travel
    lift = airframe.table[airframe.alphas <= airframe.stall_alpha, af.LIFT, af.BY_ONE]
    highest_alpha = np.interp(lift.max() / STALL_FACTOR**2, np.maximum.accumulate(lift), airframe.alphas[: len(lift)])
    engines, room = np.array([e.role is Role.THRUST for e in airframe.effectors]), engine_room(airframe) / 4
    search.low[Sought.COMMANDS :] = np.where(engines, low + room, SURFACE_SHARE * low)
    search.high[Sought.COMMANDS :] = high * np.where(engines, min(THRUST_SHARE, 1 - room), SURFACE_SHARE)
    for unknown, (least, most) in {
        Sought.SPEED: (_SLOWEST, SPEED_SHARE * airframe.fastest(altitude) / speed),
        Sought.ALPHA: (search.low[Sought.ALPHA], highest_alpha),
        Sought.BETA: (-APPROACH_SIDESLIP, APPROACH_SIDESLIP),
        Sought.BANK: (-APPROACH_BANK, APPROACH_BANK),
        Sought.TURN: (0.0, 0.0),
    }.items():
        search.low[unknown], search.high[unknown] = least, most
    z = _extreme(search, _start(steady), Sought.SPEED, 1)
    if z is None or search.balance(z)[0][PATH] < math.sin(APPROACH_PATH) - 1e-4:
        return math.inf
    return float(z[Sought.SPEED] * speed / true_per_equivalent(altitude))


def holds_path(airframe: Airframe, near: Trim, path: float, most_bank: float) -> bool:
    """Whether a straight, steady flight at least as shallow as `path` is found at any allowed speed, with no margin."""
    altitude, speed = near.state[af.ALTITUDE], near.state[af.SPEED]
    search = SteadySearch(airframe, altitude, speed)
    search.low[[Sought.SPEED, Sought.BANK, Sought.TURN]] = _SLOWEST, -most_bank, 0.0
    search.high[[Sought.SPEED, Sought.BANK, Sought.TURN]] = airframe.fastest(altitude) / speed, most_bank, 0.0
    return _best_path(search, _start(near), enough=math.sin(path) + 0.01) >= math.sin(path)


def _best_path(search: SteadySearch, start: Floats, enough: float) -> float:
    """The sine of the highest steady path that is found, up to `enough`, or minus infinity."""

    def shortfall(z: Floats) -> tuple[float, Floats]:
        values, slopes = search.balance(z)
        short = max(enough - values[PATH], 0.0)
        return short**2 / 2, -short * slopes[PATH]

    z = search.best(shortfall, start)
    return -math.inf if z is None else float(search.balance(z)[0][PATH])
