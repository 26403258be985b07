"""Whole diagnoses on a real GPU. These need gradclinic's own dependencies too."""

import pytest

pytestmark = pytest.mark.gpu
MB = 2**20


@pytest.fixture(scope="module")
def diagnose_on_gpu():
    for name in ("pydantic", "libcst", "pyflakes", "chardet", "httpx"):
        pytest.importorskip(name)
    import gradclinic

    def run(*lines, **options):
        return gradclinic.diagnose("\n".join(["import torch", *lines]), device="cuda", **options)

    return run


def test_a_leak_fills_a_capped_card_and_is_mended(diagnose_on_gpu):
    report = diagnose_on_gpu(
        "layer, kept = torch.nn.Linear(1024, 1024).cuda(), []",
        "for step in range(100):",
        "    kept.append(layer(torch.ones(4096, 1024, device='cuda')).tanh().mean())",
        gpu_memory_mb=512,
    )
    memory, finding = report.memory, report.findings[0]
    assert (report.outcome, report.traceback.type) == ("out-of-memory", "OutOfMemoryError")
    assert report.environment.gpu and not report.environment.cuda_emulated
    assert 400 * MB < memory.peak_bytes <= memory.peak_reserved_bytes <= memory.device_bytes
    assert memory.predicted_peak_bytes == pytest.approx(3200 * MB, rel=0.05)
    assert (finding.code, finding.line, finding.fix.verified) == ("graph-retained", 4, True)


def test_a_stray_tensor_is_named(diagnose_on_gpu):
    report = diagnose_on_gpu("offset = torch.ones(2)", "torch.ones(2, device='cuda') + offset")
    finding = report.findings[0]
    assert (finding.code, finding.line, finding.fix.verified) == ("device-mismatch", 2, True)


def test_a_device_side_assert_gets_its_cause(diagnose_on_gpu):
    report = diagnose_on_gpu("torch.nn.Embedding(4, 2).cuda()(torch.tensor([4]).cuda())")
    assert report.findings[0].code == "index-out-of-range"
