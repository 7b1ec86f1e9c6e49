"""A full mesh of TCP connections between the tasks of one Spark job, over which they exchange NumPy arrays.

Training exchanges factors at every sweep, and Spark's own exchange between barrier tasks carries only strings.
"""

import socket
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Client, Connection, Listener
from types import SimpleNamespace
from typing import Any

import numpy as np

from recsys_stream.numerics.blocks import Blocks
from recsys_stream.schema.arrays import Records


@contextmanager
def connected(index: int, host: str, key: bytes, announce: Callable[[str], list[str]]) -> Iterator[Blocks]:
    """Connect task number `index`, which runs on `host`, to all others. They must know the same secret `key`.

    `announce` takes this task's address, waits for the other tasks, and returns all their addresses in order.
    """
    with Listener((host, 0), backlog=socket.SOMAXCONN, authkey=key) as listener:
        addresses = announce("{}:{}".format(*listener.address))
        # A task calls those before it and tells them its number, and then accepts the calls of those after it.
        connections = {}
        for other, address in enumerate(addresses[:index]):
            name, _, port = address.rpartition(":")
            connections[other] = Client((name, int(port)), authkey=key)
            connections[other].send_bytes(b"%d" % index)
        for _ in addresses[index + 1 :]:
            connection = listener.accept()
            connections[int(connection.recv_bytes())] = connection
    with ThreadPoolExecutor(1) as sender, ExitStack() as stack:
        links = {other: stack.enter_context(_link(connection)) for other, connection in connections.items()}

        def exchange(arrays: Sequence[Records]) -> list[Records]:
            """Send `arrays[n]` to task n, and return what each task has sent to this one."""
            # In each round every task sends to one and hears from another, so none waits for a full buffer.
            received = list(arrays)
            for step in range(1, len(arrays)):
                target = (index + step) % len(arrays)
                source = (index - step) % len(arrays)
                sending = sender.submit(np.lib.format.write_array, links[target], arrays[target], allow_pickle=False)
                received[source] = np.lib.format.read_array(links[source], allow_pickle=False)
                sending.result()
            return received

        yield Blocks(index, len(addresses), exchange)


@contextmanager
def _link(connection: Connection) -> Iterator[Any]:
    """The connection as a plain stream: its own messages are slow when large, and NumPy would seek in a file."""
    with connection, socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        try:
            yield SimpleNamespace(write=link.sendall, read=partial(_read, link))
        finally:
            # This frees a send that waits for a task which has failed.
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)


def _read(link: socket.socket, size: int) -> bytes:
    received = link.recv(size)
    if size and not received:
        raise ConnectionError("the task of another block has ended")
    return received
