"""Fly the function that an aircraft was tabulated from, in place of its table."""

from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.actuators import HALF_STEPS, drive
from intervalq.models.aircraft import Aircraft, read_configurations
from intervalq.models.aircraft.jsbsim_model import StateRates
from intervalq.models.aircraft.tabulate import coefficients
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.body import Body, body_of
from intervalq.models.design.bank import Bank
from intervalq.models.dynamics import AIR_ALPHA, AIR_BETA, AIRSPEED, GAINS, OUTPUTS, by_alpha_rate, motion
from intervalq.models.envelope import Aeroplane, Setting
from intervalq.models.errors import InputError
from intervalq.models.files.builtin import builtin, locate
from intervalq.models.files.toml_input import read_toml
from intervalq.models.kernels import kernel
from intervalq.models.wind import LINEAR_GUSTS
from intervalq.simulation.plant import Plant, PlantMaker, TablePlant, read_truth
from intervalq.simulation.plant.jsbsim_plant import JSBSimPlant
from intervalq.simulation.trial import Trial

ONE_STEP = 0.05  # A frame up to this long takes one Runge-Kutta step, and any other two.


class FunctionPlant(TablePlant):
    """A nonlinear function in the gusty air.

    Surfaces and engines fail in the actuators that drive it. Damage to the airframe, and the trial's errors, add the
    difference between the damaged table and the healthy one. Without either, the rates are the function's own.
    """

    def __init__(self, aircraft: Aircraft, bank: Bank, trial: Trial, frames: int) -> None:
        assert aircraft.function
        self.name, self._function = f"the {aircraft.airframe.name}'s nonlinear function", aircraft.function
        self._healthy, self._relative, self._out = body_of(aircraft.airframe), np.zeros(af.STATES), np.zeros(OUTPUTS)
        # Engines that share one input of the function are all at their mean.
        self._as_given = np.linalg.pinv(self._function.mixing) @ self._function.mixing
        super().__init__(bank, trial, frames)

    def _advance(self, commands: Floats, dt: float) -> None:
        if dt > 0:
            drive(self.actuators, commands, dt)
            half = HALF_STEPS // (2 if dt <= ONE_STEP else 4)
            x, h = self.state, dt * 2 * half / HALF_STEPS
            for k in range(0, HALF_STEPS, 2 * half):
                first = self._rates(x, k)
                second = self._rates(x + h / 2 * first, k + half)
                third = self._rates(x + h / 2 * second, k + half)
                x += h / 6 * (first + 2 * (second + third) + self._rates(x + h * third, k + 2 * half))
        self._rates(self.state, HALF_STEPS)
        read_truth(self.state, self._out, self._truth)

    def _rates(self, x: Floats, k: int) -> Floats:
        effective, gust = self.actuators.path[k], self._air.gusts[k]
        _table_rates(self._healthy, x, self._as_given @ effective, gust, self._relative, self._out)
        extra = self._function(self._relative, effective) - self._out[: af.STATES]
        change = _excess(self._healthy, self._relative, extra, len(effective))
        motion(self._aeroplane.body, x, effective, gust, change, self._out)
        return self._out[: af.STATES].copy()


@kernel
def _table_rates(body: Body, x: Floats, effective: Floats, gust: Floats, air: Floats, out: Floats) -> None:
    """Write the state relative to the gusty air to `air`, and the table's rates there to `out`."""
    unchanged = np.zeros(GAINS + len(effective))
    motion(body, x, effective, gust, unchanged, out)
    for i in range(len(x)):
        air[i] = x[i]
    air[af.SPEED], air[af.ALPHA], air[af.BETA] = out[AIRSPEED], out[AIR_ALPHA], out[AIR_BETA]
    motion(body, air, effective, np.zeros(LINEAR_GUSTS), unchanged, out)


@kernel
def _excess(healthy: Body, air: Floats, extra: Floats, effectors: int) -> Floats:
    """The `change` of the coefficients by which the function's rates exceed the healthy table's by `extra`."""
    change = np.zeros(GAINS + effectors)
    coefficients(healthy, air, extra, change)
    # The table adds its own response to the extra rate of alpha.
    lift, pitching = by_alpha_rate(healthy, air[af.ALPHA])
    alpha_rate = extra[af.ALPHA] * healthy.rigid.chord / (2 * air[af.SPEED])
    change[af.LIFT] -= lift * alpha_rate
    change[af.PITCHING] -= pitching * alpha_rate
    return change


def model_plants(spec: str) -> PlantMaker:
    """Plants from the function or the JSBSim model of a built-in aircraft or an aircraft file."""
    path = locate("aircraft", spec)

    def make(bank: Bank, trial: Trial, frames: int) -> Plant:
        if (aircraft := _source(path, _nearest(bank))) is None:
            raise InputError(
                f'The plant "{spec}": the bank "{bank.name}" was not tabulated from a function or a JSBSim model of '
                f'that aircraft. Synthesize a fleet with aircraft = "{spec}", or fly the plant "table".'
            )
        assert aircraft.function
        if isinstance(rates := aircraft.function.function, StateRates):
            return JSBSimPlant(rates.model, aircraft, bank, trial, frames)
        return FunctionPlant(aircraft, bank, trial, frames)

    return make


def shipped_plant(bank: Bank, trial: Trial, frames: int) -> Plant:
    """The function of the shipped aircraft that the bank was made from, or else the bank's table.

    A database names no file to run: only the code that ships with intervalq is found without being asked for.
    """
    path = _shipped_functions().get(bank.airframe.name)
    aircraft = _source(path, _nearest(bank)) if path else None
    return FunctionPlant(aircraft, bank, trial, frames) if aircraft else TablePlant(bank, trial, frames)


@cache
def _shipped_functions() -> dict[str, Path]:
    files = {path: read_toml(path) for path in builtin("aircraft").values()}
    return {
        file["name"]: path
        for path, file in files.items()
        if any("python" in configuration.get("model", {}) for configuration in file["configurations"].values())
    }


def _nearest(bank: Bank) -> Airframe:
    """The configuration that the bank's condition has most of."""
    aeroplane, a = Aeroplane(bank.aircraft), bank.airframe
    aeroplane.place(a.altitude, a.airspeed, Setting(a.flap_angle))
    return bank.aircraft[aeroplane.weights.argmax()]


@lru_cache(maxsize=16)
def _source(path: Path, airframe: Airframe) -> Aircraft | None:
    """The configuration whose function gives this airframe's table."""
    for aircraft in read_configurations(path).values():
        table = aircraft.airframe.table
        if aircraft.function and table.shape == airframe.table.shape and np.allclose(table, airframe.table, atol=1e-3):
            return aircraft
    return None
