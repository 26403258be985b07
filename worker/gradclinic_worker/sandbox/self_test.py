"""The first runs in a new sandbox: they try for canaries, and then test the probe and the GPU."""

import json
import secrets
import socket
import tempfile
from pathlib import Path

from gradclinic_worker.model.errors import SandboxLostError
from gradclinic_worker.sandbox.gpus import Gpu
from gradclinic_worker.sandbox.job import Limits
from gradclinic_worker.sandbox.remedies import failure_from, gpu_failure_from
from gradclinic_worker.sandbox.supply import Supply

_LIMITS = Limits(timeout_s=60, memory_bytes=512 * 2**20)
GPU_LIMITS = Limits(timeout_s=180, memory_bytes=512 * 2**20, uses_gpu=True)
GPU_REQUEST = {"gpu_self_test": True}


def run(supply: Supply, with_probe: bool) -> None:
    name = f"gradclinic-canary-{secrets.token_hex(8)}"
    with (
        tempfile.NamedTemporaryFile(prefix=name) as file,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        Path(file.name).chmod(0o644)  # only the sandbox may be what keeps it from `nobody`
        listener.bind(f"\0{name}")
        listener.listen()
        request = {
            "canaries": {"file": file.name, "listener": f"\0{name}"},
            "self_test": with_probe,
        }
        try:
            result = supply.run(request, _LIMITS, lambda: False)
        except SandboxLostError as error:
            raise failure_from(str(error)) from error
    if result.exit_code != 0:
        raise failure_from(result.stderr)


def try_gpu(supply: Supply, gpu_file: Path) -> Gpu:
    """In a job's own confinement, so that whatever the policy keeps from the driver shows now."""
    result = supply.run(GPU_REQUEST, GPU_LIMITS, lambda: False)
    if result.exit_code == 0:
        return Gpu(**json.loads(result.trace))
    if result.killed_for:
        raise gpu_failure_from(gpu_file, f"it ran out of {result.killed_for}")
    raise gpu_failure_from(
        gpu_file, f"it died of signal {result.signal}" if result.signal else result.stderr
    )
