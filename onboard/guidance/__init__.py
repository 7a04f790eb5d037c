"""From the crew's commands to the goals of the axes. A command that is held back raises an event that says why."""

import math

from intervalq.models.airframe import GRAVITY
from intervalq.models.design.bank import LATERAL, LONGITUDINAL, Bank, Goals
from intervalq.models.design.tuning import Tuning
from intervalq.models.envelope import Setting
from intervalq.onboard.events import Announcer, Cause
from intervalq.onboard.guidance.landing import Landing
from intervalq.onboard.guidance.situation import Aim, Orders, Situation, within

_SPEED, _PATH, _BANK = range(3)  # The order of `Assumptions.command_rates`.


class Guidance:
    """Keeps the commands to what the aircraft can do, and takes them up gradually.

    Attributes
    ----------
    aim
        The latest goals, whatever law flies them.
    levers
        The flaps and the gear that it asks for.
    landing
        The way to the runway, while it is ordered to land.
    """

    def __init__(self, bank: Bank, tuning: Tuning, announcer: Announcer, now: Situation) -> None:
        self._assumptions, self._settings, self._tuning, self._dt = bank.assumptions, tuning.commanding, tuning, bank.dt
        self._announcer, self._rates = announcer, bank.assumptions.command_rates.tolist()
        self.airspeed, self.path, self.bank_angle = now.airspeed, 0.0, now.bank_angle
        self.levers, self._short = now.setting, dict.fromkeys(("airspeed", "path", "bank"), 0.0)
        self.landing: Landing | None = None
        self.aim = Aim(now.speed, 0.0, now.bank_angle)

    def follow(self, orders: Orders, now: Situation) -> Goals:
        """The goals for this frame."""
        if orders.runway is None:
            self.landing, self.levers = None, Setting(now.setting.flaps, now.setting.gear)
            goals = self._cruise(orders, now)
            self._report_shortfalls(goals, now)
            return goals
        self.landing = landing = self.landing or Landing(self._tuning, self._announcer, self._dt, now, orders.runway)
        wanted = landing.follow(now, orders.runway)
        self.levers, s = landing.levers, self._tuning.approaching
        # On the glide path it may be unable to slow down, and a set point far from it would spoil the loop on height.
        airspeed = max(wanted.airspeed, self._slowest(now), bool(wanted.glide) * s.slowing * now.airspeed)
        self._take_up_speed(min(airspeed, self._fastest(now)), s.speed_rate, now)
        self._take_up_bank(
            0.0 if now.stalled else within(wanted.bank, self._most_bank(now)),
            s.final_bank_rate if wanted.glide else s.bank_rate,
            now,
        )
        if wanted.glide:
            self.path = wanted.path
            goals = self._goals(now)._replace(trade=1.0)
            self.aim = self.aim._replace(glide=wanted.glide)
            return goals
        self._take_up_path(wanted.path, now)
        return self._goals(now)

    def _cruise(self, orders: Orders, now: Situation) -> Goals:
        s, bank_angle, path = self._settings, orders.bank, orders.path
        if orders.heading is not None:
            error = math.remainder(orders.heading - now.heading, math.tau) if math.isfinite(now.heading) else 0.0
            turning = within(math.atan(now.speed * error / (s.hold_seconds * GRAVITY)), self._assumptions.bank)
            bank_angle = now.law.straight_bank(now.speed) + turning
        if orders.altitude is not None:
            path = within((orders.altitude - now.altitude) / (s.hold_seconds * now.speed), s.hold_path)
        slowest, fastest = self._slowest(now), self._fastest(now)
        if now.law.airspeed > s.raised * now.usual_airspeed:
            slowest = max(slowest, now.law.airspeed)
        wanted = now.law.airspeed if orders.airspeed is None else orders.airspeed
        airspeed = min(max(wanted, slowest), fastest)
        if orders.airspeed is not None and airspeed != wanted:
            cause = Cause.TOO_SLOW if wanted < airspeed else Cause.TOO_FAST
            self._announcer.warn(cause, "airspeed", wanted=wanted, flown=airspeed)
        self._take_up_speed(airspeed, self._rates[_SPEED], now)
        self._take_up_path(self._limited("path", path, s.most_path), now)
        bank_angle = 0.0 if now.stalled else self._limited("bank", bank_angle, self._most_bank(now))
        self._take_up_bank(bank_angle, self._rates[_BANK], now)
        return self._goals(now)

    def _slowest(self, now: Situation) -> float:
        return now.least_airspeed * (self._settings.damaged_factor if now.scenario else self._settings.stall_factor)

    def _fastest(self, now: Situation) -> float:
        return max(
            self._settings.fastest(now.greatest_airspeed, now.gust * now.airspeed / now.speed), self._slowest(now)
        )

    def _most_bank(self, now: Situation) -> float:
        return min(now.law.advice.max_bank, self._settings.most_bank)

    def _limited(self, subject: str, angle: float, most: float) -> float:
        if abs(angle) > most:
            self._announcer.warn(Cause.TOO_STEEP, subject, wanted=angle, flown=within(angle, most))
        return within(angle, most)

    def _take_up_speed(self, airspeed: float, rate: float, now: Situation) -> None:
        self.airspeed += within(airspeed - self.airspeed, rate * now.interval)
        self.airspeed = max(self.airspeed, self._settings.stall_factor * now.least_airspeed)
        self.airspeed = min(self.airspeed, self._settings.overspeed_factor * now.greatest_airspeed)

    def _take_up_path(self, path: float, now: Situation) -> None:
        self.path += within(path - self.path, self._rates[_PATH] * now.interval)

    def _take_up_bank(self, angle: float, rate: float, now: Situation) -> None:
        self.bank_angle += within(angle - self.bank_angle, rate * now.interval)

    def _goals(self, now: Situation) -> Goals:
        self.aim = Aim(self.airspeed * now.speed / now.airspeed, self.path, self.bank_angle)
        return Goals(speed=self.aim.speed - now.law.speed, path=self.path, bank=self.bank_angle)

    def _report_shortfalls(self, goals: Goals, now: Situation) -> None:
        """Announce a goal that the set points have long been unable to meet."""
        s, pitch, roll = self._settings, now.law.pilots[LONGITUDINAL], now.law.pilots[LATERAL]
        per_true = now.airspeed / now.speed
        reached = (now.law.speed + pitch.reached("speed")) * per_true
        for subject, wanted, flown, slack in (
            ("airspeed", self.airspeed, reached, s.short_speed * now.airspeed),
            ("path", goals.path, pitch.reached("path"), s.short_path),
            ("bank", goals.bank, roll.reached("bank"), s.short_bank),
        ):
            self._short[subject] = self._short[subject] + now.interval if abs(flown - wanted) > slack else 0.0
            if self._short[subject] > s.short_seconds:
                limit = (roll if subject == "bank" else pitch).fullest()
                self._announcer.warn(Cause.OUT_OF_REACH, subject, wanted=wanted, flown=flown, limit=limit)
