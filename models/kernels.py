"""Compile inner loops with numba, and cache them for as long as the source that they came from is unchanged."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile

from intervalq.models.sources import fingerprint


class _SourceCache(FunctionCache):
    """numba's own cache watches only a kernel's file, though callees and constants from others are compiled in."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba writes its index before the code. Under one name, a reader between the two would run the older code.
        stamp = fingerprint(function.__module__)
        self._stem = f"{self._impl.filename_base}.{stamp[:16]}"
        self._cache_file = IndexDataCacheFile(self.cache_path, self._stem, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):  # In a shared install, another user's files may be closed to us.
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        from filelock import FileLock  # Slow to load, and a start from the cache does not need it.

        # Without a lock, two workers can give one file's name to different signatures. A full disk only costs time.
        with suppress(OSError), FileLock(Path(self.cache_path) / "kernels.lock", timeout=10):
            super().save_overload(signature, compiled)
            for file in Path(self.cache_path).glob(f"{self._impl.filename_base}.*"):
                if not file.name.startswith(self._stem):
                    file.unlink()


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Decorate a kernel, as `@kernel` or with numba's `options`. Division by zero gives infinity, as in NumPy.

    Where no folder can be written, the kernel is compiled anew by each process.
    """
    if function is None:
        return partial(kernel, **options)
    compiled = njit(error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # This is how numba says that it has no folder.
        compiled._cache = _SourceCache(function)
    return compiled


# For a kernel that allocates nothing. Without reference counting, passing arrays between kernels is free.
in_place = partial(kernel, _nrt=False)
