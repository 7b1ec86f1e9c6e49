"""Somewhere for Numba to keep compiled kernels, on a host where neither the package nor the home folder is writable."""

import atexit
import os
import shutil
import tempfile

import numba


def ensure_cache_folder() -> None:
    """Give Numba a temporary cache folder if it can find no other. Call this before any kernel is defined.

    The folder lasts as long as this process, and serves its children too. Its name is random and it is private,
    because Numba runs whatever it finds there.
    """
    try:
        numba.njit(cache=True)(ensure_cache_folder)  # This looks for a folder, and compiles nothing.
    except RuntimeError:
        folder = tempfile.mkdtemp(prefix="recsys-stream-kernels-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["NUMBA_CACHE_DIR"] = folder
        numba.config.reload_config()
