"""The manual's examples give the output that it shows, and its links lead somewhere.

With LEASTWISE_REWRITE_DOCS=1, an output that differs is written into its page instead.
"""

import doctest
import importlib
import os
import re
import shlex
from decimal import Decimal
from pathlib import Path

import pytest
from click.testing import CliRunner

import leastwise as lw
from leastwise.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
MODULES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts)
    for path in sorted(ROOT.glob("src/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]
LINES = r"(?:(?!```).*\n)*"
EXAMPLE = re.compile(
    rf"^```python\n(?P<code>{LINES})```\n(?:\n```text\n(?P<printed>{LINES})```\n)?"
    r"|^\$ leastwise (?P<command>.*)\n(?P<said>(?:(?!```|\$ ).*\n)*)",
    re.MULTILINE,
)
NUMBER = r"(\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?)"


def is_shown(given, shown):
    """Spacing and a number's last digit may differ, and a line of `...` stands for any text."""
    stretches = [re.split(NUMBER, text) for text in re.split(r"(?m)^\.\.\.$", shown)]
    pattern = ".*?".join(
        rf"\s*{NUMBER}\s*".join(r"\s+".join(map(re.escape, words.split())) for words in parts[::2])
        for parts in stretches
    )
    if not (found := re.fullmatch(pattern, given.strip(), re.DOTALL)):
        return False
    numbers = [number for parts in stretches for number in parts[1::2]]
    return all(map(is_close, found.groups(), numbers))


def is_close(given, shown):
    given, shown = (Decimal(number.replace(",", "")) for number in (given, shown))
    last_place = Decimal(10) ** shown.as_tuple().exponent
    is_count = last_place == 1 and shown < 1000
    return abs(given - shown) <= (0 if is_count else max(last_place, shown / 10**9))


@pytest.mark.parametrize(
    ("given", "shown", "expected"),
    [
        ("R²   0.518\nrows 1,442", "R² 0.517 rows 1,442", True),
        ("R² 0.519", "R² 0.517", False),
        ("slope -2.5", "slope 2.5", False),
        ("3 rows", "2 rows", False),
        ("a 1\nb 2\nc 3", "a 1\n...\nc 3", True),
        ("a 1\nb 2", "a 1", False),
        ("a", "", False),
    ],
)
def test_outputs_are_compared_to_their_last_digit(given, shown, expected):
    assert is_shown(given, shown) is expected


@pytest.mark.filterwarnings("ignore:.*not seen in training")  # a guide shows such a row
@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if EXAMPLE.search(text)])
def test_examples_give_the_output_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    namespace = {"__name__": "example"}

    def checked(example):
        if code := example["code"]:
            exec(compile(code, page, "exec"), namespace)
            given, shown = capsys.readouterr().out, example["printed"] or ""
            rewritten = f"```python\n{code}```\n" + f"\n```text\n{given}```\n" * bool(given)
        else:
            arguments = shlex.split(example["command"])
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            given, shown = result.output, example["said"]
            rewritten = f"$ leastwise {example['command']}\n{given}"
        if is_shown(given, shown):
            return example[0]
        assert os.environ.get("LEASTWISE_REWRITE_DOCS"), f"{example[0]}\nnow gives\n\n{given}"
        return re.sub(r"(?m) +$", "", rewritten)

    if (text := EXAMPLE.sub(checked, PAGES[page])) != PAGES[page]:
        (ROOT / page).write_text(text, "utf-8")


@pytest.mark.parametrize("module", MODULES)
def test_docstring_examples(module):
    assert doctest.testmod(importlib.import_module(module)).failed == 0


def anchors(path):
    """Of its headings, as forges and the site spell them."""
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    """The site's build checks this too, but only within docs/."""
    links = [
        (page, (ROOT / page).parent / file if file else ROOT / page, anchor)
        for page, text in PAGES.items()
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text)
    ]
    assert links
    assert [
        (page, path.name, anchor)
        for page, path, anchor in links
        if not path.exists() or (anchor and anchor not in anchors(path))
    ] == []


def test_the_api_page_has_every_public_name():
    page = PAGES["docs/reference/api.md"]
    assert [name for name in lw.__all__ if not re.search(rf"`{name}\b", page)] == []


def test_the_translations_from_r_run():
    page = PAGES["docs/guides/migration.md"].partition("## From scikit-learn")[0]
    namespace = {}
    exec(EXAMPLE.search(page)["code"], namespace)
    calls = re.findall(r"^\| `.*` \| `((?:lw|m)\..*)` \|$", page, re.MULTILINE)
    assert len(calls) == page.count("\n| `")
    for call in calls:
        eval(call.replace("`", "").replace(r"\|", "|"), namespace)
