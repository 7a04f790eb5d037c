"""Linear models as MATLAB saves them: among other things, in structs, in every version, and with extra states."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from scipy import sparse

from intervalq.models.aircraft import read_aircraft
from intervalq.models.aircraft.mat_file import read_matrices
from intervalq.models.aircraft.skipped_states import without_skipped
from intervalq.models.errors import InputError
from intervalq.models.linearize import linearize, modes
from intervalq.models.trim import trim

CASES = Path(__file__).parent / "cases"
M = np.array([[1.0, 0, 3], [0, 5, 6]])


@pytest.mark.parametrize("case", ["mat-with-object", "mat-extra-states"])
def test_a_uav_keeps_its_modes_whatever_else_is_in_its_file(case):
    uav = read_aircraft(CASES / case / "aircraft.toml")["cruise"]
    found = modes(linearize(uav, trim(uav, uav.altitude, uav.airspeed)).A)
    assert found["dutch_roll"] == pytest.approx(-1.141 + 4.655j, abs=0.002)
    assert found["short_period"] == pytest.approx(-4.878 + 9.869j, abs=0.002)


def test_an_object_is_named_with_the_way_to_its_matrices():
    with pytest.raises(InputError, match=r"sys is an object.*ssdata"):
        read_matrices(CASES / "mat-with-object" / "model.mat", ["sys.A"], 32)


def save_7(path):
    trims = np.array([[(M,), (2 * M,)], [(3 * M,), (4 * M,)]], dtype=[("A", object)])
    models = np.array([[{"A": M}, {"A": 2 * M}]], dtype=object)
    plain = {"A": M, "thin": sparse.csc_array(M), "zero": sparse.csc_array((2, 3)), "wavy": 1j * M, "none": []}
    others = {"note": "text", "pages": np.zeros((2, 3, 4)), "huge": sparse.csc_array((10**6, 3))}
    scipy.io.savemat(path, plain | others | {"sys": {"lon": {"A": M}}, "trims": trims, "models": models})


def save_7_3(path):
    """The same variables, laid out as in files from MATLAB's `save -v7.3`."""

    def put(name, kind, data=None, **attributes):
        node = file.create_group(name) if data is None else file.create_dataset(name, data=np.transpose(data))
        node.attrs.update({"MATLAB_class": np.bytes_(kind), **attributes})
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        put("A", "double", M)
        put("wavy", "double", np.rec.fromarrays([0 * M, M], names="real,imag"))
        put("none", "double", np.uint64([0, 3]), MATLAB_empty=np.uint8(1))
        put("note", "char", np.uint16([[116, 101]]))
        put("pages", "double", np.zeros((2, 3, 4)))
        put("object", "ss", np.uint32([[0xDD000000, 2, 1, 1, 1, 1]]), MATLAB_object_decode=3)
        put("thin", "double", MATLAB_sparse=2).update(data=[1.0, 5, 3, 6], ir=[0, 1, 0, 1], jc=[0, 1, 2, 4])
        put("zero", "double", MATLAB_sparse=2).update(jc=[0, 0, 0, 0])
        put("huge", "double", MATLAB_sparse=10**6).update(jc=[0, 0, 0, 0])
        put("sys", "struct"), put("sys/lon", "struct"), put("sys/lon/A", "double", M)
        trims = [put(f"#refs#/{k}", "double", k * M).ref for k in (1, 3, 2, 4)]
        put("trims", "struct")["A"] = np.array(trims, h5py.ref_dtype).reshape(2, 2)
        models = [put(f"#refs#/model{k}", "struct").ref for k in (1, 2)]
        put("#refs#/model2/A", "double", 2 * M)
        put("models", "cell", np.array([models], h5py.ref_dtype))
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.fixture(params=[save_7, save_7_3])
def saved(request, tmp_path):
    request.param(tmp_path / "model.mat")
    return tmp_path / "model.mat"


def test_matrices_are_found_by_their_names_in_matlab(saved):
    factors = {"A": 1, "thin": 1, "zero": 0, "wavy": 1j, "sys.lon.A": 1, "trims(2).A": 3, "models{2}.A": 2}
    np.testing.assert_array_equal(read_matrices(saved, list(factors), 32), [k * M for k in factors.values()])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a", 'no variable "a". Did you mean "A"'),
        ("sys.lon.a", 'sys.lon has no field "a". Did you mean "A"'),
        ("sys", "is a struct. Name one of its fields after a dot: lon"),
        ("trims.A", "trims is an array of 4"),
        ("trims(0).A", "from 1 to 4"),
        ("A.B", "A is a matrix"),
        ("sys/lon", "not a name"),
        ("none", "is empty"),
        ("note", "not a full matrix of numbers"),
        ("pages", "2 by 3 by 4, not a matrix"),
        ("huge", "1000000 by 3, over the limit"),
    ],
)
def test_what_is_no_matrix_gets_one_clear_message(saved, name, message):
    with pytest.raises(InputError, match=message):
        read_matrices(saved, [name], 32)


def test_a_cut_off_file_gets_a_message(saved):
    saved.write_bytes(saved.read_bytes()[:700])
    with pytest.raises(InputError, match=r"model\.mat"):
        read_matrices(saved, ["models{2}.A"], 32)


def test_other_files_are_not_opened(tmp_path):
    path, other, raw = tmp_path / "model.mat", tmp_path / "other.mat", tmp_path / "raw"
    save_7_3(path), save_7_3(other), M.tofile(raw)
    with h5py.File(path, "r+") as file:
        file["linked"] = file["sys/linked"] = h5py.ExternalLink(str(other), "A")
        file["soft"] = h5py.SoftLink("/linked")
        file.create_dataset("stored", (3, 2), float, external=str(raw))
        layout = h5py.VirtualLayout((3, 2), float)
        layout[:] = h5py.VirtualSource(str(other), "A", (3, 2))
        file.create_virtual_dataset("virtual", layout)
    for name in "linked", "sys.linked", "soft", "stored", "virtual":
        with pytest.raises(InputError, match=r"not followed|not opened"):
            read_matrices(path, [name], 32)


@pytest.mark.parametrize("version", ["double_4.2c_SOL2", "double_6.1_SOL2", "double_7.4_GLNX86", "hdf5_7.4_GLNX86"])
def test_files_that_matlab_itself_wrote(version):
    path = Path(scipy.io.matlab.__file__).parent / "tests" / "data" / f"test{version}.mat"
    if not path.exists():
        pytest.skip("this SciPy has no test data")
    np.testing.assert_allclose(read_matrices(path, ["testdouble"], 32)[0], [np.arange(9) * np.pi / 4])


def test_an_input_keeps_its_effect_through_a_skipped_actuator():
    # The roll rate, a second-order actuator with a gain of 2, and a position that feeds back a little.
    whole = np.array([[-2, 7, 0, 0.01, 0], [0, 0, 1, 0, 0], [0, -400, -28, 0, 800], [1, 0, 0, 0, 0]])
    reduced, states = without_skipped(whole, ["p_radps", "-", "-", "-"], "model")
    assert states == ["p_radps"]
    np.testing.assert_allclose(reduced, [[-2, 14]])


def test_a_yaw_damper_cannot_be_skipped():
    washed_out = np.array([[-0.1, -1, 0, 0], [1, -1.1, 1, 1], [0, 0.3, -0.3, 0]])
    with pytest.raises(InputError, match="control laws off"):
        without_skipped(washed_out, ["beta_rad", "r_radps", "-"], "model")
