"""The model file: versioned JSON. docs/model-file.md describes version 1."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from filelock import FileLock

from leastwise.design import limits
from leastwise.design.census import Census, categories_in
from leastwise.design.design import Design
from leastwise.design.schema import Schema
from leastwise.design.terms import Term, summary_terms
from leastwise.errors import InputError
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.fingerprint import LearnedTable
from leastwise.fitting.tables.results import Results
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.fitting.tables.term_moments import TermMoments
from leastwise.moments.moments import Moments
from leastwise.solvers.method import Method
from leastwise.solvers.solution import Solution
from leastwise.sources.files.paths import PathLike
from leastwise.storage import version_1
from leastwise.storage.atomic import check_output, replacing

FORMAT = "leastwise-model"
VERSION = 1
_SIGNATURE_BYTES = 4096


def check_model_output(path: PathLike) -> None:
    """Refuse to write a model over a file that is something else, such as data."""
    check_output(path, [])
    if Path(path).is_file() and Path(path).stat().st_size:
        with Path(path).open("rb") as file:
            if FORMAT.encode() not in file.read(_SIGNATURE_BYTES):
                raise InputError(
                    f"{path} exists and is not a model, so it is not replaced. Choose another name."
                )


def save(model: TableFit, path: PathLike) -> None:
    """Write the model, all at once."""
    check_model_output(path)
    design, seen = model.equation.design, model.seen
    live = version_1.Contents(
        model.intercept, model.coefficients, dict(zip(design.names, design.terms, strict=True)),
        model.schema, model.fit.method, model.results, model.learned, seen.census,  # type: ignore[arg-type]
        version_1.Summary(list(seen.terms), seen.moments.to_dict()) if seen.moments else None,
    )  # fmt: skip
    body = msgspec.json.decode(msgspec.json.encode(_as(version_1.Contents, live)))
    document = {"format": FORMAT, "version": VERSION, "checksum": checksum(body), **body}
    lines = (b'"%b": %b' % (k.encode(), msgspec.json.encode(v)) for k, v in document.items())
    with replacing(path) as file:
        file.write(b"{\n" + b",\n".join(lines) + b"\n}\n")


def checksum(body: dict[str, Any]) -> str:
    """Of the values alone, so that indenting the file does not change it."""
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def load(path: PathLike) -> TableFit:
    """Open a model that ``leastwise fit --save`` or :meth:`Model.save` wrote."""
    if not Path(path).exists():
        raise InputError(f"There is no model file {path}.")
    with Path(path).open("rb") as file:
        start = file.read(_SIGNATURE_BYTES).removeprefix(b"\xef\xbb\xbf")
        text = start + file.read() if start.lstrip().startswith(b"{") else b""
    if FORMAT.encode() not in text:
        raise InputError(
            f"{path} is not a leastwise model, or is damaged. Make one with 'leastwise fit --save'."
        )
    try:
        body = msgspec.json.decode(text, type=dict[str, Any])
        kind, version, stated = (body.pop(key, None) for key in ("format", "version", "checksum"))
        if type(version) is int and version > VERSION:
            raise InputError(
                f"{path} is a version {version} model, from a newer leastwise; this one reads "
                f"version {VERSION}. Upgrade leastwise."
            )
        if (kind, version, stated) != (FORMAT, VERSION, checksum(body)):
            raise ValueError("its contents do not match its checksum")
        return _build(msgspec.convert(body, version_1.Contents, str_keys=True))
    except InputError:
        raise
    except (
        ValueError,
        LookupError,
        ArithmeticError,
        RecursionError,
        msgspec.MsgspecError,
    ) as error:
        raise InputError(f"{path} is damaged ({error}). Restore a copy, or fit again.") from None


def replace_model(path: PathLike, change: Callable[[TableFit], TableFit]) -> TableFit:
    """Replace a saved model by `change(model)`, or leave it as it was."""
    load(path)  # before a lock file appears beside something that is no model
    real = Path(path).resolve()
    # A second update waits here, and then starts from the first one's result.
    with FileLock(real.with_name(f".{real.name}.lock")):
        save(model := change(load(path)), path)
    return model


def _as(kind: Any, value: object) -> Any:
    """A live object as a stored struct with the same fields, or the other way round."""
    return msgspec.convert(msgspec.to_builtins(value), kind, str_keys=True)


def _build(contents: version_1.Contents) -> TableFit:
    schema, census = _as(Schema, contents.schema), _as(Census, contents.census)
    stored = contents.summary
    names = {column.name for column in schema.columns}
    numbers = {column.name for column in schema.columns if column.kind != "category"}
    features = {column.name for column in schema.features}
    is_consistent = (
        len(names) == len(schema.columns)
        and schema.target.kind == "number"
        and (schema.weight is None or schema.weight.kind == "number")
        and (set(census.numbers), set(census.spellings)) == (numbers, names - numbers)
        and all(len(group) > 1 and set(group) <= features for group in schema.interactions)
        and all(1 <= column.degree <= limits.POWER for column in schema.features)
        and all(len(categories_in(schema.interactions[i], schema)) > 1 for i in census.combinations)
        and all(len(bytes.fromhex(file.digest)) == 8 for file in contents.learned)
    )
    if not is_consistent:
        raise ValueError("its columns contradict each other")
    design, summary = Design(schema, census), TermMoments(census)
    by_term = {term: contents.coefficients[name] for name, term in contents.terms.items()}
    if by_term.keys() != set(design.terms):
        raise ValueError("its terms do not go with its columns")
    if stored:
        moments = Moments.from_dict(stored.moments)
        shape = (moments.count, moments.n_features, moments.n_targets)
        if shape != (census.rows, len(stored.terms), 1) or not census.rows:
            raise ValueError("its summary has the wrong size")
        if not set(design.terms) <= set(stored.terms) <= set(summary_terms(schema, census)):
            raise ValueError("its summary does not go with its columns")
        summary = TermMoments(census, [Term(*term) for term in stored.terms], moments)
    solution = Solution(
        np.array([[by_term[t] for t in design.terms]]), np.array([contents.intercept])
    )
    method = Method(**msgspec.structs.asdict(contents.method), standardise=True)
    fit = Fit(method, summary.moments_of(design), solution, design)
    return TableFit(
        fit,
        summary,
        _as(Results, contents.results),
        _as(tuple[LearnedTable, ...], contents.learned),
    )
