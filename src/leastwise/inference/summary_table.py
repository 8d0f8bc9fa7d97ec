"""The result of `summary()`: numbers, and how they read in a terminal, a notebook or a frame."""

import html
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leastwise.inference.distributions import check_level, critical_t, f_tail, t_tails
from leastwise.kernels.arrays import Array, Floats
from leastwise.text import paragraph, table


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
    adjusted_r2: float = math.nan
    residual_sd: float = math.nan
    f_statistic: float = math.nan
    log_likelihood: float = math.nan
    level: float = 0.95
    cov: str | None = None
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_level(self.level)

    @property
    def t(self) -> Floats:
        return self.coef / np.where(self.stderr > 0, self.stderr, np.nan)

    @property
    def p_value(self) -> Floats:
        """Two-sided, from Student's t with `df_residual` degrees of freedom."""
        return np.array([t_tails(t, self.df_residual or 0) for t in self.t.tolist()])

    @property
    def f_p_value(self) -> float:
        """Of the hypothesis that the model predicts a constant, or zero if `about_zero`."""
        return f_tail(self.f_statistic, self.df_model or 0, self.df_residual or 0)

    @property
    def aic(self) -> float:
        return 2 * self._parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.n_rows) * self._parameters - 2 * self.log_likelihood

    @property
    def _parameters(self) -> int:
        return self.n_rows - (self.df_residual or 0)

    def conf_int(self, level: float | None = None) -> Floats:
        """Confidence intervals, as (terms, 2). The default is the summary's own `level`."""
        critical = critical_t(self.level if level is None else level, self.df_residual or 0)
        return self.coef[:, None] + np.outer(self.stderr, [-critical, critical])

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
        head, *body = table(self._cells())
        return "\n".join([head, "─" * len(head), *body, "", *map(paragraph, self._footer())])

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

        head, *body = self._cells()
        grid = f"<thead>{line('th', head)}</thead><tbody>{''.join(line('td', r) for r in body)}"
        footer = "<br>".join(map(html.escape, self._footer()))
        # The classes keep a notebook from typesetting names with dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table>{grid}</tbody></table>'
            f"<p>{footer}</p></div>"
        )

    def _cells(self) -> list[list[str]]:
        tail = 50 * (1 - self.level)
        shown = [("coef", "coef", ".6g")]
        if self.cov is not None:
            shown += [("stderr", "std err", ".4g"), ("t", "t", ".3g"), ("p_value", "p", ".2g")]
            shown += [("lower", f"{tail:g}%", ".4g"), ("upper", f"{100 - tail:g}%", ".4g")]
            shown += [("vif", "VIF", ".3g")]
        columns = self.to_dict()
        rows = [["", *(title for _, title, _ in shown)]]
        for i, term in enumerate(self.terms):
            name = "".join(c if c.isprintable() else " " for c in term)
            cells = (_number(columns[key][i], style) for key, _, style in shown)
            rows.append([name if self.identified[i] else f"{name} †", *cells])
        return rows

    def _footer(self) -> list[str]:
        origin = " (about zero)" if self.about_zero else ""
        lines = [f"{self.n_rows:,} rows. R² {self.r2:.4f}{origin}, RMSE {self.rmse:.6g}."]
        if self.df_residual:
            lines += [
                f"Adjusted R² {self.adjusted_r2:.4f}. Residual deviation {self.residual_sd:.6g} "
                f"on {self.df_residual:,} degrees of freedom.",
                f"AIC {self.aic:.1f}, BIC {self.bic:.1f}.",
            ]
        if not math.isnan(self.f_statistic):
            lines[-1] += f" F {self.f_statistic:.4g}, p {self.f_p_value:.2g}."
        if self.about_zero and self.df_residual:
            lines.append("With no intercept, R², F and the VIFs are measured about zero.")
        if self.cov not in (None, "nonrobust"):
            lines.append(f"Errors are robust to unequal variance ({self.cov}).")
        return lines + self.notes


def _number(value: float, style: str) -> str:
    if math.isnan(value):
        return ""
    text = format(value, style)
    return f"{float(text):.0f}" if "e+" in text and abs(value) < 1e7 else text
