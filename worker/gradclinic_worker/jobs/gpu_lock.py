"""Keeps a GPU to one worker, among all that share the store, also across containers."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from redis import RedisError

from gradclinic_worker.jobs.queue import JobQueue
from gradclinic_worker.sandbox import gpus


class GpuLock:
    def __init__(self, queue: JobQueue, gpu_file: Path, node_name: str, lease_s: float) -> None:
        self._queue = queue
        self._gpu_file = gpu_file
        self._name = gpus.machine_wide_name(gpu_file)
        self._node_name = node_name
        self._lease_s = lease_s
        self._is_held = False
        self._is_decided = threading.Event()
        self._released = threading.Event()

    def start(self, give_up: Callable[[str], None]) -> None:
        threading.Thread(target=self._keep, args=[give_up], name="gpu-lock", daemon=True).start()

    def wait(self) -> bool:
        """Whether this worker has the GPU."""
        self._is_decided.wait()
        return self._is_held

    def release(self) -> None:
        self._released.set()
        with suppress(RedisError):
            self._queue.release_gpu(self._name, self._node_name)

    def _keep(self, give_up: Callable[[str], None]) -> None:
        refused_at = None
        while not self._released.is_set():
            with suppress(RedisError):
                self._is_held = self._queue.hold_gpu(self._name, self._node_name)
                refused_at = None if self._is_held else refused_at or time.monotonic()
                # A worker that was killed has the GPU until its lease ends.
                is_taken = refused_at and time.monotonic() - refused_at > self._lease_s
                if self._is_held or is_taken:
                    self._is_decided.set()
                if is_taken:
                    give_up(gpus.why_taken(self._gpu_file))
                    return
            self._released.wait(self._lease_s / 4)
