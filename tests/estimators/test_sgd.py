import _thread
import pickle
import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import leastwise as lw
from leastwise.solvers.descent.packed_rows import PackedRows
from leastwise.solvers.descent.sgd import SGDOptions, descend_stochastically

short_is_fine = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
rng = np.random.default_rng(0)
X = rng.normal(size=(300, 12)) * (rng.random((300, 12)) < 0.25)
COEF = rng.normal(size=12) * (np.arange(12) < 8)
y, w = X @ COEF + 2 + 0.3 * rng.normal(size=300), rng.random(300) * (rng.random(300) < 0.9)
IN_ORDER = {"shuffle": False, "tol": None, "max_iter": 4}
CONSTANT = {"learning_rate": "constant", "eta0": 0.01}
LOSSES = ["squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"]


def line(model):
    return np.append(model.coef_, model.intercept_)


def stream(model, X, y, w=None, chunk=25):
    for i in range(0, len(y), chunk):
        rows = slice(i, i + chunk)
        model.partial_fit(X[rows], y[rows], None if w is None else w[rows])
    return model


@short_is_fine
@pytest.mark.parametrize("average", [False, True, 450])
@pytest.mark.parametrize("penalty", [None, "l2", "l1", "elasticnet"])
@pytest.mark.parametrize(
    "settings",
    [
        *({"loss": loss, **CONSTANT} for loss in LOSSES),
        {"eta0": 0.02},
        {"learning_rate": "invscaling", "power_t": 0.4, "fit_intercept": False},
        {"learning_rate": "adaptive"},
        {"learning_rate": "optimal", "loss": "huber", "epsilon": 0.5, "alpha": 0.1},
        {"learning_rate": "pa1", "loss": "epsilon_insensitive"},
        {"learning_rate": "pa2", "loss": "epsilon_insensitive"},
    ],
    ids=str,
)
def test_a_schedule_takes_scikit_learns_steps(settings, penalty, average):
    settings = {"penalty": penalty, "average": average, **IN_ORDER, **settings}
    if penalty:
        settings.setdefault("alpha", 0.02)
    ours, theirs = (m.SGDRegressor(**settings) for m in (lw, linear_model))
    for model in (ours, theirs):
        model.fit(X, y, np.ones(12), sample_weight=w)
    np.testing.assert_allclose(line(ours), line(theirs), atol=1e-9)
    np.testing.assert_allclose(line(stream(ours, X, y)), line(stream(theirs, X, y)), atol=1e-9)
    assert (ours.t_, ours.n_iter_, ours.intercept_.shape) == (theirs.t_, theirs.n_iter_, (1,))


@short_is_fine
@pytest.mark.parametrize("alpha", [0.01, 50.0, 200.0])
def test_sparse_rows_take_the_steps_of_dense_ones(alpha):
    model = lw.SGDRegressor(alpha=alpha, average=True, **CONSTANT, **IN_ORDER)
    dense = line(model.fit(X, y))
    np.testing.assert_allclose(line(model.fit(sparse.csr_array(X), y)), dense, atol=1e-7)


@short_is_fine
@pytest.mark.parametrize("settings", [{}, CONSTANT], ids=str)
@pytest.mark.parametrize("convert", [np.asfortranarray, pd.DataFrame, pl.DataFrame, np.float32])
def test_layout_makes_no_difference(convert, settings):
    model = lw.SGDRegressor(random_state=0, max_iter=5, **settings)
    np.testing.assert_allclose(line(model.fit(convert(X), y)), line(model.fit(X, y)), atol=1e-5)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("settings", [{}, {"average": True}, {"loss": "huber"}], ids=str)
@pytest.mark.parametrize("streamed", [False, True])
def test_units_make_no_difference(convert, settings, streamed):
    def predictions(x_units, y_unit, w_unit):
        epsilon = {"epsilon": y_unit} if "loss" in settings else {}
        model = lw.SGDRegressor(random_state=0, **settings, **epsilon)
        rows = convert(X * x_units), y * y_unit
        if streamed:
            stream(model, *rows, w * w_unit, chunk=7)
        else:
            model.fit(*rows, sample_weight=w * w_unit)
        return model.predict(rows[0]) / y_unit

    expected = predictions(1.0, 1.0, 1.0)
    assert lw.metrics.r2_score(y, expected) > 0.8
    for y_unit, w_unit in [(1e-20, 1e30), (1e20, 1e-30)]:
        found = predictions(np.logspace(-30, 30, 12), y_unit, w_unit)
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_penalties_are_in_the_users_units(convert, l1_ratio, fit_intercept):
    raw, options = X * np.logspace(-1, 1, 12), {"fit_intercept": fit_intercept}
    exact = linear_model.ElasticNet(0.05, l1_ratio=l1_ratio, tol=1e-12, **options)
    exact = (exact if l1_ratio else lw.Ridge(0.05 * w.sum(), **options)).fit(raw, y, w)
    options |= {"penalty": "elasticnet", "alpha": 0.05, "l1_ratio": l1_ratio, "random_state": 0}
    model = lw.SGDRegressor(**options).fit(convert(raw), y, sample_weight=w)
    np.testing.assert_allclose(line(model), line(exact), atol=1e-3)
    np.testing.assert_array_equal(model.coef_ == 0, exact.coef_ == 0)
    model = lw.SGDRegressor(**options)
    for _ in range(200):
        model.partial_fit(convert(raw), y, w)
    assert np.std(model.predict(raw) - exact.predict(raw)) < 0.05 * y.std()


