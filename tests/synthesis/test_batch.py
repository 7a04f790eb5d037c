import errno
import os
from dataclasses import replace

import h5py
import numpy as np
import pytest
from distributed import Client

from intervalq.controllers.database import Database, save
from intervalq.models.errors import InputError, RunError
from intervalq.synthesis import linear
from intervalq.synthesis.batch import synthesize
from intervalq.synthesis.workspace import workspace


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
    """`run(problems)` synthesizes. It lists what was trained in `run.trained`, and fails on what is in `run.broken`."""
    train = linear.train

    def watched(problem, **settings):
        if problem.name in run.broken:
            raise MemoryError("no room")
        run.trained.append(problem.name)
        return train(problem, **settings)

    def run(problems, experiments=5, **settings):
        run.trained = []
        named = [replace(problem, name=name) for name, problem in problems.items()]
        return synthesize(named, path, experiments=experiments, client=client, progress=False, **settings)

    run.broken = []
    monkeypatch.setattr(linear, "train", watched)
    monkeypatch.setattr(linear, "warm_up", lambda: None)
    return run


def test_only_changed_problems_are_trained_again_and_none_is_stale(run, carts, path):
    a, b, c, d = carts(4).values()
    run({"a": a, "b": b, "gone": c, "twin": a})
    assert run.trained == ["a", "b", "gone"]
    database = run({"renamed": a, "b": d})
    assert run.trained == ["b"]
    assert list(database.controllers) == ["renamed", "b"]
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
    with pytest.raises(InputError, match="cart0: MemoryError: no room"):
        run(carts(2))
    assert list(Database.open(path).controllers) == ["cart1"]
    before, run.broken = path.read_bytes(), ["cart1"]
    with pytest.raises(InputError, match="is unchanged"):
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


@pytest.mark.parametrize("setting", [{"seconds": float("nan")}, {"experiments": 0}, {"coverage": 95}, {"seed": -1}])
def test_a_bad_setting_is_named(run, carts, setting):
    with pytest.raises(InputError, match=f"--{next(iter(setting))} is"):
        run(carts(1), **setting)
