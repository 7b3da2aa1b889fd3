"""Finding damage in a file's bytes before HDF5 parses them, which it may never finish doing.

A saved fit ends with a seal: a hash of all that comes before. HDF5 ignores bytes past the length
in its header, so other programs read the file as plain netCDF.
"""

import hashlib
import mmap
import re
import struct
from collections.abc import Buffer
from typing import BinaryIO

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MARK = b"\nbayesgp sha256 "
_SEAL_BYTES = len(_MARK) + 64

# From the HDF5 file format specification.
_OLDEST_HEADER = struct.Struct("<8xB31xQ")  # Its version, 0, and the file's length.
_HEAP_START = re.compile(b"GCOL\x01\0\0\0")
_HEAP_ENTRY = struct.Struct("<H6xQ")  # An index and a size. The heap's own header is as long.


def seal(content: Buffer) -> bytes:
    """Return the bytes to put after `content`."""
    return _MARK + hashlib.sha256(content).hexdigest().encode()


def is_safe_to_parse(file: BinaryIO) -> bool:
    """Say whether a file matches its seal or, if it never had one, has a sound structure."""
    if file.read(len(_SIGNATURE)) != _SIGNATURE:
        return False
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped, memoryview(mapped) as view:
        if mapped[-_SEAL_BYTES:].startswith(_MARK):
            return mapped[-_SEAL_BYTES:] == seal(view[:-_SEAL_BYTES])
        return _has_its_stated_length(view) and all(
            _heap_is_sound(view, heap.start()) for heap in _HEAP_START.finditer(view)
        )


def _has_its_stated_length(content: memoryview) -> bool:
    """A longer file has lost its seal to damage. Only other programs write later headers."""
    if len(content) < _OLDEST_HEADER.size:
        return False
    version, length = _OLDEST_HEADER.unpack_from(content)
    return bool(version > 0 or length == len(content))


def _heap_is_sound(content: memoryview, start: int) -> bool:
    """Walk a heap of strings as HDF5 does. It has no checksum, and an empty step never ends."""
    place = start + _HEAP_ENTRY.size
    if place > len(content):
        return False
    end: int = start + _HEAP_ENTRY.unpack_from(content, start)[1]
    while place + _HEAP_ENTRY.size <= end <= len(content):
        index, size = _HEAP_ENTRY.unpack_from(content, place)
        if index == 0:  # Free space, which takes up the rest.
            return bool(place + size == end)
        place += _HEAP_ENTRY.size + size + -size % 8
    return place <= end <= len(content)
