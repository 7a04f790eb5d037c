"""One aircraft over its envelope, from its airframes at several settings of the flaps, altitudes and Mach numbers.

Each airframe is a model that is linear in Mach about its own condition. Between them the models are blended: first by
the flaps, among those with the same flaps by the altitude, and among those by Mach. The weights are level in Mach at
each airframe, so that it keeps its own speed derivatives. Beyond the data the nearest models are extended.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe
from intervalq.models.arrays import Floats, Records, fields
from intervalq.models.atmosphere import SEA_LEVEL_DENSITY, atmosphere
from intervalq.models.body import THRUST_LAPSE, Blend
from intervalq.models.kernels import in_place

GROUND_FADING = 0.2  # Assumed: the ground's effect falls by a factor of e in this share of the span.
_HAT = fields("below", "at", "above")


class Setting(NamedTuple):
    """The flaps' angle, the share of its travel that the gear is down, and the wheels' height above the ground."""

    flaps: float = 0.0
    gear: float = 0.0
    height: float = math.inf


def moved_towards(now: Setting, levers: Setting, airframe: Airframe, dt: float) -> Setting:
    """The flaps and the gear after following their `levers` for `dt`."""
    flaps, gear = (airframe.flaps.rate if airframe.flaps else 0.0) * dt, dt / airframe.gear.seconds
    return Setting(
        min(max(levers.flaps, now.flaps - flaps), now.flaps + flaps),
        min(max(levers.gear, now.gear - gear), now.gear + gear),
        now.height,
    )


def coordinates(airframe: Airframe) -> tuple[float, float, float]:
    return airframe.flap_angle, airframe.altitude, airframe.mach


def _hats(airframes: Sequence[Airframe]) -> Records:
    """For each airframe and coordinate: its own, and its neighbours' among those that share its earlier ones."""
    places = [coordinates(airframe) for airframe in airframes]

    def hat(place: tuple[float, ...], axis: int) -> tuple[float, float, float]:
        own, others = place[axis], [other[axis] for other in places if other[:axis] == place[:axis]]
        below, above = [x for x in others if x < own], [x for x in others if x > own]
        return max(below, default=-math.inf), own, min(above, default=math.inf)

    return np.array([[hat(place, axis) for axis in range(len(place))] for place in places], _HAT)


@in_place
def _share_out(
    hats: Records, place: tuple[float, float, float], stages: Floats, weights: Floats, parts: Records
) -> None:
    """Write each airframe's weight, and to its part that weight's slope with Mach."""
    for k in range(len(hats)):
        weight = slope = 1.0
        for axis, value in enumerate(place):
            hat = hats[k, axis]
            reach = (hat.above if value > hat.at else hat.below) - hat.at
            share = max(1 - (value - hat.at) / reach, 0.0)
            slope = -6 * weight * share * (1 - share) / reach
            weight *= share * share * (3 - 2 * share) if axis == len(place) - 1 else share
        for stage in range(len(stages)):
            weights[stage * len(hats) + k] = weight * stages[stage]
            parts[stage * len(hats) + k].slope = slope * stages[stage]


class Aeroplane(Blend):
    """A body that follows the flight condition. Each of its `stages` of damage lists the same conditions.

    `progress` holds each stage's weight.
    """

    def __init__(self, *stages: Sequence[Airframe]) -> None:
        super().__init__([airframe for stage in stages for airframe in stage])
        self.first, self._hats, self.progress = stages[0][0], _hats(stages[0]), np.eye(1, len(stages))[0]
        self.weights, self._offsets = np.eye(1, len(self.body.parts))[0], self.body.extra["offsets"]
        self._gear_down, self._stall_alpha = self.blended["gear_down"], self.blended["stall_alpha"]
        self._fastest = max(airframe.max_airspeed for airframe in stages[0])
        self._max_mach = max(airframe.max_mach for airframe in stages[0])

    def place(self, altitude: float, speed: float, setting: Setting) -> None:
        """Make the body the aircraft at this altitude, true airspeed and setting."""
        place = setting.flaps, altitude, speed / atmosphere(altitude)[1]
        if len(self.weights) > 1:
            _share_out(self._hats, place, self.progress, self.weights, self.body.parts)
            self.body.extra["mach"] = place[-1]
            self.weigh(self.weights)
        gear, nearness = self.first.gear, math.exp(-max(setting.height, 0.0) / (GROUND_FADING * self.first.span))
        self._offsets[af.DRAG] = gear.drag * (setting.gear - self._gear_down.item())
        self._offsets[af.LIFT] = nearness * gear.ground_lift
        self._offsets[af.PITCHING] = nearness * gear.ground_pitching

    @property
    def stall_alpha(self) -> float:
        return self._stall_alpha.item()

    def max_airspeed(self, flaps: float) -> float:
        """The greatest equivalent airspeed with the flaps at this angle."""
        return min(self._fastest, self.first.placard(flaps))

    def fastest(self, altitude: float, flaps: float) -> float:
        """The greatest true airspeed."""
        density, sound = atmosphere(altitude)
        return min(self.max_airspeed(flaps) * math.sqrt(SEA_LEVEL_DENSITY / density), self._max_mach * sound)


def airframe_at(airframes: Sequence[Airframe], altitude: float, speed: float, setting: Setting) -> Airframe:
    """The blend at one altitude and true airspeed as an airframe of its own, out of the ground's effect."""
    aeroplane = Aeroplane(airframes)
    aeroplane.place(altitude, speed, Setting(setting.flaps, setting.gear))
    rigid, (density, sound) = aeroplane.body.rigid, atmosphere(altitude)
    used = [(a, weight) for a, weight in zip(airframes, aeroplane.weights.tolist(), strict=True) if weight > 0]
    nearest = max(used, key=lambda pair: pair[1])[0]
    alphas = nearest.alphas + rigid["alpha"] - nearest.alpha
    table = np.zeros_like(nearest.table)
    for a, weight in used:
        own, faster = np.array([a.derivatives(alpha) for alpha in alphas]), speed / sound / a.mach
        own[:, :, af.BY_ONE] += (faster - 1) * own[:, :, af.BY_MACH]
        own[:, :, af.BY_MACH] *= faster
        table += weight * own
    table[:, :, af.BY_ONE] += aeroplane.body.extra["offsets"]
    travels = zip(nearest.effectors, aeroplane.limits["low"].tolist(), aeroplane.limits["high"].tolist(), strict=True)
    return replace(
        nearest,
        mass=float(rigid["mass"]),
        inertia=rigid["inertia"].copy(),
        alphas=alphas,
        table=table,
        effectors=tuple(replace(effector, low=low, high=high) for effector, low, high in travels),
        jets=rigid["engines"][: len(nearest.jets)] * density**THRUST_LAPSE,
        altitude=altitude,
        airspeed=speed,
        alpha=float(rigid["alpha"]),
        stall_alpha=float(rigid["stall_alpha"]),
        max_airspeed=aeroplane.max_airspeed(setting.flaps),
        by_beta_squared=rigid["by_beta_squared"].copy(),
        flap_angle=setting.flaps,
        gear_down=bool(setting.gear),
    )
