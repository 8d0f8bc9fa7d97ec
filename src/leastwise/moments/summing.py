"""Choose what sums the cross-products of dense rows: NumPy, or one of two kernels."""

from leastwise.kernels.arrays import Floats
from leastwise.kernels.jit import can_skip_numba
from leastwise.matrices.columns import Columns
from leastwise.moments import portable
from leastwise.moments.sums import Sums

_NARROW_COLUMNS = 256


def sum_products(
    rows: Columns, weights: Floats | None, shift: Floats, precise: bool, n_jobs: int | None
) -> Sums:
    if can_skip_numba(portable.seconds(*rows.shape, precise), kernel_for(rows.shape[1], precise)):
        return portable.sum_products(rows, weights, shift, precise)
    return sum_compiled(rows, weights, shift, precise, n_jobs)


def kernel_for(columns: int, precise: bool) -> str:
    """The name of its module."""
    return f"leastwise.moments.{'narrow_products' if _is_narrow(columns, precise) else 'products'}"


def sum_compiled(
    rows: Columns, weights: Floats | None, shift: Floats, precise: bool, n_jobs: int | None
) -> Sums:
    if _is_narrow(rows.shape[1], precise):
        from leastwise.moments import narrow_products

        return narrow_products.sum_products(rows, weights, shift, n_jobs)
    from leastwise.moments import products

    return products.sum_products(rows, weights, shift, precise, n_jobs)


def _is_narrow(columns: int, precise: bool) -> bool:
    return not precise and columns <= _NARROW_COLUMNS
