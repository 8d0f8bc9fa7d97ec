"""Showing where in a formula the mistake is."""

import unicodedata

from leastwise.errors import InputError

_WIDTH = 76
_BEFORE = 44  # of that width, in a formula that does not fit


class Mistake(Exception):
    """Raised with a position by code that does not hold the formula's text."""

    def __init__(self, message: str, position: int) -> None:
        super().__init__(message, position)
        self.message, self.position = message, position

    def within(self, text: str) -> InputError:
        """The error for the user: the message, the formula, and a caret under the place."""
        before = _shown(text[max(self.position - _WIDTH - 1, 0) : self.position])
        after = _shown(text[self.position : self.position + _WIDTH + 1])
        cells = max(_BEFORE, _WIDTH - max(_width(after), 1))
        if _width(before) > cells or self.position > len(before):
            before = ["...", *_fitting(before[::-1], cells - 3)[::-1]]
        cells = _WIDTH - _width(before)
        if _width(after) > cells or self.position + len(after) < len(text):
            after = [*_fitting(after, cells - 3), "..."]
        return InputError(f"{self.message}\n{''.join(before + after)}\n{' ' * _width(before)}^")


def _shown(text: str) -> list[str]:
    return [c if c.isprintable() else " " if c.isspace() else repr(c)[1:-1] for c in text]


def _width(pieces: list[str]) -> int:
    """In a terminal's cells: an accent takes none, and an ideograph two."""
    spacing = [c for c in "".join(pieces) if unicodedata.category(c) not in ("Mn", "Me")]
    return len(spacing) + sum(unicodedata.east_asian_width(c) in ("W", "F") for c in spacing)


def _fitting(pieces: list[str], cells: int) -> list[str]:
    while _width(pieces) > cells:
        pieces = pieces[:-1]
    return pieces
