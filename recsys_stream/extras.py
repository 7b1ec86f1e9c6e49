"""The optional parts of an installation."""

from importlib.util import find_spec

from recsys_stream.errors import InputError


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise InputError(
            f'this needs {module}, which is not installed: in a checkout of recsys-stream, run pip install ".[{extra}]"'
        )
