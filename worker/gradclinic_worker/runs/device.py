"""What a script's CUDA calls meet: a real GPU, an emulated one, or nothing."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from gradclinic_worker.catalog.details import GPU_IS_FULL
from gradclinic_worker.model.submission import Options
from gradclinic_worker.runs.ranks import gpus_for
from gradclinic_worker.sandbox import Gpu
from gradclinic_worker.source.cuda_use import (
    asks_for_cuda,
    asks_for_mps,
    devices_set,
    reads_cuda_memory,
)
from gradclinic_worker.source.library_use import heavy_libraries
from gradclinic_worker.source.project import Project
from gradclinic_worker.trace.first_pass import ErrorFact


@dataclass(frozen=True)
class Device:
    kind: Literal["none", "emulated", "real"]
    is_offered: bool = True
    """What `torch.cuda.is_available()` says."""
    gpu: Gpu | None = None
    """The node's, also where emulation stands in for it."""
    cap_bytes: int | None = None
    is_for_ranks: bool = False

    @classmethod
    def choose(cls, project: Project, options: Options, gpu: Gpu | None) -> Self:
        named = devices_set(options.args, project.files)
        wants_cuda = asks_for_cuda(project.imported) or "cuda" in named
        # Its `Trainer` uses DDP only where it finds GPUs, and the script need not name them.
        wants_cuda |= options.processes > 1 and "transformers" in heavy_libraries(project.imported)
        wants_mps = asks_for_mps(project.imported) or "mps" in named
        if options.device != "cuda" and not (wants_cuda or wants_mps):
            return cls("none", is_offered=False)
        is_offered = options.device != "cpu"
        cap_bytes = options.gpu_memory_mb and options.gpu_memory_mb * 2**20
        # Only emulation can stand in for Apple's GPU.
        needs_mps = named == {"mps"} or (wants_mps and not wants_cuda)
        if gpus_for(project, options) > 1:  # a job has one real GPU at most
            return cls("emulated", is_offered, cap_bytes=cap_bytes, is_for_ranks=True)
        if gpu is not None and is_offered and not needs_mps:
            return cls("real", gpu=gpu, cap_bytes=cap_bytes)
        return cls("emulated", is_offered, cap_bytes=cap_bytes)

    @property
    def capacity_bytes(self) -> int | None:
        """None for an emulated GPU without a cap, which never fills."""
        sizes = (self.cap_bytes, self.gpu and self.gpu.memory_bytes)
        return min((size for size in sizes if size), default=None)

    def emulated(self) -> Self:
        return replace(self, kind="emulated") if self.kind == "real" else self

    def is_filled_by(self, error: ErrorFact | None) -> bool:
        return bool(error and self.capacity_bytes and GPU_IS_FULL.search(error.message))

    def observers(self, project: Project, seed: int) -> dict[str, dict[str, object]]:
        """What every run of a script needs, so that a replay takes the same path as the first."""
        if self.kind == "none":
            return {}
        if self.kind == "real":
            return {"gpu": {"seed": seed, "cap_bytes": self.cap_bytes}}
        settings = {"is_available": self.is_offered, "capacity_bytes": self.capacity_bytes}
        is_counted = self.cap_bytes or reads_cuda_memory(project.imported)
        return {"cuda": {**settings}, **({"memory": {}} if is_counted else {})}
