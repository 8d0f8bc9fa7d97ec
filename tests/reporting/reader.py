"""What a reader does with a page, and sees on it."""

import base64
import gzip
import json
import re
from pathlib import Path

import leastwise as lw

HOSTILE = [
    "</script><img src=x onerror=f()>",
    "<b>bold</b>",
    "<a href='x'>a</a>",
    "%{x} &amp; $a$",
    '{{ 7*7 }} <!-- "q"',
]


def html_for(X, y, **options):
    return lw.report(lw.LinearRegression().fit(X, y), X, y, **options).html


def unpacked(text):
    return json.loads(gzip.decompress(base64.b64decode(text)))


def number(text):
    return float(text.replace(",", "").replace("−", "-"))


def shown(page, section, key):
    return page.text_content(f'#{section} [data-show="{key}"]')


def readings(page, section, *keys):
    return [number(shown(page, section, key)) for key in keys]


def press(page, name, times=1):
    page.get_by_role("button", name=name, exact=True).evaluate(
        "(button, times) => { while (times--) button.click() }", times
    )


def choose(page, value):
    page.check(f'input[value="{value}"]')


def assert_sensible(page):
    assert not re.search(
        r"\b(NaN|nan|undefined|Infinity|inf|None\b(?! were)|null)\b", page.text_content("main")
    )
    assert not re.search(r"[a-z]{2}\.[A-Z][a-z]+ ", page.inner_text("main")), "a space is missing"
    assert not page.locator('path[d*="NaN"], path[d*="Infinity"]').count()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert_labels_whole(page)


def assert_labels_whole(page):
    """No label leaves its figure or is clipped, no two rows share one, and no cell is cut."""
    faults = page.evaluate(Path(__file__).with_name("cut_labels.js").read_text("utf-8"))
    assert not faults, faults


def resize(page, width):
    """Change the window's width, and wait until the figures have followed."""
    page.set_viewport_size({"width": width, "height": 900})
    page.evaluate(  # `wait_for_function` needs eval, which the page forbids.
        """async () => {
            const lags = (plot) =>
                plot.clientWidth && Math.abs(plot._fullLayout.width - plot.clientWidth) > 1;
            do await new Promise(requestAnimationFrame);
            while ([...document.querySelectorAll(".js-plotly-plot")].some(lags));
        }"""
    )
