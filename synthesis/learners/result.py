"""What every learner returns."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from intervalq.controllers.base import Stop
from intervalq.controllers.sloped.base import Inversion
from intervalq.models.arrays import Floats

C = TypeVar("C", covariant=True)


@dataclass(frozen=True, eq=False)
class Result(Generic[C]):
    """A controller, and how it was learned.

    Widths are in reward units. They are those of Q, except that `cells` gives those of the value, `linear` gives
    shares of the value, and a learner without bounds gives infinity. `seconds` is processor time, without compilation.
    A row of `history` holds the updates so far, the mean width and the greatest width.
    """

    controller: C
    mean_width: float
    max_width: float
    updates: int
    seconds: float
    stop: Stop
    inversions: tuple[Inversion, ...] = ()
    history: Floats = field(default_factory=lambda: np.empty((0, 3)))
