"""PX4's ULog, and the CSV files that `ulog2csv` makes of it.

The topics and their units are those of PX4's `msg` folder. Its body axes are ours.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from intervalq.identification.logs.names import QUATERNION
from intervalq.identification.logs.record import Signal
from intervalq.identification.logs.topics import Dialect, Topics, blend, library, parsing
from intervalq.models.airframe import Role
from intervalq.models.files.csv_input import find_header, read_columns

_SENSORS = {
    "airspeed": ("airspeed_validated.true_airspeed_m_s", "airspeed.true_airspeed_m_s"),
    "altitude": ("vehicle_air_data.baro_alt_meter", "vehicle_global_position.alt"),
    **{name: (f"vehicle_attitude.q[{i}]",) for i, name in enumerate(QUATERNION)},
    **{
        name: (f"vehicle_angular_velocity.xyz[{i}]", f"sensor_combined.gyro_rad[{i}]")
        for i, name in enumerate(("p", "q", "r"))
    },
    **{
        name: (f"sensor_combined.accelerometer_m_s2[{i}]", f"vehicle_acceleration.xyz[{i}]")
        for i, name in enumerate(("ax", "ay", "az"))
    },
}
_TOPICS = {label.partition(".")[0] for labels in _SENSORS.values() for label in labels} | {
    "vehicle_local_position",
    "vehicle_torque_setpoint",
    "actuator_servos",
    "actuator_motors",
    "actuator_outputs",
    "actuator_controls_0",
}
_AXES = {Role.ROLL: "R", Role.PITCH: "P", Role.YAW: "Y"}
_THROTTLE = 3  # Its place in the older firmware's `actuator_controls`, after the three axes.
_MOST_SERVOS, _MOST_MOTORS = 15, 12


def exported_topic(path: Path, topics: set[str] = _TOPICS) -> str | None:
    """The topic whose first instance `ulog2csv` would write to this file, if it is one of `topics`."""
    found = [topic for topic in topics if re.search(rf"(^|_){re.escape(topic)}_0\.csv$", path.name)]
    return max(found, key=len, default=None)


def _read_ulog(paths: Sequence[Path], wanted: set[str]) -> Topics:
    (path,) = paths
    pyulog = library("pyulog", "px4", path)
    with parsing(path, "a ULog"):
        log = pyulog.ULog(str(path), sorted(_TOPICS | wanted))
    fields = {topic.name: topic.data for topic in log.data_list if topic.multi_id == 0}
    return Topics(str(path), "timestamp", fields, log.initial_parameters)


def _read_export(paths: Sequence[Path], wanted: set[str]) -> Topics:
    fields = {}
    # Where two names end alike, as "airspeed" and "estimator_aid_src_airspeed" do, the shorter file is the topic's.
    for path in sorted(paths, key=lambda path: -len(path.name)):
        if topic := exported_topic(path, _TOPICS | wanted):
            fields[topic] = path
    headers = {t: find_header(path, lambda cells: "timestamp" in cells, "timestamp") for t, path in fields.items()}
    tables = {
        topic: read_columns(header, {cell: i for i, cell in enumerate(header.cells)}, gaps=True).values
        for topic, header in headers.items()
    }
    return Topics(str(paths[0].parent), "timestamp", tables, {})


def _sensors(topics: Topics) -> dict[str, Signal | None]:
    motors = [motor for i in range(_MOST_MOTORS) if (motor := topics.first(f"actuator_motors.control[{i}]"))]
    return {name: topics.first(*labels) for name, labels in _SENSORS.items()} | {
        "climb_rate": topics.first("vehicle_local_position.vz", scale=-1),
        # Of several motors, some may lift and not push.
        "throttle": motors[0] if len(motors) == 1 else topics.first(f"actuator_controls_0.control[{_THROTTLE}]"),
    }


def _steering(topics: Topics) -> dict[Role, Signal | None]:
    """The servos, by the torque that the parameters give each. Without those, the demands that they were mixed from."""
    count = int(topics.parameters.get("CA_SV_CS_COUNT", _MOST_SERVOS))
    servos = [topics.first(f"actuator_servos.control[{i}]") for i in range(count)]
    return {
        role: blend([(topics.parameters.get(f"CA_SV_CS{i}_TRQ_{letter}", 0), servo) for i, servo in enumerate(servos)])
        or topics.first(f"actuator_controls_0.control[{axis}]", f"vehicle_torque_setpoint.xyz[{axis}]")
        for axis, (role, letter) in enumerate(_AXES.items())
    }


ULOG = Dialect(_read_ulog, _sensors, _steering)
ULOG_EXPORT = Dialect(_read_export, _sensors, _steering)
