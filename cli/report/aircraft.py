"""What a design review asks to see first: the aircraft, and its trim, modes, limits and assumptions at each point."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from intervalq.cli.listing import POINT_HEADINGS
from intervalq.cli.output import at_least, cell, in_degrees, percent
from intervalq.controllers.database import Database
from intervalq.controllers.database.entries import problem_of
from intervalq.controllers.database.loops import LoopRow
from intervalq.controllers.database.writer import operating_point
from intervalq.models import airframe as af
from intervalq.models.airframe import Airframe, Role
from intervalq.models.atmosphere import atmosphere
from intervalq.models.design.bank import AXES, Bank
from intervalq.models.design.choices import choices
from intervalq.models.failures import HEALTHY, SENSORS
from intervalq.models.linearize import linearize, modes

_SENSOR_UNITS = dict.fromkeys(("alpha", "pitch", "beta", "bank"), "rad") | dict.fromkeys("pqr", "rad/s")
_SENSOR_UNITS |= dict.fromkeys(("ax", "ay", "az"), "m/s²") | {"airspeed": "m/s", "climb_rate": "m/s", "altitude": "m"}
_MARGINS = {
    "gain_db": ("gain (dB)", 1),
    "phase_deg": ("phase (deg)", 1),
    "delay_s": ("delay (s)", 3),
    "disk": ("disk", 2),
}


class Sheet(NamedTuple):
    """A table whose first column names its rows."""

    title: str
    note: str
    headings: list[str]
    rows: list[list[Any]]


def sheets(database: Database, banks: Mapping[str, Bank]) -> list[Sheet]:
    """The tables for these banks, which have passed their checks."""

    def by_point(title: str, note: str, figures: Callable[[Bank], Mapping[str, Any]]) -> Sheet:
        return _side_by_side(title, note, {name: figures(bank) for name, bank in banks.items()})

    # A database may hold several aircraft, each of which is described at its first point.
    firsts: dict[str, Bank] = {}
    for bank in banks.values():
        firsts.setdefault(bank.airframe.name, bank)
    return [
        *(sheet for bank in firsts.values() for sheet in _aircraft(bank)),
        by_point("Trims", "The healthy aircraft in steady flight.", _trim),
        by_point("Modes", "Of the healthy aircraft with no controller, about each trim.", _modes),
        by_point(
            "Limits",
            "What the healthy aircraft's controllers keep within, as departures from the trim. "
            "Thrust is a share of full thrust. A damaged aircraft's limits follow its own trim.",
            lambda bank: dict(_limits(database, bank)),
        ),
        by_point("Assumptions", "What the controllers were designed for.", _assumptions),
    ]


def settings_sheet(banks: Mapping[str, Bank]) -> Sheet:
    """Each setting of the fleet file, with its range over the operating points, and where it came from."""
    found: dict[tuple[str, str], list[float]] = {}
    for choice in (choice for bank in banks.values() for choice in choices(bank)):
        found.setdefault((choice.key, choice.source), []).append(choice.value)
    rows = [
        [key, f"{min(each):g}" + f" to {max(each):g}" * (min(each) < max(each)), source]
        for (key, source), each in found.items()
    ]
    return Sheet("Settings", "", ["setting", "value", "stated, or derived as"], rows)


def margins_sheet(loops: Mapping[str, Mapping[str, Sequence[LoopRow]]]) -> Sheet:
    """The healthy aircraft's least margins at each actuator, given the loops by bank and by scenario."""
    columns = {point: dict(_least(scenarios.get(HEALTHY, ()))) for point, scenarios in loops.items()}
    return _side_by_side("The healthy aircraft", "The least of each margin, over both laws and both loops.", columns)


def _least(rows: Sequence[LoopRow]) -> Iterator[tuple[str, str]]:
    for actuator in dict.fromkeys(row.actuator for row in rows):
        for field, (heading, decimals) in _MARGINS.items():
            least = min(getattr(row, field) for row in rows if row.actuator == actuator)
            yield f"{actuator}: {heading}", at_least(least, decimals)


def _side_by_side(title: str, note: str, columns: Mapping[str, Mapping[str, Any]]) -> Sheet:
    names = dict.fromkeys(name for column in columns.values() for name in column)
    return Sheet(
        title, note, ["", *columns], [[name, *(each.get(name) for each in columns.values())] for name in names]
    )


def _short(value: float) -> float:
    return float(f"{value:.3g}") if abs(value) > 1e-6 else 0.0


def _span(low: float, high: float) -> str:
    return f"±{_short(high):g}" if _short(low) == -_short(high) else f"{_short(low):g} to {_short(high):g}"


