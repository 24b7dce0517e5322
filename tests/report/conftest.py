import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file offline. The test fails if the page logs an error, opens a dialog or asks for anything."""
    surprises, pages = [], []

    def visit(path, **options):
        pages.append(page := browser.new_page(offline=True, **options))
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: surprises.append(what))
        page.on("request", lambda request: request.url == path.as_uri() or surprises.append(request))
        page.goto(path.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert not surprises
