"""Run many tasks on a Dask client in bounded memory, and say what became of each."""

import pickle
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import cloudpickle
from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker
from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from intervalq.models.errors import InputError, RunError
from intervalq.synthesis.cluster.dispatch import Dispatcher
from intervalq.synthesis.cluster.workers import WorkerWatch, lost_scheduler
from intervalq.synthesis.versions import release

Item = TypeVar("Item")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Outcome(Generic[Item, Value]):
    """What became of one item: its `value`, or the `error` in words. `refused` marks an InputError."""

    item: Item
    value: Value | None = None
    error: str = ""
    refused: bool = False


@dataclass(frozen=True)
class Pool:
    """A Dask client, the seconds to wait while it has no workers, and whether they run from our own files.

    `check` raises an error if whatever supplies the workers has given up.
    """

    client: Client
    wait: float
    embedded: bool
    check: Callable[[], None] = lambda: None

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
        its worker takes no waiting task down with it. Raises RunError if the cluster itself fails.
        """
        name = f"intervalq-{secrets.token_hex(6)}"
        task, ours = _task(), None if self.embedded else release()

        def submit(item: Item) -> Future:
            call = cloudpickle.dumps((function, item, None if shared is None else name))
            return self.client.submit(task, ours, call, key=f"{name}-{secrets.token_hex(8)}")

        with ExitStack() as stack:
            bar = stack.enter_context(_progress_bar(progress))
            line = bar.add_task(label, total=total)
            if shared is not None:
                self.client.register_plugin(_Shared(cloudpickle.dumps(shared)), name=name)
                stack.callback(lambda: self.client.status == "running" and self.client.unregister_worker_plugin(name))
            dispatcher = Dispatcher(submit, items, WorkerWatch(self.client, self.wait))
            stack.callback(dispatcher.release)
            dispatcher.fill()
            while dispatcher.is_busy():
                self.check()
                if ended := dispatcher.next_ended():
                    outcome = self._outcome(ended.future, ended.item)
                    if self.client.status == "running":
                        dispatcher.fill()
                    bar.advance(line)
                    yield outcome
            if self.client.status != "running":
                raise lost_scheduler()

    def in_order(self, function: Callable[[Item], Value], items: Sequence[Item], chunk: int = 4) -> list[Value]:
        """Like the built-in `map`, for calls too short to be a task each. The first error is raised."""
        chunks = [(start, items[start : start + chunk]) for start in range(0, len(items), chunk)]
        done = {}
        for outcome in self.map(_call_each, chunks, shared=function, progress=False):
            if outcome.value is None:
                raise InputError(outcome.error) if outcome.refused else RunError(outcome.error)
            done[outcome.item[0]] = outcome.value
        return [value for start, _ in chunks for value in done[start]]

    def _outcome(self, future: Future, item: Item) -> Outcome[Item, Any]:
        try:
            status, value = future.result()
        except KilledWorker:
            return Outcome(item, error="each worker that ran it died. Give the workers more memory or wall time.")
        except Exception as error:  # The task catches its own errors, so this one is the cluster's.
            WorkerWatch(self.client, self.wait).look()  # A lost scheduler has a message of its own.
            raise RunError(
                f"The cluster could not run a task: {error!r}. Check that the scheduler is up, and that it and the "
                "workers have the same versions of Python and Dask as this machine. Then run it again."
            ) from None
        finally:
            future.release()
        if status == "other version":
            raise InputError(
                f"A worker has {value}, and this machine has {release()}. "
                "Install the same intervalq on every worker, restart them, and run it again."
            )
        if status == "done":
            return Outcome(item, pickle.loads(value))
        return Outcome(item, error=value, refused=status == "refused")


def _call_each(function: Callable[[Any], Any], chunk: tuple[int, Sequence[Any]]) -> list[Any]:
    return [function(item) for item in chunk[1]]


def _progress_bar(shown: bool) -> Progress:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, disable=not shown, redirect_stdout=False, refresh_per_second=2)


def _task() -> Callable[[str | None, bytes], tuple[str, Any]]:
    # A nested function travels by value, so a worker that lacks intervalq can say so, and the scheduler needs none.
    def task(expected: str | None, call: bytes) -> tuple[str, Any]:
        try:
            from intervalq.synthesis import versions
            from intervalq.synthesis.cluster import pool
        except ImportError as error:
            return "other version", f"no working intervalq ({error})"
        return ("other version", versions.release()) if expected and expected != versions.release() else pool.run(call)

    return task


def run(call: bytes) -> tuple[str, Any]:
    """On a worker: make one of `Pool.map`'s calls, and return how it ended with its pickled value or its error."""
    try:
        function, item, shared = pickle.loads(call)
        plugin = get_worker().plugins[shared] if shared else None
        value = function(plugin.value, item) if isinstance(plugin, _Shared) else function(item)
        return "done", cloudpickle.dumps(value)
    except InputError as error:
        return "refused", str(error)
    except RunError as error:
        return "crashed", str(error)
    except Exception as error:
        return "crashed", f"{type(error).__name__}: {error}"


class _Shared(WorkerPlugin):
    """Carries a value to every worker, including those that join later."""

    def __init__(self, pickled: bytes) -> None:
        self.value: Any = pickled

    def setup(self, worker: object) -> None:
        self.value = pickle.loads(self.value)


_warm: set[Callable[..., object]] = set()


def warm_once(warm_up: Callable[..., object], *arguments: object) -> None:
    """On a worker: call `warm_up` once. One worker on each host compiles, and the others wait to read its cache."""
    if warm_up in _warm:
        return
    lock = FileLock(Path(get_worker().local_directory).parent / f"{warm_up.__module__}.lock")
    try:
        with lock.acquire(blocking=False):
            warm_up(*arguments)
    except Timeout:
        lock.acquire()
        lock.release()
        warm_up(*arguments)
    _warm.add(warm_up)
