"""A simulated flight, written as PX4 and ArduPilot write theirs, at their usual rates.

The ULog follows PX4's "ULog File Format" page and its message definitions. The DataFlash messages have the formats
in ArduPilot's log structures. Both are packed here byte by byte, and not by the libraries that read them.
"""

import struct
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from intervalq.identification.identify import identify
from intervalq.identification.logs import read_log
from intervalq.identification.measurement import Measurement
from intervalq.models.aircraft import read_aircraft
from intervalq.models.atmosphere import atmosphere
from intervalq.models.errors import InputError
from intervalq.models.files.toml_input import read_toml

TRUE = {"Cnb": 0.08, "Clp": -0.35, "Cma": -0.7, "Cl_aileron": 0.2, "Cm_elevator": -0.85, "Cn_rudder": -0.075}
BOOT = 603_000_000  # Microseconds.
DT = 0.02


@pytest.fixture
def flight(fly, case):
    """The readings by name, and the commands from -1 to 1 that roll right, pitch up and yaw right."""
    tables = read_toml(case("uav.toml"))
    cruise = tables["configurations"]["cruise"]
    for name, value in TRUE.items():
        (cruise["controls"][name[3:]] if "_" in name else cruise["derivatives"])[name.partition("_")[0]] = value
    flown = fly(read_aircraft(tables)["cruise"], 1, gusts=0.3, degrees=5, seconds=14, dt=DT)
    # A command is logged when it has been reached, a frame after it was given.
    commands = np.vstack([flown.commands[:1], flown.commands[:-1]])
    return Measurement(*flown.measurements.T), commands[:, :3] / np.radians([25, -25, -22]), commands[:, 3]


def write_ulog(path, flight):
    z, demands, throttle = flight
    roll, pitch, yaw = demands.T
    attitude = Rotation.from_euler("ZYX", np.c_[z.heading, z.pitch, z.bank]).as_quat(scalar_first=True)
    unused = np.full((len(roll), 11), np.nan)
    topics = {
        "vehicle_angular_velocity": (1, "float[3] xyz", np.c_[z.p, z.q, z.r]),
        "vehicle_acceleration": (2, "float[3] xyz", np.c_[z.ax, z.ay, z.az]),
        "vehicle_attitude": (2, "float[4] q", attitude),
        "airspeed_validated": (10, "float indicated_airspeed_m_s;float true_airspeed_m_s", np.c_[0 * roll, z.airspeed]),
        "vehicle_air_data": (10, "float baro_alt_meter", np.c_[z.altitude]),
        "vehicle_local_position": (5, "float vz", np.c_[-z.climb_rate]),
        "actuator_servos": (5, "float[8] control", np.c_[-roll, roll, pitch, yaw, unused[:, :4]]),
        "actuator_motors": (5, "float[12] control", np.c_[throttle, unused]),
    }
    # Those of PX4's standard plane.
    torques = {"CA_SV_CS0_TRQ_R": -0.5, "CA_SV_CS1_TRQ_R": 0.5, "CA_SV_CS2_TRQ_P": 1, "CA_SV_CS3_TRQ_Y": 1}

    def message(kind, body):
        return struct.pack("<HB", len(body), ord(kind)) + body

    def parameter(key, packed):
        return message("P", bytes([len(key)]) + key.encode() + packed)

    parts = [b"ULog\x01\x12\x35\x01", struct.pack("<Q", BOOT), message("B", bytes(40))]
    parts += [message("F", f"{name}:uint64_t timestamp;{fields};".encode()) for name, (_, fields, _) in topics.items()]
    parts += [parameter(f"float {name}", struct.pack("<f", value)) for name, value in torques.items()]
    parts += [parameter("int32_t CA_SV_CS_COUNT", struct.pack("<i", 4))]
    parts += [message("A", struct.pack("<BH", 0, i) + name.encode()) for i, name in enumerate(topics)]
    for row in range(len(roll)):
        for i, (every, _, values) in enumerate(topics.values()):
            if row % every == 0:
                stamp = struct.pack("<HQ", i, BOOT + round(1e6 * DT * row))
                parts.append(message("D", stamp + values[row].astype("<f4").tobytes()))
    path.write_bytes(b"".join(parts))
    return path


