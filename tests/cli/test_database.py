import json
import sqlite3
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.parse import quote

import duckdb
import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.sources.databases import connecting, driver, selecting
from leastwise.sources.databases.addresses import parse_address
from leastwise.sources.queries import query_table

rng = np.random.default_rng(0)
SALES = pl.DataFrame({"store": ["Bay", "Hill"] * 150, "price": rng.normal(9, 1, 300).round(3)})
SALES = SALES.with_columns(units=40 - 2 * pl.col("price") + rng.normal(size=300))
FORMULA = "units ~ price + store"
CREATE = "CREATE TABLE sales (store text, price numeric(9, 3), units double precision)"
INSERT = "INSERT INTO sales VALUES " + ", ".join(map(str, SALES.rows()))
ALL = "SELECT * FROM sales"
PASSWORD = "zebra@quilt/mango%kiwi#lotus?fjord&otter=wren yak"


@pytest.fixture(scope="module")
def server(postgres):
    psycopg = pytest.importorskip("psycopg")
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("CREATE DATABASE shop")
        connection.execute(f"CREATE USER ana SUPERUSER PASSWORD '{PASSWORD}'")
        rules = Path(connection.execute("SHOW hba_file").fetchone()[0])
        rules.write_text(f"host all ana 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
        connection.execute("SELECT pg_reload_conf()")
    with psycopg.connect(uri := f"{postgres.rpartition('/')[0]}/shop") as connection:
        connection.execute(f"{CREATE}; {INSERT}; CREATE SEQUENCE ids; CREATE DOMAIN amount numeric")
    return uri


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def uri(request, run):
    if request.param == "postgresql":
        return request.getfixturevalue("server")
    with closing({"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect("a #1.db")) as db:
        db.execute(CREATE).execute(INSERT)
        db.commit()
    return f"{request.param}:///a #1.db"


def fit(run, uri, query=ALL, *options, formula=FORMULA, status=0):
    arguments = "fit", "--database", uri, "--query", query, "--formula", formula, "--json"
    result = run(*arguments, *options, status=status)
    return " ".join(result.output.split()) if status else json.loads(result.stdout)


def test_a_query_gives_the_fit_of_its_rows(run, uri, monkeypatch):
    monkeypatch.setattr(query_table, "rows_per_batch", lambda _: 64)
    query = f"WITH s AS ({ALL}) SELECT *, ';' AS a, 1 AS a FROM s ORDER BY price; -- it's; all"
    model = fit(run, uri, query, "--cov", "HAC:2")
    expected = lw.fit(SALES.sort("price", maintain_order=True), FORMULA, cov="HAC:2")
    assert model["coefficients"] == pytest.approx(expected.coefficients, rel=1e-11)
    errors = [term["stderr"] for term in model["inference"]["terms"]]
    assert errors == pytest.approx(expected.summary().stderr, rel=0.02)  # prices tie
    assert fit(run, uri, ALL, "--by", "store", formula="units ~ price")["groups"] == 2


def test_nothing_is_written(run, uri, tmp_path):
    def files():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    before = files()
    for query in [
        "DELETE FROM sales",
        "DELETE FROM sales RETURNING *",
        f"{ALL}; DROP TABLE sales",
        f"COMMIT; DROP TABLE sales; {ALL}",
        "WITH gone AS (DELETE FROM sales RETURNING *) SELECT * FROM gone",
        "SELECT *, nextval('ids') AS price FROM (SELECT store, units FROM sales) s",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        f"COPY sales TO '{tmp_path / 'out.csv'}'",
        f"{ALL}) a; COPY sales TO '{tmp_path / 'out.csv'}'; SELECT * FROM ({ALL}",
    ]:
        assert "query" in fit(run, uri, query, status=1)
    assert fit(run, uri)["rows"]["used"] == 300
    assert files() == before


def test_mistakes(run, uri):
    assert "nowhere" in fit(run, uri, "SELECT * FROM nowhere", status=1)
    assert "no rows" in fit(run, uri, f"{ALL} WHERE price < 0", status=1)
    assert "the query has no column" in fit(run, uri, "SELECT units FROM sales", status=1)
    assert "is empty" in fit(run, uri, " ;", status=1)
    assert "--sheet is for files" in fit(run, uri, ALL, "--sheet", "a", status=1)
    assert "Give either" in fit(run, uri, ALL, "houses.csv", status=2)
    assert "Give either" in run("fit", "--database", uri, "--target", "y", status=2).stderr


@pytest.mark.parametrize("uri", ["sqlite", "duckdb"], indirect=True)
def test_ways_to_name_a_file(run, uri):
    scheme, path = uri.partition(":")[0], Path("a #1.db").resolve()
    for name in ("a #1.db", f"{scheme}://{path}", f"{scheme}:///{path}", path.as_uri()):
        assert fit(run, name)["rows"]["used"] == 300
    assert "would replace" in fit(run, uri, ALL, "--report", "a #1.db", status=1)
    assert "no database b.db" in fit(run, f"{scheme}:///b.db", status=1)
    assert "not a SQLite or DuckDB" in fit(run, f"{scheme}:///houses.csv", status=1)
    assert "takes no options" in fit(run, f"{uri}?mode=rwc", status=1)
    assert not Path("b.db").exists()


def test_sqlite_columns_whose_first_values_are_narrower(run, monkeypatch):
    monkeypatch.setattr(query_table, "rows_per_batch", lambda _: 16)
    rows = [(i, None, i % 7, 2.0 * i) for i in range(50)]
    rows += [(i + 0.5, "ab"[i % 2], "NA" if i == 70 else i / 7, i * i / 9) for i in range(50, 99)]
    with closing(sqlite3.connect("a.db")) as db, db:
        db.execute("CREATE TABLE t (x NUMERIC, kind TEXT, z, y REAL)")
        db.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", rows)
    model = fit(run, "a.db", "SELECT * FROM t", "--missing", "fill", formula="y ~ x + kind + z")
    rows = [(x, kind, None if z == "NA" else z, y) for x, kind, z, y in rows]
    types = {"x": pl.Float64, "kind": pl.String, "z": pl.Float64, "y": pl.Float64}
    expected = lw.fit(pl.DataFrame(rows, types, orient="row"), "y ~ x + kind + z", missing="fill")
    assert model["coefficients"] == pytest.approx(expected.coefficients, rel=1e-12)


def test_sqlites_dates_are_iso_text(run, monkeypatch):
    monkeypatch.setattr(query_table, "rows_per_batch", lambda _: 16)
    days = [*map(str, np.datetime64("2021-02-01") + np.arange(40))]
    with closing(sqlite3.connect("a.db")) as db, db:
        db.execute("CREATE TABLE t (day, y)")
        db.executemany("INSERT INTO t VALUES (?, ?)", zip(days, range(40), strict=True))

    def terms(x, *options):
        return fit(run, "a.db", f"SELECT {x} AS x, y FROM t", *options, formula="y ~ x")[
            "coefficients"
        ]

    for x in ("day", "iif(y = 3, 'NA', day)", "iif(y % 2, day, day || 'T02:00:00.0+02:00')"):
        assert terms(x) == {"x": pytest.approx(1, rel=1e-12)}
    for odd in ("'2021-02-30'", "7", "day || ' or so'"):
        assert "x=2021-02-09" in terms(f"iif(y = 3, {odd}, day)")
    assert "x=2021-02-09" in terms("day", "--dates", "none")


def test_a_failure_after_many_rows_is_not_taken_for_the_end(run, uri):
    many = "SELECT a.*, row_number() OVER () AS n FROM sales a, sales b"
    lowest = "CAST(CASE WHEN n = 89000 THEN -9223372036854775807 - 1 ELSE 0 END AS BIGINT)"
    query = f"SELECT store, price, units + abs({lowest}) AS units FROM ({many}) AS m"
    assert "The query failed" in fit(run, uri, query, status=1)


def test_postgresqls_own_types(run, server):
    query = "SELECT md5(store)::uuid AS store, price::money, units FROM sales"
    expected = lw.fit(SALES.with_columns((pl.col("price") + 1e-9).round(2)), FORMULA)
    model = fit(run, server, query, formula="units ~ price | store")
    assert model["coefficients"]["price"] == pytest.approx(expected.coefficients["price"])
    when = "CASE n WHEN 3 THEN 'infinity' ELSE timestamp '2020-01-01' + n * interval '1 day' END"
    query = f"SELECT {when} AS x, (2 * n)::amount AS y, (n, n) FROM generate_series(1, 9) n"
    assert fit(run, server, query, formula="y ~ x")["coefficients"] == {"x": pytest.approx(2)}


def test_duckdb_in_memory_reads_files(run):
    SALES.write_parquet("sales.parquet")
    assert fit(run, "duckdb://", "FROM 'sales.parquet'")["rows"]["used"] == 300


def test_a_missing_driver_names_the_extra(run, monkeypatch):
    monkeypatch.setattr(connecting, "find_spec", lambda _: None)
    assert "leastwise[database]" in fit(run, "duckdb://", status=1)


def assert_is_secret(text):
    words = "zebra quilt mango kiwi lotus fjord otter wren"
    assert not [word for word in words.split() if word in text.lower()]


def test_a_password_stays_out_of_what_is_written(run, server):
    secret = quote(PASSWORD, safe="")
    ana = server.replace("tests@", "ana@")
    assert "wants a password" in fit(run, ana, status=1)
    assert "refused the user or the password" in fit(run, f"{ana}?password=zebra", status=1)
    for uri in (server.replace("tests@", f"ana:{secret}@"), f"{ana}?pass%77ord={secret}"):
        assert_is_secret(str(fit(run, uri, ALL, "--save", "m.json", "--report", "m.html")))
        assert_is_secret(Path("m.json").read_text("utf-8"))
        assert "quilt" not in Path("m.html").read_text("utf-8")
        assert_is_secret(fit(run, uri, f'SELECT * FROM "{PASSWORD}"', status=1))


def test_a_password_stays_out_of_errors(run, server):
    place = server.partition("@")[2].partition("/")[0]
    for secret in (PASSWORD, quote(PASSWORD), "zebra%zz", "zebra yak", "zebra/quilt", "zebra&wren"):
        for uri in [
            f"postgresql://tests:{secret}@{place}/nowhere",
            f"postgresql+psycopg://nobody:{secret}@{place}/shop?unknown=1",
            f"postgresql://{place}/nowhere?user=tests&password={secret}",
            f"postgresql://{place}?password={secret}&user=nobody",
            f"postgresql:/tests:{secret}@{place}",
            f"mysql://tests:{secret}@{place}/shop",
            f"tests:{secret}@{place}/shop",
            f"dbname=shop password={secret}",
            f"sqlite://:{secret}@/a.db",
            f"duckdb:///a.db?token={secret}",
        ]:
            assert_is_secret(fit(run, uri, status=1))
        uri = f"postgresql://tests:{secret}@{place}/shop"
        assert_is_secret(run("fit", uri, "--target", "y", status=1).output)
        assert_is_secret(run("predict", "model.json", uri, status=1).output)
    assert "no such database" in fit(run, f"{server}s", status=1)
    assert "no such user" in fit(run, server.replace("tests@", "nobody@"), status=1)


@pytest.mark.parametrize("ending", ["", ";", "; -- it's", " /* ' */ ; ; /* a; b */"])
@pytest.mark.parametrize(
    "text", ["'a; -- b'", "$$it's; --$$", r"E'\'; --'", '1 AS "a; --"', "[a--b]", "['a]', '--']"]
)
def test_only_the_ending_of_a_query_is_cut(text, ending):
    assert selecting._without_ending(f"SELECT {text}{ending}") == f"SELECT {text}"


def test_ctrl_c_does_not_wait_for_a_driver_that_cannot_stop(monkeypatch):
    released = threading.Event()
    stuck = (released.wait() for _ in range(1))
    with closing(driver.Driver(parse_address("duckdb:///:memory:"))) as database:
        waits = [KeyboardInterrupt, SimpleNamespace(done=set())]
        monkeypatch.setattr(driver, "wait", Mock(side_effect=waits))
        with pytest.raises(KeyboardInterrupt):
            next(database.stream(stuck))
        released.set()
