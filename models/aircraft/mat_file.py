"""Matrices out of a MATLAB file of any version, named as in MATLAB: `A`, `sys.A`, `trims(2).A` or `models{2}.A`."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from scipy import sparse
from scipy.io import matlab

from intervalq.models.errors import InputError, suggest

MAX_BYTES = 100_000_000  # Before version 7.3, a file cannot be read in part.

_NAME = re.compile(r"\w+(\.\w+|\(\d+\)|\{\d+\})*", re.ASCII)
_NUMERIC = ("double", "single", "int", "uint", "sparse")
_HDF5_VERSION = 2


@dataclass(frozen=True)
class _Numeric:
    shape: tuple[int, ...]
    read: Callable[[], Any]


@dataclass(frozen=True)
class _Elements:
    """A cell array or a struct array, in MATLAB's linear order."""

    count: int
    open: Callable[[int], "_Value"]


@dataclass(frozen=True)
class _Unreadable:
    kind: str


# Nothing is read until it is asked for, so whatever else the file holds costs nothing and does no harm.
_Fields = dict[str, Callable[[], "_Value"]]
_Value = _Fields | _Elements | _Numeric | _Unreadable


def read_matrices(path: Path, names: Sequence[str], max_size: int) -> list[np.ndarray]:
    """The matrices of these `names`, in full. One with over `max_size` rows or columns is refused."""
    try:
        with _variables(path) as variables:
            return [_matrix(_find(variables, name, path), f"{path}: {name}", max_size) for name in names]
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file. Check the path.") from None
    except Exception as error:  # SciPy and h5py raise many kinds of error for a damaged file.
        raise InputError(
            f"{path}: cannot read it as a MATLAB file ({error!s:.100}). Copy or save it again; in Octave, with -v7."
        ) from error


def _find(variables: _Fields, name: str, path: Path) -> _Value:
    if not _NAME.fullmatch(name):
        raise InputError(f'{path}: "{name}" is not a name. Write it like "A", "sys.A" or "trims(2).A".')
    value: _Value = variables
    for step in re.finditer(r"[.({]?(\w+)[)}]?", name):
        parent, key, indexed = name[: step.start()], step[1], step[0].endswith((")", "}"))
        if isinstance(value, dict) and not indexed:
            if key not in value:
                missing = f"{parent} has no field" if parent else "it has no variable"
                raise InputError(f'{path}: {missing} "{key}". {suggest(key, list(value)) if value else "It is empty."}')
            value = value[key]()
        elif isinstance(value, _Elements) and indexed:
            if not 1 <= int(key) <= value.count:
                raise InputError(f"{path}: {parent} has no element {key}. Choose one from 1 to {value.count}.")
            value = value.open(int(key) - 1)
        elif not (isinstance(value, dict) and step[0] == "(1)"):
            raise InputError(f"{path}: cannot read {name}, as {parent} is {_advice(value, 'a struct')}")
    return value


def _matrix(value: _Value, place: str, max_size: int) -> np.ndarray:
    if not isinstance(value, _Numeric):
        raise InputError(f"{place} is {_advice(value, 'a full matrix of numbers')}")
    size = " by ".join(map(str, value.shape))
    if 0 in value.shape:
        raise InputError(f"{place} is empty. Save it again with its numbers.")
    if len(value.shape) != 2:
        raise InputError(f"{place} is {size}, not a matrix. Save the one page of it that you mean.")
    if max(value.shape) > max_size:
        raise InputError(f"{place} is {size}, over the limit of {max_size} each way. Reduce it.")
    numbers = value.read()
    if not sparse.issparse(numbers):
        return np.asarray(numbers)
    numbers = numbers.tocsc()
    numbers.check_format(full_check=True)  # `toarray` trusts the indices.
    return np.asarray(numbers.toarray())


def _advice(value: _Value, wanted: str) -> str:
    """What `value` is, and what to do about it."""
    if isinstance(value, dict):
        return f"a struct. Name one of its fields after a dot: {', '.join(list(value)[:20])}."
    if isinstance(value, _Elements):
        return f"an array of {value.count} structs or cells. Choose one, as in (1) or {{1}}."
    if isinstance(value, _Numeric):
        return "a matrix. Name it whole."
    return f"{value.kind}, not {wanted}. Save the plain matrices; for a system, [A, B] = ssdata(sys) gives them."


