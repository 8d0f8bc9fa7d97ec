"""Counts, lists, numbers and options as a message writes them."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

on_command_line = ContextVar("on_command_line", default=False)
_cut_lists: ContextVar[dict[str, str] | None] = ContextVar("cut_lists", default=None)
_MOST_RECORDED = 1000  # items of one list

_FLAGS = {"features": "feature", "categories": "category"}
_WORDS = {"decimal": {".": "point", ",": "comma"}, "separator": {"\t": "tab", " ": "space"}}
_OPTION = re.compile("⟦(--[^⟦]*?)¦([a-z_]+=[^⟦]*?)⟧")


def counted(number: int, noun: str) -> str:
    """A number with its noun: "1 row", or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[object], most: int = 5, separator: str = ", ") -> str:
    """Items as a sentence has them: "a, b and c", or "a, b and 7 more"."""
    words = [str(item) for item in items]
    text = _joined(words, most, separator)
    if len(words) > most + 1 and (cut_lists := _cut_lists.get()) is not None:
        cut_lists[text] = _joined(words, _MOST_RECORDED, separator)
    return text


def _joined(words: list[str], most: int, separator: str) -> str:
    if len(words) > most + 1:
        words = [*words[:most], f"{len(words) - most:,} more"]
    last = " and " if separator == ", " else f"{separator}and "
    return words[0] if len(words) == 1 else f"{separator.join(words[:-1])}{last}{words[-1]}"


@contextmanager
def recording_cuts(cut_lists: dict[str, str]) -> Iterator[None]:
    """Keep the whole of each list that `listed` cuts short meanwhile, under its cut text."""
    token = _cut_lists.set(cut_lists)
    try:
        yield
    finally:
        _cut_lists.reset(token)


def rounded(value: float | None, digits: int = 4) -> str:
    """A number for people to read: 12,346 or 54.77 or 1.2e-09, and a dash where there is none."""
    if value is None or not math.isfinite(value):
        return "–"
    whole = 10 ** (digits - 1) <= abs(value) < 1e12
    return f"{value:,.0f}" if whole else f"{value + 0.0:,.{digits}g}"


def typeset(value: float | None, digits: int = 4) -> str:
    """As `rounded`, with a true minus sign."""
    return rounded(value, digits).replace("-", "−")


def option(name: str, value: object = None) -> str:
    """An option, for a message. `spelled` later writes it as the reader would type it.

    `name` is the Python keyword. Messages cross threads, workers and model files before anyone
    reads them, so each carries both spellings.
    """
    flag = "--" + _FLAGS.get(name, name).replace("_", "-")
    if value is None:
        return f"⟦{flag}¦{name}=⟧"
    if value is True:
        return f"⟦{flag}¦{name}=True⟧"
    values = value if isinstance(value, list) else [value]
    if isinstance(value, dict):
        values = [f"{key}={each}" for key, each in value.items()]
    words = (_WORDS.get(name, {}).get(typed, typed) for typed in map(str, values))
    return f"⟦{' '.join(f'{flag} {shlex.quote(word)}' for word in words)}¦{name}={value!r}⟧"


def around_options(text: str) -> list[str]:
    """The text in pieces, of which every second one is an `option` in the reader's form."""
    pieces = _OPTION.split(text)
    del pieces[2 if on_command_line.get() else 1 :: 3]
    return pieces


def spelled(text: str) -> str:
    """The text with each `option` in the reader's form: `--na -200`, or `na='-200'` in Python."""
    return _OPTION.sub(r"\1" if on_command_line.get() else r"\2", text)
