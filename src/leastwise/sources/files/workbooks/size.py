"""Refuse a workbook that is too large. fastexcel would ask for the memory, and abort without it."""

import io
import re
import zipfile

from leastwise.design import limits
from leastwise.errors import InputError

_DECLARED = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_FILLED = re.compile(rb' r="([A-Z]+)(\d+)"[^>/]*>')  # an empty cell's tag ends in />


def check_workbook_size(name: str, workbook: bytes) -> None:
    if not zipfile.is_zipfile(io.BytesIO(workbook)):
        return
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        sheets = (part for part in archive.namelist() if re.search(r"sheets/[^/]*\.xml$", part))
        if sum(part.file_size for part in archive.infolist()) > limits.WHOLE_BYTES or any(
            _is_too_large(archive, sheet) for sheet in sheets
        ):
            raise InputError(
                f"{name} is past the limit for workbooks: {limits.WHOLE_BYTES >> 30} GB "
                f"unpacked, and {limits.WORKBOOK_CELLS:,} cells up to a sheet's last value. "
                "Delete any stray cell far from the table, or save the sheet as CSV."
            )


def _is_too_large(archive: zipfile.ZipFile, sheet: str) -> bool:
    """The range that a sheet declares is optional, and includes cells that only have a format."""
    with archive.open(sheet) as xml:
        corner = _DECLARED.search(xml.read(4096))
    if corner and _column_number(corner[1]) * int(corner[2]) <= limits.WORKBOOK_CELLS:
        return False
    last_rows = {cell[1]: cell[2] for cell in _FILLED.finditer(archive.read(sheet))}
    width = max(map(_column_number, last_rows), default=0)
    return width * max(map(int, last_rows.values()), default=0) > limits.WORKBOOK_CELLS


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1]))
