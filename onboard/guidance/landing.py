"""From anywhere to the runway: descend, slow down and configure, capture the glide path, flare and touch down."""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from intervalq.models.airframe import GRAVITY
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import LATERAL, LONGITUDINAL
from intervalq.models.design.filter_model import GUSTS
from intervalq.models.design.tuning import Tuning
from intervalq.models.envelope import Setting
from intervalq.models.wind import LINEAR_GUSTS, shear
from intervalq.onboard.events import Announcer, Cause
from intervalq.onboard.guidance.navigation import Navigator
from intervalq.onboard.guidance.outer import OuterLoop, height_loop, offset_loop
from intervalq.onboard.guidance.plan import ApproachPlan, least_airspeeds, least_between, plan_approach
from intervalq.onboard.guidance.profile import foreseen, height_at, joins_at, new_profile
from intervalq.onboard.guidance.situation import Orders, Situation, within
from intervalq.onboard.laws import ControlLaw


class Leg(Enum):
    OUTBOUND = auto()
    INBOUND = auto()
    FINAL = auto()


class Wanted(NamedTuple):
    """An equivalent airspeed, a path and a bank. A `precise` path comes before the speed, and is taken up at once."""

    airspeed: float
    path: float
    bank: float
    precise: bool


class Landing:
    """One approach, and any more that it needs.

    Attributes
    ----------
    plan
        The flaps and the speed to land with.
    levers
        The flaps and the gear that it now asks for.
    """

    def __init__(self, tuning: Tuning, announcer: Announcer, dt: float, now: Situation) -> None:
        self._settings, self._hold, self._announcer, self._dt = tuning.approaching, tuning.commanding, announcer, dt
        self.levers, self.leg, self._side = Setting(now.setting.flaps, round(now.setting.gear)), Leg.INBOUND, 1.0
        self._navigator: Navigator | None = None
        self._loops: dict[ControlLaw, tuple[OuterLoop, OuterLoop]] = {}
        self._leans, self._headwind = np.zeros(2), 0.0
        self._scenario, self._mass, self._descent_airspeed = -1, math.nan, now.airspeed
        self.plan = ApproachPlan(now.setting.flaps, now.airspeed, False)

    def follow(self, orders: Orders, now: Situation) -> Wanted:
        assert orders.runway is not None
        s = self._settings
        self._navigator = self._navigator or Navigator(s.navigation_rate, now, orders.runway)
        (along, right, height), (forward, drift, _) = self._navigator.follow(now, orders.runway)
        if now.law not in self._loops:
            pitch, roll = now.law.pilots[LONGITUDINAL], now.law.pilots[LATERAL]
            self._loops[now.law] = height_loop(pitch, now.law.trim.state, s), offset_loop(roll, now.law.trim.state, s)
        self._replan(now, height)
        headwind = (now.speed * math.cos(now.heading - orders.runway) - forward) / shear(height)
        if math.isfinite(headwind) and height > s.bank_height / 2:
            self._headwind += (headwind - self._headwind) * min(now.interval / s.wind_seconds, 1.0)
        if self.leg is not Leg.FINAL or height > s.gate / 2:
            loop = self._loops[now.law][0]
            self._profile = new_profile(max(self.plan.airspeed - self._headwind, self.plan.airspeed / 2), loop.lag, s)
        radius = s.turn_margin * math.hypot(forward, drift) ** 2 / (GRAVITY * math.tan(self._most_bank(now, math.inf)))
        to_gate = joins_at(self._profile, s.gate) - along
        descent = s.gate + math.tan(s.descent) * math.hypot(max(to_gate, 0.0), right)
        self._choose_leg(to_gate, right, height - height_at(self._profile, along)[0], height, radius)
        bank = self._bank(now, to_gate, right, math.atan2(drift, forward), radius, height)
        airspeed = self._configure(now, height, height - descent)
        if self.leg is Leg.FINAL:
            return Wanted(airspeed, self._glide_path(now, along, height, forward), bank, True)
        climb = (descent - height) / self._hold.hold_seconds - forward * math.tan(s.descent)
        if self.leg is Leg.OUTBOUND or height < s.gate:
            climb = (s.gate - height) / self._hold.hold_seconds
        # It never climbs to meet the descent, unless it is below the gate's height.
        path = within(min(climb, max(s.gate - height, 0.0) / self._hold.hold_seconds) / now.speed, s.steepest)
        return Wanted(airspeed, path, bank, False)

    def _replan(self, now: Situation, height: float) -> None:
        """Plan again for another model or mass, but not in the last seconds."""
        s = self._settings
        if now.scenario == self._scenario and (abs(now.mass / self._mass - 1) < s.replan_mass or self.leg is Leg.FINAL):
            return
        if self.leg is Leg.FINAL and height < s.bank_height:
            return
        scenario = now.scenario if now.points.flown[:, now.scenario].any() else 0
        self._least = least_airspeeds(now.points, scenario, now.mass) or {now.setting.flaps: now.least_airspeed}
        plan = plan_approach(now.points, scenario, now.mass, now.setting.flaps, s)
        plan = plan or ApproachPlan(now.setting.flaps, now.law.airspeed, False)
        if now.scenario != self._scenario or plan.flaps != self.plan.flaps:
            self._announcer.say(Cause.PLAN, plan=plan)
        self._scenario, self._mass, self.plan = now.scenario, now.mass, plan

    def _choose_leg(self, to_gate: float, right: float, above_glide: float, height: float, radius: float) -> None:
        s = self._settings
        if self.leg is Leg.OUTBOUND:
            if to_gate > max(2 * radius, (height - s.gate) / math.tan(s.glide)):
                self.leg = Leg.INBOUND
        elif self.leg is Leg.INBOUND:
            too_high = height - s.gate - s.gate_depth > math.tan(s.steepest) * math.hypot(max(to_gate, 0.0), right)
            if to_gate <= 0 and abs(right) < s.gate_width and above_glide < s.gate_depth and height > 0:
                self.leg = Leg.FINAL
            elif too_high or to_gate <= 0:
                self.leg, self._side = Leg.OUTBOUND, math.copysign(1.0, right)
                self._announcer.say(Cause.GOING_ROUND)

    def _most_bank(self, now: Situation, height: float) -> float:
        s = self._settings
        most = s.turning_bank if self.leg is not Leg.FINAL or height == math.inf else s.final_bank
        if self.leg is Leg.FINAL and height < s.bank_height:
            most = s.ground_bank + (most - s.ground_bank) * max(height, 0.0) / s.bank_height
        return max(min(most, now.law.advice.max_bank), s.ground_bank)

    def _bank(self, now: Situation, to_gate: float, right: float, track: float, radius: float, height: float) -> float:
        s, loop, pilot = self._settings, self._loops[now.law][1], now.law.pilots[LATERAL]
        outbound = self.leg is Leg.OUTBOUND
        off = right - outbound * self._side * radius
        # The track closes on the line in proportion, but no faster than a turn can roll out of.
        room = min(max(s.intercept, 2 * math.atan2(abs(off), to_gate - radius)), math.pi / 2)
        counted = min(abs(off), s.near_offset + s.far_closing * (abs(off) - s.near_offset))
        closing = min(
            counted * loop.place.item() / (loop.rate.item() * now.speed), math.sqrt(2 * abs(off) / radius), room
        )
        wanted = math.pi + math.copysign(closing, off) if outbound else -math.copysign(closing, off)
        straight, error = now.law.straight_bank(now.speed), math.remainder(track - wanted, math.tau)
        turned = np.array([pilot.reached("bank") - straight])
        # The same goes for the bank: it must be able to roll out, at half its rate, by the time that the track is right.
        pull = within(loop.rate.item() * now.speed * error, math.sqrt(s.bank_rate * now.speed * abs(error) / GRAVITY))
        turning = -pull - _feedback(loop, pilot.state + loop.moves @ turned, turned, now).item()
        most = self._most_bank(now, height)
        return within(straight + within(turning, most), max(most, abs(straight) + s.ground_bank / 2))

    def _glide_path(self, now: Situation, along: float, height: float, forward: float) -> float:
        s, profile, loop, pilot = self._settings, self._profile, self._loops[now.law][0], now.law.pilots[LONGITUDINAL]
        wanted, slope = height_at(profile, along)
        planned = slope * forward / now.speed
        coming = foreseen(profile, loop.ahead, along, forward * self._dt, forward / now.speed, self._headwind)
        pull = loop.place * within(height - wanted, s.most_pull * s.height_unit)
        self._leans = -(_feedback(loop, pilot.state, self._leans, now) + pull + coming)
        pilot.lean[:] = loop.moves @ self._leans
        return planned

    def _configure(self, now: Situation, height: float, above_descent: float) -> float:
        """Set the levers, and return the airspeed to fly."""
        s, plan, airframe, flaps = self._settings, self.plan, now.points.banks[0].airframe, self.levers.flaps
        lower = height < s.gear_height or (self.leg is not Leg.OUTBOUND and above_descent > s.too_high)
        self.levers = self.levers._replace(gear=max(self.levers.gear, float(lower)))
        if height > s.flap_height:
            return max(
                self._descent_airspeed, now.law.airspeed if now.scenario else 0.0, s.descent_factor * now.least_airspeed
            )
        airspeed = plan.airspeed + min(s.gust_additive * now.gust, s.most_additive * plan.airspeed)
        if airframe.flaps and now.airspeed > (1 - s.placard_slack) * airframe.placard(flaps):
            self.levers = self.levers._replace(flaps=max(detent for detent in airframe.flaps.detents if detent < flaps))
            return airspeed
        if airframe.flaps is None or flaps == plan.flaps == now.setting.flaps:
            return airspeed
        settled = abs(now.setting.flaps - flaps) < s.flap_tolerance
        if flaps < plan.flaps:
            following = min(plan.flaps, *(detent for detent in airframe.flaps.detents if detent > flaps))
            allowed = s.placard_share * airframe.placard(following)
            if settled and now.airspeed < allowed + s.placard_slack * allowed:
                self.levers = self.levers._replace(flaps=following)
            airspeed = min(max(airspeed, s.descent_factor * now.least_airspeed), allowed)
        elif flaps > plan.flaps:
            following = max(plan.flaps, *(detent for detent in airframe.flaps.detents if detent < flaps))
            needed = s.flap_factor * least_between(self._least, following)
            if settled and now.airspeed > needed:
                self.levers = self.levers._replace(flaps=following)
            airspeed = max(airspeed, (1 + s.placard_slack) * needed)
        elif not settled:
            airspeed = max(airspeed, s.descent_factor * now.least_airspeed)
        return airspeed


def _feedback(loop: OuterLoop, state: Floats, inputs: Floats, now: Situation) -> Floats:
    return loop.state @ state + loop.inputs @ inputs + loop.gusts @ now.x[GUSTS : GUSTS + LINEAR_GUSTS]
