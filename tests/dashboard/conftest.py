import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from gradclinic.render.html import render_html
from gradclinic_worker.jobs.model import Job
from gradclinic_worker.rules import PAGES
from tests.service.running import running_service

# Only ever reached by a failing test, however busy the machine is.
PATIENCE_MS = 60_000
# Chromium would otherwise keep trying to reach its maker's hosts.
QUIET_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


# Not for the session: while Playwright runs, no other test could start an event loop.
@pytest.fixture(scope="module")
def browser():
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    programs = map(shutil.which, names)
    program = next(filter(None, programs), None)
    assert program, "these tests need Chromium, which scripts/test installs"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[*QUIET_FLAGS, "--disable-gpu"]
        )


@pytest.fixture
def new_page(browser):
    """Opens a page as a new visitor. A script error or a breach of the CSP fails the test."""
    contexts, faults = [], []

    def on_console(message):
        # A refused request is logged too, and some tests ask for one.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def open_page(url, *, width=1400, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": 900}, **options))
        contexts[-1].set_default_timeout(PATIENCE_MS)
        page = contexts[-1].new_page()
        page.on("console", on_console)
        page.on("pageerror", faults.append)
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def saved_page(new_page, tmp_path):
    """Opens a report as a self-contained file, with no network."""

    def open_report(report, **options):
        path = tmp_path / "report.html"
        path.write_text(render_html(report, PAGES))
        return new_page(path.as_uri(), offline=True, **options)

    return open_report


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """A public service, where a job is cancelled or deleted only with its token."""
    data = tmp_path_factory.mktemp("data")
    with running_service(data, env={"GRADCLINIC_PUBLIC": "1"}) as service:
        yield service.url.rstrip("/")


@pytest.fixture
def shown_job(new_page, url):
    """Opens the dashboard on a job with this report, which the service does not know."""

    def open_job(report, **options):
        page = new_page("about:blank", **options)
        job = Job(id="0" * 32, state="done", report=report).model_dump(mode="json")
        page.route("**/v1/jobs/*?wait=0", lambda route: route.fulfill(json=job))
        page.goto(f"{url}/jobs/{job['id']}")
        return page

    return open_job
