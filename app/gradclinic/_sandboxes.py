"""The sandboxes of this process. Only a full install on Linux can import this."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

from gradclinic_worker.model.errors import SandboxLostError
from gradclinic_worker.model.progress import Progress
from gradclinic_worker.model.report import Report
from gradclinic_worker.model.submission import Submission
from gradclinic_worker.model.view import View
from gradclinic_worker.pipeline import diagnosis
from gradclinic_worker.sandbox import Sandbox, gpus


class _WarmSandboxes:
    """The sandboxes that this process keeps between calls, and that end with the process."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._by_gpu_file: dict[Path | None, Sandbox] = {}

    def diagnose(
        self,
        submission: Submission,
        view: View,
        on_progress: Callable[[Progress], None],
        is_cancelled: Callable[[], bool],
    ) -> Report:
        gpu_file = gpus.find_files()[0] if submission.options.device == "cuda" else None
        with self._lock:
            sandbox = self._by_gpu_file.setdefault(gpu_file, Sandbox(gpu_file=gpu_file))
            sandbox.show(view)
            try:
                return diagnosis.diagnose(submission, sandbox, on_progress, is_cancelled)
            except SandboxLostError:
                # It may have been killed while it was idle, and it restarts by itself.
                return diagnosis.diagnose(submission, sandbox, on_progress, is_cancelled)
            except KeyboardInterrupt:
                # The script must not run on, as it otherwise could in a notebook.
                sandbox.close()
                raise


warm = _WarmSandboxes()
# A forked child shares the parent's pipes and lock, so it needs a sandbox of its own.
os.register_at_fork(after_in_child=warm.forget)
