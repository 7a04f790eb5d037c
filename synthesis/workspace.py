"""Where finished controllers wait, each in a file of its own, until they can be merged into the database."""

import io
import itertools
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from intervalq.controllers.base import Controller, merit
from intervalq.controllers.database import Database, existing
from intervalq.controllers.database.entries import Entry, problem_of
from intervalq.controllers.database.writer import Writer, new_database
from intervalq.models.errors import InputError
from intervalq.models.files.writes import one_writer, replacing
from intervalq.synthesis.ownership import Claim, Owner, problem_digest
from intervalq.synthesis.versions import versions

if TYPE_CHECKING:
    from intervalq.models.design.bank import Bank


@dataclass(frozen=True)
class Choice:
    """The controller to store: the old database's `old_name`, or else the part `key`. `training` is its record."""

    key: str
    digest: str | None
    old_name: str | None
    training: dict[str, Any]


def as_part(key: str, controller: Controller, training: Mapping[str, Any], source: str) -> bytes:
    """A finished controller, as the bytes of a database that holds it under the name `key`."""
    image = io.BytesIO()
    with new_database(image) as writer:
        writer.add_controller(key, controller, {**training, "versions": versions()}, source)
    return image.getvalue()


def _keys(entry: Entry) -> list[str]:
    """The jobs that an entry answers for: its own, and those whose results were no better."""
    return [key for key in (*entry.training.get("supersedes", ()), entry.training.get("key")) if key]


