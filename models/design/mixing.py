"""How the surfaces that still work are shared between the axes.

Two surfaces that mirror each other, such as elevons or the halves of a V-tail, are *twins*. They move together for the
longitudinal axis and against each other for the lateral one, and each axis has a share of their travel and rate.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe, Role
from intervalq.models.arrays import Floats

DEAD = 0.05  # Below this share of its healthy effect, an effector is not steered with.
WEAK = 0.3  # Below this one, a surface gets help from whatever else can do its work.
SPARE_SHARE = 0.15  # What twins give to the axis that has no need of them. It is enough to probe with.

# The least that a control gives of each coefficient, per radian. They are assumed, and are the units of `_effects`.
_LEAST = {af.PITCHING: 0.07, af.LIFT: 0.2, af.ROLLING: 0.008, af.YAWING: 0.006}
_PITCHES, _LIFTS, _ROLLS, _YAWS = range(len(_LEAST))
_EFFECT_OF = {Role.PITCH: _PITCHES, Role.ROLL: _ROLLS, Role.YAW: _YAWS}
_NO_EFFECT = 0.05
_UNLIKE = 0.3  # Twins' effects may differ by this share,
_UNLIKE_ON_ONE_AXIS = 0.02  # or by this one if they act on one axis only, where no opposite sign shows the mirror.
_LOPSIDED = 0.2  # A twin with less than this share of the other's effect would only hold that one back.


class Move(NamedTuple):
    """One way to steer. A unit of it adds `pattern` to the commands, and it has `share` of their travels and rates.

    `authority` is its effect as a share of the healthy one, or 0 if it is too weak for its `role` even then. It carries
    the probe of the effector numbered `probe`.
    """

    name: str
    role: Role
    pattern: Floats
    share: float
    authority: float
    probe: int

    def span(self, airframe: Airframe, commands: Floats) -> tuple[float, float]:
        """How far it may go each way from these commands."""
        moved = self.pattern != 0
        ends = (np.array(airframe.travel) - commands)[:, moved] / self.pattern[moved]
        return float(self.share * ends.min(axis=0).max()), float(self.share * ends.max(axis=0).min())

    def size(self, airframe: Airframe) -> float:
        """Half of its travel."""
        low, high = airframe.travel
        return self._share_of((high - low) / 2)

    def rate(self, airframe: Airframe) -> float:
        return self._share_of(np.array([e.rate for e in airframe.effectors]))

    def _share_of(self, limits: Floats) -> float:
        moved = self.pattern != 0
        return float(self.share * (limits[moved] / np.abs(self.pattern[moved])).min())


def _effects(airframe: Airframe) -> Floats:
    """A row for each surface, of what a healthy one does."""
    return airframe.derivatives(airframe.alpha)[list(_LEAST), af.BY_SURFACE :].T / list(_LEAST.values())


def _cancelling(first: Floats, second: Floats) -> float:
    """The multiple of `second` that best cancels `first`, or NaN if either has no effect."""
    if min(np.abs(first).max(), np.abs(second).max()) < _NO_EFFECT:
        return np.nan
    return -float(np.vdot(first, second) / np.vdot(second, second))


def _ratios(first: Floats, second: Floats) -> tuple[float, float]:
    """How far the second twin moves with the first, to act on the longitudinal axis alone, and on the lateral one."""
    together = _cancelling(first[..., _ROLLS:], second[..., _ROLLS:])
    apart = _cancelling(first[..., :_ROLLS], second[..., :_ROLLS])
    return -apart if np.isnan(together) else together, -together if np.isnan(apart) else apart


def _unlikeness(first: Floats, second: Floats) -> float:
    """How far two surfaces' effects are from mirror images, on the axis where they are furthest."""
    parts = [(first[..., part], second[..., part]) for part in (slice(_ROLLS), slice(_ROLLS, None))]
    sizes = [max(np.linalg.norm(one), np.linalg.norm(other)) for one, other in parts]

    def off(sign: int) -> float:
        gaps = (np.linalg.norm(one - s * other) for (one, other), s in zip(parts, (sign, -sign), strict=True))
        return max((float(gap / size) for gap, size in zip(gaps, sizes, strict=True) if size >= _NO_EFFECT), default=1)

    return min(off(1), off(-1))


