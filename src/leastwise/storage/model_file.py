"""The model file: versioned JSON. docs/reference/model-file.md describes it."""

import hashlib
import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, TypeVar

import msgspec
from filelock import FileLock

from leastwise.errors import InputError
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.sources.files.paths import PathLike
from leastwise.storage import version_1, version_3
from leastwise.storage.atomic import check_output, replacing
from leastwise.storage.conversion import from_stored, to_stored
from leastwise.storage.migration import from_version_1

if TYPE_CHECKING:
    from leastwise.fitting.groups.group_fit import GroupFit

Saved: TypeAlias = "TableFit | GroupFit"
T = TypeVar("T")

FORMAT = "leastwise-model"
VERSION = 3
_SIGNATURE_BYTES = 4096


class UnsuitedError(InputError):
    """A file that is not damaged, but of a later release or another kind."""


def check_model_output(path: PathLike) -> None:
    """Refuse to write a model over a file that is something else, such as data."""
    check_output(path, [])
    if Path(path).is_file() and Path(path).stat().st_size:
        with Path(path).open("rb") as file:
            if FORMAT.encode() not in file.read(_SIGNATURE_BYTES):
                raise InputError(
                    f"{path} exists and is not a model, so it is not replaced. Choose another name."
                )


def save(model: Saved, path: PathLike) -> None:
    """Write the model, all at once."""
    check_model_output(path)
    write(body_of(model), path)


def write(body: dict[str, Any], path: PathLike) -> None:
    try:
        document = {"format": FORMAT, "version": VERSION, "checksum": checksum(body), **body}
        lines = [b'"%b": %b' % (k.encode(), msgspec.json.encode(v)) for k, v in document.items()]
    except ValueError as error:  # NaN would be written as null, and the file would never open
        raise InputError(f"This model cannot be saved as JSON: {error}.") from None
    with replacing(path) as file:
        file.writelines([b"{\n", b",\n".join(lines), b"\n}\n"])


def body_of(model: Saved) -> dict[str, Any]:
    body: dict[str, Any] = msgspec.to_builtins(_stored(model))
    return body


def _stored(model: Saved) -> msgspec.Struct:
    if isinstance(model, TableFit):
        return to_stored(model)
    from leastwise.storage.groups import stored_groups

    return stored_groups(model)


def checksum(body: dict[str, Any]) -> str:
    """Of the values alone, so that indenting the file does not change it."""
    return hashlib.sha256(json.dumps(body, sort_keys=True, allow_nan=False).encode()).hexdigest()


def load(path: PathLike) -> Saved:
    """Open a model of a table, which may be that of a `TableRegressor`."""

    def refuse(body: dict[str, Any]) -> NoReturn:
        raise UnsuitedError(
            f"{path} holds the estimator {_estimator_name(body)}, which only 'show', 'predict' and "
            "Python's lw.load take. This needs a model from 'leastwise fit' or lw.fit."
        )

    return load_either(path, refuse)


def load_either(path: PathLike, of_arrays: Callable[[dict[str, Any]], T]) -> "Saved | T":
    """As `load`, or else what `of_arrays` makes of any other estimator."""

    def interpret(body: dict[str, Any]) -> "Saved | T":
        is_of_arrays = "estimator" in body and _estimator_name(body) != "TableRegressor"
        return of_arrays(body) if is_of_arrays else live_model(body)

    return read(path, interpret)


def _estimator_name(body: dict[str, Any]) -> str:
    from leastwise.storage.estimators.version_3 import Estimator

    return msgspec.convert(body["estimator"], Estimator).name


def live_model(body: dict[str, Any]) -> Saved:
    if "groups" not in body:
        return live_table_fit(body)
    from leastwise.storage.groups import live_groups

    return live_groups(msgspec.convert(body, version_3.GroupContents))


def live_table_fit(body: dict[str, Any]) -> TableFit:
    return from_stored(msgspec.convert(body, version_3.Contents))


def read(path: PathLike, interpret: Callable[[dict[str, Any]], T]) -> T:
    """What `interpret` makes of the keys within the envelope. If it fails, the file is damaged."""
    if not Path(path).exists() or Path(path).is_dir():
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
            raise UnsuitedError(
                f"{path} is a version {version} model, from a newer leastwise; this one reads "
                f"up to version {VERSION}. Upgrade leastwise."
            )
        if (kind, stated) != (FORMAT, checksum(body)) or version not in (1, 2, 3):
            raise ValueError("its contents do not match its checksum")
        if version == 1:
            old = msgspec.convert(body, version_1.Contents, str_keys=True)
            body = msgspec.to_builtins(from_version_1(old))
        return interpret(body)
    except UnsuitedError:
        raise
    except (
        ValueError,
        LookupError,
        ArithmeticError,
        RecursionError,
        zlib.error,
        msgspec.MsgspecError,
    ) as error:
        raise InputError(f"{path} is damaged ({error}). Restore a copy, or fit again.") from None


def replace_model(path: PathLike, change: Callable[[Saved], Saved]) -> Saved:
    """Replace a saved model by `change(model)`, or leave it as it was."""

    def without_estimator(body: dict[str, Any]) -> Saved:
        if "estimator" in body:
            raise UnsuitedError(
                f"{path} holds the estimator {_estimator_name(body)}, which only Python can "
                "change. Open it with lw.load."
            )
        return live_model(body)

    read(path, without_estimator)  # before a lock file appears beside something that is no model
    real = Path(path).resolve()
    # A second update waits here, and then starts from the first one's result.
    with FileLock(real.with_name(f".{real.name}.lock")):
        save(model := change(load(path)), path)
    return model
