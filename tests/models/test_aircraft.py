"""A user's aircraft by each route, and what is said about a wrong one."""

import copy
import math

import numpy as np
import pytest
from scipy.io import savemat
from scipy.linalg import block_diag

from intervalq.models import airframe as af
from intervalq.models.aircraft import read_aircraft
from intervalq.models.design.banks import design
from intervalq.models.dynamics import evaluate
from intervalq.models.errors import InputError
from intervalq.models.files.builtin import builtin
from intervalq.models.files.toml_input import read_toml
from intervalq.models.fleet import read_fleet
from intervalq.models.linearize import linearize, modes
from intervalq.models.templates import init
from intervalq.models.trim import trim
from intervalq.onboard.selector import select

# The 747 at cruise, from Etkin and Reid, in stability axes and feet. The control matrices are made up.
A_LON = [
    [-0.006868, 0.01395, 0, -32.2],
    [-0.09055, -0.3151, 773.98, 0],
    [0.0001187, -0.001026, -0.4285, 0],
    [0, 0, 1, 0],
]
A_LAT = [[-0.0558, 0, -774, 32.2], [-0.003865, -0.4342, 0.4136, 0], [0.001086, -0.006112, -0.1458, 0], [0, 1, 0, 0]]
B_LON = [[0, 2.5], [-0.31, 0], [-0.02, 0], [0, 0]]
B_LAT = [[0, 5.6], [-0.14, 0.11], [0.004, -0.49], [0, 0]]
STATES = ["u_fps", "w_fps", "q_radps", "theta_rad", "v_fps", "p_radps", "r_radps", "phi_rad"]
INPUTS = ["elevator_deg", "throttle", "aileron_rad", "rudder_rad"]
A, B = block_diag(A_LON, A_LAT), block_diag(B_LON, B_LAT)
MODES = {
    "short_period": -0.3719 + 0.8875j,
    "phugoid": -0.003289 + 0.06723j,
    "dutch_roll": -0.033011 + 0.94655j,
    "roll": -0.56248,
    "spiral": -0.0072973,
}


def linear_747(**model):
    tables = read_toml(builtin("aircraft")["b747"])
    cruise = tables["configurations"]["cruise"]
    del tables["surfaces"]["stabilizer"], cruise["derivatives"], cruise["controls"]
    cruise |= {"alpha_deg": 0, "stall_alpha_deg": 8, "trim_throttle": 0.7} | ({"model": model} if model else {})
    return tables | {"configurations": {"cruise": cruise}}


def from_mat(folder, A=A, B=B, **model):
    savemat(folder / "model.mat", {"A": A, "B": B})
    return read_aircraft(linear_747(**{"mat": "model.mat", "states": STATES, "inputs": INPUTS} | model), folder)


def linear(airframe):
    return linearize(airframe, trim(airframe, airframe.altitude, airframe.airspeed))


def test_matrices_keep_their_modes_and_their_controls(tmp_path):
    found = linear(from_mat(tmp_path)["cruise"])
    assert modes(found.A) == pytest.approx(MODES, rel=0.002)
    assert found.B[af.Q, 1] == pytest.approx(-0.02 * 180 / math.pi)
    assert found.B[[af.P, af.R, af.BETA], 2] == pytest.approx([0.11, -0.49, 5.6 / 774])
    assert found.B[af.SPEED, 3:].sum() == pytest.approx(2.5 * 0.3048)
    assert found.B[af.R, 3] > 0 > found.B[af.R, 6]  # A left engine yaws right, though the model has one throttle.


def test_a_state_space_for_each_axis_is_the_same_aircraft(tmp_path):
    control = pytest.importorskip("control")
    axes = [
        control.ss(a, b, np.eye(4), 0, states=STATES[4 * i : 4 * i + 4], inputs=INPUTS[2 * i : 2 * i + 2])
        for i, (a, b) in enumerate([(A_LON, B_LON), (A_LAT, B_LAT)])
    ]
    joined = read_aircraft(linear_747(), model=axes)["cruise"]
    np.testing.assert_allclose(joined.table, from_mat(tmp_path)["cruise"].table, atol=1e-6)
    with pytest.raises(InputError, match="discrete time"):
        read_aircraft(linear_747(), model=[axis.sample(0.1) for axis in axes])
    with pytest.raises(InputError, match=r"none of them gives speed.*both of its axes"):
        read_aircraft(linear_747(), model=axes[1])


