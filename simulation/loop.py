"""The closed loop: plant, sensors and autopilot."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from intervalq.controllers.database import Database
from intervalq.identification.measurement import Measurement
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Bank, choose_bank
from intervalq.models.design.filter_model import GUSTS, PARAMETERS
from intervalq.models.envelope import Setting
from intervalq.models.failures import HEALTHY, Failure
from intervalq.onboard.autopilot import Autopilot, Command
from intervalq.onboard.events import Event
from intervalq.simulation.claims import Claims
from intervalq.simulation.flight import STATUSES, Flight
from intervalq.simulation.loss import GROUND_CONTACT, UNRECOVERED, Judge, overloaded
from intervalq.simulation.nearest import right_models
from intervalq.simulation.plant import TRUTH, PlantMaker, TablePlant
from intervalq.simulation.plant.model_plant import model_plants, shipped_plant
from intervalq.simulation.rivals.controller import steer
from intervalq.simulation.rivals.variants import Variant, take_up, variant_name
from intervalq.simulation.sensors import Sensors
from intervalq.simulation.touchdown import SURVIVABLE, touchdown_between
from intervalq.simulation.trial import SECONDS_AFTER_FAILURE, Strike, Trial, find_failure, landing, turns
from intervalq.simulation.upset import Upset

_STATUS_NUMBERS = {status: number for number, status in enumerate(STATUSES)}


def plant_maker(plant: str | PlantMaker | None) -> PlantMaker:
    """The plant of that name: "table" for the database's own airframe, or an aircraft that is a function or JSBSim's.

    None is the function of a shipped aircraft where the database was made from one, and otherwise the table.
    """
    if callable(plant):
        return plant
    return TablePlant if plant == "table" else shipped_plant if plant is None else model_plants(plant)


class _Recorder:
    """A row for each frame of a flight."""

    def __init__(self, bank: Bank, frames: int) -> None:
        self.truth, self.measurements = np.zeros((frames, len(TRUTH))), np.zeros((frames, len(Measurement._fields)))
        self.commands = np.zeros((frames, len(bank.airframe.effectors)))
        self.settings, self.limits = np.zeros((2, frames, 2))
        self.estimates, self.variances = np.zeros((2, frames, PARAMETERS + len(bank.parameters)))
        self.choices, self.conditions = np.zeros((frames, 3), dtype=np.int64), bank.schedule or (bank.name,)
        self.risks, (self.touched, self.recovering, self.redesigned) = np.ones(frames), np.zeros((3, frames), bool)

    def write(self, frame: int, autopilot: Autopilot, command: Command, action: Floats) -> None:
        observer, kept = autopilot.observer, self.estimates.shape[1]
        self.commands[frame], point = action, self.conditions.index(command.condition)
        self.choices[frame] = observer.selector.selected, _STATUS_NUMBERS[command.status], point
        self.recovering[frame], self.redesigned[frame] = autopilot.recovering, observer.selector.on_design
        self.estimates[frame], self.variances[frame] = observer.filter.x[:kept], observer.filter.P.diagonal()[:kept]


def _wanted_banks(trial: Trial, time: Floats, roll_rate: float) -> Floats:
    wanted, before = np.zeros(len(time)), 0.0
    for start, target in trial.banks:
        wanted += np.sign(target - before) * np.clip(roll_rate * (time - start), 0, abs(target - before))
        before = target
    return wanted


def fly(
    autopilot: Autopilot,
    trial: Trial,
    variant: Variant = "switching",
    plant: str | PlantMaker | None = None,
    watch: Callable[[float, Command], None] | None = None,
) -> Flight:
    """Fly one trial. The autopilot must have the trial's condition in its schedule, and is reset first.

    `watch` is called with the time and the command after each of its steps.
    """
    autopilot.reset(condition=trial.condition)
    bank, dt = autopilot.bank, autopilot.dt
    frames = round((trial.failure_time + trial.seconds) / dt) + 1
    aircraft = plant_maker(plant)(bank, trial, frames)
    sensors, log = Sensors(bank.assumptions, trial, frames), _Recorder(bank, frames)
    judge = Judge(dt, bank.assumptions.loss)
    supervise, rival = take_up(variant, autopilot, trial, aircraft.airframe)
    autopilot.reset(aircraft.commands, trial.left_out, trial.condition, repeatable=True)

    time = np.arange(frames, dtype=np.float64) * dt
    wanted = _wanted_banks(trial, time, bank.assumptions.command_rates[-1])
    arrives = np.append(True, trial.random("missed").uniform(size=frames - 1) >= trial.missed)
    events: list[Event] = []
    claims, upset, action = Claims(trial, time), Upset(bank.airframe, trial), aircraft.commands
    rivals_from = trial.rivals_from
    frame, loss, ours, runway = 0, "", action, 0.0 if trial.start else None
    for frame, (now, bank_angle, arrived) in enumerate(
        zip(time.tolist(), wanted.tolist(), arrives.tolist(), strict=True)
    ):
        log.truth[frame], (flaps, gear, _) = aircraft.truth(), aircraft.setting
        log.measurements[frame], log.settings[frame] = sensors.read(log.truth[frame], frame, now), (flaps, gear)
        if arrived:
            supervise(now, log.measurements[frame])
            command = autopilot.step(
                log.measurements[frame],
                bank=bank_angle,
                airspeed=trial.airspeed,
                altitude=trial.altitude,
                runway=runway,
                applied=None if action is ours else action,
                time=now,
                flaps=flaps,
                gear=gear,
                position=sensors.position(frame) if trial.start else None,
            )
            ours = command.action
            theirs = steer(rival, autopilot, now, log.measurements[frame], action) if rival else ours
            action = upset.hold(now, action, theirs if now >= rivals_from else ours)
            events += command.events
            log.risks[frame] = command.risk
            log.touched[frame] = claims.check(frame, log.truth[frame], autopilot.law, command)
            log.touched[frame] |= overloaded(log.truth[frame], bank.assumptions.load_limits)
            if watch:
                watch(now, command)
        log.write(frame, autopilot, command, action)
        log.limits[frame] = limits = aircraft.limits()
        if loss := judge.verdict(log.truth[frame], *limits):
            break
        aircraft.step(action, now, Setting(command.flaps, command.gear))

    touchdown = touchdown_between(*log.truth[frame - 1 : frame + 1]) if trial.start and loss == GROUND_CONTACT else None
    if touchdown:
        faults = touchdown.beyond(SURVIVABLE)
        loss = f"a touchdown that was {' and '.join(faults)}" if faults else ""
    elif not loss:
        loss = UNRECOVERED if judge.stalled_for else "it never reached the runway" if trial.start else ""
    flown, parameters = slice(frame + 1), autopilot.observer.filter.parameters
    selections, statuses, points = log.choices[flown].T
    return Flight(
        bank=bank,
        trial=trial,
        variant=variant_name(variant),
        plant=aircraft.name,
        time=time[flown],
        truth=log.truth[flown],
        measurements=log.measurements[flown],
        states=log.estimates[flown, :GUSTS],
        parameters=log.estimates[flown, parameters],
        deviations=np.sqrt(log.variances[flown, parameters]),
        commands=log.commands[flown],
        wanted_bank=wanted[flown],
        selections=selections,
        statuses=statuses,
        events=tuple(events),
        right=right_models(bank, aircraft.airframe, trial.failure),
        loss=loss,
        conditions=log.conditions,
        points=points,
        settings=log.settings[flown],
        limits=log.limits[flown],
        touchdown=touchdown,
        risks=log.risks[flown],
        touched=log.touched[flown],
        tails=claims.tails(),
        recovering=log.recovering[flown],
        redesigned=log.redesigned[flown],
        designs=tuple(autopilot.designs),
    )


def bank_with(database: Database, failure: str, condition: str | None) -> Bank:
    """The named condition's bank, or else the first at which a failure of this family strikes."""
    family = failure.partition(":")[0]
    having = (row["bank"] for row in database.scenarios if row["name"].partition(":")[0] == family)
    bank = choose_bank(database.banks, condition or next(having, None))
    where = next((s.failure.conditions for s in bank.scenarios if s.failure.family == family), ())
    return bank if condition or not where else database.banks[where[0]]


