"""Recover with the whole aircraft: when a plan on the nonlinear model takes over, and what it is given.

The stored controllers fly one axis each, on a linear model, with the share of the effectors that their certificates
count on. The plan has both axes and every effector, and so can trade height and speed for control. It claims nothing.
"""

import math
from functools import lru_cache

import numpy as np

from intervalq.identification.online.belief import Belief
from intervalq.models import airframe as af
from intervalq.models.actuators import Actuators, engine_lags, with_actuators
from intervalq.models.arrays import Floats, Records
from intervalq.models.design.bank import AXES, LONGITUDINAL, Bank
from intervalq.models.design.filter_model import GUSTS, MASS
from intervalq.models.design.recovering import Recovering
from intervalq.models.problem import discretize
from intervalq.onboard.guidance.situation import Aim, Situation
from intervalq.onboard.observer import Observer
from intervalq.onboard.recovery.costs import cost_terms, foresee_glide
from intervalq.onboard.recovery.planner import EFFECTOR, SIGNALS, Task, Trajectory, replan


def urgency(now: Situation, aim: Aim, s: Recovering) -> float:
    """How far the aircraft is towards the nearest limit, from 0 at its set points to 1."""
    pilots, ranges = now.law.pilots, now.law.ranges
    points = [value for axis, each in AXES.items() for value in pilots[axis].point[: len(each.motions)].tolist()]
    _, alpha, q, pitch, beta, p, r, bank = now.x[: af.MOTIONS].tolist()
    sin, cos = math.sin(bank), math.cos(bank)
    pitch += s.foresight * (q * cos - r * sin)
    off_path = pitch - alpha * cos - beta * sin
    off_path -= aim.path if pilots[LONGITUDINAL].fresh else pilots[LONGITUDINAL].reached("path")
    off_speed = max(now.least_airspeed / now.airspeed, now.airspeed / now.greatest_airspeed) - 1
    path_limit = s.path_limit_by_thrust if pilots[LONGITUDINAL].by_thrust else s.path_limit
    most = max(abs(off_path) / path_limit, 1 + off_speed / s.speed_limit)
    alpha = max(alpha, ranges[af.ALPHA][0] + points[af.ALPHA])  # Less is no danger in itself.
    motions = alpha, q, pitch, beta, p, r, bank + s.foresight * p
    for value, point, (trim, low, high) in zip(motions, points[af.ALPHA :], ranges[af.ALPHA :], strict=True):
        away = value - trim - point
        room = max(high - point, s.least_room * high) if away > 0 else min(low - point, s.least_room * low)
        most = max(most, away / room)
    return most


@lru_cache(maxsize=8)
def _actuator_step(lags: tuple[tuple[float, ...], ...], seconds: float) -> Floats:
    return np.hstack(discretize(*with_actuators(np.zeros((0, 0)), np.zeros((0, len(lags))), lags), seconds))


