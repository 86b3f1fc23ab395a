"""Fit the process to the machine that it runs on."""

import ctypes
import gc
import os
import platform
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from cytodist.numeric.kernel_cache import cache_root

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MAX_TEMPORARY_PATH = 60
"""Sockets are made in the temporary folder, and a socket's whole path has only 104 bytes."""


def tune_memory() -> None:
    if platform.libc_ver()[0] == "glibc":  # Keep freed blocks for reuse: fresh pages cost more than the work on them.
        for option, size in ((M_MMAP_THRESHOLD, 32 * 2**20), (M_TRIM_THRESHOLD, 64 * 2**20)):
            ctypes.CDLL(None).mallopt(option, size)
    gc.set_threshold(50_000)  # At the default, collections take a fifth of the start-up.


def use_one_native_thread() -> None:
    """Work is spread by task, and a fork is unsafe beside the threads of these libraries."""
    for library in ("OPENBLAS", "OMP", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"


def keep_files_private() -> None:
    os.umask(0o077)


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        return all(os.access(each, os.W_OK) for each in (folder, *folder.iterdir()) if each.is_dir())
    return False


def _copy_if_missing(source: str, target: str) -> None:
    """Copy a file under a temporary name first, so that no other process ever reads half of it."""
    if not os.path.exists(target):
        os.replace(shutil.copy(source, f"{target}.{uuid4().hex}"), target)


def find_writable_folders(data_dir: Path) -> None:
    """Where the usual places are read-only, as in a hardened container, use the data directory in their place.

    Call this before the solvers are imported.
    """
    if not _is_writable(cache_root()):
        kernels = data_dir.absolute() / "kernels"
        with suppress(OSError):  # An image comes with its kernels compiled, so those are taken along.
            shutil.copytree(cache_root(), kernels, copy_function=_copy_if_missing, dirs_exist_ok=True)
        os.environ["NUMBA_CACHE_DIR"] = str(kernels)
    choices = (Path(name) for name in (os.environ.get("TMPDIR"), "/tmp", "/dev/shm") if name)
    usable = (path for path in choices if len(str(path)) < MAX_TEMPORARY_PATH and os.access(path, os.W_OK))
    if not (folder := next(usable, None)):
        (folder := data_dir.absolute() / "run").mkdir(parents=True, exist_ok=True)
    tempfile.tempdir = os.environ["TMPDIR"] = str(folder)
