"""From a trimmed aircraft to one control problem for each axis, with the actuators inside it."""

import math
from dataclasses import dataclass

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import STATE_NAMES, Airframe, Role
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import atmosphere, true_per_equivalent
from intervalq.models.design.bank import AXES, Axis, Trim
from intervalq.models.errors import InputError
from intervalq.models.fleet import Condition, Envelope, FleetFile
from intervalq.models.linearize import linearize
from intervalq.models.problem import LinearProblem, Signals, discretize
from intervalq.models.trim import STALL_MARGIN

HORIZON_SECONDS = 20.0  # The discount's time constant.
WEAK = 0.3  # Below this share of its healthy effect, the yaw surfaces get help from the engines.
DEAD = 0.05

_UNITS = ("m/s", "rad", "rad/s", "rad", "rad", "rad/s", "rad/s", "rad")
# The cost of each motion at its limit, and then that of a surface, its rate, an engine's states and its command.
_MOTION_COST = np.array([4.0, 1.0, 0.3, 4.0, 1.0, 0.3, 0.3, 9.0])
_SURFACE_COST, _RATE_COST, _ENGINE_COST, _THROTTLE_COST = 0.1, 0.05, (0.05, 0.01, 0.01), 0.2


class NoControl(InputError):
    """Nothing is left to steer an axis with."""


@dataclass(frozen=True, eq=False)
class _Channel:
    name: str
    role: Role
    pattern: Floats
    low: float
    high: float
    size: float
    rate: float = 0.0
    lags: tuple[float, ...] = ()


def tidy(values: Floats, digits: int = 4, rounding: np.ufunc = np.rint) -> Floats:
    """Round to significant digits, so that problems which differ by a solver's noise are the same problem."""
    values = np.where(np.abs(values) < 1e-7, 0.0, values)
    scale = 10.0 ** (digits - 1 - np.floor(np.log10(np.where(values == 0, 1.0, np.abs(values)))))
    return rounding(values * scale) / scale + 0.0


def _authority(airframe: Airframe, role: Role) -> float:
    return max((abs(e.authority) for e in airframe.effectors if e.role is role), default=0.0)


def steers_by_thrust(airframe: Airframe) -> tuple[bool, bool]:
    """For each axis, whether its surfaces leave some of the steering to the engines."""
    arms = airframe.jets[_working_engines(airframe)[airframe.surface_count :], 5]
    can_yaw = bool(np.any(arms > 0) and np.any(arms < 0))
    return _authority(airframe, Role.PITCH) < DEAD, can_yaw and _authority(airframe, Role.YAW) < WEAK


def engine_room(airframe: Airframe) -> float:
    """The share of their half travel that the engines need both ways: nearly all without weathercock stability."""
    if not any(steers_by_thrust(airframe)):
        return 0.0
    return 0.6 if airframe.derivatives(airframe.alpha)[af.YAWING, af.BY_BETA] > 0 else 0.95


def _working_engines(airframe: Airframe) -> np.ndarray:
    return np.array([e.role is Role.THRUST and abs(e.authority) >= DEAD for e in airframe.effectors])


def _surfaces(airframe: Airframe, trim: Trim, *roles: Role) -> list[_Channel]:
    identity = np.eye(len(airframe.effectors))
    return [
        _Channel(
            e.name,
            e.role,
            identity[i],
            e.low - trim.commands[i],
            e.high - trim.commands[i],
            (e.high - e.low) / 2,
            e.rate,
        )
        for i, e in enumerate(airframe.effectors)
        if e.role in roles and abs(e.authority) >= DEAD
    ]


def _engines(name: str, airframe: Airframe, trim: Trim, signs: Floats, share: float, steers: bool) -> list[_Channel]:
    """The engines as one channel, with `share` of the travel that the trim leaves to each."""
    if not _working_engines(airframe).any():
        return []
    pattern = np.concatenate([np.zeros(airframe.surface_count), signs])
    moved = pattern != 0
    ends = (np.array(airframe.travel) - trim.commands)[:, moved] / pattern[moved]
    low, high = share * ends.min(axis=0).max(), share * ends.max(axis=0).min()
    lag, delay = airframe.effectors[-1].lag, airframe.engine_delay
    # Where thrust only holds the speed, two lags stand in for the delay as well, and the problem has a state less.
    lags = (lag, lag, delay) if steers and delay > 0 else (max(lag + delay / 2, 0.01),) * 2
    return [_Channel(name, Role.THRUST, pattern, low, high, 0.5 * share, lags=lags)]