class Recovery:
    """One flight's recoveries. While it is `active`, it flies in place of the stored controllers.

    Its owner adds the probes to its commands, and keeps their latest sizes in `probed`.
    """

    def __init__(self, bank: Bank, s: Recovering) -> None:
        self._bank, self._settings, airframe = bank, s, bank.airframe
        self._step = s.step_frames * bank.dt
        self._times = self._step * np.arange(1 + np.clip(round(s.horizon_seconds / self._step), *s.knots))
        self._engines = np.arange(len(airframe.effectors)) >= airframe.surface_count
        self._trims = np.array([e.role is af.Role.TRIM for e in airframe.effectors])
        lags = tuple(engine_lags(airframe, with_delay=False) if engine else () for engine in self._engines)
        self._halfway = _actuator_step(lags, self._step / 2)
        self._slots = af.FLIGHT_STATES + np.cumsum([0, *(len(each) or 1 for each in lags[:-1])])
        self._plan: Trajectory | None = None
        self.active, self._calm_for, self.probed = False, 0.0, np.zeros(len(lags))

    def watch(self, now: Situation, aim: Aim, unfit: bool) -> bool:
        """Decide whether it flies this frame. It does while the law is `unfit` for the aircraft."""
        s = self._settings
        share = urgency(now, aim, s) * (s.on_glide_path if aim.glide else 1.0)
        # A flare by thrust alone needs all the engines' travel, and no stored controller has that.
        unfit |= aim.glide is not None and now.law.pilots[LONGITUDINAL].by_thrust
        self._calm_for = 0.0 if unfit or share > s.release else self._calm_for + now.interval
        self.active = self._calm_for < s.release_seconds if self.active else unfit or share > s.engage
        if not self.active:
            self._plan, self.probed[:] = None, 0.0
        return self.active

    def fly(self, now: Situation, aim: Aim, known: Belief, observer: Observer) -> Floats | None:
        """Each effector's command, or None if no finite plan is found."""
        s, actuators, engines, knots = self._settings, known.actuators, self._engines, len(self._times)
        positions = np.where(engines, actuators.state["position"], actuators.commands[0] - self.probed)
        if self._plan is None:
            self._homes = self._trims * positions
        start = np.zeros(af.FLIGHT_STATES + len(self._halfway))
        start[: af.FLIGHT_STATES], start[self._slots] = known.x[:GUSTS], positions
        start[self._slots[engines] + 1] = actuators.state["spool"][engines]
        fading = np.exp(-now.speed * self._times[:, None] / observer.filter.process.gust_lengths)
        task = Task(
            body=known.body,
            changes=np.tile(observer.best_guess(s.openness), (knots, 1)),
            gusts=known.x[GUSTS:MASS] * fading,
            references=np.zeros((knots, len(SIGNALS))),
            terms=cost_terms(now, aim, self._bank.assumptions.loss, s),
            effectors=self._effectors(now, actuators),
            halfway=self._halfway,
            step=self._step,
            last=s.last,
        )
        if aim.glide:
            foresee_glide(task, self._times, aim.glide, now, self._bank.airframe, s)
        self._plan = plan = self._carried_on(task, start, now.interval) or self._made_anew(task, start)
        return plan and np.where(engines, plan.inputs[0], positions + self._bank.dt * plan.inputs[0])

    def _carried_on(self, task: Task, start: Floats, interval: float) -> Trajectory | None:
        if (plan := self._plan) is None:
            return None
        if not math.isfinite(plan.gains.sum() + plan.states.sum()):
            return None
        for rows in plan:
            rows[:-1] += min(interval / self._step, 1.0) * (rows[1:] - rows[:-1])
        s = self._settings
        return plan if replan(task, plan, start, False, s.passes, s.enough) < math.inf else None

    def _made_anew(self, task: Task, start: Floats) -> Trajectory | None:
        s, steps, idle = self._settings, len(self._times) - 1, task.effectors["idle"]
        gains = np.zeros((steps, len(idle), len(start) + 1))
        plan = Trajectory(np.tile(start, (steps + 1, 1)), np.tile(idle, (steps, 1)), gains)
        return plan if replan(task, plan, start, True, s.first_passes, s.first_enough) < math.inf else None

    def _effectors(self, now: Situation, actuators: Actuators) -> Records:
        s, engines, limits = self._settings, self._engines, actuators.limits
        effectors, thrust = np.zeros(len(engines), EFFECTOR), actuators.state["position"][engines]
        effectors["slot"], effectors["engine"], effectors["rate"] = self._slots, engines, now.law.rates
        effectors["low"], effectors["high"], effectors["home"] = limits["low"], limits["high"], self._homes
        effectors["idle"] = engines * (thrust.sum() / max(len(thrust), 1))
        effectors["home_unit"] = np.where(engines, np.inf, s.surface_unit * (limits["high"] - limits["low"]) / 2)
        by_rate = limits["rate"] * np.where(self._trims, s.trim_rate_unit, s.surface_rate_unit)
        effectors["input_unit"] = np.where(engines, s.thrust_unit, by_rate)
        return effectors