def test_a_function_s_table_gives_its_rates_back_far_from_trim():
    true = read_aircraft("b747")["approach"]
    tables = read_toml(builtin("aircraft")["b747"])
    approach = tables["configurations"]["approach"]
    del approach["derivatives"], approach["controls"], approach["alpha_deg"]
    states = ["speed_kt", "alpha_deg", "q_dps", "pitch_deg", "beta_deg", "p_dps", "r_dps", "bank_deg", "altitude_ft"]
    sizes = np.array([1852 / 3600, *np.radians(np.ones(7)), 0.3048])
    inputs = [f"{name}_rad" for name in tables["surfaces"]] + [f"engine{i}_pct" for i in (1, 2, 3, 4)]
    approach["model"] = {"states": states, "inputs": inputs}
    tabulated = read_aircraft(
        tables | {"configurations": {"approach": approach}},
        model=lambda x, u: evaluate(true, x * sizes, u / ([1] * 4 + [100] * 4))[:9] / sizes,
    )["approach"]
    random = np.random.default_rng(0)
    x = [80, 0.1, 0, 0.1, 0, 0, 0, 0, 900] + random.uniform(-1, 1, (50, 9)) * [
        15,
        0.1,
        0.1,
        0.3,
        0.15,
        0.2,
        0.1,
        1,
        800,
    ]
    commands = random.uniform(*true.travel, (50, 8))
    np.testing.assert_allclose(evaluate(tabulated, x, commands), evaluate(true, x, commands), atol=0.01, rtol=1e-3)
    assert tabulated.derivatives(0.1)[af.PITCHING, af.BY_ALPHA_RATE] == pytest.approx(-3.2)


def test_si_and_us_units_are_the_same_aircraft():
    si = read_toml(builtin("templates")["aircraft"])
    us = copy.deepcopy(si)
    us["geometry"] = {"area_ft2": 322.917, "span_ft": "52.1654", "chord_ft": 6.75853}
    cruise = us["configurations"]["cruise"]
    for key, other, size in [("mass_kg", "mass_lb", 0.453592), ("true_airspeed_mps", "true_airspeed_kt", 0.514444)]:
        cruise[other] = cruise.pop(key) / size
    cruise["Iy_slugft2"] = cruise.pop("Iy_kgm2") / 1.355818
    first, second = (linear(read_aircraft(tables)["cruise"]).A for tables in (si, us))
    np.testing.assert_allclose(first, second, rtol=1e-4, atol=1e-5)


def test_the_citation_has_the_course_s_modes():
    """The course's own equations give these for 6,210 kg at 95.2 m/s, in air of 1.0407 kg/m3."""
    citation = read_aircraft("citation")["course"].with_mass(6210)
    found = modes(linearize(citation, trim(citation, 1666.0, 95.2)).A)
    assert found["dutch_roll"] == pytest.approx(-0.3282 + 2.2192j, rel=0.005)


def test_failures_and_selection_work_on_matrices(tmp_path):
    savemat(tmp_path / "model.mat", {"A": A, "B": B})
    aircraft = (tmp_path / "aircraft.toml").write_text
    text = builtin("aircraft")["b747"].read_text()
    head, cruise = text[: text.index("# CR-2144 condition 2")], text[text.index("[configurations.cruise]") :]
    cruise = cruise[: cruise.index("[configurations.cruise.derivatives]")].replace(
        "alpha_deg = 4.6", "trim_throttle = 0.7"
    )
    model = f"model = {{ mat = 'model.mat', states = {STATES}, inputs = {INPUTS} }}"
    aircraft("\n".join(line for line in (head + cruise + model).splitlines() if not line.startswith("stabilizer")))
    (tmp_path / "fleet.toml").write_text("""aircraft = "aircraft.toml"
        failures.rudder-weak = { kind = "effectiveness", surface = "rudder", loss = 0.5 }
        failures.left-out = { kind = "engine-out", engines = [1] }
        failures.fin = { kind = "fin", loss = 0.5 }""")
    bank = design(read_fleet(tmp_path / "fleet.toml"))[0]["cruise"]
    assert all(scenario.controllers for scenario in bank.scenarios)
    assert select(bank, {"rudder": 0.5, "Cnb": 0}).ranking[0].name == "rudder-weak"
    assert select(bank, {"engine1": 0, "rudder": 1}).ranking[0].name == "left-out"


def test_jsbsim_s_table_has_the_coefficients_of_its_own_file():
    pytest.importorskip("jsbsim")
    airframe = read_aircraft("jsbsim")["clean"]
    found = airframe.derivatives(airframe.alpha)
    rows = [af.ROLLING, af.ROLLING, af.PITCHING, af.PITCHING, af.YAWING, af.YAWING]
    columns = [af.BY_P, af.BY_R, af.BY_Q, af.BY_ALPHA_RATE, af.BY_R, af.BY_SURFACE + 2]
    assert found[rows, columns] == pytest.approx([-0.4, 0.15, -21, -4, -0.15, -0.1], rel=0.01)


