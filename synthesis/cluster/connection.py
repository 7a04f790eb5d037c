"""Get a pool of workers from the user's options: local processes, a running scheduler, or batch jobs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypedDict

from distributed import Client

from intervalq.models.errors import InputError
from intervalq.synthesis.cluster.jobs import batch_jobs
from intervalq.synthesis.cluster.local import local_client
from intervalq.synthesis.cluster.pool import Pool
from intervalq.synthesis.cluster.remote import remote_client

MAX_WORKERS = 10_000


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

    Raises
    ------
    InputError
        If the options or Dask's TLS settings cannot be used, no scheduler answers, or the queue refuses the jobs.
    """
    places = {"scheduler": scheduler, "scheduler_file": scheduler_file, "jobqueue": jobqueue, "client": client}
    given = [f"`{name}`" for name, value in places.items() if value is not None]
    given += ["`workers`"] if workers is not None and jobqueue is None else []
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} each say where to run. Give one of them.")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"`workers` is out of range. Give a number from 1 to {MAX_WORKERS:,}.")
    if job and jobqueue is None:
        raise InputError('`job` sets options of batch jobs. Set `jobqueue` to "slurm" or "pbs".')
    if wait is None:
        wait = 3600 if jobqueue else 60
    elif not 0 < wait < float("inf"):
        raise InputError(f"`wait` is {wait}. Give a positive number of seconds.")
    tasks = max(tasks, 1)
    with ExitStack() as stack:
        if client is not None:
            yield Pool(client, wait, embedded=False)
        elif jobqueue is not None:
            keeper = stack.enter_context(batch_jobs(jobqueue, job or (), workers or 1, tasks))
            client = stack.enter_context(Client(keeper.cluster, set_as_default=False))
            yield Pool(client, wait, embedded=False, check=keeper.check)
        elif scheduler is not None or scheduler_file is not None:
            yield Pool(stack.enter_context(remote_client(scheduler, scheduler_file, wait)), wait, embedded=False)
        else:
            yield Pool(stack.enter_context(local_client(workers, tasks)), wait, embedded=True)
