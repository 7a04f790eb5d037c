"""Real schedulers, workers and clients as separate processes on loopback, some of which are killed."""

import json
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import dask
import h5py
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, Status, WorkerPlugin

from intervalq.controllers.database import Database
from intervalq.controllers.database.trees import checksum, to_tree
from intervalq.models.aircraft import read_aircraft
from intervalq.models.design.banks import design
from intervalq.models.errors import InputError, RunError
from intervalq.models.files.toml_input import validate
from intervalq.models.fleet import FleetFile, build_fleet
from intervalq.synthesis.batch import synthesize
from intervalq.synthesis.cluster.connection import connect
from intervalq.synthesis.cluster.pool import warm_once

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
BUDGET = {"experiments": 5, "seconds": 600}  # With `seconds`, a controller records the time that it took.


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Site:
    """A `dask scheduler`, and the `dask worker` processes that have been started for it."""

    def __init__(self, folder):
        self.file, self.processes = folder / "scheduler.json", []

    def start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", self.file, *LOOPBACK]
        self.processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def worker(self):
        return self.start("worker", "--nthreads", "1", "--no-nanny")

    @property
    def address(self):
        return json.loads(self.file.read_text())["address"]


@contextmanager
def new_site(folder):
    site = Site(folder)
    try:
        site.start("scheduler", "--port", "0")
        until(lambda: site.file.exists() and site.file.read_text().rstrip().endswith("}"))
        yield site
    finally:
        for process in site.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def site(tmp_path_factory, cart_controller):  # Training one controller first fills the compile cache.
    with new_site(tmp_path_factory.mktemp("site")) as site:
        site.worker()
        yield site


