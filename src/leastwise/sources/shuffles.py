"""The steps of a Dask graph that leave rows in a new order each time that they run."""

import re
from typing import Any

_UNORDERED_SHUFFLE = re.compile("diskshuffle|p2pshuffle|hashjoinp2p")


def shuffles_behind(partition: Any) -> set[str]:
    """The names of such steps in a delayed partition's graph."""
    keys = getattr(partition, "dask", ())
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return set(filter(_UNORDERED_SHUFFLE.search, names))
