"""See and debug neighbor sampling for graph neural networks.

The public names are listed in ``__init__.pyi``. Each is imported on first use, so the engine runs
on a host with no Jupyter and nobody waits for a library they do not need.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
