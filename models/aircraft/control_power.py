"""Refuse surfaces and engines of a strength that no aircraft has, which is how a wrong unit among them shows."""

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import GRAVITY, Airframe
from intervalq.models.errors import InputError

# The bounds are assumed. Each least one lies between a weak control per radian and a strong one per degree: the 747's
# ailerons at cruise give a pb/2V of 0.04 a radian, and a UAV's 0.6 a radian, which is 0.01 a degree.
LEAST_ROLL_RATE = 0.02
USUAL_ROLL_DAMPING = (0.2, 0.7)
LEAST_PITCHING, LEAST_YAWING = 0.07, 0.006
MOST_MOMENTS = (1.0, 8.0, 0.8)
NO_MOMENT = 1e-6  # A surface may be locked out in one configuration, and zero is the same in any unit.
MOST_THRUST_TO_WEIGHT = 10


def check_control_power(airframe: Airframe, place: str, advice: str) -> None:
    """Raise `InputError` for the first effector that is out of bounds. `advice` says how to mend a surface's unit."""
    at_trim, surfaces = airframe.derivatives(airframe.alpha), airframe.effectors[: airframe.surface_count]
    damping = np.clip(abs(at_trim[af.ROLLING, af.BY_P]), *USUAL_ROLL_DAMPING)
    least = np.array([LEAST_ROLL_RATE * damping, LEAST_PITCHING, LEAST_YAWING])
    for surface, moments in zip(surfaces, at_trim[af.ROLLING :, af.BY_SURFACE :].T, strict=True):
        panels, sizes = sum(other.role == surface.role for other in surfaces), np.abs(moments)
        weak = sizes.max() > NO_MOMENT and np.all(sizes < least / panels)
        if weak or np.any(sizes > MOST_MOMENTS):
            main = int(np.argmax(sizes / least))
            found = f"{place}: {surface.name} gives a {('Cl', 'Cm', 'Cn')[main]} of {moments[main]:.3g} a radian"
            if weak:
                raise InputError(
                    f"{found}, too little for a control. If that is per degree, it is {np.degrees(moments[main]):.3g} "
                    f"a radian. {advice}"
                )
            raise InputError(f"{found}, more than any surface does. {advice}")
    share = np.linalg.norm(airframe.jets[:, :3].sum(axis=0)) / (airframe.mass * GRAVITY)
    if share > MOST_THRUST_TO_WEIGHT:
        raise InputError(f"{place}: full thrust is {share:.3g} times the weight. Check its unit: N or lbf, and not kN.")
