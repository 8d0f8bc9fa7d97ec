import os
import shutil

import pytest
from sklearn.datasets import load_diabetes


@pytest.fixture(scope="session")
def diabetes():
    return load_diabetes(return_X_y=True, as_frame=True)


@pytest.fixture(scope="session")
def browser():
    stop = pytest.fail if os.environ.get("LEASTWISE_REQUIRE_ALL") else pytest.skip
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    executable = next(found, None)
    if executable is None:
        stop("no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture(scope="session")
def faults():
    """Every console message, script error and request that a page has made."""
    return []


@pytest.fixture(autouse=True)
def no_faults(faults):
    yield
    found, faults[:] = faults.copy(), []
    assert not found


@pytest.fixture(scope="module")
def visit(browser, faults, tmp_path_factory):
    """Open a page's HTML, offline."""
    context = browser.new_context(offline=True)
    context.set_default_timeout(120_000)

    def visit(html, width=1280):
        path = tmp_path_factory.mktemp("page") / "report.html"
        path.write_text(html, encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: (faults.append(str(error)), page.close()))
        page.on("request", lambda sent: sent.url == path.as_uri() or faults.append(sent.url))
        page.goto(path.as_uri())
        page.frames[-1].wait_for_selector("body[data-ready]")
        return page

    yield visit
    context.close()
