"""A formula has the terms that it has in R, with full rank."""

import json
import random
import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import patsy
import pytest

from leastwise.design.formula.coding import code_blocks
from leastwise.design.formula.syntax import parse
from leastwise.design.variables import Block
from leastwise.errors import InputError
from tests.design.formulas import KINDS, bound, design_matrix, terms_of


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("1", "1"),
        ("x * a + log(z)", "1 | x | a | log(z) | x:a"),
        ("z:x + x + z", "1 | x | z | z:x"),
        ("0 + a + b", "a+ | b"),
        ("-1 + x", "x"),
        ("x + -1", "x"),
        ("x - 1 + 1", "1 | x"),
        ("0 + x - 0", "1 | x"),
        ("(x - 1) + z", "x | z"),
        ("x:a", "1 | x:a+"),
        ("a:b", "1 | b | a:b+"),
        ("0 + a:b", "a+:b+"),
        ("a / b", "1 | a | a+:b"),
        ("a + b %in% a", "1 | a | a+:b"),
        ("(x + z) / w", "1 | x | z | x:z:w"),
        ("(x + z + w)^2 - z:x", "1 | x | z | w | x:w | z:w"),
        ("(x + z)**99999", "1 | x | z | x:z"),
        ("x^2", "1 | x"),
        ("x + (z - x)", "1 | x | z"),
        (". - a - b - c - day - start - y", "1 | x | z | w | unit price"),
        ("Unit.Price + `unit price`", "1 | unit price"),
        ("x:x + x:I(x**2) + I(x^2)", "1 | x | x^2 | x^3"),
        ("x + poly(x, 3, raw=TRUE) + z", "1 | x | x^2 | x^3 | z"),
        ("poly(np.log(x), degree=2):a", "1 | log(x):a+ | log(x)^2:a+"),
        ("I(x^11) + I(x^0.5) + I((x+z)^2)", "1 | I(x^11) | I(x^0.5) | I(x + z)^2"),
        ("I(`unit price`/x) + hinge(x, 30.0)", "1 | I(unit price / x) | hinge(x, 30)"),
        ("0 + factor(x) + as.factor(x) + C(a) + a", "x+ | a"),
        ("x + C(x)", "1 | x | C(x)"),
        ("0 + year(day) + month(day)", "year(day) | month(day)+"),
        ("month(day) + I(month(day))", "1 | month(day) | I(month(day))"),
        ("0 + I(x > 1) + (x > 1)", "I(x > 1)+"),
        ("bs(x, degree=2)", "1 | bs(x)[1] | bs(x)[2]"),
        ("0 + cr(x, df=3)", "1 | cr(x)[1] | cr(x)[2]"),
        ("cr(x, df=2):a", "1 | a | cr(x)[1]:a+"),
        ("bs(x)[1] + bs(x, 4)[1]", "1 | bs(x, df=3)[1] | bs(x, df=4)[1]"),
    ],
)
def test_terms(right, terms):
    assert terms_of(f"y ~ {right}") == terms


def test_names_are_as_typed_and_in_order():
    formula = parse("log(Y) ~ `a b` * größe + C(मूल्य, base='q') + poly(1stFlr.SF, 2, raw=T) + Y")
    assert formula.names == ("Y", "a b", "größe", "मूल्य", "1stFlr.SF")
    assert not formula.has_dot
    assert parse("y ~ .^2").has_dot


def test_variables_are_those_used_in_order():
    specification = bound("y / w ~ z:a + x + b - b + C(a, base=' north ') + C(w, base=3.0)")
    assert specification.target.name == "I(y / w)"
    assert [(v.name, v.is_category, v.base) for v in specification.variables] == [
        ("z", False, None),
        ("a", True, " north "),
        ("x", False, None),
        ("w", True, "3"),
    ]


def test_a_column_keeps_its_name_when_an_expression_is_written_the_same():
    kinds = {**KINDS, "log(x)": "number"}
    assert terms_of("y ~ log(x) + `log(x)`", kinds) == "1 | log(x) (2) | log(x)"


