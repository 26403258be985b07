"""What the report says about emulated CUDA, and about debuggers that were passed by."""

from gradclinic_worker.catalog import details
from gradclinic_worker.model.location import NOWHERE
from gradclinic_worker.model.report import Repair
from gradclinic_worker.runs.device import Device
from gradclinic_worker.source.cuda_use import asks_for_mps
from gradclinic_worker.source.project import Project
from gradclinic_worker.trace.first_pass import ErrorFact
from gradclinic_worker.trace.reader import Trace

_NO_GPU = "There is no GPU here"
_TOO_FEW_GPUS = "There is no GPU for each rank here"
_KERNEL_FAILED = "On the GPU the script ended in a device-side assert, which does not say why"
_EMULATED = (
    "so CUDA was emulated. The script ran on the CPU, and gradclinic kept track of each tensor's "
    "device. Emulation does not show a GPU's speed, rounding or random numbers, or "
    "`torch.compile`. It does not count the memory of the CUDA context, of cuDNN or of "
    "fragmentation."
)
_AS_CUDA = " The device `mps` is the same emulated GPU, and follows CUDA's rules."
_DEBUGGER = "This call to a debugger was skipped, because nobody can type at its prompt."


def was_emulated(trace: Trace, device: Device) -> bool:
    was_used = any(note.what == "cuda" for note in trace.notes)
    return device.kind == "emulated" and (device.is_offered or was_used)


def runtime_repairs(trace: Trace, project: Project, device: Device) -> list[Repair]:
    repairs = [
        Repair(**project.place(note.at), description=_DEBUGGER)
        for note in trace.notes
        if note.what == "debugger"
    ]
    if was_emulated(trace, device):
        first_use = next((note.at for note in trace.notes if note.what == "cuda"), NOWHERE)
        why = _NO_GPU if device.gpu is None else _KERNEL_FAILED
        why = _TOO_FEW_GPUS if device.is_for_ranks else why
        mps = _AS_CUDA * asks_for_mps(project.imported)
        repairs.append(Repair(**project.place(first_use), description=f"{why}, {_EMULATED}{mps}"))
    return repairs


def describe_limit(error: ErrorFact, where: str, device: Device) -> str | None:
    """The summary of a run that ended at something that only another machine can do."""
    if device.kind == "real" and details.NO_SUCH_GPU.search(error.message):
        return (
            f"The script needs a second GPU{where}, and a job has one. "
            "That is a limit of gradclinic, and not a bug in the script."
        )
    if error.type == "CudaEmulationLimit":
        what = error.message
    elif device.kind == "emulated" and details.NEEDS_A_GPU.search(error.message):
        what = "this use of CUDA"
    elif device.kind == "emulated" and details.NEEDS_A_GPU_KERNEL.search(error.message):
        what = "this operation in half precision"
    else:
        return None
    return (
        f"The script needs a real GPU{where}: gradclinic cannot emulate {what}. That is a limit "
        "of gradclinic, and not a bug in the script."
    )
