"""Linear regression that is right by default and fast at any size."""

# Importing scikit-learn takes about a second, so each name in __init__.pyi loads on first use.
import lazy_loader

__version__ = "0.1.0"
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name in __all__ and name[0].isupper() and "Model" not in name:  # an estimator
        # Below our own imports, this takes an eighth longer: SciPy's loops then cross the end of
        # a block of CPython's frame stack, and each crossing maps and unmaps memory.
        __import__("sklearn")
    return _load(name)
