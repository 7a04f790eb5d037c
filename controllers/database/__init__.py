"""The database: one HDF5 file of controllers and model banks. `docs/database.md` gives the schema."""

import io
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from intervalq.controllers.base import Controller
from intervalq.controllers.database import hdf5, verification
from intervalq.controllers.database.coverage import scenario_reach, scenario_standing
from intervalq.controllers.database.entries import ADVISORY, KINDS, DatabaseFile, Entry, Section, StoredKind
from intervalq.controllers.database.verification import Verdict
from intervalq.controllers.database.writer import new_database
from intervalq.models.errors import InputError, suggest
from intervalq.models.files.writes import check_output, first_bytes, one_writer, replacing

if TYPE_CHECKING:
    from intervalq.models.design.bank import Bank

MAX_FILE_BYTES = 100 * 10**9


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
        self._file = file = DatabaseFile(stream, path)
        self.intact = hdf5.is_sealed(stream)
        with file.reading("the file"):
            if not self.intact and not salvage:
                raise ValueError("it does not match its checksum, so it is damaged or another program changed it")
            index = file.index()
            self.controllers: Section[Controller] = Section(file, "controllers", index)
            self.banks: Section[Bank] = Section(file, "banks", index)
            self.untrained: dict[str, str] = dict(index["untrained"])
            if not self._is_well_formed():
                raise ValueError("its index is malformed")

    def _is_well_formed(self) -> bool:
        shapes = {"name": str, "controllers": dict, "reason": str}
        return (
            all(isinstance(row.get(key), shape) for row in self.scenarios for key, shape in shapes.items())
            and all(isinstance(name, str) for name in self.in_banks)
            and all(isinstance(entry.summary.get("standing"), str) for entry in self.controllers.entries.values())
            and all(isinstance(point, dict) for point in self.points.values())
            and all(isinstance(texts, list) for texts in self.warnings.values())
        )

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
            raise InputError(f"{path}: cannot read it: {error.strerror}. Check the path, or synthesize it.") from None

    @property
    def scenarios(self) -> list[dict[str, Any]]:
        """Each scenario's `bank`, `name`, `controllers` by axis, and the `reason` why it has no trim, or ""."""
        return [
            {"bank": bank} | row for bank, entry in self.banks.entries.items() for row in entry.summary["scenarios"]
        ]

    @property
    def rated_scenarios(self) -> list[dict[str, Any]]:
        """The `scenarios`, each with its `standing`, its `strongest_turbulence_mps` and its sets' `extent_deg`."""
        standings, summaries = self.standings, {name: each.summary for name, each in self.controllers.entries.items()}
        return [
            row | {"standing": scenario_standing(row, standings)} | scenario_reach(row, summaries)
            for row in self.scenarios
        ]

    @property
    def points(self) -> dict[str, dict[str, Any]]:
        """Each bank's operating point, by name. It is empty for a bank that was stored before the index held it."""
        return {name: entry.summary.get("point", {}) for name, entry in self.banks.entries.items()}

    @property
    def standings(self) -> dict[str, str]:
        """Each controller's standing, as the index gives it."""
        return {name: entry.summary["standing"] for name, entry in self.controllers.entries.items()}

    @property
    def warnings(self) -> dict[str, list[str]]:
        """Why each controller that is of little use is so, with the remedy."""
        entries = self.controllers.entries
        return {name: texts for name, entry in entries.items() if (texts := entry.summary.get(ADVISORY))}

    @property
    def in_banks(self) -> set[str]:
        """The names of the controllers that some scenario needs."""
        return {name for row in self.scenarios for name in row["controllers"].values()}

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
        cause = f"it has {len(names)} controllers, so one must be named" if name is None else f'it has no "{name}"'
        raise InputError(f"{self.path}: {cause}. {self.untrained.get(name or '') or suggest(name or '', names)}")

    def describe(self, name: str) -> dict[str, Any]:
        """A controller's summary, with its name, its kind, its source and how it was trained.

        `from_training` lists the keys that are estimates or records from training. `verify` re-checks all the others.
        """
        entry = self.controllers.entries[name]
        estimates = KINDS["controllers"].get(entry.kind, StoredKind("")).estimates
        records = {"source": entry.source or None, "training": entry.training}
        unchecked = [key for key in entry.summary if key in estimates] + list(records)
        ours = {"name": name, "kind": entry.kind, **records, "from_training": unchecked}
        return {"name": name} | entry.summary | ours

    def summary(self) -> dict[str, Any]:
        """What `intervalq inspect` shows. It comes from the index, and loads no controller."""
        return {
            "controllers": [self.describe(name) for name in self.controllers],
            "failures": self.failures,
            "scenarios": self.rated_scenarios,
            "gaps": self.gaps,
            "points": self.points,
        }

    def verify(self) -> list[Verdict]:
        """Re-check each controller's certificate from the stored arrays, then each bank, and the index against both."""
        return verification.verify(self.controllers, self.banks, self.untrained)

    def part(self, banks: Collection[str]) -> Self:
        """These banks and their controllers, as a database in memory, or this one if it holds nothing else."""
        needed = dict.fromkeys(
            name for row in self.scenarios if row["bank"] in banks for name in row["controllers"].values()
        )
        if self.controllers.keys() <= needed.keys():
            return self
        stream = io.BytesIO()
        with new_database(stream, {name: why for name, why in self.untrained.items() if name in needed}) as writer:
            for section, names in (self.controllers, needed), (self.banks, banks):
                for name in (name for name in section if name in names):
                    writer.copy(section, name, name, section.entries[name])
        return type(self)(stream, self.path)

    def in_memory(self) -> Self:
        """A copy that never reads the disk."""
        return type(self)(self._bytes(), self.path)

    def _bytes(self) -> io.BytesIO:
        self._file.stream.seek(0)
        return io.BytesIO(self._file.stream.read())

    def close(self) -> None:
        """Release the file. What has been loaded stays usable."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker may not see our file system, so it is sent the bytes.
        return type(self), (self._bytes(), self.path)


def existing(path: Path) -> Database | None:
    """The database that writing to `path` would replace, if any. Raises InputError if something else is there."""
    check_output(path, "database", lambda file: first_bytes(file, len(hdf5.SIGNATURE)) == hdf5.SIGNATURE)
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
    """Write a database of just these controllers and banks, in one step that a failure undoes, and open it.

    Those that are given as another database's `controllers` or `banks` keep their source and their record of training.
    """
    path, banks = Path(path), banks or {}
    with one_writer(path) as folder:
        if old := existing(path):
            old.close()
        with replacing(path, folder) as stream, new_database(stream, untrained) as writer:
            for name, controller in controllers.items():
                earlier = _earlier_entry(controllers, name)
                writer.add_controller(name, controller, earlier.training, earlier.source)
            for name, bank in banks.items():
                writer.add_bank(name, bank, _earlier_entry(banks, name).source)
        return Database.open(path)


def extend(
    path: Path, additions: "Callable[[Database], tuple[Mapping[str, Controller], Mapping[str, Bank]]]"
) -> Database:
    """Add new controllers to the database at `path`, and replace some of its banks, in one step that a failure undoes.

    `additions` makes both from the database as it is. No source owns them, so no later synthesis drops them unasked.
    """
    with one_writer(path) as folder, Database.open(path) as old:
        controllers, banks = additions(old)
        if taken := controllers.keys() & old.controllers.keys():
            raise InputError(f'{path}: it already has a controller named "{min(taken)}". Use another name.')
        with replacing(path, folder) as stream, new_database(stream, old.untrained) as writer:
            for name, entry in old.controllers.entries.items():
                writer.copy(old.controllers, name, name, entry)
            for name, controller in controllers.items():
                writer.add_controller(name, controller)
            for name, entry in old.banks.entries.items():
                if name in banks:
                    writer.add_bank(name, banks[name])
                else:
                    writer.copy(old.banks, name, name, entry)
    return Database.open(path)


def _earlier_entry(items: Mapping[str, Any], name: str) -> Entry:
    return items.entries[name] if isinstance(items, Section) else Entry("", "", {})
