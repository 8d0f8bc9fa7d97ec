import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
import scipy.linalg
from scipy.sparse import coo_array, csgraph

from leastwise.errors import InputError
from leastwise.kernels.threads import blas_threads
from leastwise.matrices.columns import Columns
from leastwise.matrices.computed import Computed
from leastwise.solvers.absorbing import conjugate_gradients, level_tables, movers, preconditioners
from leastwise.solvers.absorbing.absorb import absorb
from leastwise.solvers.absorbing.level_moments import LevelMoments
from leastwise.solvers.absorbing.residuals import Within
from leastwise.solvers.absorbing.structure import components, is_nested, singletons

fractions = np.vectorize(Fraction, otypes=[object])


both_ways = pytest.mark.usefixtures("either_form")


def dense(ids):
    return np.unique(ids, return_inverse=True)[1].astype(np.int32)


def sizes(codes):
    return [int(own.max()) + 1 for own in codes]


def assert_products(found, right, tolerance):
    norms = np.sqrt(right.diagonal().astype(float))
    assert (np.abs((found - right).astype(float)) <= tolerance * np.outer(norms, norms)).all()


def exact_within(codes, values, weights):
    values, w = fractions(values), fractions(np.ones(len(codes)) if weights is None else weights)
    for level in np.unique(codes):
        own = codes == level
        values[own] -= w[own] @ values[own] / w[own].sum()
    return (values.T * w) @ values


def hard_columns(kind, codes, rng):
    values, weights = rng.normal(size=(len(codes), 3)), rng.uniform(0.1, 3, len(codes))
    firsts = np.unique(codes, return_index=True)[1]
    if kind == "far":
        return values + 1e12, None
    if kind == "apart":
        return values + 1e9 * rng.normal(size=(codes.max() + 1, 3))[codes], weights
    values[firsts, 0] = 1e12
    if kind == "light outliers":
        weights[firsts] = 1e-24
    return values, weights


@pytest.mark.parametrize("kind", ["far", "apart", "outliers", "light outliers"])
@both_ways
def test_batches_merges_and_pickles_give_the_exact_products(kind):
    rng = np.random.default_rng(0)
    codes = dense(rng.integers(20, size=200))
    values, weights = hard_columns(kind, codes, rng)
    moments, other, places = LevelMoments(3), LevelMoments(3), rng.permutation(22)
    for run in (slice(0, 1), slice(1, 1), slice(1, 150), slice(150, 200)):
        target, own = (other, places.argsort()[codes]) if run.start == 150 else (moments, codes)
        levels = 22 if target is other else int(own[: run.stop].max()) + 1
        target.add(
            own[run], levels, Columns([values[run]]), None if kind == "far" else weights[run]
        )
    moments = pickle.loads(pickle.dumps(moments))
    moments.merge(other, places)
    assert_products(moments.within.hi, exact_within(codes, values, weights), 1e-14)
    assert moments.counts.tolist() == np.bincount(codes, minlength=22).tolist()
    np.testing.assert_allclose(moments.weights, np.bincount(codes, weights, 22), 1e-14)


@both_ways
def test_nearly_collinear_and_constant_columns():
    rng = np.random.default_rng(1)
    codes, x = dense(rng.integers(20, size=300)), rng.normal(size=300)
    values = np.c_[x, x + 1e-7 * rng.normal(size=300), rng.normal(size=20)[codes]]
    moments = LevelMoments(3)
    moments.add(codes, 20, Columns([values]), None)
    contrast, found = np.array([1, -1, 0]), fractions(moments.within.parts).sum(axis=0)
    right = contrast @ exact_within(codes, values, None) @ contrast
    assert abs(contrast @ found @ contrast / right - 1) < 1e-9
    assert abs(found[2, 2]) < 1e-55


