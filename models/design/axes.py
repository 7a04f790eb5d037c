"""From a trimmed aircraft to one control problem for each axis, with the actuators inside it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.actuators import engine_lags, with_actuators
from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import AXES, LATERAL, LONGITUDINAL, Assumptions, Axis, LossCriteria, Trim
from intervalq.models.design.load_factor import load_output
from intervalq.models.design.mixing import DEAD, SPARE_SHARE, WEAK, Move, surface_moves
from intervalq.models.errors import InputError
from intervalq.models.linearize import Linearization, linearize
from intervalq.models.problem import LinearProblem, Signals, discretize
from intervalq.models.trim import STALL_MARGIN
from intervalq.models.wind import LINEAR_GUSTS

HORIZON_SECONDS = 20.0  # The discount's time constant, at a 747's pace.
SHORT_OF_LOSS = math.radians(0.5)

NEGLIGIBLE = 1e-4  # An entry is dropped if, at full scale, it moves its motion by this share of its limit a second.
FULL_GUST = 3.0  # The full scale of a gust, m/s.
MODEL_DIGITS = 3

_LIMITS = ("speed", "alpha_deg", "q_dps", "pitch_deg", "beta_deg", "p_dps", "r_dps", "bank_deg")
_UNITS = ("m/s", "rad", "rad/s", "rad", "rad", "rad/s", "rad/s", "rad")  # Of the motions.
_ENGINE_COSTS = {"": 0.25, "_spool": 0.05, "_delay": 0.05}  # Of an engine's states, as shares of its command's.


class NoControl(InputError):
    """Nothing is left to steer an axis with."""


@dataclass(frozen=True, eq=False)
class CostWeights:
    """What each motion, a surface, a command of thrust, and the rate of a surface of each role cost at their limits."""

    motions: tuple[float, ...] = (4.0, 1.0, 0.3, 4.0, 1.0, 0.3, 0.3, 9.0)
    surfaces: float = 0.1
    thrust: float = 0.2
    rates: Mapping[Role, float] = field(default_factory=lambda: dict.fromkeys(Role, 0.05))


@dataclass(frozen=True, eq=False)
class Requirements:
    """What the controllers of an operating point must do.

    `limits` has a size for each motion.
    """

    dt: float
    assumptions: Assumptions
    limits: Floats
    weights: CostWeights = CostWeights()


def motion_sizes(chosen: Mapping[str, float], speed: float) -> Floats:
    """The size of each motion's limit at this true airspeed, from settings by their keys in a fleet file."""
    share, *angles = (chosen[f"limits.{name}"] for name in _LIMITS)
    return np.array([share * speed, *np.radians(angles)])


def requirements(dt: float, assumptions: Assumptions, speed: float) -> Requirements:
    """Those that the `assumptions` record, at this true airspeed."""
    chosen, usual = assumptions.chosen, CostWeights()
    weights = CostWeights(
        motions=tuple(chosen[f"weights.{name}"] for name in af.STATE_NAMES[: af.MOTIONS]),
        surfaces=chosen["weights.surfaces"],
        thrust=chosen["weights.thrust"],
        rates={role: chosen.get(f"weights.{role}_rate", weight) for role, weight in usual.rates.items()},
    )
    return Requirements(dt, assumptions, motion_sizes(chosen, speed), weights)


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
    probe: int = 0
    spare: bool = False


def tidy(values: Floats, digits: int = 4, rounding: np.ufunc = np.rint) -> Floats:
    """Round to significant digits, so that problems which differ by a solver's noise are the same problem."""
    values = np.where(np.abs(values) < 1e-7, 0.0, values)
    scale = 10.0 ** (digits - 1 - np.floor(np.log10(np.where(values == 0, 1.0, np.abs(values)))))
    return rounding(values * scale) / scale + 0.0


def steers_by_thrust(airframe: Airframe) -> tuple[bool, bool]:
    """For each axis, whether its surfaces leave some of the steering to the engines."""
    arms = airframe.jets[_working_engines(airframe)[airframe.surface_count :], af.ABOUT_Z]
    can_yaw = bool(np.any(arms > 0) and np.any(arms < 0))
    moves = surface_moves(airframe)
    pitch, yaw = (max((m.authority for m in moves if m.role is role), default=0.0) for role in (Role.PITCH, Role.YAW))
    return pitch == 0, can_yaw and yaw < WEAK


def engine_room(airframe: Airframe) -> float:
    """The share of their half travel that the engines need both ways: nearly all without weathercock stability."""
    if not any(steers_by_thrust(airframe)):
        return 0.0
    return 0.6 if airframe.derivatives(airframe.alpha)[af.YAWING, af.BY_BETA] > 0 else 0.95


def _working_engines(airframe: Airframe) -> np.ndarray:
    return np.array([e.role is Role.THRUST and abs(e.authority) >= DEAD for e in airframe.effectors])


