"""Runs the script on fake tensors, and records the memory that it would need."""

import os
import sys
import weakref
from bisect import bisect
from collections.abc import Callable
from pathlib import Path
from time import process_time
from typing import Any, Literal

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from gradclinic_worker.probe import data_loading
from gradclinic_worker.probe.cuda import allocator
from gradclinic_worker.probe.cuda.autocast import on_cpu
from gradclinic_worker.probe.cuda.emulation import CudaEmulation, emulation_of
from gradclinic_worker.probe.observer import Observer
from gradclinic_worker.probe.patching import is_ours, wrap
from gradclinic_worker.probe.prediction import (
    autocast,
    gpu_choices,
    one_rank,
    patches,
    syntax,
    workspaces,
)
from gradclinic_worker.probe.prediction.caching_allocator import UNIT_BYTES, CachingAllocator
from gradclinic_worker.probe.prediction.kernels import Kernels
from gradclinic_worker.probe.prediction.ledger import Block, Ledger
from gradclinic_worker.probe.prediction.loops import Loops, in_library
from gradclinic_worker.probe.prediction.made_up_values import MadeUpValues
from gradclinic_worker.probe.prediction.model_calls import ModelCalls
from gradclinic_worker.probe.prediction.rewriting import Rewriter
from gradclinic_worker.probe.prediction.storages import Storages
from gradclinic_worker.probe.session import Session
from gradclinic_worker.probe.spots import Json

# The rest of the time is for the code after a loop that would not end.
_LOOPS_SHARE_OF_TIME = 0.6
_MAX_LISTED = 16


