"""The checks behind `gradclinic doctor`. Each tries the real thing."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from gradclinic.background import commands
from gradclinic.bots.checkup import check_bot
from gradclinic_worker.model.errors import (
    DeviceUnavailableError,
    SandboxLostError,
    SandboxUnavailableError,
)
from gradclinic_worker.model.submission import Options, Submission
from gradclinic_worker.pipeline import diagnosis
from gradclinic_worker.sandbox import Sandbox, gpus

# What scripts commonly import: the package's `libraries` extra.
LIBRARIES = ("einops", "ipython", "matplotlib", "pandas", "psutil", "scikit-learn", "scipy", "tqdm")
LARGE_LIBRARIES = ("accelerate", "lightning", "peft", "transformers")
REDIS_TIMEOUT_S = 3
_TRIAL = """\
import torch
x = torch.ones(4, device={device!r}, requires_grad=True)
x.square().sum().backward()
"""


class Result(NamedTuple):
    subject: str
    state: Literal["ok", "limited", "broken"]
    text: str


def check_machine() -> Iterator[Result]:
    yield from _check_sandbox()
    yield _check_background()
    yield _check_store()
    for subject, is_ok, text in check_bot():
        yield Result(subject, "ok" if is_ok else "limited", text)


def _check_sandbox() -> Iterator[Result]:
    sandbox = Sandbox()
    try:
        sandbox.start()
        runtime = sandbox.runtime
        tier = f"{runtime.tier}\n{runtime.caveat}"
        yield Result("Sandbox", "limited" if runtime.caveat else "ok", tier)
        yield Result("Runtime", "ok", f"Python {runtime.python}, torch {runtime.torch}")
        yield _check_device(sandbox, "cpu")
        yield _check_gpu()
        yield _check_libraries(runtime.libraries)
    except (SandboxUnavailableError, SandboxLostError) as error:
        yield Result("Sandbox", "broken", str(error))
    finally:
        sandbox.close()


def _check_gpu() -> Result:
    try:
        with Sandbox(gpu_file=gpus.find_files()[0]) as sandbox:
            return _check_device(sandbox, "cuda")
    except (DeviceUnavailableError, SandboxUnavailableError, SandboxLostError) as error:
        return Result("CUDA", "limited", str(error))


def _check_device(sandbox: Sandbox, device: Literal["cpu", "cuda"]) -> Result:
    trial = Submission(_TRIAL.format(device=device).encode(), Options(device=device, fix=False))
    report = diagnosis.diagnose(trial, sandbox)
    if report.outcome == "ok":
        where = f", on the {report.environment.gpu}" if report.environment.gpu else ""
        return Result(device.upper(), "ok", f"A trial script ran and was recorded{where}.")
    return Result(
        device.upper(),
        "broken" if device == "cpu" else "limited",
        f"A correct trial script failed. {report.summary}\nCheck that `import torch` works in "
        f"{sys.executable}, and reinstall torch if it does not.",
    )


def _check_libraries(versions: Mapping[str, str]) -> Result:
    present = ", ".join(f"{name} {version}" for name, version in sorted(versions.items()))
    missing = " ".join(name for name in LIBRARIES if name not in versions)
    if not missing:
        larger = " ".join(name for name in LARGE_LIBRARIES if name not in versions)
        offer = f"\nFor scripts that need them: `{sys.executable} -m pip install {larger}`"
        return Result("Libraries", "ok", present + offer * bool(larger))
    remedy = f"To let scripts import the others, run `{sys.executable} -m pip install {missing}`"
    return Result("Libraries", "limited", f"{present}\n{remedy}".strip())


def _check_background() -> Result:
    if pid := commands.running_pid():
        text = (
            f"Process {pid} keeps a sandbox ready for the next command. `gradclinic stop` ends it."
        )
    else:
        text = "No process is keeping a sandbox ready."
    return Result("Background", "ok", text)


def _check_store() -> Result:
    if url := os.environ.get("GRADCLINIC_REDIS_URL"):
        return _check_redis_url(url)
    if program := shutil.which("redis-server") or shutil.which("valkey-server"):
        return Result("Redis", "ok", f"`gradclinic serve` will start {program}.")
    return Result(
        "Redis",
        "limited",
        "`gradclinic run` works without it, but `gradclinic serve` does not. Install it "
        "(`apt install redis-server`), or set GRADCLINIC_REDIS_URL.",
    )


def _check_redis_url(url: str) -> Result:
    import redis

    try:
        with redis.Redis.from_url(
            url, socket_timeout=REDIS_TIMEOUT_S, socket_connect_timeout=REDIS_TIMEOUT_S
        ) as client:
            client.ping()
    except (redis.RedisError, ValueError) as error:
        # The URL itself may hold a password, so it is not shown.
        return Result(
            "Redis",
            "limited",
            f"GRADCLINIC_REDIS_URL does not answer: {error}\n"
            "Correct it, or unset it to let `gradclinic serve` start its own.",
        )
    return Result("Redis", "ok", "The server in GRADCLINIC_REDIS_URL answers.")
