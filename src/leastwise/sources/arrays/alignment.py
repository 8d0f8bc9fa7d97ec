"""Rows and columns are paired by position. Refuse labels which show that to be a mistake."""

import sys
from collections import Counter
from typing import Any

import numpy as np

from leastwise.wording import listed


def require_same_order(**given: Any) -> None:
    """Refuse pandas objects whose indexes hold the same labels in different orders."""
    if (pandas := sys.modules.get("pandas")) is None:
        return
    seen: dict[str, Any] = {}
    for what, values in given.items():
        if isinstance(values, (pandas.Series, pandas.DataFrame)):
            for other, index in seen.items():
                if _is_reordered(values.index, index):
                    raise ValueError(
                        f"The index of {what} holds the labels of {other} in another order, and "
                        f"rows are paired by position. Align them, with {what}.loc[{other}.index], "
                        f"or to pair them as they are, pass {what}.to_numpy()."
                    )
            if not any(map(values.index.equals, seen.values())):  # there may be thousands
                seen[what] = values.index


def _is_reordered(index: Any, other: Any) -> bool:
    if index is other or len(index) != len(other) or index.equals(other):
        return False
    if index.nlevels != other.nlevels:
        return False
    are_integers = index.dtype.kind == other.dtype.kind == "i"
    if are_integers and (index.min(), index.max()) != (other.min(), other.max()):
        return False  # sooner than by hashing
    ours, theirs = np.split(index.append(other).factorize()[0], 2)
    return bool((ours != theirs).any() and (np.sort(ours) == np.sort(theirs)).all())


def column_labels(values: Any) -> list[Any] | None:
    """Those of any kind of data frame."""
    if getattr(values, "ndim", 2) != 2:
        return None
    attribute = "column_names" if hasattr(type(values), "column_names") else "columns"
    if (columns := getattr(values, attribute, None)) is None:
        return None
    return columns.tolist() if hasattr(columns, "tolist") else list(columns)


def matching_labels(what: str, labels: list[Any] | None, known: list[Any] | None) -> Any:
    """The `known` labels of some columns, or else the new ones. Refuse them if they are the known
    ones in another order, or if a name has moved. Unrelated labels pair by position."""
    if labels and known and labels != known and len(labels) == len(known):
        moved = {new for new, old in zip(labels, known, strict=True) if new != old} & set(known)
        if any(isinstance(label, str) for label in moved) or Counter(labels) == Counter(known):
            raise ValueError(
                f"The columns of {what} are {listed(labels, 8)}, where {listed(known, 8)} were "
                "expected. Put them in the same order, or to pair them as they are, pass plain "
                "values."
            )
    return known or labels


def require_aligned(model: Any, X: Any, y: Any, sample_weight: Any) -> None:
    """Check the labels of rows on which a fitted model, or a pipeline, is to be judged."""
    require_same_order(X=X, y=y, sample_weight=sample_weight)
    if labels := column_labels(y):
        header = getattr(getattr(model, "_final_estimator", model), "_header", None)
        matching_labels("y", labels, header and header.target_labels)
