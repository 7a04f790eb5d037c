"""Keep one task for each worker thread on a cluster, and repeat those that the cluster fails."""

import itertools
import queue
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from distributed import Future, KilledWorker

from intervalq.synthesis.cluster.workers import WorkerWatch


@dataclass(frozen=True)
class Attempt:
    """A task for `item`. After the `last` one, the death of its workers is blamed on the item."""

    future: Future
    item: Any
    last: bool


class Dispatcher:
    """Makes a task of each of `items` with `submit`, as threads come free."""

    def __init__(self, submit: Callable[[Any], Future], items: Iterable[Any], watch: WorkerWatch) -> None:
        self._submit, self._waiting, self._watch = submit, iter(items), watch
        self._running: dict[Hashable, Attempt] = {}
        self._ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._suspects: list[Any] = []

    def is_busy(self) -> bool:
        return bool(self._running or self._suspects)

    def fill(self) -> None:
        """Give each free thread a task. With no worker, one task waits for the first."""
        while self._suspects and self._watch.is_calm() and self._room():
            self._start(self._suspects.pop(), last=True)
        for item in itertools.islice(self._waiting, self._room()):
            self._start(item, last=False)

    def next_ended(self) -> Attempt | None:
        """An attempt that is over for good, if one ends in the next moment."""
        if self._watch.is_due():
            for key in self._watch.look() & self._running.keys():
                stranded = self._running.pop(key)
                stranded.future.release()
                self._start(stranded.item, stranded.last)
            self.fill()
        try:
            future = self._ended.get(timeout=0.1)
        except queue.Empty:
            return None
        if future.key not in self._running:
            return None
        if future.status == "lost" or not future.done():  # Its worker died after it finished: Dask repeats it.
            future.add_done_callback(self._ended.put)
            return None
        attempt = self._running.pop(future.key)
        # When a job ends, Dask hands a task from each dying worker to the next, and soon blames it for their deaths.
        if not attempt.last and future.status == "error" and isinstance(future.exception(), KilledWorker):
            future.release()
            self._suspects.append(attempt.item)
            self._watch.note_loss()
            return None
        return attempt

    def release(self) -> None:
        for attempt in self._running.values():
            attempt.future.release()

    def _room(self) -> int:
        return max(0, max(self._watch.threads, 1) - len(self._running))

    def _start(self, item: Any, last: bool) -> None:
        future = self._submit(item)
        self._running[future.key] = Attempt(future, item, last)
        future.add_done_callback(self._ended.put)
