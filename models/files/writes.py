"""Write a file so that a reader sees the old one or the new one, and never a part."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from intervalq.models.errors import InputError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write `path` into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: cannot write it: {error.strerror or error}. "
            "Check that its folder exists, may be written to and has room, and run the command again."
        ) from None


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """A stream whose contents become the file `path`, flushed to the disk, only if the block ends without an error.

    The contents wait in the folder `scratch`, which must be on the same file system. It is `path`'s own by default.
    """
    target = path.resolve()  # Write through a symbolic link, as an ordinary write would.
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: this is not a regular file. Give the name of a file to write.")
    aside = (scratch or target.parent) / f".intervalq-{secrets.token_hex(6)}.tmp"
    with writing(path):
        try:
            with aside.open("x+b") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if target.exists():
                aside.chmod(target.stat().st_mode)
            aside.replace(target)
        finally:
            aside.unlink(missing_ok=True)
        if os.name == "posix":  # The new name survives a power cut only once its folder is flushed too.
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


@contextmanager
def one_writer(path: Path) -> Iterator[Path]:
    """Keep other writers from `path`, and give a folder beside it for work in progress, which goes if left empty.

    The system drops the lock however its holder ends.
    """
    from filelock import FileLock, Timeout  # Slow to load, and readers do not need it.

    target = path.resolve()
    folder = target.parent / f"{target.name}.parts"
    lock = FileLock(folder / "lock")
    with writing(path):
        folder.mkdir(exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"{path}: another run is writing this file. Wait for it to end, or write to another file."
            ) from None
    try:
        for torn in folder.glob(".intervalq-*.tmp"):
            torn.unlink()
        yield folder
    finally:
        if all(file.name == "lock" for file in folder.glob("*")):
            shutil.rmtree(folder, ignore_errors=True)
        lock.release()
