"""From anywhere to the runway: descend, slow down and configure, capture the glide path, flare and touch down."""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from intervalq.models.airframe import GRAVITY, MOTIONS
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import SEA_LEVEL_DENSITY
from intervalq.models.design.bank import LATERAL, LONGITUDINAL
from intervalq.models.design.filter_model import GUSTS
from intervalq.models.design.tuning import Tuning
from intervalq.models.envelope import GROUND_FADING, Setting
from intervalq.models.wind import LINEAR_GUSTS, shear
from intervalq.onboard.events import Announcer, Cause
from intervalq.onboard.guidance.configuration import Configurer
from intervalq.onboard.guidance.navigation import Navigator
from intervalq.onboard.guidance.outer import OuterLoop, height_loop, offset_loop
from intervalq.onboard.guidance.profile import Pushes, foreseen, height_at, joins_at, new_profile
from intervalq.onboard.guidance.situation import Glide, Situation, thrust_room, within
from intervalq.onboard.laws import ControlLaw


class Leg(Enum):
    OUTBOUND = auto()
    INBOUND = auto()
    FINAL = auto()


class Wanted(NamedTuple):
    """An equivalent airspeed, a path and a bank. On the `glide` the path comes before the speed, and at once."""

    airspeed: float
    path: float
    bank: float
    glide: Glide | None


class _Loops(NamedTuple):
    height: OuterLoop
    offset: OuterLoop


