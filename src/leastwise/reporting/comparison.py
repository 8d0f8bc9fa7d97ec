"""Models side by side, for a terminal, a notebook, Markdown and LaTeX."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from leastwise.diagnostics.pinball import PinballScores
from leastwise.inference.covariance.choice import Cov
from leastwise.inference.summary_table import Summary
from leastwise.inference.tabulate import INTERCEPT
from leastwise.text import WIDTH, html_table, printable, text_table
from leastwise.wording import rounded

_STARS = {0.001: "***", 0.01: "**", 0.05: "*"}
_LEGEND = "Standard errors are in parentheses. * p < 0.05, ** p < 0.01, *** p < 0.001."
_UNIDENTIFIED = "† The data cannot tell this term's effect from others'."
_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}",
    "[": "{[}", "]": "{]}", "*": "{*}", '"': r'\texttt{"}', "×": r"$\times$",
    "²": r"\textsuperscript{2}", "†": r"\dag{}", "–": "--",
}  # fmt: skip
_IN_MATH = {  # what pdfLaTeX refuses as text
    "αβγδεζηθικλμνξπρστυφχψω": r"\alpha \beta \gamma \delta \varepsilon \zeta \eta \theta \iota "
    r"\kappa \lambda \mu \nu \xi \pi \rho \sigma \tau \upsilon \varphi \chi \psi \omega",
    "ΓΔΘΛΞΠΣΦΨΩ": r"\Gamma \Delta \Theta \Lambda \Xi \Pi \Sigma \Phi \Psi \Omega",
    "−≤≥≠≈∆∞": r"- \leq \geq \neq \approx \Delta \infty",
    "₀₁₂₃₄₅₆₇₈₉": "_0 _1 _2 _3 _4 _5 _6 _7 _8 _9",
}
_LATEX |= {
    sign: f"${command}$"
    for signs, commands in _IN_MATH.items()
    for sign, command in zip(signs, commands.split(), strict=True)
}


class Entry(NamedTuple):
    """One model."""

    name: str
    target: str
    method: str
    summary: Summary
    pinball: PinballScores | None = None


class _Cell(NamedTuple):
    value: Any = None
    text: str = ""
    marks: str = ""
    is_number: bool = False


class _Row(NamedTuple):
    label: str
    cells: list[_Cell]
    of_term: str | None = None  # for a row of errors


@dataclass(frozen=True, repr=False)
class Comparison:
    """A column for each model: its coefficients, errors, absorbed effects, rows and fit."""

    entries: Sequence[Entry]

    def to_frame(self) -> Any:
        """The table as a pandas data frame, with its numbers unrounded."""
        import pandas

        rows = [row for section in self._sections() for row in section]
        labels = [f"{row.of_term} (stderr)" if row.of_term else row.label for row in rows]
        values = [[cell.value for cell in row.cells] for row in rows]
        return pandas.DataFrame(values, labels, self._names, dtype=object)

    def to_markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|~$&@]|:(?=//)|\^(?=.*\^))", r"\\\1", _one_line(text))

        head, *body = ([*map(escaped, row)] for row in self._grid())
        rule = [":--", *["--:"] * len(self.entries)]
        lines = [f"| {' | '.join(row)} |" for row in (head, rule, *body)]
        return "\n".join([*lines, "", " ".join(map(escaped, self._notes()))])

    def to_latex(self) -> str:
        """A `tabular`, which needs no package."""

        def escaped(text: str) -> str:
            return "".join(_LATEX.get(c, c) for c in _one_line(text).replace("--", "-\0-")).replace(
                "\0", "{}"
            )

        def written(cell: _Cell) -> str:
            if not cell.is_number:
                return escaped(cell.text + cell.marks)
            number = re.sub(
                r"e\+?(-?)0*([0-9]+)", r"\\times10^{\1\2}", cell.text.replace(",", "{,}")
            )
            marks = cell.marks.replace("†", r"\dagger")
            return f"${number}{{}}^{{{marks}}}$" if marks else f"${number}$"

        def line(label: str, cells: Iterator[str]) -> str:
            return " & ".join([escaped(label), *cells]) + r" \\"

        count = len(self.entries)
        lines = [
            rf"\begin{{tabular}}{{l{'c' * count}}}",
            r"\hline",
            line("", map(escaped, self._names)),
        ]
        for section in self._sections():
            lines += [*(line(row.label, map(written, row.cells)) for row in section), r"\hline"]
        lines += (
            rf"\multicolumn{{{count + 1}}}{{l}}{{\footnotesize {escaped(note)}}} \\"
            for note in self._notes()
        )
        return "\n".join([*lines, r"\end{tabular}"])

    def __repr__(self) -> str:
        """Models that do not fit beside the others get a table below them."""
        grid = [[*map(_one_line, row)] for row in self._grid(pads=True)]
        widths = [max(len(row[j]) for row in grid) + 2 for j in range(len(grid[0]))]
        panels: list[list[int]] = []
        for j in range(1, len(widths)):
            if (
                not panels
                or min(widths[0], WIDTH // 3) + sum(widths[panels[-1][0] : j + 1]) > WIDTH
            ):
                panels.append([])
            panels[-1].append(j)
        return "\n\n".join(
            text_table(
                [[row[0], *(row[j] for j in panel)] for row in grid],
                self._notes() * (panel is panels[-1]),
            )
            for panel in panels
        )

    def _repr_html_(self) -> str:
        return html_table(self._grid(), self._notes())

    @property
    def _names(self) -> list[str]:
        return [entry.name for entry in self.entries]

    def _grid(self, pads: bool = False) -> list[list[str]]:
        """Padded marks keep the numbers in line."""
        rows = [row for section in self._sections() for row in section]
        room = 3 * pads
        return [
            ["", *(name + " " * room for name in self._names)],
            *([row.label, *(c.text + c.marks.ljust(room) for c in row.cells)] for row in rows),
        ]

    def _notes(self) -> list[str]:
        summaries = [entry.summary for entry in self.entries]
        notes = [_LEGEND] * any(summary.cov for summary in summaries)
        return notes + [_UNIDENTIFIED] * (not all(s.identified.all() for s in summaries))

    def _sections(self) -> list[list[_Row]]:
        summaries = [entry.summary for entry in self.entries]

        def row(
            label: str, of: Callable[[Any], Any], style: Callable[[Any], str] = str
        ) -> list[_Row]:
            """None if no model has it."""
            cells = [_cell(of(entry), style) for entry in self.entries]
            return [_Row(label, cells)] * any(cell.text for cell in cells)

        def fit(label: str, name: str, style: Callable[[Any], str] = "{:.4f}".format) -> list[_Row]:
            """Squared errors do not judge a quantile."""
            return row(
                label, lambda e: None if e.summary.quantile else getattr(e.summary, name), style
            )

        about = row("Target", lambda entry: entry.target)
        about += row("Method", lambda e: e.method) * any(
            e.method != "Least squares" for e in self.entries
        )
        below = []
        for name in dict.fromkeys(name for summary in summaries for name in summary.absorbed):
            below.append(
                _Row(
                    f"Absorbed: {name}",
                    [_cell("yes" if name in s.absorbed else "no") for s in summaries],
                )
            )
        below += row("Errors", lambda entry: _errors(entry.summary))
        below += row(
            "Clusters", lambda e: " × ".join(f"{n:,}" for n in e.summary.clusters.values())
        )
        below += row("Rows", lambda entry: entry.summary.n_rows, "{:,}".format)
        below += fit("R²", "r2") + fit("Adjusted R²", "adjusted_r2") + fit("Within R²", "within_r2")
        below += fit("RMSE", "rmse", rounded)
        below += row("Pinball loss", lambda entry: entry.pinball and entry.pinball.loss, rounded)
        stages = [{stage.term: stage.f_statistic for stage in s.first_stages} for s in summaries]
        for term in dict.fromkeys(term for found in stages for term in found):
            below.append(
                _Row(f"First-stage F: {term}", [_cell(f.get(term), rounded) for f in stages])
            )
        return [about, [*_coefficients(summaries)], below]


def _coefficients(summaries: Sequence[Summary]) -> Iterator[_Row]:
    tables = [
        {row.term: (row, known) for row, known in zip(s, s.identified, strict=True)}
        for s in summaries
    ]
    terms = dict.fromkeys(term for table in tables for term in table)
    for term in sorted(terms, key=lambda term: term != INTERCEPT):
        values, errors = [_Cell()] * len(tables), [_Cell()] * len(tables)
        for j, table in enumerate(tables):
            if term in table:
                row, is_identified = table[term]
                stars = next((stars for most, stars in _STARS.items() if row.p_value < most), "")
                values[j] = _cell(row.coef, _digits)._replace(marks=stars if is_identified else "†")
                errors[j] = _cell(row.stderr, lambda error: f"({_digits(error)})")
        yield _Row(term, values)
        if any(cell.text for cell in errors):
            yield _Row("", errors, term)


def _cell(value: Any, style: Callable[[Any], str] = str) -> _Cell:
    if value is None or value == "" or (isinstance(value, float) and math.isnan(value)):
        return _Cell()
    return _Cell(value, style(value), "", not isinstance(value, str))


def _digits(value: float) -> str:
    """Four, trailing zeros among them."""
    return f"{value:#.4g}" if 0 < abs(value) < 999.95 else rounded(value)


def _errors(summary: Summary) -> str:
    if summary.cov is None or all(map(math.isnan, summary.stderr)):
        return "none"
    cov = Cov.parse(summary.cov)
    if cov.is_classical:
        return "classical"
    return f"by {', '.join(cov.keys)}" if summary.clusters else str(cov)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")
