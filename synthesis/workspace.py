"""Where finished controllers wait, each in a file of its own, until the whole database can be written."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from intervalq.controllers.database import Database, Writer, existing
from intervalq.models.errors import InputError
from intervalq.models.files.writes import one_writer, replacing


class Workspace:
    """The finished work for the database at `path`: what it holds already, and the parts in `folder`.

    A controller is known by its key, which stands for the problem and the settings that it was trained with.
    """

    def __init__(self, path: Path, folder: Path) -> None:
        self.folder = folder
        self.previous = existing(path)
        entries = self.previous.controllers.entries if self.previous else {}
        self._by_key = {entry.training.get("key"): name for name, entry in entries.items()}
        self.by_problem = {entry.training.get("problem"): name for name, entry in entries.items()}

    def _part(self, key: str) -> Path:
        return self.folder / f"{key}.h5"

    @contextmanager
    def _source(self, key: str) -> Iterator[tuple[Database, str]]:
        if self.previous and key in self._by_key and not self._part(key).exists():
            yield self.previous, self._by_key[key]
        else:
            with Database.open(self._part(key)) as part:
                yield part, key

    def has(self, key: str) -> bool:
        """Whether the controller is finished, and reads back undamaged."""
        try:
            with self._source(key) as (database, name):
                database.controllers.read(name)
        except InputError:
            return False
        return True

    def keep(self, key: str, image: bytes) -> None:
        """Make a finished controller durable. `image` is a database that holds it under the name `key`."""
        with replacing(self._part(key)) as stream:
            stream.write(image)

    def copy(self, key: str, writer: Writer, name: str) -> None:
        """Put a finished controller into a new database."""
        with self._source(key) as source:
            writer.copy_controller(name, *source)

    def release_previous(self) -> None:
        """Close the old database, which Windows cannot replace while it is open."""
        if self.previous:
            self.previous.close()

    def clear(self) -> None:
        """Remove the parts, once the database holds them."""
        for part in self.folder.glob("*.h5"):
            part.unlink()


@contextmanager
def workspace(path: Path) -> Iterator[Workspace]:
    """The workspace of `path`, for one writer at a time."""
    with one_writer(path) as folder:
        space = Workspace(path, folder)
        try:
            yield space
        finally:
            space.release_previous()
