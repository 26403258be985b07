"""Takes the fork server's scattered free blocks out of use.

A fork that puts a new object into one must first copy the page around it. With none left, new
objects lie side by side, and a small run takes a fifth fewer page faults. It costs about 4 MB.
"""

import ctypes
from collections.abc import Callable

_PYTHON_SIZES_BYTES = range(512, 0, -16)
_MALLOC_SIZES_BYTES = range(1032, 23, -16)
_BATCH_BYTES = 16 * 1024
_MAX_TAKEN_BYTES = 32 * 2**20


def use_up() -> None:
    library = ctypes.PyDLL(None)
    for name, sizes in (("PyObject_Malloc", _PYTHON_SIZES_BYTES), ("malloc", _MALLOC_SIZES_BYTES)):
        allocate = library[name]
        allocate.argtypes, allocate.restype = [ctypes.c_size_t], ctypes.c_size_t
        left_bytes = _MAX_TAKEN_BYTES
        for size_bytes in sizes:
            while left_bytes > 0 and _is_next_batch_scattered(allocate, size_bytes):
                left_bytes -= _BATCH_BYTES


def _is_next_batch_scattered(allocate: Callable[[int], int], size_bytes: int) -> bool:
    count = _BATCH_BYTES // size_bytes
    stretches = {allocate(size_bytes) // _BATCH_BYTES for _ in range(count)}
    return len(stretches) > 3
