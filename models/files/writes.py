"""Write a file so that a reader sees the old one or the new one, never a part, and no stranger's file is lost."""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from intervalq.models.errors import InputError, RunError

_DISK_FAULTS = errno.ENOSPC, errno.EDQUOT, errno.EIO
_NO_FOLDER_FLUSH = errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.EACCES


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write `path` into a message."""
    try:
        yield
    except OSError as error:
        cause = f"{path}: cannot write it: {error.strerror or error}."
        if error.errno in _DISK_FAULTS:
            raise RunError(f"{cause} Check that the disk works and has room, and run the command again.") from None
        raise InputError(f"{cause} Check the name, and that its folder exists and may be written to.") from None


def check_output(path: Path, kind: str, is_ours: Callable[[Path], bool], *, makes_folder: bool = False) -> None:
    """Refuse `path` if it cannot be written, or if writing it would destroy anything but an earlier output.

    A command calls this before its work starts, and the function that writes the file calls it again. `is_ours` says
    whether a file is an earlier output of this `kind`. With `makes_folder`, the writer will make any missing folder.
    """
    with writing(path):
        target = Path(os.path.realpath(path))
        folder = next(above for above in target.parents if above.exists()) if makes_folder else target.parent
        tempfile.TemporaryFile(dir=folder).close()
        if not target.exists():
            return
        _require_regular(path)
        if target.stat().st_size and not is_ours(target):
            raise InputError(
                f"{path}: this is not an intervalq {kind}, so it is not overwritten. Move it, or give another name."
            )


def _require_regular(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: this is not a regular file. Give the name of a file to write.")


def first_bytes(path: Path, count: int) -> bytes:
    """The start of a file, by which to know an earlier output."""
    with path.open("rb") as stream:
        return stream.read(count)


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """A stream whose contents become the file `path`, flushed to the disk, only if the block ends without an error.

    The contents wait in the folder `scratch`, which must be on the same file system. It is `path`'s own by default.
    """
    target = Path(os.path.realpath(path))  # Write through a symbolic link, as an ordinary write would.
    aside = (scratch or target.parent) / f".intervalq-{secrets.token_hex(6)}.tmp"
    with writing(path):
        if target.exists():
            _require_regular(path)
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
        _flush_folder(target.parent)


def _flush_folder(folder: Path) -> None:
    """A new name survives a power cut only once its folder is flushed. Windows and some network mounts cannot."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _NO_FOLDER_FLUSH:
            raise


@contextmanager
def one_writer(path: Path, wait: float = 0) -> Iterator[Path]:
    """Keep other writers from `path`, and give a folder beside it for work in progress, which goes if left empty.

    It waits that many seconds for another writer to end. The system drops the lock however its holder ends.
    """
    from filelock import FileLock, Timeout  # Slow to load, and readers do not need it.

    target = Path(os.path.realpath(path))
    folder = target.parent / f"{target.name}.parts"
    lock = FileLock(folder / "lock")
    with writing(path):
        folder.mkdir(exist_ok=True)
        try:
            lock.acquire(timeout=wait)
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
