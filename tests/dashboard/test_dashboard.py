"""The dashboard in a real browser, on the real service."""

import json
import re
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import answer, button, drop, editor, output, run
from tests.fixes.scripts import CUT_LOSS
from tests.projects.test_running import METER, PROJECT
from tests.render.reports import full_report, report
from tests.service.running import running_service

EXAMPLES = Path(__file__).parents[2] / "examples"
RESIDUAL = (EXAMPLES / "inplace_residual.py").read_text()
CLIPBOARD = ["clipboard-read", "clipboard-write"]


def test_paste_finding_fix_and_a_clean_run(new_page, url):
    page = new_page(url, permissions=CLIPBOARD)
    page.evaluate("text => navigator.clipboard.writeText(text)", RESIDUAL)
    editor(page).press("Control+v")
    editor(page).press("Control+Enter")
    expect(page.locator(".gc-marked.gc-error")).to_have_text("out += x")
    expect(answer(page)).to_contain_text("out")

    editor(page).press("Control+End")
    page.keyboard.insert_text("print('my edit')")
    button(page, "Apply the fix and run again").click()
    expect(output(page)).to_contain_text("my edit")
    expect(answer(page)).to_have_text("No problems found.")
    expect(editor(page)).not_to_contain_text("out += x")
    expect(page.locator(".gc-marked")).to_have_count(0)
    page.get_by_label("Before the fix").check()
    expect(page.locator(".timeline .legend")).to_contain_text("before the fix")

    button(page, "Recent runs").click()
    expect(page.get_by_role("dialog").get_by_role("listitem").first).to_contain_text("+ out = out")

    page.go_back()
    expect(page.locator(".gc-marked.gc-error")).to_have_text("out += x")
    expect(new_page(page.url).get_by_label("After the fix")).to_be_visible()


def test_an_own_edit_is_judged_and_stays_in_the_editor(new_page, url):
    page = new_page(url)
    run(page, CUT_LOSS)
    expect(button(page, "no-grad-path")).to_be_visible()
    expect(button(page, "Check my edit")).to_have_count(0)

    def check(code):
        editor(page).press("Control+a")
        editor(page).press("Delete")
        page.keyboard.insert_text(code)
        button(page, "Check my edit").click()

    check(CUT_LOSS.replace("loss.backward", "loss.requires_grad_().backward"))
    expect(answer(page)).to_have_text("The edit is rejected.")
    expect(page.get_by_label("Your edit")).to_contain_text("no weight gets a gradient")
    expect(editor(new_page(page.url))).to_contain_text("requires_grad_()")

    check(CUT_LOSS.replace(".detach()", ""))
    expect(answer(page)).to_have_text("The edit is verified.")
    expect(editor(page)).not_to_contain_text("detach")


def test_a_finding_code_leads_to_its_explanation(new_page, url):
    page = new_page(url)
    page.get_by_label("Examples").select_option(label="A residual block that adds in place")
    expect(editor(page)).to_contain_text("out += x")
    button(page, "Run").click()
    button(page, "inplace-modified").click()
    expect(
        page.get_by_role("dialog").get_by_role("heading", name="Fixed", exact=True)
    ).to_be_visible()
    page.keyboard.press("Escape")
    expect(button(page, "inplace-modified")).to_be_focused()


def test_anyone_can_follow_the_permanent_link_and_only_the_author_can_delete_it(new_page, url):
    author = new_page(url)
    run(author, "print('shared')")
    expect(output(author)).to_have_text("shared")
    link = author.url
    assert re.fullmatch(f"{url}/jobs/[0-9a-f]+", link)

    reader = new_page(link)
    expect(editor(reader)).to_have_text("print('shared')")
    button(reader, "Recent runs").click()
    expect(reader.get_by_role("dialog")).to_contain_text("This browser has run nothing yet.")
    button(reader, "Close").click()
    button(reader, "Delete").click()
    button(reader, "Delete for good").click()
    expect(reader.get_by_role("alert")).to_contain_text("This report was not deleted")

    author.goto(url)
    button(author, "Recent runs").click()
    author.get_by_role("link", name="No problems found.").click()
    button(author, "Delete").click()
    button(author, "Delete for good").click()
    expect(author).to_have_url(f"{url}/")
    reader.reload()
    expect(reader.get_by_role("alert")).to_contain_text("There is no such job")


