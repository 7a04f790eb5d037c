"""The true aircraft."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from intervalq.identification.measurement import Measurement
from intervalq.models import airframe as af
from intervalq.models.actuators import HALF_STEPS, actuator_limits, drive, settled
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.body import Blend, Body
from intervalq.models.design.bank import Bank
from intervalq.models.design.filter_model import read_sensors
from intervalq.models.design.signature import with_derivative_errors
from intervalq.models.dynamics import GAINS, OUTPUTS, advance, motion
from intervalq.models.errors import InputError
from intervalq.models.failures import damage
from intervalq.models.kernels import kernel
from intervalq.models.trim import NoTrim, trim
from intervalq.simulation.plant.turbulence import dryden
from intervalq.simulation.trial import Trial

# What a plant reports: what ideal sensors would read, and then its position.
TRUTH = (*Measurement._fields, "north", "east")
TRUE_HEADING = TRUTH.index("heading")  # It and the position are in the order of the state.


class Plant(Protocol):
    """An aircraft that starts in trim under `commands`, and suffers a trial's failures and turbulence.

    `airframe` is the healthy aircraft as nearly as an `Airframe` can say it, for judging which stored model is right.
    `name` tells the user what was flown.
    """

    name: str
    airframe: Airframe
    commands: Floats

    def truth(self) -> Floats:
        """The present values of `TRUTH`."""

    def step(self, commands: Floats, time: float) -> None:
        """Fly the frame that starts at `time`."""


PlantMaker = Callable[[Bank, Trial, int], Plant]
"""Makes the plant for a trial of so many frames."""


def starting_point(bank: Bank, trial: Trial) -> tuple[float, float]:
    """The altitude and the true airspeed at which a trial starts."""
    speed, usual = bank.trim.state[[af.SPEED, af.ALTITUDE]].tolist()
    altitude = usual + trial.height
    return altitude, (trial.airspeed or speed / true_per_equivalent(usual)) * true_per_equivalent(altitude)


class TablePlant:
    """The bank's own nonlinear airframe, with the trial's errors on its derivatives."""

    name = "the database's aerodynamic table"

    def __init__(self, bank: Bank, trial: Trial, frames: int) -> None:
        errors = trial.model_error * trial.random("derivatives").uniform(-1, 1, bank.airframe.table.shape[1:])
        self.airframe = with_derivative_errors(bank.airframe, errors)
        altitude, speed = starting_point(bank, trial)
        try:
            steady = trim(self.airframe, altitude, speed)
        except NoTrim as error:
            raise InputError(f"The flight cannot start in trim: {error}. Change its airspeed or height.") from None
        self.commands, self.state = steady.commands, np.pad(steady.state, (0, af.STATES - af.FLIGHT_STATES))
        self.actuators = settled(self.airframe, self.commands, bank.dt)
        self._dt, self._surfaces, self._frame = bank.dt, self.airframe.surface_count, 0
        self._gusts = dryden(
            trial.random("gusts"), trial.gust_sigma, speed, bank.dt / HALF_STEPS, HALF_STEPS * frames + 1
        )
        self._strikes = sorted(trial.strikes, key=lambda strike: strike.time)
        stages = [self.airframe]
        for strike in self._strikes:
            stages.append(damage(stages[-1], strike.failure))
        self._blend, self._limits = Blend(stages), np.array([actuator_limits(stage).view(float) for stage in stages])
        self._progress = [0.0] * len(self._strikes)
        self._truth = np.zeros(len(TRUTH))
        self._advance(self.commands, 0.0)

    def truth(self) -> Floats:
        return self._truth

    def step(self, commands: Floats, time: float) -> None:
        progress = [strike.progress(time) for strike in self._strikes]
        if progress != self._progress:
            # A failure that is still developing is a blend of the aircraft before and after it.
            weights = -np.diff([1.0, *progress, 0.0])
            self._blend.weigh(weights)
            self.actuators.limits.view(float)[:] = weights @ self._limits
            self._progress = progress
        self._advance(commands, self._dt)
        self._frame += 1

    def _advance(self, commands: Floats, dt: float) -> None:
        """Fly one frame, or with a `dt` of zero only read the sensors."""
        if dt > 0:
            drive(self.actuators, commands, dt)
        _fly(self._blend.body, self.state, self.actuators.path, self._frame_gusts(), dt, self._truth)

    def _frame_gusts(self) -> Floats:
        """The gusts at each half step of the frame."""
        return self._gusts[self._frame * HALF_STEPS : (self._frame + 1) * HALF_STEPS + 1]


@kernel
def _fly(body: Body, x: Floats, path: Floats, gusts: Floats, dt: float, truth: Floats) -> None:
    unchanged, outputs = np.zeros(GAINS + path.shape[1]), np.zeros(OUTPUTS)
    if dt > 0:
        advance(body, x, path, gusts, unchanged, dt)
    motion(body, x, path[-1], gusts[-1 if dt > 0 else 0], unchanged, outputs)
    read_truth(x, outputs, truth)


@kernel
def read_truth(x: Floats, outputs: Floats, truth: Floats) -> None:
    """Write the values of `TRUTH`, given the state and `motion`'s outputs."""
    read_sensors(x, outputs, truth)
    for i in range(af.STATES - af.HEADING):
        truth[TRUE_HEADING + i] = x[af.HEADING + i]
