"""Checks, in a confined process, that the GPU works and that the probe can follow it."""

import json
import os
import sys
import threading
import time
import traceback
from typing import NoReturn

import torch

from gradclinic_worker.probe import private, tensors
from gradclinic_worker.probe.gpu import start
from gradclinic_worker.probe.gpu.allocations import CachingAllocator

_CAP_BYTES = 256 * 2**20


def run(result_fd: int) -> NoReturn:
    start.reveal()
    start.cap(_CAP_BYTES)
    start.keep_backward_on_its_thread()
    for check in (_driver, _kernels, _pinned_memory, _allocator, _backward, _memory_cap):
        try:
            check()
        except Exception as error:
            traceback.print_exc()
            what = check.__name__.strip("_").replace("_", " ")
            reason = (
                str(error).strip().partition("\n")[0] or "torch behaves otherwise than expected"
            )
            print(f"{what}, on torch {torch.__version__}: {reason}", file=sys.stderr)
            os._exit(1)
    facts = {"name": torch.cuda.get_device_name(0), "memory_bytes": torch.cuda.mem_get_info(0)[1]}
    os.write(result_fd, json.dumps(facts).encode())
    os._exit(0)


def _driver() -> None:
    assert torch.version.cuda, "this is a build without CUDA"
    torch.cuda.init()
    assert torch.cuda.device_count() == 1, "the sandbox does not show exactly one GPU"


def _kernels() -> None:
    """torch's own, cuBLAS's and cuDNN's."""
    ones = torch.ones(8, 8, device="cuda")
    assert (ones @ ones).sum().item() == 512
    assert torch.conv2d(ones[None, None], ones[None, None]).item() == 64
    assert tensors.magnitude(ones) == 8


def _pinned_memory() -> None:
    assert torch.ones(2**20).pin_memory().cuda().sum().item() == 2**20


def _allocator() -> None:
    allocator = CachingAllocator()
    private.start_allocator_events(True)
    before_ns = time.time_ns()
    block = torch.empty(1000, dtype=torch.uint8, device="cuda")
    address, live = block.data_ptr(), allocator.live_blocks()
    allocated_bytes, reserved_bytes = allocator.totals_bytes()
    del block
    torch.empty(1000)
    events = allocator.stop_events()
    on_gpu = [event[1:] for event in events if event[3] is not None]
    assert on_gpu == [(address, 1024, reserved_bytes), (address, -1024, reserved_bytes)]
    assert [event[2] for event in events if event[3] is None] == [4000, -4000]
    assert live[address] == 1024 and sum(live.values()) == allocated_bytes
    assert abs(events[0][0] - before_ns) < 30e9  # the same clock as the line log's


def _backward() -> None:
    threads = []
    result = torch.ones(2, device="cuda", requires_grad=True).exp()
    result.register_hook(lambda _: threads.append(threading.get_ident()))
    result.sum().backward()
    assert threads == [threading.get_ident()], "it runs on another thread"


def _memory_cap() -> None:
    try:
        torch.empty(2 * _CAP_BYTES, dtype=torch.uint8, device="cuda")
    except torch.OutOfMemoryError:
        return
    raise AssertionError("the allocator goes past it")
