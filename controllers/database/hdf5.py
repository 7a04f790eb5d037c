"""Trees of arrays in HDF5 files, read with nothing taken on trust, and the checksum that ends a file."""

import math
import os
import zlib
from typing import BinaryIO
from urllib.parse import quote

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5s

from intervalq.controllers.database.trees import Tree

SIGNATURE = b"\x89HDF"
MAX_TREE_BYTES = 2 * 10**9
MAX_TREE_NODES = 500_000
MAX_DEPTH = 16
_BLOCK = 1 << 20


def create(stream: BinaryIO) -> h5py.File:
    """A new HDF5 file in `stream`, in the format of HDF5 1.8: any reader opens it, and its metadata has checksums."""
    return _with_small_cache(h5py.File(stream, "w", libver=("v108", "v108")))


def open_to_read(stream: BinaryIO) -> h5py.File:
    """The HDF5 file in `stream`. Reading it through a stream takes no file lock, which NFS may refuse."""
    return _with_small_cache(h5py.File(stream, "r"))


def _with_small_cache(file: h5py.File) -> h5py.File:
    # Each object is visited once, and HDF5's own cache of them takes many times the memory that it accounts for.
    config = file.id.get_mdc_config()
    config.set_initial_size = True
    config.min_size = config.initial_size = config.max_size = 1 << 17
    file.id.set_mdc_config(config)
    return file


def link_name(name: str) -> str:
    """`name` as HDF5 allows it: percent-encoded, since "/" and "." have a meaning there."""
    return quote(name, safe=" :", errors="backslashreplace").replace(".", "%2E") or "%"


def text(encoded: np.ndarray) -> np.ndarray:
    """An array of bytes, marked as UTF-8 of fixed length. HDF5 keeps other text in a heap that it does not check."""
    return encoded.view(h5py.string_dtype("utf-8", encoded.itemsize))


def write_tree(group: h5py.Group, tree: dict[str, Tree]) -> None:
    """Branches become groups, arrays of numbers become datasets, and single numbers and text become attributes."""
    for name, node in tree.items():
        if isinstance(node, dict):
            write_tree(group.create_group(name), node)
        elif node.dtype.kind == "S":
            group.attrs.create(name, text(node))
        elif node.ndim == 0:
            group.attrs.create(name, node)
        else:
            group.create_dataset(name, data=node)


def member(group: h5g.GroupID, *names: str) -> h5g.GroupID | h5d.DatasetID:
    """The object at a path of `names`, if that path never leaves the file."""
    for name in names:
        if not isinstance(group, h5g.GroupID) or "/" in name or not group.links.exists(name.encode()):
            raise ValueError(f'"{name}" is missing')
        if group.links.get_info(name.encode()).type != h5l.TYPE_HARD:
            raise ValueError(f'"{name}" is an external or symbolic link, which is never followed')
        group = h5o.open(group, name.encode())
    return group


def address(group: h5g.GroupID, *names: str) -> tuple[int, ...]:
    """Where in the file the object at a path of `names` is. Only hard links to one object share an address."""
    return tuple(h5g.get_objinfo(member(group, *names)).objno)


class TreeReader:
    """Reads trees within one budget. h5py's low-level calls are several times as fast on small arrays."""

    def __init__(self, file_bytes: int) -> None:
        self._bytes_left = min(file_bytes, MAX_TREE_BYTES)  # Nothing is compressed, so a tree is smaller than its file.
        self._nodes_left = MAX_TREE_NODES

    def read(self, node: h5g.GroupID | h5d.DatasetID, depth: int = 0) -> Tree:
        """What `write_tree` wrote at `node`. Raises ValueError for anything that it would not have written."""
        self._nodes_left -= 1
        if depth > MAX_DEPTH or self._nodes_left < 0:
            raise ValueError(f"it is over the limit of {MAX_DEPTH} levels or {MAX_TREE_NODES:,} objects in an entry")
        if isinstance(node, h5d.DatasetID):
            properties = node.get_create_plist()
            if properties.get_layout() != h5d.CONTIGUOUS or properties.get_external_count():
                raise ValueError("it has a filtered, virtual or external dataset, which is never read")
            array = self._allocate(node.shape, node.dtype)
            node.read(h5s.ALL, h5s.ALL, array)
            return array
        if not isinstance(node, h5g.GroupID):
            raise ValueError("it has an object that is neither a group nor a dataset")
        return self.attributes(node) | {name: self.read(member(node, name), depth + 1) for name in h5py.Group(node)}

    def attributes(self, group: h5g.GroupID) -> dict[str, Tree]:
        """The attributes of `group`, by name."""
        found: dict[str, Tree] = {}
        for index in range(h5a.get_num_attrs(group)):
            attribute = h5a.open(group, index=index)
            found[attribute.name.decode()] = array = self._allocate(attribute.shape, attribute.dtype)
            attribute.read(array)
        return found

    def _allocate(self, shape: tuple[int, ...] | None, dtype: np.dtype) -> np.ndarray:
        if shape is None or dtype.kind not in "biufcS":
            raise ValueError("it has data that is neither numbers nor fixed-length text")
        self._bytes_left -= math.prod(shape) * dtype.itemsize
        if self._bytes_left < 0:
            raise ValueError(f"an entry is larger than the file, or than the limit of {MAX_TREE_BYTES // 10**9} GB")
        return np.empty(shape, dtype)


def _seal_of(stream: BinaryIO, length: int) -> bytes:
    stream.seek(0)
    crc = 0
    for start in range(0, length, _BLOCK):
        crc = zlib.crc32(stream.read(min(_BLOCK, length - start)), crc)
    return b"\nintervalq crc32 %08x\n" % crc


def seal(stream: BinaryIO) -> None:
    """Append a line with the CRC-32 of all that precedes it. HDF5 readers ignore what follows the end of their data."""
    stream.write(_seal_of(stream, stream.seek(0, os.SEEK_END)))


def is_sealed(stream: BinaryIO) -> bool:
    """Whether the file is still, byte for byte, what was sealed."""
    length = stream.seek(0, os.SEEK_END) - len(_seal_of(stream, 0))
    return _seal_of(stream, length) == stream.read()
