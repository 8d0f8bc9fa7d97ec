"""`lw.fit` as a scikit-learn estimator."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array, column_or_1d

from leastwise.design.formula.binding import bind
from leastwise.design.formula.syntax import parse
from leastwise.design.formula.tokens import tokenize
from leastwise.design.formula.writing import write
from leastwise.design.names import ColumnFinder, tidy
from leastwise.design.schema import Missing
from leastwise.design.variables import Expression
from leastwise.dispatch import open_for
from leastwise.estimators.saving import SavedEstimator
from leastwise.estimators.validation import check_choice, fitted_names, require_fitted
from leastwise.fitting.tables.options import Strength
from leastwise.fitting.tables.predicting.answers import Unknown
from leastwise.fitting.tables.predicting.every_row import misses_on_every_row
from leastwise.fitting.tables.reading.supplied import SAMPLE_WEIGHT, target_column, with_values
from leastwise.inference.summary_table import Summary
from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.model import Model
from leastwise.sources.arrays.alignment import column_labels, require_same_order
from leastwise.sources.arrays.inputs import read_targets
from leastwise.sources.frames.frame_table import are_records
from leastwise.sources.opening import are_paths, open_tables
from leastwise.sources.tables.tables import Progress, Tables
from leastwise.storage import model_file
from leastwise.storage.estimators import version_3 as stored
from leastwise.storage.estimators.values import required
from leastwise.tables import fit
from leastwise.wording import spelled


class TableRegressor(RegressorMixin, SavedEstimator):  # type: ignore[misc]
    """`lw.fit` inside `Pipeline`, `GridSearchCV` and scikit-learn's other tools.

    X is any table that `lw.fit` takes, or an array, whose columns are called x0, x1, ...

    Parameters
    ----------
    formula : With `y`, its left side names it, as in "log(price) ~ area", or is left out, as in
        "~ area". Without a formula, every usable column of X is a feature.
    target : Without a formula, the name of `y`, or if there is none, the column to predict.
    test_size : Nothing is held out unless this says so.
    unknown : What `predict` makes of a new level or gap. By default it answers every row.

    The others are the options of `lw.fit`.

    Attributes
    ----------
    model_ : The `Model`.
    coef_, intercept_ : `coef_` follows the terms in `model_.coefficients`, not the columns of X.

    >>> X = {"town": ["Bay", "Bay", "Hill", "Hill"]}
    >>> TableRegressor("price ~ town").fit(X, [10, 12, 15, 17]).coef_
    array([5.])
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        target: str | None = None,
        auto: bool = False,
        features: str | Sequence[str] | None = None,
        drop: str | Sequence[str] = (),
        categories: str | Sequence[str] = (),
        weight: str | None = None,
        log: str | Sequence[str] = (),
        poly: Mapping[str, int] | None = None,
        interact: str | Sequence[str | Sequence[str]] = (),
        missing: Missing | None = None,
        na: str | float | Sequence[str | float] = (),
        absorb: str | Sequence[str] = (),
        cov: str | None = None,
        order: str | None = None,
        loss: Literal["squared", "huber"] = "squared",
        quantile: float | None = None,
        solver: Literal["auto", "exact", "gd", "sgd"] = "auto",
        ridge: Strength | None = None,
        lasso: Strength | None = None,
        learning_rate: float | None = None,
        steps: int | None = None,
        test_size: float | None = 0.0,
        split: Literal["auto", "random", "last"] = "auto",
        cv: int | None = None,
        seed: int = 42,
        progress: Progress | None = None,
        unknown: Unknown = "average",
    ) -> None:
        self.formula, self.target, self.features, self.drop = formula, target, features, drop
        self.categories, self.weight, self.missing, self.na = categories, weight, missing, na
        self.log, self.poly, self.interact = log, poly, interact
        self.absorb, self.cov, self.order = absorb, cov, order
        self.loss, self.quantile = loss, quantile
        self.solver, self.ridge, self.lasso = solver, ridge, lasso
        self.learning_rate, self.steps = learning_rate, steps
        self.test_size, self.split, self.cv, self.seed = test_size, split, cv, seed
        self.auto, self.progress, self.unknown = auto, progress, unknown

    def fit(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """`y` and `sample_weight` take the place of any columns of X that have their names."""
        options = self.get_params(deep=False)
        check_choice("unknown", options.pop("unknown"), ("average", "blank", "error"))
        require_same_order(X=X, y=y, sample_weight=sample_weight)
        is_headless = self.formula is not None and self.formula.lstrip().startswith("~")
        if y is None and self.target is None and (is_headless or self.formula is None):
            raise ValueError(
                "TableRegressor requires y to be passed, but the target y is None. Or name the "
                "column of X to predict, with target= or on the left of a formula."
            )
        is_named = not _is_array(X)
        X = X if is_named else _columns(X, None)
        if not is_named and self.formula is None and self.features is None and not len(self.drop):
            options["features"] = _quantities(X, [self.target, self.weight])
        with open_tables(X) as tables:
            name, features = self.target or "", tuple[str, ...]()
            if self.formula is None or is_headless:
                name = name or _name_of(y, tables)
                options["target"] = None if is_headless else name
            if is_headless:
                options["formula"] = f"{write(Expression('column', value=name))} {self.formula}"
            if options["formula"] is not None:
                name, features = _sides(options["formula"], y is not None)
            if sample_weight is not None:
                options["weight"] = self.weight or SAMPLE_WEIGHT
            names = tables.open(0, features).names
            tables.open(0, names)  # a stream keeps the columns that are asked for
            if y is not None and (y := read_targets(y)).shape[1:] == (1,):
                y = column_or_1d(y, warn=True)
            rows = with_values(tables, name, y, options["weight"], sample_weight, features)
            self._adopt(fit(rows, **options), names, is_named)
        return self

    def _adopt(self, model: Model, names: Sequence[str], is_named: bool = True) -> Self:
        self.model_, self._names, self.n_features_in_ = model, list(names), len(names)
        self.coef_, self.intercept_ = np.array([*model.coefficients.values()]), model.intercept
        if is_named:
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _body(self) -> dict[str, Any]:
        return super()._body() | model_file.body_of(self.model_._examined)

    @classmethod
    def _from_body(cls, body: dict[str, Any]) -> Self:
        estimator = super()._from_body(body)
        model = Model(model_file.live_table_fit(body))
        return estimator._adopt(model, estimator._names, hasattr(estimator, "feature_names_in_"))

    def _stored_header(self) -> stored.Header:
        return stored.Header(self.n_features_in_, 1, fitted_names(self), True, None, None)

    def _store(self, contents: stored.Contents) -> None:
        contents.columns = self._names

    def _restore(self, contents: stored.Contents) -> None:
        self._names = required(contents.columns, "columns")
        del self._header  # the model finds its columns by name

    def predict(self, X: Any) -> Floats:
        """A prediction for each row. A logged target's is in its original units."""
        return self._fitted_model().predict(self._table(X), self.unknown)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: Literal["observation", "mean"] = "observation",
        method: Literal["classical", "calibrated"] | None = None,
    ) -> tuple[Floats, Floats]:  # fmt: skip
        """(lower, upper), as `Model.predict_interval` has them."""
        return self._fitted_model().predict_interval(self._table(X), level, kind, method)

    def score(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """R² on every row that has a target, as `lw.evaluate` has it."""
        equation = self._fitted_model()._fitted.averaging
        with open_for(self, X, y, sample_weight) as rows:
            misses, _, averaged = misses_on_every_row(equation, *rows)
        for sentence in averaged:
            warnings.warn(spelled(sentence), stacklevel=2)
        assert misses.errors is not None
        return float(misses.errors.r2()[0])

    def summary(self, level: float = 0.95) -> Summary:
        """Standard errors, p-values and intervals."""
        return self._fitted_model().summary(level)

    def onnx_shape_calculator(self) -> NoReturn:
        """For skl2onnx."""
        raise TypeError("skl2onnx cannot convert a TableRegressor. Use its model_.to_onnx().")

    def _fitted_model(self) -> Model:
        require_fitted(self)
        return self.model_

    def _table(self, X: Any) -> Any:
        """Columns are found by name if they and those of `fit` have names, else by position."""
        if _is_array(X):
            return _columns(X, self._names)
        if hasattr(self, "feature_names_in_") or not hasattr(X, "__array__"):
            return X
        return X if set(self._names) <= set(column_labels(X) or ()) else _columns(X, self._names)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.target_tags.required = False
        return tags


def _is_array(X: Any) -> bool:
    """Whether it holds rows whose columns have no names, or only numbers for names."""
    if isinstance(X, list | tuple):
        return not (X and (are_paths(X) or are_records(X)))
    if not hasattr(X, "__array__"):
        return is_sparse(X)
    if getattr(getattr(X, "dtype", None), "names", None):  # NumPy records
        return False
    return not any(isinstance(label, str) for label in column_labels(X) or ())


def _columns(X: Any, names: Sequence[str] | None) -> Any:
    """An array as a table. With no `names`, it is to be learned from."""
    if hasattr(X, "iloc") and X.ndim == 2:
        columns = [X.iloc[:, j] for j in range(X.shape[1])]
    else:
        is_list = isinstance(X, list | tuple)  # whose numbers must not turn into text
        fewest = 2 if names is None else 1
        X = np.array(X, dtype=object) if is_list else X
        array = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=fewest)
        columns = [_cells(c) if c.dtype.kind in "OUS" else c for c in array.T]
    if names is not None and len(columns) != len(names):
        raise ValueError(
            f"X has {len(columns)} features, but TableRegressor is expecting {len(names)} "
            "features as input."
        )
    return dict(zip(names or [f"x{j}" for j in range(len(columns))], columns, strict=True))


