"""What every report shares: one HTML file that needs nothing but a browser."""

import html
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from leastwise.errors import InputError
from leastwise.kernels.caching import cached_property
from leastwise.reporting.figures.style import SCRIPT_STYLE
from leastwise.storage.atomic import check_output, replacing
from leastwise.wording import around_options, option, typeset

MOST_BYTES = 6_000_000
_LIST_BYTES = 100_000
# Read as a file: `plotly.offline` would import IPython wherever that is installed.
_PLOTLY = files("plotly") / "package_data/plotly.min.js"


def lists_within(sentences: Iterable[str], cut_lists: Mapping[str, str]) -> dict[str, str]:
    """Those that the reader can open, as far as there is room. Others may name unused columns."""
    text, found, room = " ".join(sentences), {}, _LIST_BYTES
    for cut in sorted(cut_lists, key=len, reverse=True):  # a list before those that are its items
        whole = cut_lists[cut]
        if cut in text and (size := len(json.dumps(whole))) <= room:
            text, found[cut], room = f"{text} {whole}", whole, room - size
    return found


def _check_replaceable(page: Path) -> None:
    """Refuse to write a page over anything but a page."""
    if page.is_file() and page.stat().st_size and page.suffix.lower() not in (".html", ".htm"):
        raise FileExistsError(f"{page} exists and is not a page, so it is not replaced. Use .html")


def check_report(page: Path, inputs: Sequence[str]) -> None:
    """Refuse a path that `Page.save` would, or that is an input, before any work is done."""
    check_output(page, inputs)
    try:
        _check_replaceable(page)
    except FileExistsError as error:
        raise InputError(f"{error}.") from None


class Page(ABC):
    """An interactive page about a target. A notebook shows it inline."""

    def __init__(self, template: str, target: str) -> None:
        self._template, self._target = template, target

    @abstractmethod
    def _context(self) -> dict[str, Any]:
        """What the template needs, with a `payload` for its scripts."""

    @cached_property
    def html(self) -> str:
        """The whole page."""
        return self._rendered(self._context(), _PLOTLY.read_text("utf-8"))

    def _size_with(self, context: dict[str, Any]) -> int:
        """The page's bytes."""
        return len(self._rendered(context, "").encode()) + len(_PLOTLY.read_bytes())

    def _rendered(self, context: dict[str, Any], plotly: str) -> str:
        page = _templates().get_template(self._template).render(context, plotly=plotly)
        return page.encode(errors="replace").decode()  # A file's name may not be valid Unicode.

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page to `path`, whole or not at all, and return that path."""
        page = Path(path)
        _check_replaceable(page)
        with replacing(page) as file:
            file.write(self.html.encode())
        return page

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            '<iframe title="leastwise report" sandbox="allow-scripts" '
            f'style="width:100%;height:820px;border:0" srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Report on {self._target!r}: call .save(path) to write the page>"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["number"] = typeset
    environment.globals.update(option=option, around_options=around_options, style=SCRIPT_STYLE)
    compact = {"separators": (",", ":"), "ensure_ascii": False}  # every dot repeats a file's name
    environment.policies["json.dumps_kwargs"] = compact | {"allow_nan": False}
    assets = files(__package__) / "assets"
    environment.globals["asset"] = lambda name: (assets / name).read_text("utf-8")
    return environment
