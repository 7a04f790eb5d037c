"""Turn a function that is written with ordinary arithmetic and NumPy into a graph, by calling it on symbols."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from intervalq.models.errors import InputError
from intervalq.models.nonlinear.graph import MAX_NODES, Graph, Op

_LISTED = (
    "Use + - * /, ** with a constant exponent, abs, and NumPy's sqrt, exp, log, sin, cos, tan, tanh, arctan, "
    "minimum, maximum, clip and interp."
)


class _Tape:
    """The nodes so far. An operation that was already recorded is shared."""

    def __init__(self, inputs: int) -> None:
        self.nodes = [(int(Op.INPUT), 0, 0, 0)] * inputs
        self.constants: list[float] = []
        self._known: dict[tuple[Op, int, int, tuple[float, ...]], int] = {}

    def record(self, op: Op, a: int = 0, b: int = 0, numbers: tuple[float, ...] = ()) -> "Symbol":
        key = (op, a, b, numbers)
        if key not in self._known:
            if len(self.nodes) >= MAX_NODES:
                raise InputError(f"the dynamics take more than {MAX_NODES} operations. Simplify them.")
            if not np.isfinite(numbers).all():
                raise InputError("the dynamics hold a constant that is infinite or NaN. Make every constant finite.")
            self._known[key] = len(self.nodes)
            self.nodes.append((int(op), a, len(self.constants) if numbers else b, len(numbers) // 2))
            self.constants += numbers
        return Symbol(self, self._known[key])

    def node(self, value: Any) -> int:
        if isinstance(value, Symbol):
            return value.index
        if not isinstance(value, Real):
            raise InputError(f"the dynamics give a {type(value).__name__} where one number belongs. {_LISTED}")
        return self.record(Op.CONSTANT, numbers=(float(value),)).index


class Symbol:
    """A quantity inside the dynamics, which records what is done with it."""

    def __init__(self, tape: _Tape, index: int) -> None:
        self.tape, self.index = tape, index

    def _unary(self, op: Op) -> "Symbol":
        return self.tape.record(op, self.index)

    def _binary(self, op: Op, other: Any) -> "Symbol":
        if isinstance(other, np.ndarray):
            return NotImplemented  # NumPy then applies the operation to each element.
        if op == Op.MULTIPLY and isinstance(other, Symbol) and other.index == self.index:
            return self._unary(Op.SQUARE)  # Its enclosure knows that it is not negative, and a product's does not.
        return self.tape.record(op, self.index, self.tape.node(other))

    def __add__(self, other: Any) -> "Symbol":
        return self._binary(Op.ADD, other)

    def __sub__(self, other: Any) -> "Symbol":
        return self._binary(Op.SUBTRACT, other)

    def __mul__(self, other: Any) -> "Symbol":
        return self._binary(Op.MULTIPLY, other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Any) -> "Symbol":
        return self.tape.record(Op.SUBTRACT, self.tape.node(other), self.index)

    def __truediv__(self, other: Any) -> "Symbol":
        return self * Symbol(self.tape, self.tape.node(other))._unary(Op.RECIPROCAL)

    def __rtruediv__(self, other: Any) -> "Symbol":
        return self._unary(Op.RECIPROCAL) * other

    def __neg__(self) -> "Symbol":
        return self * -1.0

    def __pos__(self) -> "Symbol":
        return self

    def __abs__(self) -> "Symbol":
        return self._unary(Op.ABS)

    def __pow__(self, exponent: float) -> "Symbol":
        if isinstance(exponent, Symbol):
            raise InputError("the dynamics have an exponent that varies. Write a ** b as np.exp(b * np.log(a)).")
        if exponent < 0:
            return 1.0 / self**-exponent
        if exponent in (0, 1):
            return self if exponent else self * 0.0 + 1.0
        if exponent == 0.5:
            return self._unary(Op.SQRT)
        if exponent % 1:
            return (self._unary(Op.LOG) * exponent)._unary(Op.EXP)
        return self * self ** (exponent - 1) if exponent % 2 else (self ** (exponent // 2))._unary(Op.SQUARE)

    def _refuse(self, *_: object) -> NoReturn:
        raise InputError(
            f"the dynamics branch on a state or an action, or pass one to the math module, which cannot be "
            f"recorded. {_LISTED}"
        )

    __bool__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refuse

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc.__name__ not in _UFUNCS or method != "__call__" or options:
            raise InputError(f"the dynamics use np.{ufunc.__name__}, which cannot be recorded. {_LISTED}")
        # As objects, NumPy's own scalars and arrays combine with symbols without coming back here.
        objects = [np.asarray(operand).astype(object) for operand in operands]
        return np.frompyfunc(_UFUNCS[ufunc.__name__], ufunc.nin, 1)(*objects)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.interp and len(arguments) == 3 and not options:
            return self._table(*arguments[1:])
        if function is np.clip and len(arguments) == 3 and not options:
            value, low, high = arguments
            if isinstance(low, Real) and isinstance(high, Real):
                return self._table([low, high], [low, high])
            value = value if low is None else np.maximum(value, low)
            return value if high is None else np.minimum(value, high)
        raise InputError(f"the dynamics use np.{function.__name__} in a way that cannot be recorded. {_LISTED}")

    def _table(self, knots: Any, values: Any) -> "Symbol":
        if len(knots) < 2 or len(knots) != len(values) or not np.all(np.diff(knots) > 0):
            raise InputError("np.interp needs two or more increasing knots with a value each; np.clip, low < high.")
        return self.tape.record(Op.TABLE, self.index, numbers=tuple(map(float, [*knots, *values])))


_UFUNCS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "power": lambda a, b: a**b,
    "negative": lambda a: -a,
    "absolute": abs,
    "maximum": lambda a, b: 0.5 * (a + b + abs(a - b)),
    "minimum": lambda a, b: 0.5 * (a + b - abs(a - b)),
    "tan": lambda a: np.sin(a) / np.cos(a),
    **{op.name.lower(): lambda a, op=op: a._unary(op) for op in Op if Op.RECIPROCAL <= op <= Op.ARCTAN},
}


def trace(function: Callable[..., Sequence[Any]], inputs: int) -> Graph:
    """The graph of `function`, which takes `inputs` numbers and returns a sequence of numbers."""
    tape = _Tape(inputs)
    outputs = [tape.node(value) for value in function(*(Symbol(tape, index) for index in range(inputs)))]
    return Graph(inputs, np.array(tape.nodes, np.int64), np.array(tape.constants, float), np.array(outputs, np.int64))
