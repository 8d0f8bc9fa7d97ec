import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from xdist.scheduler import LoadFileScheduling

from leastwise.kernels import jit
from tests.requirements import cannot_run

# Many tests start a process, and each would otherwise compile every library's source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# The workers inherit this. They fill the cores already, and idle BLAS threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Otherwise the order of the tests would decide which form of a kernel each one meets.
jit.start_up.always_compiles = True

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


class _SharedPagesScheduling(LoadFileScheduling):
    """A file to a worker, but all the report's tests to one, which loads each shared page once."""

    def _split_scope(self, nodeid):
        return (
            "reporting" if nodeid.startswith("tests/reporting/") else super()._split_scope(nodeid)
        )


def pytest_xdist_make_scheduler(config, log):
    return _SharedPagesScheduling(config, log)


@pytest.fixture(autouse=True)
def _seeded():
    """Estimators with no `random_state` draw from NumPy's global generator."""
    np.random.seed(0)


@pytest.fixture
def uncompiled(monkeypatch):
    """Run as a new process runs a small job. A kernel with no NumPy form fails the test."""

    def refuse(kernel):
        pytest.fail(f"{kernel.__module__}.{kernel.__name__} needs Numba")

    monkeypatch.setattr(jit.start_up, "avoids_compiling", True)
    monkeypatch.setattr(jit, "_in_use", set())
    monkeypatch.setattr(jit.Kernel, "_compiled", property(lambda _: None, lambda *_: None), False)
    monkeypatch.setattr(jit.Kernel, "compiled", refuse)


@pytest.fixture(params=["compiled", "uncompiled"])
def either_form(request):
    if request.param == "uncompiled":
        request.getfixturevalue("uncompiled")
    return request.param


@pytest.fixture(scope="session")
def reference_data():
    """The folder of other people's data, which is kept outside the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("LEASTWISE_REFERENCE_DATA", default))
    if not folder.is_dir():
        cannot_run(f"no reference data in {folder}: set LEASTWISE_REFERENCE_DATA")
    return folder


@pytest.fixture(scope="session")
def postgres():
    """The URI of a PostgreSQL server of the tests' own, on loopback."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))  # Debian's is not on PATH
    if not (initdb := shutil.which("initdb") or next(reversed(installed), None)):
        cannot_run("no PostgreSQL server: initdb is not on PATH")
    with tempfile.TemporaryDirectory() as folder, socket.socket() as free:
        is_root = os.name == "posix" and os.geteuid() == 0
        user = "postgres" if is_root else None  # it refuses to run as root
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=tests", "--auth=trust", "--no-sync", "--no-locale", "-E", "UTF8")
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        free.close()
        settings = f"-h 127.0.0.1 -p {port} -k '' -F -c jit=off"
        run("pg_ctl", "start", "--wait", "--log=log", "-o", settings)
        try:
            yield f"postgresql://tests@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(scope="session")
def tool():
    """Imports a module of the `tools` group."""

    def tool(name):
        if not importlib.util.find_spec(name.partition(".")[0]):
            cannot_run(f"no {name}: run uv sync --group tools")
        return importlib.import_module(name)

    return tool
