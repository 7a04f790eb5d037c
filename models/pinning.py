"""Call a kernel without numba's look at its arguments' types, which costs more than most of the step's kernels."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any

from numba import typeof


def pinned(compiled: Any) -> Callable[..., Any]:
    """The kernel for the types of its first call. Only Python can call the result.

    It is for kernels whose callers always give the same types, with every array in C order. Another order would be
    misread, so a test flies with these types checked.
    """
    entry = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or compiled.compile(tuple(map(typeof, arguments)))
        return entry(*arguments)

    return update_wrapper(call, compiled.py_func, updated=())
