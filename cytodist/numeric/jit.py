"""The decorators that turn a function into a kernel, which is a function compiled by Numba.

Kernels release the GIL. They are single-threaded, because a child process dies if it is forked after an OpenMP kernel
has run.

Numba's cache notices an edit to a kernel's own file, but not an edit to the kernels that it calls from other files.
Compiled code is therefore kept in a folder that is named by a hash of every source file that uses this module. The hash
also covers all else that makes Numba compile again, such as the processor, so that `warmup` can tell when it will.
"""

import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding as llvm

from cytodist.numeric.kernel_cache import cache_root

F = TypeVar("F", bound=Callable[..., Any])


def _cache_folder() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    version = hashlib.sha256(b"".join(text for text in sources if b"cytodist.numeric.jit" in text))
    processor = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name() + llvm.get_host_cpu_features().flatten()
    version.update(f"{processor} {numba.__version__} {sys.version_info[:2]} {Path(__file__).parent}".encode())
    return str(cache_root() / version.hexdigest()[:16])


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
    """Compile without reference counting, because counting slows a tight loop. Such a kernel cannot allocate arrays."""
    return _compile(function, fastmath=False, _nrt=False)


def inline(function: F) -> F:
    """Inline into each calling kernel, which saves the reference counting of a call."""
    return _compile(function, inline="always")


at: Any = numba.uintp
"""Casts an index to an unsigned integer, so that a kernel skips the check for a negative index."""
wide: Any = numba.int64
"""Casts a value to a 64-bit integer, so that a kernel is compiled for only one type of index."""
