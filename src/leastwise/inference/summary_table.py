"""The result of `summary()`: numbers, and how they read in a terminal, a notebook or a frame."""

import difflib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from leastwise.errors import InputError, quoted
from leastwise.inference.adjustments import FirstStage
from leastwise.inference.covariance.choice import Cov
from leastwise.inference.distributions import check_level, critical_t, f_tail, many_t_tails
from leastwise.inference.hypotheses import FTest
from leastwise.kernels.arrays import Array, Floats
from leastwise.kernels.caching import cached_property
from leastwise.text import html_table, text_table
from leastwise.wording import counted, listed


class Coefficient(NamedTuple):
    """One row of the table."""

    term: str
    coef: float
    stderr: float
    t: float
    p_value: float
    lower: float
    upper: float
    vif: float


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """A fit and how sure it is. Arrays go with `terms`, the intercept first. NaN stands for
    whatever the data or the method cannot give, and `notes` say why."""

    terms: list[str]
    coef: Floats
    stderr: Floats
    identified: Array
    """False for a term whose effect the data cannot tell from others'."""
    vif: Floats
    """Variance inflation: how many times collinearity multiplies the coefficient's variance."""
    n_rows: int
    r2: float
    rmse: float
    about_zero: bool = False
    """Whether R², F and the VIFs are measured about zero, for want of a constant in the model."""
    df_model: int | None = None
    df_residual: int | None = None
    """Of the tests and intervals. With clusters it is their number less one, as in Stata."""
    parameters: int = 0
    """How many were fitted, the absorbed among them."""
    adjusted_r2: float = math.nan
    residual_sd: float = math.nan
    log_likelihood: float = math.nan
    level: float = 0.95
    cov: str | None = None
    quantile: float | None = None
    """If the line is that of a quantile, which R² and the RMSE do not judge."""
    notes: list[str] = field(default_factory=list)
    clusters: dict[str, int] = field(default_factory=dict)
    absorbed: dict[str, int] = field(default_factory=dict)
    """Each absorbed effect's number of levels."""
    within_r2: float = math.nan
    first_stages: tuple[FirstStage, ...] = ()
    correlation: Callable[[], Floats] | None = None
    """Works out the correlations of the coefficients."""
    overall_f: Callable[[], float] | None = None
    """Works out `f_statistic`, which under robust errors costs more than all the rest."""
    tester: Callable[[Sequence[str], str], FTest] | None = None

    def __post_init__(self) -> None:
        check_level(self.level)

    def __getitem__(self, term: str) -> Coefficient:
        if term not in self.terms:
            close = difflib.get_close_matches(str(term), self.terms, 1)
            hint = (
                f"Did you mean {quoted(close[0])}?"
                if close
                else f"It has {listed(self.terms or ['none'], 12)}."
            )
            raise KeyError(f"The model has no term {quoted(term)}. {hint}")
        place, (_, *columns) = self.terms.index(term), self.to_dict().values()
        return Coefficient(term, *(float(column[place]) for column in columns))

    def __contains__(self, term: object) -> bool:
        return term in self.terms

    def __iter__(self) -> Iterator[Coefficient]:
        return map(Coefficient._make, zip(*self.to_dict().values(), strict=True))

    def test(self, hypothesis: str) -> FTest:
        """An F test of linear restrictions, such as "a = b, c = 0", under these errors."""
        if self.tester is None:
            raise InputError(" ".join(["This model has no tests.", *self.notes]))
        return self.tester(self.terms, hypothesis)

    @property
    def covariance(self) -> Floats:
        """Of the coefficients, as (terms, terms). A term with no error has a row of NaN."""
        return np.outer(self.stderr, self.stderr) * (self.correlation() if self.correlation else 1)

    @property
    def t(self) -> Floats:
        return self.coef / np.where(self.stderr > 0, self.stderr, np.nan)

    @property
    def p_value(self) -> Floats:
        """Two-sided, from Student's t with `df_residual` degrees of freedom."""
        return many_t_tails(self.t, self.df_residual or 0)

    @cached_property
    def f_statistic(self) -> float:
        """Of the hypothesis that the model predicts a constant, or zero if `about_zero`."""
        return self.overall_f() if self.overall_f else math.nan

    @property
    def f_p_value(self) -> float:
        return f_tail(self.f_statistic, self.df_model or 0, self.df_residual or 0)

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.n_rows) * self.parameters - 2 * self.log_likelihood

    def conf_int(self, level: float | None = None) -> Floats:
        """Confidence intervals, as (terms, 2). The default is the summary's own `level`."""
        critical = critical_t(self.level if level is None else level, self.df_residual or 0)
        return self.coef[:, None] + self.stderr[:, None] * (-critical, critical)

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each term. `pl.DataFrame(to_dict())` is for Polars."""
        import pandas

        return pandas.DataFrame(self.to_dict()).set_index("term")

    def to_dict(self) -> dict[str, Any]:
        """The columns of the table."""
        lower, upper = self.conf_int().T
        return {
            "term": self.terms, "coef": self.coef, "stderr": self.stderr, "t": self.t,
            "p_value": self.p_value, "lower": lower, "upper": upper, "vif": self.vif,
        }  # fmt: skip

    def __repr__(self) -> str:
        return text_table(self._cells(), self._footer())

    def _repr_html_(self) -> str:
        return html_table(self._cells(), self._footer())

    @property
    def effects_note(self) -> str:
        """Empty if none are absorbed."""
        effects = [f"{name} ({counted(n, 'level')})" for name, n in self.absorbed.items()]
        return f"Absorbed: {listed(effects, 8)}. Within R² {self.within_r2:.4f}." if effects else ""

    @property
    def errors_note(self) -> str:
        """Empty if there are none."""
        if self.cov is None:
            return ""
        return f"Errors are {Cov.parse(self.cov).title((*self.clusters.values(),))}."

    @property
    def method_notes(self) -> list[str]:
        """The effects, the first stages and the kind of errors."""
        return [*filter(None, [self.effects_note, *map(str, self.first_stages), self.errors_note])]

    def _cells(self) -> list[list[str]]:
        tail = 50 * (1 - self.level)
        shown = [("coef", "coef", ".6g")]
        if self.cov is not None:
            shown += [("stderr", "std err", ".4g"), ("t", "t", ".3g"), ("p_value", "p", ".2g")]
            shown += [("lower", f"{tail:g}%", ".4g"), ("upper", f"{100 - tail:g}%", ".4g")]
            shown += [("vif", "VIF", ".3g")]
        table = self.to_dict()
        columns = [[number_text(x, style) for x in table[key].tolist()] for key, _, style in shown]
        rows = [["", *(title for _, title, _ in shown)]]
        for term, is_identified, *cells in zip(self.terms, self.identified, *columns, strict=True):
            name = "".join(c if c.isprintable() else " " for c in term)
            rows.append([name if is_identified else f"{name} †", *cells])
        return rows

    def _footer(self) -> list[str]:
        origin = " (about zero)" if self.about_zero else ""
        fit = f"R² {self.r2:.4f}{origin}, RMSE {self.rmse:.6g}"
        fit = f"Quantile {self.quantile:.12g}" if self.quantile else fit
        lines = [f"{self.n_rows:,} rows. {fit}."]
        if self.df_residual and not math.isnan(self.residual_sd):
            lines += [
                f"Adjusted R² {self.adjusted_r2:.4f}. Residual deviation {self.residual_sd:.6g} "
                f"on {self.n_rows - self.parameters:,} degrees of freedom."
            ]
        tests = [f"AIC {self.aic:.1f}, BIC {self.bic:.1f}."] * (not math.isnan(self.aic))
        if not math.isnan(self.f_statistic):
            tests.append(f"F {self.f_statistic:.4g}, p {self.f_p_value:.2g}.")
        lines += [" ".join(tests)] * bool(tests)
        if self.about_zero and self.df_residual and not self.quantile:
            lines.append("With no intercept, R², F and the VIFs are measured about zero.")
        return lines + self.method_notes + self.notes


def number_text(value: float, style: str) -> str:
    if math.isnan(value):
        return ""
    text = format(value, style)
    return f"{float(text):.0f}" if "e+" in text and abs(value) < 1e7 else text
