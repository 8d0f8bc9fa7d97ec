"""How a text file's fields are separated and quoted."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from leastwise.design.names import name_key
from leastwise.sources.files.text.records import Dialect
from leastwise.sources.layout.content import is_mostly_digits

_SAMPLE_CHARACTERS = 8_000
_NO_SEPARATOR = "\x1f"
_NUMBERS_IN_A_CELL = re.compile(r"(?m)(?:^|\t) *[-+.\d]+(?:  +|(?<=\.\d) |(?<=\.\d\d) )[-+.\d]+\s")


def find_dialect(lines: list[str], separator: str | None, wanted: Sequence[str]) -> Dialect:
    filled = [line for line in lines if line.strip()]
    sample = "".join(_without_preamble(filled)).replace("\0", "")
    sample = sample[: sample.find("\n", _SAMPLE_CHARACTERS, 8 * _SAMPLE_CHARACTERS) + 1 or None]
    sample = sample[: 8 * _SAMPLE_CHARACTERS]
    unquoted = re.sub(r'"[^"]*"', '""', sample)
    if separator is None:
        separator = _sniff(sample, unquoted.splitlines())
        if "\t" in sample and separator in ("\t", "") and _has_aligning_tabs(unquoted):
            separator = " "
        # One column, headed "Floor area" or holding 1,5, has no separator to find.
        keys = {name_key(name) for name in wanted}
        if filled and {name_key(filled[0].strip().strip('"'))} == keys:
            repeats = any(name_key(filled[0]) in name_key(line) for line in filled[1:])
            separator = separator if repeats else ""
    separator = separator or _NO_SEPARATOR
    edge = r"\s" if separator == " " else re.escape(separator)
    # In 5" nail the mark is an inch, so it only quotes if some cell starts with one.
    quotes = '"' not in sample or re.search(rf'(?m)(?:^|{edge}) *"', sample)
    padded = separator == " " or 2 * unquoted.count(f"{separator} ") > unquoted.count(separator)
    return Dialect(separator, '"' if quotes else None, padded)


def _without_preamble(lines: list[str]) -> list[str]:
    """From the line above the first three that are mostly digits, if prose comes before them."""
    threes = (lines[i : i + 3] for i in range(len(lines) - 2))
    first = next((i for i, three in enumerate(threes) if all(map(is_mostly_digits, three))), 0)
    start = max(first - 1, 0)
    return lines if "".join(lines[:start]).count('"') % 2 else lines[start:]


def _sniff(sample: str, unquoted: list[str]) -> str:
    candidates = [character for character in ",;\t| " if character in sample]
    if len(candidates) < 2:  # nothing to choose between, and the import takes 0.1 s
        return "".join(candidates)
    # Nor is there, if only one of them is in every line, and as often in each.
    counts = {mark: {line.count(mark) for line in unquoted} for mark in candidates}
    always = [mark for mark in candidates if 0 not in counts[mark]]
    if len(always) == 1 and always != [" "] and len(counts[always[0]]) == 1:
        return always[0]
    import clevercsv

    found = clevercsv.Sniffer().sniff(sample, delimiters=candidates)
    return (found.delimiter or "") if found else ""


def _has_aligning_tabs(sample: str) -> bool:
    """Whether any run of tabs and spaces is one separator: that gives more lines of one width
    than tabs do, or as many, and tabs leave several numbers in a cell."""
    lines = sample.splitlines()
    tab_width, tab_lines = _commonest(line.count("\t") + 1 for line in lines)
    run_width, run_lines = _commonest(len(line.split()) for line in lines)
    has_spaced_names = len(lines[0].split()) > run_width == len(lines[0].strip().split("\t"))
    if has_spaced_names or run_lines < max(tab_lines, 0.9 * len(lines)):
        return False
    if run_width > tab_width:
        return 2 * len(_NUMBERS_IN_A_CELL.findall(sample)) > len(lines)
    return run_lines > tab_lines


def _commonest(widths: Iterable[int]) -> tuple[int, int]:
    return Counter(widths).most_common(1)[0]
