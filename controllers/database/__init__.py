"""The database: one HDF5 file of controllers and model banks. `docs/database.md` gives the schema."""

import importlib
import io
import json
import math
import os
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, Self, TypeVar

import h5py
import numpy as np

from intervalq.controllers.base import Controller
from intervalq.controllers.database import hdf5
from intervalq.controllers.database.trees import Tree, checksum, from_tree, to_tree
from intervalq.models.errors import InputError, suggest
from intervalq.models.files.plain import plain
from intervalq.models.files.writes import one_writer, replacing

if TYPE_CHECKING:
    from intervalq.models.design.bank import Bank

FORMAT = "intervalq"
VERSION = 2
MAX_FILE_BYTES = 100 * 10**9
MAX_INDEX_BYTES = 200 * 10**6

# The only classes that a file can ask for, and their modules. All else follows from these classes' annotations.
KINDS = {
    "controllers": {
        "LinearController": "intervalq.controllers.linear.controller",
        "CellController": "intervalq.controllers.cells.controller",
        "BlockController": "intervalq.controllers.sloped.blocks",
        "PyramidController": "intervalq.controllers.sloped.pyramids",
        "TableController": "intervalq.controllers.sloped.table",
    },
    "banks": {"Bank": "intervalq.models.design.bank"},
}

T = TypeVar("T")


@dataclass(frozen=True)
class Entry:
    """What the index says of a controller or a bank, without loading it.

    `summary` is a controller's own summary, or a bank's scenarios. `training` is how a batch made the controller.
    """

    kind: str
    checksum: str
    summary: dict[str, Any]
    training: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Verdict:
    """What fails in the named controller's certificate, or in the named bank, which has no `standing`."""

    name: str
    standing: str | None
    faults: list[str]


class Shelf(Mapping[str, T], Generic[T]):
    """Controllers or banks by name. Each is read and checked when first asked for; equal ones are one object."""

    def __init__(self, file: "_File", section: str, index: dict[str, Any]) -> None:
        self.file, self.section = file, section
        self.entries = {name: Entry(**entry) for name, entry in index[section].items()}
        self._loaded: dict[str, T] = {}

    def __getitem__(self, name: str) -> T:
        key = self.entries[name].checksum
        if key not in self._loaded:
            self._loaded[key] = self.read(name)
        return self._loaded[key]

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def read(self, name: str) -> T:
        """A fresh copy that the shelf does not keep, for going through a large database in little memory."""
        entry = self.entries[name]
        with self.file.reading(f'"{name}"'):
            tree = self.file.tree(self.section, hdf5.link_name(name))
            if checksum(tree) != entry.checksum:
                raise ValueError("it does not match its checksum")
            if entry.kind not in KINDS[self.section]:
                raise ValueError(f'its kind, "{entry.kind}", is not one that this version of intervalq has')
            return from_tree(tree, getattr(importlib.import_module(KINDS[self.section][entry.kind]), entry.kind))