FORMATS = {
    "FMT": ("BBnNZ", "Type,Length,Name,Format,Columns"),
    "PARM": ("QNff", "TimeUS,Name,Value,Default"),
    "IMU": ("QBffffffIIfBBHH", "TimeUS,I,GyrX,GyrY,GyrZ,AccX,AccY,AccZ,EG,EA,T,GH,AH,GHz,AHz"),
    "ATT": ("QffffffB", "TimeUS,DesRoll,Roll,DesPitch,Pitch,DesYaw,Yaw,AEKF"),
    "ARSP": ("QBffcffBBffB", "TimeUS,I,Airspeed,DiffPress,Temp,RawPress,Offset,U,H,Hp,TR,Pri"),
    "CTUN": ("QccccffffBffi", "TimeUS,NavRoll,Roll,NavPitch,Pitch,ThO,RdO,ThD,As,AsT,SAs,E2T,GU"),
    "POS": ("QLLfff", "TimeUS,Lat,Lng,Alt,RelHomeAlt,RelOriginAlt"),
    "AETR": ("Qfffffff", "TimeUS,Ail,Elev,Thr,Rudd,Flap,Steer,SS"),
    "RCOU": ("Q" + "H" * 14, "TimeUS," + ",".join(f"C{i}" for i in range(1, 15))),
}
PACKING = str.maketrans({"n": "4s", "N": "16s", "Z": "64s", "c": "h", "L": "i"})


def write_dataflash(path, flight, servos=True):
    """Binary, or text if the name ends in .log. Without `servos`, the parameters do not say what each channel does."""
    z, demands, throttle = flight
    layouts = {name: struct.Struct("<" + codes.translate(PACKING)) for name, (codes, _) in FORMATS.items()}
    kinds, ratio = {name: 128 + i for i, name in enumerate(FORMATS)}, np.sqrt(1.225 / atmosphere(50.0)[0])
    messages = [
        ("FMT", {"Type": kinds[n], "Length": 3 + layouts[n].size, "Name": n, "Format": codes, "Columns": columns})
        for n, (codes, columns) in FORMATS.items()
    ]
    parameters = {"SERVO1_FUNCTION": 4, "SERVO2_FUNCTION": 19, "SERVO4_FUNCTION": 21, "SERVO2_REVERSED": 1}
    messages += [("PARM", {"Name": name, "Value": value}) for name, value in parameters.items() if servos]
    for row, (roll, pitch, yaw) in enumerate(demands):
        m, stamp = Measurement(*(float(column[row]) for column in z)), {"TimeUS": BOOT + round(1e6 * DT * row)}
        inertial = {"GyrX": m.p, "GyrY": m.q, "GyrZ": m.r, "AccX": m.ax, "AccY": m.ay, "AccZ": m.az}
        pulses = {"C1": round(1500 + 400 * roll), "C2": round(1500 - 400 * pitch), "C4": round(1500 + 400 * yaw)}
        due = [
            (1, "IMU", inertial),
            (1, "IMU", {"I": 1, "GyrX": 1.0}),
            (
                2,
                "ATT",
                dict(
                    zip(("Roll", "Pitch", "Yaw"), np.degrees([m.bank, m.pitch, m.heading % (2 * np.pi)]), strict=True)
                ),
            ),
            (2, "RCOU", pulses),
            (2, "AETR", {"Ail": 4500 * roll, "Elev": 4500 * pitch, "Rudd": 4500 * yaw}),
            (5, "ARSP", {"Airspeed": m.airspeed / ratio}),
            (5, "CTUN", {"ThO": 100 * throttle[row], "E2T": ratio}),
            (5, "POS", {"Alt": m.altitude}),
        ]
        messages += [(name, stamp | fields) for every, name, fields in due if row % every == 0]
    rows = [(name, [fields.get(column, 0) for column in FORMATS[name][1].split(",")]) for name, fields in messages]
    if path.suffix == ".log":
        path.write_text("".join(", ".join(map(str, [name, *values])) + "\n" for name, values in rows))
    else:
        packed = (
            layouts[name].pack(*(v.encode() if isinstance(v, str) else v for v in values)) for name, values in rows
        )
        path.write_bytes(
            b"".join(bytes([0xA3, 0x95, kinds[n]]) + body for (n, _), body in zip(rows, packed, strict=True))
        )
    return path


