"""Tells the light client, which can only use a server, from a full install."""

import sys
from importlib.util import find_spec

from gradclinic._errors import GradclinicError

# Modules of the extra `full`. The sandbox looks for torch itself, and says more if it is missing.
SANDBOX = ("libcst", "pyflakes")
SERVICE = ("celery", "fastapi", "pydantic_settings", "redis")
_USE_A_SERVER = "To use a gradclinic server, add `--server URL`; in Python, use `Client(URL)`."


def require_full_install(modules: tuple[str, ...] = SANDBOX) -> None:
    if sys.platform != "linux":
        raise GradclinicError(
            f"This machine cannot run scripts, because the sandbox needs Linux. {_USE_A_SERVER}"
        )
    if not all(map(find_spec, modules)):
        raise GradclinicError(
            f"Only the light client is installed, and it cannot run scripts. {_USE_A_SERVER} "
            'To run them on this machine, run `pip install ".[full]"` in a clone of gradclinic.'
        )
