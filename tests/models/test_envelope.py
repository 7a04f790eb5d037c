"""One aircraft over its envelope, and the points that cover a region of it."""

import math

import numpy as np
import pytest

from intervalq import InputError, linearize, read_aircraft, read_fleet, trim
from intervalq.models import airframe as af
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.design.schedule import OperatingPoint, reaches, stall_speed
from intervalq.models.design.signature import parameter_sizes, with_changes
from intervalq.models.dynamics import GAINS, OUTPUTS, evaluate, motion
from intervalq.models.envelope import Aeroplane, Setting, airframe_at
from intervalq.models.linearize import modes

AIRCRAFT = read_aircraft("b747")
ALL = list(AIRCRAFT.values())
KNOT = 1852 / 3600
# NASA CR-2144's frequencies of the phugoid, the short period and the Dutch roll, and its roll root.
PUBLISHED = {
    "landing": (0.152, 0.771, 0.735, 1.11),
    "low-slow": (0.0753, 1.37, 1.06, 1.23),
    "low-fast": (0.0368, 1.63, 1.40, 1.56),
    "middle": (0.0653, 1.26, 1.07, 0.913),
    "middle-fast": (0.00984, 1.30, 1.31, 1.06),
    "high-slow": (0.0781, 0.879, 0.788, 0.462),
    "high-fast": (0.0311, 1.35, 1.02, 0.478),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_blend_has_the_published_modes_at_each_condition(name):
    own = AIRCRAFT[name]
    blend = airframe_at(ALL, own.altitude, own.airspeed, Setting(own.flap_angle, own.gear_down))
    found = modes(linearize(blend, trim(blend, own.altitude, own.airspeed)).A)
    frequencies = [abs(found[mode]) for mode in ("phugoid", "short_period", "dutch_roll", "roll")]
    assert frequencies == pytest.approx(PUBLISHED[name], rel=0.04)


def rates(aeroplane, x, commands):
    out = np.zeros(OUTPUTS)
    motion(aeroplane.body, x, commands, np.zeros(3), np.zeros(GAINS + len(commands)), out)
    return out


def test_the_kernels_blend_is_the_designs_airframe_and_has_no_steps():
    random, aeroplane = np.random.default_rng(0), Aeroplane([each.with_mass(2.7e5) for each in ALL])
    for _ in range(30):
        flaps = math.radians(random.choice([0, 0, 7, 25]))
        altitude = random.uniform(0, 1500 if flaps else 12000)
        speed, setting = random.uniform(90, 140) * true_per_equivalent(altitude), Setting(flaps, random.integers(2))
        x, commands = np.array([speed, 0.08, 0.01, 0.1, 0.02, 0.03, -0.01, 0.2, altitude]), random.uniform(0, 0.1, 8)
        aeroplane.place(altitude, speed, setting)
        here, blend = rates(aeroplane, x, commands), airframe_at(ALL, altitude, speed, setting).with_mass(2.7e5)
        assert here[:9] == pytest.approx(evaluate(blend, x, commands)[:9], rel=0.02, abs=2e-4)
        aeroplane.place(altitude + 1, speed + 0.01, Setting(flaps + 1e-4, setting.gear))
        assert rates(aeroplane, x, commands)[:9] == pytest.approx(here[:9], abs=2e-3)


def test_the_gear_drags_and_the_ground_lifts_and_pitches_down():
    approach, aeroplane = AIRCRAFT["approach"], Aeroplane([AIRCRAFT["approach"]])
    steady, found = trim(approach, 0.0, approach.airspeed), []
    for setting in Setting(gear=0), Setting(gear=1), Setting(height=0.0), Setting(height=200.0):
        aeroplane.place(0.0, approach.airspeed, setting)
        found.append(rates(aeroplane, steady.state, steady.commands))
    per_coefficient = 0.5 * 1.225 * approach.airspeed**2 * approach.area / approach.mass
    assert found[1][af.SPEED] == pytest.approx(-0.0227 * per_coefficient, rel=1e-3)
    assert found[2][af.ALPHA] == pytest.approx(-0.18 * per_coefficient / approach.airspeed, rel=0.05)
    assert found[2][af.Q] < -0.02 and np.abs(found[3][:8]).max() < 1e-5


def test_an_estimate_converts_to_an_airframe():
    approach, random = AIRCRAFT["approach"], np.random.default_rng(1)
    steady, change = trim(approach, 0.0, approach.airspeed), 0.3 * parameter_sizes(approach) * random.uniform(-1, 1, 23)
    x = steady.state + random.uniform(-0.05, 0.05, 9)
    expected = evaluate(approach, x, steady.commands, change=change)
    assert evaluate(with_changes(approach, change), x, steady.commands) == pytest.approx(expected)


def test_the_747_s_points_reach_all_of_its_region_and_keep_their_names():
    fleet, random = read_fleet("b747"), np.random.default_rng(2)
    assert [condition.name for condition in fleet.conditions[:3]] == ["approach", "cruise", "climb"]
    assert len({tuple(failure.name for failure in condition.failures) for condition in fleet.conditions}) == 1
    places = np.array([OperatingPoint(c.altitude, c.airspeed, c.airframe.flap_angle).place for c in fleet.conditions])
    for altitude, airspeed in random.uniform([900, 225 * KNOT], [12192, 300 * KNOT], (200, 2)):
        speed = airspeed * true_per_equivalent(altitude)
        airframe = airframe_at(ALL, altitude, speed, Setting())
        if 1.22 * stall_speed(airframe) < airspeed and speed < 0.92 * airframe.fastest(altitude):
            assert reaches(places, OperatingPoint(altitude, speed).place).min() < 1.15


def scheduled(tmp_path, schedule, aircraft="b747"):
    (tmp_path / "fleet.toml").write_text(f'aircraft = "{aircraft}"\n[schedule]\naltitude_ft = [0, 9000]\n{schedule}')
    return read_fleet(tmp_path / "fleet.toml")


def test_one_configuration_gives_a_range_of_speeds(tmp_path):
    fleet = scheduled(tmp_path, 'equivalent_airspeed_kt = [130, 230]\nconfigurations = ["flown"]', "citation")
    assert len(fleet.conditions) >= 3
    for c in fleet.conditions:
        assert abs(trim(c.airframe, c.altitude, c.airspeed).path) < 0.05


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("equivalent_airspeed_kt = [300, 200]", "the least and then the greatest"),
        ("equivalent_airspeed_kt = [20, 30]", "too near the stall"),
        ("equivalent_airspeed_kt = [230, 250]\nflaps_deg = [40]", "not for 40"),
        ('equivalent_airspeed_kt = [230, 250]\nconfigurations = ["crusie"]', 'Did you mean "cruise"'),
    ],
)
def test_a_bad_schedule_is_refused(tmp_path, schedule, message):
    with pytest.raises(InputError, match=message):
        scheduled(tmp_path, schedule)


@pytest.mark.parametrize("altitude, speed", [(9900.0, 225.0), (7000.0, 222.0), (2000.0, 180.0)])
def test_a_placed_body_has_the_whole_aircraft_s_slope_with_speed(altitude, speed):
    # Between the data's Mach numbers a gust moves the blend too. A filter that missed that would take it for damage.
    aeroplane = Aeroplane([airframe.with_mass(2.8e5) for airframe in ALL])

    def rates(flown, placed):
        aeroplane.place(altitude, placed, Setting())
        x, out = np.array([flown, 0.05, 0, 0.05, 0, 0, 0, 0, altitude]), np.zeros(OUTPUTS)
        motion(aeroplane.body, x, np.zeros(8), np.zeros(3), np.zeros(GAINS + 8), out)
        return out[[af.SPEED, af.ALPHA, af.Q]]

    true = rates(speed + 0.5, speed + 0.5) - rates(speed - 0.5, speed - 0.5)
    assert rates(speed + 0.5, speed) - rates(speed - 0.5, speed) == pytest.approx(true, rel=0.02, abs=2e-5)
