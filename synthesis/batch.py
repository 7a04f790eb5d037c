"""Train many problems on Dask workers into one database, without ever losing a finished controller."""

import dataclasses
import importlib
import io
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from intervalq.controllers.base import Controller
from intervalq.controllers.database import Database, new_database
from intervalq.controllers.database.trees import checksum, to_tree
from intervalq.models.errors import InputError
from intervalq.models.files.writes import replacing
from intervalq.synthesis.cluster.connection import ClusterOptions, connect, is_embedded
from intervalq.synthesis.cluster.pool import Outcome, Pool, warm_once
from intervalq.synthesis.spec import LEARNERS, Order, resolve
from intervalq.synthesis.versions import VERSION, versions
from intervalq.synthesis.workspace import Workspace, workspace

MAX_PROBLEMS = 50_000
DESIGN_ON_WORKERS = 20  # Fewer failures than this take less time to trim than workers take to start.


@dataclass(frozen=True, eq=False)
class _Job:
    """One controller to train. `training` goes into the database's index."""

    problem: Any
    training: dict[str, Any]
    resume: Controller | None = None

    @property
    def key(self) -> str:
        return self.training["key"]


class _Workers:
    """The cluster, which is started only once there is work for it."""

    def __init__(self, stack: ExitStack, options: ClusterOptions) -> None:
        self._stack, self._options = stack, options
        self._pool: Pool | None = None

    def pool(self, tasks: int) -> Pool:
        self._pool = self._pool or self._stack.enter_context(connect(tasks=tasks, **self._options))
        return self._pool

    def design(self, function: Callable[[Any], Any], failures: Sequence[Any]) -> Iterable[Any]:
        # Another host's processor may round differently, and a problem that differs in one bit is trained again.
        if len(failures) < DESIGN_ON_WORKERS or not is_embedded(self._options):
            return map(function, failures)
        return self.pool(2 * len(failures)).in_order(function, failures)


def synthesize(
    spec: Any,
    path: str | os.PathLike[str],
    *,
    seconds: float | None = None,
    experiments: int | None = None,
    seed: int = 0,
    width: float | None = None,
    coverage: float | None = None,
    resume: bool = False,
    progress: bool = True,
    **cluster: Unpack[ClusterOptions],
) -> Database:
    """Train a controller for each problem of `spec`, and write them to the database at `path`.

    Controllers that are already finished with the same problem and settings, in `path` or by a run that was cut
    short, are not trained again. Equal problems share one controller.

    Parameters
    ----------
    spec
        A problem file, a fleet file, a built-in name, a `Fleet`, a problem, or a list or dictionary of problems.
    seconds, experiments
        The budget for each controller. With `experiments` alone, the arrays depend on nothing but `seed`.
    width, coverage
        Targets at which a controller's training stops early.
    resume
        Spend the budget on improving the controllers that `path` holds, instead of starting afresh.
    progress
        Show a progress bar on standard error.
    **cluster
        Where to run, such as `workers=2` or `client=client`. See `intervalq.synthesis.cluster.connection.connect`.

    Returns
    -------
    Database
        Its `gaps` name each scenario with no trim and each problem that no controller can solve, with the reason.

    Raises
    ------
    InputError
        If no controller could be made, or the cluster, the disk or some training failed. Finished work is kept.
    """
    path = Path(path)
    settings = _settings(seconds=seconds, experiments=experiments, seed=seed, width=width, coverage=coverage)
    with workspace(path) as space, ExitStack() as stack:
        workers = _Workers(stack, cluster)
        order = resolve(spec, workers.design)
        if len(order.problems) > MAX_PROBLEMS:
            raise InputError(
                f"There are {len(order.problems):,} problems, and the limit is {MAX_PROBLEMS:,}. Split them."
            )
        jobs = {name: _job(problem, settings, space if resume else None) for name, problem in order.problems.items()}
        distinct: dict[str, _Job] = {}
        for job in jobs.values():
            distinct.setdefault(job.key, job)
        left = [job for job in distinct.values() if not space.has(job.key)]
        if progress and len(left) < len(distinct):
            print(f"{len(distinct) - len(left)} of {len(distinct)} controllers are already trained.", file=sys.stderr)
        faults: dict[str, Outcome[_Job, bytes]] = {}
        if left:
            pool, work = workers.pool(len(left)), _with_starts(left, space)
            for outcome in pool.map(_train, work, total=len(left), label="Training", progress=progress):
                if outcome.value is None:
                    faults[outcome.item.key] = outcome
                else:
                    space.keep(outcome.item.key, outcome.value)
        stack.close()
        _publish(path, space, order, jobs, {name: faults[job.key] for name, job in jobs.items() if job.key in faults})
        return Database.open(path)


