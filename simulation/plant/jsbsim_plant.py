"""Fly JSBSim's B747: its own equations of motion, aerodynamics and engines, behind our actuators."""

import math

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.actuators import HALF_STEPS, drive
from intervalq.models.aircraft import Aircraft
from intervalq.models.aircraft.jsbsim_model import Simulator
from intervalq.models.arrays import Floats
from intervalq.models.body import Body
from intervalq.models.design.bank import Bank
from intervalq.models.dynamics import AX, AY, AZ, GAINS, OUTPUTS, Vector, motion, times, to_earth
from intervalq.models.envelope import Aeroplane
from intervalq.models.files.units import FOOT, POUND_FORCE, SLUG
from intervalq.models.kernels import kernel
from intervalq.models.wind import ALL_GUSTS, DOWN_GUST, FORWARD_GUST, LINEAR_GUSTS, ROLLING_GUST, SIDE_GUST, shear
from intervalq.simulation.plant import TRUE_HEADING, TRUTH, TablePlant, starting_point
from intervalq.simulation.trial import Trial

STEP = 1 / 120  # JSBSim's usual one.
INPUTS_PER_HALF_STEP = 2
CUT_OFF = 0.01  # An engine that has run down to this share of its thrust gets no more fuel.

# The state up to the heading, the specific force's parts, and the velocity over the ground; with their SI sizes.
_READ = {
    **{"velocities/vt-fps": FOOT, "aero/alpha-rad": 1, "velocities/q-rad_sec": 1, "attitude/theta-rad": 1},
    **{"aero/beta-rad": 1, "velocities/p-rad_sec": 1, "velocities/r-rad_sec": 1, "attitude/phi-rad": 1},
    **{"position/h-sl-ft": FOOT, "attitude/psi-rad": 1},
    **{f"forces/fb{axis}-total-lbs": POUND_FORCE for axis in "xyz"},
    **{f"velocities/{name}-fps": FOOT for name in ("h-dot", "v-north", "v-east")},
}
_FORCES, _CLIMB, _GROUND = slice(af.NORTH, af.NORTH + 3), af.NORTH + 3, slice(af.NORTH + 4, None)
_TRUE_FORCES, _TRUE_CLIMB = slice(TRUTH.index("ax"), TRUTH.index("az") + 1), TRUTH.index("climb_rate")


