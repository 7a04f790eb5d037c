"""Which entries of a database a run may replace or remove: only those that the same source put there."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from intervalq.controllers.database import Database
from intervalq.controllers.database.entries import Entry, problem_of
from intervalq.controllers.database.trees import checksum, to_tree
from intervalq.models.errors import InputError
from intervalq.models.files.builtin import builtin

if TYPE_CHECKING:
    from intervalq.models.design.bank import Bank

PYTHON, LEARN = "Python", "learn"
_FILE = "file "


@dataclass(frozen=True)
class Owner:
    """A source of entries in the database at `path`.

    A file is named by its path from the database's folder, so that the two can be moved or copied together.
    """

    name: str
    path: Path

    @classmethod
    def of(cls, origin: str | None, path: Path) -> Self:
        """The source that is this file or built-in name, or with None a Python program."""
        if origin is None:
            return cls(PYTHON, path)
        if not os.path.isfile(origin):
            return cls(f"built-in {origin}", path)
        file = Path(origin).resolve()
        if file in (shipped.resolve() for shipped in builtin("fleets").values()):
            return cls(f"built-in {file.stem}", path)
        folder = path.resolve().parent
        return cls(_FILE + Path(os.path.relpath(file, folder) if file.drive == folder.drive else file).as_posix(), path)

    @property
    def is_whole(self) -> bool:
        """Whether a run gives all that the source has. One call from a program says nothing of its other calls."""
        return self.name not in (PYTHON, LEARN)

    def may_have_made(self, entry: Entry) -> bool:
        """Whether the entry's source was not recorded, or is a file that has since been moved or renamed."""
        file = self.path.resolve().parent / entry.source.removeprefix(_FILE)
        return not entry.source or (entry.source.startswith(_FILE) and not os.path.isfile(file))

    def has_gaps(self, database: Database) -> bool:
        """Whether some scenario of this source has no controller."""
        return any(
            row["reason"] or database.untrained.keys() & row["controllers"].values()
            for row in database.scenarios
            if database.banks.entries[row["bank"]].source == self.name
        )


@dataclass
class Claim:
    """What a run from `source` does to a database.

    `controllers` and `banks` give the source to record for each name that it writes. `kept_*` are the old entries that
    it leaves as they are, and all others go. It is `in_doubt` if one that goes is not known to be the run's own.
    """

    source: Owner
    controllers: dict[str, str]
    banks: dict[str, str]
    kept_controllers: list[str] = field(default_factory=list)
    kept_banks: list[str] = field(default_factory=list)
    kept_untrained: dict[str, str] = field(default_factory=dict)
    in_doubt: bool = False


def problem_digest(problem: Any) -> str:
    """What is equal for two problems that differ only in name."""
    tree = to_tree(problem)
    assert isinstance(tree, dict)
    return checksum(tree | {"name": to_tree("")})


def claim(old: Database | None, source: Owner, problems: Mapping[str, Any], banks: "Mapping[str, Bank]") -> Claim:
    """Decide what writing these problems' controllers and these banks does to `old`, or raise InputError.

    A problem is None where its controller will not hold it.
    """
    found = Claim(source, dict.fromkeys(problems, source.name), dict.fromkeys(banks, source.name))
    if old:
        _claim_banks(found, old, source, banks)
        _claim_controllers(found, old, source, problems)
        if not old.intact:
            _drop_damaged(found, old)
    return found


def _claim_banks(found: Claim, old: Database, source: Owner, banks: "Mapping[str, Bank]") -> None:
    aircraft = {bank.airframe.name for bank in banks.values()}
    for name, entry in old.banks.entries.items():
        if entry.source == source.name and source.is_whole:
            continue
        stored = old.banks.readable(name) if banks else None
        # The autopilot and campaigns move between a database's banks, so these must be of one aircraft.
        if stored and stored.airframe.name not in aircraft:
            raise InputError(
                f'{old.path}: it holds the aircraft "{stored.airframe.name}", and a database is for one aircraft. '
                "It is left as it is. Write to another file."
            )
        if name not in banks:
            found.kept_banks.append(name)
        elif entry.source != source.name:
            same = stored is not None and checksum(to_tree(stored)) == checksum(to_tree(banks[name]))
            covered = {row["name"] for row in entry.summary["scenarios"]} <= set(banks[name].names)
            if source.may_have_made(entry) and covered:
                found.in_doubt |= not same
            elif same:
                found.banks[name] = entry.source
            else:
                raise _clash(old, "flight condition", name, entry.source)


def _claim_controllers(found: Claim, old: Database, source: Owner, problems: Mapping[str, Any]) -> None:
    bank_of = {name: row["bank"] for row in old.scenarios for name in row["controllers"].values()}
    needed = {name for name, bank in bank_of.items() if bank in found.kept_banks}
    for name in needed & problems.keys() - old.controllers.keys():
        raise _clash(old, "controller", name, old.banks.entries[bank_of[name]].source)
    for name, entry in old.controllers.entries.items():
        is_own = entry.source == source.name
        if name not in problems:
            if name in needed or not (is_own and (source.is_whole or name in bank_of)):
                found.kept_controllers.append(name)
        elif name in needed or not is_own:
            stored, new = old.controllers.readable(name), problems[name]
            held = stored and problem_of(stored)
            may_adopt = source.may_have_made(entry) and name not in needed
            if held is not None and new is not None and problem_digest(held) == problem_digest(new):
                found.controllers[name] = source.name if may_adopt and source.is_whole else entry.source
            elif may_adopt and (name in bank_of or _alike(held, new)):
                found.in_doubt = True
            else:
                raise _clash(old, "controller", name, entry.source)
    found.kept_untrained = {
        name: reason
        for name, reason in old.untrained.items()
        if name not in problems and (name in needed or name not in bank_of)
    }


def _alike(held: Any, new: Any) -> bool:
    """Whether `new` could be an edit of `held`. Where either is not known, nothing says otherwise."""
    if held is None or new is None:
        return True
    return (held.states.names, held.actions.names) == (new.states.names, new.actions.names)


def _drop_damaged(found: Claim, old: Database) -> None:
    """A damaged entry of another source cannot be copied, and this run cannot make it again."""
    controllers = {name for name in found.kept_controllers if old.controllers.readable(name) is None}
    banks = {name for name in found.kept_banks if old.banks.readable(name) is None}
    found.kept_controllers = [name for name in found.kept_controllers if name not in controllers]
    found.kept_banks = [name for name in found.kept_banks if name not in banks]
    found.kept_untrained |= dict.fromkeys(sorted(controllers), "it was damaged. Train it again.")
    found.in_doubt |= bool(controllers or banks)


def _clash(old: Database, what: str, name: str, owner: str) -> InputError:
    return InputError(
        f'{old.path}: it has another {what} named "{name}", from {owner or "a source that it does not record"}. '
        "It is left as it is. Rename yours, or write to another file."
    )
