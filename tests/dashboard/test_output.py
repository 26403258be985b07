"""A script's output, as a terminal would show it."""

from playwright.sync_api import expect

from tests.render.reports import report

PERSIAN = "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645"
FAMILY = "\U0001f469\u200d\U0001f467"
SHOWN = {
    # Two nested tqdm bars, of which the inner one is erased.
    "\repoch 0/2\n\rbatch 0/9\x1b[A\n\r         \x1b[A\repoch 2/2": "epoch 2/2",
    "\x1b[?25l\x1b[32mloading\x1b[0m\r\x1b[2Kdone\x1b[?25h": "done",
    "a longer line\rshort\x1b[K": "short",
    "12345\rab": "ab345",
    "10%\b\b\b99%": "99%",
    "first\nsecond\n\x1b[2F\x1b[Jthird": "third",
    "\x1b]0;title\x07\x1b]8;;http://localhost\x1b\\link\x1b]8;;\x1b\\\x1b(B": "link",
    "windows\r": "windows",
    f"\u202b{PERSIAN}\u202c \u200f{FAMILY}": f"\u202b{PERSIAN}\u202c \u200f{FAMILY}",
    "\u202eevil\0": r"\u202eevil\u0000",
}


def test_output_is_what_a_terminal_would_end_up_showing(saved_page):
    page = saved_page(report(stdout="\n".join(SHOWN)))
    shown = page.get_by_label("Output", exact=True).locator("pre").text_content()
    assert shown.split("\n") == list(SHOWN.values())


def test_a_message_keeps_its_joiners_and_loses_its_colours(saved_page):
    message = f"\x1b[31m{PERSIAN}\x1b[0m and x\u200b"
    page = saved_page(
        report(
            outcome="exception",
            traceback={"type": "ValueError", "message": message},
            warnings=[{"category": "UserWarning", "message": message}],
        )
    )
    for part in ("Traceback", "Warnings"):
        expect(page.get_by_label(part, exact=True)).to_contain_text(rf"{PERSIAN} and x\u200b")
