"""What no export can do as `predict` does."""

from collections.abc import Iterable, Sequence

from leastwise.errors import InputError, quoted
from leastwise.fitting.graph.graph import Graph, Reason
from leastwise.fitting.graph.nodes import Apply, Input, Level, Lookup, Node, operands_of, walk
from leastwise.fitting.graph.ranges import range_of
from leastwise.wording import listed

MOST_ENTRIES = {"SQL": 50_000, "ONNX": 2_000_000}
_COARSE = ("<", "<=", "==", "!=", "floor", "missing")
_INEXACT = ("exp", "log", "log1p", "log2", "log10", "^")


def errors_of(graph: Graph) -> Sequence[Reason]:
    """The reasons that stop a prediction."""
    return graph.reasons if graph.unknown == "error" else graph.refusals


def require_few(entries: int, columns: str, name: str) -> None:
    """`columns` are those of the largest table."""
    if entries > MOST_ENTRIES[name]:
        raise InputError(
            f"The model's tables of levels have at least {entries:,} entries, and the limit for "
            f"{name} is {MOST_ENTRIES[name]:,}. The largest is that of {columns}. Join the values "
            "from effects() or to_frame() as a table instead."
        )


def require_exportable(graph: Graph, name: str) -> None:
    nodes = [*walk([graph.answer, *(reason.condition for reason in graph.refusals)])]
    tables = [node for node in nodes if isinstance(node, Lookup)]
    sizes = [max(len(table.values), *(key.count for key in table.keys)) for table in tables]
    if tables:
        require_few(sum(sizes), columns_in([tables[sizes.index(max(sizes))]]), name)
    for level in (node for node in nodes if isinstance(node, Level)):
        if any(map(_is_inexact, walk([level.source], _unrounded))):
            raise InputError(
                f"{name} cannot match the levels of a logarithm or power of {columns_in([level])}, "
                "whose last digit differs between engines. Make the column itself the category."
            )


def require_distinct(names: Iterable[str], engine: str) -> None:
    """For an engine that ignores the case of a name's ASCII letters."""
    seen: dict[bytes, str] = {}
    for name in names:
        if (other := seen.setdefault(name.encode().lower(), name)) != name:
            raise InputError(
                f"{engine} takes {quoted(other)} and {quoted(name)} for the same column. "
                "Rename one of them, and fit the model again."
            )


def columns_in(nodes: Iterable[Node]) -> str:
    return listed([quoted(node.name) for node in walk(nodes) if isinstance(node, Input)])


def _unrounded(node: Node) -> tuple[Node, ...]:
    """The operands whose last digit reaches the node."""
    is_coarse = isinstance(node, Apply) and node.operation in _COARSE
    return () if is_coarse else operands_of(node)


def _is_inexact(node: Node) -> bool:
    if not (isinstance(node, Apply) and node.operation in _INEXACT):
        return False
    return node.operation != "^" or range_of(node.operands[1])[:2] != (2, 2)
