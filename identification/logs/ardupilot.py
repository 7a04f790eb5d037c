"""ArduPilot's DataFlash logs, binary or text.

The messages and their units are those of ArduPlane's log documentation. Its body axes are ours.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from intervalq.identification.logs.record import Signal
from intervalq.identification.logs.topics import Dialect, Topics, blend, library, parsing
from intervalq.models.airframe import Role

_MESSAGES = {"PARM", "IMU", "ATT", "ARSP", "CTUN", "POS", "BARO", "XKF1", "NKF1", "AETR", "RCOU"}
_INSTANCE_FIELDS = ("I", "C")  # Which sensor, or which core of the navigation filter, a message is from.
_FULL_DEMAND = 4500
_DEMANDS = {Role.ROLL: "AETR.Ail", Role.PITCH: "AETR.Elev", Role.YAW: "AETR.Rudd"}
_FUNCTIONS = {Role.ROLL: 4, Role.PITCH: 19, Role.YAW: 21}  # The values of SERVOn_FUNCTION.
_CHANNELS = range(1, 15)
_DEFAULT_PULSES = {"MIN": 1100, "TRIM": 1500, "MAX": 1900}


def is_text_log(path: Path) -> bool:
    """Whether this is a DataFlash log as text, which starts by defining its messages."""
    with path.open("rb") as file:
        return file.read(4) == b"FMT,"


def _read(paths: Sequence[Path], wanted: set[str]) -> Topics:
    (path,) = paths
    readers = library("pymavlink.DFReader", "ardupilot", path)
    columns: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    parameters: dict[str, float] = {}
    reader, names = readers.DFReader_text if is_text_log(path) else readers.DFReader_binary, _MESSAGES | wanted
    with parsing(path, "an ArduPilot log"), reader(str(path)) as log:
        while (message := log.recv_match(type=names)) is not None:
            fields = message.to_dict()
            if message.get_type() == "PARM":
                parameters[fields["Name"]] = fields["Value"]
            elif "TimeUS" in fields and not any(fields.get(name) for name in _INSTANCE_FIELDS):
                for name, value in fields.items():
                    columns[message.get_type()][name].append(value if isinstance(value, int | float) else math.nan)
        if not columns:
            raise ValueError("it has none of the usual messages")
    arrays = {topic: {name: np.array(values) for name, values in fields.items()} for topic, fields in columns.items()}
    return Topics(str(path), "TimeUS", arrays, parameters)


def _sensors(topics: Topics) -> dict[str, Signal | None]:
    inertial = {"p": "GyrX", "q": "GyrY", "r": "GyrZ", "ax": "AccX", "ay": "AccY", "az": "AccZ"}
    attitude = {"bank": "Roll", "pitch": "Pitch", "heading": "Yaw"}
    signals = {name: topics.first(f"IMU.{field}") for name, field in inertial.items()}
    signals |= {name: topics.first(f"ATT.{field}", scale=math.radians(1)) for name, field in attitude.items()}
    signals["altitude"] = topics.first("POS.Alt", "BARO.AltAMSL")
    signals["climb_rate"] = topics.first("XKF1.VD", "NKF1.VD", scale=-1)
    signals["throttle"] = topics.first("CTUN.ThO", "AETR.Thr", scale=0.01)
    # Its airspeeds are equivalent ones. Without its own ratio to the true airspeed, the standard atmosphere's is used.
    speed, ratio = topics.first("ARSP.Airspeed", "CTUN.As", "CTUN.Aspd"), topics.first("CTUN.E2T")
    if speed and ratio:
        return signals | {"airspeed": replace(speed, values=speed.values * ratio.at(speed.time))}
    return signals | {"calibrated_airspeed": speed}


def _steering(topics: Topics) -> dict[Role, Signal | None]:
    """The servos that have one role each. Where surfaces are mixed, as elevons are, the demands before the mixer."""
    functions = {channel: topics.parameters.get(f"SERVO{channel}_FUNCTION") for channel in _CHANNELS}
    return {
        role: blend([(1, _servo(topics, channel)) for channel in _CHANNELS if functions[channel] == _FUNCTIONS[role]])
        or topics.first(demand, scale=1 / _FULL_DEMAND)
        for role, demand in _DEMANDS.items()
    }


def _servo(topics: Topics, channel: int) -> Signal | None:
    """A channel's pulses as shares of its throw, from its trim."""
    if (pulses := topics.first(f"RCOU.C{channel}")) is None:
        return None
    low, trim, high = (topics.parameters.get(f"SERVO{channel}_{key}", usual) for key, usual in _DEFAULT_PULSES.items())
    sign = -1 if topics.parameters.get(f"SERVO{channel}_REVERSED") else 1
    # A servo turns in proportion to its pulse, wherever the trim is. No pulse at all is logged as 0.
    shares = np.where(pulses.values > 0, sign * (pulses.values - trim) / ((high - low) / 2), np.nan)
    return replace(pulses, values=shares)


DATAFLASH = Dialect(_read, _sensors, _steering)
