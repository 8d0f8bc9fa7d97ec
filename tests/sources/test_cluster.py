"""Worker processes on loopback give the model that one machine does."""

import os
import signal
import socket

import polars as pl
import psutil
import pytest
from distributed import Client

import leastwise as lw
from leastwise.sources.workers import cluster
from tests.houses import houses, numbers_in

FRAME = houses(600).sort("town")  # so that workers find different levels


@pytest.fixture(scope="module")
def client():
    with cluster.local_cluster(2) as workers, Client(workers, set_as_default=False) as client:
        yield client


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_PIECE_ROWS", 40)
    FRAME[:100].write_csv(tmp_path / "a.csv")
    gaps = pl.when(pl.int_range(pl.len()) % 9 > 0).then("rate").alias("rate")
    FRAME[100:].with_columns(gaps).write_parquet(tmp_path / "b.parquet", row_group_size=20)
    return tmp_path / "*"


def assert_same(spread, alone):
    assert spread.coefficients == pytest.approx(alone.coefficients, rel=1e-12)
    assert spread._fitted.learned == alone._fitted.learned
    assert str(spread) == str(alone)
    assert spread.warnings == alone.warnings
    assert numbers_in(spread.results.test) == pytest.approx(
        numbers_in(alone.results.test), rel=1e-12
    )
    ours, theirs = spread.report_data().drawn, alone.report_data().drawn
    assert ours.labels == theirs.labels
    assert ours.unseen == pytest.approx(theirs.unseen, nan_ok=True)


@pytest.mark.parametrize("options", [{}, {"split": "last", "cv": 3}])
def test_same_as_one_machine(client, files, options):
    seen = []
    address = client.scheduler.address
    model = lw.fit_file(
        files, "price", cluster=address, progress=lambda *p: seen.append(p), **options
    )
    assert_same(model, lw.fit_file(files, "price", **options))
    assert [step for step in seen if step[0] == "Fitting"][-1] == ("Fitting", 600, pytest.approx(1))


def test_workers_listen_on_loopback_and_use_one_thread(client):
    def threads():
        import pyarrow
        from threadpoolctl import threadpool_info

        pools = [pool["num_threads"] for pool in threadpool_info()]
        return max(pl.thread_pool_size(), pyarrow.cpu_count(), *pools)

    assert set(client.run(threads).values()) == {1}
    pids = [os.getpid(), *client.run(os.getpid).values()]
    sockets = [c for pid in pids for c in psutil.Process(pid).net_connections()]
    assert {c.laddr.ip for c in sockets if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_a_bad_file_is_named(client, files):
    files.with_name("c.csv").write_text("area,town,rate,price\n1,Bay,2,3\n4,Bay,oops,6\n")
    with pytest.raises(ValueError, match=r"c\.csv, line 3, column 'rate'"):
        lw.fit_file(files, "price", cluster=client)


def test_a_killed_worker_changes_nothing(client, files):
    victims = list(client.run(os.getpid).values())[:1]

    def kill(*_):
        if victims:
            psutil.Process(victims.pop()).kill()

    model = lw.fit_file(files, "price", cluster=client, progress=kill)
    assert not victims
    assert_same(model, lw.fit_file(files, "price"))


def test_an_unreachable_scheduler(files, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # ours, and not listening
        with pytest.raises(ValueError, match="Cannot reach a Dask scheduler"):
            lw.fit_file(files, "price", cluster=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")


def test_ctrl_c_waits_until_a_local_cluster_has_started():
    steps = []

    def start():
        with cluster._interrupts_put_off():
            signal.raise_signal(signal.SIGINT)
            steps.append("started")

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            start()
    finally:
        signal.signal(signal.SIGINT, usual)
    assert steps == ["started"]
