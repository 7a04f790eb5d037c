"""From a trimmed aircraft to one control problem for each axis, with the actuators inside it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.actuators import engine_lags, with_actuators
from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import AXES, LATERAL, LONGITUDINAL, Assumptions, Axis, Trim
from intervalq.models.errors import InputError
from intervalq.models.linearize import Linearization, linearize
from intervalq.models.problem import LinearProblem, Signals, discretize
from intervalq.models.trim import STALL_MARGIN
from intervalq.models.wind import LINEAR_GUSTS

HORIZON_SECONDS = 20.0  # The discount's time constant.
WEAK = 0.3  # Below this share of its healthy effect, the yaw surfaces get help from the engines.
DEAD = 0.05

NEGLIGIBLE = 1e-4  # An entry is dropped if, at full scale, it moves its motion by this share of its limit a second.
FULL_GUST = 3.0  # The full scale of a gust, m/s.
MODEL_DIGITS = 3

# Each motion's unit and its cost at its limit, then the costs of a surface, its rate, an engine's states and command.
_MOTIONS = {
    **{"speed": ("m/s", 4.0), "alpha": ("rad", 1.0), "q": ("rad/s", 0.3), "pitch": ("rad", 4.0)},
    **{"beta": ("rad", 1.0), "p": ("rad/s", 0.3), "r": ("rad/s", 0.3), "bank": ("rad", 9.0)},
}
_SURFACE_COST, _RATE_COST, _ENGINE_COST, _THROTTLE_COST = 0.1, 0.05, (0.05, 0.01, 0.01), 0.2


class NoControl(InputError):
    """Nothing is left to steer an axis with."""


@dataclass(frozen=True, eq=False)
class Requirements:
    """What the controllers of an operating point must do.

    `limits`, `envelope` and `estimation_error` have a size for each motion. `channel_envelope` has one for each role:
    a share of a surface's half travel, or of full thrust.
    """

    dt: float
    assumptions: Assumptions
    limits: Floats
    envelope: Floats
    channel_envelope: Mapping[Role, float]
    estimation_error: Floats


@dataclass(frozen=True, eq=False)
class Channel:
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
    arms = airframe.jets[_working_engines(airframe)[airframe.surface_count :], af.ABOUT_Z]
    can_yaw = bool(np.any(arms > 0) and np.any(arms < 0))
    return _authority(airframe, Role.PITCH) < DEAD, can_yaw and _authority(airframe, Role.YAW) < WEAK


def engine_room(airframe: Airframe) -> float:
    """The share of their half travel that the engines need both ways: nearly all without weathercock stability."""
    if not any(steers_by_thrust(airframe)):
        return 0.0
    return 0.6 if airframe.derivatives(airframe.alpha)[af.YAWING, af.BY_BETA] > 0 else 0.95


def _working_engines(airframe: Airframe) -> np.ndarray:
    return np.array([e.role is Role.THRUST and abs(e.authority) >= DEAD for e in airframe.effectors])


def _surfaces(airframe: Airframe, trim: Trim, *roles: Role) -> list[Channel]:
    identity = np.eye(len(airframe.effectors))
    return [
        Channel(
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


def _engines(name: str, airframe: Airframe, trim: Trim, signs: Floats, share: float, steers: bool) -> list[Channel]:
    """The engines as one channel, with `share` of the travel that the trim leaves to each."""
    if not _working_engines(airframe).any():
        return []
    pattern = np.concatenate([np.zeros(airframe.surface_count), signs])
    moved = pattern != 0
    ends = (np.array(airframe.travel) - trim.commands)[:, moved] / pattern[moved]
    low, high = share * ends.min(axis=0).max(), share * ends.max(axis=0).min()
    # Where thrust only holds the speed, two lags stand in for the delay as well, and the problem has a state less.
    lags = engine_lags(airframe, with_delay=steers)
    return [Channel(name, Role.THRUST, pattern, low, high, 0.5 * share, lags=lags)]


def axis_channels(airframe: Airframe, trim: Trim) -> dict[str, list[Channel]]:
    """What each axis of a damaged `airframe` steers with."""
    pitches, yaws = steers_by_thrust(airframe)
    lateral_share = 0.0 if not yaws else 0.5 if pitches else 0.75
    together, apart = np.ones(len(airframe.jets)), np.sign(airframe.jets[:, af.ABOUT_Z])
    return {
        LONGITUDINAL: _surfaces(airframe, trim, Role.TRIM if pitches else Role.PITCH)
        + _engines("thrust", airframe, trim, together, 1 - lateral_share, pitches),
        LATERAL: _surfaces(airframe, trim, Role.ROLL, Role.YAW)
        + (_engines("split", airframe, trim, apart, lateral_share, True) if yaws else []),
    }


def axis_model(name: str, linear: Linearization, channels: list[Channel]) -> Floats:
    """The continuous `[A B G]` of one axis."""
    rows, patterns = AXES[name].rows, np.array([channel.pattern for channel in channels])
    return np.hstack([linear.A[np.ix_(rows, rows)], linear.B[rows] @ patterns.T, linear.G[rows]])


def negligible(limits: Floats, channels: list[Channel]) -> Floats:
    """For each entry of an axis's model, the size below which it is dropped."""
    return (
        NEGLIGIBLE * limits[:, None] / [*limits, *(channel.size for channel in channels), *[FULL_GUST] * LINEAR_GUSTS]
    )