def _settings(seed: int, **given: float | None) -> dict[str, Any]:
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed is {seed}. Give a whole number from 0 to {2**32 - 1}.")
    settings: dict[str, Any] = {"seed": int(seed)}
    for name, value in given.items():
        if value is not None:
            if not 0 < value < math.inf:
                raise InputError(f"--{name} is {value}. Give a positive number.")
            if name == "coverage" and value > 1:
                raise InputError(f"--coverage is {value}. Give a share of at most 1, such as 0.95.")
            settings[name] = int(value) if name == "experiments" else float(value)
    return settings


def _job(problem: Any, settings: dict[str, Any], resume_in: Workspace | None) -> _Job:
    digest = checksum(to_tree(dataclasses.replace(problem, name="")))
    training = {"problem": digest, "settings": settings}
    if resume_in and resume_in.previous and digest in resume_in.by_problem:
        training["resumed_from"] = resume_in.previous.controllers.entries[resume_in.by_problem[digest]].checksum
    return _Job(problem, training | {"key": checksum(to_tree((VERSION, training)))[:32]})


def _with_starts(jobs: list[_Job], space: Workspace) -> Iterator[_Job]:
    """The jobs, each with the controller that it resumes from, which is loaded only when its turn comes."""
    for job in jobs:
        if space.previous and "resumed_from" in job.training:
            start = space.previous.controllers.read(space.by_problem[job.training["problem"]])
            yield dataclasses.replace(job, resume=start)
        else:
            yield job


def _train(job: _Job) -> bytes:
    """On a worker: train one controller, and return it as the bytes of a database."""
    learner = importlib.import_module(LEARNERS[type(job.problem).__name__])
    warm_once(learner.warm_up)
    start = {} if job.resume is None else {"resume": job.resume}
    controller = learner.train(job.problem, **job.training["settings"], **start)
    image = io.BytesIO()
    with new_database(image) as writer:
        writer.add_controller(job.key, controller, job.training | {"versions": versions()})
    return image.getvalue()


def _publish(
    path: Path, space: Workspace, order: Order, jobs: dict[str, _Job], faults: dict[str, Outcome[_Job, bytes]]
) -> None:
    """Write the database, unless that would swap a good one for the remains of a failed run."""
    reasons = {name: outcome.error for name, outcome in faults.items()}
    crashed = [name for name, outcome in faults.items() if not outcome.refused]
    account = "".join(f"\n  {name}: {reason}" for name, reason in reasons.items())
    if len(faults) == len(jobs):
        no_trim = [
            f"\n  {row.name}: {row.reason}" for bank in order.banks.values() for row in bank.scenarios if row.reason
        ]
        raise InputError(f"No controller could be made, so {path} was not written.{account}{''.join(no_trim)}")
    again = "The same command trains only what is missing."
    if space.previous and any(name in space.previous.controllers for name in crashed):
        raise InputError(
            f"Some training failed, so {path} is unchanged, and the rest is kept beside it. {again}{account}"
        )
    with replacing(path, space.folder) as stream:
        with new_database(stream, reasons) as writer:
            for name, job in jobs.items():
                if name not in faults:
                    space.copy(job.key, writer, name)
            for name, bank in order.banks.items():
                writer.add_bank(name, bank)
        space.release_previous()
    space.clear()
    if crashed:
        raise InputError(f"Some training failed, and {path} holds the other controllers. {again}{account}")
