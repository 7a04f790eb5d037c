"""What a worker needs, and a watch on whether a client's workers can work."""

import logging
import math
import time
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from dask.utils import format_bytes
from distributed import Client

from intervalq.models.errors import InputError, RunError

LOOPBACK = "127.0.0.1"
ANY_LOOPBACK_PORT = f"{LOOPBACK}:0"
LEAST_MEMORY = 500 * 10**6  # In bytes. A worker that trains the 747's controllers reaches 460 MB.
# Dask's own setting makes glibc return each freed array to the system, and training then waits on page faults.
MALLOC = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}
# We turn this off in the workers that we start. They hold no data to spill, so one that paused would never resume.
PAUSE = "distributed.worker.memory.pause"
CALM_SECONDS = 2.0  # Workers that end together, as at a wall time, are taken to have gone after this.

log = logging.getLogger(__name__)


def check_memory(memory: int, workers: int, owner: str, advice: str) -> None:
    """Refuse to share `memory` bytes among so many workers that none could finish a task."""
    if memory < workers * LEAST_MEMORY:
        raise InputError(
            f"The memory of {owner} gives each of {workers} workers {memory // workers // 10**6} MB, "
            f"and a worker needs at least {LEAST_MEMORY // 10**6} MB. {advice}"
        )


def lost_scheduler() -> RunError:
    return RunError("The connection to the scheduler was lost. Start it again, and repeat the run.")


class WorkerWatch:
    """Counts the `threads` that can work, and gives up when there has been none for `wait` seconds."""

    def __init__(self, client: Client, wait: float) -> None:
        self.threads = 0
        self._client, self._wait = client, wait
        self._looked, self._last_able = -math.inf, time.monotonic()
        self._addresses: set[str] = set()
        self._last_loss = -math.inf
        self._warned = False

    def is_due(self) -> bool:
        return time.monotonic() > self._looked + (1 if self.threads else 0.1)

    def note_loss(self) -> None:
        self._last_loss = time.monotonic()

    def is_calm(self) -> bool:
        """Whether no worker has been lost lately."""
        return self._looked > self._last_loss + CALM_SECONDS

    def look(self) -> set[Hashable]:
        """Count again, and return the keys of the tasks that wait on a paused worker, where Dask would leave them."""
        if self._client.status == "running":
            with suppress(OSError):
                return self._look()
        raise lost_scheduler()

    def _look(self) -> set[Hashable]:
        threads, paused = self._client.nthreads(), {}
        if threads != self._client.sync(self._client.scheduler.ncores_running):  # Spares the long answer below.
            workers = self._client.sync(self._client.scheduler.identity)["workers"]
            paused = {address: worker for address, worker in workers.items() if _is_stalled(worker)}
        self.threads = sum(count for address, count in threads.items() if address not in paused)
        self._looked = time.monotonic()
        if self._addresses - threads.keys():
            self.note_loss()
        self._addresses = set(threads)
        if self.threads:
            self._last_able = self._looked
        elif self._looked > self._last_able + self._wait:
            raise self._give_up(paused)
        if not paused:
            return set()
        if not self._warned:
            log.warning(_why_paused(paused))
            self._warned = True
        return {key for keys in self._client.processing(list(paused)).values() for key in keys}

    def _give_up(self, paused: dict[str, Any]) -> RunError:
        if paused:
            return RunError(f"No worker has been able to work for {self._wait:g} s. {_why_paused(paused)}")
        return RunError(
            f"No worker has been connected for {self._wait:g} s. Check that the workers or jobs have started, read "
            "their logs, and check that they can reach the scheduler's address (for jobs, try the job option "
            "interface=NAME). If the queue is slow, raise `wait`."
        )


def _is_stalled(worker: dict[str, Any]) -> bool:
    """A paused worker finishes the tasks that it has begun, and begins no other."""
    return worker["status"] == "paused" and not worker["metrics"].get("task_counts", {}).get("executing")


def _why_paused(paused: dict[str, Any]) -> str:
    address, worker = next(iter(paused.items()))
    return (
        f"Dask has paused {len(paused)} of the workers for lack of memory: {address} holds "
        f"{format_bytes(worker['metrics']['memory'])}, and its limit is {format_bytes(worker['memory_limit'] or 0)}. "
        "Restart them with more memory."
    )