class Forecast(Observer):
    name = "forecast"

    def __init__(
        self,
        session: Session,
        placement: Literal["as-written", "gpu", "host"],
        cards_bytes: list[int],
        rooms_bytes: list[int],
        forced: list[tuple[int, bool]] | None = None,
        batch_size: int | None = None,
        is_peak_early: bool = False,
        processes: int = 1,
    ) -> None:
        """See `ForecastLens`."""
        super().__init__(session)
        self._placement, self._rooms_bytes, self._batch_size = placement, rooms_bytes, batch_size
        self._host = Ledger(1, cards_bytes, self._describe_moment)
        self._gpu = Ledger(UNIT_BYTES, cards_bytes, self._describe_moment)
        ledgers = self._host, self._gpu
        self._rewriter = rewriter = Rewriter(session.code.first_spots)
        self._made_up = MadeUpValues(session.code, rewriter)
        self._storages = Storages(self._made_up.allocation_spot)
        borrowed = (lambda *_: []) if placement == "host" else workspaces.borrowed_bytes
        home = self._gpu if placement == "gpu" else self._host
        self._kernels = Kernels(
            self._storages, self._choose_ledger, home, self._gpu, borrowed, self._made_up
        )
        self._calls = ModelCalls(session.code, self._storages, self._kernels, ledgers)
        self._loops = Loops(
            *(session.code, rewriter, ledgers, self._kernels, self._calls),
            dict(forced or ()),
            process_time() + session.time_budget_s * _LOOPS_SHARE_OF_TIME,
        )
        self._processes = processes
        self._loops.is_peak_early = is_peak_early
        self._emulation: CudaEmulation | None = None

    def start(self) -> None:
        self.session.engine.is_resting = True
        self.session.origins.rest()
        self._emulation = emulation = emulation_of(self.session)
        if emulation:
            emulation.operations.capacity = None  # this run is to go past it
            emulation.operations.run_in_autocast = _run_in_autocast
            self._gpu.on_change = emulation.usage.change
            wrap(torch.cuda, "empty_cache", lambda _: self._gpu.empty_cache())
        note = self._calls.kinds.add
        if self._placement == "host":
            wrap(torch.nn.LSTM, "__init__", self._noting("fused_cpu_lstm"))
        else:
            gpu_choices.install(note)
            wrap(torch.autocast, "__enter__", self._enter_autocast)
        data_loading.do_without_workers()
        wrap(DataLoader, "__iter__", self._note_loader)
        wrap(DataLoader, "__iter__", in_library(self._loops, self._is_called_by_script))
        if self._batch_size:
            patches.fill_batches(self._batch_size)
        patches.simplify(note)
        one_rank.install(self._processes, emulation, note)
        patches.keep_files_in_memory(self._storages)
        self._made_up.install(self._storages)
        self._calls.install()
        self._rewriter.install(self._loops)

    def before_script(self, path: Path) -> None:
        self.session.lines.stop()  # each allocation finds its own line, which is much cheaper
        self._kernels.install()

    def parameter_made(self, parameter: Tensor) -> None:
        self._calls.parameters.append(weakref.ref(parameter))

    def optimizer_made(self, optimizer: Optimizer) -> None:
        made = {"kind": type(optimizer).__name__, "stack": self.session.code.stack().describe()}
        self._calls.optimizers.append(made)

    def facts(self, error: BaseException | None) -> Json:
        self._calls.sort_weights()
        trees, code = self._rewriter.trees, self.session.code
        stopped = [code.spot_of(each) for each in reversed(self.session.frames(error))]
        branches, uses = self._made_up.branches(), self._made_up.uses
        is_cut_off = bool(stopped) and not isinstance(error, SystemExit)
        return {
            "host": self._host.describe_peak(),
            "gpu": self._gpu.describe_peak(),
            **self._play_allocator(),
            **self._calls.describe(),
            "stopped_at": stopped[-1] if stopped else 0,
            "is_cut_off": (error is not None and not is_cut_off)
            or (is_cut_off and not self._is_only_the_end_missing(stopped)),
            "lacked_memory": isinstance(error, MemoryError),
            "caught_at": self._loops.caught_at,
            "unsupported": self._kernels.unsupported,
            "cuts": [
                {**cut, "has_work_after": syntax.has_work_after(trees, cut["spots"], within=False)}
                for cut in self._loops.cuts[:_MAX_LISTED]
            ],
            "skipped_passes": min(self._loops.skipped_passes, 2**60),
            "backwards_to_peak": bisect(self._calls.backward_events, self._gpu.first_near_peak()),
            "work": min(self._kernels.multiplications + self._loops.skipped_multiplications, 2**60),
            "branches": sorted(branches, key=lambda each: not each["may_hide_more"])[:_MAX_LISTED],
            "made_up_sizes": self._made_up.sizes()[:_MAX_LISTED],
            "made_up_masks": sorted(uses["mask"])[:_MAX_LISTED],
            "made_up_indices": sorted(uses["indices"])[:_MAX_LISTED],
        }

    def _is_only_the_end_missing(self, stopped: list[int]) -> bool:
        """A plot or a report may fail, as the loops before it were cut short."""
        has_work = syntax.has_work_after(self._rewriter.trees, stopped, within=True)
        return self._calls.steps > 0 and not has_work

    def _play_allocator(self) -> Json:
        events, free = self._gpu.events, CachingAllocator()
        free.play(events)
        settings = os.environ.get("PYTORCH_ALLOC_CONF") or os.environ.get("PYTORCH_CUDA_ALLOC_CONF")
        if "expandable_segments:True" in (settings or ""):  # it maps pages of 20 MiB as it goes
            free.peak_allocated_bytes = self._gpu.peak_bytes
            free.peak_reserved_bytes = self._gpu.peak_bytes + 64 * 2**20

        def fits(room_bytes: int) -> bool:
            if not free.peak_allocated_bytes <= room_bytes < free.peak_reserved_bytes:
                return room_bytes >= free.peak_reserved_bytes
            return CachingAllocator(room_bytes).play(events)

        return {
            "allocated_bytes": free.peak_allocated_bytes,
            "reserved_bytes": free.peak_reserved_bytes,
            "fitting_rooms_bytes": list(filter(fits, self._rooms_bytes)),
        }

    def _choose_ledger(self, name: str, blocks: list[Block]) -> Ledger:
        """For the results of an operation on these blocks."""
        if self._placement != "as-written" or self._emulation is None:
            return self._gpu if self._placement == "gpu" else self._host
        if self._emulation.operations.whereabouts.place != allocator.HOST:
            return self._gpu
        is_on_gpu = name != "_to_copy" and any(each.ledger is self._gpu for each in blocks)
        return self._gpu if is_on_gpu else self._host

    def _describe_moment(self) -> Json:
        spot = self.session.code.stack().spot
        return self._loops.describe_moment() or {"spot": spot, "iteration": None}

    def _noting(self, kind: str) -> Callable[..., Any]:
        def run(real: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            self._calls.kinds.add(kind)
            return real(*args, **kwargs)

        return run

    def _note_loader(self, iterate: Callable[[Any], Any], loader: Any) -> Any:
        if size := loader.batch_size or getattr(loader.batch_sampler, "batch_size", 0):
            self._calls.note_batch_size(size)
        return iterate(loader)

    def _enter_autocast(self, enter: Callable[[Any], Any], scope: Any) -> Any:
        entered = enter(scope)
        if torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu"):
            self._calls.kinds.add("autocast")
            autocast.install()
        return entered

    def _is_called_by_script(self) -> bool:
        caller = sys._getframe()
        while caller.f_back and is_ours(caller.f_code.co_filename):
            caller = caller.f_back
        return caller.f_code.co_filename in self.session.code.first_spots


def _run_in_autocast(function: Callable[..., Any], name: str, args: Any, kwargs: Json) -> Any:
    with on_cpu(torch.get_autocast_dtype("cuda")):
        return function(*args, **kwargs)
