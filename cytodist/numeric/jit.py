"""The decorators that turn a function into a compiled kernel.

Kernels are serial (a child forked after an OpenMP kernel dies) and release the GIL. Numba
notices an edit to a kernel's own file but not to the kernels that it calls, so compiled code
is kept in a folder named after the source of all of them.
"""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def _cache_folder() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    version = hashlib.sha256(b"".join(text for text in sources if b"cytodist.numeric.jit" in text))
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.environ.get("NUMBA_CACHE_DIR") or os.path.join(home, "cytodist")
    return os.path.join(root, version.hexdigest()[:16])


CACHE_FOLDER = _cache_folder()


def _compile(function: F, **options: Any) -> F:
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, CACHE_FOLDER
    try:
        return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function))
    finally:
        config.CACHE_DIR = users_folder


def kernel(function: F) -> F:
    """Compile with strict IEEE arithmetic."""
    return _compile(function, fastmath=False)


def vector_kernel(function: F) -> F:
    """Compile so that sums and minima use SIMD. Every value must be finite."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz", "nnan", "ninf"})


def fused_kernel(function: F) -> F:
    """Compile with fused multiply-adds, but keep the order of operations."""
    return _compile(function, fastmath={"contract"})


def lean_kernel(function: F) -> F:
    """Compile without reference counting, which slows a tight loop. Such a kernel cannot make arrays."""
    return _compile(function, fastmath=False, _nrt=False)


def inline(function: F) -> F:
    """Inline into each calling kernel, which saves the reference counting of a call."""
    return _compile(function, inline="always")


at: Any = numba.uintp
"""Marks an index as non-negative, so that a kernel skips the test for wrap-around."""
wide: Any = numba.int64
"""Makes a 64-bit integer, so that a kernel is compiled for one type of index."""
