"""Keys: the ids that say which firm, cluster or group a row is in. There may be millions.

A column of them is a Polars series of integers, dates, flags or text, with null for a gap. An id is
the same however it is stored: 7, 7.0 and "7" are one, and "007" is another.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from leastwise.kernels.arrays import Array
from leastwise.kernels.numbering import Codes, Numbering

_GAP = np.iinfo(np.int64).min
_NO_TEXTS = pl.Series(dtype=pl.String)
_MOST_CHUNKS = 8
_PADDING = r"^(-?[0-9]+)\.0+$|^([0-9-]{10}) 00:00:00\.0+$"


def as_keys(cells: pl.Series) -> pl.Series:
    """Typed cells as keys."""
    dtype = cells.dtype
    if dtype == pl.String:
        return cells.replace("", None) if (cells == "").any() else cells
    if dtype in (pl.Int64, pl.Boolean, pl.Date, pl.Datetime, pl.Categorical, pl.Enum):
        return cells
    if dtype.is_float():  # rounding gives both 0.0 and -0.0
        cells = cells.fill_nan(None).replace(-0.0, 0.0)
    if dtype.is_numeric() or dtype == pl.Null:
        whole = cells.cast(pl.Int64, strict=False)
        if whole.null_count() == cells.null_count() and whole.cast(dtype).equals(cells):
            return whole
    return as_text(cells)


def _as_key(value: object) -> pl.Series:
    """As in a frame, a period is its start, and a UUID or the like is its text."""
    cells = pl.Series([getattr(value, "start_time", value)])
    return as_keys(pl.Series([str(value)]) if cells.dtype == pl.Object else cells)


def as_text(keys: pl.Series) -> pl.Series:
    """The one spelling that each id has in any type."""
    if keys.dtype == pl.Duration:
        keys = keys.dt.total_microseconds() / 1e6
    if keys.dtype == pl.Datetime:
        keys = keys.dt.cast_time_unit("us") if (keys.dt.nanosecond() % 1000 == 0).all() else keys
    text = keys.cast(pl.String)
    has_decimals = keys.dtype.is_numeric() and not keys.dtype.is_integer()
    return without_padding(text) if has_decimals or keys.dtype == pl.Datetime else text


def without_padding(text: pl.Series) -> pl.Series:
    """7.0 is 7, and midnight is its day."""
    return text.str.replace(_PADDING, "${1}${2}")


def as_positions(places: Array) -> pl.Series:
    """Indexing a series by these takes a fraction of the time that `gather` takes to begin."""
    return pl.Series(places.astype(np.uint32))


def join_keys(parts: Sequence[pl.Series]) -> pl.Series:
    is_one_type = all(part.dtype == parts[0].dtype for part in parts)
    return pl.concat(parts if is_one_type else [*map(as_text, parts)])


class KeyIndex:
    """Numbers the distinct ids, or combinations of several columns' ids, as they first occur.

    A gap is an id like any other. Only one thread at a time may `add`.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self._columns = [_ColumnIndex() for _ in names]
        self._pairs = [Numbering() for _ in names[1:]]

    @classmethod
    def of(cls, keys: Mapping[str, pl.Series]) -> "KeyIndex":
        (index := cls([*keys])).add(keys)
        return index

    def __reduce__(self) -> tuple[object, ...]:
        return KeyIndex.of, (self.keys(),)

    def __len__(self) -> int:
        return len(self._pairs[-1] if self._pairs else self._columns[0])

    def add(self, keys: Mapping[str, pl.Series]) -> Codes:
        """Each row's code. New ids get the next ones."""
        return self._codes(keys, True)

    def find(self, keys: Mapping[str, pl.Series]) -> Codes:
        """Each row's code, or -1 for an id that was never added."""
        return self._codes(keys, False)

    def code_of(self, key: object) -> int:
        """For one id as Python has it, or a tuple with one for each column."""
        ids = key if isinstance(key, tuple) else (key,)
        if len(ids) != len(self.names):
            return -1
        return int(self.find(dict(zip(self.names, map(_as_key, ids), strict=True)))[0])

    def keys(self) -> dict[str, pl.Series]:
        """The ids, in the order of their codes."""
        if not self._pairs:
            return {self.names[0]: self._columns[0].values().alias(self.names[0])}
        codes, places = np.arange(len(self)), []
        for pairs in reversed(self._pairs):
            codes, last = np.divmod(pairs.words[codes], 1 << 32)
            places.append(last)
        columns = zip(self.names, self._columns, [codes, *reversed(places)], strict=True)
        return {name: column.values()[at].alias(name) for name, column, at in columns}

    def _codes(self, keys: Mapping[str, pl.Series], adds: bool) -> Codes:
        columns = zip(self.names, self._columns, strict=True)
        codes, *others = (column.codes(keys[name], adds) for name, column in columns)
        for pairs, other in zip(self._pairs, others, strict=True):
            codes = pairs.codes(codes.astype(np.int64) << 32 | other, adds)
        return codes


