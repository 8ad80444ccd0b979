"""Record arrays as bytes that name their fields, so that a field can be added or dropped without a migration."""

import ast
import zlib
from functools import cache
from typing import Any

import numpy as np
from msgspec import msgpack
from numpy.lib.format import descr_to_dtype
from numpy.typing import NDArray

Array = NDArray[Any]


def encode(**arrays: Array) -> bytes:
    return msgpack.encode({name: (_header(array.dtype), array.tobytes()) for name, array in arrays.items()})


def decode(snapshot: bytes) -> dict[str, Array]:
    """Each array in the layout that it was written with."""
    parts = msgpack.decode(snapshot, type=dict[str, tuple[bytes, bytes]])
    return {name: np.frombuffer(data, _layout(header)) for name, (header, data) in parts.items()}


def assign(target: Array, saved: Array) -> None:
    """Copy the fields that both have under one name and in one shape. The target's others stay as they are.

    >>> target = np.ones(1, [("kept", "f8"), ("added", "f8")])
    >>> assign(target, decode(encode(old=np.array([(5, 7)], [("dropped", "i4"), ("kept", "i4")])))["old"])
    >>> target.tolist()
    [(7.0, 1.0)]
    """
    if target.dtype == saved.dtype or not target.dtype.names:
        target[:] = saved
        return
    for name in set(target.dtype.names).intersection(saved.dtype.names or ()):
        if target[name].shape == saved[name].shape:
            assign(target[name], saved[name])


@cache
def _header(layout: np.dtype[Any]) -> bytes:
    return zlib.compress(repr(layout.descr).encode())


@cache
def _layout(header: bytes) -> np.dtype[Any]:
    return descr_to_dtype(ast.literal_eval(zlib.decompress(header).decode()))
