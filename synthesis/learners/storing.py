"""Add one learned controller to a database."""

import math
from pathlib import Path
from typing import Any

from intervalq.controllers.base import Controller
from intervalq.controllers.database.entries import problem_of
from intervalq.controllers.database.trees import checksum, to_tree
from intervalq.synthesis.ownership import LEARN, Owner, claim, problem_digest
from intervalq.synthesis.workspace import as_part, workspace

_BRIEF_WAIT = 5.0  # Seconds: long enough for another run to check the same database, or to add to it.


def check_destination(path: Path, name: str, problem: Any) -> None:
    """Raise InputError, before any time is spent on learning, if `store` would.

    `problem` is None unless the controller will hold it.
    """
    with workspace(path, _BRIEF_WAIT) as space:
        claim(space.previous, Owner(LEARN, path), {name: problem}, {})


def store(path: Path, name: str, controller: Controller) -> bool:
    """Add a controller to a database, which is made if it is missing. Only a learned one of that name is replaced.

    Returns False if the database has a better controller of the same problem, which then takes the name instead.
    """
    source, problem, key = Owner(LEARN, path), problem_of(controller), checksum(to_tree(controller))[:32]
    digest = problem and problem_digest(problem)
    with workspace(path, math.inf) as space:  # To give up now would lose the controller.
        claimed = claim(space.previous, source, {name: problem}, {})
        space.keep(key, as_part(key, controller, {"problem": digest, "key": key}, source.name))
        choice = space.choose(key, digest)
        assert choice is not None
        space.publish(claimed, {name: choice}, {}, {})
    return choice.old_name is None
