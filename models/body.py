"""Airframes as the kernels read them: a weighted blend of one or more.

A failure that is still developing is a blend of the aircraft before and after it. So is an aircraft between the
flight conditions of its data.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from intervalq.models.actuators import actuator_limits
from intervalq.models.airframe import MAX_ENGINES, ROWS, Airframe
from intervalq.models.arrays import Floats, Record, Records, fields, joined
from intervalq.models.atmosphere import atmosphere
from intervalq.models.kernels import in_place

THRUST_LAPSE = 0.7  # Assumed: thrust follows this power of the air's density.

# What is blended. `engines` holds each one's force and moment at full thrust, in air of unit density.
_RIGID = fields(
    *("mass", "area", "span", "chord", "alpha", "stall_alpha", "gear_down"),
    inertia=(3, 3),
    inverse_inertia=(3, 3),
    by_beta_squared=(ROWS,),
    engines=(MAX_ENGINES, ROWS),
)
# A part's weight grows by `slope` with the Mach number, from that at which the blend was made.
_PART = fields("weight", "slope", "first_alpha", "alpha_step", "mach", knots=np.int64)
# `loading` multiplies the mass and the inertia, and `offsets` are added to the coefficients. `mach` is the blend's.
_EXTRA = fields("loading", "mach", offsets=(ROWS,), surfaces=np.int64)


class Body(NamedTuple):
    """`tables[k]` is the aerodynamic table that `parts[k]` describes. `rigid` is the blend of all else."""

    rigid: Record
    extra: Record
    parts: Records
    tables: Floats


class Blend:
    """A `body` of airframes that have the same effectors, and its actuators' `limits`. At first it is the first."""

    def __init__(self, airframes: Sequence[Airframe]) -> None:
        first, longest = airframes[0], max(len(a.alphas) for a in airframes)
        rigid, parts = np.zeros(len(airframes), _RIGID), np.zeros(len(airframes), _PART)
        tables = np.zeros((len(airframes), longest, *first.table.shape[1:]))
        for a, own, part, table in zip(airframes, rigid, parts, tables, strict=True):
            density, sound = atmosphere(a.altitude)
            own["mass"], own["area"], own["span"], own["chord"], own["alpha"] = a.mass, a.area, a.span, a.chord, a.alpha
            own["stall_alpha"], own["gear_down"] = a.stall_alpha, a.gear_down
            own["inertia"], own["inverse_inertia"] = a.inertia, np.linalg.inv(a.inertia)
            own["by_beta_squared"] = 0.0 if a.by_beta_squared is None else a.by_beta_squared
            own["engines"][: len(a.jets)] = a.jets / density**THRUST_LAPSE
            part["first_alpha"], part["alpha_step"] = a.alphas[0], a.alphas[1] - a.alphas[0]
            part["mach"], part["knots"], table[: len(a.alphas)] = a.airspeed / sound, len(a.alphas), a.table
        extra = np.zeros(1, _EXTRA)
        extra["loading"], extra["surfaces"] = 1.0, first.surface_count
        limits = np.array([actuator_limits(a) for a in airframes])
        self._numbers = np.hstack([each.view(float).reshape(len(airframes), -1) for each in (rigid, limits)])
        self._total, blended = joined(rigid=rigid[:1], limits=limits[0])
        self.blended, self.limits = blended["rigid"], blended["limits"]
        self.body = Body(self.blended[0], extra[0], parts, tables)
        self.weigh(np.eye(1, len(airframes))[0])

    def weigh(self, weights: Floats) -> None:
        """Give each airframe its weight. They sum to 1."""
        _weigh(weights, self.body.parts, self._numbers, self._total)


@in_place
def _weigh(weights: Floats, parts: Records, numbers: Floats, total: Floats) -> None:
    total[:] = 0.0
    for k in range(len(parts)):
        parts[k].weight = weights[k]
        if weights[k] != 0:
            for i in range(len(total)):
                total[i] += weights[k] * numbers[k, i]


@lru_cache(maxsize=64)
def body_of(airframe: Airframe) -> Body:
    """One airframe's body, which is shared and must not be changed."""
    return Blend([airframe]).body
