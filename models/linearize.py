"""Linear models about a trim, and their modes."""

from dataclasses import dataclass

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats
from intervalq.models.design.bank import Trim
from intervalq.models.dynamics import evaluate

LONGITUDINAL = slice(af.SPEED, af.BETA)
LATERAL = slice(af.BETA, af.ALTITUDE)


@dataclass(frozen=True, eq=False)
class Linearization:
    """`x' = A x + B commands + G gust` for the first eight states, with instant actuators, at a fixed altitude."""

    A: Floats
    B: Floats
    G: Floats


def linearize(airframe: Airframe, trim: Trim) -> Linearization:
    """Central differences of the equations of motion."""
    n, m = af.ALTITUDE, len(trim.commands)
    steps = 1e-5 * np.vstack([np.eye(n + m + 3), -np.eye(n + m + 3)])
    states = trim.state + np.pad(steps[:, :n], ((0, 0), (0, 1)))
    ahead, behind = np.split(evaluate(airframe, states, trim.commands + steps[:, n : n + m], steps[:, n + m :]), 2)
    return Linearization(*np.split((ahead - behind)[:, :n].T / 2e-5, [n, n + m], axis=1))


def modes(A: Floats) -> dict[str, complex]:
    """The classical modes' eigenvalues. A mode that the aircraft does not have in its classical form is left out."""
    found: dict[str, complex] = {}
    pitch = sorted(np.linalg.eigvals(A[LONGITUDINAL, LONGITUDINAL]).astype(complex), key=lambda s: (abs(s), s.imag))
    for name, root in ("phugoid", pitch[1]), ("short_period", pitch[3]):
        if root.imag > 0:
            found[name] = complex(root)
    lateral = sorted(np.linalg.eigvals(A[LATERAL, LATERAL]).astype(complex), key=abs)
    if swinging := [root for root in lateral if root.imag > 0]:
        found["dutch_roll"] = complex(swinging[-1])
    if len(real := [root for root in lateral if root.imag == 0]) == 2:
        found["spiral"], found["roll"] = complex(real[0]), complex(real[1])
    return found
