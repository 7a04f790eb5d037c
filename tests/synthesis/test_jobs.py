"""Batch jobs and TLS, on loopback. A few lines of shell stand in for the queue; slurm.sh runs a real one."""

import os
import shlex
import signal
import stat
import time
from contextlib import suppress
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, LocalCluster, Security

from intervalq.models.errors import InputError, RunError
from intervalq.synthesis.cluster.connection import connect

pytest.importorskip("dask_jobqueue")
pytest.importorskip("cryptography")
pytestmark = pytest.mark.skipif(not os.path.exists("/sys/class/net/lo"), reason="needs Linux's loopback interface")

SUBMIT = 'id=$(($(ls "$QUEUE"/*.sh 2>/dev/null | wc -l) + 1)); cp "$1" "$QUEUE/$id.sh"; echo "Submitted job $id"'
RUN = 'setsid bash "$QUEUE/$id.sh" > "$QUEUE/$id.log" 2>&1 & echo $! > "$QUEUE/$id.pid"'
REFUSE = "{ echo 'sbatch: error: invalid partition specified: shrot' >&2; exit 1; }"


class Queue:
    """The commands of a queue. It keeps each job's script, and runs none until `sbatch` is defined to."""

    def __init__(self, folder):
        self.folder = folder
        self.define(SUBMIT, "sbatch", "qsub")
        self.define('touch "$QUEUE/$1.cancelled"', "scancel", "qdel")
        self.define("exit 1", "squeue")

    def define(self, body, *commands):
        for command in commands:
            (self.folder / command).write_text(f"#!/bin/sh\n{body}\n")
            (self.folder / command).chmod(0o755)

    def ids(self, suffix):
        return sorted(int(file.stem) for file in self.folder.glob(f"*.{suffix}"))

    def script(self):
        return (self.folder / "1.sh").read_text()

    def argument(self, flag):
        """The last value of `flag` in the first job's command, which is the one that counts."""
        words = shlex.split(self.script().splitlines()[-1])
        return [words[i + 1] for i, word in enumerate(words) if word == flag][-1]

    def kill(self, job):
        with suppress(ProcessLookupError):
            os.killpg(int((self.folder / f"{job}.pid").read_text()), signal.SIGKILL)
        (self.folder / f"{job}.pid").unlink()


@pytest.fixture
def queue(tmp_path, monkeypatch):
    for folder in tmp_path / "queue", tmp_path / "my $work":
        folder.mkdir()
    monkeypatch.chdir(tmp_path / "my $work")
    monkeypatch.setenv("QUEUE", str(tmp_path / "queue"))
    monkeypatch.setenv("PATH", str(tmp_path / "queue"), prepend=os.pathsep)
    queue = Queue(tmp_path / "queue")
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "200ms"}):
        yield queue
    for job in queue.ids("pid"):
        queue.kill(job)


def jobs(*options, jobqueue="slurm", wait=120, **arguments):
    return connect(jobqueue=jobqueue, job=["interface=lo", *options], wait=wait, **arguments)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def site_keys(folder):
    """Dask's settings for a new authority's keys, which are written to `folder`."""
    keys = Security.temporary()
    folder.mkdir()
    (cert := folder / "cert.pem").write_text(keys.tls_worker_cert)
    (key := folder / "key.pem").write_text(keys.tls_worker_key)
    settings = {"distributed.comm.tls.ca-file": str(cert)}
    for role in "scheduler", "worker", "client":
        settings |= {f"distributed.comm.tls.{role}.cert": str(cert), f"distributed.comm.tls.{role}.key": str(key)}
    return settings


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return site_keys(tmp_path_factory.mktemp("keys") / "site")


def test_a_job_of_two_workers_that_is_killed_is_replaced(queue):
    queue.define(f"{SUBMIT}; {RUN}", "sbatch")
    with jobs("cores=2", wait=60) as pool:
        pool.client.wait_for_workers(2, timeout=120)
        pauses = pool.client.run(lambda dask_worker: dask_worker.memory_manager.memory_pause_fraction)
        family = psutil.Process(int((queue.folder / "1.pid").read_text())).children(recursive=True)
        hosts = {end.laddr.ip for process in family for end in process.net_connections() if end.status == "LISTEN"}
        values = []
        for outcome in pool.map(lambda item: time.sleep(0.1) or item, range(6), progress=False):
            if not values:
                queue.kill(1)
            values.append(outcome.value)
    assert sorted(values) == list(range(6))
    assert queue.ids("sh") == queue.ids("cancelled") == [1, 2]
    assert hosts == {"127.0.0.1"}
    assert [(address[:6], pause) for address, pause in pauses.items()] == [("tls://", False)] * 2


