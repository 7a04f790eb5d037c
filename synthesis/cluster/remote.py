"""Connect to a Dask scheduler that is already running."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from distributed import Client
from distributed.utils import silence_logging_cmgr

from intervalq.models.errors import InputError
from intervalq.synthesis.cluster import tls

MAX_FILE_BYTES = 2**20  # A scheduler writes a few hundred.
WRITING_SECONDS = 1.0  # How long a scheduler's file may be seen half written.


@contextmanager
def remote_client(address: str | None, file: str | os.PathLike[str] | None, wait: float) -> Iterator[Client]:
    """A client of the scheduler at `address`, or of the one that wrote `file`."""
    if file is not None:
        address = _await_address(Path(file), wait)
    if not address:
        raise InputError("`scheduler` is empty. Give an address such as tcp://HOST:PORT.")
    secure = address.partition("://")[0] in tls.PROTOCOLS or tls.is_required()
    with silence_logging_cmgr(logging.CRITICAL):  # Our message replaces Dask's tracebacks.
        try:
            client = Client(address, timeout=wait, set_as_default=False)
        except Exception as error:  # Dask raises whatever the address, the keys or the other end's bytes provoke.
            tls.configured(*["client"] * secure)
            raise InputError(
                f"{file or address}: cannot reach a Dask scheduler there: {str(error) or type(error).__name__}. "
                "Check that it is running, and that the address is tcp://HOST:PORT. If it uses TLS, the address is "
                "tls://HOST:PORT, and its keys and the client's must come from the same ca-file."
            ) from None
        with client:
            yield client


def _await_address(file: Path, wait: float) -> str:
    """The address in a scheduler's file. An absent or empty file may yet be written, and Dask would wait for ever."""
    advice = "Give the file that `dask scheduler` writes"
    deadline = time.monotonic() + wait
    while True:
        if text := _read(file, advice):
            with suppress(ValueError, TypeError, KeyError, RecursionError):
                if isinstance(address := json.loads(text)["address"], str) and address:
                    return address
            deadline = min(deadline, time.monotonic() + WRITING_SECONDS)
        if time.monotonic() > deadline:
            if text:
                raise InputError(f"{file}: this file holds no scheduler's address. {advice}.")
            state = "is empty" if file.exists() else "does not exist"
            raise InputError(
                f"{file}: no scheduler wrote this file in {wait:g} s, and it {state}. {advice}, or raise `wait`."
            )
        time.sleep(0.1)


def _read(file: Path, advice: str) -> bytes:
    try:
        if file.exists() and not file.is_file():
            raise InputError(f"{file}: this is not a file. {advice}.")
        with file.open("rb") as stream:
            return stream.read(MAX_FILE_BYTES)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise InputError(f"{file}: cannot be read: {error.strerror}. {advice}.") from None
