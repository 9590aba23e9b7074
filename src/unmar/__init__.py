"""unmar finds the structure in corrupted data."""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi load on first use, so that the command line starts without NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
