"""A model of a table: what ``lw.fit_file`` and ``lw.load`` return."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

from leastwise.errors import InputError
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.inference.summary_table import Summary
from leastwise.kernels.arrays import Floats
from leastwise.reporting.model_json import model_json
from leastwise.reporting.model_text import model_text
from leastwise.sources.files.paths import PathLike

if TYPE_CHECKING:
    from leastwise.reporting.page import Report


class Model(TableFit):
    """The equation, the summary of the rows that it came from, and how well it did."""

    @classmethod
    def of(cls, fitted: TableFit) -> Self:
        return cls(*(getattr(fitted, field.name) for field in fields(fitted)))

    def summary(self, level: float = 0.95) -> Summary:
        """Standard errors, p-values and intervals, as ``LinearRegression.summary()`` has them."""
        return self.fit.summary(self.equation.design.names, level)

    def predict(self, frame: Any) -> Floats:
        """Predict each row of a pandas or Polars data frame, finding the features by name.

        A row for which the model has no rule gets NaN, and a warning says why.
        """
        from leastwise.fitting.tables.answers import predict_frame

        return predict_frame(self, frame, None)[0]

    def predict_interval(self, frame: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """The bounds within which each row's target falls with probability ``level``."""
        from leastwise.fitting.tables.answers import predict_frame

        _, lower, upper = predict_frame(self, frame, level)
        return lower, upper

    def save(self, path: PathLike) -> None:
        """Write the model file, which holds no rows. It is written whole or not at all."""
        from leastwise.storage.model_file import save

        save(self, path)

    def report(self) -> "Report":
        """The interactive page. It draws a sample of the rows, so only a fresh fit has one."""
        from leastwise.reporting.page import Report

        if self.report_data is None:
            raise InputError(
                "There is no report for this model: it takes a fresh fit_file(...), of few enough "
                "terms for an exact summary. A loaded model holds no rows to draw."
            )
        return Report(self.report_data())

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        return model_json(self)

    def __repr__(self) -> str:
        return model_text(self)


def load(path: PathLike) -> Model:
    """Open a model that ``leastwise fit --save`` or :meth:`Model.save` wrote."""
    from leastwise.storage import model_file

    return Model.of(model_file.load(path))
