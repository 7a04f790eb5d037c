from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Literal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from intervalq.controllers.base import Standing
from intervalq.controllers.database.trees import checksum, from_tree, to_tree
from intervalq.models.arrays import Floats


class Side(IntEnum):
    LEFT = 1


@dataclass(frozen=True)
class Jam:
    angle: float


@dataclass(frozen=True)
class Loss:
    angle: float


@dataclass(frozen=True)
class Record:
    text: str
    numbers: tuple[float, ...]
    table: dict[str, tuple[int | None, ...]]
    effects: tuple[Jam | Loss, ...]
    pair: tuple[bool, str]
    optional: float | None = 1.0
    standing: Standing = Standing.BEST_EFFORT
    side: Side = Side.LEFT
    mode: Literal["a", "b"] = "b"


@dataclass(frozen=True)
class Holder:
    array: Floats = field(default_factory=lambda: np.arange(6.0).reshape(2, 3))


text = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=5)
number = st.floats(allow_nan=False)
records = st.builds(
    Record,
    text,
    st.lists(number, max_size=3).map(tuple),
    st.dictionaries(text, st.lists(st.none() | st.integers(-9, 9), max_size=3).map(tuple), max_size=3),
    st.lists(st.builds(Jam, number) | st.builds(Loss, number), max_size=3).map(tuple),
    st.tuples(st.booleans(), text),
    st.none() | number,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(records)
def test_a_value_comes_back_as_it_was(record):
    assert repr(from_tree(to_tree(record), Record)) == repr(record)


def test_the_checksum_sees_values_and_shapes_but_not_memory_order():
    holder = Holder()

    def digest(array):
        return checksum(to_tree(replace(holder, array=array)))

    assert digest(np.asfortranarray(holder.array)) == digest(holder.array)
    assert len({digest(array) for array in (holder.array, holder.array.ravel(), np.nextafter(holder.array, 9))}) == 3


def test_a_field_that_an_older_file_lacks_takes_its_default():
    tree = to_tree(Record("", (), {}, (), (True, ""), standing=Standing.CERTIFIED))
    del tree["standing"], tree["optional"]
    record = from_tree(tree, Record)
    assert (record.standing, record.optional) == (Standing.BEST_EFFORT, None)
    del tree["text"]
    with pytest.raises(ValueError, match="/text is missing"):
        from_tree(tree, Record)


def test_an_array_of_another_type_is_refused():
    with pytest.raises(ValueError, match="/array is not of the type"):
        from_tree(to_tree(Holder(np.arange(3))), Holder)


def test_code_cannot_be_stored():
    with pytest.raises(TypeError, match="function cannot be stored"):
        to_tree(Holder(lambda: 0))