class JSBSimPlant(TablePlant):
    """Surfaces and engines fail in the actuators. Damage, the rolling gust, and the trial's errors and mass are loads
    that are added to JSBSim's own: the difference between the damaged table and the healthy one.
    """

    name = "JSBSim's B747"

    def __init__(self, model: str, aircraft: Aircraft, bank: Bank, trial: Trial, frames: int) -> None:
        assert aircraft.function
        # A new JSBSim for each flight, as a reset leaves state behind.
        self._simulator, self._function = Simulator(model), aircraft.function
        self._healthy, self._first_wind = (
            Aeroplane(bank.aircraft),
            shear(starting_point(bank, trial)[0] + bank.airframe.gear.height),
        )
        self._read, self._sizes = self._simulator.nodes(*_READ), np.array(list(_READ.values()))
        winds = (f"atmosphere/gust-{direction}-fps" for direction in ("north", "east", "down"))
        self._written = [*self._simulator.damage, *self._simulator.nodes(*winds)]
        self._mass, self._running = (
            self._simulator.fdm["inertia/mass-slugs"] * SLUG,
            [True] * len(aircraft.airframe.jets),
        )
        self._runs = math.ceil(bank.dt / HALF_STEPS / INPUTS_PER_HALF_STEP / STEP - 1e-9)
        self._simulator.fdm.set_dt(bank.dt / HALF_STEPS / INPUTS_PER_HALF_STEP / self._runs)
        super().__init__(bank, trial, frames)

    def _advance(self, commands: Floats, dt: float) -> None:
        simulator, gusts, path = self._simulator, self._air.gusts, self.actuators.path
        simulator.configure(self.setting.flaps, self.setting.gear)
        speed, altitude = (self._truth if dt else self.state)[[af.SPEED, af.ALTITUDE]].tolist()
        self._healthy.place(altitude, speed, self.setting)
        if dt == 0:
            self._truth[TRUE_HEADING:] = self.state[af.HEADING :]
            simulator.set({"ic/psi-true-rad": self.state[af.HEADING]})
            simulator.place(*self._function.arguments(self.state, commands))
            self._apply(commands, gusts[-1], self._values())
            simulator.settle()
        else:
            drive(self.actuators, commands, dt)
            for k in range(HALF_STEPS):
                for part in range(1, INPUTS_PER_HALF_STEP + 1):
                    weights = np.array([INPUTS_PER_HALF_STEP - part, part]) / INPUTS_PER_HALF_STEP
                    self._apply(weights @ path[k : k + 2], weights @ gusts[k : k + 2], self._values())
                    for _ in range(self._runs):
                        simulator.fdm.run()
        values, truth = self._values(), self._truth
        truth[: af.FLIGHT_STATES], truth[_TRUE_FORCES] = values[: af.FLIGHT_STATES], values[_FORCES] / self._mass
        truth[_TRUE_CLIMB] = values[_CLIMB]
        truth[TRUE_HEADING] += math.remainder(values[af.HEADING] - truth[TRUE_HEADING], math.tau)
        truth[TRUE_HEADING + 1 :] += dt * values[_GROUND]

    def _meet_wind(self, strength: float) -> None:
        """JSBSim flies in the air of the start, which carries it, and meets the shear as a gust."""
        self._truth[TRUE_HEADING + 1 :] -= (
            self._first_wind * self._dt * np.array([self._trial.headwind, self._trial.crosswind])
        )
        self._wind = strength

    def _values(self) -> Floats:
        return np.array([node.get_double_value() for node in self._read]) * self._sizes

    def _apply(self, effective: Floats, gust: Floats, values: Floats) -> None:
        gained = self._wind - self._first_wind
        wind = Vector(-gained * self._trial.headwind, -gained * self._trial.crosswind, 0.0)
        inputs = _loads_and_wind(self._healthy.body, self._aeroplane.body, values[: af.NORTH], effective, gust, wind)
        for node, value in zip(self._written, inputs, strict=True):
            node.set_double_value(value)
        self._simulator.move(effective.tolist())
        for engine, share in enumerate(effective[self._surfaces :].tolist()):
            if share < CUT_OFF and self._running[engine]:
                self._simulator.set({"propulsion/active_engine": engine, "propulsion/cutoff_cmd": 1})
                self._running[engine] = False


@kernel
def _loads_and_wind(
    healthy: Body, body: Body, x: Floats, effective: Floats, gust: Floats, wind: Vector
) -> tuple[float, ...]:
    """In JSBSim's units, the loads that JSBSim lacks, and the air's velocity towards north, east and down."""
    before, added, unchanged = np.zeros(OUTPUTS), np.zeros(OUTPUTS), np.zeros(GAINS + len(effective))
    motion(healthy, x, effective, np.zeros(LINEAR_GUSTS), unchanged, before)
    rolling = np.zeros(ALL_GUSTS)
    rolling[ROLLING_GUST] = gust[ROLLING_GUST]
    motion(body, x, effective, rolling, unchanged, added)
    for i in range(OUTPUTS):
        added[i] = (added[i] - before[i]) / POUND_FORCE
    mass = healthy.rigid.mass
    moment = times(healthy.rigid.inertia, Vector(added[af.P] / FOOT, added[af.Q] / FOOT, added[af.R] / FOOT))
    air = to_earth(
        Vector(gust[FORWARD_GUST], gust[SIDE_GUST], gust[DOWN_GUST]), Vector(x[af.BANK], x[af.PITCH], x[af.HEADING])
    )
    north, east, down = (air.x + wind.x) / FOOT, (air.y + wind.y) / FOOT, air.z / FOOT
    return mass * added[AX], mass * added[AY], mass * added[AZ], moment.x, moment.y, moment.z, north, east, down
