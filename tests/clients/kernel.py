"""A real Jupyter kernel, driven as a notebook's page drives it."""

import os
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

PATIENCE_S = 200


@dataclass
class Outputs:
    text: str = ""
    html: str = ""
    stdout: str = ""
    stderr: str = ""
    error: str = ""

    def add(self, message):
        content = message["content"]
        match message["msg_type"]:
            case "display_data" | "execute_result":
                self.text += content["data"].get("text/plain", "")
                self.html += content["data"].get("text/html", "")
            case "stream":
                setattr(self, content["name"], getattr(self, content["name"]) + content["text"])
            case "error":
                self.error = f"{content['ename']}: {content['evalue']}"


@contextmanager
def running_kernel(folder, python=sys.executable, **env):
    """Yields a function that runs cells, and returns the outputs of the last."""
    command = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]

    class Manager(KernelManager):
        kernel_spec = KernelSpec(argv=command, language="python")

    manager = Manager(connection_file=str(folder / "kernel.json"))
    manager.start_kernel(cwd=folder, env=os.environ | {"IPYTHONDIR": str(folder / "ipython")} | env)
    client = manager.client()

    def run(*cells):
        for cell in cells:
            outputs = Outputs()
            client.execute_interactive(
                cell, output_hook=outputs.add, timeout=PATIENCE_S, stop_on_error=False
            )
        return outputs

    try:
        client.start_channels()
        client.wait_for_ready(PATIENCE_S)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
