"""On the way to the runway: keep the plan up to date, and move the flaps towards it as the speed allows."""

import math

from intervalq.models.design.tuning import Tuning
from intervalq.onboard.events import Announcer, Cause
from intervalq.onboard.guidance.plan import ApproachPlan, least_airspeeds, least_between, plan_approach
from intervalq.onboard.guidance.situation import Situation


class Configurer:
    """Holds the `plan`, the lever of the `flaps`, and the strongest recent deviation of the `gust`."""

    def __init__(self, tuning: Tuning, announcer: Announcer, now: Situation) -> None:
        self._tuning, self._settings, self._announcer = tuning, tuning.approaching, announcer
        self.plan, self.flaps, self.gust = (
            ApproachPlan(now.setting.flaps, now.airspeed, False),
            now.setting.flaps,
            now.gust,
        )
        self._scenario, self._mass, self._planned_gust = -1, math.nan, math.nan
        self._announced, self._waited = math.nan, 0.0
        self._airframe, self._descent_airspeed = now.points.banks[0].airframe, now.airspeed

    def replan(self, now: Situation, height: float, settled: bool) -> None:
        """Plan again for another model. Until the approach is `settled`, do so for another mass or weather too."""
        s = self._settings
        self._waited += now.interval
        # The air is calmer at the gate than above it or at the ground, which must not tempt it to more flaps.
        remembered = self.gust * math.exp(-now.interval / s.weather_seconds * (height > s.gear_height))
        self.gust = max(now.gust, remembered) if self._waited > s.first_plan_seconds else now.gust
        alike = abs(now.mass / self._mass - 1) < s.replan_mass and abs(self.gust - self._planned_gust) < s.replan_gust
        if now.scenario == self._scenario and (alike or settled):
            return
        scenario = now.scenario if now.points.flown[:, now.scenario].any() else 0
        self._least = least_airspeeds(now.points, scenario, now.mass) or {now.setting.flaps: now.least_airspeed}
        plan = plan_approach(now.points, scenario, now.mass, now.setting.flaps, self.gust, self._tuning)
        plan = plan or ApproachPlan(now.setting.flaps, now.law.airspeed, False)
        self._scenario, self._mass, self._planned_gust, self.plan = now.scenario, now.mass, self.gust, plan

    def descent_airspeed(self, now: Situation) -> float:
        """The airspeed to fly before it configures."""
        least = self._settings.descent_factor * now.least_airspeed
        return max(self._descent_airspeed, now.law.airspeed if now.scenario else 0.0, least)

    def configure(self, now: Situation, height: float) -> float:
        """Move the flaps' lever by a detent if it is time, and return the airspeed to fly."""
        s, plan, airframe, flaps = self._settings, self.plan, self._airframe, self.flaps
        if plan.flaps != self._announced and self._waited > s.first_plan_seconds:
            self._announced = plan.flaps
            self._announcer.say(Cause.PLAN, plan=plan)
        if self._waited <= s.first_plan_seconds:
            return self.descent_airspeed(now)
        if airframe.flaps is None:
            return plan.airspeed
        more = min((detent for detent in airframe.flaps.detents if detent > flaps), default=flaps)
        less = max((detent for detent in airframe.flaps.detents if detent < flaps), default=flaps)
        there, safe = abs(now.setting.flaps - flaps) < s.flap_tolerance, s.descent_factor * now.least_airspeed
        if now.airspeed > airframe.placard(flaps) - self.gust:
            self.flaps = less  # The flaps are relieved before they are overloaded.
        elif flaps < plan.flaps:
            allowed = self._tuning.commanding.fastest(airframe.placard(more), self.gust)
            allowed = min(
                allowed, max(airframe.placard(more) - s.gust_room * self.gust, s.flap_factor * now.least_airspeed)
            )
            if there and height > s.settled_height and now.airspeed < (1 + s.placard_slack) * allowed:
                self.flaps = min(more, plan.flaps)
            return min(max(plan.airspeed, safe), allowed)
        elif flaps > plan.flaps:
            needed = s.flap_factor * least_between(self._least, less)
            if (there and now.airspeed > needed) or now.setting.flaps < flaps - s.flap_tolerance:
                self.flaps = max(less, plan.flaps)
            return max(plan.airspeed, (1 + s.placard_slack) * needed)
        return plan.airspeed if there else max(plan.airspeed, safe)
