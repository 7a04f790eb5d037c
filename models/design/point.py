"""A design point: from an airframe, an operating point and the requirements to the problem of each axis.

Each problem carries what its controller must withstand: gusts, the linear model's mismatch, set points and probing.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.actuators import drive, settled
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.body import body_of
from intervalq.models.design.axes import Requirements, acceleration_matrix, axis_problems, engine_room, tidy
from intervalq.models.design.bank import AXES, Assumptions, Axis, Goals, Trim
from intervalq.models.design.probing import probe_response, probe_steps
from intervalq.models.design.setpoint import REACH, Flying, Steady, aim, steady_states, unmodelled
from intervalq.models.design.signature import signature, with_derivative_errors
from intervalq.models.dynamics import evaluate
from intervalq.models.problem import DEVIATIONS, Disturbance, LinearProblem, Reserve
from intervalq.models.trim import trim
from intervalq.models.wind import GUST_LENGTH, LINEAR_GUSTS

FOLLOWED = 0.7  # The share of the other axis's departure that the set point has taken in; the rest is mismatch.
SPEED_ALLOWANCE = 0.012  # The set point's speed may differ from the trim's by this share, as it does with altitude.
OFFSET_ALLOWANCE = 0.03  # The share of each limit that is kept for the estimated offsets.
THRUST_ALLOWANCE = 0.5  # The most of the engines' travel that commands may take and stay certified.
SAMPLES = 48  # Of the mismatch, about each set point.
PASSES = 6  # The axes' set points depend on each other, and are solved for in turn so many times.

# The names of each problem's disturbances and reserves.
GUST, MISMATCH = "gust", "mismatch"
SET_POINT, GUST_ANGLE, PROBE = "set point", "gust angle", "probe"

Points = dict[str, Floats]
"""A point of each axis, by the axis's name. Each may have one row per case."""


def flow_envelope(steady: Steady, axis: Axis, assumptions: Assumptions) -> Floats:
    """The envelope of an axis's motions as the air meets them, gusts included."""
    gusts = DEVIATIONS * assumptions.gust_sigma * np.abs(steady.flow).max(axis=1)
    return np.maximum(axis.envelope[: axis.motions], gusts)