def test_only_the_user_s_temporary_keys_open_the_scheduler(queue, keys):
    with jobs() as pool:
        until(lambda: queue.ids("sh"))
        address = pool.client.scheduler.address
        with pytest.raises(OSError):
            Client(address.replace("tls://", "tcp://"), timeout=0.3, set_as_default=False).close()
        with dask.config.set(keys), pytest.raises(OSError):
            Client(address, timeout=0.3, set_as_default=False).close()
        key = Path(queue.argument("--tls-key"))
        assert [stat.S_IMODE(path.stat().st_mode) for path in (key, key.parent)] == [0o600, 0o700]
        assert "PRIVATE KEY" in key.read_text()
        assert "PRIVATE KEY" not in queue.script()
    assert not list(Path().iterdir())


def test_a_site_s_keys_win(queue, keys):
    with dask.config.set(keys), jobs() as pool:
        assert not list(Path().iterdir())
        with connect(scheduler=pool.client.scheduler.address):
            assert queue.argument("--tls-key") == keys["distributed.comm.tls.worker.key"]


@pytest.mark.parametrize(
    ("site", "options"), [({}, ["security=false"]), ({}, ["protocol=tcp://"]), ({"protocol": "tcp"}, [])]
)
def test_tls_can_be_turned_off(queue, site, options):
    with dask.config.set({"jobqueue.slurm.scheduler-options": site}), jobs(*options) as pool:
        assert pool.client.scheduler.address.startswith("tcp://")
    assert queue.argument("--protocol") == "tcp://"
    assert "--tls" not in queue.script()


@pytest.mark.parametrize("options", [{"workers": 1}, {"jobqueue": "slurm", "job": ["interface=lo"]}, {}])
@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [("client.key", "absent.key", "absent.key"), ("client.cert", None, "no cert"), ("min-version", 1.1, "min-version")],
)
def test_a_mistake_in_the_tls_settings_is_named(queue, keys, options, setting, value, message):
    mistake = {"distributed.comm.require-encryption": True, f"distributed.comm.tls.{setting}": value}
    with dask.config.set(keys), jobs() as pool, dask.config.set(mistake):
        options = options or {"scheduler": pool.client.scheduler.address}
        with pytest.raises(InputError, match=f"{message}.*distributed.comm.tls"), connect(**options):
            pass


def test_the_wrong_keys_or_protocol_for_a_scheduler_get_advice(keys, tmp_path):
    with dask.config.set(keys):
        security = Security(require_encryption=True)
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(security=security, **options) as secure, LocalCluster(**options) as plain:
        for settings, address in [
            (site_keys(tmp_path / "other"), secure.scheduler_address),
            ({}, secure.scheduler_address.replace("tls:", "tcp:")),
            (keys, plain.scheduler_address.replace("tcp:", "tls:")),
        ]:
            with (
                dask.config.set(settings),
                pytest.raises(InputError, match="same ca-file"),
                connect(scheduler=address, wait=0.3),
            ):
                pass


def test_a_refusal_is_shown_before_any_wait(queue):
    queue.define(REFUSE, "sbatch")
    with pytest.raises(InputError, match="invalid partition specified: shrot"), jobs():
        pass
    assert not list(Path().iterdir())


def test_a_missing_submit_command_is_named(queue, monkeypatch):
    (queue.folder / "qsub").unlink()
    monkeypatch.setenv("PATH", str(queue.folder))
    with pytest.raises(InputError, match=r"qsub did not take the job:\n.*No such file"), jobs(jobqueue="pbs"):
        pass


def test_a_limit_on_jobs_is_shown_once_and_ends_the_run_only_when_none_is_left(queue, caplog):
    queue.define(f'[ -e "$QUEUE/1.sh" ] && {REFUSE}; {SUBMIT}', "sbatch")
    with jobs(workers=3, wait=20) as pool:
        assert "Going on with 1 of 3 jobs" in caplog.text
        queue.define("echo 1 CANCELLED", "squeue")
        with pytest.raises(RunError, match=r"Every job has ended(.|\n)*shrot"):
            list(pool.map(abs, [1], progress=False))
    assert caplog.text.count("shrot") == 1


