"""Keep a number of batch jobs in a SLURM or PBS queue, and replace those that end.

Dask's own `adapt` does not: it never notices the end of a job that has several workers, or whose workers never
connected, and it only logs a refusal by the queue.
"""

import asyncio
import itertools
import logging
import math
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import dask
from dask.utils import parse_timedelta

from intervalq.models.errors import InputError, RunError
from intervalq.synthesis.cluster.job_options import job_cluster

TICK_SECONDS = 0.2
SQUEUE_SECONDS = 30  # How long to wait for its answer.
MIN_FAILED_STARTS = 3  # Fewer than this may be the fault of one node.
ENDED = "BOOT_FAIL,CANCELLED,COMPLETED,DEADLINE,FAILED,NODE_FAIL,OUT_OF_MEMORY,PREEMPTED,TIMEOUT"

log = logging.getLogger(__name__)


@contextmanager
def batch_jobs(queue_name: str, options: Sequence[str], jobs: int, tasks: int) -> Iterator["JobKeeper"]:
    """Keep `jobs` jobs for the length of the block, or as few as give a worker to each of `tasks`."""
    with job_cluster(queue_name, options) as cluster:
        keeper = JobKeeper(cluster, min(jobs, math.ceil(tasks / cluster.new_spec["options"]["processes"])))
        try:
            cluster.sync(keeper.start)
            yield keeper
        finally:
            cluster.sync(keeper.stop)


class JobKeeper:
    """Submits, watches and cancels the jobs of a dask-jobqueue cluster, on that cluster's event loop."""

    def __init__(self, cluster: Any, wanted: int) -> None:
        self.cluster, self._wanted = cluster, wanted
        # Time for a nanny to restart its worker. It also spaces our questions to the queue, and our second attempts.
        self._patience = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
        self._names = (f"job{number}" for number in itertools.count())
        self._jobs: dict[str, Any] = {}
        self._last_seen: dict[str, float] = {}  # Of the jobs whose workers have ever connected.
        self._failed_starts = 0
        self._refusal = ""
        self._stopping = False
        self._submitting = asyncio.Lock()
        self._watching: asyncio.Task[None] | None = None

    async def start(self) -> None:
        await self._submit()
        if not self._jobs:
            raise InputError(f"{self._refusal}\nCorrect the job options, or Dask's jobqueue configuration.")
        self._watching = asyncio.create_task(self._watch())

    def check(self) -> None:
        """Raise the error that has ended the supply of jobs, if any has."""
        if self._watching and self._watching.done():
            self._watching.result()

    async def stop(self) -> None:
        self._stopping = True
        async with self._submitting:  # Only a submission that has finished can be cancelled.
            if self._watching:
                self._watching.cancel()
                await asyncio.gather(self._watching, return_exceptions=True)
            await self._cancel(list(self._jobs))

    async def _watch(self) -> None:
        asked = time.monotonic()
        while True:
            await asyncio.sleep(TICK_SECONDS)
            now = time.monotonic()
            # The workers of job7 are named job7-0, job7-1 and so on, or job7 if there is one.
            connected = {str(worker.name).partition("-")[0] for worker in self.cluster.scheduler.workers.values()}
            self._last_seen |= dict.fromkeys(connected & self._jobs.keys(), now)
            if connected:
                self._failed_starts = 0
            lost = [name for name, seen in self._last_seen.items() if now > seen + self._patience]
            await self._cancel(lost)
            if due := now > asked + self._patience:
                await self._drop_failed_starts()
                asked = time.monotonic()
            if lost or due:
                await self._submit()
                if not self._jobs:
                    raise RunError(f"Every job has ended, and none can replace them. {self._refusal}")

    async def _submit(self) -> None:
        """Fill the queue until it refuses. A limit on the number of jobs is no reason to give up those that it took."""
        spec, scheduler = self.cluster.new_spec, self.cluster.scheduler
        async with self._submitting:
            while len(self._jobs) < self._wanted and not self._stopping:
                name = next(self._names)
                job = spec["cls"](scheduler.contact_address or scheduler.address, name=name, **spec["options"])
                try:
                    await job.start()
                except (RuntimeError, ValueError, OSError) as error:
                    # dask-jobqueue puts the command's own words last.
                    words = str(error).rpartition("stderr:\n")[2].strip() or str(error).strip()
                    first, self._refusal = not self._refusal, f"{job.submit_command} did not take the job:\n{words}"
                    if first and self._jobs:
                        log.warning(f"Going on with {len(self._jobs)} of {self._wanted} jobs. {self._refusal}")
                    return
                self._jobs[name] = job

    async def _drop_failed_starts(self) -> None:
        """Forget the jobs that ended before a worker connected, and give up if that keeps happening."""
        unseen = {job.job_id: name for name, job in self._jobs.items() if name not in self._last_seen}
        if not unseen or self.cluster.job_cls.config_name != "slurm":
            return
        ended = await asyncio.to_thread(_ended_slurm_jobs, list(unseen))
        await self._cancel([unseen[job_id] for job_id in ended])
        self._failed_starts += len(ended)
        if ended and not self._last_seen and self._failed_starts >= max(MIN_FAILED_STARTS, self._wanted):
            job_id, state = ended.popitem()
            raise RunError(
                f"{self._failed_starts} jobs in a row ended before a worker connected, such as job {job_id} ({state}). "
                "Read its log, in the job option log_directory or the current folder. A job must be able to run this "
                "Python, reach the scheduler (try the job option interface), and read the TLS keys (try "
                "shared_temp_directory)."
            )

    async def _cancel(self, names: list[str]) -> None:
        for name in names:
            with suppress(OSError):  # A job that cannot be cancelled ends when it finds no scheduler.
                await self._jobs[name].close()
            del self._jobs[name]
            self._last_seen.pop(name, None)


def _ended_slurm_jobs(ids: list[str]) -> dict[str, str]:
    """The state of each of these jobs that SLURM says has ended. No answer is no evidence, so it gives none."""
    command = ["squeue", "--noheader", "--format=%i %T", f"--states={ENDED}", f"--jobs={','.join(ids)}"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=SQUEUE_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    states = dict(line.partition(" ")[::2] for line in answer.splitlines())
    return {job_id: states[job_id] for job_id in ids if states.get(job_id) in ENDED.split(",")}