def test_markup_in_output_stays_text(new_page, url):
    markup = "<img src=x onerror=alert(1)><b>bold</b>"
    page = new_page(url)
    run(page, f"print({markup!r}); raise ValueError({markup!r})")
    expect(output(page)).to_have_text(markup)
    expect(page.get_by_label("Traceback")).to_contain_text(f"ValueError: {markup}")
    expect(page.locator(".report").locator("img, b")).to_have_count(0)


def test_a_report_is_copied_and_saved(new_page, url, tmp_path):
    page = new_page(url, permissions=CLIPBOARD)
    run(page, "1 / 0")
    button(page, "Copy as a forum reply").click()
    expect(page.get_by_text("Copied the reply.")).to_be_visible()
    assert "ZeroDivisionError" in page.evaluate("navigator.clipboard.readText()")

    for kind in ("JSON", "HTML"):
        with page.expect_download() as download:
            page.get_by_text(f"Save {kind}").click()
        download.value.save_as(tmp_path / f"report.{kind.lower()}")
    assert json.loads((tmp_path / "report.json").read_text())["traceback"]["line"] == 1
    served = page.url.replace("/jobs/", "/v1/jobs/") + "/report.html"
    for address in ((tmp_path / "report.html").as_uri(), served):
        expect(answer(new_page(address))).to_contain_text("ZeroDivisionError")


def test_a_finding_shows_while_the_job_goes_on(new_page, url):
    page = new_page(url)
    button(page, "Options").click()
    page.get_by_label("Time limit").fill("300")
    button(page, "Close").click()
    # Only the fixed script comes as far as the sleep.
    lines = ["import time, torch", "y = torch.ones(2, requires_grad=True).exp()", "y += 1"]
    run(page, "\n".join([*lines, "y.sum().backward()", "time.sleep(300)"]))
    found = page.get_by_role("region", name="Found so far")
    expect(found).to_contain_text("Line 3")
    page.reload()
    expect(found).to_contain_text("An in-place write changes y")
    button(page, "Cancel").click()
    expect(page.get_by_role("alert")).to_have_text("The run was cancelled.")
    expect(found).to_be_hidden()


def test_a_run_shows_progress_and_is_cancelled(new_page, url):
    page = new_page(url)
    button(page, "Options").click()
    page.get_by_label("Time limit").fill("300")
    button(page, "Close").click()
    run(page, "import time; time.sleep(300)")
    expect(page.locator(".progress")).to_contain_text("Running the script")
    page.reload()
    expect(editor(page)).to_contain_text("time.sleep(300)")
    button(page, "Cancel").click()
    expect(page.get_by_role("alert")).to_have_text("The run was cancelled.")
    page.reload()
    expect(button(page, "Run again")).to_be_visible()
    expect(editor(page)).to_contain_text("time.sleep(300)")


def test_errors_say_what_to_do(new_page, url):
    page = new_page(url)
    alert = page.get_by_role("alert")
    button(page, "Run").click()
    expect(alert).to_contain_text("Paste a script first")
    with page.expect_file_chooser() as chooser:
        button(page, "Open file").click()
    chooser.value.set_files({"name": "weights.pt", "mimeType": "", "buffer": b"PK\0\0"})
    expect(alert).to_contain_text("weights.pt is not text")

    editor(page).fill("pass")
    page.context.set_offline(True)
    button(page, "Run").click()
    expect(alert).to_contain_text("The server does not answer")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_dropped_file_replaces_the_script(new_page, url, encoding):
    page = new_page(url)
    editor(page).fill("old")
    drop(editor(page), {"train.py": "print('é')".encode(encoding)})
    expect(editor(page)).to_have_text("print('é')")


def test_marks_follow_their_lines_while_the_script_is_edited(new_page, url):
    page = new_page(url)
    run(page, "x = 1\nx / 0")
    expect(page.locator(".gc-marked")).to_have_text("x / 0")
    editor(page).press("Control+Home")
    editor(page).press("Enter")
    expect(page.get_by_text("The script has changed")).to_be_visible()
    expect(page.locator(".gc-marked")).to_have_text("x / 0")


def test_the_page_has_a_strict_policy_and_only_its_own_assets_are_served(url):
    with httpx.Client(base_url=url, trust_env=False) as http:
        policy = http.get("/").headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy
        assert "MIT" in http.get("/assets/licences.txt").text
        assert http.get("/assets/__init__.py").status_code == 404


