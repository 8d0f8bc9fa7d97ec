"""Cells and lines that could not be read as they stand: how many, where, and what to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from leastwise.design.rows import Mask
from leastwise.errors import InputError, quoted
from leastwise.sources.cells.parser import Fault, Parsed, Parser
from leastwise.sources.table import Cells, Table
from leastwise.wording import counted, listed, option

_EXAMPLES = 4
_MOST_COLUMNS = 40


class UnreadableError(InputError):
    """Some cells or lines cannot be read."""


@dataclass(frozen=True)
class Cases:
    """How many there are, and the first few that differ."""

    count: int = 0
    places: Mapping[str, str] = field(default_factory=dict)  # by a cell's text, or a line's place
    problem: str = ""  # of the first, with its place

    def __add__(self, other: "Cases") -> "Cases":
        new = [pair for pair in other.places.items() if pair[0] not in self.places]
        places = dict([*self.places.items(), *new][:_EXAMPLES])
        return Cases(self.count + other.count, places, self.problem or other.problem)

    @classmethod
    def of_cells(cls, fault: Fault, batch: Cells, table: Table, problem: str = "") -> "Cases":
        firsts = fault.positions[fault.cells.gather(fault.positions).arg_unique()[:_EXAMPLES]]
        places = {str(fault.cells[i]): table.place(batch.lines[i]) for i in firsts.tolist()}
        return cls(len(fault.positions), places, problem)

    @classmethod
    def of_ragged_lines(cls, batch: Cells, table: Table) -> "Cases":
        places = [table.place(line) for line in [*batch.ragged][:_EXAMPLES]]
        problem = next(iter(batch.ragged.values()), "")
        return cls(len(batch.ragged), dict(zip(places, places, strict=True)), problem)

    def examples(self, start: int = 0) -> str:
        """Each with its place, in which a file is named only when it changes."""
        words, file = [], None
        for text, place in self.places.items():
            name, _, line = place.rpartition(", ")
            where, file = line if name == file else place, name
            words.append(where if text == place else f"{quoted(text, 30)} ({where})")
        return listed(words[start:])

    def refusal(self, noun: str) -> str:
        if self.count == 1:
            return self.problem
        others = f"such as {self.examples(1)}" if len(self.places) > 1 else "all the same"
        return f"{self.problem} There are {counted(self.count, noun)} in all, {others}."


@dataclass(frozen=True)
class OddCells:
    """Of some rows. The cells are by column."""

    unreadable: Mapping[str, Cases] = field(default_factory=dict)
    flagged: Mapping[str, Cases] = field(default_factory=dict)
    ragged: Cases = field(default_factory=Cases)
    conversions: tuple[str, ...] = ()

    @classmethod
    def of(cls, parser: Parser, parsed: Parsed, among: Mask | None = None) -> "OddCells":
        batch, table = parsed.batch, parser.table

        def kept(faults: list[Fault]) -> list[Fault]:
            found = faults if among is None else (fault.among(among) for fault in faults)
            return [fault for fault in found if len(fault.positions)]

        return cls(
            {
                fault.column.name: Cases.of_cells(fault, batch, table, parser.explain(fault, batch))
                for fault in kept(parsed.faults)
            },
            {f.column.name: Cases.of_cells(f, batch, table) for f in kept(parsed.flagged)},
            Cases.of_ragged_lines(batch, table),
            tuple(parsed.conversions),
        )

    def __add__(self, other: "OddCells") -> "OddCells":
        return OddCells(
            _added(self.unreadable, other.unreadable),
            _added(self.flagged, other.flagged),
            self.ragged + other.ragged,
            tuple(dict.fromkeys(self.conversions + other.conversions)),
        )

    def error(self) -> UnreadableError:
        """With a line for each column, if there are several."""
        problems = [cases.refusal("unreadable cell") for cases in self.unreadable.values()]
        if len(problems) > _MOST_COLUMNS:
            problems[_MOST_COLUMNS:] = [f"And {len(problems) - _MOST_COLUMNS:,} more columns."]
        problems += [self.ragged.refusal("ragged line")] * bool(self.ragged.count)
        if len(problems) == 1:
            return UnreadableError(f"{problems[0]} {self._remedy()}")
        cells = sum(cases.count for cases in self.unreadable.values())
        what = f"{counted(cells, 'cell')} in {counted(len(self.unreadable), 'column')}"
        what += f" and {counted(self.ragged.count, 'line')}" * bool(self.ragged.count)
        return UnreadableError("\n- ".join([f"{what} cannot be read. {self._remedy()}", *problems]))

    def _remedy(self) -> str:
        effects = ["takes such cells for gaps"] * bool(self.unreadable)
        effects += ["skips such lines"] * bool(self.ragged.count)
        remedy = f"{option('unreadable', 'missing')} {listed(effects)}"
        if not self.unreadable:
            return f"{remedy}."
        texts = [*dict.fromkeys(t for cases in self.unreadable.values() for t in cases.places)]
        if len(texts) == 1:
            remedy += f", and {option('na', texts[0][:60])} only this text"
        return f"{remedy}. If a column is text, use {option('categories')} or {option('drop')}."

    @property
    def warnings(self) -> list[str]:
        """For a reading that went on past them."""
        warnings = [
            f"Took {counted(cases.count, 'unreadable cell')} of {quoted(name)} for missing: "
            f"{'the likes of ' * (cases.count > _EXAMPLES == len(cases.places))}{cases.examples()}."
            for name, cases in self.unreadable.items()
        ]
        if lines := self.ragged.count:
            warnings.append(
                f"Left out {counted(lines, 'line')} with broken syntax, or too few or too many "
                f"fields ({'first at ' * (lines > _EXAMPLES)}{self.ragged.examples()})."
            )
        return warnings

    @property
    def notes(self) -> list[str]:
        notes = [f"Converted units: {'; '.join(self.conversions)}."] * bool(self.conversions)
        if self.flagged:
            example = next(iter(next(iter(self.flagged.values())).places)).strip()
            columns = [f"{name} ({cases.count:,})" for name, cases in self.flagged.items()]
            notes.append(
                f"Ignored the flags after numbers, as in {quoted(example)}: {listed(columns, 6)}."
            )
        return notes


def _added(some: Mapping[str, Cases], more: Mapping[str, Cases]) -> dict[str, Cases]:
    return {name: some.get(name, Cases()) + more.get(name, Cases()) for name in {**some, **more}}
