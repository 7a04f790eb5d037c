"""What the concave learner remembers: the hull and the planes, in arrays that grow."""

import numpy as np

from intervalq.controllers.linear.certificate import Hull, Planes
from intervalq.controllers.linear.simplex import FAR, LANES, SearchTable, pack, packed_width
from intervalq.models.arrays import Floats, Integers


class Memory:
    """Rows that can be searched as a `SearchTable`. Each has a list of indices with numbers, which is its proof.

    `extent` is the largest size in each of the first `n` columns.
    """

    def __init__(self, n: int, width: int, mirrored: bool, price: float) -> None:
        self.n, self.count, self.entries = n, 0, 0
        self._rows, self.extent = np.zeros((0, width)), np.zeros(n)
        self._packed = np.zeros((0, packed_width(n) + 1, LANES), np.float32)
        self._lengths: list[int] = []
        self._indices: list[Integers] = [np.zeros(0, np.int64)]
        self._numbers: list[Floats] = [np.zeros(0)]
        self._flat = pack(self._rows, n)
        self.table = SearchTable(self._rows, self._flat, 0, -1.0 if mirrored else 1.0, price)

    @property
    def rows(self) -> Floats:
        return self._rows[: self.count]

    def append(self, rows: Floats, lengths: list[int], indices: Integers, numbers: Floats) -> None:
        """Add rows, with their lists end to end."""
        first, self.count = self.count, self.count + len(rows)
        if self.count > len(self._rows):
            unused = np.zeros((2 * self.count - first, rows.shape[1]))
            unused[:, -1] = FAR
            self._rows = np.vstack([self._rows[:first], unused])
            self._flat = pack(self._rows, self.n)
            self._packed = self._flat.reshape(len(self._flat), -1, LANES)
        self._rows[first : self.count] = rows
        self.extent = np.maximum(self.extent, abs(rows[:, : self.n]).max(axis=0, initial=0))
        block, lane = np.divmod(np.arange(first, self.count), LANES)
        self._packed[block, : self.n, lane], self._packed[block, -1, lane] = rows[:, : self.n], rows[:, -1]
        self._lengths += lengths
        self._indices.append(indices)
        self._numbers.append(numbers)
        self.entries += len(indices)
        self.table = SearchTable(self._rows, self._flat, -(-self.count // LANES), *self.table[3:])

    def _lists(self) -> tuple[Integers, Integers, Floats]:
        return np.cumsum([0, *self._lengths]), np.concatenate(self._indices), np.concatenate(self._numbers)

    def as_hull(self) -> Hull:
        """The rows as points: a state, an action and a cost."""
        starts, successors, weights = self._lists()
        states, actions, costs = (part.copy() for part in np.hsplit(self.rows, [self.n, -1]))
        return Hull(states, actions, costs[:, 0], starts.astype(np.int32), successors.astype(np.int32), weights)

    def as_planes(self) -> Planes:
        """The rows as planes: a slope and an offset."""
        starts, rows, multipliers = self._lists()
        proofs = starts.astype(np.int32), rows.astype(np.int16), multipliers.astype(np.float32)
        return Planes(self.rows[:, :-1].copy(), self.rows[:, -1].copy(), *proofs)
