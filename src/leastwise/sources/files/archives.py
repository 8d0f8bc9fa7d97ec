"""Which of the files in a zip archive to read."""

import re
import zipfile
from fnmatch import fnmatchcase
from pathlib import Path

from leastwise.errors import InputError, quoted
from leastwise.wording import listed

_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_HIDDEN = re.compile(r"(?:^|/)(?:__MACOSX/|\.[^/.])|/$")
_DOCUMENT = re.compile(
    r"(?i)(?:^|/)(?:readme|licen[cs]e|metadata_|index$)[^/]*$|_metadata\.csv$"
    r"|\.(?:md|pdf|docx?|rtf|html?|xml|png|jpe?g|names|info|py|r|do|sas7bcat)$"
)


def members_of(path: Path) -> list[str] | None:
    """``None`` unless it is an archive. A workbook is a zip file too."""
    with path.open("rb") as file:
        if file.read(4) not in (b"PK\x03\x04", b"PK\x05\x06"):
            return None
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        return None  # the reader of workbooks reports it
    return None if _WORKBOOK_PARTS & {*names} else [n for n in names if not _HIDDEN.search(n)]


def only_table(members: list[str], archive: str) -> str:
    """The one file that is not documentation."""
    tables = [name for name in members if not _DOCUMENT.search(name)] or members
    if not tables:
        raise InputError(f"{archive} is empty.")
    if len(tables) > 1:
        raise InputError(
            f"{archive} holds several files: {listed([*map(quoted, tables)], 20)}. "
            f"Name one, as in {archive}/{tables[0]}."
        )
    return tables[0]


def matching(members: list[str], pattern: str, archive: str) -> list[str]:
    found = [pattern] if pattern in members else [n for n in members if fnmatchcase(n, pattern)]
    if not found:
        holds = listed([*map(quoted, members)] or ["nothing"], 20)
        raise InputError(f"{archive} has no file {quoted(pattern)}. It holds {holds}.")
    return sorted(found)
