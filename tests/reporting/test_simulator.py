"""The page's descents take the same steps as the estimators."""

from importlib.resources import files

import numpy as np
import pytest

import leastwise as lw

START = {"slope": 3.0, "intercept": -20.0}
RUN = """([x, y, standardise, options, steps]) => {
    const raw = new Simulator.Problem(x, y);
    const run = new Simulator.Descent(standardise ? raw.standardised() : raw, options).run(steps);
    const rows = Simulator.shuffled(x.length, options.seed);
    return {
        path: run.path.map(({ slope, intercept, cost }) => [slope, intercept, cost]),
        order: Array.from({ length: steps }, () => rows.next().value),
        diverged: run.diverged,
        limit: run.problem.rates().limit,
    };
}"""


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(3)
    x = rng.uniform(1, 9, 25)
    return x, 4 * x + 10 + rng.normal(0, 3, 25)


@pytest.fixture(scope="module")
def simulate(browser, rows):
    page = browser.new_page()  # Blank: the simulator needs nothing from the report.
    page.add_script_tag(
        content=(files("leastwise.reporting") / "assets/simulator.js").read_text("utf-8")
    )

    def simulate(steps, standardise=False, **options):
        options = {"start": START, "seed": 5, "stochastic": False} | options
        return page.evaluate(RUN, [rows[0].tolist(), rows[1].tolist(), standardise, options, steps])

    yield simulate
    page.close()


def state(model, X, y):
    return [model.coef_[0], np.ravel(model.intercept_)[0], lw.evaluate(model, X, y).cost]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("standardise", [False, True])
@pytest.mark.parametrize("decay", [False, True])
class TestStepForStep:
    @pytest.fixture
    def X(self, rows, standardise):
        X = rows[0][:, None]
        return lw.StandardScaler().fit_transform(X) if standardise else X

    def test_batch(self, simulate, rows, X, standardise, decay):
        path = simulate(60, standardise, rate=0.02, decay=decay)["path"]
        line = list(START.values())
        for step in range(1, 61):
            rate = 0.02 / step**0.25 if decay else 0.02
            model = lw.GradientDescentRegressor(learning_rate=rate, max_iter=1, tol=None)
            model.fit(X, rows[1], coef_init=line[:1], intercept_init=line[1])
            line = state(model, X, rows[1])
            assert path[step] == pytest.approx(line, rel=1e-10)

    def test_stochastic(self, simulate, rows, X, standardise, decay):
        run = simulate(60, standardise, rate=0.01, decay=decay, stochastic=True)
        schedule = "invscaling" if decay else "constant"
        for step in range(1, 61):
            seen = run["order"][:step]
            model = lw.SGDRegressor(
                learning_rate=schedule, eta0=0.01, shuffle=False, max_iter=1, tol=None
            )
            model.fit(
                X[seen],
                rows[1][seen],
                coef_init=[START["slope"]],
                intercept_init=START["intercept"],
            )
            assert run["path"][step] == pytest.approx(state(model, X, rows[1]), rel=1e-10)


def test_each_pass_reads_every_row_once_in_a_new_order(simulate):
    first, second = np.reshape(simulate(50, rate=0.01)["order"], (2, 25)).tolist()
    assert sorted(first) == sorted(second) == list(range(25))
    assert first != second


def test_the_limit_on_the_rate_is_sharp(simulate):
    limit = simulate(0, rate=1)["limit"]
    assert not simulate(2000, rate=0.99 * limit)["diverged"]
    run = simulate(2000, rate=1.01 * limit)
    assert run["diverged"]
    assert np.isfinite(run["path"]).all()
