"""Text and tables that fit 80 columns."""

import html
import re
import textwrap
from collections.abc import Sequence

WIDTH = 80
_LINE_NUMBER = re.compile(r"\b(line|row) (?=[0-9])")  # kept on one line, to be searched for
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """A file's text must not steer the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def paragraph(text: str, lead: str = "") -> str:
    """Wrapped, with the lines after the first indented under ``lead``."""
    wrapped = textwrap.fill(
        _LINE_NUMBER.sub("\\1\0", printable(text)),
        WIDTH,
        initial_indent=lead,
        subsequent_indent="  " if lead else "",
        break_on_hyphens=False,
        break_long_words=not lead,  # a path in a message should stay whole
    )
    return wrapped.replace("\0", " ")


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Names on the left, numbers on the right. A name that does not fit gets its own line."""
    widths = [max(len(row[i]) for row in rows) + 2 for i in range(1, len(rows[0]))]
    room = min(max(len(printable(row[0])) for row in rows), WIDTH - sum(widths))
    lines = []
    for name, *cells in rows:
        name = printable(name)
        if len(name) > room:
            lines.append(paragraph(name))
            name = ""
        lines.append((name.ljust(room) + "".join(map(str.rjust, cells, widths))).rstrip())
    return lines


def text_table(rows: Sequence[Sequence[str]], notes: Sequence[str]) -> str:
    """With a rule under the first row, and notes below."""
    head, *body = table(rows)
    return "\n".join([head, "─" * len(head), *body, *[""] * bool(notes), *map(paragraph, notes)])


def html_table(rows: Sequence[Sequence[str]], notes: Sequence[str]) -> str:
    """The same for a notebook."""

    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

    head, *body = rows
    grid = f"<thead>{line('th', head)}</thead><tbody>{''.join(line('td', r) for r in body)}"
    # The classes keep a notebook from typesetting names with dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><table>{grid}</tbody></table>'
        f"<p>{'<br>'.join(map(html.escape, notes))}</p></div>"
    )
