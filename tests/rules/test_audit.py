"""The audit covers the whole run, wherever in it a silent fault begins."""

import textwrap

import pytest

from tests.load import crowded_core
from tests.probe.marks import line_of

START = """\
import threading, torch
model, x, y = torch.nn.Linear(3, 1), torch.randn(64, 3), torch.randn(64)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
def train(loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
# Each has the finding, the wrong and the right expression, and the script.
FAULTS = {
    "after 22,000 operations on data": (
        "silent-broadcast",
        ("y", "y[:, None]"),
        """
        x = torch.stack([(torch.randn(3) * 2 + 1).abs() for _ in range(5500)])[:64]
        for _ in range(5):
            train((model(x) - {}).square().mean())  # here
        """,
    ),
    "after a loader's batches have become repeats": (
        "silent-broadcast",
        ("b", "b[:, None]"),
        """
        data = torch.utils.data.TensorDataset(x, x.sum(1))
        for number, (a, b) in enumerate(torch.utils.data.DataLoader(data, batch_size=4)):
            train((model(a)[:, 0] - b).square().mean())
            if number == 12:
                train((model(a) - {}).square().mean())  # here
        """,
    ),
    "in one late batch, on an old line": (
        "silent-broadcast",
        ("y", "y[:, None]"),
        """
        targets = [y[:, None]] * 500 + [{}] + [y[:, None]] * 20
        for target in targets:
            train((model(x) - target).square().mean())  # here
        """,
    ),
    "among batches of many sizes": (
        "silent-broadcast",
        ("(-1,)", "(-1, 1)"),
        """
        for size in range(2, 64):
            target = y[:size].view({} if size > 55 else (-1, 1))
            error = model(x[:size])
            train((error - target).square().mean())  # here
        """,
    ),
    "a term that is cut off late": (
        "no-grad-path",
        ("out.detach()", "out"),
        """
        for step in range(200):
            out = model(x)
            penalty = (out if step < 150 else {}).abs().mean()  # here
            train(out.square().mean() + 0.1 * penalty)
        """,
    ),
    "summed over one axis first": (
        "silent-broadcast",
        ("y", "y[:, None]"),
        "train((model(x) - {}).square().sum(1).mean())  # here",
    ),
    "after many optimizers": (
        "missing-zero-grad",
        ("pass", "last.zero_grad()"),
        """
        for _ in range(45):
            optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
            train(model(x).square().mean())
        model = torch.nn.Linear(3, 1)
        last = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(9):
            {}
            model(x).square().mean().backward()  # here
            last.step()
        """,
    ),
    "on another thread": (
        "silent-broadcast",
        ("y", "y[:, None]"),
        """
        def work():
            print((model(x) - {}).square().mean())  # here
        train(model(x).square().mean())
        threading.Thread(target=work).start()
        """,
    ),
    "in TorchScript": (
        "silent-broadcast",
        ("y", "y[:, None]"),
        """
        @torch.jit.script
        def error(out, y):
            return (out - {}).abs().mean() + out.abs().mean()
        for _ in range(5):
            train(error(model(x), y))  # here
        """,
    ),
    "in a function transform": (
        "silent-broadcast",
        ("y", "y[:, None]"),
        """
        def error(weight):
            return (x @ weight.T - {}).pow(4).mean()  # here
        train(torch.func.hessian(error)(model.weight).sum())
        """,
    ),
}


def script(name, *, is_right):
    _, expressions, body = FAULTS[name]
    return START + textwrap.dedent(body).format(expressions[is_right])


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_and_its_mended_twin_is_clean(diagnose, name):
    code = script(name, is_right=False)
    findings = [(each.code, each.line) for each in diagnose(code).findings]
    assert findings == [(FAULTS[name][0], line_of(code))]
    mended = diagnose(script(name, is_right=True))
    assert (mended.verdict, mended.coverage) == ("clean", [])


CORRECT = {
    "a baseline from earlier losses": """
        baseline = torch.zeros(())
        for step in range(60):
            loss = model(x).square().mean()
            train(loss - baseline if step > 40 else loss)
            baseline = 0.9 * baseline + 0.1 * loss.detach()
        """,
    "a dispatch mode of its own": """
        from torch.utils.flop_counter import FlopCounterMode
        with FlopCounterMode(display=False) as counter:
            train(model(x).square().mean())
        print(1 / counter.get_total_flops())
        """,
    "a tensor subclass": """
        rows = torch.nested.nested_tensor([x[:2], x[:5]], layout=torch.jagged)
        train(model(rows * 2).values().square().mean())
        """,
}


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_script_is_clean(diagnose, name):
    report = diagnose(START + textwrap.dedent(CORRECT[name]))
    assert (report.verdict, report.coverage) == ("clean", [])


def test_a_busy_machine_gives_the_same_verdict(diagnose):
    # Its CPU time is within the limit, and with a quarter of a core its wall time is not.
    code = "import time\nwhile time.process_time() < 0.7: pass\n"
    code += script("among batches of many sizes", is_right=True)
    with crowded_core():
        report = diagnose(code, timeout_s=2)
    assert (report.verdict, report.coverage) == ("clean", [])