@contextmanager
def _variables(path: Path) -> Iterator[_Fields]:
    with path.open("rb") as file:
        version = matlab.matfile_version(file)[0]
        if version == _HDF5_VERSION:
            with h5py.File(file, "r") as root:
                yield _hdf5_fields(root)
        elif path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: it is over the limit of {MAX_BYTES // 10**6} MB. Save only A and B.")
        elif version == 0:
            yield {name: partial(_variable, file, name) for name, _, _ in matlab.whosmat(file)}
        else:
            yield dict(_split(file))


def _split(file: IO[bytes]) -> Iterator[tuple[str, Callable[[], _Value]]]:
    """Each variable as a file of its own, because SciPy cannot list a file that holds an object."""
    for name, part in matlab.varmats_from_mat(file):
        if name == "None":  # SciPy's name for any object. The true one is the first thing in it.
            opaque = matlab.loadmat(part)[name]
            yield opaque[0][0].decode("latin1"), partial(_loaded, opaque)
        elif name:
            yield name, partial(_variable, part, name)


def _variable(file: IO[bytes], name: str) -> _Value:
    def read() -> Any:
        return matlab.loadmat(file, variable_names=[name])[name]

    shape, kind = next((shape, kind) for found, shape, kind in matlab.whosmat(file) if found == name)
    return _Numeric(shape, read) if kind.startswith(_NUMERIC) else _loaded(read())


def _loaded(array: Any) -> _Value:
    """What SciPy has read, from a file before version 7.3."""
    if array is None:  # A struct with no fields.
        return {}
    if isinstance(array, matlab.MatlabOpaque | matlab.MatlabFunction):
        return _Unreadable("an object that only MATLAB can read")
    if array.dtype.kind in "fciu":
        return _Numeric(array.shape, lambda: array)
    if array.dtype.kind not in "OV":
        return _Unreadable("text or logical")
    flat = np.asarray(array).ravel(order="F")
    if array.dtype.names is None:
        return _Elements(flat.size, lambda index: _loaded(flat[index]))

    def fields(index: int) -> _Fields:
        return {name: partial(_loaded, flat[index][name]) for name in array.dtype.names}

    return fields(0) if flat.size == 1 else _Elements(flat.size, fields)


def _hdf5_fields(group: h5py.Group) -> _Fields:
    # MATLAB keeps its own records under names that begin with #.
    return {name: partial(_hdf5_field, group, name) for name in group if not name.startswith("#")}


def _hdf5_field(group: h5py.Group, name: str) -> _Value:
    return _hdf5_value(_member(group, name))


def _member(group: h5py.Group, name: str) -> Any:
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"{name} is missing or is a link, and links are not followed")
    return _inside(group[name])


def _inside(node: Any) -> Any:
    if isinstance(node, h5py.Dataset) and (node.external or node.is_virtual):
        raise ValueError(f"{node.name} keeps its numbers in other files, which are not opened")
    return node


def _hdf5_value(node: Any) -> _Value:
    """A node of a version 7.3 file. MATLAB stores by columns, so HDF5 shows each array with its axes reversed."""
    kind = np.asarray(node.attrs.get("MATLAB_class", "double" if isinstance(node, h5py.Dataset) else "struct"), str)
    if node.attrs.get("MATLAB_empty"):  # Its numbers are its dimensions.
        return _Numeric((0, 0), tuple)
    if kind == "cell":
        return _Elements(node.size, partial(_referred, node))
    if kind == "struct":
        return _hdf5_struct(node)
    if "MATLAB_object_decode" in node.attrs or not str(kind).startswith(_NUMERIC):
        return _Unreadable(f"of MATLAB's class {kind}")
    if "MATLAB_sparse" in node.attrs:
        shape = int(node.attrs["MATLAB_sparse"]), _member(node, "jc").size - 1
        return _Numeric(shape, partial(_hdf5_sparse, node, shape))
    return _Numeric(node.shape[::-1], lambda: _complex(node[()]).T)


def _hdf5_struct(group: h5py.Group) -> _Value:
    """In an array of structs, each field is an array of references with no class of its own."""
    members = {name: _member(group, name) for name in group}
    first = next(iter(members.values()), None)
    if not isinstance(first, h5py.Dataset) or "MATLAB_class" in first.attrs or not h5py.check_ref_dtype(first.dtype):
        return _hdf5_fields(group)
    return _Elements(first.size, lambda index: {name: partial(_referred, members[name], index) for name in members})


def _referred(references: h5py.Dataset, index: int) -> _Value:
    return _hdf5_value(_inside(references.file[references[np.unravel_index(index, references.shape)]]))


def _hdf5_sparse(group: h5py.Group, shape: tuple[int, int]) -> Any:
    if "data" not in group:  # A matrix of zeros has none.
        return np.zeros(shape)
    values, rows, starts = (_member(group, name)[: shape[0] * shape[1] + 1] for name in ("data", "ir", "jc"))
    return sparse.csc_array((_complex(values), rows.astype(int), starts.astype(int)), shape=shape)


def _complex(numbers: np.ndarray) -> np.ndarray:
    return numbers["real"] + 1j * numbers["imag"] if numbers.dtype.names else numbers
