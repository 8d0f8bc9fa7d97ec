"""From a fitted model to SQL or ONNX. Their libraries are optional, and load when they are used."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from leastwise.errors import InputError, quoted
from leastwise.fitting.graph.describing import describe
from leastwise.fitting.graph.graph import Graph
from leastwise.fitting.groups.answers import GroupEquations
from leastwise.fitting.groups.group_fit import GroupFit
from leastwise.fitting.tables.predicting.answers import Unknown
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.storage.export.dialects import DIALECTS
from leastwise.storage.export.refusals import require_few
from leastwise.wording import listed

if TYPE_CHECKING:
    from onnx import ModelProto

Notes = tuple[str, ...]
"""Where the export's columns must be other than those that the model was fitted on."""


def to_sql(model: TableFit | GroupFit, dialect: str, unknown: Unknown) -> tuple[str, Notes]:
    names = {each.title.lower(): name for name, each in DIALECTS.items()}
    name = names.get(str(dialect).lower(), str(dialect).lower())
    if name not in DIALECTS:
        known = listed([*DIALECTS], len(DIALECTS))
        raise InputError(f"There is no dialect {quoted(dialect)}. There are {known}.")
    with _needing("SQL", "sqlglot"):
        from leastwise.storage.export.sql import sql_of
    return sql_of(graph := _graph(model, unknown, "SQL"), name), graph.notes


def to_onnx(model: TableFit | GroupFit, unknown: Unknown) -> tuple["ModelProto", Notes]:
    with _needing("ONNX", "onnx"):
        from leastwise.storage.export.onnx_model import onnx_of
    return onnx_of(graph := _graph(model, unknown, "ONNX")), graph.notes


def _graph(model: TableFit | GroupFit, unknown: Unknown, name: str) -> Graph:
    if isinstance(model, TableFit):
        return describe(model, unknown)
    by = listed([*map(quoted, model.schema.by)])
    require_few(len(model.index), by, name)  # before they are all solved
    return describe(GroupEquations.of_groups(model), unknown)


@contextmanager
def _needing(kind: str, library: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != library:
            raise
        raise InputError(f"Exporting to {kind} needs pip install 'leastwise[export]'.") from None
