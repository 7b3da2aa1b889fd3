"""Fully Bayesian Gaussian-process regression.

Names load on first use (see `__init__.pyi`), so importing the package costs nothing.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
