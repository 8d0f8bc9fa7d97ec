"""Which sheet of a workbook to read, and the table in it."""

from collections.abc import Sequence

import fastexcel

from leastwise.design.names import fold, name_key, unique_names
from leastwise.errors import InputError, quoted
from leastwise.kernels.caching import cached_property
from leastwise.sources.files.paths import File
from leastwise.sources.files.unpacking import UNPACKING_FAULTS, whole_bytes
from leastwise.sources.files.workbooks.size import check_workbook_size
from leastwise.sources.files.workbooks.values import cells_as_text, load_as, typed_cells
from leastwise.sources.layout.ending import Ending, heading_warning, second_table_warning
from leastwise.sources.layout.head import HEAD_ROWS, Head
from leastwise.sources.layout.header import Header, find_header, head_starts, remedies
from leastwise.sources.layout.transposing import check_size, transposed
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.table import WholeTable
from leastwise.wording import listed, option


def open_workbook(source: File, options: ReadOptions, wanted: Sequence[str]) -> WholeTable:
    """The named sheet, or else the first that has the wanted columns."""
    content = whole_bytes(source)
    try:
        check_workbook_size(source.name, content)
        book = fastexcel.read_excel(content)
        sheet = _choose_sheet(book, source.name, options, wanted)
        table = sheet.transposed() if options.transpose else sheet.table()
    except (fastexcel.FastExcelError, *UNPACKING_FAULTS):
        raise InputError(
            f"{source.name} is not a workbook or a zip archive that can be read. It may be "
            "damaged, locked with a password, or an archive within another; save it again as "
            ".xlsx or .csv."
        ) from None
    if others := [quoted(name) for name in book.sheet_names if name != sheet.name]:
        read = f"Read sheet {quoted(sheet.name)} of {source.name}"
        table.notes.insert(0, f"{read}, and not {listed(others)} ({option('sheet')}).")
    table.find.remedy = remedies
    return table


class _Sheet:
    """A sheet's cells as text, and where its header is."""

    def __init__(
        self, book: fastexcel.ExcelReader, name: str, file: str, options: ReadOptions,
        wanted: Sequence[str],
    ) -> None:  # fmt: skip
        self.name, self._book, self._file = name, book, file
        self._options, self._wanted, self._text = options, wanted, load_as(book, name, "string")

    @property
    def is_empty(self) -> bool:
        return not any(column.str.contains(r"\S").any() for column in self._text)

    def has_wanted(self) -> bool:
        """Or else rows with those labels, if it is to be transposed."""
        if self._options.transpose:
            names = [cell for column in self._text[:, :5] for cell in column.drop_nulls()]
        else:
            names = unique_names(self._header[1].titles)
        return {*map(name_key, self._wanted)} <= {*map(name_key, names)}

    def table(self) -> WholeTable:
        head, header = self._header
        start, text = header.first_line - 1, self._text[: self._options.row_lines.stop - 1]
        ending = Ending.of(head, header, self._options, text.width)
        end = ending.find(text[start:], is_first=True, is_last=True)
        stop = start + end.rows
        cells = typed_cells(self._book, self.name, text[:stop], start)
        footnotes = [start + 1 + row for row in end.footnotes]
        table = WholeTable(self._file, cells, header.titles, start + 1, header.notes, footnotes)
        if end.heading is not None:
            table.warnings.append(heading_warning(table, start + 1 + end.heading))
        if end.is_at_table:
            table.warnings.append(second_table_warning(table, stop + 1))
        return table

    def transposed(self) -> WholeTable:
        height = self._text.height
        check_size(self._file, height, height * self._text.width)
        rows = cells_as_text(self._book, self.name, self._text).fill_null("").rows()
        file = Head(self._file, "row", rows, range(1, height + 2))
        return transposed(file, self._options, self._wanted)

    @cached_property
    def _header(self) -> tuple[Head, Header]:
        for start in head_starts(self._options):
            rows = self._text.slice(start - 1, HEAD_ROWS).fill_null("").rows()
            head = Head(self._file, "row", rows, range(start, start + len(rows) + 1))
            if (header := find_header(head, self._wanted, self._options)) and header.has_wanted:
                break
        if header is None:
            raise InputError(f"{self._file} has nothing in rows {start} to {start + HEAD_ROWS}.")
        return head, header


def _choose_sheet(
    book: fastexcel.ExcelReader, file: str, options: ReadOptions, wanted: Sequence[str]
) -> _Sheet:
    asked = options.sheet
    names = [name for name in book.sheet_names if asked is None or fold(name) == fold(asked)]
    if book.sheet_names and not names:
        raise InputError(
            f"{file} has no sheet {quoted(asked)}. "
            f"Its sheets are {listed([*map(quoted, book.sheet_names)], 20)}."
        )
    first, errors = None, []
    for name in names:
        if (sheet := _Sheet(book, name, file, options, wanted)).is_empty:
            continue
        try:
            if sheet.has_wanted():
                return sheet
            first = first or sheet
        except InputError as error:  # which counts only if no other sheet will do
            errors.append(error)
    if first is None or (errors and not (options.header or options.rows)):
        raise errors[0] if errors else InputError(f"{file} is empty.")
    return first
