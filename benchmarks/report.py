"""The diagnostics beside statsmodels' tests, and the time to write, open and play with a page."""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import statsmodels.api as sm
from playwright.sync_api import sync_playwright
from statsmodels.stats import diagnostic
from statsmodels.stats.outliers_influence import variance_inflation_factor

import leastwise as lw
from benchmarks.harness import Case, regression

_RUN_AND_PAINT = """async () => {
    document.querySelector("#learn-reset").click();
    document.querySelector('[data-steps="2000"]').click();
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
}"""


def checks(with_overlap: bool) -> Iterator[Case]:
    """The peer runs four of the eight checks on every row, or five `with_overlap`."""
    for n, p in [(442, 10), (3_000, 25), (200_000, 50)][: 3 - with_overlap]:
        X, y = regression(n, p)
        model, fitted = lw.LinearRegression().fit(X, y), sm.OLS(y, sm.add_constant(X)).fit()

        def tests(fitted=fitted, p=p):
            for term in range(1, p + 1) if with_overlap else ():
                variance_inflation_factor(fitted.model.exog, term)
            diagnostic.linear_reset(fitted)
            diagnostic.het_breuschpagan(fitted.resid, fitted.model.exog)
            return sm.stats.durbin_watson(fitted.resid), fitted.get_influence().cooks_distance

        def ours(model=model, X=X, y=y):
            return lw.diagnose(model, X, y, test_size=0)

        yield Case(f"{n:,} × {p}", ours, {"statsmodels": tests}, tolerance=None)


def pages() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        path = Path(folder) / "report.html"

        def visit():
            # A new tab each time, so that no compiled script is reused.
            for context in browser.contexts:
                context.close()
            page = browser.new_page()
            page.goto(path.as_uri())
            page.wait_for_selector("body[data-ready]")
            return page

        for n, p in [(442, 10), (1_000_000, 10), (5_000, 300)]:
            X, y = regression(n, p)
            model = lw.LinearRegression().fit(X, y)

            def write(model=model, X=X, y=y):
                return lw.report(model, X, y).save(path)

            size = write().stat().st_size / 1e6
            yield Case(f"{n:,} × {p}: score, check and write {size:.2f} MB", write, {})
            yield Case(f"{n:,} × {p}: open a tab until it is ready", visit, {})
        page = visit()
        page.locator("#batch").scroll_into_view_if_needed()
        yield Case(
            "2,000 steps of both descents, painted", lambda: page.evaluate(_RUN_AND_PAINT), {}
        )


TABLES = {
    "Diagnostics": partial(checks, False),
    "Diagnostics, with the peer's VIFs": partial(checks, True),
    "The report": pages,
}
