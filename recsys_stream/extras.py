"""Checking for optional dependencies, such as Spark or S3, so that a missing one gives advice and not a traceback."""

from importlib.util import find_spec

from recsys_stream.errors import InputError


def require(module: str, extra: str) -> None:
    """Raise `InputError` unless the module is installed. `extra` is the pip extra that brings it."""
    if find_spec(module) is None:
        raise InputError(
            f'this needs {module}, which is not installed: in a checkout of recsys-stream, run pip install ".[{extra}]"'
        )