def _cells(column: Any) -> list[Any]:
    """Among text, NaN is a gap and not a word."""
    return [None if isinstance(c, float) and math.isnan(c) else c for c in column.tolist()]


def _quantities(columns: Mapping[str, Any], others: Sequence[Any]) -> list[str] | None:
    """The features of an array of numbers. One that counts 1, 2, 3 is no less a feature."""
    arrays = {name: np.asarray(cells) for name, cells in columns.items() if name not in others}
    if any(values.dtype.kind not in "fiub" for values in arrays.values()):
        return None
    return [name for name, values in arrays.items() if not np.isnan(values).all()]


def _name_of(y: Any, tables: Tables) -> str:
    """Its own, or else y. Neither is one that would be mistaken for another column's."""
    name, find = (
        getattr(y, "name", None) or (column_labels(y) or [None])[0],
        tables.open(0, ()).find,
    )
    is_named = isinstance(name, str) and bool(name.strip())
    if is_named and find.get(name) == tidy(name):
        return str(name)
    name = name if is_named else "y"
    while find.get(name):
        name = f"({name})"
    return str(name)


def _sides(text: str, has_y: bool) -> tuple[str, tuple[str, ...]]:
    """The column that y stands for, if there is a y, and the formula's other columns."""
    formula = parse(text)
    if not has_y:
        return "", formula.names
    tilde = next(position for kind, _, position in tokenize(text) if kind == "~")
    left = parse(f"{text[:tilde]} ~ 1")
    name = target_column(left.names)
    target = bind(left, ColumnFinder([name], "y"), {name: "number"}, []).target
    if not target.column and target.subject == target.name:
        raise ValueError(
            f"Predictions of {target.name} cannot be compared with y. On the left of the formula "
            "write y's name or its log(), or use scikit-learn's TransformedTargetRegressor."
        )
    return name, (*formula.names[1:], *formula.later_names)
