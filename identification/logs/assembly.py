"""Put a flight's signals, which may each have their own times, on one clock as a log."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from intervalq.identification.logs.names import OF_TRAVEL, QUATERNION, STEERED_RATES
from intervalq.identification.logs.record import MIN_ROWS, Log, Signal, usual_interval
from intervalq.models.airframe import GRAVITY, Airframe
from intervalq.models.arrays import Floats
from intervalq.models.atmosphere import atmosphere
from intervalq.models.errors import InputError
from intervalq.models.failures import SENSORS

NEEDED = ("airspeed", "p", "q", "r")
LONGEST_INTERVAL = 1.0
SHORTEST_INTERVAL = 0.009  # Rows that are closer than this are averaged,
AVERAGED_INTERVAL = 0.02  # to about this.
STEP = 3.0  # A command has made a step if it changes this many times as much as just before and after.
N1_POWER = 3.0  # Assumed: thrust follows this power of the fan's speed.
_UNIT_LENGTH = 0.05  # How far a quaternion's length may be from 1.


def with_derived(signals: dict[str, Signal], airframe: Airframe) -> dict[str, Signal]:
    """The signals, with the sensors that follow from others, and with angles that do not wrap round."""
    signals = dict(signals)
    if all(part in signals for part in QUATERNION):
        signals = _attitude([signals[part] for part in QUATERNION]) | signals
    if "an" in signals:
        signals.setdefault("az", replace(signals["an"], values=-GRAVITY - signals["an"].values))
    if "calibrated_airspeed" in signals and "airspeed" not in signals:
        signals["airspeed"] = _true_airspeed(signals["calibrated_airspeed"], signals.get("altitude"), airframe)
    for name in {"bank", "heading"} & signals.keys():
        seen = np.isfinite(angle := signals[name].values.copy())
        angle[seen] = np.unwrap(angle[seen]) - 2 * math.pi * round(angle[seen][0] / (2 * math.pi))
        signals[name] = replace(signals[name], values=angle)
    return signals


def assemble(source: str, signals: Mapping[str, Signal], held: Mapping[str, float], airframe: Airframe) -> Log:
    """The log at the roll gyro's times. `held` has the effectors that stood still."""
    given = {name.removesuffix("_command") for name in (*signals, *held)}
    steering = [e.name for e in airframe.effectors if e.role in STEERED_RATES]
    if missing := [name for name in (*NEEDED, *steering) if name not in given]:
        raise InputError(
            f"{source}: no column with numbers gives {', '.join(missing)}. A column's name ends in its unit, as in "
            "time_s, airspeed_kt, p_dps or Rudder [deg]. Rename the columns, or name them in a column map."
        )
    time = _clock(signals["p"])
    signals = dict(signals) | {
        name: Signal(source, name, time, np.full(len(time), value), stated_sign=True) for name, value in held.items()
    }
    for name in (*NEEDED, *(name for name in signals if name.removesuffix("_command") in steering)):
        if np.isnan(signals[name].at(time)).all():
            raise InputError(
                f"{signals[name].source}: {signals[name].label} has no reading from {time[0]:.1f} to {time[-1]:.1f} s, "
                f"when {signals['p'].label} was recorded. Give files of one flight, with one clock and unit of time."
            )
    origins = {name: signals[name] for name in (*SENSORS, "heading") if name in signals}
    nothing = np.full(len(time), np.nan)
    readings = [_readings(origins[name], time) if name in origins else nothing for name in SENSORS]
    effectors, commanded, proxies = [], [], _thrust_proxies(signals, airframe)
    for i, name in enumerate(airframe.effector_names):
        choices = (name, f"{name}_command", *(("throttle",) if i >= airframe.surface_count else ()))
        choice = next((choice for choice in choices if choice in signals), None)
        commanded.append(choice not in (name, None))
        if origin := signals[choice] if choice else proxies.get(name):
            origins[name] = origin
        effectors.append(_effector(origin, time, commanded[-1]) if origin else nothing)
    surfaces, engines = (
        airframe.effector_names[part] for part in np.s_[: airframe.surface_count, airframe.surface_count :]
    )
    return Log(
        source=source,
        time=time,
        readings=np.column_stack(readings),
        effectors=np.column_stack(effectors),
        commanded=tuple(commanded),
        unsigned=tuple(i for i, name in enumerate(surfaces) if _unsigned(origins.get(name), commanded[i])),
        origins=origins,
        thrust_known=all(name in given or "throttle" in given for name in engines),
    )


def _unsigned(surface: Signal | None, commanded: bool) -> bool:
    """Only a command that is given as an angle is sure to be in the aircraft's own convention."""
    if surface is None or surface.stated_sign:
        return False
    return not commanded or surface.unit in OF_TRAVEL or surface.stated_scale


