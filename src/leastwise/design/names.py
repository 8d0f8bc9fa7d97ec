"""Matching names and categories however they were typed."""

import difflib
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

from leastwise.errors import InputError, quoted
from leastwise.kernels.caching import cached_property
from leastwise.wording import listed

_INVISIBLE = dict.fromkeys(map(ord, "\x00\u200b\ufeff"))


def tidy(text: str) -> str:
    """The text without stray spaces."""
    if text.isascii() and text.isidentifier():
        return text
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def fold(text: str) -> str:
    """What is left when letter case, spacing and the form of characters are ignored."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def name_key(name: str) -> str:
    """Like :func:`fold`, and ``unit_price`` and R's ``Unit.price`` are ``Unit price`` too."""
    return fold(name.replace("_", " ").replace(".", " "))


def title_of(label: object) -> str:
    """A frame's label for a column, as text. The levels of a MultiIndex are its words."""
    return " ".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def unique_names(titles: Sequence[str]) -> list[str]:
    """A distinct name for each column, whatever the header lacks or repeats."""
    names: dict[str, None] = {}
    for position, title in enumerate(titles, 1):
        name = stem = tidy(title) or f"column {position}"
        if name == "*" or (name[0], name[-1]) == ("^", "$"):  # Polars takes these for patterns
            name = stem = f"column {name}"
        copy = 1
        while name in names:
            copy += 1
            name = f"{stem} ({copy})"
        names[name] = None
    return list(names)


def unique_names_favouring(titles: Sequence[str], favoured: Iterable[int]) -> list[str]:
    """Where titles clash, those in these places keep theirs."""
    order = [*dict.fromkeys([*favoured, *range(len(titles))])]
    names = dict(zip(order, unique_names([titles[k] for k in order]), strict=True))
    return [names[k] for k in range(len(titles))]


class ColumnFinder:
    """Finds the member of ``names`` that a typed name means."""

    def __init__(self, names: Sequence[str], where: str) -> None:
        self._names, self._where = dict.fromkeys(names), where
        self.remedy: Callable[[], str] = str  # for a name that is like none of them

    @cached_property
    def _alike(self) -> dict[str, list[str]]:
        alike: dict[str, list[str]] = {}
        for name in self._names:
            alike.setdefault(name_key(name), []).append(name)
        return alike

    def get(self, name: str) -> str | None:
        """The exact name, or else the only one like it."""
        if (tidied := tidy(name := title_of(name))) in self._names:
            return tidied
        matches = self._alike.get(name_key(name), [])
        return matches[0] if len(matches) == 1 else None

    def __call__(self, wanted: Iterable[str]) -> list[str]:
        """Each name's column. One that has none gets a suggestion."""
        return [self.get(name) or self._refuse(title_of(name)) for name in wanted]

    def key(self, text: str) -> tuple[str, ...]:
        """The columns of "firm", or of "firm:year" if no column has that name."""
        if name := self.get(text):
            return (name,)
        return tuple(self(part.strip().strip("`") for part in text.split(":")))

    def _refuse(self, name: str) -> NoReturn:
        key, alike = name_key(name), self._alike
        keys = difflib.get_close_matches(key, alike, n=2) or [k for k in alike if key in k][:2]
        if close := alike.get(key) or [alike[k][0] for k in keys]:
            hint = f"Did you mean {' or '.join(map(quoted, close))}?"
        else:
            hint = f"Its columns are {listed([*map(quoted, self._names)] or ['none'], 12)}."
        if not (close and name.isascii()):
            hint = f"{hint} {self.remedy()}".rstrip()
        raise InputError(f"{self._where} has no column {quoted(name)}. {hint}")
