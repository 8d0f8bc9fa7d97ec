"""The columns of a table that repeats its input and adds to it."""

from collections.abc import Iterable, Sequence

import polars as pl

from leastwise.design.names import name_key, unique_names
from leastwise.kernels.arrays import Floats
from leastwise.sources.table import Table


class Layout:
    """The columns of the output: those of every input file, matched by name, then the new.

    Where a name is in both, the new column is renamed, unless the input's is to get a `suffix`.
    """

    def __init__(self, tables: Iterable[Table], added: list[str], suffix: str = "") -> None:
        titles: dict[str, str] = {}
        self._types: dict[str, pl.DataType] = {}
        for table in tables:
            for key, title, dtype in zip(
                _keys(table.names), table.titles, table.types, strict=True
            ):
                titles.setdefault(key, title)
                if self._types.setdefault(key, dtype) != dtype:
                    self._types[key] = pl.String()
        taken = set(map(name_key, added))
        titles = {key: title + suffix * (key in taken) for key, title in titles.items()}
        self.names = unique_names([*titles.values(), *added])
        self.titles = [*titles.values(), *self.names[len(titles) :]]

    def arrange(self, cells: pl.DataFrame, added: Sequence[Floats | pl.Series]) -> pl.DataFrame:
        """One batch, in the output's columns."""
        own = dict(zip(_keys(cells.columns), cells, strict=True))
        absent = pl.repeat(None, len(added[0]), eager=True)
        columns = [own.get(key, absent).cast(dtype) for key, dtype in self._types.items()]
        columns += [pl.Series(values, nan_to_null=True) for values in added]
        return pl.DataFrame(dict(zip(self.names, columns, strict=True)))


def _keys(names: Sequence[str]) -> list[str]:
    return unique_names([name_key(name) for name in names])