def test_a_key_is_asked_for_when_the_server_needs_one(new_page, tmp_path):
    with running_service(tmp_path, env={"GRADCLINIC_API_KEYS": "sesame"}) as service:
        page = new_page(service.url)
        run(page, "import torch; print('in'); torch.ones(2, requires_grad=True).backward()")
        key = page.get_by_label("API key", exact=True)
        key.fill("wrong")
        key.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text("It did not accept the last one.")
        key.fill("sesame")
        key.press("Enter")
        expect(output(page)).to_have_text("in")

        reader = new_page(page.url)
        button(reader, "non-scalar-backward").click()
        expect(reader.get_by_role("heading", name="Fixed", exact=True)).to_be_visible()


def test_a_script_is_started_as_many_times_as_asked(new_page, url):
    page = new_page(url)
    button(page, "Options").click()
    page.get_by_label("Processes, as with torchrun").fill("2")
    button(page, "Close").click()
    run(page, "import os; print('rank ' + os.environ['RANK'])")
    expect(output(page)).to_contain_text("rank 1")
    expect(page.get_by_text("Runs with 2 processes.")).to_be_visible()


def test_a_rerun_keeps_files_and_options_and_a_reader_is_asked_for_the_files(new_page, url):
    author = new_page(url)
    button(author, "Options").click()
    author.get_by_label("Random seed").fill("7")
    author.get_by_label("GPU memory cap").fill("64")
    drop(author.get_by_role("dialog"), {"helper.py": "WORD = 'é'".encode(), "old.csv": b"1"})
    expect(button(author, "Remove helper.py")).to_be_visible()
    button(author, "Close").click()
    run(author, "import helper, os, torch; print(helper.WORD, torch.initial_seed())")
    expect(output(author)).to_have_text("é 7")
    link = author.url

    author.evaluate("sessionStorage.clear()")
    author.reload()
    inputs = "Runs with helper.py, old.csv, GPU memory cap 64 MiB, random seed 7."
    expect(author.get_by_text(inputs)).to_be_visible()
    button(author, "Options").click()
    button(author, "Remove old.csv").click()
    author.get_by_label("GPU memory cap").fill("")
    button(author, "Close").click()
    editor(author).press("End")
    editor(author).press_sequentially("; print(os.path.exists('old.csv'))")
    button(author, "Run").click()
    expect(output(author)).to_have_text("é 7 False")
    expect(author.get_by_text("Runs with helper.py, random seed 7.")).to_be_visible()

    reader = new_page(link)
    expect(reader.get_by_text(inputs)).to_be_visible()
    button(reader, "Run").click()
    expect(reader.get_by_role("alert")).to_contain_text("Only the person who made this run")
    own = {"name": "helper.py", "mimeType": "text/plain", "buffer": b"WORD = 'mine'"}
    reader.get_by_label("Further modules and data").set_input_files(own)
    expect(reader.get_by_text("not attached", exact=True)).to_have_count(1)
    button(reader, "Run with these options").click()
    expect(reader.get_by_role("alert")).to_contain_text("Attach each file")
    button(reader, "Remove old.csv").click()
    button(reader, "Run with these options").click()
    expect(output(reader)).to_have_text("mine 7")


def test_a_draft_outlasts_a_reload_and_going_back_but_not_its_deletion(new_page, url):
    page = new_page(url)
    editor(page).fill("print(open('a.csv').read())")
    drop(button(page, "Options"), {"a.csv": b"rows"})
    expect(page.get_by_text("Runs with a.csv.")).to_be_visible()
    page.reload()
    page.goto(f"{url}/healthz")
    page.go_back()
    button(page, "Run").click()
    expect(output(page)).to_have_text("rows")

    editor(page).press("Control+a")
    editor(page).press("Delete")
    page.keyboard.insert_text("edited")
    page.go_back()
    expect(editor(page)).to_have_text("print(open('a.csv').read())")
    page.go_forward()
    page.reload()
    expect(output(page)).to_have_text("rows")
    expect(editor(page)).to_have_text("edited")

    button(page, "Delete").click()
    button(page, "Delete for good").click()
    expect(page.get_by_text("The report was deleted.")).to_be_visible()
    expect(editor(page)).to_have_text("edited")
    assert "a.csv" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")

    page.get_by_label("Examples").select_option(index=1)
    button(page, "Undo").click()
    expect(editor(page)).to_have_text("edited")


