"""The names of the aerodynamic coefficients and derivatives, and where each is in an airframe's table."""

from typing import NamedTuple

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats

COEFFICIENTS = ("CD", "CY", "CL", "Cl", "Cm", "Cn")  # In the order of the table's rows.
BY_ALPHA = -1  # The table has no column for alpha: `all_derivatives` puts the slopes after its last one.
_COLUMNS = {"a": BY_ALPHA, "b": af.BY_BETA, "p": af.BY_P, "q": af.BY_Q, "r": af.BY_R, "u": af.BY_MACH}
NAMES = tuple(coefficient + by for coefficient in COEFFICIENTS for by in ("", *_COLUMNS))  # But for the surfaces'.


class Place(NamedTuple):
    row: int
    column: int


def place(name: str, surfaces: tuple[str, ...] = ()) -> Place:
    """Where a coefficient such as `Cn` is, or a derivative such as `Cnb`, or `Cn_rudder` for one of `surfaces`."""
    row, by = COEFFICIENTS.index(name[:2]), name[2:]
    if by.startswith("_"):
        return Place(row, af.BY_SURFACE + surfaces.index(by[1:]))
    return Place(row, _COLUMNS[by] if by else af.BY_ONE)


def all_derivatives(airframe: Airframe) -> Floats:
    """The value at each `Place`, in body axes and at the airframe's reference angle of attack."""
    return np.column_stack([airframe.derivatives(airframe.alpha), airframe.alpha_slopes()])
