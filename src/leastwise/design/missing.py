"""The ways in which people and programs write 'no value'."""

import contextlib
import re
from collections.abc import Iterable

from leastwise.design.names import fold

# fmt: off
MISSING_LABELS = frozenset({
    "", "?", "-", "--", "---", "–", "—", ".", "..", "...", "na", "n/a", "n.a.", "<na>", "nan",
    "-nan", "nat", "null", "\\n", "missing",
    "#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#error!",
    "(null)", "[null]", "<null>",
    # The commonest of those errors in other languages.
    "#nv", "#n/d", "#n/b", "#н/д", "#wert!", "#valeur!", "#valor!", "#¡valor!", "#¡div/0!",
})
# fmt: on
# "None" is a real answer to "which kind of garage?", but not to "how large?".
MISSING_NUMBERS = MISSING_LABELS | {"none", "nil"}
# Eurostat's colon, which may carry a flag, and the stars of a withheld or overflowing value. In a
# category they are levels, as stars for significance are.
WITHHELD = r"^(?::(?: ?@?[a-z]{1,3})?|\*+|…)$"


def numeric_codes(na: Iterable[str]) -> list[float]:
    """Those of the user's codes for 'missing' that are numbers."""
    codes = []
    for code in na:
        with contextlib.suppress(ValueError):
            codes.append(float(code.replace(",", ".")))
    return codes


def is_missing_number(cell: str) -> bool:
    """Whether the cell stands for no value in a column of numbers."""
    return (text := fold(cell)) in MISSING_NUMBERS or bool(re.match(WITHHELD, text))
