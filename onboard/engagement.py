"""The autopilot's state through one flight, and the work of one step."""

import math
from typing import NamedTuple

import numpy as np

from intervalq.identification.measurement import Measurement, Position
from intervalq.identification.online import screening
from intervalq.identification.online.belief import Belief, belief
from intervalq.identification.online.ekf import Frame
from intervalq.models import airframe as af
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import CEILING, true_per_equivalent
from intervalq.models.design.bank import LONGITUDINAL, Goals
from intervalq.models.design.filter_model import LATENCY, MASS
from intervalq.models.design.probing import every_probe
from intervalq.models.design.schedule import OperatingPoint
from intervalq.models.design.tuning import Tuning
from intervalq.models.envelope import Aeroplane, Setting, moved_towards
from intervalq.models.failures import SENSORS
from intervalq.models.problem import RISK
from intervalq.models.wind import FORWARD_GUST
from intervalq.onboard.events import Announcer, Cause
from intervalq.onboard.evidence import AssumptionTests
from intervalq.onboard.guidance import Guidance
from intervalq.onboard.guidance.plan import ApproachPlan, plan_approach
from intervalq.onboard.guidance.situation import Orders, Situation, within
from intervalq.onboard.laws import ControlLaw, Laws, Substitute
from intervalq.onboard.observer import Observer
from intervalq.onboard.probe import Probe, finish, new_probe
from intervalq.onboard.recovery import Recovery
from intervalq.onboard.redesign import Design, Redesigner
from intervalq.onboard.redesign.workshop import Workshop
from intervalq.onboard.scheduler import Points, Scheduler
from intervalq.onboard.status import Status
from intervalq.onboard.tube import Conditions

_FAULTS = {screening.MISSING: Cause.MISSING, screening.FROZEN: Cause.FROZEN, screening.WRONG: Cause.DISAGREES}
# The best effort flies under these.
_UNTRUSTED = {Status.SENSOR_FAULT, Status.UNKNOWN, Status.STALL, Status.ENVELOPE, Status.OUTSIDE}
_HEADING = Measurement._fields.index("heading")


class Ready(NamedTuple):
    """A schedule that is ready to fly: its points, their laws, and its aircraft at the `mass` of its first point."""

    points: Points
    laws: tuple[Laws, ...]
    aeroplane: Aeroplane
    mass: float


class Readings(NamedTuple):
    """A measurement `z`, `interval` seconds after the last, with whatever else is known of the aircraft."""

    z: Floats
    interval: float
    mass: float | None
    flaps: float | None
    gear: float | None
    position: Position | None


class Flies(NamedTuple):
    """What flies besides the stored controllers. A `substitute` stands in for their policies."""

    recovery: bool = True
    designs: bool = True
    substitute: Substitute | None = None


