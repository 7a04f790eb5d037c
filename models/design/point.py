"""A design point: from an airframe, an operating point and the requirements to the problem of each axis.

Each problem carries what its controller must withstand: its noise, set points and probing.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.body import body_of
from intervalq.models.design.airmass import turning_rates
from intervalq.models.design.axes import Requirements, axis_problems, engine_room, tidy
from intervalq.models.design.bank import AXES, Assumptions, Axis, Goals, Trim
from intervalq.models.design.filter_noise import design_covariances
from intervalq.models.design.loops import axis_loops
from intervalq.models.design.mismatch import Loop, loop_spread
from intervalq.models.design.noise import MISMATCH_CORRELATION, AxisNoise, axis_noise, root
from intervalq.models.design.probing import probe_response, probe_steps
from intervalq.models.design.setpoint import REACH, Flying, Steady, aim, steady_states, unmodelled
from intervalq.models.design.signature import signature, tolerances, with_derivative_errors
from intervalq.models.dynamics import evaluate
from intervalq.models.problem import LinearProblem, Noise, Reserve
from intervalq.models.stability.weights import with_margins
from intervalq.models.trim import trim
from intervalq.models.wind import LINEAR_GUSTS

SPEED_ALLOWANCE = 0.012  # The standing is for speeds within this share of the trim's,
CELL_SPEEDS = (0.9, 1.1)  # and for the mismatch at these multiples of it.
OFFSET_ALLOWANCE = 0.03  # The share of each limit that is kept for the set point's own drift.
THRUST_ALLOWANCE = 0.5  # The most of the engines' travel that the standing allows commands to take.
SAMPLES = 48  # Of the mismatch, about each set point.
PASSES = 6  # The axes' set points depend on each other, and are solved for in turn so many times.
MISMATCH_PASSES = 3  # So do the loop's spread and the mismatch.
# The share of the room that the tube's tuning leaves unused: the schedule and the engines' set point take it in flight,
# and a loose pitch would lose the path.
SPARED, SPARED_THRUST = {"speed": 0.3, "pitch": 0.6, "bank": 0.3}, 0.85

SET_POINT, PROBE = "set point", "probe"  # The names of each problem's reserves.

Points = dict[str, Floats]
"""A point of each axis, by the axis's name. Each may have one row per case."""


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

    @cached_property
    def noises(self) -> dict[str, AxisNoise]:
        span, drift = self.healthy.span, self.assumptions.pace.drift
        return {n: axis_noise(self.axes[n], self.steady[n], self.problems[n], span, drift) for n in AXES}

    @cached_property
    def covariances(self) -> tuple[Floats, Floats]:
        """Those of the filter's errors and of its corrections."""
        tolerance, dt = tolerances(self.healthy, self.assumptions.model_error), next(iter(self.problems.values())).dt
        return design_covariances(self.damaged, self.trim, self.assumptions, tolerance, dt)

    def mismatch(self, seed: int, scale: float = 1.0) -> Points:
        """Sample the accelerations that each axis's linear model misses, at `scale` times where the closed loop goes.

        The nonlinear aircraft is sampled about each of the `corners`, at an edge of the speeds that the point serves,
        with each derivative's error at one end of its bound. That widens the loop's spread, so it is done again.
        """
        random, a = np.random.default_rng(seed), self.assumptions
        loops = {name: Loop(self.axes[name], self.problems[name], self.noises[name]) for name in AXES}
        missed = {name: np.zeros((axis.motions,) * 2) for name, axis in self.axes.items()}
        cases, samples = [], {}
        for number, points in enumerate(self.corners):
            true = with_derivative_errors(
                self.damaged, a.model_error * random.choice([-1, 1], self.damaged.table.shape[1:])
            )
            x, commands = self.flight(points)
            x[af.SPEED] *= CELL_SPEEDS[number % len(CELL_SPEEDS)]
            cases.append((true, x, commands, evaluate(true, x, commands)))

        for wider in *[1.0] * (MISMATCH_PASSES - 1), scale:
            moves, gusts = loop_spread(loops, self.covariances[1], missed, random, len(cases) * SAMPLES)
            moves, gusts = {name: wider * move for name, move in moves.items()}, wider * gusts
            # The rolling gust's part of the model is exact, and needs no sampling.
            gusts, (away, moved) = gusts[:, :LINEAR_GUSTS], self.flight(moves)
            parts = (np.split(rows, len(cases)) for rows in (away - self.trim.state, moved - self.trim.commands, gusts))
            change = np.vstack(
                [
                    evaluate(true, x + by_state, commands + by_command, blown) - still
                    for (true, x, commands, still), by_state, by_command, blown in zip(cases, *parts, strict=True)
                ]
            )
            if drift := a.pace.drift:
                change[:, : af.MOTIONS] += [
                    turning_rates(*case, drift) for case in zip(away, gusts.copy(), strict=True)
                ]
            for name, axis in self.axes.items():
                samples[name] = change[:, self.steady[name].rows] - np.hstack([moves[name], gusts]) @ axis.model.T
                missed[name] = _mean_square(samples[name])
        return samples

    def probe_room(self, name: str) -> Reserve:
        """What the full probe takes of each limit."""
        axis, problem = self.axes[name], self.problems[name]
        phasors = probe_response(
            axis, problem, self.assumptions.probe, probe_steps(self.healthy, self.assumptions.pace)
        )
        probe = np.abs(problem.limited @ phasors).sum(axis=1)
        return Reserve(PROBE, probe, probe)

    def robust_problems(self) -> dict[str, LinearProblem]:
        """The problems with their noise, their reserves and the loops that they are flown in."""
        loops = axis_loops(self)
        return {
            name: replace(
                self.problems[name],
                noise=self._noise(name, _mean_square(samples)),
                reserves=self._reserves(name),
                loop=loops[name],
            )
            for name, samples in self.mismatch(0).items()
        }

    def _noise(self, name: str, missed: Floats) -> Noise:
        axis, problem, noise = self.axes[name], self.problems[name], self.noises[name]
        errors, corrections = (root(each[np.ix_(noise.filtered, noise.filtered)]) for each in self.covariances)
        parts = block_diag(corrections, root((1 - MISMATCH_CORRELATION**2) * missed))
        shocks = np.zeros((noise.missed[-1] + 1, len(parts)))
        shocks[np.append(noise.shaken, noise.missed)] = parts
        spared = np.array([SPARED.get(signal, 0.0) for signal in problem.names])
        if (axis.orders == 1).any() and axis.orders[-1] > 1 and "speed" in problem.names:
            spared[: len(problem.weight)] += SPARED_THRUST * self.steady[name].lift[:, -1]
        return Noise(noise.sources, shocks, noise.seen @ errors, spared, gust_sigma=self.assumptions.gust_sigma)

    def _reserves(self, name: str) -> tuple[Reserve, ...]:
        axis, problem, steady = self.axes[name], self.problems[name], self.steady[name]
        points, limits = (
            np.array([corner[name] for corner in self.corners]),
            np.array([steady.low, steady.high]) / REACH,
        )
        engines = axis.motions + np.flatnonzero(axis.orders > 1)
        points[:, engines] = points.clip(*THRUST_ALLOWANCE * limits)[:, engines]
        signals = points @ (problem.limited @ steady.lift).T
        below = (-signals.min(axis=0)).clip(0) - OFFSET_ALLOWANCE * problem.low
        above = signals.max(axis=0).clip(0) + OFFSET_ALLOWANCE * problem.high
        return tuple(
            Reserve(room.name, tidy(room.low, 2, np.ceil), tidy(room.high, 2, np.ceil))
            for room in (Reserve(SET_POINT, below, above), self.probe_room(name))
        )


def _mean_square(samples: Floats) -> Floats:
    return samples.T @ samples / len(samples)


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
    return replace(point, problems={name: with_margins(each) for name, each in point.robust_problems().items()})
