"""The two records that the policy's kernels work on, in Python and in an exported library alike.

`CONSTANTS` is one controller, in natural units. `FLIGHT` is all that changes from step to step, and starts as zeros.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core.cgutils import unpack_tuple
from numba.extending import intrinsic

from intervalq.controllers.linear.planner import PLAN
from intervalq.controllers.linear.simplex import SIMPLEX, SIZE, Record, SearchTable
from intervalq.models.kernels import in_place, kernel
from intervalq.models.problem import MAX_ACTIONS, MAX_LIMITS, MAX_STATES

RECOVERY_ROWS = 160
RECOVERY_HORIZON = 90

# An array whose size depends on the controller is held by its address. A vector has one column.
ARRAY = np.dtype([("address", "u8"), ("rows", "i8"), ("columns", "i8")], align=True)
CONSTANTS = np.dtype(
    [
        ("n", "i8"),
        ("m", "i8"),
        ("limits", "i8"),
        ("scoped", "?"),  # Runs that keep the limits can leave the natural units.
        ("noisy", "?"),  # The problem has noise.
        ("units", "f8", MAX_LIMITS),
        ("low", "f8", MAX_LIMITS),
        ("high", "f8", MAX_LIMITS),
        ("least", "f8", MAX_ACTIONS),  # The actions' real limits, in the problem's units.
        ("most", "f8", MAX_ACTIONS),
        ("seen", "f8", MAX_LIMITS),  # The tube, as the estimate sees it.
        ("drift", "f8", MAX_LIMITS),  # The part of it that rounding takes.
        ("spare", "f8"),  # An error that the margins can carry whatever its direction.
        ("outputs", "f8", (MAX_LIMITS, MAX_STATES)),
        ("closed", "f8", (MAX_STATES, MAX_STATES)),
        ("P", "f8", (MAX_STATES, MAX_STATES)),
        ("slack", "f8"),
        ("loss", "f8"),
        ("tolerance", "f8"),  # What rounding may add to the cost in one step.
        ("mirror", "f8"),
        ("price", "f8"),
        ("room", ARRAY),  # Row `k` is what the margins have left, `k` steps after entry.
        *((name, ARRAY) for name in ("points", "packed_points", "starts", "successors", "weights")),
        *((name, ARRAY) for name in ("planes", "packed_planes")),
        *((f"plan_{name}", ARRAY) for name in ("free", "lagged", "known", "low", "high", "softness")),
    ],
    align=True,
)
FLIGHT = np.dtype(
    [
        # These two come first, where C finds them.
        ("given", "f8", MAX_STATES),  # The caller's state or move, in the problem's units.
        ("action", "f8", MAX_ACTIONS),  # The answer, likewise.
        ("engaged", "?"),  # There is a nominal state.
        ("fresh", "?"),  # No try at entering has been made yet.
        ("warm", "?"),  # The last step was a best effort, whose plan can be taken up again.
        ("pair", "f8", MAX_STATES + MAX_ACTIONS),  # The nominal state and action, in the problem's units.
        ("state", "f8", MAX_STATES),
        ("error", "f8", MAX_STATES),
        ("scratch", "f8", MAX_STATES),
        ("member", "i8", SIZE * SIZE),
        ("weight", "f8", SIZE * SIZE),
        ("nominal", SIMPLEX),
        ("trial", SIMPLEX),
        ("aside", SIMPLEX),
        ("plan", PLAN, (1,)),
        ("signals", "f8", RECOVERY_HORIZON * MAX_LIMITS),
        ("factor", "f8", (RECOVERY_ROWS, RECOVERY_ROWS)),
    ],
    align=True,
)


@intrinsic
def _view(typing: Any, address: Any, shape: Any, kind: Any) -> Any:
    """The contiguous array at an address. numba's own `carray` cannot be called without reference counting."""
    array_type = types.Array(kind.dtype, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, lengths = context.make_array(array_type)(context, builder), unpack_tuple(builder, arguments[1])
        size = context.get_constant(types.intp, kind.dtype.bitwidth // 8)
        strides = [*(builder.mul(size, columns) for columns in lengths[1:]), size]
        data = builder.inttoptr(arguments[0], array.data.type)
        context.populate_array(array, data=data, shape=lengths, strides=strides, itemsize=size, meminfo=None)
        return array._getvalue()

    return array_type(address, shape, kind), generate


@kernel(inline="always")
def matrix(array: Record, kind: Any) -> Any:
    """The matrix that an `ARRAY` stands for."""
    return _view(array.address, (array.rows, array.columns), kind)


@kernel(inline="always")
def vector(array: Record, kind: Any) -> Any:
    """The vector that an `ARRAY` stands for."""
    return _view(array.address, (array.rows,), kind)


@in_place
def search_table(c: Record, rows: Record, packed: Record, blocks: int) -> SearchTable:
    """The points or the planes, of which a search is to scan up to so many `blocks`."""
    return SearchTable(
        matrix(rows, np.float64), matrix(packed, np.float32), min(blocks, packed.rows), c.mirror, c.price
    )