def test_init_writes_a_fleet_that_has_every_controller_and_overwrites_nothing(tmp_path):
    fleet, aircraft = init(tmp_path / "new")
    (bank,) = design(read_fleet(fleet))[0].values()
    assert len(bank.scenarios) > 5 and all(scenario.controllers for scenario in bank.scenarios)
    fleet.unlink()
    aircraft.write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        init(fleet)
    assert aircraft.read_text() == "mine" and not fleet.exists()


def test_a_cut_off_mat_file_gets_a_message(tmp_path):
    from_mat(tmp_path)
    (tmp_path / "model.mat").write_bytes((tmp_path / "model.mat").read_bytes()[:300])
    with pytest.raises(InputError, match=r"model\.mat"):
        read_aircraft(linear_747(mat="model.mat", states=STATES, inputs=INPUTS), tmp_path)


def swapped(labels, old, new):
    return [new if label == old else label for label in labels]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": A[:7]}, "A is 7 by 8, but 8 states and 4 inputs need 8 by 8"),
        ({"B": B.T}, "B is 4 by 8, but .* need 8 by 4"),
        ({"A": np.where(A == 773.98, np.nan, A)}, "nan in the row of w_fps and the column of q_radps"),
        ({"A": np.zeros((300, 300))}, "300 by 300, over the limit of 32"),
        ({"A": "text"}, "not a full matrix of numbers"),
        ({"states": swapped(STATES, "u_fps", "u_mps")}, "rate of u_mps changes by -32.2 per unit of theta_rad"),
        ({"states": swapped(STATES, "q_radps", "q_dps")}, "rate of theta_rad changes by 57.3 per unit of q_dps"),
        ({"states": [*STATES[:5], "r_radps", "p_radps", "phi_rad"]}, "order and the units"),
        ({"states": swapped(STATES, "u_fps", "u_deg")}, '"u_deg" has the wrong unit. Write u_mps or u_fps'),
        ({"states": swapped(STATES, "phi_rad", "phi")}, '"phi" has no unit'),
        ({"inputs": swapped(INPUTS, "rudder_rad", "ruder_rad")}, 'Did you mean "rudder_rad"'),
        ({"inputs": swapped(INPUTS, "rudder_rad", "-")}, "none of them moves rudder"),
        ({"mat": "other.mat"}, "no such file"),
    ],
)
def test_wrong_matrices_get_one_clear_message(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        from_mat(tmp_path, **change)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def rate(x, u): return x", 'defines no "rates". Did you mean "rate"'),
        ("import missing_package", "model.py, line 1: it fails with ModuleNotFoundError"),
        ("def rates(x, u): return x[:3]", "returns 3 rates for 8 states"),
        ("def rates(x, u): return x * float('nan')", "returns NaN or infinity at u_fps = 774"),
        ("def rates(x): return x", "fails with TypeError"),
    ],
)
def test_a_wrong_function_gets_one_clear_message(tmp_path, code, message):
    (tmp_path / "model.py").write_text(code)
    with pytest.raises(InputError, match=message):
        read_aircraft(linear_747(python="model.py:rates", states=STATES, inputs=INPUTS), tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mass_kg = 6200", "mass_kg = 13670", "CL carries 0.45 times the weight"),
        ("span_m = 15.9", "span_m = 52.2", "span times chord is 3.6 times the area"),
        ("span_m", "span_kg", '"span_kg" has the wrong unit. Write span_m or span_ft'),
        ("CLa = 5.5", "CLa = 0.096", "per radian"),
        ("Cnb =", "Cnbeta =", 'Did you mean "Cnb"'),
        ("[-17, 17]", "[17, -17]", "surfaces.aileron.travel_deg: the limits .* must be a negative one and then"),
        ("[-17, 17]", "[-0.3, 0.3]", "Check its unit"),
        ("Clp = -0.6", "Clp = nan", "derivatives.Clp: it must be a finite number"),
        ('role = "pitch"', 'role = "trim"', 'one needs the role "pitch"'),
    ],
)
def test_a_wrong_aircraft_file_gets_one_clear_message(tmp_path, old, new, message):
    (tmp_path / "mine.toml").write_text(builtin("templates")["aircraft"].read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        read_aircraft(tmp_path / "mine.toml")
