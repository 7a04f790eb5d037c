"""A fleet: an aircraft, the conditions it flies at, its failures, and what its controllers must withstand."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from intervalq.models.aircraft import read_aircraft
from intervalq.models.airframe import Airframe, Role
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.design.mixing import serving
from intervalq.models.design.schedule import LOW, OperatingPoint, Region, cover
from intervalq.models.envelope import Setting, airframe_at, coordinates
from intervalq.models.errors import InputError, suggest
from intervalq.models.failures import HEALTHY, Failure
from intervalq.models.files.builtin import locate
from intervalq.models.files.toml_input import read_toml, validate
from intervalq.models.files.units import FOOT, KNOT
from intervalq.models.fleet.failure_table import check_targets
from intervalq.models.fleet.schema import ConditionTable, FleetFile, ScheduleTable

__all__ = ["Condition", "Fleet", "FleetFile", "build_fleet", "read_fleet"]

MAX_SCENARIOS = 10_000


@dataclass(frozen=True, eq=False)
class Condition:
    """A healthy airframe at an altitude and a true airspeed, and the failures that it has controllers for there."""

    name: str
    airframe: Airframe
    altitude: float
    airspeed: float
    gust_sigma: float
    bank: float
    path: float
    failures: tuple[Failure, ...] = ()
    stall_recovery: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Fleet:
    """With a schedule, `airframes` are all that is known of the aircraft, and the conditions are its points."""

    source: str
    settings: FleetFile
    conditions: tuple[Condition, ...]
    airframes: tuple[Airframe, ...] = ()


def read_fleet(spec: str | Path) -> Fleet:
    """Read a fleet file, or a built-in fleet by name."""
    path = locate("fleets", spec)
    settings = validate(FleetFile, read_toml(path), path)
    return build_fleet(settings, read_aircraft(settings.aircraft, path.parent), str(spec))


def build_fleet(settings: FleetFile, airframes: dict[str, Airframe], source: str = "fleet") -> Fleet:
    """The fleet that `settings` declares for these configurations.

    With neither conditions nor a schedule, each configuration is a condition.
    """
    tables = settings.conditions or ({} if settings.schedule else {name: ConditionTable() for name in airframes})
    conditions = [_condition(name, table, settings, airframes, source) for name, table in tables.items()]
    blended: tuple[Airframe, ...] = ()
    if settings.schedule:
        blended = _blended(settings.schedule, airframes, source)
        conditions = [_on_schedule(condition, blended) for condition in conditions]
        conditions += _placed(settings, blended, conditions, source)
    library = [c.name for c in conditions if c.name not in tables or tables[c.name].library]
    failures = _failures(settings, [condition.name for condition in conditions], library, source)
    return Fleet(
        source, settings, tuple(_with_failures(c, failures, bool(blended), source) for c in conditions), blended
    )


def _failures(settings: FleetFile, conditions: list[str], library: list[str], source: str) -> list[Failure]:
    failures, count = [Failure(HEALTHY)], 0
    for name, table in settings.failures.items():
        if name == HEALTHY or ":" in name or not name:
            raise InputError(f'{source}: a failure cannot be named "{name}": "{HEALTHY}" and ":" are taken. Rename it.')
        where = tuple(dict.fromkeys(library if table.conditions is None else table.conditions))
        for condition in where:
            if condition not in conditions:
                hint = suggest(condition, conditions)
                raise InputError(f'{source}: failures.{name}: there is no condition "{condition}". {hint}')
        if (count := count + len(table.severities()) * len(conditions if settings.schedule else where)) > MAX_SCENARIOS:
            raise InputError(f"{source}: there are over {MAX_SCENARIOS} scenarios. Shorten the sweeps.")
        if where:
            only = () if len(where) == len(conditions) else where
            failures += [replace(failure, conditions=only) for failure in table.failures(name)]
    return failures


def _with_failures(condition: Condition, failures: list[Failure], scheduled: bool, source: str) -> Condition:
    """An aircraft carries its failure along a schedule, so there every point has controllers for all of them."""
    own = [failure for failure in failures if scheduled or failure.strikes_at(condition.name)]
    for failure in own:
        if failure.strikes_at(condition.name):
            check_targets(failure, condition.airframe, source)
    known = [failure.name for failure in own]
    for missing in set(condition.stall_recovery) - set(known):
        place = f"{source}: conditions.{condition.name}.stall_recovery"
        raise InputError(f'{place}: there is no scenario "{missing}". {suggest(missing, known)}')
    airframe = condition.airframe
    steering = serving(airframe, Role.ROLL) + serving(airframe, Role.YAW)
    if condition.stall_recovery and set(steering) & set(serving(airframe, Role.PITCH)):
        raise InputError(
            f"{source}: conditions.{condition.name}.stall_recovery: a stall controller takes the whole of the pitch "
            "surfaces, which this aircraft also steers with. Remove it."
        )
    return replace(condition, failures=tuple(own))


def _condition(
    name: str, table: ConditionTable, settings: FleetFile, airframes: dict[str, Airframe], source: str
) -> Condition:
    configuration = table.configuration or (next(iter(airframes)) if len(airframes) == 1 else name)
    if configuration not in airframes:
        hint = suggest(configuration, list(airframes))
        raise InputError(f'{source}: conditions.{name}: the aircraft has no configuration "{configuration}". {hint}')
    airframe = airframes[configuration]
    if table.mass_kg:
        airframe = airframe.with_mass(table.mass_kg)
    altitude = max(airframe.altitude, LOW) if table.altitude_m is None else table.altitude_m
    equivalent = table.equivalent_airspeed_mps or airframe.airspeed / true_per_equivalent(airframe.altitude)
    return Condition(
        name=name,
        airframe=airframe,
        altitude=altitude,
        airspeed=equivalent * true_per_equivalent(altitude),
        gust_sigma=table.gust_sigma_mps,
        bank=math.radians(table.bank_command_deg),
        path=math.radians(table.path_command_deg),
        stall_recovery=table.stall_recovery,
    )


def _blended(schedule: ScheduleTable, airframes: dict[str, Airframe], source: str) -> tuple[Airframe, ...]:
    """The configurations that a schedule's aircraft is made from."""
    seen: dict[tuple[float, float, float], str] = {}
    for name in schedule.configurations or airframes:
        if name not in airframes:
            hint = suggest(name, list(airframes))
            raise InputError(f'{source}: schedule.configurations: the aircraft has no "{name}". {hint}')
        if (other := seen.setdefault(coordinates(airframes[name]), name)) != name:
            raise InputError(
                f'{source}: schedule: "{name}" and "{other}" have the same flaps, altitude and speed, so they cannot '
                "be blended. Give each its flaps_deg, or list only one in schedule.configurations."
            )
    angles = [math.degrees(flaps) for flaps, _, _ in seen]
    for angle in schedule.flaps_deg:
        if not min(angles) - 1e-9 <= angle <= max(angles) + 1e-9:
            raise InputError(
                f"{source}: schedule.flaps_deg: the aircraft has data from {min(angles):g} to {max(angles):g} deg of "
                f"flaps, and not for {angle:g}. Remove it, or add a configuration."
            )
    return tuple(airframes[name] for name in seen.values())


