"""What the user said about reading files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from leastwise.design import limits
from leastwise.design.schema import ReadDefaults, Schema, Unreadable
from leastwise.errors import InputError
from leastwise.wording import option

Decimal = Literal[".", ","]
DateOrder = Literal["day-first", "month-first", "year-first"]
_REMEMBERED = ("encoding", "separator", "sheet", "header", "rows", "transpose", "unreadable")


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about the files. Whatever is ``None`` is found from the file."""

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    decimal: Decimal | None = None
    dates: DateOrder | Literal["none"] | None = None
    na: tuple[str, ...] = ()
    first_year: int | None = None
    header: str | None = None  # "3", "3-5", "none" or "auto"
    rows: str | None = None  # "5:40", "5:" or ":40"
    transpose: bool | None = None
    unreadable: Unreadable | None = None  # None is "error"
    defaults: ReadDefaults = field(default_factory=ReadDefaults)  # a model's
    defaulted: tuple[str, ...] = ()  # the options that came from those, and not from the user

    def __post_init__(self) -> None:
        separator = self.separator
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise InputError(
                f"{option('separator')} takes one character, such as a tab or a space."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(
                f"{option('decimal')} takes point or comma, which in Python are '.' and ','."
            )
        if self.dates not in (None, "none", *get_args(DateOrder)):
            raise InputError(f"{option('dates')} takes day-first, month-first, year-first or none.")
        if self.first_year is not None and self.first_year not in range(1000, 9901):
            raise InputError(f"{option('first_year')} takes a year in full, such as 1930.")
        if self.header not in (None, "auto", "none") and not self.header_lines:
            raise InputError(
                f"{option('header')} takes a line, counted from 1, or several such as 3-5, or none."
            )
        if not self.row_lines:
            raise InputError(
                f"{option('rows')} takes a first and a last line, counted from 1, such as 5:40. "
                "Either may be left out."
            )
        if self.header_lines and self.header_lines.stop >= self.row_lines.stop:
            raise InputError(f"{option('rows', self.rows)} has no line below the header.")
        if self.transpose not in (None, False, True):
            raise InputError(f"{option('transpose')} takes True or False.")
        if self.unreadable not in (None, *get_args(Unreadable)):
            raise InputError(f"{option('unreadable')} takes error or missing.")

    @property
    def header_lines(self) -> range:
        """Empty unless `header` gives some."""
        found = re.fullmatch(r"([1-9][0-9]{0,15})(?:-([0-9]{1,16}))?", self.header or "")
        return range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)

    @property
    def row_lines(self) -> range:
        """The lines that may be read as rows."""
        rows = ":" if self.rows is None else self.rows
        found = re.fullmatch(r"([1-9][0-9]{0,15})?:([0-9]{1,16})?", rows)
        return range(int(found[1] or 1), int(found[2] or limits.LINES) + 1) if found else range(0)

    @property
    def has_last_line(self) -> bool:
        return self.row_lines.stop <= limits.LINES

    def with_na(self, codes: Sequence[str]) -> "ReadOptions":
        """These options, with a model's codes for 'missing' too."""
        return replace(self, na=tuple(dict.fromkeys((*codes, *self.na)))) if codes else self

    def for_model(self, schema: Schema) -> "ReadOptions":
        """These options, and where they are silent, those that the model was fitted with."""
        defaults = schema.read_defaults
        taken = {
            name: value
            for name in _REMEMBERED
            if getattr(self, name) is None and (value := getattr(defaults, name)) is not None
        }
        options = self.with_na(schema.na)
        if not (taken or defaults.early_rules):  # so a fit keeps the tables that it has opened
            return options
        return replace(options, **taken, defaults=defaults, defaulted=(*self.defaulted, *taken))

    def as_defaults(self, file_sizes: Sequence[float]) -> ReadDefaults:
        """What a model remembers of them."""
        sizes = tuple(map(int, file_sizes)) if self.has_last_line else ()
        return ReadDefaults(**{name: getattr(self, name) for name in _REMEMBERED}, file_sizes=sizes)
