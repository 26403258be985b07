"""Puts the real GPU under a script, and has the memory recorder count it."""

from time import time_ns

import torch

from gradclinic_worker.probe.gpu import start
from gradclinic_worker.probe.gpu.allocations import CachingAllocator, GpuTracker
from gradclinic_worker.probe.memory import MemoryRecorder
from gradclinic_worker.probe.observer import Observer
from gradclinic_worker.probe.session import Session


class RealGpu(Observer):
    name = "gpu"

    def __init__(self, session: Session, seed: int, cap_bytes: int | None = None) -> None:
        super().__init__(session)
        start.reveal()
        torch.cuda.manual_seed_all(seed)  # torch keeps it until CUDA starts
        if cap_bytes is not None:
            start.cap(cap_bytes)

    def start(self) -> None:
        start.keep_backward_on_its_thread()
        for observer in self.session.observers:
            if isinstance(observer, MemoryRecorder):
                tracker = GpuTracker(time_ns(), CachingAllocator())
                observer.use_tracker(tracker, tracker.stop_events)
