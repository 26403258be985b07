from gradclinic_worker.fixes import search
from gradclinic_worker.model.submission import Options, Submission
from gradclinic_worker.pipeline import diagnosis
from tests.fixes.scripts import CRITIC, CUT_LOSS, CYCLE, HIDDEN_STATE, PILE


def changed_lines(fix):
    return [line for line in fix.diff.splitlines()[2:] if line.startswith(("+", "-"))]


def checks_of(fix):
    return {check.name: check for check in fix.checks}


def test_two_bugs_one_behind_the_other_get_one_fix(recorded):
    finding = recorded(CRITIC, fix=True).findings[0]
    assert finding.fix.verified
    assert "with torch.no_grad():\n    fake = " in finding.fix.code
    assert "between, create_graph=True)" in finding.fix.code
    assert "`retain_graph=True` was tried" in finding.explanation
    assert "missing-create-graph" in finding.explanation


def test_the_budget_of_runs_ends_the_search_without_a_verified_fix(recorded, monkeypatch):
    monkeypatch.setattr(search, "MAX_CANDIDATES", 1)
    fix = recorded(CRITIC, fix=True).findings[0].fix
    assert not fix.verified
    assert [check.name for check in fix.checks if not check.passed] == ["findings above a note"]


def test_no_candidate_runs_once_the_time_is_spent(recorded, monkeypatch):
    monkeypatch.setattr(search, "search_budget_s", lambda _: -1)
    assert recorded(CUT_LOSS, fix=True).findings[0].fix is None


def test_a_fix_keeps_comments_and_the_tempting_edit_is_explained(recorded):
    finding = recorded(CUT_LOSS, fix=True).findings[0]
    assert finding.fix.code == CUT_LOSS.replace(".detach()", "")
    assert "no weight gets a gradient" in finding.explanation.partition("requires_grad_()")[2]


def test_the_diff_applies_to_the_paste_and_the_code_holds_the_repairs(recorded):
    paste = "".join(f"> {line}\n" for line in HIDDEN_STATE.splitlines()[2:])
    fix = recorded(paste, fix=True).findings[0].fix
    assert changed_lines(fix) == ["+>     hidden = hidden.detach()"]
    assert fix.code.startswith("import torch\n")


def test_a_fix_for_a_leak_shows_the_flat_timeline(recorded):
    report = recorded(CYCLE, fix=True)
    growth = checks_of(report.findings[0].fix)["bytes gained per step"]
    assert growth.before >= 4000
    assert growth.after == 0
    assert report.memory_after_fix.timeline
    assert report.memory_after_fix.peak_bytes < report.memory.peak_bytes / 2


def test_activations_that_pile_up_are_checkpointed(recorded):
    fix = recorded(PILE.replace("moved @ mix", "moved.relu() @ mix"), fix=True).findings[0].fix
    checks = checks_of(fix)
    assert fix.verified
    assert "+    total += checkpoint(one_pass, i, use_reentrant=False)" in changed_lines(fix)
    assert checks["peak bytes"].after < checks["peak bytes"].before / 10
    assert checks["gradient norm"].after == checks["gradient norm"].before > 0
    assert checks["seconds"].after is not None


def test_a_long_script_is_verified_on_the_steps_that_ran(recorded):
    endless = HIDDEN_STATE.replace("range(6)", "range(10**9)")
    fix = recorded(endless, fix=True, timeout_s=2).findings[0].fix
    assert fix.verified
    assert "verified on the" in checks_of(fix)["outcome"].detail


def test_an_endless_script_that_leaks_is_fixed_on_its_first_steps(recorded):
    code = """
        import torch
        model, history = torch.nn.Linear(64, 64), []
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        while True:
            optimizer.zero_grad()
            loss = model(torch.randn(32, 64)).square().mean()
            loss.backward()
            optimizer.step()
            history.append(loss)
    """
    report = recorded(code, fix=True, timeout_s=2)
    fix = report.findings[0].fix
    assert report.outcome == "timeout"
    assert fix.verified and "append(loss.item())" in fix.code
    assert "verified on the first" in checks_of(fix)["outcome"].detail


def test_there_is_no_fix_where_only_the_author_knows_it(recorded):
    report = recorded(CUT_LOSS.replace(".detach()", ".argmax(1).float()"), fix=True)
    assert report.findings[0].fix is None
    assert report.memory_after_fix is None


def test_the_diagnosis_is_told_before_any_fix_is_tried(sandbox):
    events = []
    report = diagnosis.diagnose(Submission(CUT_LOSS.encode()), sandbox, events.append)
    first, *later = [event for event in events if event.stage == "fixing"]
    assert [(each.code, each.line, each.fix) for each in first.findings] == [
        ("no-grad-path", 6, None)
    ]
    assert later
    assert report.findings[0].fix.verified


def test_nothing_is_tried_without_the_option(sandbox):
    events = []
    submission = Submission(CUT_LOSS.encode(), Options(fix=False))
    assert diagnosis.diagnose(submission, sandbox, events.append).findings[0].fix is None
    assert "fixing" not in {event.stage for event in events}
