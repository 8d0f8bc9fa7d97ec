"""The error for a user's mistake, and the wording that messages share."""

from collections.abc import Iterable


class InputError(ValueError):
    """A file, model or option cannot be used. The message names the cause and the remedy."""


def quoted(text: object, width: int = 60) -> str:
    """A user's text in quotes, shortened and with control characters made visible."""
    whole = str(text)
    return repr(whole if len(whole) <= width else whole[: width - 3] + "...")


def listed(items: Iterable[object], most: int = 8) -> str:
    """Items joined by commas, with a count in place of those past the first ``most``."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def counted(number: int, noun: str) -> str:
    """'1 row', '1,200 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
