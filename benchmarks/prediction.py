"""The error of an estimate, against the measured peak of the same script on the CPU.

python benchmarks/prediction.py
python benchmarks/prediction.py benchmarks/cases/fit/*.py

It checks what the estimate takes from torch itself: shapes, and when each tensor is freed. The
model of the GPU's kernels is off, so it does not check that.
"""

import math
import statistics
import sys
from pathlib import Path

from gradclinic_worker.analysis.estimate import Estimate
from gradclinic_worker.analysis.prediction import estimator_for
from gradclinic_worker.fragments.preparation import Prepared
from gradclinic_worker.model.submission import Options
from gradclinic_worker.model.wording import format_bytes
from gradclinic_worker.runs.launcher import Launcher
from gradclinic_worker.runs.run import Run
from gradclinic_worker.runs.runner import Runner
from gradclinic_worker.sandbox import Sandbox
from gradclinic_worker.source.project import Project

_START = """
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint_sequential
torch.backends.mkldnn.enabled = False
model = {model}
"""
_MLP = "nn.Sequential(nn.Linear(784, 1024), nn.ReLU(), nn.Dropout(), nn.Linear(1024, 1024))"
MODELS = {
    "MLP": (_MLP, "model(torch.rand(512, 784))"),
    "CNN": (
        "nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(),"
        " nn.MaxPool2d(2), nn.Conv2d(32, 64, 1), nn.GroupNorm(8, 64), nn.SiLU(),"
        " nn.Upsample(scale_factor=2), nn.Conv2d(64, 8, 1))",
        "model(torch.rand(32, 3, 32, 32))",
    ),
    "GRU": ("nn.GRU(64, 128, 2, batch_first=True)", "model(torch.rand(64, 20, 64))[0]"),
    "Transformer": (
        "nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 512, batch_first=True), 2)",
        "model(torch.rand(16, 64, 128))",
    ),
    "Checkpointed": (
        "nn.Sequential(*(nn.Sequential(nn.Linear(256, 256), nn.GELU()) for _ in range(8)))",
        "checkpoint_sequential(model, 4, torch.rand(2048, 256), use_reentrant=False)",
    ),
    "Embedding": (
        "nn.Sequential(nn.Embedding(5000, 256), nn.LayerNorm(256), nn.Linear(256, 1000))",
        "model(torch.randint(5000, (16, 128))).log_softmax(2)",
    ),
}
_TRAINING = """
optimizer = torch.optim.{optimizer}(model.parameters(), 0.001)
for step in range(3):
    optimizer.zero_grad()
    {output}.square().mean().backward()
    optimizer.step()
"""
_LEAKING = """
total = 0
for step in range(6):
    total += {output}.square().mean()
"""
LOOPS = {
    **{name: _TRAINING.replace("{optimizer}", name) for name in ("SGD", "AdamW", "RMSprop")},
    "Graphs kept": _LEAKING,
}


def measure(code: str, sandbox: Sandbox) -> tuple[int, Estimate]:
    """The measured peak and the estimate."""
    project = Project(code, Prepared.untouched(code).lines)
    run = Run(Launcher(project, Options(timeout_s=120, fix=False), Runner(sandbox, math.inf)))
    estimate = estimator_for(run).estimate("host")
    if run.outcome != "ok" or estimate is None:
        raise RuntimeError(f"This script did not run to its end:\n{code}")
    return run.memory.peak_bytes, estimate


def compare_scripts(paths: list[Path]) -> None:
    print("| Script | Measured | Error | Gap |\n|---|---|---|---|")
    with Sandbox() as sandbox:
        for path in paths:
            measured, estimate = measure(path.read_text(), sandbox)
            error, gap = estimate.needs_bytes / measured - 1, next(iter(estimate.gaps), "")
            print(f"| {path.stem} | {format_bytes(measured)} | {error:+.1%} | {gap} |", flush=True)


def compare_models() -> None:
    print(f"| Model | {' | '.join(LOOPS)} |\n{'|---' * (len(LOOPS) + 1)}|")
    errors = []
    with Sandbox() as sandbox:
        for name, (model, output) in MODELS.items():
            cells = []
            for loop in LOOPS.values():
                code = _START.format(model=model) + loop.format(output=output)
                measured, estimate = measure(code, sandbox)
                if estimate.gaps:
                    raise RuntimeError(f"{estimate.gaps[0]}\n{code}")
                errors.append(error := estimate.needs_bytes / measured - 1)
                cells.append(f"{error:+.1%} of {format_bytes(measured)}")
            print(f"| {name} | {' | '.join(cells)} |")
    sizes = list(map(abs, errors))
    print(f"\nMedian error: {statistics.median(sizes):.1%}. Largest: {max(sizes):.1%}.")


if __name__ == "__main__":
    if paths := list(map(Path, sys.argv[1:])):
        compare_scripts(paths)
    else:
        compare_models()