def _surfaces(airframe: Airframe, trim: Trim, *roles: Role) -> list[Channel]:
    moves = [move for move in surface_moves(airframe) if move.role in roles]
    channels = []
    for m in moves if any(move.authority for move in moves) else ():
        (low, high), spare = m.span(airframe, trim.commands), m.share == SPARE_SHARE
        channels.append(
            Channel(m.name, m.role, m.pattern, low, high, m.size(airframe), m.rate(airframe), (), m.probe, spare)
        )
    return channels


def _engines(name: str, airframe: Airframe, trim: Trim, signs: Floats, share: float, steers: bool) -> list[Channel]:
    """The engines as one channel, with `share` of the travel that the trim leaves to each."""
    if not _working_engines(airframe).any():
        return []
    pattern = np.concatenate([np.zeros(airframe.surface_count), signs])
    low, high = Move(name, Role.THRUST, pattern, share, 1.0, 0).span(airframe, trim.commands)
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
    linear, problems = linearize(airframe, trim), {}
    low, high = motion_limits(airframe, trim, needs.limits, needs.assumptions.loss)
    for name, channels in axis_channels(airframe, trim).items():
        if not channels:
            raise NoControl(f"nothing is left to control its {name} motion")
        rows, model = AXES[name].rows, axis_model(name, linear, channels)
        axis = Axis(
            patterns=np.array([channel.pattern for channel in channels]),
            orders=np.array([len(channel.lags) or 1 for channel in channels]),
            model=tidy(np.where(np.abs(model) < negligible(needs.limits[rows], channels), 0.0, model), MODEL_DIGITS),
            probes=np.array([channel.probe for channel in channels]),
            spare=np.array([channel.spare for channel in channels]),
        )
        motions = [
            (motion, _UNITS[row], low[row], high[row], needs.weights.motions[row] / needs.limits[row] ** 2)
            for motion, row in zip(AXES[name].motions, rows, strict=True)
        ]
        problem = _problem(name, axis, channels, motions, needs)
        if name == LONGITUDINAL and (loads := needs.assumptions.load_limits):
            problem = replace(problem, outputs=load_output(airframe, trim, axis, loads))
        problems[name] = axis, problem
    return problems


def motion_limits(airframe: Airframe, trim: Trim, size: Floats, loss: LossCriteria) -> tuple[Floats, Floats]:
    """The lowest and highest departure of each motion from the trim, for limits of this `size`."""
    x, altitude = trim.state, trim.state[af.ALTITUDE]
    low, high = -size.copy(), size.copy()
    fastest = airframe.fastest(altitude)
    high[af.SPEED] = min(high[af.SPEED], max(fastest - x[af.SPEED], 0.01 * x[af.SPEED]))
    to_stall = airframe.stall_alpha - x[af.ALPHA]
    high[af.ALPHA] = min(high[af.ALPHA], max(to_stall - STALL_MARGIN, to_stall / 2))
    low[af.PITCH] = max(low[af.PITCH], loss.least_pitch + SHORT_OF_LOSS - x[af.PITCH])
    high[af.PITCH] = min(high[af.PITCH], loss.most_pitch - SHORT_OF_LOSS - x[af.PITCH])
    # An aircraft that trims only in a large sideslip gets some room beyond that, short of where it counts as lost.
    sideslip = min(max(size[af.BETA], abs(x[af.BETA]) + size[af.BETA] / 2), loss.sideslip - SHORT_OF_LOSS)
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


def _problem(name: str, axis: Axis, channels: list[Channel], motions: list[Row], needs: Requirements) -> LinearProblem:
    states, actions, weights, dt = list(motions), [], needs.weights, needs.dt
    for c in channels:
        if c.lags:
            for suffix, share in list(_ENGINE_COSTS.items())[: len(c.lags)]:
                states.append((c.name + suffix, "1", c.low, c.high, share * weights.thrust / c.size**2))
            actions.append((f"{c.name}_command", "1", c.low, c.high, weights.thrust / c.size**2))
        else:
            states.append((c.name, "rad", c.low, c.high, weights.surfaces / c.size**2))
            actions.append((f"{c.name}_rate", "rad/s", -c.rate, c.rate, weights.rates[c.role] / c.rate**2))
    A, B = discrete_model(axis, channels, dt)
    error = np.zeros(len(A))  # The filter's error is part of the noise.
    discount = round(math.exp(-dt / (HORIZON_SECONDS * needs.assumptions.pace.path)), 5)
    return LinearProblem(name, dt, discount, _signals(states), _signals(actions), A, B, error)


def acceleration_matrix(axis: Axis, problem: LinearProblem) -> Floats:
    """What accelerations of the motions, held for a frame, add to the next state."""
    held = np.zeros((len(problem.A), axis.motions))
    held[: axis.motions] = discretize(axis.A, np.eye(axis.motions), problem.dt)[1]
    return held