def _on_schedule(condition: Condition, airframes: tuple[Airframe, ...]) -> Condition:
    named = condition.airframe
    there = airframe_at(airframes, condition.altitude, condition.airspeed, Setting(named.flap_angle, named.gear_down))
    return replace(condition, airframe=there.with_mass(named.mass))


def _placed(
    settings: FleetFile, airframes: tuple[Airframe, ...], given: list[Condition], source: str
) -> list[Condition]:
    """The conditions that the schedule needs beside those `given`, named by their altitude or flaps and their speed."""
    schedule, conditions = settings.schedule, []
    assert schedule
    region = Region(schedule.altitude_m, schedule.equivalent_airspeed_mps, tuple(map(math.radians, schedule.flaps_deg)))
    points = [OperatingPoint(c.altitude, c.airspeed, c.airframe.flap_angle) for c in given]
    for altitude, speed, flaps in cover(airframes, region, points):
        where = f"flaps{math.degrees(flaps):.0f}" if flaps else f"{round(altitude / FOOT, -2):.0f}ft"
        name = f"{where}-{speed / true_per_equivalent(altitude) / KNOT:.0f}kt"
        gear_down = all(a.gear_down for a in airframes if a.flap_angle >= flaps)
        airframe = airframe_at(airframes, altitude, speed, Setting(flaps, gear_down))
        conditions.append(_condition(name, ConditionTable(altitude_m=altitude), settings, {name: airframe}, source))
    if not given and not conditions:
        raise InputError(f"{source}: schedule: all of it is too near the stall or too fast. Check the airspeeds' unit.")
    return conditions
