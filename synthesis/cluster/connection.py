"""Get a Dask client from the user's options: local processes, a running scheduler, or batch jobs."""

import logging
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, TypedDict

import dask
import yaml
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT
from distributed.utils import silence_logging_cmgr

from intervalq.models.errors import InputError
from intervalq.synthesis.cluster.pool import Pool

MAX_WORKERS = 10_000
LOOPBACK = "127.0.0.1"
# Dask's own setting makes glibc return each freed array to the system, and training then waits on page faults.
MALLOC = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}


class ClusterOptions(TypedDict, total=False):
    """Where to run: the arguments of `connect`, for functions that pass them on."""

    workers: int | None
    scheduler: str | None
    scheduler_file: str | os.PathLike[str] | None
    jobqueue: str | None
    job: Sequence[str] | None
    client: Client | None
    wait: float | None


def is_embedded(options: ClusterOptions) -> bool:
    """Whether these options ask for processes on this machine."""
    return all(value is None for name, value in options.items() if name not in ("workers", "wait", "job"))


@contextmanager
def connect(
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    scheduler_file: str | os.PathLike[str] | None = None,
    jobqueue: str | None = None,
    job: Sequence[str] | None = None,
    client: Client | None = None,
    wait: float | None = None,
    tasks: int = MAX_WORKERS,
) -> Iterator[Pool]:
    """A pool of workers for the length of the block. With no options, it has a process for each core of this machine.

    Parameters
    ----------
    workers
        The number of local processes, or of jobs with `jobqueue`.
    scheduler, scheduler_file
        The address of a running Dask scheduler, or the file that it wrote.
    jobqueue, job
        "slurm" or "pbs", and arguments for dask-jobqueue's cluster, each as "KEY=VALUE".
    client
        The caller's own client, which is left open.
    wait
        Seconds to wait for a scheduler, or while there is no worker: 60, or 3,600 with `jobqueue`.
    tasks
        How many tasks there will be. No more workers than that are started.
    """
    places = {"--scheduler": scheduler, "--scheduler-file": scheduler_file, "--jobqueue": jobqueue, "client": client}
    given = [name for name, value in places.items() if value is not None]
    given += ["--workers"] if workers is not None and jobqueue is None else []
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} each say where to run. Give one of them.")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"--workers is {workers}. Give a number from 1 to {MAX_WORKERS:,}.")
    if job and jobqueue is None:
        raise InputError("--job sets an option of a batch job. Add --jobqueue slurm or --jobqueue pbs.")
    if wait is None:
        wait = 3600 if jobqueue else 60
    elif not 0 < wait < float("inf"):
        raise InputError(f"--wait is {wait}. Give a positive number of seconds.")
    embedded = is_embedded(
        {"scheduler": scheduler, "scheduler_file": scheduler_file, "jobqueue": jobqueue, "client": client}
    )
    with ExitStack() as stack:
        if scheduler is not None or scheduler_file is not None:
            stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # Our message replaces Dask's tracebacks.
            client = stack.enter_context(_remote_client(scheduler, scheduler_file, wait))
        elif client is None:
            if jobqueue is None:
                cluster = _start_local(stack, min(workers or dask.system.CPU_COUNT, max(tasks, 1)))
            else:
                cluster = stack.enter_context(job_cluster(jobqueue, job or ()))
                jobs = min(workers or 1, max(tasks, 1))
                cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)  # Unlike scale(), this replaces jobs that end.
            client = stack.enter_context(Client(cluster, set_as_default=False))
        yield Pool(client, wait, embedded)


def _remote_client(address: str | None, file: str | os.PathLike[str] | None, wait: float) -> Client:
    deadline = time.monotonic() + wait
    while file is not None and not Path(file).is_file():  # Dask itself would wait for ever.
        if time.monotonic() > deadline:
            raise InputError(f"{file}: no scheduler wrote this file in {wait:g} s. Check the path, or raise --wait.")
        time.sleep(0.1)
    try:
        return Client(address, scheduler_file=file and os.fspath(file), timeout=wait, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{address or file}: cannot reach a Dask scheduler there: {error}. Check that it is running, that the "
            "address has the form tcp://HOST:PORT, and for tls:// that Dask's TLS settings are made."
        ) from None


def _start_local(stack: ExitStack, workers: int) -> LocalCluster:
    """Single-threaded worker processes that listen on loopback only. Dask's nanny makes their BLAS single-threaded."""
    # A spawned process runs the user's script again unless the main module calls itself "__main__", as a package's
    # __main__.py does. Workers need nothing from the script, so this spares it an `if __name__ == "__main__"` guard.
    main = sys.modules["__main__"]
    stack.callback(setattr, main, "__spec__", main.__spec__)
    main.__spec__ = ModuleSpec("__main__", None)
    environment = {f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in MALLOC.items()}
    stack.enter_context(dask.config.set({"distributed.worker.profile.enabled": False} | environment))
    with _deaf_to_ctrl_c():
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            worker_dashboard_address=f"{LOOPBACK}:0",
            memory_limit=MEMORY_LIMIT // workers,
            silence_logs=logging.CRITICAL,
        )
        return stack.enter_context(cluster)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends. What starts in the block never gets it, and is stopped by the client."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # Starting it would unblock the signal.
            before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def job_cluster(queue_name: str, options: Sequence[str]) -> Any:
    """A dask-jobqueue cluster with no jobs yet. `options` override Dask's configuration, and that our defaults."""
    classes = {"slurm": "SLURMCluster", "pbs": "PBSCluster"}
    if (kind := queue_name.lower()) not in classes:
        raise InputError(f'--jobqueue is "{queue_name}". Use slurm or pbs.')
    try:
        import dask_jobqueue
    except ImportError:
        raise InputError("--jobqueue needs dask-jobqueue. Install it with `pip install dask-jobqueue`.") from None
    settings: dict[str, Any] = {"cores": 1, "memory": "2GB", "job_script_prologue": []}
    settings = {key: dask.config.get(f"jobqueue.{kind}.{key}", None) or value for key, value in settings.items()}
    for option in options:
        key, equals, text = (part.strip() for part in option.partition("="))
        if not equals:
            raise InputError(f'--job "{option}" has no value. Write it as KEY=VALUE, such as walltime=01:00:00.')
        key = key.replace("-", "_")
        # YAML would read the wall time 1:00:00 as a number in base 60.
        settings[key] = text if key == "walltime" else _job_value(option, text)
    settings.setdefault("processes", settings["cores"])  # The kernels hold the GIL, so threads would only take turns.
    try:
        settings["job_script_prologue"] = [f"export {k}={v}" for k, v in MALLOC.items()] + settings[
            "job_script_prologue"
        ]
        settings["scheduler_options"] = {"dashboard_address": f"{LOOPBACK}:0"} | settings.get("scheduler_options", {})
        return getattr(dask_jobqueue, classes[kind])(silence_logs="critical", **settings)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"--job: dask-jobqueue refuses the options: {error}. See its {classes[kind]}.") from None


def _job_value(option: str, text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise InputError(f'--job "{option}": the value is not a word, a number, a [list] or a {{table: 1}}.') from None
