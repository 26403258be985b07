"""What the fork server calls: `preload` once, and `run` in each confined process."""

import contextlib
import importlib
import linecache
import sys
from pathlib import Path
from typing import NoReturn

import torch

from gradclinic_worker.probe import interpreter, private, script, self_test
from gradclinic_worker.probe.gpu import self_test as gpu_self_test
from gradclinic_worker.probe.observers import OBSERVERS
from gradclinic_worker.probe.origins import Origins
from gradclinic_worker.probe.patching import our_code
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.shared_status import SharedStatus
from gradclinic_worker.probe.spots import Json

TORCH_VERSION = str(torch.__version__)

_AROUND_A_SEEDING = (
    *("torch.random", "torch._compile", "torch._dynamo.eval_frame"),
    *("torch.cuda", "torch.cuda.random", "torch.xpu", "torch.xpu.random", "torch.mtia"),
)


def preload() -> None:
    """Pay once for what most scripts would load or set up on first use."""
    private.import_what_training_imports_lazily()
    for name in ("numpy.random", "torch.utils.checkpoint", "torch.utils.data"):
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    # Where there is a driver, a backward or a step would start it, and no fork could use it.
    if not Path("/dev/nvidiactl").exists():
        _train_a_little()
    private.make_room_for_bound_objects()
    _read_sources_of_a_seeding()
    script.keep_only_needed_exit_handlers()
    for code in our_code():
        private.keep_from_compiler(code)
    for entrance in (Session.aside, Origins.capture):
        private.keep_from_compiler(entrance.__code__, with_callees=True)


def after_imports() -> None:
    """In a fork server that has loaded further libraries."""
    script.keep_only_needed_exit_handlers()


def _read_sources_of_a_seeding() -> None:
    """`torch.manual_seed` formats its stack, and so reads each file in it."""
    for name in _AROUND_A_SEEDING:
        linecache.getlines(getattr(sys.modules.get(name), "__file__", ""))


def _train_a_little() -> None:
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())
    optimizer = torch.optim.Adam(model.parameters())
    for (batch,) in torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.ones(2, 2))):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(batch), batch).backward()
        optimizer.step()


def run(
    request: Json, trace_fd: int, shared_status: SharedStatus, time_budget_s: float
) -> NoReturn:
    """The request has `files` (the script first), a `seed`, and `observers` with their settings.

    The script's arguments are in `args`. Lenses that share the run are named in `awaited`.
    """
    if request.get("self_test"):
        self_test.run()
    if request.get("gpu_self_test"):
        gpu_self_test.run(trace_fd)
    path = script.lay_out(request["files"], request.get("args", ()))
    session = Session(list(request["files"]), trace_fd, shared_status, time_budget_s)
    session.awaited.update(request.get("awaited", ()))
    main = script.make_main_module(path)
    needed: Json = {"scratch": {}} if "layer" in request else {}  # to write over what is linked
    for name, settings in (request["observers"] | needed).items():
        session.observers.append(OBSERVERS[name](session, **settings))
    script.seed_everything(request["seed"])
    interpreter.hide_our_frames()
    session.start()
    for observer in session.observers:
        observer.before_script(path)
    status, error = script.execute(path, main)
    if error is not None:
        session.finish(error)
    script.shut_down()
    session.finish(None)
    del error
    script.release_variables(path, main)
    session.end(status)
