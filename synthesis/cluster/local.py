"""Worker processes on this machine."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker

import dask
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from intervalq.models.errors import RunError
from intervalq.synthesis.cluster import tls
from intervalq.synthesis.cluster.workers import ANY_LOOPBACK_PORT, LOOPBACK, MALLOC, PAUSE, check_memory

MEMORY_EACH = 10**9  # By default, no more processes start than can have this many bytes each.


@contextmanager
def local_client(workers: int | None, tasks: int) -> Iterator[Client]:
    """A client of single-threaded processes that listen on loopback only. Dask's nanny gives their BLAS one thread."""
    workers = min(workers or min(dask.system.CPU_COUNT, MEMORY_LIMIT // MEMORY_EACH) or 1, tasks)
    check_memory(MEMORY_LIMIT, workers, "this machine", "Use fewer workers.")
    security = tls.configured("scheduler", "worker", "client") if tls.is_required() else None
    environment = {f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in MALLOC.items()}
    with ExitStack() as stack:
        # A spawned process runs the user's script again unless the main module calls itself "__main__", as a package's
        # __main__.py does. Workers need nothing from the script, so this spares it an `if __name__ == ...` guard.
        main = sys.modules["__main__"]
        stack.callback(setattr, main, "__spec__", main.__spec__)
        main.__spec__ = ModuleSpec("__main__", None)
        stack.enter_context(dask.config.set({"distributed.worker.profile.enabled": False, PAUSE: False} | environment))
        with _deaf_to_ctrl_c():
            try:
                cluster = LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host=LOOPBACK,
                    protocol="tls" if security else "tcp",
                    security=security,
                    dashboard_address=ANY_LOOPBACK_PORT,
                    worker_dashboard_address=ANY_LOOPBACK_PORT,
                    memory_limit=MEMORY_LIMIT // workers,
                    silence_logs=logging.CRITICAL,
                )
            except (OSError, RuntimeError) as error:
                raise RunError(
                    f"The local workers could not start: {error.__cause__ or error}. Check Dask's configuration, and "
                    "this machine's limits on processes and open files."
                ) from None
            stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends. What starts in the block never gets it, and is stopped by the client."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # Starting it would unblock the signal.
            before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield
