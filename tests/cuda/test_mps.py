"""A script that uses `mps` is told about `mps`, and not about CUDA."""

import pytest

START = 'import torch\nx = torch.ones(1, 2, 3).to("mps")\n'
MESSAGES = """
for call in (
    lambda: x + torch.ones(3),
    lambda: torch.nn.Linear(3, 1)(x),
    lambda: torch.nn.Conv1d(2, 1, 1)(x),
    lambda: torch.nn.GRU(3, 1)(x),
    lambda: torch.rand(2, device="mps", generator=torch.Generator()),
    lambda: torch.nn.utils.rnn.pack_padded_sequence(x, x[0, :, 0].long()),
    lambda: x.numpy(),
    lambda: x.pin_memory(),
    lambda: x.sum(),
    lambda: torch.ones(1).type(x.type()),
):
    try:
        print(repr(call()))
    except (RuntimeError, TypeError) as error:
        print(error)
"""


def test_messages_and_printed_tensors_name_mps(recorded):
    lines = recorded(START + MESSAGES).stdout.splitlines()
    assert len(lines) == 10 and lines[0].endswith("two devices, mps:0 and cpu!")
    assert [each for each in lines if "mps" not in each or "cuda" in each.lower()] == []


@pytest.mark.parametrize(
    ("code", "fixed"),
    [("layer = torch.nn.Conv1d(2, 1, 1)\nlayer(x)", '.to("mps")'), ("x.numpy()", "x.cpu()")],
)
def test_the_renamed_errors_get_a_fix_without_cuda(recorded, code, fixed):
    finding = recorded(START + code, fix=True).findings[0]
    assert finding.code == "device-mismatch" and finding.fix.verified
    assert fixed in finding.fix.code and "cuda" not in finding.fix.code


def test_a_full_gpu_is_called_mps(recorded):
    found = recorded(START + "x.repeat(10**6, 1, 1)", gpu_memory_mb=8)
    assert found.traceback.message.startswith("MPS backend out of memory")
    assert found.findings[0].code == "out-of-memory"
