"""Writes the file of named matrices that `tensors.cpp` reads in place.

After the magic line and the number of tensors comes an entry for each: its name, type, rows, columns and offset.
All numbers are little-endian, and each tensor's data starts on a cache line.
"""

import struct
from typing import Any

import numpy as np

_MAGIC = b"laddernmt 1\n"
_ENTRY = struct.Struct("<104sIII4xQ")
_TYPES = [np.dtype(code) for code in ("i1", "<i4", "<f4", "<u8")]
_ALIGNMENT = 64


def serialise(tensors: dict[str, Any]) -> bytes:
    """Return the file's bytes. Numbers and vectors become one row, and 64-bit integers and floats get 32 bits."""
    arrays = {name: _to_matrix(value) for name, value in tensors.items()}
    header, data = _MAGIC + struct.pack("<I", len(arrays)), []
    offset = len(header) + _ENTRY.size * len(arrays)
    for name, array in arrays.items():
        padding = -offset % _ALIGNMENT
        header += _ENTRY.pack(name.encode(), _TYPES.index(array.dtype), *array.shape, offset + padding)
        data += [bytes(padding), array.tobytes()]
        offset += padding + array.nbytes
    return b"".join([header, *data])


def _to_matrix(value: Any) -> np.ndarray:
    array = np.atleast_2d(np.asarray(value))
    return array if array.dtype in _TYPES else array.astype("<f4" if array.dtype.kind == "f" else "<i4")
