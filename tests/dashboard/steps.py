"""What a user does in the dashboard, and where they look."""

import base64


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def editor(page):
    return page.get_by_role("textbox", name="Script")


def answer(page):
    return page.locator(".report h1")


def output(page):
    return page.get_by_label("Output", exact=True).locator("pre")


def run(page, code):
    editor(page).press("Control+a")
    page.keyboard.insert_text(code)
    page.keyboard.press("Control+Enter")


def drop(target, files):
    transfer = target.page.evaluate_handle(
        """files => {
            const transfer = new DataTransfer();
            for (const [name, text] of Object.entries(files)) {
                const bytes = Uint8Array.from(atob(text), it => it.charCodeAt(0));
                transfer.items.add(new File([bytes], name));
            }
            return transfer;
        }""",
        {name: base64.b64encode(content).decode() for name, content in files.items()},
    )
    target.dispatch_event("drop", {"dataTransfer": transfer})
