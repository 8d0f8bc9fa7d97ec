"""Linear regression that is right by default and fast at any size."""

# Importing scikit-learn takes about a second, so each name in __init__.pyi loads on first use.
import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
