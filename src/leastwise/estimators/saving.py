"""`save`, and the parts of a model file that every estimator has: its parameters and columns."""

import inspect
from typing import TYPE_CHECKING, Any, Self, get_args

import msgspec
from sklearn.base import BaseEstimator

from leastwise.errors import InputError
from leastwise.estimators.validation import (
    Header,
    fitted_names,
    is_fitted,
    remember_columns,
    require_fitted,
)
from leastwise.storage.estimators import version_3 as stored
from leastwise.storage.estimators.fits import live_header
from leastwise.storage.estimators.values import UnstorableError, live_value, refuse, stored_value

if TYPE_CHECKING:
    from leastwise.sources.files.paths import PathLike


class SavedEstimator(BaseEstimator):  # type: ignore[misc]
    """Each subclass adds what it learns to `_store` and `_restore`."""

    def save(self, path: "PathLike") -> None:
        """Write the model file, from which `lw.load` makes this estimator again, with the same
        predictions. It holds no rows, and is written whole or not at all."""
        from leastwise.storage import model_file

        name = type(self).__name__
        if not type(self).__module__.startswith("leastwise."):
            raise InputError(
                f"{name} is not one of leastwise's own classes, and a model file holds no code "
                "with which to make it again. Use pickle or skops."
            )
        model_file.check_model_output(path)
        body = self._body()
        try:  # attributes may have been assigned to
            self._from_body(body)
        except ValueError as error:
            raise InputError(f"This {name} cannot be saved: {error}.") from None
        model_file.write(body, path)

    def _body(self) -> dict[str, Any]:
        if self.__sklearn_tags__().requires_fit:
            require_fitted(self)
        parameters = {name: _parameter(name, v) for name, v in self.get_params(deep=False).items()}
        name: Any = type(self).__name__
        contents = stored.Contents(stored.Estimator(name, parameters, None))
        if is_fitted(self):
            contents.estimator.header = self._stored_header()
            self._store(contents)
        body: dict[str, Any] = msgspec.to_builtins(contents)
        return body

    @classmethod
    def _from_body(cls, body: dict[str, Any]) -> Self:
        """Raises ValueError or LookupError for contents that contradict themselves."""
        contents = msgspec.convert(body, stored.Contents)
        parameters = live_value(stored.DictValue(contents.estimator.parameters), _live_splitter)
        estimator: Self = _made(cls, parameters)
        if contents.estimator.header or estimator.__sklearn_tags__().requires_fit:
            p, k, names, flat, *labels = msgspec.structs.astuple(live_header(contents))
            remember_columns(estimator, Header(p, k, names, flat, *map(_live_labels, labels)))
            estimator._restore(contents)
        return estimator

    def _stored_header(self) -> stored.Header:
        header: Header = self._header
        labels = map(_stored_labels, (header.labels, header.target_labels))
        return stored.Header(*header[:2], fitted_names(self), header.flat, *labels)

    def _store(self, contents: stored.Contents) -> None:
        """Fill in what was learned."""

    def _restore(self, contents: stored.Contents) -> None:
        """Take up what `_store` filled in."""


def _parameter(name: str, value: Any) -> stored.Value:
    try:
        return stored_value(value, _stored_splitter)
    except UnstorableError as error:
        raise InputError(
            f"A model file holds no code, so it cannot hold the {error} in {name}. "
            f"Call set_params({name}=None) first, which changes no prediction."
        ) from None


def _stored_splitter(splitter: Any) -> stored.Value:
    name: Any = type(splitter).__name__
    is_known = name in get_args(stored.SplitterName)
    if not is_known or type(splitter) is not _splitter_class(name):
        return refuse(splitter)
    settings = getattr(splitter, "cvargs", {}) | vars(splitter)  # a repeated one keeps some apart
    names = inspect.signature(type(splitter)).parameters
    return stored.Splitter(name, {key: stored_value(settings[key]) for key in names})


def _live_splitter(name: str, parameters: dict[str, Any]) -> Any:
    return _made(_splitter_class(name), parameters)


def _splitter_class(name: str) -> Any:
    from sklearn import model_selection  # which takes longer than the rest of an estimator

    return getattr(model_selection, name)


def _made(kind: type, parameters: dict[str, Any]) -> Any:
    try:
        return kind(**parameters)
    except TypeError:
        raise ValueError(f"its parameters are not those of {kind.__name__}") from None


def _stored_labels(labels: list[Any] | None) -> list[stored.Value] | None:
    """They only serve to notice columns in another order, so any that are not plain are let go."""
    try:
        return None if labels is None else [*map(stored_value, labels)]
    except UnstorableError:
        return None


def _live_labels(labels: list[stored.Value] | None) -> list[Any] | None:
    if labels is None:
        return None
    live: list[Any] = live_value(stored.ListValue(labels), _live_splitter)
    try:
        hash(tuple(live))
    except TypeError:
        raise ValueError("a column's label is not one") from None
    return live