class Engagement:
    """Starts from its `first` readings near one `point` of a schedule, with the effectors at `action`."""

    def __init__(
        self, ready: Ready, point: int, tuning: Tuning, first: Readings, action: Floats, workshop: Workshop | None
    ) -> None:
        self._flies = Flies()
        self._ready, self._tuning, self.action, self._readings = ready, tuning, action, first
        self.bank, self.scheduler = ready.points.banks[point], Scheduler(ready.points, point, tuning.scheduling)
        levers = Setting(self.bank.airframe.flap_angle, float(self.bank.airframe.gear_down))
        self.setting = self._setting(first, levers, levers)
        self.observer = Observer(ready.aeroplane, self.bank, tuning, self._frame(first))
        self.observer.filter.x[MASS] = self.bank.airframe.mass / ready.mass - 1
        self.announcer, self._probe = Announcer(tuning.integrity.quiet_seconds), new_probe(self.bank)
        self._evidence, self._reasons, self.risk = AssumptionTests(self.bank, tuning.certifying), set[Status](), 1.0
        self.recovery = Recovery(self.bank, tuning.recovering)
        self._drift, self._on_time_from = self.bank.assumptions.pace.drift, 0.0
        self.redesigner, self.selected = Redesigner(tuning, self.announcer, workshop), 0
        self._hand_over()
        self._follow_schedule()
        self.guidance = Guidance(self.bank, tuning, self.announcer, self._situation(self._belief()))

    @property
    def mass(self) -> float:
        return self._ready.mass * (1 + self.observer.filter.x.item(MASS))

    @property
    def _gust(self) -> float:
        return math.sqrt(self.observer.filter.process.gust_variance.item(FORWARD_GUST))

    @property
    def _design_gust(self) -> float:
        return max(self.bank.assumptions.gust_sigma, self._tuning.doubts.calmest)

    @property
    def plan(self) -> ApproachPlan | None:
        """How the selected model would land."""
        gust = self.observer.airspeed_deviation
        return plan_approach(self._ready.points, self.selected, self.mass, self.setting.flaps, gust, self._tuning)

    def allow(self, flies: Flies) -> None:
        """Change what may fly."""
        before, self._flies = self._flies, flies
        self.recovery.active &= flies.recovery
        if not flies.designs:
            self.redesigner.forget(self.observer)
        if flies.substitute is not before.substitute:
            self._hand_over()

    def observe(self, readings: Readings, applied: Floats | None) -> None:
        """Take in the readings that follow `action`, or whatever was `applied` in its place."""
        self._reasons, self._readings = set(), readings
        if applied is not None and not np.array_equal(applied, self.action):
            self.action = applied
            self._reasons.add(Status.OVERRIDDEN)
        if abs(readings.interval / self.bank.dt - 1) > self._tuning.integrity.on_time:
            self._on_time_from = self.announcer.time + self._tuning.integrity.on_time_seconds
            for pilot in self.law.pilots.values():
                pilot.skip()
        if self.announcer.time < self._on_time_from:
            self._reasons.add(Status.TIMING)
        self.announcer.time = round(self.announcer.time + readings.interval, 6)
        self.setting = self._setting(readings, self.setting, self.guidance.levers)
        if readings.mass is not None:
            self.observer.filter.know_mass(readings.mass / self._ready.mass)
        self.observer.step(self._frame(readings))

    def command(self, orders: Orders) -> set[Status]:
        """Set `action` and `risk`, and return the reasons against certifying the step."""
        reasons = self._reasons | self._take_stock()
        known = self._belief()
        now = self._situation(known)
        if now.stalled:
            reasons.add(Status.STALL)
        goals = self.guidance.follow(orders, now)
        self._drift = 0.0 if goals.trade else self.bank.assumptions.pace.drift  # A glide path is fixed to the ground.
        if goals.trade:  # Guidance then closes loops of its own, which no certificate covers.
            reasons.add(Status.SET_POINT)
        unfit = self.law.borrowed or self.observer.is_unfit(self._tuning.recovering.misfit)
        if self._flies.recovery and self.recovery.watch(now, self.guidance.aim, unfit):
            reasons.add(Status.OUTSIDE)
        s, rougher = self._tuning.certifying, (self._gust / self._design_gust) ** 2
        pressure = (now.airspeed / self.law.airspeed) ** 2
        if not 1 / s.pressure_ratio <= pressure <= s.pressure_ratio:
            reasons.add(Status.ENVELOPE)
        conditions = Conditions(
            inflation=self._evidence.inflation,
            rougher=rougher,
            speed=now.greatest_airspeed * now.speed / now.airspeed,
            alpha=self.observer.filter.aeroplane.stall_alpha - self.law.stall_room,
            trusted=not goals.trade and reasons.isdisjoint(_UNTRUSTED) and self.observer.since_alarm > s.doubt_seconds,
            turning=1 / math.cos(max(abs(goals.bank), self.bank.assumptions.bank)) - 1,
            lively=pressure * self.bank.airframe.mass / now.mass * (1 + self.bank.assumptions.model_error),
        )
        reasons |= self._fly(now, known, goals, conditions)

        pilots = self.law.pilots.values()
        self.risk = 1.0 if reasons else min(sum(pilot.risk for pilot in pilots), 1.0)
        if self.risk > RISK and not reasons:
            reasons.add(max(pilots, key=lambda pilot: pilot.risk).too_risky(rougher))
        elif not reasons and self.announcer.time < s.correction_seconds:
            self.risk **= s.first_root
            reasons |= {Status.ESTIMATE} if self.risk > RISK else set()
        return reasons

    def _setting(self, readings: Readings, before: Setting, levers: Setting) -> Setting:
        """The flaps and the gear as they are given, or else as they would have followed the levers."""
        flaps, gear, _ = moved_towards(before, levers, self.bank.airframe, readings.interval)
        height = readings.position.height if readings.position else math.inf
        flaps, gear = (
            flaps if readings.flaps is None else readings.flaps,
            gear if readings.gear is None else readings.gear,
        )
        return Setting(flaps, gear, height if math.isfinite(height) else math.inf)

    def _frame(self, readings: Readings) -> Frame:
        return Frame(readings.z[:_HEADING], self.action, readings.interval, self.setting)

    def _belief(self) -> Belief:
        return belief(self.observer.filter, self.observer.selector.change, self._drift)

    def _situation(self, known: Belief) -> Situation:
        ekf, law, readings, x, mass = self.observer.filter, self.law, self._readings, known.x, self.mass
        speed, altitude = x.item(af.SPEED), min(x.item(af.ALTITUDE), CEILING)
        per_equivalent, flaps = true_per_equivalent(altitude), self.setting.flaps
        return Situation(
            interval=readings.interval,
            law=law,
            points=self._ready.points,
            scenario=self.selected,
            stalled=bool(law.stall and law.stall.watch(ekf.sight.expected[af.ALPHA])),
            mass=mass,
            speed=speed,
            altitude=altitude,
            bank_angle=x.item(af.BANK),
            heading=readings.z.item(_HEADING),
            airspeed=speed / per_equivalent,
            usual_airspeed=self._usual_airspeed,
            least_airspeed=self._least_airspeed * math.sqrt(mass),
            greatest_airspeed=ekf.aeroplane.fastest(altitude, flaps) / per_equivalent,
            stall_alpha=ekf.aeroplane.stall_alpha - law.stall_lost,
            setting=self.setting,
            position=readings.position,
            x=x,
            z=readings.z,
            latency=x.item(LATENCY),
            gust=self.observer.airspeed_deviation,
        )

    def _fly(self, now: Situation, known: Belief, goals: Goals, conditions: Conditions) -> set[Status]:
        """Set `action`, and return the controllers' reasons against certifying it."""
        law, warn, probe = self.law, self.announcer.warn, self._next_probe(goals)
        moved, reasons = law.datum.follow(law.pilots[LONGITUDINAL].point, self.bank.dt), set()
        rooms = law.throttle_room(self._tuning.certifying) if moved else {}
        commands = law.datum.commands.copy()
        for name, pilot in law.pilots.items():
            own = conditions._replace(throttle=rooms[name]) if rooms else conditions
            reasons |= pilot.step(known, goals, probe, own, commands)
            if pilot.inverted:
                warn(Cause.INVERTED, name)
            if pilot.strayed:
                warn(Cause.STRAYED, name)
        idle = law.idle_probe
        if (
            self.recovery.active
            and (planned := self.recovery.fly(now, self.guidance.aim, known, self.observer)) is not None
        ):
            warn(Cause.RECOVERING)
            commands, idle = planned, every_probe(self.bank)
        if law.stall and law.stall.active:
            warn(Cause.STALLED)
            law.stall.step(self.observer.filter.sight.expected[af.ALPHA], known.x[af.Q], known.x[af.PITCH], commands)
            law.pilots[LONGITUDINAL].engage()
        finish(commands, probe, idle, known.actuators, self.bank.dt)
        if self.recovery.active:
            self.recovery.probed = probe.level * idle @ probe.phase.real
        self.action = commands
        return reasons

    def _next_probe(self, goals: Goals) -> Probe:
        """Rough air hides a weak surface, so the probe grows with it, except on the glide path."""
        s, (phase, turn, level) = self._tuning.steering, self._probe
        rougher = self._gust / max(s.rough_from * self.bank.assumptions.gust_sigma, self._tuning.doubts.calmest)
        wanted = 1.0 if self.observer.identifying or self._evidence.suspect else s.resting_probe
        wanted *= 1.0 if goals.trade else min(max(rougher**2, 1.0), s.roughest_probe)
        self._probe = Probe(phase, turn, level + within(wanted - level, 1 / s.probe_frames))
        return self._probe

    @property
    def _chosen_design(self) -> Design | None:
        return self.redesigner.current if self.observer.selector.on_design else None

    def _hand_over(self) -> None:
        trim, stored = self.bank.trim.state, self._ready.laws[self.scheduler.point][self.selected]
        self.design, self.observer.selector.flyable = self._chosen_design, not stored.borrowed
        self.scenario = self.design.scenario if self.design else self.bank.scenarios[self.selected]
        self.law: ControlLaw = self.design.law.with_stall_of(stored) if self.design else stored
        self._usual_airspeed = float(trim[af.SPEED] / true_per_equivalent(trim[af.ALTITUDE]))
        self._find_least_airspeed()
        self.law.engage(self._flies.substitute)

    def _find_least_airspeed(self) -> None:
        """For a mass of 1 kg. An estimate does not show an early stall, so a design keeps the nearest model's speed."""
        own = self.law.advice.min_airspeed / math.sqrt(self.bank.airframe.mass) if self.design else 0.0
        self._least_airspeed = max(self.scheduler.least_airspeed(self.selected), own)

    def _follow_schedule(self) -> None:
        """The selector picks the failure and the scheduler the point, and neither resets the other."""
        observer, scheduler, x = self.observer, self.scheduler, self.observer.filter.x
        now = OperatingPoint(min(x.item(af.ALTITUDE), CEILING), x.item(af.SPEED), self.setting.flaps)
        if moved := scheduler.follow(now, observer.selector.selected):
            observer.move(scheduler, moved)
            self._find_least_airspeed()
        bank, selected = self._ready.points.banks[scheduler.point], observer.selector.selected
        if bank is not self.bank:
            observer.scale_to(bank)
            self.redesigner.forget(observer)
        stays = bank is self.bank and self._chosen_design is self.design and (self.design or selected == self.selected)
        self.bank, self.selected = bank, selected
        if not stays:
            self._hand_over()

    def _take_stock(self) -> set[Status]:
        """Act on what the observer has found, and return the reasons that it gives against certifying."""
        observer, selector, announcer, reasons = self.observer, self.observer.selector, self.announcer, set()
        if observer.filter.alarmed:
            announcer.warn(Cause.ALARM)
        if self._flies.designs:
            self.redesigner.follow(observer, self.bank)
        before = self.scenario.name
        self._follow_schedule()
        if self.scenario.name != before:
            cause = Cause.FITS_BETTER if selector.held is None else Cause.HELD
            announcer.say(cause, self.scenario.name, scenario=self.scenario, lead=selector.won_by, plan=self.plan)
        if selector.unknown:
            announcer.warn(Cause.NO_MODEL)
        if self.law.refused:
            announcer.warn(Cause.REFUSED, self.scenario.name, why=self.law.refused)
        if selector.unknown or self.law.borrowed:
            reasons.add(Status.UNKNOWN)
        for name, health in zip(SENSORS, observer.filter.health.tolist(), strict=True):
            if health in _FAULTS:
                announcer.warn(_FAULTS[health], name)
                reasons.add(Status.SENSOR_FAULT)
        if observer.doubted or observer.filter.discarded:
            reasons.add(Status.SENSOR_FAULT)
        if observer.since_alarm <= self._tuning.certifying.doubt_seconds:
            reasons.add(Status.IDENTIFYING)
        return reasons | self._evidence.weigh(observer, self.law.gains)
