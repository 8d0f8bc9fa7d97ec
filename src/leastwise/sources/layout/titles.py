"""The columns' titles, from a header of several rows."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile

from leastwise.design.names import name_key, tidy
from leastwise.errors import InputError, quoted
from leastwise.sources.layout.content import Row
from leastwise.wording import listed, option

_MOST_PARTS = 3  # more cells above a column without a name are notes on the table


class HeaderBlock:
    """The `main` row has the names that the user is likeliest to type."""

    def __init__(self, rows: Sequence[Row], main: int, join_all: bool) -> None:
        width = max(map(len, rows))
        rows = [[*map(tidy, row), *[""] * (width - len(row))] for row in rows]
        self._names, self._join_all = rows[main], join_all
        self._parts = [_parts(cells, main, join_all) for cells in zip(*rows, strict=True)]
        self._joined = [" ".join(parts) for parts in self._parts]
        if main and _repeated(self._joined):
            self._add_groups(rows[main - 1])
        self._named: dict[str, list[int]] = defaultdict(list)
        self._begun: dict[str, list[int]] = defaultdict(list)
        for column, (name, parts) in enumerate(zip(self._names, self._parts, strict=True)):
            self._named[name_key(name)].append(column)
            self._begun[name_key("".join(parts[:1]))].append(column)

    def titles(self, wanted: Sequence[str], where: str, lines: Sequence[int]) -> list[str]:
        """The main row's. A column's cells are joined where that row does not tell it apart, or
        where the joined name is `wanted`."""
        keys, titles = {name_key(name) for name in wanted}, []
        for column, (name, joined) in enumerate(zip(self._names, self._joined, strict=True)):
            if name_key(joined) in keys:
                is_joined = True
            elif not name:
                is_short = self._join_all or len(self._parts[column]) <= _MOST_PARTS
                is_joined = is_short and f"column {column + 1}" not in keys
            elif name_key(name) not in keys:
                is_joined = self._join_all or len(self._meanings(column)) > 1
            elif len(meanings := self._meanings(column)) > 1:
                raise InputError(
                    f"{where}: the header has several rows, and {quoted(name)} heads "
                    f"{len(meanings)} different columns: {listed([*map(quoted, meanings)])}. Use "
                    f"one of those names, or take the names from one row with {option('header')}, "
                    f"from {lines[0]} to {lines[-1]}."
                )
            else:
                is_joined = False
            titles.append(joined if is_joined else name)
        return titles

    def _meanings(self, column: int) -> list[str]:
        """The joined names of the columns that have this one's name, or begin with it if this one
        does not: 'Dividend' above 'D' has a better claim than 'Dividend' below 'Real'."""
        key = name_key(self._names[column])
        begun = [] if column in self._begun[key] else self._begun[key]
        return [*dict.fromkeys(self._joined[c] for c in sorted(self._named[key] + begun))]

    def _add_groups(self, groups: Row) -> None:
        """A merged cell over several columns is stored in the first of them."""
        repeated, group = _repeated(self._names), ""
        for column, above in enumerate(groups):
            group = above or group
            if group and not above and self._names[column] in repeated:
                self._joined[column] = f"{group} {self._joined[column]}"


def _parts(cells: Row, main: int, past_gaps: bool) -> list[str]:
    """A column's cells, less a title that stands apart above them."""
    above = cells[:main] if past_gaps else [*takewhile(bool, cells[:main][::-1])][::-1]
    return [*dict.fromkeys(filter(None, [*above, *cells[main:]]))]


def _repeated(names: Row) -> set[str]:
    return {name for name, count in Counter(names).items() if name and count > 1}
