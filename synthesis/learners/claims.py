"""Bijl's equations (8) to (10). They are the paper's claims, and (8) and (10) are not true in general."""

import numpy as np
from numpy.typing import ArrayLike

from intervalq.controllers.sloped.base import Premises
from intervalq.models.arrays import Floats


def volume(premises: Premises, mean_width: float) -> float:
    """The volume between the bounds, (6), from their mean width, (7)."""
    return mean_width * float(np.prod(premises.box.high - premises.box.low))


def reference_width(premises: Premises) -> float:
    """Equation (9)."""
    D, rises = len(premises.box), premises.steepest * (premises.box.high - premises.box.low)
    return float(((D + 1) / 2 * (2 / (1 - premises.discount)) ** (D + 1) * rises.prod()) ** (1 / D))


def claimed_drop(premises: Premises, max_width: float) -> float:
    """Equation (8): by how much one update is claimed to lower the mean width, at least."""
    return max_width * (max_width / reference_width(premises)) ** len(premises.box)


def claimed_width(premises: Premises, updates: ArrayLike) -> Floats:
    """Equation (10): what the mean width is claimed to be after that many updates, at most."""
    D, scale = len(premises.box), 2 * reference_width(premises)
    return scale / (D * np.asarray(updates, float) + (scale / (premises.most - premises.least)) ** D) ** (1 / D)
