"""Synthesis as users call it: training, and then the acceptance flight, which `synthesis` itself cannot import."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from intervalq.controllers.database import Database
from intervalq.models.fleet import Fleet
from intervalq.synthesis import batch
from intervalq.synthesis.ownership import Owner

if TYPE_CHECKING:
    from intervalq.simulation.acceptance import Acceptance


def synthesize(spec: Any, path: str | os.PathLike[str], **options: Any) -> Database:
    """Train a controller for each problem of `spec` into the database at `path`, and fly a fleet's aircraft with them.

    The arguments are those of `intervalq.synthesis.batch.synthesize`, which only trains.

    Raises
    ------
    RunError
        Also if the healthy aircraft is lost, or cannot hold its height. The database has then been written.
    """
    database = batch.synthesize(spec, path, **options)
    if flown := acceptance_of(spec, database, Path(path)):
        flown.require(path)
    return database


def acceptance_of(spec: Any, database: Database, path: Path) -> "Acceptance | None":
    """The acceptance flight of the conditions that `spec` has put in the database, if it has any."""
    if isinstance(spec, str | os.PathLike):
        source = Owner.of(os.fspath(spec), path).name
        conditions = [name for name, entry in database.banks.entries.items() if entry.source == source]
    else:
        conditions = [condition.name for condition in spec.conditions] if isinstance(spec, Fleet) else []
    if not conditions:
        return None
    from intervalq.simulation.acceptance import acceptance  # The autopilot is slow to load, and a problem has none.

    return acceptance(database, conditions)
