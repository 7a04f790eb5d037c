"""From the crew's commands to the goals of the axes. A command that is held back raises an event that says why."""

import math

from intervalq.models.airframe import ALPHA, GRAVITY, PITCH, Q
from intervalq.models.design.bank import LATERAL, LONGITUDINAL, Bank, Goals
from intervalq.models.design.tuning import Tuning
from intervalq.models.envelope import Setting
from intervalq.onboard.events import Announcer, Cause
from intervalq.onboard.guidance.landing import Landing
from intervalq.onboard.guidance.situation import Orders, Situation, thrust_room, within

_SPEED, _PATH, _BANK = range(3)  # The order of `Assumptions.command_rates`.


class Guidance:
    """Keeps the commands to what the aircraft can do, and takes them up gradually.

    Attributes
    ----------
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

    def follow(self, orders: Orders, now: Situation) -> Goals:
        """The goals for this frame."""
        if orders.runway is None:
            self.landing, self.levers = None, Setting(now.setting.flaps, now.setting.gear)
            goals = self._cruise(orders, now)
            self._report_shortfalls(goals, now)
            return self._pull_out(goals, now)
        self.landing = landing = self.landing or Landing(self._tuning, self._announcer, self._dt, now, orders.runway)
        wanted = landing.follow(now, orders.runway)
        self.levers, s = landing.levers, self._tuning.approaching
        self._take_up_speed(min(max(wanted.airspeed, self._slowest(now)), self._fastest(now)), s.speed_rate, now)
        self._take_up_bank(
            0.0 if now.stalled else within(wanted.bank, self._most_bank(now)),
            s.final_bank_rate if wanted.precise else s.bank_rate,
            now,
        )
        if wanted.precise:
            self.path = wanted.path
            return self._goals(now)._replace(trade=1.0)
        self._take_up_path(wanted.path, now)
        return self._pull_out(self._goals(now), now)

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
        # An aircraft that is too slow to trim would stall if it held its path. With thrust alone it cannot hold it: it
        # dives by itself, and needs all its thrust to come out of that.
        short = 0.0 if now.law.pilots[LONGITUDINAL].by_thrust else min(now.airspeed - now.least_airspeed, 0.0)
        dive = within(short / (GRAVITY * self._settings.dive_seconds), self._settings.most_path)
        faster = self.airspeed * now.speed / now.airspeed - now.law.speed
        return Goals(speed=faster, path=self.path + dive, bank=self.bank_angle)

    def _pull_out(self, goals: Goals, now: Situation) -> Goals:
        """With thrust alone, meet a dive or a zoom with more of the engines than the controller's share."""
        s, pilot, x = self._tuning.approaching, now.law.pilots[LONGITUDINAL], now.x
        if not pilot.by_thrust:
            return goals
        below = goals.path - (x.item(PITCH) - x.item(ALPHA) + s.swing_seconds * x.item(Q))
        beyond, (least, most) = below - within(below, s.swing), thrust_room(now)
        pilot.lean[:] = pilot.of_engines * min(max(beyond / s.full_swing, least), most)
        return goals._replace(trade=float(beyond != 0))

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