def axis_problems(airframe: Airframe, trim: Trim, needs: Requirements) -> dict[str, tuple[Axis, LinearProblem]]:
    """The undisturbed problem of each axis, for a damaged `airframe`."""
    linear, (low, high), problems = linearize(airframe, trim), motion_limits(airframe, trim, needs.limits), {}
    for name, channels in axis_channels(airframe, trim).items():
        if not channels:
            raise NoControl(f"nothing is left to control its {name} motion")
        rows, model = AXES[name].rows, axis_model(name, linear, channels)
        envelope = [needs.channel_envelope[c.role] * (1 if c.role is Role.THRUST else c.size) for c in channels]
        axis = Axis(
            patterns=np.array([channel.pattern for channel in channels]),
            orders=np.array([len(channel.lags) or 1 for channel in channels]),
            model=tidy(np.where(np.abs(model) < negligible(needs.limits[rows], channels), 0.0, model), MODEL_DIGITS),
            envelope=tidy(np.array([*needs.envelope[rows], *envelope]), 2),
        )
        motions = [
            (motion, _MOTIONS[motion][0], low[row], high[row], _MOTIONS[motion][1] / needs.limits[row] ** 2)
            for motion, row in zip(AXES[name].motions, rows, strict=True)
        ]
        problems[name] = axis, _problem(name, axis, channels, motions, needs.estimation_error[rows], needs.dt)
    return problems


def motion_limits(airframe: Airframe, trim: Trim, size: Floats) -> tuple[Floats, Floats]:
    """The lowest and highest departure of each motion from the trim, for limits of this `size`."""
    x, altitude = trim.state, trim.state[af.ALTITUDE]
    low, high = -size.copy(), size.copy()
    fastest = airframe.fastest(altitude)
    high[af.SPEED] = min(high[af.SPEED], max(fastest - x[af.SPEED], 0.01 * x[af.SPEED]))
    to_stall = airframe.stall_alpha - x[af.ALPHA]
    high[af.ALPHA] = min(high[af.ALPHA], max(to_stall - STALL_MARGIN, to_stall / 2))
    low[af.PITCH] = max(low[af.PITCH], math.radians(-19.5) - x[af.PITCH])
    high[af.PITCH] = min(high[af.PITCH], math.radians(29.5) - x[af.PITCH])
    # An aircraft that trims only in a large sideslip gets some room beyond that, short of where it counts as lost.
    sideslip = min(max(size[af.BETA], abs(x[af.BETA]) + size[af.BETA] / 2), math.radians(19.5))
    low[af.BETA], high[af.BETA] = -sideslip, sideslip
    lateral = AXES[LATERAL].rows
    low[lateral] -= x[lateral]
    high[lateral] -= x[lateral]
    return low, high


Row = tuple[str, str, float, float, float]


def _signals(rows: list[Row]) -> Signals:
    names, units, low, high, weight = zip(*rows, strict=True)
    inward = [tidy(np.array(ends) * (1 - 1e-9), 3, np.trunc) for ends in (low, high)]
    return Signals(names, units, inward[0], inward[1], tidy(np.array(weight), 3))


def discrete_model(axis: Axis, channels: list[Channel], dt: float) -> tuple[Floats, Floats]:
    """The motions and the actuators together, from one frame to the next."""
    return discretize(*with_actuators(axis.A, axis.B, [channel.lags for channel in channels]), dt)


def _problem(
    name: str, axis: Axis, channels: list[Channel], motions: list[Row], error: Floats, dt: float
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
    A, B = discrete_model(axis, channels, dt)
    # The autopilot knows its own commands, so the actuators' states carry no estimation error.
    error = np.pad(tidy(error, 2, np.ceil), (0, len(A) - axis.motions))
    return LinearProblem(
        name, dt, round(math.exp(-dt / HORIZON_SECONDS), 5), _signals(states), _signals(actions), A, B, error
    )


def acceleration_matrix(axis: Axis, problem: LinearProblem) -> Floats:
    """What accelerations of the motions, held for a frame, add to the next state."""
    held = np.zeros((len(problem.A), axis.motions))
    held[: axis.motions] = discretize(axis.A, np.eye(axis.motions), problem.dt)[1]
    return held
