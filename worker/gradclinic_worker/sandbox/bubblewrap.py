"""The command that starts the fork server inside bubblewrap.

The interpreter and its libraries are mounted at fixed places under /opt. So it does not matter
where they lie on the host (below a 0700 home, or under /tmp, which each job covers with its own),
and no traceback shows a host's path.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from gradclinic_worker.sandbox.accounts import become_nobody
from gradclinic_worker.sandbox.exposure import MOUNT_ROOT, Exposure
from gradclinic_worker.sandbox.gpus import SHARED_DEVICES
from gradclinic_worker.sandbox.inside.limits import TMPFS_BYTES, TMPFS_FOLDERS
from gradclinic_worker.sandbox.installation import (
    DRIVER_PATHS,
    SYSTEM_PATHS,
    Installation,
    find_program,
    is_reachable_by_all,
)

_PYTHON_HOME = Path("/opt/python")
_PACKAGE_ROOT = Path("/opt/gradclinic")
_STAGED_ROOT = Path("/tmp/read")
_DEVICES = {
    "/dev/null": "/dev/null",
    "/dev/random": "/dev/random",
    "/dev/urandom": "/dev/urandom",
    # It reads as zeros too, but cannot be mapped, which would make memory that no limit counts.
    "/dev/zero": "/dev/full",
}
_STREAMS = ("stdin", "stdout", "stderr")

Mounts = dict[Path, Path]
"""Each place in the sandbox, and the host's path that appears there."""


def forking_command(host: Installation) -> list[str]:
    """Each job mounts its own folders over these. joblib tests `/dev/shm` as it is imported."""
    return _command(host, [word for folder in TMPFS_FOLDERS for word in ("--tmpfs", folder)])


def single_use_command(host: Installation) -> list[str]:
    options = ["--as-pid-1"]
    for folder in TMPFS_FOLDERS:
        options += ["--size", str(TMPFS_BYTES), "--tmpfs", folder]
    return _command(host, options)


def _command(host: Installation, options: Sequence[str]) -> list[str]:
    bwrap = find_program("bwrap", package="bubblewrap")
    inside, mounts = _relocate(host)
    command = [str(bwrap)]
    exposure = host.exposure or Exposure()
    shown = exposure.mount_options(MOUNT_ROOT) if exposure.readable else []
    if os.geteuid() == 0:
        command, mounts = _drop_root(bwrap, mounts, exposure)
        shown = ["--ro-bind", str(_STAGED_ROOT), str(MOUNT_ROOT)] if shown else []

    command += ["--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000"]
    command += ["--hostname", "sandbox", "--chdir", "/", "--proc", "/proc"]
    for path in SYSTEM_PATHS + (DRIVER_PATHS if host.gpu_file else ()):
        command += ["--ro-bind-try", path, path]
    for target, source in mounts.items():
        command += ["--ro-bind", str(source), str(target)]
    command += [*shown, *exposure.link_options()]
    for name, device in _devices(host.gpu_file).items():
        command += ["--dev-bind", device, name]
    command += ["--symlink", "/proc/self/fd", "/dev/fd"]
    for fd, name in enumerate(_STREAMS):
        command += ["--symlink", f"/proc/self/fd/{fd}", f"/dev/{name}"]
    command += [*options, "--remount-ro", "/"]
    for name, value in inside.environment().items():
        command += ["--setenv", name, value]
    return [*command, *inside.fork_server_command()]


def _devices(gpu_file: Path | None) -> dict[str, str]:
    """CUDA takes the GPUs whose files it can open for all that there are."""
    if gpu_file is None:
        return _DEVICES
    drivers = {
        f"/dev/{name}": str(gpu_file.with_name(name)) for name in (gpu_file.name, *SHARED_DEVICES)
    }
    # The driver maps shared memory, which the warden then counts.
    return {**_DEVICES, **drivers, "/dev/zero": "/dev/zero"}


def _relocate(host: Installation) -> tuple[Installation, Mounts]:
    mounts = {_PYTHON_HOME / folder.name: folder for folder in host.library_folders}
    site_folders = []
    for index, folder in enumerate(host.site_folders):
        if any(folder.is_relative_to(library) for library in host.library_folders):
            # conda's packages reach the libraries beside the interpreter by relative links.
            site_folders.append(_PYTHON_HOME / folder.relative_to(host.home))
        else:
            site_folders.append(Path(f"/opt/libraries/{index}/site-packages"))
            mounts[site_folders[-1]] = folder
    mounts[Path("/etc/hosts")] = (
        host.package / "sandbox/hosts"
    )  # so that `localhost` has an address
    inside = Installation(
        interpreter=_PYTHON_HOME / "bin" / host.interpreter.name,
        home=_PYTHON_HOME,
        site_folders=site_folders,
        package=_PACKAGE_ROOT / host.package.name,
        gpu_file=host.gpu_file,
    )
    return inside, {**mounts, inside.interpreter: host.interpreter, inside.package: host.package}


def _drop_root(bwrap: Path, mounts: Mounts, exposure: Exposure) -> tuple[list[str], Mounts]:
    """Have root stage the mounts where `nobody` can reach them, then become `nobody`."""
    command = [str(bwrap), "--dev-bind", "/", "/", "--tmpfs", "/tmp", "--chdir", "/"]
    staged = {target: Path(f"/tmp/{index}") for index, target in enumerate(mounts)}
    for target, source in mounts.items():
        command += ["--ro-bind", str(source), str(staged[target])]
    command += exposure.mount_options(_STAGED_ROOT)
    if bwrap.is_relative_to("/tmp") or not is_reachable_by_all(bwrap):
        command += ["--ro-bind", str(bwrap), "/tmp/bwrap"]
        bwrap = Path("/tmp/bwrap")
    return [*command, *become_nobody(), str(bwrap)], staged
