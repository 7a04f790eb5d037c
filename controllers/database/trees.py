"""Frozen dataclasses as trees of plain arrays, and back again by their annotations.

A tree holds no class names that are acted on: what gets built is decided by the annotations alone.
"""

import dataclasses
import hashlib
from collections.abc import Mapping
from enum import Enum
from functools import cache
from types import GenericAlias, NoneType, UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints

import numpy as np

Tree: TypeAlias = "dict[str, Tree] | np.ndarray"

_NUMBER_CODES = {bool: "b", int: "iu", float: "fiu"}


def to_tree(value: Any) -> Tree:
    """`value` as nested dictionaries of arrays. Text becomes UTF-8 bytes, and `None` is left out."""
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
        return _branch({"class": type(value).__name__} | fields)
    if isinstance(value, Mapping):
        return _branch({"keys": tuple(value), "values": tuple(value.values())})
    if isinstance(value, str):
        return np.array(_utf8(value))
    if isinstance(value, tuple | list):
        if value and all(isinstance(item, str) for item in value):
            return np.array([_utf8(item) for item in value])
        if not value or not all(isinstance(item, int | float | np.number) for item in value):
            return _branch({"length": len(value)} | {str(index): item for index, item in enumerate(value)})
    array = np.asarray(value, order="C")
    if array.dtype.kind not in "biufc":
        raise TypeError(f"a {type(value).__name__} cannot be stored: use arrays, numbers, text, tuples or dataclasses")
    return array


def _utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _branch(members: dict[str, Any]) -> Tree:
    return {name: to_tree(member) for name, member in members.items() if member is not None}


def checksum(tree: Tree) -> str:
    """The SHA-256 of a tree's names, shapes and values."""
    if isinstance(tree, dict):
        return hashlib.sha256(repr([(name, checksum(tree[name])) for name in sorted(tree)]).encode()).hexdigest()
    digest = hashlib.sha256(f"{tree.dtype.str}{tree.shape}".encode())
    digest.update(tree.data if tree.size else b"")
    return digest.hexdigest()


def from_tree(tree: "Tree | None", annotation: Any, place: str = "") -> Any:
    """The value of type `annotation` that `to_tree` made `tree` from. Raises ValueError where they do not match."""
    annotation = getattr(annotation, "__value__", annotation)
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        return _one_of(tree, arguments, place)
    if tree is None:
        raise ValueError(f"{place} is missing")
    if origin in (tuple, list):
        items = _items(tree, place)
        hints = arguments[:1] * len(items) if origin is list or arguments[-1] is ... else arguments
        pairs = enumerate(zip(items, hints, strict=True))
        return origin(from_tree(item, hint, f"{place}/{index}") for index, (item, hint) in pairs)
    if isinstance(tree, dict):
        if origin in (dict, Mapping):
            keys, values = (
                from_tree(tree.get(part), GenericAlias(list, (hint,)), f"{place}/{part}")
                for part, hint in zip(("keys", "values"), arguments, strict=True)
            )
            return dict(zip(keys, values, strict=True))
        if dataclasses.is_dataclass(origin) and from_tree(tree.get("class"), str, place) == annotation.__name__:
            stored = ((name, hint) for name, hint, optional in _fields(annotation) if name in tree or not optional)
            return annotation(**{name: from_tree(tree.get(name), hint, f"{place}/{name}") for name, hint in stored})
    elif origin is np.ndarray:
        wanted = get_args(arguments[1])[0] if arguments else None
        if tree.dtype.kind != "S" and (not isinstance(wanted, type) or np.issubdtype(tree.dtype, wanted)):
            return tree
    elif tree.ndim == 0:
        value = tree.item().decode() if tree.dtype.kind == "S" else tree.item()
        if origin is Literal and value in arguments:
            return value
        if origin is str and isinstance(value, str):
            return value
        if tree.dtype.kind in _NUMBER_CODES.get(origin, "") or (isinstance(origin, type) and issubclass(origin, Enum)):
            return annotation(value)
    raise ValueError(f"{place} is not of the type {getattr(annotation, '__name__', annotation)}")


@cache
def _fields(kind: type) -> list[tuple[str, Any, bool]]:
    """Each field's name and type, and whether it takes its default when absent, as it is from an older format.

    `None` is stored as absence too, so a field that may be `None` never takes another default.
    """
    hints, found = get_type_hints(kind), []
    for field in dataclasses.fields(kind):
        has_default = field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
        if field.init:
            found.append((field.name, hints[field.name], has_default and NoneType not in get_args(hints[field.name])))
    return found


def _one_of(tree: "Tree | None", options: tuple[Any, ...], place: str) -> Any:
    if tree is None and NoneType in options:
        return None
    faults = []
    for option in options:
        try:
            return from_tree(tree, option, place)
        except ValueError as fault:
            faults.append(fault)
    raise faults[0]


def _items(tree: Tree, place: str) -> "list[Tree | None]":
    if isinstance(tree, dict):
        length = from_tree(tree.get("length"), int, f"{place}/length")
        if length <= len(tree) + 100_000:  # Items that are None take no room, so the tree's size is no bound.
            return [tree.get(str(index)) for index in range(length)]
    elif tree.ndim == 1:
        return [np.array(item) for item in tree]
    raise ValueError(f"{place} is not a sequence")
