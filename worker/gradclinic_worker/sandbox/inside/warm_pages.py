"""Takes a run's page faults ahead of time, while its process waits for a request.

A fork shares the server's pages until it writes to them, and maps library code as it meets it. That
is a third of a small run. Most runs touch the same pages, which one rehearsal finds.
"""

import contextlib
import json
import os
import re
import select
from collections.abc import Callable, Iterator
from mmap import PAGESIZE
from pathlib import Path
from typing import NoReturn

from gradclinic_worker.sandbox.inside import linux, room

Span = tuple[int, int, int]
"""An address, a size in bytes, and the advice that faults them in."""

_MAPPING = re.compile(r"^(\w+)-(\w+) r(.).p ", re.MULTILINE)
_MAX_MAPPING_BYTES = 2**30
# The top byte of each entry of /proc/self/pagemap: present, and ours alone or else a file's.
_WRITTEN = re.compile(rb"\x81+")
_READ_FROM_FILE = re.compile(rb"[\xa0\xa1]+")
_SPANS_BETWEEN_LOOKS = 64
_FIRST_WAIT_S, _LAST_WAIT_S = 0.002, 1.0


def rehearse(run: Callable[[int], NoReturn]) -> list[Span]:
    """The pages that `run` touches in a fork. It is given a descriptor that discards its output."""
    mappings = _MAPPING.findall(Path("/proc/self/maps").read_text())
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        leave = os._exit

        def tell_and_leave(status: int) -> NoReturn:
            with contextlib.suppress(OSError), os.fdopen(writer, "w") as pipe:
                pipe.write(json.dumps(list(_touched(mappings))))
            leave(status)

        try:
            os._exit = tell_and_leave
            run(os.open(os.devnull, os.O_WRONLY))
        finally:
            leave(1)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        spans: list[Span] = json.loads(pipe.read() or "[]")
    os.waitpid(pid, 0)
    return spans


def touch_while_idle(spans: list[Span], request_fd: int) -> None:
    """It costs a little more than the faults would, so it waits for a core that is free."""
    with contextlib.suppress(OSError):  # the advice is new in Linux 5.14
        wait_s = _FIRST_WAIT_S
        while spans and not room.is_a_core_free():
            if wait_s > _LAST_WAIT_S or select.select([request_fd], [], [], wait_s)[0]:
                return
            wait_s *= 1.3
        for index, span in enumerate(spans):
            if index % _SPANS_BETWEEN_LOOKS == 0 and select.select([request_fd], [], [], 0)[0]:
                return
            linux.madvise(*span)


def _touched(mappings: list[tuple[str, str, str]]) -> Iterator[Span]:
    pagemap = os.open("/proc/self/pagemap", os.O_RDONLY)
    for first, last, writable in mappings:
        start, end = int(first, 16), int(last, 16)
        if end - start > _MAX_MAPPING_BYTES:
            continue
        entries = os.pread(pagemap, (end - start) // PAGESIZE * 8, start // PAGESIZE * 8)
        pattern, advice = (
            (_WRITTEN, linux.MADV_POPULATE_WRITE)
            if writable == "w"
            else (_READ_FROM_FILE, linux.MADV_POPULATE_READ)
        )
        for pages in pattern.finditer(entries[7::8]):
            yield start + pages.start() * PAGESIZE, len(pages[0]) * PAGESIZE, advice
