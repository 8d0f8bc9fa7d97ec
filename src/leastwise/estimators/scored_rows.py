"""An estimator's rows, with their clusters and times, as the robust covariances read them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.inference.covariance.choice import Cov
from leastwise.inference.covariance.scores import Observed, Read, as_terms
from leastwise.kernels.arrays import Floats
from leastwise.matrices.columns import LARGEST_WHOLE
from leastwise.sources.arrays.dataset import Dataset
from leastwise.sources.arrays.inputs import is_instance, real_array


def scored_rows(cov: Cov, rows: Dataset, target: int, groups: Any, order: Any) -> tuple[Cov, Read]:
    """`cov` with the names of the groups' columns, and a pass over the rows."""
    if groups is None and (cov.kind == "cluster" or cov.keys):
        raise ValueError(
            f"Give each row's id too, as in summary(X, y, cov={str(cov)!r}, groups=ids)."
        )
    if groups is None and order is None:
        return cov, lambda of: rows.reduce(partial(_of_batch, of, target))
    cov, keys = (cov, {}) if groups is None else _keys(groups, cov)
    if cov.kind == "cluster" and len(cov.keys) > 2:
        raise ValueError(
            f"Errors are clustered one or two ways, and groups has {len(keys)} columns."
        )
    observed = _observed(target, rows, "An error by groups or order (which lw.fit finds anywhere)")
    time = None if order is None else _times(order)
    for name, values in {**keys, "order": time}.items():
        if values is not None and len(values) != len(observed):
            raise ValueError(f"X has {len(observed):,} rows, but {name} has {len(values):,}.")
    cov = replace(cov, is_timed=time is not None)
    return cov, lambda of: of(replace(observed, keys=keys, time=time))


def _observed(target: int, rows: Dataset, purpose: str = "") -> Observed:
    X, y, weights = rows.arrays(purpose)
    return Observed(as_terms(X), y[:, target], weights)


def _of_batch(of: Callable[[Observed], Any], target: int, rows: Dataset) -> Any:
    return of(_observed(target, rows))


def _keys(groups: Any, cov: Cov) -> tuple[Cov, dict[str, Any]]:
    from leastwise.design.keys import as_keys
    from leastwise.sources.frames.frame_table import frame_table, is_frame

    if not is_frame(groups):
        columns = [*np.asarray(groups).T] if np.ndim(groups) == 2 else [groups]
        own = [f"groups[:, {j}]" for j in range(len(columns))]
        own = own if columns[1:] else [str(getattr(groups, "name", None) or "groups")]
        parts = [*dict.fromkeys(part for key in cov.keys for part in key.split(":"))]
        names = next(each for each in (cov.keys, parts, own) if len(each) == len(own))
        groups = dict(zip(names, columns, strict=True))
    table = frame_table(groups)
    cov = cov.by(map(table.find.key, cov.keys or table.names))
    keys = {name: as_keys(table.whole_column(name)) for name in cov.columns}
    for name in (name for name, ids in keys.items() if ids.null_count()):
        raise ValueError(f"{name} has gaps. Fit again without those rows, as lw.fit does.")
    return cov, keys


def _times(order: Any) -> Floats:
    """As ranks, unless float64 holds them exactly."""
    is_plain = type(order) is np.ndarray or is_instance(order, "pandas", "Series")
    if is_plain and order.ndim == 1 and order.dtype.kind in "fiu":
        values = np.asarray(real_array(order, "order"), np.float64)
        if np.abs(values).max(initial=0) < LARGEST_WHOLE:
            return values
    from leastwise.sources.frames.frame_table import frame_table

    times = frame_table({"order": order}).whole_column("order")
    times = times.fill_nan(None) if times.dtype.is_float() else times
    if times.null_count() or not (times.dtype.is_numeric() or times.dtype.is_temporal()):
        raise ValueError("order takes a number or a date for every row.")
    return times.rank("dense").to_numpy().astype(np.float64)