def axis_problems(
    airframe: Airframe, trim: Trim, condition: Condition, settings: FleetFile, estimation_error: Floats
) -> dict[str, tuple[Axis, LinearProblem]]:
    """The undisturbed problem of each axis, for a damaged `airframe`. `estimation_error` is for the eight motions."""
    airspeed, linear = condition.airspeed, linearize(airframe, trim)
    pitches, yaws = steers_by_thrust(airframe)
    lateral_share = 0.0 if not yaws else 0.5 if pitches else 0.75
    together = np.ones(len(airframe.jets))
    channels = (
        _surfaces(airframe, trim, Role.TRIM if pitches else Role.PITCH)
        + _engines("thrust", airframe, trim, together, 1 - lateral_share, pitches),
        _surfaces(airframe, trim, Role.ROLL, Role.YAW)
        + (_engines("split", airframe, trim, np.sign(airframe.jets[:, 5]), lateral_share, True) if yaws else []),
    )
    size = settings.limits.values(airspeed)
    low, high = _motion_limits(airframe, trim, size)
    problems = {}
    for number, name in enumerate(AXES):
        if not channels[number]:
            raise NoControl(f"nothing is left to control its {name} motion")
        rows = slice(4 * number, 4 * number + 4)
        patterns = np.array([channel.pattern for channel in channels[number]])
        model = np.hstack([linear.A[rows, rows], linear.B[rows] @ patterns.T, linear.G[rows]])
        # An entry is dropped if, at full scale, it moves its motion by less than this share of the limit in a second.
        scales = np.array([*size[rows], *(channel.size for channel in channels[number]), 3, 3, 3])
        model = tidy(np.where(np.abs(model) * scales < 1e-4 * size[rows, None], 0.0, model), 3)
        envelope = [_envelope(channel, condition.envelope) for channel in channels[number]]
        axis = Axis(
            patterns=patterns,
            orders=np.array([len(channel.lags) or 1 for channel in channels[number]]),
            model=model,
            envelope=tidy(np.array([*condition.envelope.values(airspeed)[rows], *envelope]), 2),
        )
        motions = list(
            zip(STATE_NAMES[rows], _UNITS[rows], low[rows], high[rows], (_MOTION_COST / size**2)[rows], strict=True)
        )
        problems[name] = axis, _problem(name, axis, channels[number], motions, estimation_error[rows], settings.dt_s)
    return problems


def _envelope(channel: _Channel, envelope: Envelope) -> float:
    if channel.role is Role.THRUST:
        return envelope.thrust
    shares = {Role.ROLL: envelope.roll_surfaces, Role.YAW: envelope.yaw_surfaces}
    return shares.get(channel.role, envelope.pitch_surfaces) * channel.size


def _motion_limits(airframe: Airframe, trim: Trim, size: Floats) -> tuple[Floats, Floats]:
    x, altitude = trim.state, trim.state[af.ALTITUDE]
    low, high = -size.copy(), size.copy()
    fastest = min(airframe.max_airspeed * true_per_equivalent(altitude), airframe.max_mach * atmosphere(altitude)[1])
    high[af.SPEED] = min(high[af.SPEED], max(fastest - x[af.SPEED], 0.01 * x[af.SPEED]))
    to_stall = airframe.stall_alpha - x[af.ALPHA]
    high[af.ALPHA] = min(high[af.ALPHA], max(to_stall - STALL_MARGIN, to_stall / 2))
    low[af.PITCH] = max(low[af.PITCH], math.radians(-19.5) - x[af.PITCH])
    high[af.PITCH] = min(high[af.PITCH], math.radians(29.5) - x[af.PITCH])
    # An aircraft that trims only in a large sideslip gets some room beyond that, short of where it counts as lost.
    sideslip = min(max(size[af.BETA], abs(x[af.BETA]) + size[af.BETA] / 2), math.radians(19.5))
    low[af.BETA], high[af.BETA] = -sideslip, sideslip
    low[af.BETA :] -= x[af.BETA : af.ALTITUDE]
    high[af.BETA :] -= x[af.BETA : af.ALTITUDE]
    return low, high


Row = tuple[str, str, float, float, float]


def _signals(rows: list[Row]) -> Signals:
    names, units, low, high, weight = zip(*rows, strict=True)
    inward = [tidy(np.array(ends) * (1 - 1e-9), 3, np.trunc) for ends in (low, high)]
    return Signals(names, units, inward[0], inward[1], tidy(np.array(weight), 3))


def continuous_model(axis: Axis, lags: list[tuple[float, ...]]) -> tuple[Floats, Floats]:
    """The motions and the actuators together. A surface's action is its rate, and the engines' is their command."""
    n = 4 + int(axis.orders.sum())
    A, B, slot = np.zeros((n, n)), np.zeros((n, len(lags))), 4
    A[:4, :4] = axis.model[:, :4]
    for j, chain in enumerate(lags):
        A[:4, slot] = axis.model[:, 4 + j]
        for i, lag in enumerate(chain):
            A[slot + i, slot + i] = -1 / lag
            if i + 1 < len(chain):
                A[slot + i, slot + i + 1] = 1 / lag
        slot += axis.orders[j]
        B[slot - 1, j] = 1 / chain[-1] if chain else 1.0
    return A, B


def _problem(
    name: str, axis: Axis, channels: list[_Channel], motions: list[Row], error: Floats, dt: float
) -> LinearProblem:
    states, actions = list(motions), []
    for c in channels:
        if c.lags:
            for suffix, cost in zip(("", "_spool", "_delay")[: len(c.lags)], _ENGINE_COST, strict=False):
                states.append((c.name + suffix, "1", c.low, c.high, cost / c.size**2))
            actions.append((f"{c.name}_command", "1", c.low, c.high, _THROTTLE_COST / c.size**2))
        else:
            states.append((c.name, "rad", c.low, c.high, _SURFACE_COST / c.size**2))
            actions.append((f"{c.name}_rate", "rad/s", -c.rate, c.rate, _RATE_COST / c.rate**2))
    A, B = discretize(*continuous_model(axis, [channel.lags for channel in channels]), dt)
    # The autopilot knows its own commands, so the actuators' states carry no estimation error.
    error = np.pad(tidy(error, 2, np.ceil), (0, len(A) - 4))
    return LinearProblem(
        name, dt, round(math.exp(-dt / HORIZON_SECONDS), 5), _signals(states), _signals(actions), A, B, error
    )


def acceleration_matrix(axis: Axis, problem: LinearProblem) -> Floats:
    """What accelerations of the four motions, held for a frame, add to the next state."""
    return np.pad(discretize(axis.model[:, :4], np.eye(4), problem.dt)[1], ((0, len(problem.A) - 4), (0, 0)))
