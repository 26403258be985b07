"""Runs one of our own functions in a job's process, in place of a script.

Parsers crash or stall on hostile text, so they get the same confinement as the text itself.
"""

import importlib
import json
import os
from typing import Any, NoReturn


def preload() -> None:
    """In the server that forks the calls, so that none of them pays for imports or caches."""
    importlib.import_module("gradclinic_worker.pipeline.warm_up").run()


def preload_with_torch() -> None:
    importlib.import_module("gradclinic_worker.fragments.stand_ins.search")


def run(request: dict[str, Any], result_fd: int) -> NoReturn:
    function = getattr(importlib.import_module(request["module"]), request["function"])
    with os.fdopen(result_fd, "w") as pipe:
        pipe.write(json.dumps(function(**request["arguments"]), default=sorted))  # a set as a list
    os._exit(0)
