"""Fly JSBSim's B747: its own equations of motion, aerodynamics and engines, behind our actuators."""

import math

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.actuators import HALF_STEPS, drive
from intervalq.models.aircraft import Aircraft
from intervalq.models.aircraft.jsbsim_model import Simulator
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Bank
from intervalq.models.dynamics import AX, GAINS, OUTPUTS, motion, pack
from intervalq.models.files.units import FOOT, POUND_FORCE, SLUG
from intervalq.models.kernels import kernel
from intervalq.simulation.plant import TablePlant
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
_FORCES, _GROUND = slice(af.NORTH, af.NORTH + 3), slice(af.NORTH + 4, None)


class JSBSimPlant(TablePlant):
    """Surfaces and engines fail in the actuators. Damage to the airframe, and the trial's errors, are loads that are
    added to JSBSim's own: the difference between the damaged table and the healthy one.
    """

    name = "JSBSim's B747"

    def __init__(self, model: str, aircraft: Aircraft, bank: Bank, trial: Trial, frames: int) -> None:
        assert aircraft.function
        # A new JSBSim for each flight, as a reset leaves state behind.
        self._simulator, self._function, self._healthy = Simulator(model), aircraft.function, pack(aircraft.airframe)
        self._read, self._sizes = self._simulator.nodes(*_READ), np.array(list(_READ.values()))
        winds = (f"atmosphere/gust-{direction}-fps" for direction in ("north", "east", "down"))
        self._written, self._inputs = [*self._simulator.damage, *self._simulator.nodes(*winds)], np.zeros(9)
        self._mass, self._running = (
            self._simulator.fdm["inertia/mass-slugs"] * SLUG,
            [True] * len(aircraft.airframe.jets),
        )
        self._runs = math.ceil(bank.dt / HALF_STEPS / INPUTS_PER_HALF_STEP / STEP - 1e-9)
        self._simulator.fdm.set_dt(bank.dt / HALF_STEPS / INPUTS_PER_HALF_STEP / self._runs)
        super().__init__(bank, trial, frames)

    def _advance(self, commands: Floats, dt: float) -> None:
        simulator, at = self._simulator, self._frame * HALF_STEPS
        if dt == 0:
            simulator.place(*self._function.arguments(self.state, commands))
            self._apply(commands, self._gusts[0], self._values())
            simulator.settle()
        else:
            drive(self._arrays[3], self._surfaces, self.actuators, commands, dt, self._path)
            for k in range(HALF_STEPS):
                for part in range(1, INPUTS_PER_HALF_STEP + 1):
                    weights = np.array([INPUTS_PER_HALF_STEP - part, part]) / INPUTS_PER_HALF_STEP
                    self._apply(
                        weights @ self._path[k : k + 2], weights @ self._gusts[at + k : at + k + 2], self._values()
                    )
                    for _ in range(self._runs):
                        simulator.fdm.run()
        values, truth = self._values(), self._truth
        truth[: af.HEADING], truth[af.HEADING : af.HEADING + 3] = values[: af.HEADING], values[_FORCES] / self._mass
        truth[-4] = values[_FORCES.stop]
        truth[-3] += math.remainder(values[af.HEADING] - truth[-3], 2 * math.pi)
        truth[-2:] += dt * values[_GROUND]

    def _values(self) -> Floats:
        return np.array([node.get_double_value() for node in self._read]) * self._sizes

    def _apply(self, effective: Floats, gust: Floats, values: Floats) -> None:
        _loads_and_wind(*self._healthy, *self._arrays[:3], values[: af.NORTH], effective, gust, self._inputs)
        for node, value in zip(self._written, self._inputs.tolist(), strict=True):
            node.set_double_value(value)
        self._simulator.move(effective.tolist())
        for engine, share in enumerate(effective[self._surfaces :].tolist()):
            if share < CUT_OFF and self._running[engine]:
                self._simulator.set({"propulsion/active_engine": engine, "propulsion/cutoff_cmd": 1})
                self._running[engine] = False


@kernel
def _loads_and_wind(
    healthy_body: Floats, healthy_table: Floats, healthy_jets: Floats, body: Floats, table: Floats, jets: Floats,
    x: Floats, effective: Floats, gust: Floats, out: Floats,
) -> None:  # fmt: skip
    """Write, in JSBSim's units, the force and moment that damage adds, and the gust towards north, east and down."""
    before, after, calm, unchanged = np.zeros(OUTPUTS), np.zeros(OUTPUTS), np.zeros(3), np.zeros(GAINS + len(effective))
    motion(healthy_body, healthy_table, healthy_jets, x, effective, calm, unchanged, before)
    motion(body, table, jets, x, effective, calm, unchanged, after)
    for i in range(3):
        out[i] = healthy_body[0] * (after[AX + i] - before[AX + i]) / POUND_FORCE
        out[3 + i] = 0.0
        for j, rate in enumerate((af.P, af.Q, af.R)):
            out[3 + i] += healthy_body[9 + 3 * i + j] * (after[rate] - before[rate]) / (POUND_FORCE * FOOT)
        out[6 + i] = gust[i] / FOOT
    for angle, i, j in ((af.BANK, 7, 8), (af.PITCH, 8, 6), (af.HEADING, 6, 7)):
        cos, sin = math.cos(x[angle]), math.sin(x[angle])
        out[i], out[j] = cos * out[i] - sin * out[j], sin * out[i] + cos * out[j]
