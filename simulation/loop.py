"""The closed loop: plant, sensors and autopilot."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from intervalq.controllers.database import Database
from intervalq.models.design.bank import Bank, choose_bank
from intervalq.models.design.filter_model import GUSTS, PARAMETERS
from intervalq.models.failures import HEALTHY, Failure, damage
from intervalq.onboard.autopilot import Autopilot, Command
from intervalq.onboard.events import Event
from intervalq.simulation.flight import STATUSES, Flight
from intervalq.simulation.loss import UNRECOVERED, Judge
from intervalq.simulation.nearest import right_models
from intervalq.simulation.plant import TRUTH, PlantMaker, TablePlant
from intervalq.simulation.plant.model_plant import model_plants, shipped_plant
from intervalq.simulation.rivals.variants import VARIANTS, check_variant
from intervalq.simulation.sensors import Sensors
from intervalq.simulation.trial import LIGHT, SECONDS_AFTER_FAILURE, Strike, Trial, find_failure, turns

_STATUS_NUMBERS = {status: number for number, status in enumerate(STATUSES)}


def plant_maker(plant: str | PlantMaker | None) -> PlantMaker:
    """The plant of that name: "table" for the database's own airframe, or an aircraft that is a function or JSBSim's.

    None is the function of a shipped aircraft where the database was made from one, and otherwise the table.
    """
    if callable(plant):
        return plant
    return TablePlant if plant == "table" else shipped_plant if plant is None else model_plants(plant)


def fly(
    autopilot: Autopilot,
    trial: Trial,
    variant: str = "switching",
    plant: str | PlantMaker | None = None,
    watch: Callable[[float, Command], None] | None = None,
) -> Flight:
    """Fly one trial. The autopilot must be for the trial's condition, and is reset first.

    `watch` is called with the time and the command after each of its steps.
    """
    bank, dt = autopilot.bank, autopilot.dt
    frames = round((trial.failure_time + trial.seconds) / dt) + 1
    aircraft = plant_maker(plant)(bank, trial, frames)
    sensors, judge = Sensors(bank.assumptions, trial, frames), Judge(aircraft.airframe, dt)
    right = right_models(bank, aircraft.airframe, trial.failure)
    supervise = VARIANTS[check_variant(variant)](autopilot, trial, aircraft.airframe)
    autopilot.reset(aircraft.commands, without=trial.left_out)

    time = np.arange(frames, dtype=np.float64) * dt
    wanted, before, roll_rate = np.zeros(frames), 0.0, bank.assumptions.command_rates[-1]
    for start, target in trial.banks:
        wanted += np.sign(target - before) * np.clip(roll_rate * (time - start), 0, abs(target - before))
        before = target
    stall = np.full(frames, aircraft.airframe.stall_alpha)
    for strike in trial.strikes:
        earlier = aircraft.airframe.stall_alpha - damage(aircraft.airframe, strike.failure).stall_alpha
        stall -= earlier * np.array([strike.progress(t) for t in time.tolist()]) if earlier else 0
    truth, measurements = np.zeros((frames, len(TRUTH))), np.zeros((frames, len(TRUTH) - 2))
    commands, choices = np.zeros((frames, len(autopilot.effectors))), np.zeros((frames, 2), dtype=np.int64)
    estimates, variances = np.zeros((2, frames, PARAMETERS + len(bank.parameters)))
    events: list[Event] = []
    frame, loss, kept = 0, "", estimates.shape[1]
    for frame, (now, wanted_bank, stall_alpha) in enumerate(
        zip(time.tolist(), wanted.tolist(), stall.tolist(), strict=True)
    ):
        truth[frame] = aircraft.truth()
        measurements[frame] = z = sensors.read(truth[frame], frame, now)
        supervise(now, z)
        command = autopilot.step(z, bank=wanted_bank, airspeed=trial.airspeed)
        observer = autopilot.observer
        commands[frame], choices[frame] = command.action, (observer.selector.selected, _STATUS_NUMBERS[command.status])
        estimates[frame], variances[frame] = observer.filter.x[:kept], observer.filter.P.diagonal()[:kept]
        events += command.events
        if watch:
            watch(now, command)
        if loss := judge.verdict(truth[frame], stall_alpha):
            break
        aircraft.step(command.action, now)
    flown, parameters = slice(frame + 1), autopilot.observer.filter.parameters
    return Flight(
        bank=bank,
        trial=trial,
        variant=variant,
        plant=aircraft.name,
        time=time[flown],
        truth=truth[flown],
        measurements=measurements[flown],
        states=estimates[flown, :GUSTS],
        parameters=estimates[flown, parameters],
        deviations=np.sqrt(variances[flown, parameters]),
        commands=commands[flown],
        wanted_bank=wanted[flown],
        selections=choices[flown, 0],
        statuses=choices[flown, 1],
        events=tuple(events),
        right=right,
        loss=loss or (UNRECOVERED if judge.stalled_for else ""),
    )


def bank_with(database: Database, failure: str, condition: str | None) -> Bank:
    """The named condition's bank, or else the first that has a failure of this family."""
    family = failure.partition(":")[0]
    having = (row["bank"] for row in database.scenarios if row["name"].partition(":")[0] == family)
    return choose_bank(database.banks, condition or next(having, None))


def simulate(
    database: Database,
    failure: str | Failure = HEALTHY,
    *,
    condition: str | None = None,
    seed: int = 0,
    switching: bool = True,
    at: float = 15.0,
    seconds: float = SECONDS_AFTER_FAILURE,
    gust_sigma: float = LIGHT,
    turning: bool = True,
    plant: str | PlantMaker | None = None,
) -> Flight:
    """Fly the nonlinear aircraft with noisy sensors through Dryden turbulence, and let `failure` strike at time `at`.

    The flight lasts `seconds` after that. A failure may be named at a severity that is not stored, as in
    "rudder-jam:7.5". Without `switching`, the healthy controller flies throughout.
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
    )
    if turning:
        trial = replace(trial, banks=turns(trial.random("turns"), at + seconds))
    return fly(Autopilot(database, bank.name), trial, "switching" if switching else "no-switching", plant)
