"""When a process stops doing without Numba."""

import numba
import pytest

from leastwise.kernels import jit, quick_start


@pytest.fixture
def start_up(monkeypatch):
    for variable in ("LEASTWISE_COMPILE", "NUMBA_DISABLE_JIT"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(jit, "start_up", fresh := quick_start.QuickStart())
    return fresh


def jobs_skipped(start_up, seconds, is_cached):
    return next(count for count in range(1000) if not start_up.skips(seconds, lambda: is_cached))


@pytest.mark.parametrize(("is_cached", "expected"), [(True, 4), (False, 31)])
def test_numpy_serves_until_it_has_cost_as_much_as_the_wait(start_up, is_cached, expected):
    assert jobs_skipped(start_up, 1 / 16, is_cached) == expected


def test_a_small_job_does_not_even_look_at_the_cache(start_up):
    assert start_up.skips(0.01, pytest.fail)


def test_a_large_job_never_goes_to_numpy(start_up):
    assert not start_up.skips(5, lambda: False)


def test_once_numba_is_loaded_only_a_compilation_is_avoided(start_up):
    start_up.is_loaded = True
    assert not start_up.skips(1e-4, lambda: True)
    assert start_up.skips(1e-4, lambda: False)


def test_a_job_that_has_waited_compiles_the_rest_but_a_later_job_does_not(start_up, monkeypatch):
    monkeypatch.setattr(quick_start.time, "monotonic", lambda: now)
    start_up.is_loaded, now = True, 100.0
    with start_up.compiling(True):
        now += 3
    assert not start_up.skips(1e-4, lambda: False)
    now += 1
    assert start_up.skips(1e-4, lambda: False)


def test_a_service_can_ask_for_compiled_code_at_once(monkeypatch):
    monkeypatch.setenv("LEASTWISE_COMPILE", "1")
    monkeypatch.delenv("NUMBA_DISABLE_JIT", raising=False)
    assert not quick_start.QuickStart().skips(0, lambda: False)


def halve(x):
    return x / 2


def test_compiling_is_announced_once_and_loading_is_silent(start_up, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    optional = jit.optional_kernel(lambda x: x)
    first = optional(halve)
    assert (first(0.5), first.is_cached, caplog.messages) == (0.25, False, [])
    assert (first(8.0), first(8)) == (4, 4)
    assert ["compiling" in message for message in caplog.messages] == [True]

    monkeypatch.setattr(jit, "start_up", quick_start.QuickStart())
    later = optional(halve)
    assert later(0.5) == 0.25
    assert later._compiled.stats.cache_hits
    assert len(caplog.messages) == 1