def simulate(
    database: Database,
    failure: str | Failure = HEALTHY,
    *,
    condition: str | None = None,
    seed: int = 0,
    switching: bool = True,
    at: float = 15.0,
    seconds: float = SECONDS_AFTER_FAILURE,
    gust_sigma: float | str = "light",
    turning: bool = True,
    plant: str | PlantMaker | None = None,
    land: bool = False,
    latency: float | None = None,
    mass: float | None = None,
    headwind: float = 0.0,
    crosswind: float = 0.0,
) -> Flight:
    """Fly the nonlinear aircraft with noisy sensors through Dryden turbulence, and let `failure` strike at time `at`.

    The flight lasts `seconds` after that, or with `land` goes on to a runway. A failure may be named at a severity that
    is not stored, as in "rudder-jam:7.5". Without `switching`, the healthy controller flies throughout. The other
    arguments are as in `Trial`.
    """
    bank = bank_with(database, failure if isinstance(failure, str) else failure.name, condition)
    failure = find_failure(bank, failure) if isinstance(failure, str) else failure
    trial = Trial(
        condition=bank.name,
        strikes=(Strike(at, failure),),
        seed=seed,
        gust_sigma=gust_sigma,
        airspeed=failure.start_airspeed,
        model_error=min(bank.assumptions.model_error, 0.05),
        seconds=seconds,
        mass=mass,
        latency=latency,
        headwind=headwind,
        crosswind=crosswind,
    )
    if land:
        trial = landing(trial, bank)
    elif turning:
        trial = replace(trial, banks=turns(trial.random("turns"), at + seconds))
    return fly(
        Autopilot(database, bank.name, prepare="none"), trial, "switching" if switching else "no-switching", plant
    )