def test_dropped_data_and_modules_are_attached_and_leave_the_script(new_page, url):
    page = new_page(url)
    editor(page).fill("import model")
    drop(editor(page), {"input.txt": b"a torch", "model.py": b"", "w.pt": b"PK\0"})
    expect(page.get_by_text("Runs with input.txt, model.py, w.pt.")).to_be_visible()
    expect(editor(page)).to_have_text("import model")

    drop(editor(page), {"a.py": b"", "train.py": b"from a import b"})
    expect(editor(page)).to_have_text("from a import b")
    expect(page.get_by_text("Runs with a.py, input.txt")).to_be_visible()
    button(page, "Options").click()
    drop(page.get_by_role("dialog"), {"script.py": b""})
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("another name")


def test_a_notebook_runs_whatever_the_size_of_its_outputs(new_page, url):
    plot = {"output_type": "display_data", "data": {"image/png": "A" * 2_500_000}}
    error = {"output_type": "error", "ename": "ZeroDivisionError", "evalue": "division by zero"}
    cells = [
        {"cell_type": "markdown", "source": "Notes"},
        {"cell_type": "code", "source": ["%matplotlib inline\n", "x = 0"], "outputs": [plot]},
        {"cell_type": "code", "source": "1 / x", "outputs": [error]},
    ]
    page = new_page(url)
    with page.expect_file_chooser() as chooser:
        button(page, "Open file").click()
    notebook = json.dumps({"nbformat": 4, "cells": cells}).encode()
    chooser.value.set_files({"name": "big.ipynb", "mimeType": "", "buffer": notebook})
    expect(page.locator(".cm-line")).to_have_text(["%matplotlib inline", "x = 0", "1 / x", ""])
    button(page, "Run").click()
    expect(page.locator(".gc-marked")).to_have_text("1 / x")
    job = page.request.get(page.url.replace("/jobs/", "/v1/jobs/")).json()
    assert job["report"]["quoted_error"]["reproduced"]


def test_a_bad_option_gets_a_message_beside_its_field(new_page, url):
    page = new_page(url)
    editor(page).fill("pass")
    button(page, "Options").click()
    for label, text, message in [
        ("Time limit", "0", "above 0"),
        ("Memory limit", "2,048", "a whole number of MiB"),
        ("Random seed", "-1", "from 0 to"),
        ("Time limit", "5000", "This server allows at most 300 seconds."),
    ]:
        page.get_by_label(label).fill(text)
        button(page, "Run with these options").click()
        expect(page.get_by_label(label)).to_have_accessible_description(re.compile(message))
        page.get_by_label(label).fill("")
        expect(page.get_by_role("alert")).to_have_count(0)
    page.get_by_label("Device").select_option("cuda")
    button(page, "Run with these options").click()
    expect(page.get_by_label("Device")).to_have_accessible_description(re.compile("has no GPU"))

    button(page, "Close").click()
    button(page, "A residual block that adds in place").click()
    button(page, "Close").click()
    expect(editor(page)).to_have_text("pass")


def test_a_stopped_run_goes_further_in_one_click_and_the_runs_can_be_told_apart(new_page, url):
    page = new_page(url)
    button(page, "Options").click()
    page.get_by_label("Time limit").fill("0.2")
    button(page, "Close").click()
    run(page, "import time\ntime.sleep(0.6)\nprint(open('data/a.csv').read())")
    button(page, "Run again with 20 seconds").click()
    with page.expect_file_chooser() as chooser:
        button(page, "Attach data/a.csv and run again").click()
    chooser.value.set_files({"name": "a.csv", "mimeType": "", "buffer": b"rows"})
    expect(output(page)).to_have_text("rows")

    button(page, "Recent runs").click()
    rows = page.get_by_role("dialog").get_by_role("listitem")
    expect(rows).to_contain_text(["data/a.csv, time limit 20", "time limit 20", "time limit 0.2"])
    expect(rows.first).to_contain_text("time.sleep(0.6)")


@pytest.mark.parametrize("width", [1400, 360])
def test_the_error_of_any_action_is_in_view(shown_job, width):
    page = shown_job(full_report(), width=width)
    page.route("**/v1/jobs/*/report.*", lambda route: route.abort())
    page.route("**/v1/jobs", lambda route: route.abort())
    for names in (["Delete", "Delete for good"], ["Save HTML"], ["Apply the fix and run again"]):
        for name in names:
            button(page, name).click()
        page.get_by_label("Report pane").evaluate("it => it.scrollTo(0, 1e6)")
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        button(page, "Dismiss").click()


