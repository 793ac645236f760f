"""A lossless compressor that predicts its input.

`__init__.pyi` lists the public names. Each is imported when it is first used, so that the command
starts quickly.
"""

import lazy_loader

from kraft.support import forks as _forks  # noqa: F401

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
