"""Names for the array types, and arrays of named records."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Phasors = NDArray[np.complex128]
# A kernel reads a record's fields as attributes, and Python reads them by name.
Record = Any
Records = Any


def fields(*numbers: str, **others: Any) -> np.dtype:
    """The type of a record of these `numbers`, and of `others` that are each given a type or an array's shape."""
    typed = [(name, float, kind) if isinstance(kind, tuple) else (name, kind) for name, kind in others.items()]
    return np.dtype([*((name, float) for name in numbers), *typed], align=True)


def joined(**arrays: Any) -> tuple[Floats, dict[str, Any]]:
    """One array that holds a copy of all of these, whose numbers have 8 bytes, and a view of each in it, by name."""
    flat = [array.ravel().view(float) for array in arrays.values()]
    memory = np.concatenate(flat)
    parts = np.split(memory, np.cumsum([len(part) for part in flat])[:-1])
    return memory, {
        name: part.view(a.dtype).reshape(a.shape) for (name, a), part in zip(arrays.items(), parts, strict=True)
    }
