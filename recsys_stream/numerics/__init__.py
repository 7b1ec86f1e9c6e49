"""Numba kernels: arrays in, arrays out."""

from recsys_stream.numerics.cache_folder import ensure_cache_folder

ensure_cache_folder()