class Landing:
    """One approach, and any more that it needs.

    Attributes
    ----------
    levers
        The flaps and the gear that it now asks for.
    """

    def __init__(self, tuning: Tuning, announcer: Announcer, dt: float, now: Situation, runway: float) -> None:
        self._settings, self._hold_seconds = tuning.approaching, tuning.commanding.hold_seconds
        self._announcer, self._dt, self._wing = announcer, dt, now.points.banks[0].airframe.gear.height
        self._fading = GROUND_FADING * now.points.banks[0].airframe.span
        self._navigator = Navigator(self._settings.navigation_rate, now, runway)
        self._configurer = Configurer(tuning, announcer, now)
        self.levers, self.leg, self._side = Setting(now.setting.flaps, round(now.setting.gear)), Leg.INBOUND, 1.0
        self._loops: dict[tuple[ControlLaw, bool], _Loops] = {}
        self._leans, self._headwind, self._bias, self._path, self._joined = np.zeros(2), 0.0, 0.0, 0.0, 0.0
        self._before = now.x[:MOTIONS]

    def follow(self, now: Situation, runway: float) -> Wanted:
        s, configurer = self._settings, self._configurer
        (along, right, height), (forward, drift, rising) = self._navigator.follow(now, runway)
        self._take_stock(
            now, height, (now.speed * math.cos(now.heading - runway) - forward) / shear(height + self._wing)
        )
        turning = math.tan(max(min(s.turning_bank, now.law.advice.max_bank), s.ground_bank))
        radius, to_gate = s.turn_margin * (forward**2 + drift**2) / (GRAVITY * turning), self._gate - along
        descent = self._gate_height + math.tan(s.descent) * math.hypot(max(to_gate, 0.0), right)
        self._choose_leg(to_gate, right, height - self._gate_height - to_gate * self._profile.glide, height, radius)
        bank = self._bank(now, to_gate, right, math.atan2(drift, forward), radius, height)

        airspeed = configurer.configure(now, height) if height < s.flap_height else configurer.descent_airspeed(now)
        lower = height < s.gear_height or (self.leg is Leg.INBOUND and height - descent > s.too_high)
        self.levers = Setting(configurer.flaps, max(self.levers.gear, float(lower)))
        if self.leg is Leg.FINAL:
            path, climb = self._glide_path(now, along, height, forward)
        else:
            # It never climbs to meet the descent, unless it is below the gate's height.
            climb = to_level = (self._gate_height - height) / self._hold_seconds
            if self.leg is Leg.INBOUND and height > self._gate_height:
                climb = min(max((descent - height) / self._hold_seconds - forward * math.tan(s.descent), to_level), 0.0)
            path = self._path = within(climb / now.speed, s.steepest)
            climb = (now.law.pilots[LONGITUDINAL].reached("path") - self._bias) * now.speed
        if height > s.bank_height:
            self._bias = within(
                self._bias + (climb - rising) / now.speed * now.interval / (s.bias_lags * self._loop.height.lag),
                s.most_bias,
            )
        self._before = now.x[:MOTIONS]
        glide = Glide(self._profile, along, height, forward, self._headwind) if self.leg is Leg.FINAL else None
        return Wanted(airspeed, path + self._bias, bank, glide)

    def _take_stock(self, now: Situation, height: float, headwind: float) -> None:
        """Bring the plan, the wind, the outer loops and the profile up to date. Near the ground they are left alone."""
        s, law, final = self._settings, now.law, self.leg is Leg.FINAL
        if not final or height > s.bank_height:
            self._configurer.replan(now, height, final)
            if math.isfinite(headwind):
                self._headwind += (headwind - self._headwind) * min(now.interval / s.wind_seconds, 1.0)
        # The loops are designed again on the glide path, for the weather that has been met by then.
        if (law, final) not in self._loops:
            gust, trim = max(self._configurer.gust, s.least_gust), law.trim.state
            self._loops[law, final] = _Loops(
                height_loop(law.pilots[LONGITUDINAL], trim, _ground(now), gust, s),
                offset_loop(law.pilots[LATERAL], trim, gust, s),
            )
        self._loop = self._loops[law, final]
        speed = self._configurer.plan.airspeed
        if not final:
            self._gate_height = max(s.gate, s.final_seconds * speed * math.tan(s.glide))
        if not final or height > s.settled_height:
            if law.pilots[LONGITUDINAL].by_thrust:
                s = s._replace(
                    touchdown=s.seconds_by_thrust * speed, sink=s.sink_by_thrust, settle_seconds=s.settle_by_thrust
                )
            aim = s.touchdown + s.headwind_seconds * self._headwind
            self._profile = new_profile(
                max(speed - self._headwind, speed / 2), self._loop.height.lag, aim, self._wing, s
            )
            self._gate = joins_at(self._profile, self._gate_height)

    def _choose_leg(self, to_gate: float, right: float, above_glide: float, height: float, radius: float) -> None:
        s = self._settings
        if self.leg is Leg.OUTBOUND:
            if to_gate > max(2 * radius, (height - self._gate_height) / math.tan(s.glide)):
                self.leg = Leg.INBOUND
        elif self.leg is Leg.INBOUND:
            too_high = height - self._gate_height - s.gate_depth * self._gate_height > math.tan(
                s.steepest
            ) * math.hypot(max(to_gate, 0.0), right)
            if (
                to_gate <= 0
                and abs(right) < s.gate_width * self._gate_height
                and above_glide < s.gate_depth * self._gate_height
                and height > 0
            ):
                self.leg = Leg.FINAL
            elif too_high or to_gate <= 0:
                self.leg, self._side = Leg.OUTBOUND, math.copysign(1.0, right)
                self._announcer.say(Cause.GOING_ROUND)

    def _most_bank(self, now: Situation, height: float) -> float:
        s = self._settings
        most = s.turning_bank if self.leg is not Leg.FINAL else s.final_bank
        if self.leg is Leg.FINAL and height < s.bank_height:
            most = s.ground_bank + (most - s.ground_bank) * max(height, 0.0) / s.bank_height
        return max(min(most, now.law.advice.max_bank), s.ground_bank)

    def _bank(self, now: Situation, to_gate: float, right: float, track: float, radius: float, height: float) -> float:
        s, loop, pilot = self._settings, self._loop.offset, now.law.pilots[LATERAL]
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
        # So does the bank: it must be able to roll out, at half its rate, by the time that the track is right.
        pull = within(loop.rate.item() * now.speed * error, math.sqrt(s.bank_rate * now.speed * abs(error) / GRAVITY))
        turning = (
            -pull - self._feedback(loop, pilot.state + loop.moves[: len(pilot.state)] @ turned, turned, now).item()
        )
        most = self._most_bank(now, height)
        bank = within(straight + within(turning, most), max(most, abs(straight) + s.ground_bank / 2))
        return bank - straight * (self.leg is Leg.FINAL) * min(max(1 - height / s.level_height, 0.0), 1.0)

    def _glide_path(self, now: Situation, along: float, height: float, forward: float) -> tuple[float, float]:
        """Lean the set point, and return the path to aim it at, and the rate of climb that should follow."""
        s, profile, loop, pilot = self._settings, self._profile, self._loop.height, now.law.pilots[LONGITUDINAL]
        wanted, slope = height_at(profile, along)
        planned = slope * forward / now.speed
        coming = foreseen(
            profile, loop.ahead, along, forward * self._dt, Pushes(forward / now.speed, self._headwind, self._fading)
        )
        above = within(height - wanted, s.most_pull * loop.lag * (1 + s.pull_by_thrust * pilot.by_thrust))
        self._joined = min(self._joined + now.interval / s.joining_seconds, 1.0)
        leans = -self._joined * (self._feedback(loop, pilot.state, self._leans, now) + loop.place * above + coming)
        least, most = thrust_room(now)
        # The lean in pitch counts on the one in thrust, and would run away if it did not allow for that one's stop.
        thrust = min(max(leans[1], least), most)
        self._leans[:] = leans[0] + loop.makes_up * (leans[1] - thrust), thrust
        pilot.lean[:] = loop.moves @ self._leans
        return self._path + self._joined * (planned - self._path), slope * forward - above / loop.lag

    def _feedback(self, loop: OuterLoop, state: Floats, inputs: Floats, now: Situation) -> Floats:
        gusts, moved = now.x[GUSTS : GUSTS + LINEAR_GUSTS], now.x[:MOTIONS] - self._before
        return loop.state @ state + loop.inputs @ inputs + loop.motions @ moved + loop.gusts @ gusts


def _ground(now: Situation) -> dict[str, float]:
    """The accelerations that the ground adds at touchdown, where the set point cannot take them out."""
    a = now.points.banks[0].airframe
    load = now.law.pilots[LONGITUDINAL].by_thrust * 0.5 * SEA_LEVEL_DENSITY * now.airspeed**2 * a.area / now.mass
    pitching = load * a.chord * a.gear.ground_pitching * a.mass / a.inertia[1, 1]
    return {"alpha": -load * a.gear.ground_lift / now.speed, "q": float(pitching)}
