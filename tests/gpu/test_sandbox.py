"""The sandbox's GPU policy on a real GPU. These need bubblewrap too."""

import json
import shutil

import pytest

from gradclinic_worker.sandbox import Limits, Sandbox, self_test
from tests.gpu.probing import request_for

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed"),
]
LOADER = """
    import torch
    from torch.utils.data import DataLoader
    batches = DataLoader(torch.ones(64, 8), 8, num_workers=2, pin_memory=True)
    print(sum(batch.cuda(non_blocking=True).sum().item() for batch in batches))
"""


@pytest.fixture(scope="module", params=["namespaces", "single-use"])
def confined(request, card):
    with Sandbox(request.param, preload=False, gpu_file=card) as started:
        yield started


def test_the_driver_works_under_the_policy(confined):
    result = confined.run(self_test.GPU_REQUEST, self_test.GPU_LIMITS)
    assert result.exit_code == 0, result.stderr
    assert json.loads(result.trace)["name"]


def test_a_loader_with_workers_pins_its_batches(confined):
    result = confined.run(request_for(LOADER), Limits(120, 2**31, uses_gpu=True))
    assert (result.exit_code, result.stdout) == (0, "512.0\n"), result.stderr


def test_pinned_memory_counts_against_the_limit(confined):
    code = "import torch\nkept = [torch.ones(2**26).pin_memory() for _ in range(24)]"
    assert confined.run(request_for(code), Limits(120, 2**28, uses_gpu=True)).killed_for == "memory"


def test_a_run_that_is_not_given_the_card_does_not_see_it(confined):
    request = {**request_for("import torch; print(torch.cuda.is_available())"), "observers": {}}
    assert confined.run(request, Limits(120, 2**31)).stdout == "False\n"
