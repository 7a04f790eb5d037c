"""Get a Dask client from the user's options, and run many tasks on it in bounded memory."""

import logging
import os
import pickle
import queue
import secrets
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, Generic, TypedDict, TypeVar

import cloudpickle
import dask
import yaml
from distributed import Client, Future, KilledWorker, LocalCluster, WorkerPlugin, get_worker
from distributed.system import MEMORY_LIMIT
from distributed.utils import silence_logging_cmgr
from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from intervalq.models.errors import InputError
from intervalq.synthesis.versions import release

Item = TypeVar("Item")
Value = TypeVar("Value")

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


@dataclass(frozen=True)
class Outcome(Generic[Item, Value]):
    """What became of one item: its `value`, or the `error` in words. `refused` marks an InputError."""

    item: Item
    value: Value | None = None
    error: str = ""
    refused: bool = False


@dataclass(frozen=True)
class Pool:
    """A Dask client, the seconds to wait while it has no workers, and whether they run from our own files."""

    client: Client
    wait: float
    embedded: bool

    def map(
        self,
        function: Callable[..., Value],
        items: Iterable[Item],
        *,
        total: int | None = None,
        label: str = "Working",
        shared: Any = None,
        progress: bool = True,
    ) -> Iterator[Outcome[Item, Value]]:
        """Yield the outcome of `function(item)` for each item, as they finish.

        With `shared`, the call is `function(shared, item)`, and each worker is sent `shared` once. Only one task for
        each worker thread exists at a time. So memory does not grow with the number of items, and a task that kills
        its worker takes no waiting task down with it. Raises InputError if the cluster itself fails.
        """
        waiting = iter(items)
        running: dict[str, tuple[Future, Item]] = {}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        name = f"intervalq-{secrets.token_hex(6)}"
        task, ours = _task(), None if self.embedded else release()
        threads, checked, last_seen = 0, -float("inf"), time.monotonic()

        def fill() -> None:
            while len(running) < max(threads, 1) and (item := next(waiting, _END)) is not _END:
                call = cloudpickle.dumps((function, item, None if shared is None else name))
                future = self.client.submit(task, ours, call, key=f"{name}-{secrets.token_hex(8)}")
                running[future.key] = future, item
                future.add_done_callback(finished.put)

        with ExitStack() as stack:
            bar = stack.enter_context(_progress_bar(progress))
            line = bar.add_task(label, total=total)
            stack.callback(lambda: [future.release() for future, _ in running.values()])
            if shared is not None:
                self.client.register_plugin(_Shared(cloudpickle.dumps(shared)), name=name)
                stack.callback(lambda: self.client.status == "running" and self.client.unregister_worker_plugin(name))
            fill()
            while running:
                if (now := time.monotonic()) > checked + (1 if threads else 0.1):
                    threads, checked = self._threads(), now
                    last_seen = now if threads else last_seen
                    if now > last_seen + self.wait:
                        raise _no_workers(self.wait)
                    fill()
                try:
                    future = finished.get(timeout=0.1)
                except queue.Empty:
                    continue
                if future.status == "lost" or not future.done():  # Its worker died after it finished: Dask repeats it.
                    future.add_done_callback(finished.put)
                    continue
                outcome = self._outcome(*running.pop(future.key))
                if self.client.status == "running":
                    fill()
                bar.advance(line)
                yield outcome
            if self.client.status != "running":
                raise _lost_scheduler()

    def _threads(self) -> int:
        try:
            if self.client.status == "running":
                return sum(self.client.nthreads().values())
        except OSError:
            pass
        raise _lost_scheduler()

    def _outcome(self, future: Future, item: Item) -> Outcome[Item, Any]:
        try:
            status, value = future.result()
        except KilledWorker:
            return Outcome(item, error="each worker that ran it died. Give the workers more memory or wall time.")
        except Exception as error:  # The task catches its own errors, so this one is the cluster's.
            self._threads()
            raise InputError(
                f"The cluster could not run a task: {error!r}. Check that the scheduler is up, and that it and the "
                "workers have the same versions of Python and Dask as this machine. Then run the command again."
            ) from None
        finally:
            future.release()
        if status == "other version":
            raise InputError(
                f"A worker has {value}, and this machine has {release()}. "
                "Install the same intervalq on every worker, restart them, and run the command again."
            )
        if status == "done":
            return Outcome(item, pickle.loads(value))
        return Outcome(item, error=value, refused=status == "refused")


_END: Any = object()


def _no_workers(wait: float) -> InputError:
    return InputError(
        f"No worker has been connected for {wait:g} s. Check that the workers or jobs have started, read their logs, "
        "and check that they can reach the scheduler's address (for jobs, try --job interface=NAME). "
        "If the queue is slow, raise --wait. The same command carries on from here."
    )


def _lost_scheduler() -> InputError:
    return InputError("The connection to the scheduler was lost. Start it again, and run the same command.")


def _progress_bar(shown: bool) -> Progress:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, disable=not shown, redirect_stdout=False, refresh_per_second=2)


def _task() -> Callable[[str | None, bytes], tuple[str, Any]]:
    # A nested function travels by value, so a worker that lacks intervalq can say so, and the scheduler needs none.
    def task(expected: str | None, call: bytes) -> tuple[str, Any]:
        try:
            from intervalq.synthesis import cluster, versions
        except ImportError as error:
            return "other version", f"no working intervalq ({error})"
        return (
            ("other version", versions.release()) if expected and expected != versions.release() else cluster.run(call)
        )

    return task


def run(call: bytes) -> tuple[str, Any]:
    """On a worker: make one of `Pool.map`'s calls, and return how it ended with its pickled value or its error."""
    try:
        function, item, shared = pickle.loads(call)
        value = function(item) if shared is None else function(get_worker().plugins[shared].value, item)
        return "done", cloudpickle.dumps(value)
    except InputError as error:
        return "refused", str(error)
    except Exception as error:
        return "crashed", f"{type(error).__name__}: {error}"


class _Shared(WorkerPlugin):
    """Carries a value to every worker, including those that join later."""

    def __init__(self, pickled: bytes) -> None:
        self.value: Any = pickled

    def setup(self, worker: object) -> None:
        self.value = pickle.loads(self.value)


_warm: set[Callable[[], object]] = set()


def warm_once(warm_up: Callable[[], object]) -> None:
    """On a worker: call `warm_up` once. One worker on each host compiles, and the others wait to read its cache."""
    if warm_up in _warm:
        return
    lock = FileLock(Path(get_worker().local_directory).parent / f"{warm_up.__module__}.lock")
    try:
        with lock.acquire(blocking=False):
            warm_up()
    except Timeout:
        lock.acquire()
        lock.release()
        warm_up()
    _warm.add(warm_up)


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
        yield Pool(client, wait, embedded=all(place is None for place in places.values()))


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