def start_client(site, problems, path):
    """A client process, forked from one that has made its imports so that it starts at once."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["intervalq.synthesis.batch", "intervalq.controllers.linear.controller", "pytest"])
    settings = BUDGET | {"scheduler": site.address, "progress": False}
    process = context.Process(target=synthesize, args=(problems, path), kwargs=settings)
    process.start()
    return process


def parts(path):
    return list(path.with_name(f"{path.name}.parts").glob("*.h5"))


def finished(path):
    """The checksum of each controller on the disk, by its key. It covers the seconds spent, so a repeat changes it."""
    found = {}
    for file in [path] * path.exists() + parts(path):
        with Database.open(file) as database:
            found |= {entry.training["key"]: entry.checksum for entry in database.controllers.entries.values()}
    return found


def assert_complete(path, problems):
    database = Database.open(path)
    assert [(verdict.name, verdict.faults) for verdict in database.verify()] == [(name, []) for name in problems]
    assert list(path.parent.iterdir()) == [path]


def test_a_batch_survives_the_death_of_a_worker_and_then_of_the_client(site, carts, tmp_path):
    path, problems = tmp_path / "carts.h5", carts(24)
    doomed = site.worker()
    with connect(scheduler_file=site.file) as pool:
        pool.client.wait_for_workers(2, timeout=120)
        client = start_client(site, problems, path)
        until(lambda: len(parts(path)) >= 3 and all(pool.client.processing().values()))
    doomed.kill()
    count = len(parts(path))
    until(lambda: len(parts(path)) >= count + 3)
    client.kill()
    client.join()
    kept = finished(path)
    assert 6 <= len(kept) < len(problems)
    synthesize(problems, path, **BUDGET, scheduler_file=site.file)
    assert kept.items() <= finished(path).items()
    assert_complete(path, problems)


def test_twenty_kills_at_random_moments_lose_nothing(site, carts, tmp_path):
    path, chance, kept, kills, span = tmp_path / "carts.h5", random.Random(0), {}, 0, 0.05
    start_client(site, carts(1), path).join()
    while kills < 20:
        problems = carts(len(finished(path)) + 1)
        client = start_client(site, problems, path)
        if chance.random() < 0.7:  # Most of a run is its start, so most kills wait for the writing to begin.
            count = len(parts(path))
            until(lambda count=count, client=client: len(parts(path)) != count or not client.is_alive())
        client.join(chance.uniform(0, span))
        client.kill()
        client.join()
        assert client.exitcode in (0, -signal.SIGKILL)
        kills += client.exitcode != 0
        span *= 1.2 if client.exitcode else 0.6  # Keep the kills spread up to the end of a run, on any machine.
        before, kept = kept, finished(path)
        assert before.items() <= kept.items()
    synthesize(problems, path, **BUDGET, scheduler=site.address)
    assert kept.items() <= finished(path).items()
    assert_complete(path, problems)


def arrays(path):
    found = {}
    with h5py.File(path) as file:
        file["controllers"].visititems(
            lambda name, node: found.update({name: node[:]} if hasattr(node, "shape") else {})
        )
    return found


SCRIPT = """
import dataclasses, sys
from intervalq.models.problem_file import read_problem
from intervalq.synthesis.batch import synthesize
print("started")
cart = read_problem(sys.argv[1])
problems = {f"cart{i}": dataclasses.replace(cart, B=cart.B * (1 + i / 100)) for i in range(16)}
synthesize(problems, "script.h5", experiments=5, workers=2)
"""


def test_a_plain_script_stays_on_loopback_survives_ctrl_c_and_repeats_one_worker_s_arrays(
    site, carts, cart_file, tmp_path
):
    (tmp_path / "script.py").write_text(SCRIPT)
    path = tmp_path / "script.h5"
    command, pipes = [sys.executable, "script.py", cart_file], {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with psutil.Popen(command, cwd=tmp_path, start_new_session=True, **pipes) as script:
        try:
            until(lambda: parts(path) or script.poll() is not None)
            family = [script, *script.children(recursive=True)]
            sockets = [socket for process in family for socket in process.net_connections()]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(script.pid, signal.SIGINT)
        assert script.communicate(timeout=120)[0] == b"started\n"
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
    kept = finished(path)
    assert kept
    for file in path, tmp_path / "one.h5":
        synthesize(carts(16), file, experiments=5, scheduler=site.address)
    assert kept.items() <= finished(path).items()
    assert arrays(path)
    np.testing.assert_equal(arrays(path), arrays(tmp_path / "one.h5"))


def test_map_shares_a_value_reports_errors_and_takes_items_as_needed(site):
    items = iter(range(100))
    with connect(scheduler=site.address) as pool:
        outcomes = pool.map(lambda shared, item: shared / item, items, shared=6, progress=False)
        first, second = next(outcomes), next(outcomes)
        outcomes.close()
    assert (first.item, first.error, second.item, second.value) == (0, "ZeroDivisionError: division by zero", 1, 6)
    assert next(items) <= 4


def test_one_worker_of_a_host_compiles_and_a_task_that_kills_workers_fails_alone(tmp_path):
    def warm_up():
        if not list(tmp_path.iterdir()):
            time.sleep(0.3)
            (tmp_path / f"cache of {os.getpid()}").touch()

    def task(fatal):
        warm_once(warm_up)
        return os._exit(1) if fatal else os.getpid()

    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), connect(workers=2) as pool:
        assert len({outcome.value for outcome in pool.map(task, [False] * 2, progress=False)}) == 2
        assert len(list(tmp_path.iterdir())) == 1
        outcomes = list(pool.map(task, [True, False, False], progress=False))
    assert sorted((outcome.item, "died" in outcome.error) for outcome in outcomes) == [(False, False)] * 2 + [
        (True, True)
    ]


def test_a_fleet_that_workers_design_has_the_same_bits(site):
    settings = {"aircraft": "b747", "conditions": {"approach": {}}}
    settings["failures"] = {"jam": {"kind": "jam", "surface": "rudder", "angle_deg": [-4, -2, 2, 4]}}
    fleet = build_fleet(validate(FleetFile, settings, "fleet"), read_aircraft("b747", Path()))
    design(fleet)  # A kernel's last bits may differ in the process that compiled it, so both sides load it.
    script = f"""
import pickle, sys
from {checksum.__module__} import checksum
from {connect.__module__} import connect
from {design.__module__} import design
from {to_tree.__module__} import to_tree

fleet = pickle.load(sys.stdin.buffer)
with connect(scheduler={site.address!r}) as pool:
    print(checksum(to_tree(design(fleet))), checksum(to_tree(design(fleet, pool.in_order))))
