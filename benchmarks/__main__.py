"""Run the tables that the modules of this folder list in `TABLES`."""

import argparse
import importlib
import os
import pkgutil
import platform
import sys
from importlib import metadata

import benchmarks
from benchmarks.harness import run_table
from leastwise.kernels import jit

_PACKAGES = ("numpy", "numba", "scikit-learn", "scikit-learn-intelex", "statsmodels", "polars")


def main() -> int:
    modules = [m.name for m in pkgutil.iter_modules(benchmarks.__path__)]
    modules = [name for name in modules if name not in ("__main__", "harness")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
    parser.add_argument("modules", nargs="*", help=f"any of {', '.join(modules)}; default all")
    parser.add_argument("--table", default="", help="only tables whose title holds this text")
    parser.add_argument("--case", default="", help="only rows whose name holds this text")
    options = parser.parse_args()

    installed = {d.name: d.version for d in metadata.distributions() if d.name in _PACKAGES}
    versions = ", ".join(f"{name} {version}" for name, version in sorted(installed.items()))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(f"{versions}\nA ratio is the peer's time over ours.")
    jit.start_up.always_compiles = True  # time the steady state, not the first few jobs
    agreed = True
    for name in options.modules or modules:
        for title, table in importlib.import_module(f"benchmarks.{name}").TABLES.items():
            if options.table in title:
                agreed &= run_table(title, table, options.case)
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
