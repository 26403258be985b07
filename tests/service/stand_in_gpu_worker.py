"""`gradclinic worker` on plain files for GPUs. The argument that is first names their folder.

With `--passing` second, the sandbox and the diagnosis are stood in for too, and a report names
the GPU that its job was given. The queue, the pool and the locks are always the real ones.
"""

import sys
from pathlib import Path

from gradclinic.cli import main
from gradclinic_worker.jobs import slot, worker
from gradclinic_worker.model.report import Environment, Report, Source
from gradclinic_worker.sandbox import Gpu, Runtime, gpus


class PassingSandbox:
    def __init__(self, gpu_file):
        self.runtime = Runtime("3", "2", {}, gpu=gpu_file and Gpu(gpu_file.name, 2**33))

    def start(self):
        pass


def diagnose(submission, sandbox, *_):
    gpu = sandbox.runtime.gpu
    environment = Environment(python="3", torch="2", sandbox="", seed=0, gpu=gpu and gpu.name)
    return Report(outcome="ok", source=Source(text=""), environment=environment)


if __name__ == "__main__":
    gpus.DEVICE_FOLDER = Path(sys.argv.pop(1))
    if sys.argv[1] == "--passing":
        del sys.argv[1]
        worker.Sandbox, slot.diagnose = PassingSandbox, diagnose
    main()
