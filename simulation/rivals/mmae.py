"""The rival selector: a multiple-model adaptive estimator, with one Kalman filter for each stored model.

It is given every advantage that we know of. Each filter has the nonlinear model, bias states and the steady gain for
the true strength of the turbulence. A model that falls far behind restarts from the leader's state, so none is locked
out, and none has soaked its own failure into its biases by the time that failure comes.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from intervalq.identification.online.ekf import AircraftFilter
from intervalq.identification.online.trail import Trail, extend, stretch
from intervalq.models.actuators import Actuators, drive
from intervalq.models.arrays import Floats
from intervalq.models.body import Body
from intervalq.models.derivatives import COEFFICIENTS
from intervalq.models.design.bank import Bank
from intervalq.models.design.filter_model import (
    BIASED,
    BIASES,
    GUSTS,
    LATENCY,
    MASS,
    PARAMETERS,
    coast,
    outputs_at,
    read_sensors,
)
from intervalq.models.design.filter_noise import Settled, settle, variances
from intervalq.models.design.tuning import Doubts
from intervalq.models.dynamics import OUTPUTS
from intervalq.models.kernels import kernel
from intervalq.models.wind import ROLLING_GUST

# In minus twice the log-likelihood.
MARGIN = 22.0
FLOOR = 18.0  # How far a model may fall behind the leader before it restarts.
DWELL = 0.35
BIAS_DRIFT = 0.05  # The offsets' random walk in a second, as a share of their tolerance.
ERROR_NOISE = 3.0  # The motion's noise, as a multiple of the EKF's, which has parameters to take up the errors.
SETTLING_SECONDS = 20.0


class _Filters(NamedTuple):
    """For each model: its gain, its inverse innovation covariance, the log of that covariance's determinant, its
    state, and its cost so far.
    """

    gains: Floats
    inverses: Floats
    sizes: Floats
    states: Floats
    costs: Floats
    gust_lengths: Floats


@lru_cache(maxsize=16)
def _steady_filters(bank: Bank, gust_sigma: float, rolling_sigma: float) -> tuple[Floats, Floats, Floats]:
    drifting = np.arange(len(bank.parameters)) < len(COEFFICIENTS)
    doubt = variances(bank.assumptions, drifting * bank.tolerance, Doubts(), gust_sigma)
    doubt.drifts[:GUSTS] *= ERROR_NOISE**2
    doubt.first[MASS:PARAMETERS] = doubt.drifts[MASS:PARAMETERS] = 0
    doubt.gusts[ROLLING_GUST] = rolling_sigma**2
    filters: list[Settled] = []
    for scenario, signature, spread in zip(bank.scenarios, bank.signatures, bank.spreads, strict=True):
        doubt.drifts[PARAMETERS:-BIASES] = drifting * BIAS_DRIFT**2 * (bank.tolerance**2 + spread**2)
        filters.append(settle(bank.airframe, scenario.trim or bank.trim, signature, doubt, bank.dt, SETTLING_SECONDS))
    inverses = np.array([each.inverse for each in filters])
    return np.array([each.gain for each in filters]), inverses, -np.linalg.slogdet(inverses)[1]


class MultipleModel:
    """`selected` is the index of the model in use."""

    def __init__(self, bank: Bank, gust_sigma: float, rolling_sigma: float, start: AircraftFilter) -> None:
        self._bank, self._ekf = bank, start
        self._signatures, self._noise = np.array(bank.signatures), np.array(bank.assumptions.noise)
        self._states = np.tile(start.x, (len(bank.scenarios), 1))
        self._states[:, PARAMETERS:-BIASES] += bank.signatures
        self._aliases = np.array([np.inf if scenario.same_as else 0.0 for scenario in bank.scenarios])
        self._costs = np.where(np.arange(len(bank.scenarios)) == 0, 0.0, FLOOR)
        self._filters = _Filters(
            *_steady_filters(bank, gust_sigma, rolling_sigma), self._states, self._costs, start.process.gust_lengths
        )
        self._actuators = Actuators(*(array.copy() for array in start.actuators))
        self._trail = Trail(*(array.copy() for array in start.trail))
        self.selected, self._ahead = 0, 0.0

    def step(self, z: Floats, commands: Floats, used: Floats) -> None:
        """Take in the readings that are marked as `used`, a frame after the effectors were given `commands`."""
        bank = self._bank
        # It is given the EKF's mass and latency, and its aircraft at the present condition.
        ekf, self._states[:, MASS] = self._ekf, self._ekf.x[MASS]
        drive(self._actuators, commands, bank.dt)
        extend(self._trail, self._actuators.path, bank.dt)
        stretch(self._trail, ekf.x[LATENCY], bank.dt, self._actuators.path)
        _step(self._filters, ekf.aeroplane.body, self._actuators.path, bank.dt, np.nan_to_num(z), self._noise * used)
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
def _step(filters: _Filters, body: Body, path: Floats, dt: float, z: Floats, sigma: Floats) -> None:
    gains, inverses, sizes, states, costs, gust_lengths = filters
    outputs, y = np.zeros(OUTPUTS), np.zeros(len(sigma))
    for m in range(len(states)):
        x = states[m]
        coast(body, gust_lengths, x, path, dt)
        outputs_at(body, x, path[-1], outputs)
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