class _ColumnIndex:
    """Ids are numbered by their bits while all are of one type, and as text from then on."""

    def __init__(self) -> None:
        self._dtype: pl.DataType = pl.Int64()
        self._numbering = Numbering()
        self._texts: _TextNumbering | None = None  # in any other type, only to find ids by

    def __len__(self) -> int:
        return len(self.values() if self._dtype == pl.String else self._numbering)

    def values(self) -> pl.Series:
        if self._texts is not None and self._dtype == pl.String:
            return self._texts.known
        values, gap = pl.Series(words := self._numbering.words.copy()), words == _GAP
        return (values.scatter(int(gap.argmax()), None) if gap.any() else values).cast(self._dtype)

    def codes(self, keys: pl.Series, adds: bool) -> Codes:
        if keys.dtype in (pl.Categorical, pl.Enum):  # spell each level once, and not each row
            local = _ColumnIndex()
            places = local.codes(keys.to_physical(), True)
            return self.codes(as_keys(local.values().cat.to(keys.dtype).cast(pl.String)), adds)[
                places
            ]
        if adds and not len(self) and keys.dtype != pl.String:
            self._dtype = keys.dtype
        if keys.dtype != self._dtype or keys.dtype == pl.String:
            if self._texts is None:
                self._texts = _TextNumbering(as_text(self.values()) if len(self) else _NO_TEXTS)
            self._dtype = pl.String() if adds else self._dtype
            return self._texts.codes(as_text(keys), adds)
        self._texts = None if adds else self._texts
        words = keys if keys.dtype == pl.Int64 else keys.to_physical().cast(pl.Int64)
        words = words.fill_null(_GAP) if words.null_count() else words
        return self._numbering.codes(words.to_numpy(), adds)


class _TextNumbering:
    """Numbers the texts' hashes, and then checks that each stood for the right text."""

    def __init__(self, known: pl.Series, seed: int = 0) -> None:
        self.known, self._numbering, self._seed = _NO_TEXTS, Numbering(), seed
        if len(known):
            self.codes(known, True)

    def codes(self, texts: pl.Series, adds: bool) -> Codes:
        before = self.known
        hashes = texts.hash(self._seed).to_numpy().view(np.int64)
        codes = self._numbering.codes(hashes, adds)
        if added := len(self._numbering) - len(before):
            new, examples = np.flatnonzero(codes >= len(before)), np.empty(added, np.intp)
            examples[codes[new] - len(before)] = new
            parts = [before, texts[as_positions(examples)]]
            self.known = pl.concat(parts, rechunk=before.n_chunks() >= _MOST_CHUNKS)
        if not len(self.known):
            return codes
        is_same = self.known[as_positions(codes if adds else np.maximum(codes, 0))].eq_missing(
            texts
        )
        if is_same.all():
            return codes
        if not adds:
            return np.where(is_same.to_numpy(), codes, np.int32(-1))
        vars(self).update(vars(_TextNumbering(before, self._seed + 1)))
        return self.codes(texts, adds)
