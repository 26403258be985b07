"""A virtual environment with what `pip install .` gives, and none of what only Unix has."""

import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[2]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
# Libraries choose their way by platform, and on Linux may use these. gradclinic's own code may not.
GUARD = """\
import builtins, os, select, signal, socket, sys

MODULES = {"fcntl", "grp", "pty", "pwd", "resource", "syslog", "termios", "tty"}
NAMES = {
    os: "O_NOFOLLOW O_PATH fork geteuid getuid killpg pread pwrite register_at_fork "
    "sched_getaffinity set_blocking uname",
    select: "epoll poll",
    signal: "SIGALRM SIGBUS SIGCHLD SIGHUP SIGKILL SIGPIPE SIGSYS SIGXCPU SIGXFSZ",
    socket: "AF_UNIX SOCK_SEQPACKET send_fds",
}
real_import = builtins.__import__


def guarded_import(name, globals=None, *rest, **named):
    module = real_import(name, globals, *rest, **named)
    if not str((globals or {}).get("__name__")).startswith("gradclinic"):
        return module
    if name in MODULES:
        raise ModuleNotFoundError(f"{name} is for Unix only")
    if module not in NAMES:
        return module
    view = type(sys)(name)
    absent = NAMES[module].split()
    vars(view).update((key, it) for key, it in vars(module).items() if key not in absent)
    return view


builtins.__import__ = guarded_import
"""


def needed_by(requirements):
    """The installed distributions that pip would take for them."""
    found, pending = {}, [(Requirement(text), "") for text in requirements]
    for requirement, extra in pending:
        if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
            continue
        installed = distribution(requirement.name)
        for wanted in ("", *requirement.extras):
            if (installed.name, wanted) not in found:
                found[installed.name, wanted] = installed
                pending += [(Requirement(text), wanted) for text in installed.requires or ()]
    return {name.lower(): installed for (name, _), installed in found.items()}


def make_environment(home, *more):
    """Of links to this environment's files, so that it needs no network. Returns its Python."""
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/*/site-packages")
    installed = Path(sysconfig.get_path("purelib"))
    distributions = [
        *needed_by([*PROJECT["dependencies"], *more]).values(),
        distribution("gradclinic"),
    ]
    tops = {file.parts[0] for each in distributions for file in each.files}
    for name in tops - {"..", "__pycache__"}:
        (packages / name).symlink_to(installed / name)
    (packages / "not_unix.py").write_text(GUARD)
    (packages / "not_unix.pth").write_text("import not_unix\n")
    return home / "bin/python"
