import pytest

from gradclinic.render.markdown import render_markdown
from gradclinic.render.text import render_text
from gradclinic_worker.model.submission import Options, Submission
from gradclinic_worker.pipeline import diagnosis

SMALL = {"memory_mb": 128}


def fills(report):
    return [card.iteration if card.fills else "fits" for card in report.memory.prediction.cards]


def test_a_growing_graph_is_counted_on_fake_tensors(diagnose):
    report = diagnose(
        """
        import torch
        layer = torch.nn.Linear(1000, 1, bias=False).cuda()
        total = 0
        for step in range(30):
            batch = torch.empty(250_000, 1000, device=layer.weight.device)
            total += layer(batch).sum()
            print(f"{total.item() / 2:.2f}")
        total.backward()
        """,
        **SMALL,
    )
    prediction = report.memory.prediction
    assert report.memory.predicted_peak_bytes == pytest.approx(30e9, rel=0.003)
    assert (prediction.method, prediction.line, prediction.line_bytes) == ("fake-tensors", 5, 30e9)
    assert fills(report) == [8, 16, 24, "fits"]
    for text in (render_text(report), render_markdown(report)):
        assert "needs about 30.1 GB" in text
        assert "16 GB GPU: full at iteration 16 of the loop on line 4" in text


def test_a_shuffled_loader_and_an_optimizer_run_on_fake_tensors(diagnose):
    report = diagnose(
        """
        import torch
        from torch.utils.data import DataLoader
        layer = torch.nn.Linear(50_000, 10_000, bias=False)
        optimizer = torch.optim.SGD(layer.parameters(), 0.1, momentum=0.9)
        for batch in DataLoader(torch.rand(4, 50_000), 2, shuffle=True, num_workers=1):
            optimizer.zero_grad()
            layer(batch).sum().backward()
            optimizer.step()
        """,
        **SMALL,
    )
    assert report.memory.predicted_peak_bytes == pytest.approx(3 * 2e9, rel=0.001)
    assert "ran to its end" in report.memory.prediction.explanation


def test_a_long_loop_that_grows_evenly_is_extrapolated_to_its_end(diagnose):
    report = diagnose(
        """
        import torch
        weight, total = torch.ones(10**7, requires_grad=True), 0
        for step in range(100_000):
            total += weight.exp().sum()
        total.backward()
        """,
        **SMALL,
    )
    assert report.memory.predicted_peak_bytes == pytest.approx(4e12, rel=0.001)
    assert report.memory.prediction.method == "extrapolation"
    assert fills(report) == [199, 399, 599, 1999]


def test_no_time_is_spent_on_checkpointing_a_loop_that_could_never_finish(sandbox):
    code = (
        b"import torch\n"
        b"def forward(weight, total=0):\n"
        b"    for step in range(10**7):\n"
        b"        total = total + weight.exp().sum()\n"
        b"    return total\n"
        b"forward(torch.ones(2**19, requires_grad=True)).backward()\n"
    )
    said = []
    report = diagnosis.diagnose(Submission(code, Options(**SMALL)), sandbox, said.append)
    messages = [progress.message for progress in said]
    assert "checkpoint the body of the loop" in report.findings[0].explanation
    assert "To finish, the script would need at least 21 TB" in messages
    assert not [message for message in messages if "Trying: Checkpoint" in message]


def test_an_endless_loop_has_its_growth_and_no_peak(diagnose):
    report = diagnose(
        """
        import torch
        kept = []
        while True:
            kept.append(torch.ones(500_000))
        """,
        **SMALL,
    )
    assert report.memory.predicted_peak_bytes is None
    assert report.memory.prediction.growth_bytes_per_iteration == 2_000_000
    assert fills(report)[-1] == 40_001


def test_a_training_loop_that_times_out_is_diagnosed_from_the_steps_that_ran(diagnose):
    report = diagnose(
        """
        import time, torch
        weight, kept = torch.ones(25_000, requires_grad=True), []
        for step in range(1_000_000):
            output = weight * 2
            output.sum().backward()
            weight.grad = None
            kept.append(output.detach())
            time.sleep(0.005)
        """,
        timeout_s=2,
    )
    assert report.outcome == "timeout" and report.findings
    assert report.memory.prediction.growth_bytes_per_iteration == 100_000
    assert report.memory.predicted_peak_bytes == pytest.approx(100e9, rel=0.001)


def test_it_says_why_there_is_no_estimate(diagnose):
    report = diagnose("import torch\nbytearray(10**11)", **SMALL)
    assert report.memory.predicted_peak_bytes is None
    assert "something other than tensors" in report.memory.prediction.explanation
    assert "There is no estimate" in render_markdown(report)


def test_a_lower_bound_is_not_the_need_and_clears_no_card(diagnose):
    code = """
        import torch
        scores = torch.rand(10**8)
        torch.ones(int(scores.max() * 10**9))
    """
    report = diagnose(code, **SMALL)
    assert report.memory.prediction.is_lower_bound and "fits" not in fills(report)
    for text in (render_text(report), render_markdown(report)):
        assert "would need at least" in text
        assert "need about" not in text and "large enough" not in text
