"""The error for a user's mistake, and how it shows their text."""

from leastwise.wording import spelled


class InputError(ValueError):
    """A file, model or option cannot be used. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return spelled(super().__str__())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


def quoted(text: object, width: int = 60) -> str:
    """A user's text in quotes, shortened and with control characters made visible."""
    whole = str(text)
    return repr(whole if len(whole) <= width else whole[: width - 3] + "...")
