"""The `[failures.NAME]` tables of a fleet file."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from intervalq.models.airframe import Airframe
from intervalq.models.derivatives import NAMES
from intervalq.models.errors import InputError, suggest
from intervalq.models.failures import KINDS, SENSORS, Effect, Failure
from intervalq.models.files.unit_table import UnitTable

Severity = Annotated[list[float] | None, BeforeValidator(lambda given: given if isinstance(given, list) else [given])]


class EffectTable(UnitTable):
    kind: str = ""
    surface: str | None = None
    engines: list[int] | None = Field(None, min_length=1)
    side: Literal["left", "right"] | None = None
    sensor: str | None = None
    parameter: str | None = None
    share: float = Field(1.0, gt=0, le=1)
    loss: Severity = None
    strength: Severity = None
    angle_deg: Severity = None
    direction: Severity = None
    trail: Severity = None
    severity: Severity = None
    increase: Severity = None
    aft: Severity = None
    offset: Severity = None
    by: Severity = None

    def check(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f'kind "{self.kind}" is not known. {suggest(self.kind, list(KINDS))}')
        kind = KINDS[self.kind]
        keys = [key for key in ("kind", kind.target_key, kind.severity_key) if key]
        keys += ["share"] if kind.target_key == "surface" and self.kind != "rate" else []
        for key in sorted(self.model_fields_set & EffectTable.model_fields.keys() - set(keys)):
            raise ValueError(f'"{key}" means nothing to kind "{self.kind}", which takes: {", ".join(keys)}. Remove it.')
        for key in kind.target_key, kind.severity_key if kind.default is None else "":
            if key and getattr(self, key) is None:
                raise ValueError(f'kind "{self.kind}" needs "{key}". Add it.')
        values = self.severities()
        if not values or len(set(values)) < len(values) or not all(kind.least <= v <= kind.most for v in values):
            raise ValueError(f"{kind.severity_key} must hold distinct values from {kind.least:g} to {kind.most:g}.")
        if self.kind == "hardover" and not set(values) <= {-1, 1}:
            raise ValueError("direction must be 1 or -1, for the positive or the negative stop. Change it.")

    def severities(self) -> list[float]:
        kind = KINDS[self.kind]
        given = getattr(self, kind.severity_key) if kind.severity_key else None
        return sorted(np.atleast_1d(np.array(kind.default if given is None else given, dtype=float)).tolist())

    def effect(self, severity: float) -> Effect:
        target = self.surface or self.side or self.sensor or self.parameter
        targets = [target] if target else [f"engine{number}" for number in dict.fromkeys(self.engines or [])]
        return Effect(self.kind, severity, tuple(targets), self.share)


class FailureTable(EffectTable):
    """One effect, which may be a sweep, and the others that come `with` it."""

    others: list[EffectTable] = Field([], alias="with")
    conditions: list[str] | None = None
    onset_s: float = Field(0.0, ge=0)
    start_airspeed_mps: PositiveFloat | None = None
    note: str = ""

    @model_validator(mode="after")
    def _sound(self) -> Self:
        self.check()
        for table in self.others:
            table.check()
        if any(len(table.severities()) > 1 for table in self.others):
            raise ValueError('only the first effect can be a sweep. Give each effect under "with" one value.')
        return self

    def failures(self, name: str) -> list[Failure]:
        """One failure for each severity; those of a sweep are named `name:severity`."""
        values, others = self.severities(), [table.effect(table.severities()[0]) for table in self.others]
        reach = 0.0 if self.kind == "hardover" else 0.5
        return [
            Failure(
                name=name if len(values) == 1 else f"{name}:{value:g}",
                effects=(self.effect(value), *others),
                least=value + reach * (values[max(i - 1, 0)] - value),
                most=value + reach * (values[min(i + 1, len(values) - 1)] - value),
                onset_seconds=self.onset_s,
                start_airspeed=self.start_airspeed_mps,
                note=self.note,
            )
            for i, value in enumerate(values)
        ]


def check_targets(failure: Failure, airframe: Airframe, source: object) -> None:
    """Refuse a failure of something that this airframe does not have, or a jam past a surface's travel."""
    names, surfaces = airframe.effector_names, airframe.surface_count
    valid = {"surface": names[:surfaces], "engines": names[surfaces:], "sensor": SENSORS, "side": ("left", "right")}
    valid["parameter"] = (*NAMES, *names)
    for effect in failure.effects:
        kind, place = KINDS[effect.kind], f'{source}: failure "{failure.name}"'
        if airframe.drag_assumed and (kind.target_key == "engines" or effect.kind in ("drag", "icing")):
            raise InputError(
                f"{place}: it needs the aircraft's drag, which A and B do not hold where thrust is not in proportion "
                "to the throttle, as with a propeller. Add trim_CD, the drag coefficient in trim, to the configuration."
            )
        for target in effect.targets:
            if target not in valid[kind.target_key]:
                raise InputError(f'{place}: there is no "{target}". {suggest(target, list(valid[kind.target_key]))}')
            if kind.severity_key == "angle_deg":
                low, high = np.degrees(airframe.travel)[:, names.index(target)]
                if not low - 1e-9 <= effect.severity <= high + 1e-9:
                    raise InputError(f"{place}: the {target} moves from {low:g} to {high:g} deg. Change angle_deg.")
        if not kind.least <= effect.severity <= kind.most:
            raise InputError(f"{place}: {kind.severity_key} must be from {kind.least:g} to {kind.most:g}. Change it.")