@pytest.fixture
def ulog(flight, tmp_path):
    pytest.importorskip("pyulog")
    return write_ulog(tmp_path / "flight.ulg", flight)


@pytest.fixture
def dataflash(flight, tmp_path):
    pytest.importorskip("pymavlink")
    return write_dataflash(tmp_path / "00000042.BIN", flight)


@pytest.mark.parametrize("kind", ["ulog", "dataflash"])
def test_an_autopilot_s_log_gives_the_derivatives(request, kind, uav):
    found = identify(request.getfixturevalue(kind), uav)
    for name, true in TRUE.items():
        estimate = found.parameters[name]
        assert abs(estimate.value - true) < min(3 * estimate.sigma, 0.5 * abs(estimate.start - true)), name
    assert not [note for note in found.notes if "against" in note or "reversed" in note or "later" in note]


def test_ulog2csv_s_folder_is_the_log_once_the_servos_are_named(ulog, uav, tmp_path):
    from pyulog.ulog2csv import convert_ulog2csv

    (tmp_path / "export").mkdir()
    convert_ulog2csv(str(ulog), None, str(tmp_path / "export"), ",", None, None)
    with pytest.raises(InputError, match="gives aileron, elevator, rudder"):
        read_log(tmp_path / "export", uav)
    servos = {"aileron": (1, 1), "elevator": (2, -1), "rudder": (3, -1)}
    columns = {
        f"{k}_command_norm": {"column": f"actuator_servos.control[{i}]", "sign": s} for k, (i, s) in servos.items()
    }
    exported, whole = read_log(tmp_path / "export", uav, columns), read_log(ulog, uav)
    np.testing.assert_allclose(exported.readings, whole.readings, atol=1e-5)
    np.testing.assert_allclose(exported.effectors, whole.effectors, atol=1e-5)


def test_a_text_log_with_only_the_mixer_s_demands_is_the_same_flight(dataflash, flight, uav, tmp_path):
    text, binary = read_log(write_dataflash(tmp_path / "a.log", flight, servos=False), uav), read_log(dataflash, uav)
    np.testing.assert_allclose(text.readings, binary.readings, atol=1e-4)
    assert np.nanmean(np.abs(text.effectors - binary.effectors)) < 3e-4  # The pulses are whole microseconds.


@pytest.mark.parametrize("kind", ["ulog", "dataflash"])
def test_a_log_that_was_cut_off_is_read_up_to_there_in_silence(request, kind, uav, capfd):
    path = request.getfixturevalue(kind)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])
    assert np.ptp(read_log(path, uav).time) == pytest.approx(7, abs=0.3)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("name", "module"), [("a.ulg", "pyulog"), ("a.bin", "pymavlink.DFReader")])
def test_another_kind_of_file_and_a_missing_extra_get_a_message(tmp_path, uav, monkeypatch, name, module):
    pytest.importorskip(module)
    (tmp_path / name).write_bytes(b"no log at all, " * 99)
    with pytest.raises(InputError, match="cannot be read as"):
        read_log(tmp_path / name, uav)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"pip install \"intervalq\["):
        read_log(tmp_path / name, uav)
