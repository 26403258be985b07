"""Every format and the exit status follow the verdict."""

import pytest

from gradclinic.cli.diagnosis import exit_status
from gradclinic.render.markdown import render_markdown
from gradclinic.render.text import render_text
from gradclinic_worker.model.verdict import with_coverage
from tests.render.reports import DIFF, FINDING, SOURCE, report

NO_GRADIENT = "None of the inputs have requires_grad=True. Gradients will be None"


def texts_of(shown):
    return [" ".join(each.split()) for each in (render_text(shown).plain, render_markdown(shown))]


def is_green(shown):
    return any("green" in str(span.style) for span in render_text(shown).spans)


def test_only_a_clean_report_is_green():
    clean = report(verdict="clean")
    assert is_green(clean) and exit_status(clean) == 0
    doubtful = report(verdict="inconclusive", coverage=["A part did not run."])
    assert not is_green(doubtful) and exit_status(doubtful) == 2
    for text in texts_of(doubtful):
        assert "Inconclusive." in text and "A part did not run." in text
        assert "No problems" not in text


def test_a_report_with_problems_also_says_what_was_not_checked():
    shown = report(verdict="problems", findings=[FINDING], coverage=["A part did not run."])
    assert exit_status(shown) == 1
    assert all("Not checked" in text and "A part did not run." in text for text in texts_of(shown))


@pytest.mark.parametrize(
    ("parts", "status", "said"),
    [
        ({}, 0, "An earlier version"),
        ({"used_stand_ins": True}, 2, "stand-ins"),
        ({"outcome": "timeout"}, 2, "--timeout-s"),
        ({"warnings": [{"category": "UserWarning", "message": NO_GRADIENT}]}, 2, "Inconclusive"),
        ({"outcome": "exception"}, 1, "raised"),
    ],
)
def test_a_report_stored_without_a_verdict_claims_no_more_than_it_shows(parts, status, said):
    stored = report(**parts)
    assert exit_status(stored) == status and not is_green(stored)
    assert all(said in text for text in texts_of(stored))


def test_a_stored_report_of_a_full_card_names_the_cap_of_the_card():
    summary = "The script ran out of GPU memory on line 5: the GPU has 60 MB."
    stored = with_coverage(report(outcome="out-of-memory", summary=summary))
    assert stored.memory.is_device_full
    assert "--gpu-memory-mb" in stored.coverage[0]


def test_alternatives_are_shown_unverified_with_their_question():
    edits = [
        {"summary": summary, "diff": DIFF, "code": SOURCE, "verified": False}
        for summary in ("Widen the layer", "Narrow the data")
    ]
    finding = FINDING | {"fix": None, "alternatives": edits, "question": "How wide is a sample?"}
    for text in texts_of(report(verdict="problems", findings=[finding])):
        assert text.index("How wide") < text.index("Widen the") < text.index("Narrow the")
        assert text.count("(not verified)") == text.count("+ hidden = hidden + scale") == 2