def test_jobs_that_end_before_they_connect_are_replaced_but_not_for_ever(queue):
    queue.define("for id in 1 2 3 4; do echo $id FAILED; done", "squeue")
    with jobs(wait=20) as pool, pytest.raises(RunError, match=r"3 jobs in a row .* job 3 \(FAILED\)"):
        list(pool.map(abs, [1], progress=False))


def test_jobs_that_wait_in_the_queue_are_left_there_and_are_no_more_than_the_tasks_need(queue):
    queue.define('echo 1 PENDING; echo >> "$QUEUE/asked"', "squeue")
    with jobs("cores=4", workers=10, tasks=5):
        until(lambda: (queue.folder / "asked").exists() and len((queue.folder / "asked").read_text()) > 1)
        assert (queue.ids("sh"), queue.ids("cancelled")) == ([1, 2], [])
    assert queue.ids("cancelled") == [1, 2]


@pytest.mark.parametrize(("kind", "directive"), [("slurm", "#SBATCH -t 1:00:00"), ("pbs", "#PBS -l walltime=1:00:00")])
def test_each_core_has_a_worker_with_2_gb(queue, kind, directive):
    with jobs("walltime=1:00:00", "cores=8", jobqueue=kind):
        until(lambda: queue.ids("sh"))
    assert directive in queue.script()
    assert [queue.argument(flag) for flag in ("--nworkers", "--nthreads", "--memory-limit")] == ["8", "1", "1.86GiB"]


@pytest.mark.parametrize(
    ("option", "line"),
    [
        ("account=0123", "#SBATCH -A 0123"),
        ("account='0123'", "#SBATCH -A 0123"),
        ("account=1.10", "#SBATCH -A 1.10"),
        ("queue=no", "#SBATCH -p no"),
        ("shebang=#!/bin/bash", "#!/bin/bash"),
        ("job-extra-directives=--qos=low", "#SBATCH --qos=low"),
        ("job_script_prologue=[module load python, true]", "true"),
    ],
)
def test_an_option_reaches_the_script_as_typed(queue, option, line):
    with jobs(option):
        until(lambda: queue.ids("sh"))
    assert line in queue.script().splitlines()


@pytest.mark.filterwarnings("ignore:.*has been renamed:FutureWarning")
@pytest.mark.parametrize("prologue", ["env-extra", "job-script-prologue"])
def test_a_site_s_settings_are_kept(queue, prologue):
    site = {"cores": 8, "processes": 2, prologue: ["module load python"], "worker-extra-args": ["--lifetime", "1h"]}
    site |= {"scheduler-options": {"idle_timeout": "5h"}, "shared-temp-directory": "shared"}
    with (
        dask.config.set({f"jobqueue.slurm.{key}": value for key, value in site.items()}),
        jobs("scheduler_options={allowed_failures: 7}") as pool,
    ):
        scheduler = pool.client.cluster.scheduler
        assert (scheduler.idle_timeout, scheduler.allowed_failures) == (5 * 3600, 7)
        assert Path(queue.argument("--tls-key")).is_relative_to(Path("shared").absolute())
    assert "module load python" in queue.script().splitlines()
    assert [queue.argument(flag) for flag in ("--nworkers", "--lifetime")] == ["2", "1h"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["cores=8", "memory=2GB"], "each of 8 workers 250 MB"),
        (["cores=0"], "from 1 to"),
        (["cores=2", "processes=3"], "one a core"),
        (["cores=many"], "wrong kind"),
        (["scheduler_options=" + "[" * 3000], "wrong kind"),
        (["walltime"], "no value"),
        (["n_workers=3"], "number of jobs"),
        (["memory=lots"], "lots"),
        (["wall_time=10"], "wall_time"),
        (["scheduler_options={prot: 1}"], "prot"),
        (["shared_temp_directory=/dev/null/keys"], "shared_temp_directory"),
    ],
)
def test_a_bad_job_option_is_named_and_leaves_nothing(queue, options, message):
    with pytest.raises(InputError, match=message), jobs(*options):
        pass
    assert not queue.ids("sh")
    assert not list(Path().iterdir())
