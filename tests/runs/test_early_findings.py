import pytest

from gradclinic_worker.model.errors import JobCancelledError
from gradclinic_worker.model.report import Finding, Report
from gradclinic_worker.model.submission import Options, Submission
from gradclinic_worker.pipeline import diagnosis
from gradclinic_worker.pipeline.early_findings import take_back
from tests.runs.watching import Watched

ENDLESS_LEAK = b"""import torch

model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
history = []
while True:
    loss = model(torch.randn(16, 8)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    history.append(loss)
"""


def test_a_leak_is_told_while_the_script_still_runs(sandbox):
    told = []

    def listen(progress):
        told.extend((progress.stage, each.code, each.line) for each in progress.findings)

    submission = Submission(ENDLESS_LEAK, Options(timeout_s=1000, memory_mb=8000))
    with pytest.raises(JobCancelledError):
        diagnosis.diagnose(submission, Watched(sandbox, has_room=True), listen, lambda: bool(told))
    assert told == [("running", "graph-retained", 11)]


def test_an_early_finding_that_the_report_lacks_is_taken_back():
    early = Finding.model_construct(code="graph-retained", line=11, file=None)
    correction = take_back([early], Report.model_construct(findings=[]))
    assert correction.message == "The whole run did not confirm `graph-retained` on line 11"
    assert take_back([early], Report.model_construct(findings=[early])) is None
