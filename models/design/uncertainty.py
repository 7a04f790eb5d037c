"""What an aircraft's controllers must withstand: gusts, the mismatch of the linear model, set points and probing."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.actuators import HALF_STEPS, actuator_limits, drive, settled
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.design.axes import acceleration_matrix, tidy
from intervalq.models.design.bank import Assumptions, Axis, Trim
from intervalq.models.design.probing import probe_response, probe_steps
from intervalq.models.design.setpoint import REACH, Steady, aim, steady_states, unmodelled
from intervalq.models.design.signature import with_derivative_errors
from intervalq.models.dynamics import evaluate, pack
from intervalq.models.problem import DEVIATIONS, Disturbance, LinearProblem, Reserve
from intervalq.models.wind import GUST_LENGTH

FOLLOWED = 0.7  # The share of the other axis's departure that the set point has taken in; the rest is mismatch.
SPEED_ALLOWANCE = 0.012  # The set point's speed may differ from the trim's by this share, as it does with altitude.
OFFSET_ALLOWANCE = 0.03  # The share of each limit that is kept for the estimated offsets.
THRUST_ALLOWANCE = 0.5  # The most of the engines' travel that commands may take and stay certified.


def flow_envelope(steady: Steady, axis: Axis, assumptions: Assumptions) -> Floats:
    """The envelope of an axis's motions as the air meets them, gusts included."""
    return np.maximum(axis.envelope[:4], DEVIATIONS * assumptions.gust_sigma * np.abs(steady.flow).max(axis=1))


