"""The files of Stata, SPSS, SAS and Weka, whose values may have labels. They are read whole."""

import io
import re
from collections.abc import Mapping
from typing import Any

import polars as pl

from leastwise.errors import InputError, quoted
from leastwise.sources.files.decoding import whole_text
from leastwise.sources.files.paths import File
from leastwise.sources.files.unpacking import check_whole_size, whole_bytes
from leastwise.sources.table import WholeTable, check_width
from leastwise.wording import listed, option

_READERS = {"Stata": "dta", "SPSS": "sav", "SAS": "sas7bdat", "SAS transport": "xport"}
_ATTRIBUTE = r"""(?im)^([ \t]*@attribute +(?:'.*?'|".*?"|\S+)[ \t]+)"""
# Where the library is stricter than Weka. It would also cut an integer attribute's 2.5 to 2.
_ARFF_CHANGES = {
    r"(?im)^([ \t]*@(?:relation|attribute))\t": r"\1 ",
    _ATTRIBUTE + r"(?:integer|real|numeric)\b.*": r"\1numeric",  # it may have a range
    _ATTRIBUTE + r"date\b.*": r"\1string",  # and so is read as any file's text is
}


def open_statistical(source: File, kind: str, encoding: str | None) -> WholeTable:
    """Values that the file declares missing are gaps."""
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            f"{source.name} is a {kind} file, which needs pip install 'leastwise[readstat]'."
        ) from None
    read = getattr(pyreadstat, f"read_{_READERS[kind]}")
    catalog = source.path.with_suffix(".sas7bcat")
    catalog = catalog if catalog.exists() else catalog.with_stem("formats")
    try:
        data = io.BytesIO(whole_bytes(source))
        frame, about = read(data, encoding=encoding, output_format="polars")
        sets = about.value_labels
        if kind == "SAS" and catalog.exists():  # SAS keeps its labels in a file of their own
            sets = pyreadstat.read_sas7bcat(catalog, encoding, "polars")[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{source.name} cannot be read as a {kind} file: {error}. If its text is the "
            f"trouble, name its encoding with {option('encoding')}."
        ) from None
    labels = {name: sets[key] for name, key in about.variable_to_label.items() if key in sets}
    return _labelled(source.name, frame, labels)


def open_arff(source: File, encoding: str | None) -> WholeTable:
    import arff

    text = whole_text(source, encoding).decode()
    for pattern, replacement in _ARFF_CHANGES.items():
        text = re.sub(pattern, replacement, text)
    check_width(source.name, width := len(re.findall(_ATTRIBUTE, text)))
    check_whole_size(source.name, 8 * width * text.count("\n{"))  # sparse rows are filled out
    try:
        found = arff.loads(text)
    except (arff.ArffException, ValueError) as error:
        raise InputError(f"{source.name} cannot be read as ARFF: {error}") from None
    columns, labels = [], dict[str, dict[Any, str]]()
    for place, (name, kind) in enumerate(found["attributes"]):
        is_text = kind == "STRING" or isinstance(kind, list)
        values = [row[place] for row in found["data"]]
        column = pl.Series(name, values, pl.String if is_text else pl.Float64)
        if isinstance(kind, list):
            levels = pl.Series(kind, dtype=pl.String).drop_nulls().unique(maintain_order=True)
            codes = levels.cast(pl.Float64, strict=False)
            are_codes = codes.drop_nulls().n_unique() == len(levels)
            column = column.cast(pl.Float64 if are_codes else pl.Enum(levels))
            labels[name] = dict(zip(codes, levels, strict=True)) if are_codes else {}
        columns.append(column)
    return _labelled(source.name, pl.DataFrame(columns), labels)


def _labelled(name: str, frame: pl.DataFrame, labels: Mapping[str, dict[Any, str]]) -> WholeTable:
    """A column whose values all have labels is a category, in the order of its codes."""
    columns, codes, notes = [], {}, []
    for place, column in enumerate(frame):
        is_number = column.dtype.is_numeric()
        known = labels.get(column.name, {})
        known = {code: text for code, text in known.items() if isinstance(code, str) != is_number}
        present = column.drop_nulls().unique().sort().to_list() if known else []
        if present and all(code in known for code in present):
            levels = _distinct({code: known[code] for code in sorted(known)})
            levels = {code: levels[code] for code in present}
            dtype = pl.Enum(levels.values())
            column = column.replace_strict(present, [*levels.values()], return_dtype=dtype)
            codes[place] = {text: float(code) for code, text in levels.items() if is_number}
        elif some := [code for code in present if is_number and code in known]:
            pairs = listed([f"{code:g} is {quoted(known[code], 30)}" for code in some], 3)
            notes.append(f"in {quoted(column.name)}, {pairs}")
        columns.append(column)
    if notes:
        notes = [
            f"Read as numbers, since only some values have labels: {'; '.join(notes[:5])}"
            f"{'; and so on' * (len(notes) > 5)}. If one stands for a gap, use {option('na')}."
        ]
    table = WholeTable(name, pl.DataFrame(columns), frame.columns, notes=notes)
    table.typed_by_hand = False
    table.codes = {table.names[place]: found for place, found in codes.items() if found}
    return table


def _distinct(labels: dict[Any, str]) -> dict[Any, str]:
    """Two codes with one label stay two levels."""
    if len(set(labels.values())) == len(labels):
        return labels
    return {code: f"{text} ({str(code).removesuffix('.0')})" for code, text in labels.items()}
