"""Open a model file."""

from typing import TYPE_CHECKING, Any

from leastwise.fitting.tables.table_fit import TableFit
from leastwise.model import Model
from leastwise.sources.files.paths import PathLike
from leastwise.storage import model_file

if TYPE_CHECKING:
    from leastwise.groups import GroupModels


def load(path: PathLike) -> Any:
    """Open what ``leastwise fit --save`` or any `save` wrote: a `Model`, `GroupModels`, an
    estimator or a scaler. Loading runs no code from the file."""
    return model_file.read(path, _opened)


def _opened(body: dict[str, Any]) -> Any:
    if "estimator" not in body:
        return wrapped(model_file.live_model(body))
    from leastwise.estimators.restoring import restored

    return restored(body)


def wrapped(saved: model_file.Saved) -> "Model | GroupModels":
    if isinstance(saved, TableFit):
        return Model(saved)
    from leastwise.groups import GroupModels

    return GroupModels(saved)
