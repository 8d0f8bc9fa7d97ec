"""A small table needs no Numba, and gets the same answers without it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from tests.panels import panel

TABLE = panel().assign(
    name=lambda t: "firm " + t.firm.astype(str), stiff=lambda t: np.where(t.index % 6, 1, 1e-12)
)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (None, {"target": "y", "features": ["x", "z", "name"], "cv": 3}),
        ("y ~ bs(x, df=5) + z * C(year)", {"cov": "HC3"}),
        ("y ~ x + C(firm) * C(kind)", {"weight": "w"}),
        ("y ~ x + z | name", {"cov": "HAC:2:name"}),
        ("y ~ x + z | firm + year + kind", {"cov": "cluster:name,year", "weight": "w"}),
        ("y ~ x + z | firm + year", {"weight": "stiff"}),
        ("y ~ v | firm | x ~ z", {"cov": "cluster:firm"}),
    ],
)
def test_a_fit(formula, options, request):
    def answers():
        model = lw.fit(TABLE, formula, **options)
        return model.summary().stderr, model.predict(TABLE), model.results.train.mae

    expected = answers()
    request.getfixturevalue("uncompiled")
    for found, right in zip(answers(), expected, strict=True):
        assert_allclose(found, right, rtol=1e-8, atol=1e-9)


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize("formula", ["y ~ x + C(year)", "y ~ x + C(year) | firm"])
def test_what_follows_a_fit(formula):
    model = lw.fit(TABLE[::2], formula).update(TABLE[1::2])
    assert model.coefficients == pytest.approx(lw.fit(TABLE, formula).coefficients)
    assert [*model.anova()] == ["x", "year"]
    assert len(model.influence(TABLE)) == len(TABLE)