def test_there_is_no_penalty_unless_asked():
    def fitted(**settings):
        return line(lw.SGDRegressor(random_state=0, **settings).fit(X, y))

    np.testing.assert_allclose(fitted(), line(lw.LinearRegression().fit(X, y)), atol=1e-4)
    np.testing.assert_allclose(fitted(alpha=0.1), line(lw.Ridge(30).fit(X, y)), atol=1e-4)
    np.testing.assert_array_equal(fitted(penalty="l2"), fitted(alpha=1e-4))


@pytest.mark.parametrize("loss", ["huber", "epsilon_insensitive"])
def test_robust_losses_ignore_outliers_in_raw_units(loss):
    raw, target = X * 1e3 + 1e5, 1e4 * y + 1e9 * (np.arange(300) % 20 == 7)
    streamed = lw.SGDRegressor(loss, random_state=0)
    for _ in range(20):
        stream(streamed, raw, target)
    for model in (streamed, lw.SGDRegressor(loss, random_state=0).fit(raw, target)):
        np.testing.assert_allclose(model.coef_ / 10, COEF, atol=0.2)


@short_is_fine
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("unit", [3.5, 30, 1e6])
def test_divergence_names_a_step_size_that_works(method, unit):
    model = lw.SGDRegressor(learning_rate="constant", eta0=0.2, random_state=0)
    with pytest.raises(ValueError, match="diverged") as caught:
        getattr(model, method)(X * unit, y)
    assert not hasattr(model, "coef_")
    assert f"{caught.value.safe_rate:g}" in str(caught.value)
    getattr(model.set_params(eta0=caught.value.safe_rate), method)(X * unit, y)
    assert np.mean((model.predict(X * unit) - y) ** 2) < np.mean(y**2)


@pytest.mark.parametrize("seed", range(40))
def test_a_robust_loss_does_not_hide_divergence_in_a_stream(seed):
    with pytest.raises(ValueError, match="diverged"):
        lw.SGDRegressor("huber", eta0=0.01, random_state=seed).partial_fit(X + 1000, y)


def test_divergence_is_caught_a_row_at_a_time():
    with pytest.raises(ValueError, match="diverged"):
        stream(lw.SGDRegressor(**CONSTANT), X * 15, y, chunk=1)


@pytest.mark.parametrize("settings", [{}, {"alpha": 0.1}, CONSTANT], ids=str)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_a_refused_batch_leaves_no_trace(settings, convert):
    ours, untouched = (stream(lw.SGDRegressor(random_state=0, **settings), X, y) for _ in "ab")
    bad = X.copy()
    bad[40, 3] = np.inf
    with pytest.raises(ValueError, match="infinity in column 3, row 40"):
        ours.partial_fit(convert(bad), y)
    ours = pickle.loads(pickle.dumps(ours))
    np.testing.assert_array_equal(line(stream(ours, X, y)), line(stream(untouched, X, y)))


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_values_whose_squares_do_not_fit_are_refused(unit):
    with pytest.raises(ValueError, match="Change their units"):
        lw.SGDRegressor().fit(X * unit, y)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"max_iter": 1}, "% above the least possible.*raise max_iter"),
        ({"max_iter": 2, "loss": "huber"}, "even the least-squares line.*raise max_iter"),
        ({"max_iter": 6, "loss": "huber"}, "not yet settled"),
        ({"eta0": 1e-13, "loss": "huber"}, "even the least-squares line.*leave out learning_rate"),
        ({"eta0": 1e-13, "penalty": "l1"}, "even the least-squares line.*leave out learning_rate"),
        ({"eta0": 1e-9}, "the least possible.*leave out learning_rate"),
    ],
)
def test_stopping_short_is_a_warning(settings, words):
    with pytest.warns(ConvergenceWarning, match=words):
        lw.SGDRegressor(random_state=0, **settings).fit(X, y)


@short_is_fine
@pytest.mark.parametrize("settings", [{}, CONSTANT, {"learning_rate": "adaptive"}], ids=str)
def test_stopping_is_relative_and_follows_its_parameters(settings):
    def epochs(unit=1.0, **more):
        return lw.SGDRegressor(random_state=0, **settings, **more).fit(X, y * unit).n_iter_

    assert epochs(2.0**-40) == epochs() == epochs(2.0**40) < epochs(n_iter_no_change=9) < 1000
    assert epochs(tol=0.1) < epochs()
    assert epochs(tol=None, max_iter=70) == 70


