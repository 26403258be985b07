"""Turns what a sandbox printed as it failed to start into a reason and a remedy."""

import re
from collections.abc import Mapping
from pathlib import Path

from gradclinic_worker.model.errors import SandboxUnavailableError
from gradclinic_worker.sandbox.inside.limits import CANNOT_CONFINE

_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_CONTAINER_MARKS = (Path("/.dockerenv"), Path("/run/.containerenv"))
_MOUNTS = Path("/proc/self/mounts")
_SHOWN_CHARACTERS = 600
_NO_NAMESPACES = (
    r"namespace|[ug]id.map|setgroups|RTM_NEW|mount|pivot_root|slave|setpriv: setres|"
    r"^bwrap: .*not permitted"
)
_IN_DOCKER = (
    "Docker's defaults refuse the namespaces that the sandbox needs. With the profiles from "
    "gradclinic's docker/ folder, run on the host: sudo apparmor_parser -r "
    "docker/apparmor/gradclinic-worker (if it has AppArmor). Then start the container as a user "
    "other than root, with: --security-opt seccomp=docker/seccomp.json --security-opt "
    "apparmor=gradclinic-worker --security-opt systempaths=unconfined"
)
_ON_UBUNTU = (
    "AppArmor keeps bubblewrap from using namespaces, as it does on stock Ubuntu 24.04. From "
    "gradclinic's repository, run: sudo install -m 644 docker/apparmor/gradclinic-bwrap "
    "/etc/apparmor.d/ && sudo apparmor_parser -r /etc/apparmor.d/gradclinic-bwrap"
)
_ELSEWHERE = (
    "This system does not let an unprivileged user create the namespaces that the sandbox needs. "
    "Make sure that `sysctl user.max_user_namespaces` is not 0, nor "
    "`sysctl kernel.unprivileged_userns_clone` where it exists. docs/security.md has the remedies "
    "for Ubuntu and for Docker."
)
_REMEDIES = {
    r"libseccomp": "Install the system package: apt-get install libseccomp2",
    r"^bwrap: Unknown option": "Install bubblewrap 0.7 or later.",
    r"Landlock": "This tier needs Linux 6.2 or later, with `landlock` in its list of security "
    "modules (the lsm= boot parameter).",
    r"a script could": "Do not run scripts on this machine, and report this to gradclinic.",
    r"setpriv: .*(capab|secure)": "Start gradclinic as a user other than root.",
    r"self-test": "Install a torch release that gradclinic supports: pip install torch==2.13.0",
    r"Permission ?(denied|Error)|No module named": "When root starts gradclinic, the sandbox runs "
    "as `nobody`. Make the interpreter's and the packages' own files readable by all "
    "(chmod -R a+rX); folders above them may stay private.",
}
_GPU_REMEDIES = {
    r"build without CUDA": "Install a CUDA build of torch: docs/gpu.md says how.",
    r"driver.* too old|insufficient|no kernel image": "Install a build of torch whose CUDA version "
    "suits both the driver and the GPU.",
    r"out of memory|busy or unavailable": "Another program has the GPU. `nvidia-smi` says which.",
}
_GPU_ELSEWHERE = (
    "If `python -c 'import torch; torch.ones(1).cuda()'` fails too, fix the driver or torch. If "
    "it works, check that all users may read and write /dev/nvidia*; failing that, the sandbox's "
    "GPU policy lacks something that this driver needs, so please report it."
)
_COVERED_PROC = (
    "NVIDIA's container runtime has mounted over a part of /proc, and the kernel then refuses the "
    "sandbox a new one. Give the container its GPU through CDI, as docs/docker.md describes."
)


class TierRefusedError(SandboxUnavailableError):
    """This machine does not offer a tier. Only this, and no accident, leads to a weaker one."""

    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(f"The sandbox cannot start: {reason}\n{remedy}")
        self.reason = reason
        self.remedy = remedy


def failure_from(printed: str) -> SandboxUnavailableError:
    lines = printed.strip().splitlines()
    last_line = lines[-1] if lines else "it ended without a message"
    reason = last_line.removeprefix(CANNOT_CONFINE)[-_SHOWN_CHARACTERS:]
    is_from_confining = last_line.startswith((CANNOT_CONFINE, "bwrap: ", "setpriv: "))
    if is_from_confining and re.search(_NO_NAMESPACES, reason):
        return TierRefusedError(reason, _how_to_allow_namespaces())
    remedy = next(
        (remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, reason)),
        "Check that `python -c 'import torch'` works for this user.",
    )
    if last_line.startswith((CANNOT_CONFINE, "bwrap: Unknown option", "setpriv: ")):
        return TierRefusedError(reason, remedy)
    return SandboxUnavailableError(f"The sandbox cannot start: {reason}\n{remedy}")


def gpu_failure_from(gpu_file: Path, printed: str) -> SandboxUnavailableError:
    """No refusal of a tier: the next one has the same driver and the same policy."""
    reason = (printed.strip().splitlines() or ["it ended without a message"])[-1][
        :_SHOWN_CHARACTERS
    ]
    known = (remedy for pattern, remedy in _GPU_REMEDIES.items() if re.search(pattern, reason))
    return SandboxUnavailableError(
        f"The GPU {gpu_file} failed its self-test: {reason}\n{next(known, _GPU_ELSEWHERE)}"
    )


def explain_refusals(refusals: Mapping[str, TierRefusedError]) -> str:
    """Takes each refusal by its tier's name."""
    reasons = [f"The {name} tier is refused: {each.reason}" for name, each in refusals.items()]
    return "\n".join([*reasons, *dict.fromkeys(each.remedy for each in refusals.values())])


def _how_to_allow_namespaces() -> str:
    if _MOUNTS.exists() and b" /proc/driver/nvidia" in _MOUNTS.read_bytes():
        return _COVERED_PROC
    if any(mark.exists() for mark in _CONTAINER_MARKS):
        return _IN_DOCKER
    if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1":
        return _ON_UBUNTU
    return _ELSEWHERE