def _aircraft(bank: Bank) -> list[Sheet]:
    a, assumed = bank.airframe, bank.assumptions
    inertia = ", ".join(cell(_short(each)) for each in a.inertia.diagonal())
    note = (
        f"At {bank.name} it has a mass of {cell(a.mass)} kg, and inertias of {inertia} kg m² in roll, pitch and yaw. "
        f"Its wing has {a.area:.4g} m², a span of {a.span:.4g} m and a chord of {a.chord:.3g} m."
    )
    errors = zip(SENSORS, assumed.noise.tolist(), assumed.bias.tolist(), strict=True)
    fitted = [(name, *in_degrees(_SENSOR_UNITS[name], *sizes)) for name, *sizes in errors if name not in assumed.absent]
    return [
        Sheet(a.name, note, ["effector", "role", "travel", "rate", "lag (s)", "delay (s)"], list(_effectors(a))),
        Sheet(
            "Sensors",
            "The deviations of their assumed errors.",
            ["", *(name for name, *_ in fitted)],
            [[row, *(each[i] for each in fitted)] for i, row in enumerate(("unit", "noise", "bias"), 1)],
        ),
    ]


def _effectors(airframe: Airframe) -> Iterator[list[Any]]:
    for e in airframe.effectors:
        if e.role is Role.THRUST:
            yield [e.name, e.role, f"{_span(100 * e.low, 100 * e.high)} %", None, e.lag, airframe.engine_delay]
        else:
            travel = _span(math.degrees(e.low), math.degrees(e.high))
            yield [e.name, e.role, f"{travel} deg", f"{_short(math.degrees(e.rate)):g} deg/s", e.lag, None]


def _trim(bank: Bank) -> dict[str, Any]:
    x, point = bank.trim.state, operating_point(bank)
    figures = {heading: point[key] for key, heading in POINT_HEADINGS.items() if point.get(key) is not None}
    figures |= {"TAS (m/s)": x[af.SPEED], "Mach": _short(x[af.SPEED] / atmosphere(x[af.ALTITUDE])[1])}
    angles = {"alpha": x[af.ALPHA], "stall alpha": bank.airframe.stall_alpha, "flight path": bank.trim.path}
    surfaces = bank.airframe.surface_count
    angles |= dict(zip(bank.airframe.effector_names[:surfaces], bank.trim.commands, strict=False))
    figures |= {f"{name} (deg)": round(math.degrees(angle), 2) + 0.0 for name, angle in angles.items()}
    return figures | ({"thrust": percent(thrust.mean())} if len(thrust := bank.trim.commands[surfaces:]) else {})


def _modes(bank: Bank) -> dict[str, Any]:
    A, figures = linearize(bank.airframe, bank.trim).A, dict[str, Any]()
    for key, root in modes(A).items():
        name = key.replace("_", " ").replace("dutch", "Dutch")
        if root.imag:
            figures[f"{name}: frequency (rad/s)"] = _short(abs(root))
            figures[f"{name}: damping"] = _short(-root.real / abs(root))
        else:
            figures[f"{name}: root (1/s)"] = _short(root.real)
    # This covers the modes that are not in their classical form too.
    growth = np.linalg.eigvals(A).real.max()
    return figures | {"least time to double (s)": _short(math.log(2) / growth) if growth > 1e-6 else "stable"}


def _limits(database: Database, bank: Bank) -> Iterator[tuple[str, str]]:
    named = (bank.scenarios[0].controllers.get(axis) for axis in AXES)
    for problem in (problem_of(database.controllers[name]) for name in named if name and name in database.controllers):
        for group in problem.groups.values():
            for name, unit, low, high in zip(group.names, group.units, group.low, group.high, strict=True):
                # An engine's inner states and its command have the limits of its thrust.
                if not name.endswith(("_spool", "_delay", "_command")):
                    unit, low, high = in_degrees(unit, low, high)
                    yield name.replace("_", " ") + (f" ({unit})" if unit != "1" else ""), _span(low, high)


def _assumptions(bank: Bank) -> dict[str, Any]:
    a, loss = bank.assumptions, bank.assumptions.loss
    return {
        "frame time (s)": bank.dt,
        "declared latency (s)": a.latency,
        "gusts' deviation (m/s)": _short(a.gust_sigma),
        "error of each derivative": percent(a.model_error),
        "bank command (deg)": f"±{_short(math.degrees(a.bank)):g}",
        "path command (deg)": f"±{_short(math.degrees(a.path)):g}",
        "lost beyond a bank of (deg)": f"±{_short(math.degrees(loss.bank)):g}",
        "lost beyond a pitch of (deg)": _span(math.degrees(loss.least_pitch), math.degrees(loss.most_pitch)),
        "lost beyond a sideslip of (deg)": f"±{_short(math.degrees(loss.sideslip)):g}",
        "lost beyond a load of (g)": _span(loss.least_load, loss.most_load),
    }
