"""Write a new database, one entry at a time."""

import json
import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, BinaryIO

import h5py
import numpy as np

from intervalq.controllers.base import Controller
from intervalq.controllers.database import hdf5
from intervalq.controllers.database.entries import FORMAT, KINDS, VERSION, Entry, Section
from intervalq.controllers.database.trees import checksum, from_tree, to_tree
from intervalq.models.airframe import ALTITUDE, SPEED
from intervalq.models.atmosphere import true_per_equivalent
from intervalq.models.files.plain import plain

if TYPE_CHECKING:
    from intervalq.models.design.bank import Bank


def controller_summary(controller: Controller) -> dict[str, Any]:
    """What the index says of a controller."""
    return plain(controller.summary() | {"standing": controller.standing})


def bank_summary(bank: "Bank") -> dict[str, Any]:
    """What the index says of a bank."""
    scenarios = [{"name": s.name, "controllers": s.controllers, "reason": s.reason} for s in bank.scenarios]
    return plain({"scenarios": scenarios, "point": operating_point(bank)})


def operating_point(bank: "Bank") -> dict[str, Any]:
    """Where and how a bank's healthy aircraft flies. The flaps and the gear are None if its data does not say."""
    try:
        speed, altitude = bank.trim.state[[SPEED, ALTITUDE]].tolist()
        equivalent, airframe = speed / true_per_equivalent(altitude), bank.airframe
    except (ArithmeticError, AssertionError, IndexError, TypeError):
        return {}  # A bank with no proper trim can be stored and reported on, and `verify` names its fault.
    configured = bool(airframe.flaps or airframe.flap_angle or airframe.gear_down)
    return {
        "altitude_m": altitude,
        "equivalent_airspeed_mps": equivalent,
        "flaps_deg": math.degrees(airframe.flap_angle) if configured else None,
        "gear_down": bool(airframe.gear_down) if configured else None,
        "mass_kg": float(airframe.mass),
    }


class Writer:
    """Adds entries to a new database one at a time, so that its size does not matter. `new_database` makes one."""

    def __init__(self, file: h5py.File) -> None:
        self._groups = {section: file.create_group(section) for section in KINDS}
        self._first_twin: dict[Hashable, str] = {}
        self.index: dict[str, dict[str, Any]] = {"controllers": {}, "banks": {}, "untrained": {}}

    def add_controller(
        self, name: str, controller: Controller, training: Mapping[str, Any] | None = None, source: str = ""
    ) -> None:
        """Store a controller."""
        self._add("controllers", name, controller, controller_summary(controller), training or {}, source)

    def add_bank(self, name: str, bank: "Bank", source: str = "") -> None:
        """Store a bank."""
        self._add("banks", name, bank, bank_summary(bank), {}, source)

    def copy(self, section: Section[Any], old_name: str, name: str, entry: Entry) -> None:
        """Store the arrays of another database's entry as they are, and put `entry` in the index for them."""
        section.identity(old_name)  # This refuses a link that leaves the file, which HDF5's copy would follow.
        if self._enter(section.name, name, entry):
            original = section.file.root[section.name]
            original.copy(hdf5.link_name(old_name), self._groups[section.name], hdf5.link_name(name))

    def _add(self, section: str, name: str, value: Any, summary: Any, training: Mapping[str, Any], source: str) -> None:
        tree, kind = to_tree(value), type(value).__name__
        if kind not in KINDS[section] or not isinstance(tree, dict):
            raise TypeError(f"a database holds no {kind} among its {section}")
        from_tree(tree, type(value))  # What could not be read back must fail now, while the work is still in memory.
        if self._enter(section, name, Entry(kind, checksum(tree), summary, dict(training), source)):
            hdf5.write_tree(self._groups[section].create_group(hdf5.link_name(name)), tree)

    def _enter(self, section: str, name: str, entry: Entry) -> bool:
        """Put `entry` in the index, and say whether its arrays are still to be written. A twin becomes a hard link."""
        self.index[section][name] = plain(asdict(entry))
        first = self._first_twin.setdefault((section, entry.checksum), name)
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