class Database:
    """The controllers and model banks of one file.

    Attributes
    ----------
    controllers, banks
        Mappings by name, which load an item when it is first used. There is a bank for each flight condition.
    untrained
        Why each problem that has no controller has none, by name.
    """

    def __init__(self, stream: BinaryIO, path: Path, salvage: bool = False) -> None:
        self.path = path
        self._file = file = _File(stream, path)
        self.intact = hdf5.is_sealed(stream)
        with file.reading("the file"):
            if not self.intact and not salvage:
                raise ValueError("it does not match its checksum, so it is damaged or another program changed it")
            text = file.tree("index", limit=MAX_INDEX_BYTES)
            if checksum(text) != from_tree(file.attributes.get("index_checksum"), str, "index_checksum"):
                raise ValueError("its index does not match its checksum")
            index = json.loads(np.asarray(text).tobytes())
            self.controllers: Shelf[Controller] = Shelf(file, "controllers", index)
            self.banks: Shelf[Bank] = Shelf(file, "banks", index)
            self.untrained: dict[str, str] = dict(index["untrained"])

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, salvage: bool = False) -> Self:
        """Open a database, or raise InputError. Later changes to `path` by intervalq do not affect the result.

        With `salvage`, a damaged file opens if its index is whole, and only its damaged entries are refused.
        """
        path = Path(path)
        try:
            if path.stat().st_size > MAX_FILE_BYTES or not path.is_file():
                raise InputError(f"{path}: this is not a file of up to {MAX_FILE_BYTES // 10**9} GB. Check the path.")
            return cls(path.open("rb"), path, salvage)
        except OSError as error:
            raise InputError(
                f"{path}: cannot read it: {error.strerror}. Check the path, or make it with `intervalq synthesize`."
            ) from None

    @property
    def scenarios(self) -> list[dict[str, Any]]:
        """Each scenario's `bank`, `name`, `controllers` by axis, and the `reason` why it has no trim, or ""."""
        return [
            {"bank": bank} | row for bank, entry in self.banks.entries.items() for row in entry.summary["scenarios"]
        ]

    @property
    def failures(self) -> list[str]:
        """The names of the scenarios, the healthy one included."""
        return list(dict.fromkeys(scenario["name"] for scenario in self.scenarios))

    @property
    def gaps(self) -> dict[str, str]:
        """Each scenario with no trim and each problem with no controller, with the reason."""
        return {
            f"{row['bank']}/{row['name']}": row["reason"] for row in self.scenarios if row["reason"]
        } | self.untrained

    def choose(self, name: str | None) -> str:
        """`name` if a controller has it, or with no name the only controller's. Otherwise InputError offers names."""
        names = list(self.controllers)
        if name in self.controllers or (name is None and len(names) == 1):
            return names[0] if name is None else name
        cause = f"it has {len(names)} controllers, so --controller is needed" if name is None else f'it has no "{name}"'
        raise InputError(f"{self.path}: {cause}. {self.untrained.get(name or '') or suggest(name or '', names)}")

    def describe(self, name: str) -> dict[str, Any]:
        """A controller's summary, with its name, its kind and how it was trained."""
        entry = self.controllers.entries[name]
        return {"name": name} | entry.summary | {"name": name, "kind": entry.kind, "training": entry.training}

    def summary(self) -> dict[str, Any]:
        """What `intervalq inspect` shows. It comes from the index, and loads no controller."""
        controllers = [self.describe(name) for name in self.controllers]
        return {"controllers": controllers, "failures": self.failures, "scenarios": self.scenarios, "gaps": self.gaps}

    def verify(self) -> list[Verdict]:
        """Re-check each controller's certificate from the stored arrays, then how each bank shares its actuators."""
        checked: dict[str, tuple[str, list[str], Any]] = {}
        verdicts, problems = [], {}
        for name, entry in self.controllers.entries.items():
            if entry.checksum not in checked:
                controller = self.controllers.read(name)
                checked[entry.checksum] = controller.standing, controller.verify(), getattr(controller, "problem", None)
            standing, faults, problems[name] = checked[entry.checksum]
            if entry.summary.get("standing") != standing:
                faults = [*faults, f"the index misstates its standing, which is {standing}"]
            verdicts.append(Verdict(name, standing, faults))
        for name, bank in self.banks.items():
            needed = (controller for scenario in bank.scenarios for controller in scenario.controllers.values())
            absent = [f"{one} is missing" for one in needed if one not in problems and one not in self.untrained]
            verdicts.append(Verdict(name, None, absent + bank.verify(problems)))
        return verdicts

    def close(self) -> None:
        """Release the file. What has been loaded stays usable."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker may not see our file system, so it is sent the bytes.
        self._file.stream.seek(0)
        return type(self), (io.BytesIO(self._file.stream.read()), self.path)


class _File:
    """An open file of our format."""

    def __init__(self, stream: BinaryIO, path: Path) -> None:
        self.stream, self.path = stream, path
        self.size = stream.seek(0, os.SEEK_END)
        opened: list[Any] = [stream]
        self.close = weakref.finalize(self, lambda: [item.close() for item in reversed(opened)])
        foreign = InputError(f"{path}: this is not an intervalq database. Check the path.")
        stream.seek(0)
        if stream.read(4) != b"\x89HDF":
            raise foreign
        with self.reading("the file, which is cut short or damaged"):
            self.h5 = hdf5.open_to_read(stream)
            opened.append(self.h5)
            self.root = self.h5["/"]
            if "index_checksum" not in self.root.attrs:
                raise foreign
            self.attributes = hdf5.TreeReader(self.size).attributes(self.root.id)
            version = from_tree(self.attributes.get("format_version"), int, "format_version")
        if not 1 <= version <= VERSION:
            raise InputError(
                f"{path}: this database has format {version}, and this intervalq reads 1 to {VERSION}. "
                "Open it with a newer intervalq."
            )

    def tree(self, *names: str, limit: float = math.inf) -> Tree:
        return hdf5.TreeReader(int(min(self.size, limit))).read(hdf5.member(self.root.id, *names))

    @contextmanager
    def reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (ValueError, OSError, KeyError, TypeError, AttributeError, RuntimeError) as error:
            raise InputError(
                f"{self.path}: cannot read {what}: {str(error).rstrip('.')}. "
                "Restore the database from a copy, or make it again with `intervalq synthesize`."
            ) from None


class Writer:
    """Adds entries to a new database one at a time, so that its size does not matter. `new_database` makes one."""

    def __init__(self, file: h5py.File) -> None:
        self._groups = {section: file.create_group(section) for section in KINDS}
        self._stored: dict[str, str] = {}
        self.index: dict[str, dict[str, Any]] = {"controllers": {}, "banks": {}, "untrained": {}}

    def add_controller(self, name: str, controller: Controller, training: Mapping[str, Any] | None = None) -> None:
        """Store a controller."""
        self._add("controllers", name, controller, controller.summary() | {"standing": controller.standing}, training)

    def add_bank(self, name: str, bank: "Bank") -> None:
        """Store a bank."""
        rows = [{"name": row.name, "controllers": row.controllers, "reason": row.reason} for row in bank.scenarios]
        self._add("banks", name, bank, {"scenarios": rows}, None)

    def copy_controller(self, name: str, source: Database, source_name: str) -> None:
        """Store another database's controller as it is."""
        if self._enter("controllers", name, source.controllers.entries[source_name]):
            original = source.controllers.file.root["controllers"]
            original.copy(hdf5.link_name(source_name), self._groups["controllers"], hdf5.link_name(name))

    def _add(self, section: str, name: str, value: Any, summary: Any, training: Mapping[str, Any] | None) -> None:
        tree = to_tree(value)
        if type(value).__name__ not in KINDS[section] or not isinstance(tree, dict):
            raise TypeError(f"a database holds no {type(value).__name__} among its {section}")
        from_tree(tree, type(value))  # What could not be read back must fail now, while the work is still in memory.
        if self._enter(section, name, Entry(type(value).__name__, checksum(tree), summary, dict(training or {}))):
            hdf5.write_tree(self._groups[section].create_group(hdf5.link_name(name)), tree)

    def _enter(self, section: str, name: str, entry: Entry) -> bool:
        """Put `entry` in the index, and say whether its arrays are still to be written. A twin becomes a hard link."""
        self.index[section][name] = plain(asdict(entry))
        first = self._stored.setdefault(entry.checksum, name)
        if first != name:
            self._groups[section][hdf5.link_name(name)] = self._groups[section][hdf5.link_name(first)]
        return first == name


