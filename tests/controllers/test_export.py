"""An exported library must do what the Python policy does, on each processor, and an export must destroy nothing."""

import json
import platform
import runpy
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.io import loadmat

from intervalq.controllers.database import save
from intervalq.controllers.export import export
from intervalq.controllers.policy import Policy
from intervalq.models.errors import InputError

# The benchmark makes the same comparison over 100,000 steps. Emulation is too slow for that here.
BENCHMARK = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "linear_export.py")))
STEPS, EMULATED_STEPS = 10_000, 1_000


def tools(architecture):
    return BENCHMARK.tools(architecture) or pytest.skip(f"it needs Linux, make, and tools for {architecture}")


@pytest.fixture(scope="module", params=["robust_controller", "open_controller"])
def flown(request, tmp_path_factory):
    controller, folder = request.getfixturevalue(request.param), tmp_path_factory.mktemp("library")
    export(controller, folder, prefix="iq")
    return folder, *BENCHMARK.fly(controller, STEPS)


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_the_library_gives_the_policys_actions_and_flags(flown, architecture):
    steps = EMULATED_STEPS if tools(architecture).emulator else STEPS
    folder, given, expected = flown[0], flown[1][:steps], flown[2][:steps]
    got, covered = BENCHMARK.replay(folder, architecture, given), expected[:, 0]
    assert min((covered == 0).sum(), (np.diff(covered) > 0).sum()) > 5, "too few best efforts or entries"
    assert np.array_equal(got[:, 0], covered)
    np.testing.assert_allclose(got[:, 1:], expected[:, 1:], rtol=1e-9, atol=1e-9)


def test_the_library_for_old_processors_differs_only_where_a_search_ties(flown):
    if tools("x86_64").emulator:
        pytest.skip("it needs an x86-64")
    folder, given, expected = flown
    got = BENCHMARK.replay(folder, "x86_64-sse2", given)
    assert np.isclose(got, expected, rtol=1e-6, atol=1e-6).all(axis=1).mean() > 0.98


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_the_library_needs_only_memory_and_mathematics_from_c(flown, architecture):
    tools(platform.machine())
    listed = subprocess.run(
        ["nm", "-gP", flown[0] / f"libiq-{architecture}.a"], capture_output=True, text=True, check=True
    )
    symbols = dict(line.split()[:2] for line in listed.stdout.splitlines()[1:])
    assert {name for name, kind in symbols.items() if kind == "U"} <= {"memset", "memcpy", "memmove", "sqrt"}
    assert {name for name, kind in symbols.items() if kind != "U"} == {
        f"iq_kernel_{name}" for name in ("reset", "release", "step", "shift", "lower", "upper")
    }


def test_any_names_give_an_example_that_builds_and_flies(robust_controller, tmp_path, command):
    compiler, _ = tools(platform.machine())
    problem, name = robust_controller.problem, 'jam:-5/*/ "$(shell touch x)" %s\n??/'
    names = ('*/ int "x"\\', "\N{GREEK SMALL LETTER ALPHA}", "%n??/")
    problem = replace(problem, name=name, states=replace(problem.states, names=names, units=names))
    save(tmp_path / "odd.h5", {name: replace(robust_controller, problem=problem)})
    done = command("export", tmp_path / "odd.h5", "--controller", name, "--format", "c", "-o", tmp_path / "c", "--json")
    assert json.loads(done.stdout)["files"][0] == str(tmp_path / "c" / "iq_jam_minus_5_shell_touch_x_s.h")
    flags = "CFLAGS=-std=c11 -Wall -Wextra -pedantic -Werror"
    subprocess.run(["make", "-s", f"CC={compiler}", flags], cwd=tmp_path / "c", check=True)
    lines = subprocess.run([tmp_path / "c" / "example"], capture_output=True, check=True).stdout.decode().splitlines()
    assert lines[0].split("\t") == ["time", *names, "torque_rate", "covered"]
    rows, policy = np.loadtxt(lines[1:]), Policy(robust_controller)
    assert rows[0, 4] == pytest.approx(policy.step(rows[0, 1:4])[0][0], abs=1e-4) and abs(rows[-1, 1:4]).max() < 1e-3


@pytest.mark.parametrize("flown", ["open_controller"], indirect=True)
def test_an_export_replaces_only_its_own_untouched_files(flown, robust_controller, tmp_path):
    folder = shutil.copytree(flown[0], tmp_path / "again")
    export(robust_controller, folder, prefix="iq")
    assert "pendulum" in (folder / "iq.h").read_text()
    for file in "example.c", "Makefile", "libiq-aarch64.a":
        ours = (folder / file).read_bytes()
        (folder / file).write_bytes(b"!<arch>\n" if file.endswith(".a") else ours + b"\n")
        before = {path: path.read_bytes() for path in folder.iterdir()}
        with pytest.raises(InputError, match=f"{file}: .* not overwritten"):
            export(robust_controller, folder, name="another", prefix="iq")
        assert {path: path.read_bytes() for path in folder.iterdir()} == before
        (folder / file).write_bytes(ours)


def test_the_matlab_file_holds_the_model_gains_and_limits(open_controller, tmp_path):
    control = pytest.importorskip("control")
    for _ in range(2):
        export(open_controller, tmp_path / "hover.mat")
    got = loadmat(tmp_path / "hover.mat", simplify_cells=True)
    plant, fade = (
        control.ss([[0, 1], [0, -0.155]], [[0], [8.5]], np.eye(2), 0).sample(got["dt"]),
        got["discount"] ** 0.5,
    )
    assert got["A"] == pytest.approx(plant.A) and got["B"] == pytest.approx(plant.B[:, 0])
    K, P, _ = control.dlqr(fade * plant.A, fade * plant.B, got["Q"], got["R"])
    assert got["K"] == pytest.approx(K[0]) and got["P"] == pytest.approx(P)
    assert abs(np.linalg.eigvals(plant.A - plant.B @ got["K_tube"][None])).max() < 1
    assert got["states"]["names"].tolist() == ["height", "climb"] and got["states"]["min"].tolist() == [-2, -np.inf]
    assert got["outputs"]["max"] == 3 > got["outputs"]["nominal_max"] and got["C"].tolist() == [0, -0.3]


def test_what_cannot_be_exported_is_refused_and_nothing_is_written(robust_controller, tmp_path):
    false = replace(robust_controller, hull=replace(robust_controller.hull, costs=robust_controller.hull.costs / 2))
    (tmp_path / "mine.mat").write_bytes(b"MATLAB 5.0 MAT-file, Platform: GLNXA64".ljust(200))
    for controller, path, options, message in [
        (false, "c", {}, r"certificate fails: \(8\)"),
        (false, "new.mat", {}, r"certificate fails: \(8\)"),
        (object(), "c", {}, "only a linear controller"),
        (robust_controller, "c", {"format": "rust"}, "Use one of: c, mat"),
        (robust_controller, "c", {"prefix": "../up"}, "cannot start the C names"),
        (robust_controller, "c", {"prefix": "example"}, "cannot start the C names"),
        (robust_controller, "mine.mat", {}, "not overwritten"),
        (robust_controller, "mine.mat", {"format": "c"}, "cannot write it"),
    ]:
        with pytest.raises(InputError, match=message):
            export(controller, tmp_path / path, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.mat"]
