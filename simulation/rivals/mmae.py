"""The rival selector: a multiple-model adaptive estimator, with one Kalman filter for each stored model.

It is given every advantage that we know of. Each filter has the nonlinear model, bias states and the steady gain for
the true strength of the turbulence. A model that falls far behind restarts from the leader's state, so none is locked
out, and none has soaked its own failure into its biases by the time that failure comes.
"""

from functools import lru_cache

import numpy as np

from intervalq.identification.online.ekf import AircraftFilter
from intervalq.models.actuators import actuator_limits, drive
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Bank
from intervalq.models.design.filter_model import BIASED, BIASES, GUSTS, PARAMETERS, coast, read_sensors
from intervalq.models.design.filter_noise import first_variances, frame_variances, settle
from intervalq.models.dynamics import OFFSETS, OUTPUTS, motion, pack
from intervalq.models.kernels import kernel

# In minus twice the log-likelihood.
MARGIN = 22.0
FLOOR = 18.0  # How far a model may fall behind the leader before it restarts.
DWELL = 0.35
BIAS_DRIFT = 0.05  # The offsets' random walk in a second, as a share of their tolerance.
ERROR_NOISE = 3.0  # The motion's noise, as a multiple of the EKF's, which has parameters to take up the errors.


@lru_cache(maxsize=16)
def _steady_filters(bank: Bank, gust_sigma: float) -> tuple[Floats, Floats, Floats]:
    """Each model's gain, inverse innovation covariance, and the log of that covariance's determinant."""
    a, filters = bank.assumptions, []
    drifting = np.arange(len(bank.parameters)) < len(OFFSETS)
    first = first_variances(a, drifting * bank.tolerance)
    for scenario, signature, spread in zip(bank.scenarios, bank.signatures, bank.spreads, strict=True):
        noise = frame_variances(a, bank.tolerance, bank.dt)
        noise[:GUSTS] *= ERROR_NOISE**2
        noise[PARAMETERS:-BIASES] = drifting * BIAS_DRIFT**2 * (bank.tolerance**2 + spread**2) * bank.dt
        steady = scenario.trim or bank.trim
        filters.append(settle(bank.airframe, steady, signature, a.noise, gust_sigma, first, noise, bank.dt, 20.0)[1:])
    gains, inverses = map(np.array, zip(*filters, strict=True))
    return gains, inverses, -np.linalg.slogdet(inverses)[1]


class MultipleModel:
    """`selected` is the index of the model in use."""

    def __init__(self, bank: Bank, gust_sigma: float, start: AircraftFilter) -> None:
        self._bank, self._filters = bank, _steady_filters(bank, gust_sigma)
        self._signatures, self._noise = np.array(bank.signatures), np.array(bank.assumptions.noise)
        self._states = np.tile(start.x, (len(bank.scenarios), 1))
        self._states[:, PARAMETERS:-BIASES] += bank.signatures
        self._aliases = np.array([np.inf if scenario.same_as else 0.0 for scenario in bank.scenarios])
        self._costs = np.where(np.arange(len(bank.scenarios)) == 0, 0.0, FLOOR)
        self._limits, self._actuators = actuator_limits(bank.airframe), start.actuators.copy()
        self._path = start.path.copy()
        self.selected, self._ahead = 0, 0.0

    def step(self, z: Floats, commands: Floats, used: Floats) -> None:
        """Take in the readings that are marked as `used`, a frame after the effectors were given `commands`."""
        bank = self._bank
        drive(self._limits, bank.airframe.surface_count, self._actuators, commands, bank.dt, self._path)
        _step(
            *pack(bank.airframe),
            self._states,
            self._path,
            bank.dt,
            np.nan_to_num(z),
            self._noise * used,
            *self._filters,
            self._costs,
        )
        leader = int((self._costs + self._aliases).argmin())
        self._costs -= self._costs[leader]
        self._ahead = self._ahead + bank.dt if self._costs[self.selected] >= MARGIN else 0.0
        if self._ahead > DWELL:
            self.selected, self._ahead = leader, 0.0
        # The model in use is not restarted, so that a rival's lead over it can grow to the margin.
        behind = ~(self._costs <= FLOOR)
        behind[self.selected] = False
        self._costs[behind] = FLOOR
        self._states[behind] = self._states[leader]
        self._states[behind, PARAMETERS:-BIASES] += self._signatures[behind] - self._signatures[leader]


@kernel(fastmath=True)
def _step(
    body: Floats, table: Floats, jets: Floats, states: Floats, path: Floats, dt: float, z: Floats, sigma: Floats,
    gains: Floats, inverses: Floats, sizes: Floats, costs: Floats,
) -> None:  # fmt: skip
    outputs, y = np.zeros(OUTPUTS), np.zeros(len(sigma))
    for m in range(len(states)):
        x = states[m]
        coast(body, table, jets, x, path, dt)
        motion(body, table, jets, x[:GUSTS], path[-1], x[GUSTS:PARAMETERS], x[PARAMETERS:-BIASES], outputs)
        read_sensors(x, outputs, y)
        for k, i in enumerate(BIASED):
            y[i] += x[k - BIASES]
        for i in range(len(y)):
            y[i] = (z[i] - y[i]) / sigma[i] if sigma[i] > 0 else 0.0
        costs[m] += sizes[m]
        for j in range(len(y)):
            for i in range(len(y)):
                costs[m] += y[i] * inverses[m, i, j] * y[j]
            for i in range(len(x)):
                x[i] += gains[m, i, j] * y[j]
