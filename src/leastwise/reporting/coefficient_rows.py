"""The page's table of coefficients."""

import math
from typing import NamedTuple

from leastwise.fitting.report_data import ReportData
from leastwise.reporting.figures.style import short_names
from leastwise.wording import typeset

_LONGEST_NAME = 100
_ONE_PERCENT = math.log(1.01)


class CoefficientRow(NamedTuple):
    name: str
    rare: int | None  # the rows of its level, if they are few
    coef: float
    interval: list[float] | None
    standardised: float
    effect: str  # where a logarithm makes the coefficient hard to read


def coefficient_rows(data: ReportData) -> list[CoefficientRow]:
    """The strongest first."""
    terms, evidence = data.ranking[: data.most_listed].tolist(), data.evidence
    names = short_names([evidence.terms[term] for term in terms], _LONGEST_NAME)

    def row(name: str, term: int) -> CoefficientRow:
        low, high = (math.nan,) * 2 if data.intervals is None else data.intervals[term].tolist()
        return CoefficientRow(
            name, data.rare.get(term), evidence.coef[term], [low, high] if low <= high else None,
            data.standardised[term], effect_of(data, term),
        )  # fmt: skip

    return [*map(row, names, terms)]


def effect_of(data: ReportData, term: int) -> str:
    """Such as "+12.7%", or "+0.52% per 1%" where the term is a logarithm too. It is empty if
    neither it nor the target is one, and for a term that cannot change by itself."""
    is_of_log = term in data.logs
    if not (data.is_log or is_of_log) or term in data.evidence.derived:
        return ""
    change = float(data.evidence.coef[term]) * (_ONE_PERCENT if is_of_log else 1)
    if data.is_log and abs(change) > math.log(1e6):  # a unit is far more than the term ever moves
        return ""
    size = f"{typeset(100 * math.expm1(change), 3)}%" if data.is_log else typeset(change)
    return f"{'+' * (change > 0)}{size}{' per 1%' * is_of_log}"