def test_alternatives_replace_each_other_and_no_edit_is_lost_without_asking(shown_job):
    source = "\n" * 100 + "a = 1\n\nb = 2\n\nc = 3\n"
    edits = [
        {"summary": new, "diff": f"+{new}", "code": source.replace(old, new), "verified": False}
        for old, new in [("a = 1", "a = 2"), ("b = 2", "b = 1")]
    ]
    finding = {"code": "x", "severity": "error", "title": "They differ.", "explanation": ""}
    finding |= {"line": 1, "alternatives": edits, "question": "Is `a` right?"}
    page = shown_job(report(source={"text": source}, findings=[finding]))
    lines = page.locator(".cm-line").filter(has_text="=")
    expect(page.get_by_role("heading", name="Is a right?")).to_be_visible()
    expect(page.locator(".fix .badge")).to_have_text(
        ["Edit 1, not verified", "Edit 2, not verified"]
    )

    editor(page).fill(source.replace("c = 3", "c = 4"))
    editor(page).press("Control+Home")
    button(page, "Apply edit 1 in the editor").click()
    expect(lines).to_have_text(["a = 2", "b = 2", "c = 4"])
    expect(lines.first).to_be_in_viewport()
    button(page, "Apply edit 2 in the editor").click()
    expect(lines).to_have_text(["a = 1", "b = 1", "c = 4"])

    editor(page).press("Control+a")
    editor(page).press("Delete")
    page.keyboard.insert_text(source.replace("a = 1", "a = 9"))
    expect(button(page, "Undo")).to_have_count(0)
    button(page, "Apply edit 1 in the editor").click()
    button(page, "Keep my edits").click()
    expect(lines.first).to_have_text("a = 9")
    button(page, "Apply edit 1 in the editor").click()
    button(page, "Discard my edits").click()
    expect(lines).to_have_text(["a = 2", "b = 2", "c = 3"])


def test_a_job_stored_without_a_submission_says_that_its_inputs_are_unknown(shown_job):
    page = shown_job(full_report())
    expect(editor(page)).to_contain_text("hidden += scale")
    expect(page.get_by_text("stored without its files and options")).to_be_visible()


@pytest.mark.parametrize(
    ("need_bytes", "offers"), [(5e9, ["Run again with 6,144 MiB"]), (4e12, [])]
)
def test_more_memory_is_offered_by_the_predicted_need(shown_job, need_bytes, offers):
    page = shown_job(report(outcome="out-of-memory", memory={"predicted_peak_bytes": need_bytes}))
    expect(answer(page)).to_be_visible()
    expect(page.get_by_role("button", name="Run again with")).to_have_text(offers)


def test_a_dropped_folder_runs_and_its_fix_is_applied_in_the_tab_of_its_file(
    new_page, url, tmp_path
):
    files = PROJECT | {"lib/meter.py": METER.replace(".item()", ""), ".env": "KEY=1"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    page = new_page(url)
    expect(editor(page)).to_be_visible()
    browser, data = page.context.new_cdp_session(page), {"items": [], "files": [str(tmp_path)]}
    for kind in ("dragEnter", "dragOver", "drop"):
        event = {"type": kind, "x": 300, "y": 400, "data": data | {"dragOperationsMask": 1}}
        browser.send("Input.dispatchDragEvent", event)
    expect(page.get_by_text("Left out, as they may hold secrets: .env.")).to_be_visible()
    expect(page.get_by_role("tab")).to_have_text(["tools/train.py", *sorted(PROJECT)[:-1]])
    button(page, "Options").click()
    page.get_by_label("Arguments").fill("--config 'a.json'")
    page.get_by_label("Stop after").fill("12")
    button(page, "Run with these options").click()
    expect(answer(page)).to_contain_text("meter.total")
    expect(page.get_by_role("tab", selected=True)).to_have_text("lib/meter.py")
    expect(page.locator(".gc-marked.gc-warning")).to_contain_text("self.total += loss")
    button(page, "Apply the fix and run again").click()
    expect(answer(page)).to_have_text("No problems found.")
    expect(editor(page)).to_contain_text("loss.detach()")
