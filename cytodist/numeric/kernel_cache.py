"""Where compiled kernels are kept. This module does not import Numba, so a program can first choose another place."""

import os
from pathlib import Path


def cache_root() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or os.path.join(home, "cytodist"))