def _clock(gyro: Signal) -> Floats:
    if len(gyro.time) < MIN_ROWS:
        raise InputError(
            f"{gyro.source}: it has {len(gyro.time)} of the {MIN_ROWS} rows that a log needs. Give a longer one."
        )
    if (usual := usual_interval(gyro.time)) > LONGEST_INTERVAL:
        raise InputError(
            f"{gyro.source}: the rows are {usual:g} s apart, over the limit of {LONGEST_INTERVAL:g} s. "
            "Check the time's unit, or give a log that was sampled faster."
        )
    time = gyro.time if usual > SHORTEST_INTERVAL else gyro.time[:: round(AVERAGED_INTERVAL / usual)]
    if len(time) < MIN_ROWS:
        raise InputError(f"{gyro.source}: it lasts only {np.ptp(gyro.time):.3g} s. Check the time's unit.")
    return time


def _readings(signal: Signal, time: Floats) -> Floats:
    """Each sample counts once, in the row that is nearest to it. Other rows get NaN, and no invented reading."""
    if signal.time is time:
        return signal.values
    seen = np.isfinite(signal.values)
    at, values = signal.time[seen], signal.values[seen]
    rows = np.searchsorted((time[1:] + time[:-1]) / 2, at)
    near = np.abs(at - time[rows]) <= usual_interval(time)
    counts = np.bincount(rows[near], minlength=len(time))
    filled, readings = counts > 0, np.full(len(time), np.nan)
    if filled.any():
        when, what = (np.bincount(rows[near], x[near], len(time))[filled] / counts[filled] for x in (at, values))
        readings[filled] = np.interp(time[filled], when, what)
    return readings


def _effector(signal: Signal, time: Floats, commanded: bool) -> Floats:
    if signal.time is time:
        return signal.values
    if not commanded:
        return signal.at(time)
    # A row's command is the one that is reached at the next row.
    at = time + usual_interval(time)
    # A ramp in place of a step would pass for a slow servo, so a step stays sharp, in the middle of its interval.
    changes = np.pad(np.abs(np.diff(signal.values)), 1)
    steps = changes[1:-1] > STEP * np.maximum(changes[:-2], changes[2:])
    before = (np.searchsorted(signal.time, at) - 1).clip(0, len(steps) - 1)
    nearest = before + (at > (signal.time[before] + signal.time[before + 1]) / 2)
    ramped = signal.at(at)
    return np.where(steps[before] & np.isfinite(ramped), signal.values[nearest], ramped)


def _thrust_proxies(signals: Mapping[str, Signal], airframe: Airframe) -> dict[str, Signal]:
    """What each engine's thrust is taken to be in proportion to, from its N1 or its fuel flow."""
    engines = airframe.effector_names[airframe.surface_count :]
    for proxy, power in ("n1", N1_POWER), ("fuel_flow", 1.0):
        found = {name: s for name in engines if (s := signals.get(f"{name}_{proxy}") or signals.get(proxy))}
        if len(found) == len(engines):
            return {name: replace(signal, values=signal.values**power) for name, signal in found.items()}
    return {}


def _attitude(parts: list[Signal]) -> dict[str, Signal]:
    """The angles of a quaternion that turns the body's axes into north, east and down."""
    scalar = parts[0]
    quaternions = np.column_stack([part.at(scalar.time) for part in parts])
    lengths = np.linalg.norm(quaternions, axis=1)
    proper, label = np.abs(lengths - 1) < _UNIT_LENGTH, f"{scalar.label} to {parts[-1].label}"
    if np.count_nonzero(proper) <= np.count_nonzero(lengths > 0) / 2:
        raise InputError(f"{scalar.source}: {label} are no quaternion of length 1. Check which columns they are.")
    angles = np.full((len(proper), 3), np.nan)
    angles[proper] = Rotation.from_quat(quaternions[proper], scalar_first=True).as_euler("ZYX")
    named = zip(("heading", "pitch", "bank"), angles.T, strict=True)
    return {name: replace(scalar, label=f"the {name} of {label}", values=values) for name, values in named}


def _true_airspeed(calibrated: Signal, altitude: Signal | None, airframe: Airframe) -> Signal:
    """The true airspeed in the standard atmosphere, through the pitot's impact pressure in subsonic flight."""
    heights = np.full(len(calibrated.time), airframe.altitude)
    if altitude:
        seen = np.isfinite(altitude.values)
        heights = np.interp(calibrated.time, altitude.time[seen], altitude.values[seen])
    density, sound = np.array([atmosphere(height) for height in heights.tolist()]).T
    sea_density, sea_sound = atmosphere(0.0)
    impact = ((1 + 0.2 * (calibrated.values / sea_sound) ** 2) ** 3.5 - 1) * sea_density * sea_sound**2
    mach = np.sqrt(5 * ((impact / (density * sound**2) + 1) ** (1 / 3.5) - 1))
    return replace(calibrated, values=np.sign(calibrated.values) * mach * sound)
