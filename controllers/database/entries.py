"""Read a database file's index, and its entries one at a time."""

import importlib
import json
import math
import os
import weakref
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Generic, TypeVar

import numpy as np

from intervalq.controllers.database import hdf5
from intervalq.controllers.database.trees import Tree, checksum, from_tree
from intervalq.models.errors import InputError

FORMAT = "intervalq"
VERSION = 2
MAX_INDEX_BYTES = 200 * 10**6


@dataclass(frozen=True)
class StoredKind:
    """The module of a class that a file may hold.

    `problem` names the field that holds the whole of its problem, if any does. `estimates` are the keys of its summary
    that repeat what training recorded, which nothing can re-check.
    """

    module: str
    problem: str = ""
    estimates: tuple[str, ...] = ()


_LINEAR = "coverage", "mean_width", "max_width", "set_share", "stop", "seed", "experiments", "seconds", "horizon"
ADVISORY = "warnings"  # Advice drawn from those estimates. Its wording may change, so `verify` does not compare it.
_SLOPED = "mean_width", "max_width", "slopes", "slopes_derived", "rests_on"

# The only classes that a file can ask for. All else follows from these classes' annotations.
KINDS = {
    "controllers": {
        "LinearController": StoredKind("intervalq.controllers.linear.controller", "problem", (*_LINEAR, ADVISORY)),
        "CellController": StoredKind("intervalq.controllers.cells.controller", "model", ("assumptions", "dt")),
        "BlockController": StoredKind("intervalq.controllers.sloped.blocks", estimates=_SLOPED),
        "PyramidController": StoredKind("intervalq.controllers.sloped.pyramids", estimates=_SLOPED),
        "TableController": StoredKind("intervalq.controllers.sloped.table", estimates=_SLOPED),
    },
    "banks": {"Bank": StoredKind("intervalq.models.design.bank")},
}

T = TypeVar("T")


def problem_of(controller: Any) -> Any:
    """The problem that a controller holds, or None for one that was learned from a black box."""
    return getattr(controller, KINDS["controllers"][type(controller).__name__].problem, None)


@dataclass(frozen=True)
class Entry:
    """What the index says of a controller or a bank, without loading it.

    `summary` is a controller's own summary, or a bank's scenarios and operating point. `training` is how a batch made
    the controller. `source` is what put it there, or "" if that was not recorded.
    """

    kind: str
    checksum: str
    summary: dict[str, Any]
    training: dict[str, Any] = field(default_factory=dict)
    source: str = ""

    def __post_init__(self) -> None:
        texts, tables = (self.kind, self.checksum, self.source), (self.summary, self.training)
        if not (all(isinstance(text, str) for text in texts) and all(isinstance(table, dict) for table in tables)):
            raise ValueError("its index is malformed")


class DatabaseFile:
    """An open file of our format."""

    def __init__(self, stream: BinaryIO, path: Path) -> None:
        self.stream, self.path = stream, path
        self.size = stream.seek(0, os.SEEK_END)
        opened: list[Any] = [stream]
        self.close = weakref.finalize(self, lambda: [item.close() for item in reversed(opened)])
        foreign = InputError(f"{path}: this is not an intervalq database. Check the path.")
        stream.seek(0)
        if stream.read(len(hdf5.SIGNATURE)) != hdf5.SIGNATURE:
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
                f"{path}: this database has format {version}, and this intervalq reads formats 1 to {VERSION}. "
                "Open it with a newer intervalq."
            )

    def index(self) -> dict[str, Any]:
        """The index, as plain values."""
        text = self.tree("index", limit=MAX_INDEX_BYTES)
        if checksum(text) != from_tree(self.attributes.get("index_checksum"), str, "index_checksum"):
            raise ValueError("its index does not match its checksum")
        return json.loads(np.asarray(text).tobytes())

    def tree(self, *names: str, limit: float = math.inf) -> Tree:
        """The arrays at a path of `names`, if they take at most `limit` bytes."""
        return hdf5.TreeReader(int(min(self.size, limit))).read(hdf5.member(self.root.id, *names))

    @contextmanager
    def reading(self, what: str) -> Iterator[None]:
        """Turn what a damaged file can raise into a message."""
        try:
            yield
        except InputError:
            raise
        except (ValueError, OSError, KeyError, TypeError, AttributeError, RuntimeError) as error:
            raise InputError(
                f"{self.path}: cannot read {what}: {str(error).rstrip('.')}. "
                "Restore the database from a copy, or synthesize it again."
            ) from None


class Section(Mapping[str, T], Generic[T]):
    """The controllers or the banks, by name. Each is read when first asked for, and twins are one object."""

    def __init__(self, file: DatabaseFile, name: str, index: dict[str, Any]) -> None:
        self.file, self.name = file, name
        self.entries = {key: Entry(**entry) for key, entry in index[name].items()}
        self._by_name: dict[str, T] = {}
        self._by_identity: dict[Hashable, T] = {}

    def __getitem__(self, name: str) -> T:
        if name not in self._by_name:
            identity = self.identity(name)
            if identity not in self._by_identity:
                self._by_identity[identity] = self.read(name)
            self._by_name[name] = self._by_identity[identity]
        return self._by_name[name]

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def identity(self, name: str) -> Hashable:
        """What is equal only for twins, which are links to one group. The index's word alone is not taken for it."""
        entry = self.entries[name]
        with self.file.reading(f'"{name}"'):
            return hdf5.address(self.file.root.id, self.name, hdf5.link_name(name)), entry.kind, entry.checksum

    def read(self, name: str) -> T:
        """A fresh copy that is not kept, for going through a large database in little memory."""
        entry = self.entries[name]
        with self.file.reading(f'"{name}"'):
            tree = self.file.tree(self.name, hdf5.link_name(name))
            if checksum(tree) != entry.checksum:
                raise ValueError("it does not match its checksum")
            if entry.kind not in KINDS[self.name]:
                raise ValueError(f'its kind, "{entry.kind}", is not one that this version of intervalq has')
            return from_tree(tree, getattr(importlib.import_module(KINDS[self.name][entry.kind].module), entry.kind))

    def readable(self, name: str) -> T | None:
        """Like `read`, but None for a damaged entry."""
        try:
            return self.read(name)
        except InputError:
            return None
