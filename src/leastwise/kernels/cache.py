"""Keep compiled kernels on disk. A file that is missing, stale or damaged only costs a compilation.

Numba's own files carry no checksum, so it would raise on some damage and run the rest.
"""

import contextlib
import glob
import hashlib
import pickle
from collections.abc import Callable, Iterable
from inspect import getfile, isfunction
from numbers import Number
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from leastwise import __version__

_SHARED_FILES = [
    Path(__file__).with_name(f"{name}.py") for name in ("emitting", "simd", "rounding", "tiles")
]
_DIGEST_BYTES = 32


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba chooses the folder, and raises a `RuntimeError` if none is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(Path(self.cache_path, self._impl.filename_base), function)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import all that it can compile, which doubles the wait."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def holds_code(self) -> bool:
        """Whether today's source has been compiled, for any signature and processor."""
        return any(map(self._cache_file.read, self._cache_file.paths()))


class _CheckedFiles:
    """A file for each signature and processor: a digest of source and code, then the code."""

    def __init__(self, stem: Path, function: Callable[..., Any]) -> None:
        self._stem = stem
        functions = _within_reach(function)
        # The files may be newer than the running code, if the package was upgraded meanwhile.
        running = __version__, numba.__version__, _constants(functions)
        self._source = hashlib.sha256(repr(running).encode())
        for file in sorted({*map(Path, {*map(getfile, functions)}), *_SHARED_FILES}):
            self._source.update(file.read_bytes())

    def paths(self) -> Iterable[Path]:
        return self._stem.parent.glob(f"{glob.escape(self._stem.name)}.*.nbc")

    def read(self, path: Path) -> bytes | None:
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return code if digest == self._digest(code) else None

    def load(self, key: Any) -> Any:
        code = self.read(self._path(key))
        return code and pickle.loads(code)

    def save(self, key: Any, compiled: Any) -> None:
        code = dumps(compiled)
        with contextlib.suppress(OSError):
            self._path(key).unlink(missing_ok=True)  # another process may be reading it
            self._path(key).write_bytes(self._digest(code) + code)

    def _path(self, key: Any) -> Path:
        signature, *machine_and_bytecode = key
        name = hashlib.sha256(repr([*map(str, signature), machine_and_bytecode]).encode())
        return Path(f"{self._stem}.{name.hexdigest()[:16]}.nbc")

    def _digest(self, code: bytes) -> bytes:
        digest = self._source.copy()
        digest.update(code)
        return digest.digest()


def _within_reach(kernel: Callable[..., Any]) -> set[Callable[..., Any]]:
    """The kernel, the functions for kernels in its module, and so on through their modules."""
    functions, files, waiting = set(), set(), [kernel]
    while waiting:
        functions.add(function := waiting.pop())
        if (file := getfile(function)) not in files:
            files.add(file)
            members = list(function.__globals__.values())
            waiting += (f for f in members if isfunction(f) and "inlined" in vars(f))
    return functions


def _constants(functions: Iterable[Callable[..., Any]]) -> list[str]:
    """The global numbers that they use, which Numba compiles in. Other files define some."""
    used = ((name, f.__globals__.get(name)) for f in functions for name in f.__code__.co_names)
    return sorted({f"{name}={value}" for name, value in used if isinstance(value, Number)})
