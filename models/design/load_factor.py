"""A limit on the load factor, as an output of the longitudinal problem."""

import numpy as np

from intervalq.models.airframe import GRAVITY, Airframe
from intervalq.models.design.bank import AXES, LONGITUDINAL, Axis, Trim
from intervalq.models.dynamics import AZ, evaluate
from intervalq.models.problem import Outputs

LOAD_FACTOR = "load_factor"
_STEP = 1e-5
_DECIMALS = 4  # Enough, and the same on any machine.


def load_output(airframe: Airframe, trim: Trim, axis: Axis, limits: tuple[float, float]) -> Outputs:
    """The load factor's departure from the trim's, in g, between the least and the greatest of `limits`."""
    steps = _STEP * np.vstack([np.zeros(axis.size), np.eye(axis.size), -np.eye(axis.size)])
    x = np.tile(trim.state, (len(steps), 1))
    x[:, AXES[LONGITUDINAL].rows] += steps[:, : axis.motions]
    loads = -evaluate(airframe, x, trim.commands + steps[:, axis.motions :] @ axis.patterns)[:, AZ] / GRAVITY
    C = np.zeros((1, axis.slots[-1]))
    C[0, axis.slots[:-1]] = np.round(np.subtract(*np.split(loads[1:], 2)) / (2 * _STEP), _DECIMALS) + 0.0
    inward = 10.0**-_DECIMALS * np.array([1, -1])
    low, high = np.round(limits - loads[0] + inward, _DECIMALS)[:, None]
    return Outputs((LOAD_FACTOR,), ("g",), low, high, C, np.zeros((1, len(axis.orders))))


def keeps_load(stored: Outputs | None, true: Outputs) -> bool:
    """Whether a stored problem's outputs are this limit, to within rounding."""
    return (
        stored is not None
        and stored.names == true.names
        and all(
            np.allclose(getattr(stored, name), getattr(true, name), rtol=0, atol=1.5 * 10.0**-_DECIMALS)
            for name in ("low", "high", "C", "D")
        )
    )
