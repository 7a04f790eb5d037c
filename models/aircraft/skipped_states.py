"""A linear model without the states that are not the rigid aircraft's."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from intervalq.models.aircraft.rate_model import UNUSED
from intervalq.models.arrays import Floats
from intervalq.models.errors import InputError

SLOWEST_DECAY = 0.05  # 1/s. An engine settles faster than this, and the height or the fuel does not.
# How far the removal may move a mode: by a share of its size, and in 1/s, for the modes near zero.
MODE_SHARE, MODE_FLOOR = 0.1, 0.01


def without_skipped(matrix: Floats, states: list[str], place: str) -> tuple[Floats, list[str]]:
    """`[A B]` and its labels, less the states that are labelled as unused.

    Those that settle, such as actuators and filters, take their steady values, so an input that acts through one
    keeps its effect. The rest, such as positions, stay at their trim.
    """
    skipped = np.flatnonzero([label == UNUSED for label in states])
    kept = np.flatnonzero([label != UNUSED for label in states])
    if not len(skipped):
        return matrix, states
    if not len(kept):
        raise InputError(f"{place}: every state is skipped. Label those of the aircraft's motion.")
    count, group_of = connected_components(matrix[np.ix_(skipped, skipped)] != 0, connection="strong")
    groups = (skipped[group_of == group] for group in range(count))
    settling = np.array([i for g in groups if _modes(matrix, g).real.max() < -SLOWEST_DECAY for i in g], dtype=int)
    columns = np.concatenate([kept, np.arange(len(states), matrix.shape[1])])
    steady = -np.linalg.solve(matrix[np.ix_(settling, settling)], matrix[np.ix_(settling, columns)])
    reduced = matrix[np.ix_(kept, columns)] + matrix[np.ix_(kept, settling)] @ steady
    before = _modes(matrix, np.concatenate([kept, settling]))
    for mode in _modes(reduced, np.arange(len(kept))):
        if np.abs(before - mode).min() > MODE_SHARE * abs(mode) + MODE_FLOOR:
            raise InputError(
                f"{place}: the skipped states take part in the motion: without them it has a mode at {mode:.3g}, "
                "which the whole model has not. Check which are skipped, and linearize with the control laws off."
            )
    return reduced, [states[i] for i in kept]


def _modes(matrix: Floats, states: np.ndarray) -> np.ndarray:
    return np.linalg.eigvals(matrix[np.ix_(states, states)])
