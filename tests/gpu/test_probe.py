"""The probe on a real GPU."""

import pytest

from tests.gpu.probing import probe, send

pytestmark = pytest.mark.gpu
MB = 2**20


def test_the_self_test_passes():
    run = send({"gpu_self_test": True})
    assert run.exit_code == 0, run.stderr
    assert run.records[0]["name"] and run.records[0]["memory_bytes"] > 2**30


def test_the_timeline_agrees_with_the_allocator():
    run = probe("""
        import json, torch
        from torch import cuda
        on_host = torch.ones(10**8)
        layer = torch.nn.Linear(1024, 1024, bias=False).cuda()
        optimizer = torch.optim.Adam(layer.parameters())
        for step in range(3):
            optimizer.zero_grad()
            layer(torch.ones(4096, 1024, device="cuda")).tanh().sum().backward()
            optimizer.step()
        most = [cuda.max_memory_allocated(), cuda.max_memory_reserved()]
        print(json.dumps([*most, cuda.memory_allocated()]))
    """)
    peak_bytes, most_reserved_bytes, final_bytes = run.said
    assert (max(run.totals_bytes), run.totals_bytes[-1]) == (peak_bytes, final_bytes)
    assert max(chunk["most_reserved"] for chunk in run.chunks) == most_reserved_bytes
    reserved = [size for chunk in run.chunks for size in chunk["reserved"]]
    assert all(size >= total for size, total in zip(reserved, run.totals_bytes, strict=True))
    assert run.chunks[-1]["points"][-1][-5:-2] == pytest.approx([4 * MB, 4 * MB, 8 * MB], rel=0.25)
    assert run.facts["training"]["leaves"][0]["nonzero_gradients"] == 3


def test_other_threads_and_an_emptied_cache_are_counted():
    run = probe("""
        import json, threading, torch
        kept = []
        thread = threading.Thread(target=lambda: kept.append(torch.ones(2**24, device="cuda")))
        thread.start()
        thread.join()
        torch.ones(2**26, device="cuda")
        torch.cuda.empty_cache()
        print(json.dumps([torch.cuda.memory_allocated(), torch.cuda.memory_reserved()]))
    """)
    assert run.said == [run.totals_bytes[-1], run.chunks[-1]["reserved"][-1]] == [64 * MB] * 2


def test_an_error_in_backward_has_its_forward_line():
    run = probe("""
        import torch
        weight = torch.ones(4, device="cuda", requires_grad=True)
        hidden = weight.exp()
        hidden += 1
        hidden.sum().backward()
    """)
    failure = run.facts["failure"]
    assert "modified by an inplace operation" in failure["errors"][0]["message"]
    assert (failure["origin"]["node"], failure["origin"]["stack"]["spots"]) == ("ExpBackward0", [3])
    assert "Error detected in" not in run.stderr


def test_a_gradient_that_is_not_finite_is_noticed():
    run = probe("""
        import torch
        weight = torch.zeros(4, device="cuda", requires_grad=True)
        weight.sqrt().sum().backward()
    """)
    assert run.facts["numerics"]["first_gradient"]["spot"] == 3


def test_a_capped_card_runs_out_with_the_line_that_filled_it():
    code = """
        import torch
        kept = []
        while True:
            kept.append(torch.ones(2**23, device="cuda"))
    """
    run = probe(code, cap_bytes=300 * MB)
    error = run.facts["failure"]["errors"][0]
    assert error["type"] == "OutOfMemoryError"
    assert "CUDA out of memory. Tried to allocate 32.00 MiB" in error["message"]
    assert " is reserved by PyTorch but" in error["message"]
    assert run.chunks[-1]["lines"] == [[4, 288 * MB]]


def test_a_failed_kernel_is_reported_on_its_own_line():
    run = probe("""
        import torch
        table = torch.nn.Embedding(4, 2).cuda()
        rows = table(torch.tensor([1, 4], device="cuda"))
        print(rows)
    """)
    error = run.facts["failure"]["errors"][0]
    assert "device-side assert triggered" in error["message"]
    assert [frame["spot"] for frame in error["frames"] if frame["spot"]] == [3]


def test_the_seed_decides_the_cards_random_numbers():
    code = "import torch; print(torch.rand(1, device='cuda').item())"
    first, again, other = (probe(code, seed=seed).said for seed in (1, 1, 2))
    assert first == again != other


def test_cuda_starts_no_sooner_than_the_script_starts_it():
    code = """
        import os, torch
        if os.fork() == 0:
            print(torch.ones(3, device="cuda").sum().item(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert probe(code, cap_bytes=300 * MB).said == 3