@pytest.mark.parametrize("m", [1, 7, 8, 19])
@both_ways
def test_any_width_on_several_threads(m):
    rng = np.random.default_rng(m)
    codes, values = dense(rng.integers(500, size=30_000 // m)), rng.normal(size=(30_000 // m, m))
    columns = Computed(values.shape, lambda rows: list(values[rows].T))
    (found := LevelMoments(m)).add(codes, *sizes([codes]), columns, None)
    means = level_tables.sum_by_level(codes, 0, values) / np.bincount(codes)[:, None]
    residuals = values - means[codes]
    np.testing.assert_allclose(
        Within(columns, [codes], [found.means])[5:].to_array(), residuals[5:], atol=1e-13
    )
    assert_products(found.within.hi, residuals.T @ residuals, 1e-13)


def test_a_summary_widens_with_zeros():
    rng = np.random.default_rng(2)
    codes, values = dense(rng.integers(9, size=80)), rng.normal(size=(80, 3))
    values[:40, 1] = 0
    moments = LevelMoments(2)
    moments.add(codes[:40], 9, Columns([values[:40, ::2]]), None)
    moments = moments.select(np.array([0, -1, 1]))
    moments.add(codes[40:], 9, Columns([values[40:]]), None)
    assert_products(moments.within.hi, exact_within(codes, values, None), 1e-14)


def layout(kind, rng, n=900):
    worker, year = np.arange(n) // 6, np.arange(n) % 6
    moves = (rng.random(n) < 0.08) * rng.integers(-2, 3, n)
    firm = (rng.integers(50, size=n)[worker] + moves.reshape(-1, 6).cumsum(axis=1).ravel()) % 50
    anywhere, chain = rng.integers(40, size=n), (np.arange(n) + 1) // 6
    return {
        "random": [worker, anywhere],
        "movers": [year, firm, worker],
        "chain": [worker, chain],
        "chain of the smaller": [rng.integers(170, size=n), worker, chain],
        "parts": [worker, anywhere % 4 + worker // 10 * 4, year + worker // 50 * 6],
        "nested": [worker // 5, worker, anywhere, anywhere // 4],
        "few to a level": [rng.integers(360, size=n), rng.integers(350, size=n)],
        "twice": [worker, worker],
        "cohorts": [year, worker % 20, year - worker % 20],
        "five": [rng.integers(levels, size=n) for levels in (3, 60, 1, 100, 17)],
    }[kind]


@blas_threads(1)
def indicator_residuals(codes, values, weights):
    roots = np.sqrt(np.ones(len(values)) if weights is None else weights)[:, None]
    indicators = np.hstack([np.eye(own.max() + 1)[own] for own in codes])
    triangle, order = scipy.linalg.qr(indicators, mode="r", pivoting=True)
    basis = indicators[:, order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-9)]]
    r = np.linalg.qr(basis * roots, mode="r")
    for _ in range(2):
        values = values - basis @ scipy.linalg.cho_solve((r, False), basis.T @ (values * roots**2))
    return values


LAYOUTS = [
    "random", "movers", "chain", "chain of the smaller", "parts", "nested", "twice", "cohorts",
    "five", "few to a level",
]  # fmt: skip


@pytest.mark.parametrize(("decades", "most_dense"), [(0, 0), (0, 1024), (6, 0)])
@pytest.mark.parametrize("kind", LAYOUTS)
@both_ways
def test_absorbing_equals_indicators(kind, decades, most_dense, monkeypatch):
    monkeypatch.setattr(preconditioners, "_MOST_DENSE", most_dense)
    monkeypatch.setattr(movers, "_MANY_LEVELS", most_dense)
    rng = np.random.default_rng(3)
    shuffle = rng.permutation(900)
    codes = [dense(ids)[shuffle] for ids in layout(kind, rng)]
    weights = 10 ** rng.uniform(0, decades, 900) if decades else None
    m = 3 if decades else 10
    spanned = sum(rng.normal(size=(900, m))[own] for own in codes)
    values = spanned + rng.normal(size=(900, m)) * (np.arange(m) > 0)
    found = absorb(codes, sizes(codes), Columns([values]), weights)
    residuals = Within(Columns([values]), codes, found.effects)[:].to_array()
    right = indicator_residuals(codes, values, weights)
    np.testing.assert_allclose(residuals, right, atol=1e-9, rtol=0)
    w = np.ones(900) if weights is None else weights
    assert_products(found.within.hi[1:, 1:], ((right.T * w) @ right)[1:, 1:], 1e-12)
    centred = np.sqrt(w @ (values[:, 0] - np.average(values[:, 0], weights=w)) ** 2)
    assert np.sqrt(found.within.hi[0, 0]) / centred <= found.accuracy[0] < 1e-11


@pytest.mark.parametrize("kind", ["random", "movers", "chain"])
@both_ways
def test_vast_effects_cost_the_products_no_digits(kind):
    rng = np.random.default_rng(4)
    codes = [dense(ids) for ids in layout(kind, rng)]
    small = rng.integers(-1000, 1000, (900, 2)) / 1024
    vast = sum(rng.integers(10**9, size=(900, 2))[own] for own in codes)
    found = absorb(codes, sizes(codes), Columns([small + vast, np.full(900, 0.1)]), None)
    right = indicator_residuals(codes, small, None)
    assert_products(found.within.hi[:2, :2], right.T @ right, 1e-11)
    assert found.within.hi[2, 2] == 0


@pytest.mark.parametrize(("share", "reach"), [(0.05, 3), (0.1, 1200), (1, 1200), (1, 3)])
def test_a_large_panel_with_unused_levels(share, reach):
    rng, rows = np.random.default_rng(7), np.arange(60_000)
    moves = (rng.random((6000, 10)) < share) * rng.integers(-reach, reach + 1, (6000, 10))
    firm = (rng.integers(1200, size=(6000, 1)) + moves.cumsum(axis=1)).ravel() % 1200
    shuffle, levels = rng.permutation(rows), [12, 6005, 1203]
    codes = [ids[shuffle].astype(np.int32) + 1 for ids in (rows % 10, rows // 10, firm)]
    # Differences between a row and its twin are free of every effect.
    codes, right = [np.tile(own, 2) for own in codes], rng.normal(size=(60_000, 2))
    right = np.r_[right, -right]
    columns = Columns([right + sum(rng.normal(size=(6005, 2))[own] for own in codes)])
    found = absorb(codes, levels, columns, None)
    residuals = Within(columns, codes, found.effects)[:].to_array()
    np.testing.assert_allclose(residuals, right, atol=1e-9, rtol=0)
    assert_products(found.within.hi, right.T @ right, 1e-13)
    assert (absorb(codes, levels, columns, None).within.parts == found.within.parts).all()


@both_ways
def test_light_rows_tie_heavy_levels_together():
    """Each link of a chain is fitted exactly, however light, and leaves the others alone."""
    rng, rows = np.random.default_rng(6), np.arange(600)
    codes, is_link = [dense(rows // 6), dense((rows + 1) // 6)], rows % 6 == 5
    values, weights = rng.normal(size=(600, 2)), np.where(is_link, 1e-14, rng.uniform(1, 2, 600))
    found = absorb(codes, sizes(codes), Columns([values]), weights)
    right = indicator_residuals([dense(rows // 6 * 2 + is_link)], values, weights)
    residuals = Within(Columns([values]), codes, found.effects)[:].to_array()
    np.testing.assert_allclose(residuals, right, atol=1e-9, rtol=0)


def test_a_small_job_loads_neither_numba_nor_scipy():
    script = """
import sys, numpy as np
from leastwise.matrices.columns import Columns
from leastwise.solvers.absorbing import absorb, structure
rows = np.arange(1500, dtype=np.int32)
codes, columns = [rows // 3, (rows + 1) // 3], Columns([np.sin(rows), np.cos(rows)])
absorb.absorb(codes, [500, 501], columns, None)
structure.singletons(codes, [500, 501]), structure.components(*codes, 500, 501)
assert not {"numba", "scipy"} & {*sys.modules}
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_failing_to_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(conjugate_gradients, "_MOST_STEPS", 1)
    monkeypatch.setattr(preconditioners, "_MOST_DENSE", 0)
    rng = np.random.default_rng(5)
    codes = [dense(ids) for ids in layout("five", rng)]
    with pytest.raises(InputError, match="did not converge"):
        absorb(codes, sizes(codes), Columns([rng.normal(size=900)]), None)


@pytest.mark.parametrize("n", [40, 120, 900])
def test_singletons_and_components(n):
    a, b = np.random.default_rng(n).integers([[60], [50]], size=(2, n), dtype=np.int32)
    kept = np.ones(n, bool)
    for _ in range(n):
        kept &= (np.bincount(a, kept)[a] > 1) & (np.bincount(b, kept)[b] > 1)
    assert (singletons([a, b], [60, 50]) == ~kept).all()

    right = csgraph.connected_components(coo_array((np.ones(n), (a, b + 60)), (110, 110)))[1]
    found, used = np.concatenate(components(b, a, 50, 60)[::-1]), np.unique(np.r_[a, b + 60])
    assert (np.delete(found, used) == -1).all()
    assert (
        len({*zip(found[used], right[used], strict=True)}) == len({*right[used]}) == found.max() + 1
    )
    assert is_nested(a, a // 3)
    assert not is_nested(a // 3, a)
