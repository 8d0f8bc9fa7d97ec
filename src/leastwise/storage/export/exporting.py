"""From a fitted model to SQL or ONNX. Their libraries are optional, and load when they are used."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from leastwise.errors import InputError, quoted
from leastwise.fitting.graph.describing import describe
from leastwise.fitting.groups.answers import GroupEquations
from leastwise.fitting.tables.answers import Unknown
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.storage.export.dialects import DIALECTS
from leastwise.wording import listed

if TYPE_CHECKING:
    from onnx import ModelProto

Notes = tuple[str, ...]
"""Where the export's columns must be other than those that the model was fitted on."""


def to_sql(model: TableFit | GroupEquations, dialect: str, unknown: Unknown) -> tuple[str, Notes]:
    names = {each.title.lower(): name for name, each in DIALECTS.items()}
    name = names.get(str(dialect).lower(), str(dialect).lower())
    if name not in DIALECTS:
        known = listed([*DIALECTS], len(DIALECTS))
        raise InputError(f"There is no dialect {quoted(dialect)}. There are {known}.")
    with _needing("SQL", "sqlglot"):
        from leastwise.storage.export.sql import sql_of
    return sql_of(graph := describe(model, unknown), name), graph.notes


def to_onnx(model: TableFit | GroupEquations, unknown: Unknown) -> tuple["ModelProto", Notes]:
    with _needing("ONNX", "onnx"):
        from leastwise.storage.export.onnx_model import onnx_of
    return onnx_of(graph := describe(model, unknown)), graph.notes


@contextmanager
def _needing(kind: str, library: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != library:
            raise
        raise InputError(f"Exporting to {kind} needs pip install 'leastwise[export]'.") from None
