"""Where the cache is. It can be deleted at any time."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """`$TAILFOCUS_CACHE`, or else ~/.cache/tailfocus."""
    return Path(os.environ.get("TAILFOCUS_CACHE") or Path.home() / ".cache" / "tailfocus")
