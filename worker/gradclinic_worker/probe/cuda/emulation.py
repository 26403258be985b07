"""Puts the emulated GPU under a script. It must start before any other function mode."""

import contextlib
from time import time_ns

from torch.utils.data import get_worker_info

from gradclinic_worker.probe import private
from gradclinic_worker.probe.cuda import conversions, legacy_types, mps, runtime
from gradclinic_worker.probe.cuda.allocator import DeviceTracker, Usage
from gradclinic_worker.probe.cuda.capacity import Capacity
from gradclinic_worker.probe.cuda.operations import Operations
from gradclinic_worker.probe.memory import MemoryRecorder
from gradclinic_worker.probe.observer import Observer
from gradclinic_worker.probe.session import Session

_USED_IN_FORK = (
    "Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing, you must "
    "use the 'spawn' start method"
)


def emulation_of(session: Session) -> "CudaEmulation | None":
    return next((each for each in session.observers if isinstance(each, CudaEmulation)), None)


def kept_on(session: Session) -> contextlib.AbstractContextManager[None]:
    """For a lens that runs some of the script's code aside, where no mode would be on."""
    emulation = emulation_of(session)
    return emulation.operations.on_trial() if emulation else contextlib.nullcontext()


class CudaEmulation(Observer):
    name = "cuda"

    def __init__(
        self, session: Session, is_available: bool, capacity_bytes: int | None = None
    ) -> None:
        super().__init__(session)
        self.usage = Usage(capacity_bytes)
        self.operations = Operations(self._note_use)
        self._is_available = is_available
        self._is_used = self._was_used_before_fork = False
        self._recorder: MemoryRecorder | None = None
        self._tracker: DeviceTracker | None = None

    def start(self) -> None:
        for observer in self.session.observers:
            if isinstance(observer, MemoryRecorder):
                self._recorder = observer
                self._tracker = DeviceTracker(time_ns(), self.operations.whereabouts, self.usage)
                observer.use_tracker(self._tracker)
        if self._tracker and self.usage.capacity_bytes:
            self.operations.capacity = Capacity(self.usage, self._tracker, self._catch_up_if_free)
        runtime.install(self._is_available, self.usage.capacity_bytes, self._read_usage)
        mps.install(self._is_available)
        legacy_types.install()
        conversions.install(self.operations)
        private.enter_for_good(self.operations)

    def forked(self) -> None:
        self._was_used_before_fork = self._is_used
        self.operations.whereabouts.switches = self.operations.capacity = None

    def _note_use(self) -> None:
        if self._was_used_before_fork and get_worker_info() is not None:
            raise RuntimeError(_USED_IN_FORK)
        if not self._is_used:
            self._is_used = True
            self.session.note("cuda")

    def _read_usage(self) -> Usage:
        self.session.aside(self._catch_up)
        return self.usage

    def _catch_up_if_free(self) -> bool:
        session = self.session
        is_free = session.lines.on_main_thread and not (session.is_busy or private.in_backward())
        if is_free:
            session.aside(self._catch_up)
        return is_free

    def _catch_up(self) -> None:
        if self._recorder and self._tracker and (events := self._recorder.take_events()):
            self._tracker.absorb(events)
