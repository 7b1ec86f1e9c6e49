"""Serving the application."""

import gc
import socket

import uvicorn

from recsys_stream.api.app import create_app
from recsys_stream.errors import ServiceError
from recsys_stream.settings import ApiKeys, System

_STOP_SECONDS = 3


def listen(host: str, port: int) -> socket.socket:
    """Claim the port before the slow part of starting. Connections are refused until the server runs."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise ServiceError(f"the API cannot use {host} port {port}: {error.strerror}. Choose another --port.") from None
    return listener


def run_server(system: System, keys: ApiKeys, listener: socket.socket) -> None:
    # No access log: user ids travel in the query.
    config = uvicorn.Config(
        create_app(system, keys), log_config=None, access_log=False, timeout_graceful_shutdown=_STOP_SECONDS
    )
    gc.freeze()
    uvicorn.Server(config).run([listener])
