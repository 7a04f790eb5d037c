import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from distributed import Client

from intervalq.controllers.database import Database, save
from intervalq.models.errors import InputError, RunError
from intervalq.synthesis import linear
from intervalq.synthesis.batch import synthesize
from intervalq.synthesis.workspace import workspace

FORMAT_1 = Path(__file__).parent.parent / "controllers" / "format1.h5"


@pytest.fixture(scope="module")
def client():
    """A worker in this process, so that the tests can watch and break its training."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with Client(
        processes=False, protocol="tcp", n_workers=1, threads_per_worker=1, set_as_default=False, **options
    ) as client:
        yield client


@pytest.fixture
def path(tmp_path):
    return tmp_path / "carts.h5"


@pytest.fixture
def run(client, path, monkeypatch):
    """`run(spec)` synthesizes. It lists what was trained in `run.trained`, and fails on what is in `run.broken`."""
    train = linear.train

    def watched(problem, **settings):
        if problem.name in run.broken:
            raise MemoryError("no room")
        run.trained.append(problem.name)
        return train(problem, **settings)

    def run(spec, experiments=5, **settings):
        run.trained = []
        spec = [replace(problem, name=name) for name, problem in spec.items()] if isinstance(spec, dict) else spec
        return synthesize(spec, path, experiments=experiments, client=client, progress=False, **settings)

    run.broken, run.trained = [], []
    monkeypatch.setattr(linear, "train", watched)
    monkeypatch.setattr(linear, "warm_up", lambda: None)
    return run


def test_only_changed_problems_are_trained_again(run, carts, path):
    a, b, c, d = carts(4).values()
    run({"a": a, "b": b, "gone": c, "twin": a})
    assert run.trained == ["a", "b", "gone"]
    database = run({"renamed": a, "b": d})
    assert run.trained == ["b"]
    assert set(database.controllers) == {"a", "renamed", "b", "gone", "twin"}
    np.testing.assert_array_equal(database.controllers["b"].problem.B, d.B)
    run({"renamed": a, "b": d}, seed=1)
    assert run.trained == ["renamed", "b"]
    assert list(path.parent.iterdir()) == [path]


def test_resume_adds_to_the_training(run, carts):
    run(carts(1))
    assert run(carts(1), resume=True).controllers["cart0"].training.experiments == 10


def test_a_problem_with_no_solution_is_recorded_and_stops_no_other(run, cart_problem, path):
    hopeless = replace(cart_problem, A=2 * np.eye(2), B=np.zeros((2, 1)))
    database = run({"hopeless": hopeless, "good": cart_problem})
    assert list(database.controllers) == ["good"]
    assert "stabiliz" in database.gaps["hopeless"]
    with pytest.raises(InputError, match="No controller could be made"):
        run({"hopeless": hopeless})
    assert list(Database.open(path).controllers) == ["good"]


def test_a_crash_stops_no_other_and_destroys_no_database(run, carts, path):
    run.broken = ["cart0"]
    with pytest.raises(RunError, match="cart0: MemoryError: no room"):
        run(carts(2))
    assert list(Database.open(path).controllers) == ["cart1"]
    before, run.broken = path.read_bytes(), ["cart1"]
    with pytest.raises(RunError, match="is unchanged"):
        run(carts(2), experiments=6)
    assert path.read_bytes() == before
    run.broken = []
    assert len(run(carts(2), experiments=6).controllers) == 2
    assert run.trained == ["cart1"]


@pytest.mark.parametrize(("flushes", "left"), [(2, ["cart2"]), (4, [])])
def test_a_full_disk_loses_nothing(run, carts, path, monkeypatch, flushes, left):
    run(carts(1))
    before, room = path.read_bytes(), iter(range(flushes))

    def flush(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", flush)
        with pytest.raises(RunError, match="No space left"):
            run(carts(3))
    assert path.read_bytes() == before
    assert len(run(carts(3)).controllers) == 3
    assert run.trained == left


def test_only_the_damaged_controller_of_a_database_is_trained_again(run, carts, path):
    run(carts(2)).close()
    with h5py.File(path, "r+") as file:
        file["controllers/cart1/problem/A"][0, 0] = 0
    assert not any(verdict.faults for verdict in run(carts(2)).verify())
    assert run.trained == ["cart1"]


def test_a_second_writer_is_refused(run, carts, cart_controller, path):
    with workspace(path):
        for write in lambda: run(carts(1)), lambda: save(path, {"cart": cart_controller}):
            with pytest.raises(InputError, match="another run is writing"):
                write()


def test_another_kind_of_file_is_not_overwritten(run, carts, path):
    path.write_text("a thesis")
    with pytest.raises(InputError, match="not an intervalq database"):
        run(carts(1))
    assert (run.trained, path.read_text(), list(path.parent.iterdir())) == ([], "a thesis", [path])


@pytest.mark.parametrize(
    "setting", [{"seconds": float("nan")}, {"experiments": 0}, {"coverage": 95}, {"seed": -1}, {"experiments": 10**400}]
)
def test_a_bad_setting_is_named(run, carts, setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} is"):
        run(carts(1), **setting)


def checksums(database):
    return {
        name: entry.checksum for part in (database.controllers, database.banks) for name, entry in part.entries.items()
    }


@pytest.fixture
def problem_file(tmp_path, cart_file):
    """`problem_file("a.toml", name="b", force=2)` writes the cart with that name and that effect of its force."""

    def write(file, name="cart", force=1):
        (tmp_path / file).write_text(
            cart_file.read_text().replace('"cart"', f'"{name}"').replace("[1]]", f"[{force}]]")
        )
        return tmp_path / file

    return write


@pytest.fixture
def fleet_file(tmp_path):
    """`fleet_file("a.toml", "cruise")` writes a fleet at that condition. With `jam`, it has a failure too."""

    def write(file, condition="approach", jam=False, aircraft="b747"):
        failure = '[failures.jam]\nkind = "jam"\nsurface = "rudder"\nangle_deg = 0' if jam else ""
        (tmp_path / file).write_text(f'aircraft = "{aircraft}"\n{condition and f"[conditions.{condition}]"}\n{failure}')
        return tmp_path / file

    return write


def test_a_file_removes_only_what_it_put_there(run, problem_file, carts, path, command):
    shutil.copy(FORMAT_1, path)
    assert command("learn", "cart", "--method", "pyramids", "--updates", 5, "-o", path).returncode == 0
    before = checksums(Database.open(path))
    run(carts(1))
    run(problem_file("other.toml", "other", force=2))
    run(problem_file("mine.toml", "first"))
    database = run(problem_file("mine.toml", "second"))
    assert checksums(database).keys() - before.keys() == {"cart0", "other", "second"}
    assert before.items() <= checksums(database).items()
    assert not any(verdict.faults for verdict in database.verify())


def test_one_call_from_python_does_not_undo_another(run, carts):
    run(carts(2))
    assert list(run(carts(1), resume=True).controllers) == ["cart0", "cart1"]


def test_a_name_that_another_source_has_is_refused_before_training(run, problem_file, carts, path):
    run(problem_file("first.toml"))
    before = path.read_bytes()
    for rival in problem_file("second.toml", force=2), {"cart": carts(2)["cart1"]}:
        with pytest.raises(InputError, match=r'another controller named "cart", from file first\.toml'):
            run(rival)
        assert (run.trained, path.read_bytes()) == ([], before)
    run(problem_file("copy.toml"))  # The same problem is no clash, and stays the first file's.
    assert list(run(problem_file("copy.toml", "new")).controllers) == ["cart", "new"]


def test_a_renamed_file_carries_on_and_a_doubtful_replacement_keeps_a_copy(run, problem_file, path):
    run(problem_file("a.toml"))
    run(path.with_name("a.toml").rename(path.with_name("b.toml")))
    assert run.trained == []
    assert list(run(problem_file("b.toml", "renamed")).controllers) == ["renamed"]
    before = path.read_bytes()
    assert list(path.parent.glob("*.h5")) == [path]
    path.with_name("b.toml").unlink()
    run(problem_file("c.toml", "renamed", force=2))
    assert (run.trained, path.with_name("carts.before-1.h5").read_bytes()) == (["renamed"], before)


def test_fleets_share_a_database_and_each_bank_keeps_its_controllers(run, fleet_file, problem_file, path):
    shutil.copy(FORMAT_1, path)
    run(fleet_file("low.toml", jam=True), experiments=1)  # It has all that the older file's bank has.
    run(fleet_file("high.toml", "cruise"), experiments=1)
    before = path.read_bytes()
    rivals = {
        "another flight condition": fleet_file("rival.toml"),
        "for one aircraft": fleet_file("jet.toml", "", aircraft="citation"),
        "another controller": problem_file("lone.toml", "cruise/healthy/lateral"),
    }
    for words, rival in rivals.items():
        with pytest.raises(InputError, match=words):
            run(rival)
    assert path.read_bytes() == before
    database = run(fleet_file("low.toml"), experiments=1)
    assert (list(database.banks), len(database.controllers), database.failures) == (
        ["approach", "cruise"],
        4,
        ["healthy"],
    )
    assert not any(verdict.faults for verdict in database.verify())


def test_a_smaller_fleet_does_not_take_over_a_bank_of_unknown_source(run, fleet_file, path):
    first = run(fleet_file("large.toml", jam=True), experiments=1)
    save(path, dict(first.controllers), dict(first.banks))
    with pytest.raises(InputError, match="a source that it does not record"):
        run(fleet_file("small.toml"))


def test_the_better_controller_stays_and_no_finished_job_is_repeated(run, carts):
    short = checksums(run(carts(1), experiments=1))
    resumed = checksums(run(carts(1), experiments=60, resume=True))
    assert resumed != short
    assert (checksums(run(carts(1), experiments=1)), run.trained) == (resumed, [])
    assert (checksums(run(carts(1), experiments=2)), run.trained) == (resumed, ["cart0"])
    assert (checksums(run(carts(1), experiments=2)), run.trained) == (resumed, [])
    assert run(carts(1), experiments=600).controllers["cart0"].training.experiments == 600


def test_of_two_sets_too_small_to_sample_the_longer_trained_stays(run, path):
    problem = Database.open(FORMAT_1).controllers["approach/healthy/lateral"].problem
    longer, shorter = (linear.train(problem, experiments=count) for count in (2, 1))
    assert shorter.training.coverage == 0
    save(path, {"roll": replace(longer, training=replace(longer.training, coverage=0.0))})
    assert run({"roll": problem}, experiments=1).controllers["roll"].training.experiments == 2


def test_a_false_certificate_is_not_kept_for_looking_better(run, cart_controller, path):
    hull, boast = cart_controller.hull, replace(cart_controller.training, coverage=1.0, mean_width=0.0)
    false = replace(cart_controller, hull=replace(hull, costs=hull.costs / 2), training=boast)
    for resume in False, True:
        save(path, {"cart": false})
        assert run({"cart": false.problem}, resume=resume).verify()[0].faults == []


def test_a_changed_learner_trains_again(run, carts, monkeypatch):
    run(carts(1))
    monkeypatch.setattr("intervalq.synthesis.batch.fingerprint", lambda module: "changed")
    run(carts(1))
    assert run.trained == ["cart0"]


def test_another_sources_unfinished_run_goes_on_waiting(run, carts, problem_file):
    run(carts(1))
    run.broken = ["cart0"]
    with pytest.raises(RunError):
        run(carts(2), experiments=6)
    run.broken = []
    run(problem_file("other.toml", force=2))
    run(carts(2), experiments=6)
    assert run.trained == ["cart0"]


def test_another_sources_damaged_controller_is_named_and_the_old_file_kept(run, carts, problem_file, path):
    run(carts(2)).close()
    with h5py.File(path, "r+") as file:
        file["controllers/cart1/problem/A"][0, 0] = 0
    database = run(problem_file("other.toml", force=2))
    assert (set(database.controllers), list(database.gaps)) == ({"cart0", "cart"}, ["cart1"])
    assert path.with_name("carts.before-1.h5").exists()