def with_twins(airframes: Sequence[Airframe]) -> list[Airframe]:
    """An aircraft's configurations, with the surfaces marked that mirror each other in all of them."""
    effects, surfaces = np.stack([_effects(a) for a in airframes], axis=1), airframes[0].effectors
    steering = [i for i in range(len(effects)) if surfaces[i].role is not Role.TRIM]
    marks: dict[int, tuple[Role, Role, str]] = {}
    for unlike, i, j in sorted((_unlikeness(effects[i], effects[j]), i, j) for i, j in combinations(steering, 2)):
        sizes, roles = np.abs(effects[i]).max(axis=0), {surfaces[i].role, surfaces[j].role}
        on_both = min(sizes[:_ROLLS].max(), sizes[_ROLLS:].max()) >= _NO_EFFECT
        alike = unlike <= _UNLIKE if on_both else unlike <= _UNLIKE_ON_ONE_AXIS and len(roles) == 1
        if alike and i not in marks and j not in marks:
            lateral = Role.ROLL if sizes[_ROLLS] >= sizes[_YAWS] else Role.YAW
            role = Role.PITCH if Role.PITCH in roles else surfaces[i].role if len(roles) == 1 else lateral
            also = lateral if role is Role.PITCH else Role.PITCH
            marks |= {i: (role, also, surfaces[j].name), j: (role, also, surfaces[i].name)}

    def marked(i: int, effector: af.Effector) -> af.Effector:
        return replace(effector, role=marks[i][0], also=marks[i][1], twin=marks[i][2]) if i in marks else effector

    return [replace(a, effectors=tuple(marked(i, e) for i, e in enumerate(a.effectors))) for a in airframes]


def twin_of(airframe: Airframe, index: int) -> int:
    """The number of an effector's twin, or its own if it has none."""
    twin = airframe.effectors[index].twin
    return airframe.effector_names.index(twin) if twin else index


def can_serve(airframe: Airframe, index: int, role: Role) -> bool:
    """Whether a healthy surface has that role, or is a twin that is strong enough for it."""
    surface, pair = airframe.effectors[index], [index, twin_of(airframe, index)]
    return surface.role is role or (
        surface.also is role and bool(np.abs(_effects(airframe)[pair, _EFFECT_OF[role]]).sum() >= 1)
    )


def serving(airframe: Airframe, role: Role) -> list[int]:
    """The surfaces that have this role, or if none has, the twins that stand in for them."""
    able = [i for i in range(airframe.surface_count) if can_serve(airframe, i, role)]
    return [i for i in able if airframe.effectors[i].role is role] or able


def side_of(airframe: Airframe, index: int) -> str:
    """The wing that a twin is on, going by which way its lift rolls the aircraft, or "" if that does not show."""
    effect = _effects(airframe)[index]
    turning = effect[_ROLLS] * (effect[_LIFTS] if abs(effect[_LIFTS]) >= _NO_EFFECT else -effect[_PITCHES])
    return "" if not airframe.effectors[index].twin or abs(turning) < _NO_EFFECT else "left" if turning > 0 else "right"


def surface_moves(airframe: Airframe) -> list[Move]:
    """The ways to steer with the surfaces of a damaged `airframe`."""
    moves, identity = [], np.eye(len(airframe.effectors))
    for i, e in enumerate(airframe.effectors[: airframe.surface_count]):
        if (twin := twin_of(airframe, i)) > i:
            moves += _twins_moves(airframe, i, twin)
        elif twin == i and abs(e.authority) >= DEAD:
            moves.append(Move(e.name, e.role, identity[i], 1.0, abs(e.authority), i))
    return moves


def _twins_moves(airframe: Airframe, i: int, j: int) -> list[Move]:
    first, second = airframe.effectors[i], airframe.effectors[j]
    assert first.also
    main, also, gains = first.role, first.also, np.array([first.authority, second.authority])
    if (strongest := np.abs(gains).max()) < DEAD:
        return []
    together, apart = _ratios(*_effects(airframe)[[i, j]])

    def move(role: Role, name: str, amounts: Floats, share: float) -> Move:
        pattern = np.zeros(len(airframe.effectors))
        pattern[[i, j]] = amounts * [1, together if role is Role.PITCH else apart]
        # Rounded, so that `verify` finds the same pattern on any machine.
        pattern = np.round(pattern / np.abs(pattern).max(), 3) + 0.0
        authority = can_serve(airframe, i, role) * float(np.abs(pattern[[i, j]] * gains).mean())
        return Move(name, role, pattern, share, authority, i if role is main else j)

    def others(least: float, *roles: Role) -> list[int]:
        rest = (k for k in range(airframe.surface_count) if k not in (i, j))
        working = (k for k in rest if abs(airframe.effectors[k].authority) >= least)
        return [k for k in working if any(can_serve(airframe, k, role) for role in roles)]

    able = can_serve(airframe, i, also)
    if np.abs(gains).min() >= max(DEAD, _LOPSIDED * strongest):
        # The stronger twin moves the less, so that neither move disturbs the other axis.
        needed = able and not any(airframe.effectors[k].role is also for k in others(WEAK, also))
        shares = (0.5, 0.5) if needed else (1 - SPARE_SHARE, SPARE_SHARE)
        pairs = zip((main, also), shares, strict=True)
        return [move(role, f"{first.name}_{second.name}_{role}", 1 / gains, share) for role, share in pairs]
    # One surface can serve only one axis: that which needs it more. Thrust can pitch an aircraft, but not roll it.
    role, lateral = main, also if main is Role.PITCH else main
    if able and not others(DEAD, also):
        role = also if others(DEAD, main) else Role.PITCH if others(DEAD, Role.ROLL, Role.YAW) else lateral
    survivor = int(np.abs(gains).argmax())
    return [move(role, (first, second)[survivor].name, np.eye(2)[survivor], 1.0)]