@dataclass(frozen=True, eq=False)
class DesignPoint:
    """A damaged aircraft, its trim, and its axes with their problems, by name."""

    healthy: Airframe
    damaged: Airframe
    signature: Floats
    trim: Trim
    axes: dict[str, Axis]
    problems: dict[str, LinearProblem]
    assumptions: Assumptions

    @cached_property
    def steady(self) -> dict[str, Steady]:
        return {name: steady_states(name, self.axes[name], self.trim, self.problems[name]) for name in AXES}

    def flight(self, points: Points) -> tuple[Floats, Floats]:
        """The state and the commands at these points."""
        x, commands = self.trim.state + np.zeros_like(next(iter(points.values()))[..., :1]), self.trim.commands
        for name, point in points.items():
            axis = self.axes[name]
            x[..., self.steady[name].rows] += point[..., : axis.motions]
            commands = commands + point[..., axis.motions :] @ axis.patterns
        return x, commands

    def set_points(self, goals: Goals) -> Points:
        """Where the autopilot settles for these goals."""
        points, calm = {name: np.zeros(len(s.low)) for name, s in self.steady.items()}, np.zeros(LINEAR_GUSTS)
        for _ in range(PASSES):
            for name, s in self.steady.items():
                point, offset = points[name], np.zeros(len(s.rows) + len(s.outputs))
                now = Flying(*self.flight(points), point[len(s.rows) :].copy(), self.signature)
                unmodelled(s, body_of(self.healthy), now, calm, point, offset)
                aim(s, offset, goals, point)
        return points

    @cached_property
    def corners(self) -> list[Points]:
        """The set points at the corners of the commands that are to be certified, and with wings level."""
        a, faster = self.assumptions, float(SPEED_ALLOWANCE * self.trim.state[af.SPEED])
        return [
            self.set_points(Goals(speed=speed, path=self.trim.path + path, bank=bank))
            for speed in (-faster, faster)
            for path in (-a.path, a.path)
            for bank in (-a.bank, 0.0, a.bank)
        ]

    def mismatch(self, seed: int, scale: float = 1.0) -> Points:
        """Sample the accelerations that each axis's linear model misses, one sample in each row.

        Each sample lies at a corner of `scale` times the envelope on both axes, about one of the `corners`, with the
        gusts and each derivative's error at one end of their bounds.
        """
        random, a = np.random.default_rng(seed), self.assumptions
        samples: dict[str, list[Floats]] = {name: [] for name in AXES}

        def signs(*shape: int) -> Floats:
            return random.choice([-1.0, 1.0], shape)

        for points in self.corners:
            true = with_derivative_errors(self.damaged, a.model_error * signs(*self.damaged.table.shape[1:]))
            moves = {name: scale * self.axes[name].envelope * signs(SAMPLES, self.axes[name].size) for name in AXES}
            gusts = DEVIATIONS * a.gust_sigma * signs(SAMPLES, LINEAR_GUSTS)
            for name, steady in self.steady.items():
                motions = moves[name][:, : len(steady.rows)]
                blown, most = gusts @ steady.flow.T, scale * flow_envelope(steady, self.axes[name], a)
                motions[:] = np.clip(motions + blown, -most, most) - blown
            away = evaluate(true, *self.flight({name: points[name] + moves[name] for name in AXES}), gusts)
            for name, steady in self.steady.items():
                # The set point is re-trimmed about the other axis's estimate, which it follows with a short lag.
                known = {other: points[other] + (other != name) * FOLLOWED * moves[other] for other in AXES}
                change = (away - evaluate(true, *self.flight(known)))[:, steady.rows]
                samples[name].append(change - np.hstack([moves[name], gusts]) @ self.axes[name].model.T)
        return {name: np.vstack(rows) for name, rows in samples.items()}

    def stated(self, name: str) -> tuple[Disturbance, Reserve, Reserve]:
        """What the assumptions ask of an axis outright: the gusts, and room for their angles and for the probe."""
        axis, problem, a, steady = self.axes[name], self.problems[name], self.assumptions, self.steady[name]
        by_gust = axis.G[:, axis.G.any(axis=0)]
        sigma = np.full(by_gust.shape[1], a.gust_sigma)
        correlation = np.full(len(sigma), self._correlation(problem))
        gust = Disturbance(GUST, acceleration_matrix(axis, problem) @ by_gust, DEVIATIONS * sigma, sigma, correlation)
        # The limits on speed, alpha and beta are on the flow, of which the gust is a part.
        flow = np.zeros(len(steady.lift))
        flow[: axis.motions] = DEVIATIONS * a.gust_sigma * np.abs(steady.flow).sum(axis=1)
        probe = np.abs(probe_response(axis, problem, a.probe, probe_steps(self.healthy, a.pace))).sum(axis=1)
        return gust, Reserve(GUST_ANGLE, flow, flow), Reserve(PROBE, probe, probe)

    def robust_problems(self) -> dict[str, LinearProblem]:
        """The problems with their disturbances and reserves."""
        return {name: self._robust(name, np.abs(samples).max(axis=0)) for name, samples in self.mismatch(0).items()}

    def _correlation(self, problem: LinearProblem) -> float:
        return round(math.exp(-problem.dt * self.trim.state[af.SPEED] / GUST_LENGTH), 3)

    def _robust(self, name: str, sampled: Floats) -> LinearProblem:
        axis, problem, steady = self.axes[name], self.problems[name], self.steady[name]
        gust, *rooms = self.stated(name)
        bound = tidy(sampled + self._engine_mismatch(axis, problem), 2, np.ceil)
        correlation = np.full(axis.motions, self._correlation(problem))
        mismatch = Disturbance(MISMATCH, acceleration_matrix(axis, problem), bound, bound / DEVIATIONS, correlation)

        points = np.array([corner[name] for corner in self.corners])
        limits = np.array([-steady.low, steady.high]) / REACH
        room = np.maximum([-points.min(axis=0), points.max(axis=0)], 0) + OFFSET_ALLOWANCE * limits.mean(axis=0)
        engines = axis.motions + np.flatnonzero(axis.orders > 1)
        room[:, engines] = np.minimum(room, THRUST_ALLOWANCE * limits)[:, engines]
        reserves = (
            Reserve(r.name, tidy(r.low, 2, np.ceil), tidy(r.high, 2, np.ceil))
            for r in (Reserve(SET_POINT, *room @ steady.lift.T), *rooms)
        )
        return replace(problem, disturbances=(gust, mismatch), reserves=tuple(reserves))

    def _engine_mismatch(self, axis: Axis, problem: LinearProblem) -> Floats:
        """The accelerations by which the design's lags miss the real engines, in a step across the envelope."""
        if axis.orders[-1] == 1:
            return np.zeros(axis.motions)
        top, step = self.healthy.travel[1], 0.1
        real, design, worst = settled(self.healthy, top - step, problem.dt), np.zeros(len(problem.A)), 0.0
        for _ in range(round(4 * (self.healthy.effectors[-1].lag + self.healthy.engine_delay) / problem.dt) + 1):
            drive(real, top, problem.dt)
            design = problem.A @ design + problem.B[:, -1]
            worst = max(worst, abs((real.path[-1, -1] - top[-1]) / step + 1 - design[-axis.orders[-1]]))
        return np.abs(axis.B[:, -1]) * worst * 2 * axis.envelope[-1]


def design_point(healthy: Airframe, damaged: Airframe, usual: Trim, needs: Requirements) -> DesignPoint:
    """Trim `damaged` at the operating point where `healthy` has the trim `usual`, and pose its axes' problems.

    Raises `NoTrim` or `NoControl` where there are none.
    """
    altitude, speed = usual.state[[af.ALTITUDE, af.SPEED]].tolist()
    steady = usual if damaged is healthy else trim(damaged, altitude, speed, usual, engine_room(damaged))
    posed = axis_problems(damaged, steady, needs)
    axes = {name: axis for name, (axis, _) in posed.items()}
    plain = {name: problem for name, (_, problem) in posed.items()}
    point = DesignPoint(healthy, damaged, signature(healthy, damaged, steady), steady, axes, plain, needs.assumptions)
    return replace(point, problems=point.robust_problems())
