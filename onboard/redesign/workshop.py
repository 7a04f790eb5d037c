"""Where a design is worked out: in a process beside the flight, or for a simulation in its own.

That process runs `serve`, which reads orders from its input and writes the results to its output.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from intervalq.controllers.linear.controller import LinearController
from intervalq.models.design.bank import Bank
from intervalq.models.errors import InputError, RunError
from intervalq.models.failures import Failure

Found = tuple[Bank, dict[str, LinearController]] | str
"""A bank that ends with the new scenario, and its controllers, or else why there are none."""
Result = TypeVar("Result")
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def _design(bank: Bank, failure: Failure) -> Found:
    """An estimate can describe any aircraft, and the flight must go on."""
    from intervalq.synthesis.scenario import with_failure  # The flight's own process has no need of the learner.

    try:
        return with_failure(bank, failure)
    except (InputError, RunError, ArithmeticError, ValueError) as error:
        return str(error)


class Ordered(Generic[Result]):
    """A design that is on its way, and what `finish` makes of it, or of the reason why there is none.

    Without a `workshop`, the work is done by the first call of `result`.
    """

    def __init__(
        self, bank: Bank, failure: Failure, finish: Callable[[Found], Result], workshop: "Workshop | None"
    ) -> None:
        self.order, self.finish, self.future, self._here = (bank, failure), finish, Future[Result](), workshop is None
        if workshop:
            workshop.orders.put(self)

    def result(self) -> Result | None:
        """None while it is not ready."""
        if self._here:
            return self.finish(_design(*self.order))
        return self.future.result() if self.future.done() else None


class Workshop:
    """A process that designs, and a thread that talks to it. A process, because Python runs one thread at a time."""

    def __init__(self) -> None:
        self.orders: SimpleQueue[Ordered[Any]] = SimpleQueue()
        environment = os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        atexit.register(self.close, os.getpid())
        threading.Thread(target=self._relay, daemon=True).start()

    def close(self, owner: int) -> None:
        if owner == os.getpid():
            self._process.kill()
            self._process.wait()

    def _relay(self) -> None:
        assert self._process.stdin and self._process.stdout
        while ordered := self.orders.get():
            try:
                pickle.dump(ordered.order, self._process.stdin)
                self._process.stdin.flush()
                found = pickle.load(self._process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                found = "the process that designs has stopped"
            ordered.future.set_result(ordered.finish(found))


@cache
def workshop_of(process: int) -> Workshop:
    """The one that all the autopilots of this process share. A fork has no thread to reach its parent's."""
    return Workshop()


def serve() -> None:
    from intervalq.synthesis.linear import warm_up

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # It ends with its input.
    results, sys.stdout = sys.stdout.buffer, sys.stderr
    warm_up()
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(_design(*pickle.load(sys.stdin.buffer)), results)
            results.flush()