@dataclass(frozen=True, eq=False)
class Design:
    """A damaged aircraft, its trim, and its axes with their problems, in the order of `AXES`."""

    healthy: Airframe
    damaged: Airframe
    signature: Floats
    trim: Trim
    axes: tuple[Axis, ...]
    problems: tuple[LinearProblem, ...]
    assumptions: Assumptions

    @cached_property
    def steady(self) -> list[Steady]:
        return [steady_states(i, axis, self.trim, self.problems[i]) for i, axis in enumerate(self.axes)]

    def flight(self, points: list[Floats]) -> tuple[Floats, Floats]:
        """The state and the commands for a point of each axis. The points may have one row per case."""
        departure = np.concatenate([points[0][..., :4], points[1][..., :4], 0 * points[0][..., :1]], axis=-1)
        moved = points[0][..., 4:] @ self.axes[0].patterns + points[1][..., 4:] @ self.axes[1].patterns
        return self.trim.state + departure, self.trim.commands + moved

    def set_points(self, speed: float, path: float, bank: float) -> list[Floats]:
        """Where the autopilot settles under these commands, the first two being changes from the trim."""
        points, offset, calm = [np.zeros(len(s.low)) for s in self.steady], np.zeros(5), np.zeros(3)
        goals = (speed, self.trim.path + path), (0.0, bank)
        for _ in range(6):
            for s, point, goal in zip(self.steady, points, goals, strict=True):
                x, commands = self.flight(points)
                unmodelled(s, *pack(self.healthy), x, commands, calm, self.signature, point[4:].copy(), point, offset)
                aim(s, offset, *goal, point)
        return points

    @cached_property
    def corners(self) -> list[list[Floats]]:
        """The set points at the corners of the commands that are to be certified, and with wings level."""
        a, speed = self.assumptions, SPEED_ALLOWANCE * self.trim.state[af.SPEED]
        banks = (-a.bank, 0.0, a.bank)
        return [self.set_points(v, path, bank) for v in (-speed, speed) for path in (-a.path, a.path) for bank in banks]

    def mismatch(self, seed: int, scale: float = 1.0) -> Floats:
        """Sample the eight accelerations that the linear models miss, one sample in each row.

        Each sample lies at a corner of `scale` times the envelope on both axes, about one of the `corners`, with the
        gusts and each derivative's error at one end of their bounds.
        """
        random, a, count, samples = np.random.default_rng(seed), self.assumptions, 48, []
        for points in self.corners:
            errors = a.model_error * random.choice([-1.0, 1.0], self.damaged.table.shape[1:])
            true = with_derivative_errors(self.damaged, errors)
            moves = [
                scale * axis.envelope * random.choice([-1.0, 1.0], (count, len(axis.envelope))) for axis in self.axes
            ]
            gusts = DEVIATIONS * a.gust_sigma * random.choice([-1.0, 1.0], (count, 3))
            for steady, axis, move in zip(self.steady, self.axes, moves, strict=True):
                blown, most = gusts @ steady.flow.T, scale * flow_envelope(steady, axis, a)
                move[:, :4] = np.clip(move[:, :4] + blown, -most, most) - blown
            away = evaluate(true, *self.flight([p + m for p, m in zip(points, moves, strict=True)]), gusts)
            missed = []
            for number, (move, axis) in enumerate(zip(moves, self.axes, strict=True)):
                # The set point is re-trimmed about the other axis's estimate, which it follows with a short lag.
                known = [p + (i != number) * FOLLOWED * m for i, (p, m) in enumerate(zip(points, moves, strict=True))]
                change = (away - evaluate(true, *self.flight(known)))[:, 4 * number : 4 * number + 4]
                missed.append(change - np.hstack([move, gusts]) @ axis.model.T)
            samples.append(np.hstack(missed))
        return np.vstack(samples)

    def robust_problems(self) -> list[LinearProblem]:
        """The problems with their disturbances and reserves."""
        sampled = np.abs(self.mismatch(seed=0)).max(axis=0).reshape(2, 4)
        return [self._robust(number, sampled[number]) for number in range(len(self.axes))]

    def _robust(self, number: int, sampled: Floats) -> LinearProblem:
        axis, problem, a, steady = self.axes[number], self.problems[number], self.assumptions, self.steady[number]
        speed, k = self.trim.state[af.SPEED], len(axis.orders)
        held = acceleration_matrix(axis, problem)
        correlation = round(math.exp(-problem.dt * speed / GUST_LENGTH), 3)
        by_gust = axis.model[:, 4 + k :]
        by_gust = by_gust[:, by_gust.any(axis=0)]
        sigma = np.full(by_gust.shape[1], a.gust_sigma)
        bound = tidy(sampled + self._engine_mismatch(axis, problem), 2, np.ceil)
        disturbances = (
            Disturbance("gust", held @ by_gust, DEVIATIONS * sigma, sigma, np.full(len(sigma), correlation)),
            Disturbance("mismatch", held, bound, bound / DEVIATIONS, np.full(4, correlation)),
        )

        # The limits on speed, alpha and beta are on the flow, of which the gust is a part.
        flow = np.pad(DEVIATIONS * a.gust_sigma * np.abs(steady.flow).sum(axis=1), (0, len(steady.lift) - 4))
        probe = np.abs(probe_response(axis, problem, a.probe, probe_steps(self.healthy))).sum(axis=1)
        points = np.array([corner[number] for corner in self.corners])
        limits = np.array([-steady.low, steady.high]) / REACH
        room = np.maximum([-points.min(axis=0), points.max(axis=0)], 0) + OFFSET_ALLOWANCE * limits.mean(axis=0)
        engines = 4 + np.flatnonzero(axis.orders > 1)
        room[:, engines] = np.minimum(room, THRUST_ALLOWANCE * limits)[:, engines]
        reserves = (
            Reserve(name, *(tidy(side, 2, np.ceil) for side in sides))
            for name, sides in (
                ("set point", room @ steady.lift.T),
                ("gust angle", (flow, flow)),
                ("probe", (probe, probe)),
            )
        )
        return replace(problem, disturbances=disturbances, reserves=tuple(reserves))

    def _engine_mismatch(self, axis: Axis, problem: LinearProblem) -> Floats:
        """The accelerations by which the design's lags miss the real engines, in a step across the envelope."""
        if axis.orders[-1] == 1:
            return np.zeros(4)
        limits, top = actuator_limits(self.healthy), self.healthy.travel[1]
        real = settled(self.healthy, top - 0.1, problem.dt)
        path, design, worst = np.zeros((HALF_STEPS + 1, len(top))), np.zeros(len(problem.A)), 0.0
        for _ in range(round(4 * (self.healthy.effectors[-1].lag + self.healthy.engine_delay) / problem.dt) + 1):
            drive(limits, self.healthy.surface_count, real, top, problem.dt, path)
            design = problem.A @ design + problem.B[:, -1]
            worst = max(worst, abs((path[-1, -1] - top[-1]) / 0.1 + 1 - design[-axis.orders[-1]]))
        return np.abs(axis.model[:, 3 + len(axis.orders)]) * worst * 2 * axis.envelope[-1]
