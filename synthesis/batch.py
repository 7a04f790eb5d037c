"""Train many problems on Dask workers into one database, without ever losing a finished controller."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from intervalq.controllers.base import Controller
from intervalq.controllers.database import Database
from intervalq.controllers.database.trees import checksum, to_tree
from intervalq.models.errors import InputError, RunError
from intervalq.models.sources import fingerprint
from intervalq.synthesis.cluster.connection import ClusterOptions, connect
from intervalq.synthesis.cluster.pool import Outcome, Pool, warm_once
from intervalq.synthesis.methods import check_settings, choose_method
from intervalq.synthesis.ownership import Claim, Owner, claim, problem_digest
from intervalq.synthesis.spec import Order, resolve
from intervalq.synthesis.workspace import Workspace, as_part, workspace

DESIGN_ON_WORKERS = 20  # Fewer failures than this take less time to trim than workers take to start.


@dataclass(frozen=True, eq=False)
class _Job:
    """One controller to train. `training` goes into the database's index.

    `start` names the stored controller to go on from, and `resume` is that controller, once the job's turn has come.
    """

    problem: Any
    training: dict[str, Any]
    source: str
    start: str | None = None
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
        if len(failures) < DESIGN_ON_WORKERS:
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
    """Train a controller for each problem of `spec`, and merge them into the database at `path`.

    Controllers that are already finished with the same problem, settings and learner, in `path` or by a run that was
    cut short, are not trained again. Equal problems share one controller, which is the best that there is for them.
    What an earlier run of the same file put there and `spec` no longer has is removed. All else is left as it is.

    Parameters
    ----------
    spec
        A problem file, a fleet file, a built-in name, a `Fleet`, a problem, or a list or dictionary of problems.
    seconds, experiments
        The budget for each controller, in place of a fleet's own. With `experiments` alone, a new database depends on
        nothing but `seed`.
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
        If no problem has a solution, or another source has one of the names in the database.
    RunError
        If the cluster, the disk or some training failed. Finished work is kept.
    """
    path = Path(path)
    given = {"seed": seed, "seconds": seconds, "experiments": experiments, "width": width, "coverage": coverage}
    check_settings(given)
    settings = {
        name: int(value) if name in ("seed", "experiments") else float(value)
        for name, value in given.items()
        if value is not None
    }
    with workspace(path) as space, ExitStack() as stack:
        workers = _Workers(stack, cluster)
        order = resolve(spec, workers.design)
        if order.experiments and settings.keys() == {"seed"}:
            settings["experiments"] = order.experiments
        source = Owner.of(order.origin, path)
        claimed = claim(space.previous, source, order.problems, order.banks)
        digests = {name: problem_digest(problem) for name, problem in order.problems.items()}
        jobs: dict[str, _Job] = {}
        for name, digest in digests.items():
            if digest not in jobs:
                job = _Job(order.problems[name], {"problem": digest, "settings": settings}, source.name)
                jobs[digest] = _keyed(job, space, space.best(digest) if resume else None)
        faults = _run(list(jobs.values()), space, workers, progress)
        stack.close()
        _publish(space, order, claimed, {name: jobs[digest] for name, digest in digests.items()}, faults)
        return Database.open(path)


def _keyed(job: _Job, space: Workspace, start: str | None) -> _Job:
    """The job with the controller that it starts from, and a key for all that its result depends on."""
    method = choose_method(job.problem)
    training = job.training | {"learner": fingerprint(method.module)[:16]}
    if start is not None:
        training["resumed_from"] = space.checksum(start)
    return replace(job, training=training | {"key": checksum(to_tree(training))[:32]}, start=start)


def _run(jobs: list[_Job], space: Workspace, workers: _Workers, progress: bool) -> dict[str, Outcome[_Job, bytes]]:
    """Do the jobs that are not finished, and return the outcomes of those that failed, by key."""
    left = [job for job in jobs if not space.has(job.key)]
    if progress and len(left) < len(jobs):
        print(f"{len(jobs) - len(left)} of {len(jobs)} controllers are already trained.", file=sys.stderr)
    faults = {}
    if left:
        pool, work = workers.pool(len(left)), _with_starts(left, space)
        for outcome in pool.map(_train, work, total=len(left), label="Training", progress=progress):
            if outcome.value is None:
                faults[outcome.item.key] = outcome
            else:
                space.keep(outcome.item.key, outcome.value)
    return faults


def _with_starts(jobs: list[_Job], space: Workspace) -> Iterator[_Job]:
    return (job if job.start is None else replace(job, resume=space.stored(job.start)) for job in jobs)


def _train(job: _Job) -> bytes:
    """On a worker: train one controller, and return it as the bytes of a database."""
    method, settings = choose_method(job.problem), job.training["settings"] | {"resume": job.resume}
    warm_once(method.load().warm_up)
    # A fleet gives all its problems one budget, but an experiment on a linear problem is far dearer than a cell.
    experiments = max(settings["experiments"], method.experiments or 0) if "experiments" in settings else None
    options = {name: settings[name] for name in method.options if name in settings}
    result = method.train(job.problem, experiments=experiments, seconds=settings.get("seconds"), **options)
    return as_part(job.key, result.controller, job.training, job.source)


def _publish(
    space: Workspace, order: Order, claimed: Claim, jobs: dict[str, _Job], faults: Mapping[str, Outcome[_Job, bytes]]
) -> None:
    """Write the database, unless that would swap a good one for the remains of a failed run."""
    path, failed = space.path, {name: faults[job.key] for name, job in jobs.items() if job.key in faults}
    crashed = [name for name, outcome in failed.items() if not outcome.refused]
    account = "".join(f"\n  {name}: {outcome.error}" for name, outcome in failed.items())
    if len(failed) == len(jobs):
        scenarios = (scenario for bank in order.banks.values() for scenario in bank.scenarios)
        account += "".join(f"\n  {scenario.name}: {scenario.reason}" for scenario in scenarios if scenario.reason)
        raise (RunError if crashed else InputError)(f"No controller could be made, so {path} was not written.{account}")
    again = "The same command trains only what is missing."
    if space.previous and any(name in space.previous.controllers for name in crashed):
        raise RunError(
            f"Some training failed, so {path} is unchanged, and the rest is kept beside it. {again}{account}"
        )
    choices = {job.key: space.choose(job.key, job.training["problem"]) for job in dict.fromkeys(jobs.values())}
    chosen = {name: choice for name, job in jobs.items() if (choice := choices[job.key])}
    if lost := jobs.keys() - chosen.keys() - failed.keys():
        raise RunError(f'{space.folder}: the finished "{min(lost)}" cannot be read, so {path} is unchanged. {again}')
    space.publish(claimed, chosen, order.banks, {name: failed[name].error for name in failed if name not in chosen})
    if crashed:
        raise RunError(f"Some training failed, and {path} holds the other controllers. {again}{account}")
