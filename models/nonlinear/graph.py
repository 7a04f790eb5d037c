"""Dynamics as data: a list of elementary operations, which can be stored, evaluated and enclosed."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from intervalq.models.arrays import Floats, Integers
from intervalq.models.kernels import kernel

MAX_NODES = 20_000
_BATCH = 128  # Points that pass through each node together, so that dispatch is shared and the loops vectorize.


class Op(IntEnum):
    """Every operation that a graph may hold. Databases store these numbers."""

    INPUT = 0
    CONSTANT = 1
    ADD = 2
    SUBTRACT = 3
    MULTIPLY = 4
    RECIPROCAL = 5
    SQUARE = 6
    SQRT = 7
    EXP = 8
    LOG = 9
    SIN = 10
    COS = 11
    TANH = 12
    ARCTAN = 13
    ABS = 14
    TABLE = 15


@dataclass(frozen=True, eq=False)
class Graph:
    """A function from `inputs` numbers to the values of the nodes in `outputs`.

    Each row of `nodes` is `(op, a, b, size)`, and the first `inputs` rows are the inputs. Operands `a` and `b` are
    earlier nodes. A constant is `constants[b]`. A table interpolates node `a` linearly, and is flat beyond its ends:
    its `size` knots start at `constants[b]`, and its values follow them.
    """

    inputs: int
    nodes: Integers
    constants: Floats
    outputs: Integers

    def __call__(self, points: Floats) -> Floats:
        """The outputs at each row of `points`, in ordinary floating point."""
        if points.shape[1] != self.inputs:
            raise ValueError(f"The graph takes {self.inputs} inputs, but was given {points.shape[1]}.")
        return _evaluate(self.nodes, self.constants, self.outputs, points)

    def well_formed(self) -> bool:
        """Whether every operation is a listed one, and refers only to things that exist."""
        nodes, constants, outputs = self.nodes, self.constants, self.outputs
        if (nodes.dtype, constants.dtype, outputs.dtype) != (np.int64, np.float64, np.int64):
            return False
        if (nodes.shape[1:], constants.ndim, outputs.ndim) != ((4,), 1, 1) or not np.isfinite(constants).all():
            return False
        if not self.inputs <= len(nodes) <= MAX_NODES or np.any((outputs < 0) | (outputs >= len(nodes))):
            return False
        return all(self._valid_node(index, *row) for index, row in enumerate(nodes.tolist()))

    def _valid_node(self, index: int, op: int, a: int, b: int, size: int) -> bool:
        if index < self.inputs:
            return (op, a, b) == (Op.INPUT, 0, 0)
        if not (Op.INPUT < op <= max(Op) and 0 <= a < index and b >= 0):
            return False
        if op == Op.CONSTANT:
            return b < len(self.constants)
        if op == Op.TABLE:
            knots = self.constants[b : b + size]
            return size >= 2 and b + 2 * size <= len(self.constants) and bool(np.all(np.diff(knots) > 0))
        return b < index


@kernel
def apply(op: int, x: float, constants: Floats, start: int, size: int) -> float:
    """The value of an operation that has one operand."""
    if op == Op.RECIPROCAL:
        return 1.0 / x
    if op == Op.SQUARE:
        return x * x
    if op == Op.SQRT:
        return math.sqrt(x)
    if op == Op.EXP:
        return math.exp(x)
    if op == Op.LOG:
        return math.log(x)
    if op == Op.SIN:
        return math.sin(x)
    if op == Op.COS:
        return math.cos(x)
    if op == Op.TANH:
        return math.tanh(x)
    if op == Op.ARCTAN:
        return math.atan(x)
    if op == Op.ABS:
        return abs(x)
    if math.isnan(x):
        return x
    k = start
    while k < start + size - 2 and x > constants[k + 1]:
        k += 1
    share = min(max((x - constants[k]) / (constants[k + 1] - constants[k]), 0.0), 1.0)
    return (1.0 - share) * constants[k + size] + share * constants[k + size + 1]


@kernel
def _evaluate(nodes: Integers, constants: Floats, outputs: Integers, points: Floats) -> Floats:
    results = np.empty((len(points), len(outputs)))
    values = np.empty((len(nodes), min(_BATCH, len(points))))
    for first in range(0, len(points), _BATCH):
        count = min(_BATCH, len(points) - first)
        for node in range(len(nodes)):
            op, a, b, size = nodes[node, 0], nodes[node, 1], nodes[node, 2], nodes[node, 3]
            if op == Op.INPUT:
                for k in range(count):
                    values[node, k] = points[first + k, node]
            elif op == Op.CONSTANT:
                for k in range(count if first == 0 else 0):
                    values[node, k] = constants[b]
            elif op == Op.ADD:
                for k in range(count):
                    values[node, k] = values[a, k] + values[b, k]
            elif op == Op.SUBTRACT:
                for k in range(count):
                    values[node, k] = values[a, k] - values[b, k]
            elif op == Op.MULTIPLY:
                for k in range(count):
                    values[node, k] = values[a, k] * values[b, k]
            else:
                for k in range(count):
                    values[node, k] = apply(op, values[a, k], constants, b, size)
        for j in range(len(outputs)):
            for k in range(count):
                results[first + k, j] = values[outputs[j], k]
    return results
