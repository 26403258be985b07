"""`gpu_memory_mb` under emulation."""

import pytest

MB = 2**20


def test_a_capped_card_fills_and_the_report_says_with_what(diagnose):
    report = diagnose(
        """
        import torch
        layer = torch.nn.Linear(1024, 1024, bias=False).cuda()
        on_host = torch.ones(20 * 2**20)
        state = torch.ones(256, 1024, device="cuda")
        print(torch.nn.Sequential(*[layer] * 100)(state))
        """,
        gpu_memory_mb=16,
    )
    assert report.outcome == "out-of-memory" and "GPU memory on line 5" in report.summary
    assert report.traceback.type == "OutOfMemoryError"
    assert "Tried to allocate 1024.00 KiB" in report.traceback.message
    assert report.memory.peak_bytes == report.memory.device_bytes == 16 * MB
    assert report.memory.is_device_full
    finding = report.findings[0]
    assert (finding.code, finding.line) == ("out-of-memory", 5)
    assert (finding.evidence["requested_bytes"], finding.evidence["limit_bytes"]) == (MB, 16 * MB)
    assert "of activations saved for backward" in finding.explanation
    assert "4.19 MB of parameters" in finding.explanation
    assert report.memory.predicted_peak_bytes == pytest.approx((105 + 32) * MB, rel=0.001)  # cuBLAS
    assert [card.fills for card in report.memory.prediction.cards] == [True] + [False] * 4


def test_a_script_can_catch_the_error_and_go_on(diagnose):
    report = diagnose(
        """
        import torch
        def fits(work):
            try:
                work()
            except torch.cuda.OutOfMemoryError:
                return False
            return True
        print(torch.cuda.get_device_properties(0).total_memory, *torch.cuda.mem_get_info())
        for size_mb in (2**20, 9, 8):
            print(fits(lambda: torch.empty(size_mb * 2**18, device="cuda")))
        print(fits(lambda: torch.empty(9 * 2**18)))
        weight = torch.ones(5 * 2**18, device="cuda", requires_grad=True)
        print(fits(lambda: weight.logsumexp(0)), fits(lambda: weight.sum().backward()))
        weight.grad = None
        print(torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated())
        """,
        gpu_memory_mb=8,
    )
    assert report.outcome == "ok"
    card, *sizes, on_host, hidden, figures = report.stdout.splitlines()
    assert card.split() == [str(8 * MB)] * 3
    assert (sizes, on_host) == (["False", "False", "True"], "True")
    assert hidden == "False False"  # a kernel's own temporary, and a gradient
    assert figures == f"{5 * MB} {8 * MB}"


def test_the_hosts_limit_is_still_told_from_the_cards(diagnose):
    report = diagnose(
        "import torch\ntorch.ones(1).cuda()\ntorch.ones(2**30)", gpu_memory_mb=8, memory_mb=128
    )
    assert "its limit is 128 MiB (134 MB)" in report.summary
    assert not report.memory.is_device_full
    assert "The limit is 128 MiB (134 MB)" in report.findings[0].explanation
    assert report.findings[0].evidence["limit_bytes"] == 128 * MB