class Workspace:
    """The finished work for the database at `path`: what it holds already, and the parts in `folder`.

    A job is known by its key, which stands for the problem, the settings and the learner's source.
    """

    def __init__(self, path: Path, folder: Path) -> None:
        self.path, self.folder = path, folder
        self.previous = existing(path)
        self._entries = self.previous.controllers.entries if self.previous else {}
        self._by_key = {key: name for name, entry in self._entries.items() for key in _keys(entry)}

    def _part(self, key: str) -> Path:
        return self.folder / f"{key}.h5"

    def stored(self, name: str) -> Controller | None:
        """A controller of the old database, unless it is damaged."""
        return self.previous.controllers.readable(name) if self.previous else None

    @cached_property
    def _by_problem(self) -> dict[str, list[str]]:
        """The names of the old controllers of each problem, with one name for twins."""
        found: dict[str, list[str]] = {}
        for name, entry in {entry.checksum: (name, entry) for name, entry in self._entries.items()}.values():
            digest = entry.training.get("problem")
            # Another release may have had other fields in a problem, and so another digest for the same one.
            if entry.training.get("versions") != versions():
                problem = (controller := self.stored(name)) and problem_of(controller)
                digest = problem and problem_digest(problem)
            if digest:
                found.setdefault(digest, []).append(name)
        return found

    def best(self, digest: str | None, rival: Controller | None = None) -> str | None:
        """The name of the old database's best sound controller for a problem, if it is better than `rival`."""
        stored = {name: found for name in self._by_problem.get(digest or "", ()) if (found := self.stored(name))}
        for name in sorted(stored, key=lambda name: merit(stored[name]), reverse=True):
            if rival and merit(stored[name]) <= merit(rival):
                break
            if not stored[name].verify():
                return name
        return None

    def checksum(self, name: str) -> str:
        """That of a controller of the old database."""
        return self._entries[name].checksum

    def has(self, key: str) -> bool:
        """Whether the job is finished, and its controller reads back undamaged."""
        return bool(self._finished(key) or (key in self._by_key and self.stored(self._by_key[key])))

    def _finished(self, key: str) -> tuple[Controller, dict[str, Any]] | None:
        """The controller in a job's part, and its record of training."""
        with suppress(InputError), Database.open(self._part(key)) as part:
            return part.controllers.read(key), part.controllers.entries[key].training
        return None

    def keep(self, key: str, image: bytes) -> None:
        """Make a finished controller durable. `image` is from `as_part`."""
        with replacing(self._part(key)) as stream:
            stream.write(image)

    def choose(self, key: str, digest: str | None) -> Choice | None:
        """The best of a job's result and the old database's controllers of that problem, if there is any."""
        earlier = [self._entries[name] for name in self._by_problem.get(digest or "", ())]
        answered = {other for entry in earlier for other in _keys(entry)}
        if finished := self._finished(key):
            new, record = finished
            answered.add(key)
            # One that was resumed holds all that it started from, whatever the noise in their estimates may say.
            resumed = record.get("resumed_from") in [entry.checksum for entry in earlier]
            name = None if resumed else self.best(digest, new)
        elif len(earlier) == 1 and self.has(key):
            name = self._by_key[key]  # This learner's own checker has passed it.
        elif (name := self.best(digest)) is None:
            return None
        record = record if name is None else self._entries[name].training
        others = sorted(answered - {record.get("key")})
        return Choice(key, digest, name, record | {"supersedes": others} if others else record)

    def publish(
        self, claim: Claim, chosen: Mapping[str, Choice], banks: "Mapping[str, Bank]", untrained: Mapping[str, str]
    ) -> None:
        """Replace the database by one of these controllers and banks, and of the old entries that `claim` keeps."""
        old = self.previous
        if old and claim.in_doubt:
            self._keep_a_copy()
        with replacing(self.path, self.folder) as stream:
            with new_database(stream, claim.kept_untrained | dict(untrained)) as writer:
                for name in _merged(self._entries, claim.kept_controllers, chosen):
                    if name in chosen:
                        self._copy(writer, name, chosen[name], claim.controllers[name])
                    elif old:
                        writer.copy(old.controllers, name, name, self._entries[name])
                for name in _merged(old.banks if old else (), claim.kept_banks, banks):
                    if name in banks:
                        writer.add_bank(name, banks[name], claim.banks[name])
                    elif old:
                        writer.copy(old.banks, name, name, old.banks.entries[name])
            self.release_previous()
        self._clear(claim.source, chosen.values())

    def _copy(self, writer: Writer, name: str, choice: Choice, source: str) -> None:
        def copy(database: Database, old_name: str) -> None:
            entry = replace(database.controllers.entries[old_name], training=choice.training, source=source)
            writer.copy(database.controllers, old_name, name, entry)

        if self.previous and choice.old_name is not None:
            copy(self.previous, choice.old_name)
        else:
            with Database.open(self._part(choice.key)) as part:
                copy(part, choice.key)

    def _keep_a_copy(self) -> None:
        names = (self.path.with_stem(f"{self.path.stem}.before-{number}") for number in itertools.count(1))
        copy = next(name for name in names if not name.exists())
        with replacing(copy) as stream, self.path.open("rb") as original:
            shutil.copyfileobj(original, stream)
        print(f"Part of {self.path} is replaced that may be another source's. The old file is {copy}.", file=sys.stderr)

    def release_previous(self) -> None:
        """Close the old database, which Windows cannot replace while it is open."""
        if self.previous:
            self.previous.close()

    def _clear(self, source: Owner, chosen: Collection[Choice]) -> None:
        """Remove the parts that were chosen from, and the source's older ones. Another source's go on waiting."""
        keys, digests = {choice.key for choice in chosen}, {choice.digest for choice in chosen}
        for part in self.folder.glob("*.h5"):
            if part.stem in keys or not _is_waiting(part, source, digests):
                part.unlink()


def _is_waiting(part: Path, source: Owner, digests: Collection[str | None]) -> bool:
    with suppress(InputError), Database.open(part) as database:
        return any(
            entry.source != source.name or not (source.is_whole or entry.training.get("problem") in digests)
            for entry in database.controllers.entries.values()
        )
    return False


def _merged(old: Collection[str], kept: Collection[str], new: Collection[str]) -> list[str]:
    """The new names, where the first of those that they replace stood. The first bank is a database's default."""
    names, staying = list(old), set(kept)
    place = next((index for index, name in enumerate(names) if name not in staying), len(names))
    return [*names[:place], *new, *(name for name in names[place:] if name in staying)]


@contextmanager
def workspace(path: Path, wait: float = 0) -> Iterator[Workspace]:
    """The workspace of `path`, for one writer at a time. It waits that many seconds for another to end."""
    with one_writer(path, wait) as folder:
        space = Workspace(path, folder)
        try:
            yield space
        finally:
            space.release_previous()
