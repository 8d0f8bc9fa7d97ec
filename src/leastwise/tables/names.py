"""Matching names and categories however they were typed."""

import difflib
import unicodedata
from collections.abc import Sequence

from .errors import InputError, listed, quoted

_INVISIBLE = dict.fromkeys(map(ord, "\x00\u200b\ufeff"))


def tidy(text: str) -> str:
    """The text without stray spaces."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def fold(text: str) -> str:
    """What is left when letter case, spacing and the form of characters are ignored."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def name_key(name: str) -> str:
    """Like :func:`fold`, and ``unit_price`` is ``Unit price`` too."""
    return fold(name.replace("_", " "))


def unique_names(titles: Sequence[str]) -> list[str]:
    """A distinct name for each column, whatever the header lacks or repeats."""
    names: dict[str, None] = {}
    for position, title in enumerate(titles, 1):
        name = stem = tidy(title) or f"column {position}"
        copy = 1
        while name in names:
            copy += 1
            name = f"{stem} ({copy})"
        names[name] = None
    return list(names)


def find_columns(wanted: Sequence[str], names: Sequence[str], where: str) -> list[str]:
    """The member of ``names`` that each wanted name means."""
    exact = set(names)
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(name_key(name), []).append(name)

    def find(name: str) -> str:
        if tidy(name) in exact:
            return tidy(name)
        matches = alike.get(name_key(name), [])
        if len(matches) == 1:
            return matches[0]
        keys = difflib.get_close_matches(name_key(name), alike, n=2)
        keys = keys or [key for key in alike if name_key(name) in key][:2]
        if close := matches or [alike[key][0] for key in keys]:
            hint = f"Did you mean {' or '.join(map(quoted, close))}?"
        else:
            hint = f"Its columns are {listed(map(quoted, names), 12)}."
        raise InputError(f"{where} has no column {quoted(name)}. {hint}")

    return [find(name) for name in wanted]