def test_blocks_keep_their_order_and_drop_repeats():
    x, z = ("x", 1), ("z", 2)
    terms = [((x, z), ()), ((), ("a",)), ((z, x), ()), ((x,), ("a",)), ((), ("a",))]
    assert code_blocks(terms, True) == (
        Block((x, z)),
        Block((), (("a", True),)),
        Block((x,), (("a", False),)),
    )


def wide(count, kind="number"):
    return {"y": "number", **{f"x{k}": kind for k in range(count)}}


def test_ten_thousand_terms():
    kinds = wide(10_000)
    assert len(bound("y ~ " + " + ".join([*kinds][1:]), kinds).blocks) == 10_000


@pytest.mark.parametrize(
    "right",
    [".**20", ".**5", ".:.:.", "*".join([*wide(40)][1:]), ":".join([*wide(20)][1:])],
    ids=["20", "5", "dots", "crossed", "categories"],
)
def test_a_large_expansion_is_refused_before_it_is_built(right):
    tracemalloc.start()
    with pytest.raises(InputError, match="more than 100,000 terms"):
        bound(f"y ~ {right}", wide(90, "category"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6


def test_curves_count_towards_the_limit():
    with pytest.raises(InputError, match="more than 100,000 terms"):
        bound("y ~ bs(x, df=50):bs(z, df=50):bs(w, df=50)")


def random_terms(generator, depth):
    if depth == 0 or generator.random() < 0.2:
        return generator.choice(["a", "b", "c", "a", "b", "x", "z", "np.log(w)", "bs(v, df=4)"])
    left, right = (random_terms(generator, depth - 1) for _ in range(2))
    operator = generator.choice(["+", "+", ":", ":", "*", "/", "-", "**"])
    return f"(({left} + {right})**2)" if operator == "**" else f"({left} {operator} {right})"


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {name: rng.uniform(0.2, 3, 900) for name in "yxzwv"}
        | {
            name: rng.choice([*levels], 900)
            for name, levels in [("a", "pq"), ("b", "rst"), ("c", "uv")]
        }
    ).astype(dict.fromkeys("abc", object))


def assert_same_space(ours, theirs):
    ours, theirs, rank = np.asarray(ours), np.asarray(theirs), np.linalg.matrix_rank
    assert ours.shape[1] == rank(ours) == rank(theirs) == rank(np.hstack([ours, theirs]))


@pytest.mark.parametrize("seed", range(60))
def test_random_formulas_span_what_patsy_spans(seed, frame):
    generator = random.Random(seed)
    text = f"y ~ {generator.choice('01')} + {random_terms(generator, 3)} + x:z:w"
    assert_same_space(design_matrix(text, frame)[0], patsy.dmatrices(text, frame)[1])


@pytest.mark.parametrize(
    "right",
    [
        "cr(x, df=5)",
        "0 + cr(x, df=4) + a",
        "cr(x, df=4):b",
        "cr(x, df=3):z + a:b",
        "cr(x, knots=[1, 2]) * a",
        "cr(x, df=3):cr(z, df=4)",
        "poly(x, 3, raw=True) * b",
        "0 + a:b:c + x:b:c",
    ],
)
def test_curves_span_what_formulaic_spans(right, frame):
    theirs = formulaic.model_matrix(f"y ~ {right}", frame).rhs
    assert_same_space(design_matrix(f"y ~ {right}", frame)[0], theirs)


def test_names_and_numbers_are_those_of_r(reference_data):
    folder = reference_data / "published"
    for case in json.loads((folder / "expected.json").read_text())["formulas"]:
        table = pd.read_csv(folder / case["data"], na_values="?")
        table = table.dropna(subset=parse(case["formula"]).names)
        X, y = design_matrix(case["formula"], table)
        root = np.sqrt(table.get(case["options"].get("weight"), np.ones(len(y))))
        weighted = X.mul(np.asarray(root), axis=0)
        scale = np.linalg.norm(weighted, axis=0)
        coef = pd.Series(np.linalg.lstsq(weighted / scale, y * root)[0] / scale, X.columns)
        assert len(X) - len(coef) == case["df"]
        assert [name for name in X if name in case["coef"]] == [*case["coef"]]
        assert coef[[*case["coef"]]].to_dict() == pytest.approx(case["coef"], rel=1e-9)
        assert [*X[:3] @ coef] == pytest.approx(case["first_fitted"], rel=1e-9)