@contextmanager
def new_database(stream: BinaryIO, untrained: Mapping[str, str] | None = None) -> Iterator[Writer]:
    """Write a database into an empty stream that can also be read."""
    with hdf5.create(stream) as file:
        writer = Writer(file)
        yield writer
        index = np.frombuffer(json.dumps(writer.index | {"untrained": dict(untrained or {})}).encode(), np.uint8)
        header = {"format": FORMAT, "format_version": VERSION, "index_checksum": checksum(index), "index": index}
        hdf5.write_tree(file, {name: to_tree(value) for name, value in header.items()})
    hdf5.seal(stream)


def existing(path: Path) -> Database | None:
    """The database that writing to `path` would replace, if any. Raises InputError if something else is there."""
    try:
        return Database.open(path, salvage=True) if path.exists() and path.stat().st_size else None
    except InputError as error:
        raise InputError(f"{error} It is not overwritten: move it away first, or write to another file.") from None


def save(
    path: str | os.PathLike[str],
    controllers: Mapping[str, Controller],
    banks: "Mapping[str, Bank] | None" = None,
    untrained: Mapping[str, str] | None = None,
) -> Database:
    """Write controllers and banks as a database, in one step that a failure undoes, and open it."""
    path = Path(path)
    with one_writer(path) as folder:
        if old := existing(path):
            old.close()
        with replacing(path, folder) as stream, new_database(stream, untrained) as writer:
            for name, controller in controllers.items():
                training = controllers.entries[name].training if isinstance(controllers, Shelf) else None
                writer.add_controller(name, controller, training)
            for name, bank in (banks or {}).items():
                writer.add_bank(name, bank)
        return Database.open(path)
