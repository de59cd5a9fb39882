"""What generated modules know as `_rt`.

The package itself would do, but its `__getattr__` keeps Python from caching look-ups in it.
"""

from . import *  # noqa: F403
