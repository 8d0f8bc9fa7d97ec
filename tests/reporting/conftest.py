import shutil
from contextlib import ExitStack

import pytest
from sklearn.datasets import load_diabetes

import leastwise as lw
from tests.reporting.reader import html_for
from tests.requirements import cannot_run


@pytest.fixture(scope="session")
def diabetes():
    return load_diabetes(return_X_y=True, as_frame=True)


@pytest.fixture(scope="session")
def browser():
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    executable = next(found, None)
    if executable is None:
        cannot_run("no Chromium on PATH")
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


@pytest.fixture(scope="session")
def open_page(browser, faults, tmp_path_factory):
    """Open a page's HTML, offline, for the whole session."""
    context = browser.new_context(offline=True, reduced_motion="reduce")
    context.set_default_timeout(60_000)

    def open_page(html, width=1280):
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

    return open_page


@pytest.fixture
def visit(open_page):
    """Open a page's HTML until the test ends."""
    with ExitStack() as pages:
        yield lambda html, width=1280: pages.enter_context(open_page(html, width))


# Loading takes a second, so these pages are shared. Each test sets the controls that it depends
# on, and leaves the window 1,280 px wide.


@pytest.fixture(scope="session")
def page(open_page, diabetes):
    """An estimator's page."""
    return open_page(html_for(*diabetes))


@pytest.fixture(scope="session")
def insurance(reference_data):
    return lw.fit(reference_data / "tables" / "insurance.csv", target="charges")


@pytest.fixture(scope="session")
def insurance_page(open_page, insurance):
    return open_page(lw.report(insurance).html)


@pytest.fixture(scope="session")
def ames(reference_data):
    """A wide model with a logged target and a penalty."""
    path = reference_data / "tables" / "AmesHousing.csv"
    return lw.fit(path, target="SalePrice", drop=["Order", "PID"], log=["SalePrice"], ridge="auto")


@pytest.fixture(scope="session")
def ames_page(open_page, ames):
    return open_page(lw.report(ames).html)
