"""Open a model file."""

from typing import TYPE_CHECKING, Any

from leastwise.fitting.tables.table_fit import TableFit
from leastwise.kernels.jit import quick_start
from leastwise.model import Model
from leastwise.sources.files.paths import PathLike
from leastwise.storage import model_file

if TYPE_CHECKING:
    from leastwise.groups import GroupModels


def load(path: PathLike) -> Any:
    """Open the `Model` or `GroupModels` that ``leastwise fit --save`` or its `save` wrote."""
    with quick_start():
        return wrapped(model_file.load(path))


def wrapped(saved: model_file.Saved) -> "Model | GroupModels":
    if isinstance(saved, TableFit):
        return Model(saved)
    from leastwise.groups import GroupModels

    return GroupModels(saved)