@short_is_fine
@pytest.mark.parametrize("settings", [{}, CONSTANT], ids=str)
def test_early_stopping_never_learns_from_the_rows_it_holds_out(settings):
    model = lw.SGDRegressor(early_stopping=True, validation_fraction=0.25, **settings)
    model.set_params(random_state=0).fit(np.eye(40), np.arange(1.0, 41))
    assert np.count_nonzero(model.coef_ == 0) == 10
    assert model.n_iter_ < 100
    assert model.fit(X, y).score(X, y) > 0.85


@short_is_fine
@pytest.mark.parametrize("settings", [{}, {"alpha": 1e-3}, CONSTANT], ids=str)
def test_a_run_carries_on_from_the_last_line(settings):
    model = lw.SGDRegressor(random_state=0, warm_start=True, record_path=True, **settings).fit(X, y)
    first = line(model)
    model.set_params(max_iter=1).fit(X, y)
    np.testing.assert_allclose(model.coef_path_[0], first[:-1])
    np.testing.assert_allclose(line(model.partial_fit(X[:5], y[:5])), first, atol=0.05)
    assert len(model.coef_path_) == len(model.loss_curve_) + 1 == 3
    model.coef_ = model.coef_ + 100
    assert model.partial_fit(X[:1], y[:1]).coef_.mean() > 50


@short_is_fine
def test_the_seed_and_the_shuffle_matter():
    def fitted(**settings):
        return tuple(lw.SGDRegressor(max_iter=1, **settings).fit(X, y).coef_)

    assert fitted(random_state=1) == fitted(random_state=1) != fitted(random_state=2)
    assert fitted(random_state=1, shuffle=False) == fitted(random_state=2, shuffle=False)
    assert fitted(random_state=1, average=True) != fitted(random_state=1)


def test_every_order_of_the_rows_is_as_likely():
    batch = PackedRows(np.eye(3), np.zeros(3))
    orders = [np.concatenate(batch.runs(seed)) for seed in range(3000)]
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 6
    assert np.abs(counts - 500).max() < 80


@short_is_fine
@pytest.mark.parametrize(
    "unused",
    [{"l1_ratio": 0.5}, {"epsilon": 1.0}, {"power_t": 0.5}, {"validation_fraction": 0.3},
     {"alpha": 0.1, "penalty": None}, {"n_iter_no_change": 2, "tol": None},
     {"eta0": 0.1, "learning_rate": "optimal", "alpha": 10.0}],
    ids=str,
)  # fmt: skip
def test_a_parameter_with_no_effect_is_a_warning(unused):
    with pytest.warns(UserWarning, match=f"{next(iter(unused))}=.* takes effect only with"):
        lw.SGDRegressor(max_iter=3, **unused).fit(X, y)


@pytest.mark.parametrize(
    "bad",
    [{"loss": "hinge"}, {"penalty": "l3"}, {"alpha": -1}, {"eta0": 0}, {"max_iter": 0},
     {"learning_rate": 0.1}, {"learning_rate": "pa1"}, {"average": 0.5}, {"l1_ratio": 2}],
    ids=str,
)  # fmt: skip
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        lw.SGDRegressor(**bad).fit(X, y)


@short_is_fine
@pytest.mark.parametrize(
    "model",
    [lw.SGDRegressor(), lw.SGDRegressor(eta0=0.01), lw.GradientDescentRegressor()],
    ids=repr,
)
def test_sparse_input_is_never_filled_in(model):
    rng = np.random.default_rng(0)
    wide = sparse.random_array((4000, 30_000), density=2e-4, format="csr", rng=rng)
    target = wide @ rng.normal(size=30_000)
    model.set_params(max_iter=3).fit(wide, target)
    tracemalloc.start()
    model.fit(wide, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # the dense matrix is 960 MB


def test_sorted_batches_that_are_read_afresh_reach_the_optimum():
    def batches():
        return (
            PackedRows(X[rows] * 50 + 1e4, y[rows]) for rows in np.array_split(np.argsort(y), 7)
        )

    run, _ = descend_stochastically(batches, 12, SGDOptions(), seed=0)
    np.testing.assert_allclose(run.line.coef * 50, lw.LinearRegression().fit(X, y).coef_, atol=1e-3)


@short_is_fine
@pytest.mark.parametrize(
    "model", [lw.SGDRegressor(), lw.SGDRegressor(eta0=0.01), lw.GradientDescentRegressor(1e-9)],
    ids=repr,
)  # fmt: skip
def test_ctrl_c_stops_an_endless_run_and_keeps_the_last_fit(model):
    before = line(model.set_params(max_iter=1, tol=None).fit(X, y))
    model.set_params(max_iter=10**15)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs have none
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    signal.signal(signal.SIGINT, handler)
    np.testing.assert_array_equal(line(model), before)
