"""Kernels run whatever the state of the cache, after a fork, and under NUMBA_DISABLE_JIT."""

import os
import pickle
import subprocess
import sys
import threading
import time
from inspect import getfile
from pathlib import Path

import numba
import numpy as np
import pytest

from leastwise.kernels import jit

FACTOR = 2


def double(x):
    return FACTOR * x


def compile_afresh():
    """Whether a new kernel, which must give the right answer, had to be compiled."""
    kernel = jit.kernel(double)
    assert (kernel(4), kernel(0.25)) == (8, 0.5)
    return bool(kernel._compiled.stats.cache_misses)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert compile_afresh()
    assert not compile_afresh()
    return [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_kernel_is_stale_if_anything_that_it_calls_in_turn_has_changed():
    from leastwise.kernels.cache import _within_reach
    from leastwise.solvers.descent.robust_scale import _residuals

    files = {Path(getfile(f)).name for f in _within_reach(_residuals.__wrapped__)}
    assert files >= {"robust_scale.py", "row_access.py"}


def test_a_kernel_is_stale_if_a_constant_has_changed_though_its_file_has_not(cache, monkeypatch):
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert jit.kernel(double)(4) == 12


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], flip_a_bit])
def test_a_damaged_cache_heals(cache, damage):
    for path in cache:
        path.write_bytes(damage(path.read_bytes()))
    assert compile_afresh()
    assert not compile_afresh()


def test_a_cache_that_can_be_neither_read_nor_written(cache):
    for path in cache:
        path.unlink()
        path.mkdir()
    assert compile_afresh()


@pytest.mark.parametrize("module", ["numba", "leastwise.kernels.cache"])
def test_a_cache_from_another_version_is_replaced(cache, monkeypatch, module):
    monkeypatch.setattr(f"{module}.__version__", "0.0")
    assert compile_afresh()
    assert sorted(cache[0].parent.iterdir()) == sorted(cache)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_another_thread_compiles(tmp_path, monkeypatch):
    import signal

    from numba.core import event

    class Pause(event.Listener):
        def on_start(self, _):
            compiling.set()
            time.sleep(0.1)

        def on_end(self, _):
            pass

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compiling, thread = threading.Event(), threading.Thread(target=jit.kernel(double), args=(1,))
    with event.install_listener("numba:compile", Pause()):
        thread.start()
        assert compiling.wait(60)
        if not (child := os.fork()):
            try:
                signal.alarm(30)
                os._exit(jit.kernel(double)(0.25) != 0.5)
            finally:
                os._exit(1)
        thread.join()
    assert os.waitpid(child, 0)[1] == 0


FORK_WHILE_LOADING = """
import os, signal, sys, threading, time
import numpy as np
os.environ["LEASTWISE_COMPILE"] = "1"
from leastwise.moments.summarize import summarize
work = lambda: summarize(np.eye(3), np.ones(3), None)
threading.Thread(target=work).start()
while "numba" not in sys.modules:
    time.sleep(0.001)
if not (child := os.fork()):
    signal.alarm(60)
    work()
    os._exit(0)
sys.exit(os.waitpid(child, 0)[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_another_thread_loads_numba():
    subprocess.run([sys.executable, "-c", FORK_WHILE_LOADING], check=True, timeout=120)


EVERY_KIND_OF_KERNEL = """
import pickle, sys
import numpy as np, leastwise as lw
from scipy import sparse
rng = np.random.default_rng(0)
X = rng.normal(size=(200, 5)) * (rng.random((200, 5)) < 0.3)
y = X.sum(axis=1) + rng.normal(size=200)
found = [lw.StandardScaler().fit_transform(X)[:, 0]]
found += [lw.Ridge().fit(sparse.csr_array(X), y).predict(X), lw.Lasso(0.01).fit(X, y).predict(X)]
found += [lw.SGDRegressor(random_state=0).partial_fit(X, y).predict(X)]
sys.stdout.buffer.write(pickle.dumps(found))
"""


def test_the_same_answers_with_numba_disabled(tmp_path):
    def answers(**environment):
        command = [sys.executable, "-c", EVERY_KIND_OF_KERNEL]
        run = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
        return pickle.loads(run.stdout)

    disabled = answers(NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path))
    np.testing.assert_allclose(disabled, answers(), atol=1e-10)