"""
    run = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(fleet), stdout=subprocess.PIPE, check=True)
    alone, spread = run.stdout.split()
    assert alone == spread


def test_a_worker_of_another_version_gets_advice(site, monkeypatch):
    monkeypatch.setattr("intervalq.synthesis.cluster.pool.release", lambda: "intervalq 9")
    with connect(scheduler=site.address) as pool, pytest.raises(InputError, match="Install the same intervalq"):
        list(pool.map(abs, [1]))


def test_absent_workers_and_a_dead_scheduler_get_advice(tmp_path):
    with new_site(tmp_path) as site:
        with connect(scheduler=site.address, wait=1) as pool:
            with pytest.raises(RunError, match="No worker has been connected for 1 s"):
                list(pool.map(abs, [1]))
            site.processes[0].kill()
            with pytest.raises(RunError, match="scheduler was lost"):
                list(pool.map(abs, [1]))
        with (
            pytest.raises(InputError, match="cannot reach a Dask scheduler"),
            connect(scheduler=site.address, wait=0.2),
        ):
            pass


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "from 1 to"),
        ({"workers": 2, "scheduler_file": "scheduler.json"}, "Give one of them"),
        ({"job": ["cores=2"]}, "Set `jobqueue`"),
        ({"wait": float("nan")}, "positive number"),
        ({"scheduler": ""}, "is empty"),
        ({"scheduler_file": ""}, "not a file"),
        ({"scheduler_file": "x" * 300}, "name too long"),
        ({"jobqueue": "lsf"}, "slurm or pbs"),
        ({"scheduler_file": "absent.json", "wait": 0.01}, "no scheduler wrote this file"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message) as caught, connect(**options):
        pass
    assert "--" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [(b"", "it is empty"), *((text, "no scheduler's address") for text in (b"{}", b"[1]", b'{"address": 1}', b"\xff"))],
)
def test_a_scheduler_file_with_no_address_is_named(tmp_path, text, message):
    (file := tmp_path / "scheduler.json").write_bytes(text)
    with pytest.raises(InputError, match=f"scheduler.json: .*{message}"), connect(scheduler_file=file, wait=0.05):
        pass


def test_an_empty_scheduler_file_may_yet_be_written(site, tmp_path):
    (file := tmp_path / "scheduler.json").touch()
    threading.Timer(0.3, file.write_text, [site.file.read_text()]).start()
    with connect(scheduler_file=file) as pool:
        assert pool.in_order(abs, [-1]) == [1]


def test_only_a_refusal_is_blamed_on_the_input(site):
    def refuse(item):
        raise InputError("no trim")

    with connect(scheduler=site.address) as pool:
        with pytest.raises(InputError, match="no trim"):
            pool.in_order(refuse, [0])
        with pytest.raises(RunError, match="ZeroDivisionError"):
            pool.in_order(lambda item: 1 / item, [0])


def test_more_local_workers_than_the_memory_holds_are_refused(monkeypatch):
    monkeypatch.setattr("intervalq.synthesis.cluster.local.MEMORY_LIMIT", 600 * 10**6)
    with pytest.raises(InputError, match="each of 2 workers 300 MB"), connect(workers=2):
        pass


@contextmanager
def threaded_cluster(workers, **options):
    """Workers inside this process, which a test can pause."""
    addresses = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, processes=False, **addresses, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_workers_that_are_all_paused_end_the_run_with_their_memory():
    with threaded_cluster(1, memory_limit="10MiB", protocol="tcp") as client, connect(client=client, wait=0.5) as pool:
        until(lambda: client.cluster.workers[0].status.name == "paused")
        with pytest.raises(RunError, match=r"paused 1 of the workers for lack of memory.*limit is 10.00 MiB"):
            list(pool.map(abs, [1]))


def test_a_task_leaves_a_paused_worker_for_one_that_can_run_it(caplog):
    class PauseOnFirstTask(WorkerPlugin):
        def setup(self, worker):
            self.worker = worker

        def transition(self, key, start, finish, **details):
            if self.worker.name == 0 and finish == "waiting":
                self.worker.state.running = False  # Otherwise it begins this task before it hears of the pause.
                self.worker.loop.add_callback(setattr, self.worker, "status", Status.paused)

    with threaded_cluster(2, memory_limit=0, protocol="tcp") as client, connect(client=client) as pool:
        client.register_plugin(PauseOnFirstTask())
        assert sorted(outcome.value for outcome in pool.map(abs, range(-6, 0))) == [1, 2, 3, 4, 5, 6]
    assert "paused 1 of the workers" in caplog.text


def test_workers_that_end_together_fail_no_task(tmp_path):
    def task(item):
        (tmp_path / str(item)).touch()
        while not (tmp_path / "ended").exists():
            time.sleep(0.02)
        return item

    async def end_job(dask_scheduler):
        while workers := dask_scheduler.workers.values():  # In the worst order: one task meets every death.
            worst = max(workers, key=lambda worker: max((task.suspicious for task in worker.processing), default=0))
            await dask_scheduler.remove_worker(worst.address, stimulus_id="wall time")

    def replace_job(client):
        try:
            until(lambda: len(list(tmp_path.iterdir())) == 6)
            client.run_on_scheduler(end_job)
        finally:
            (tmp_path / "ended").touch()
        client.cluster.scale(7)

    with threaded_cluster(6, memory_limit=0, protocol="tcp") as client, connect(client=client) as pool:
        threading.Thread(target=replace_job, args=[client]).start()
        outcomes = list(pool.map(task, range(6), progress=False))
    assert {outcome.value for outcome in outcomes} == set(range(6))
