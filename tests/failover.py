"""A primary and its replica behind one address, as a managed Redis has them."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import redis

from recsys_stream.local.redis import running_redis
from recsys_stream.local.server import LOOPBACK
from tests.harness import eventually


class Address(socketserver.ThreadingTCPServer):
    """Forwards each new connection to `target`, a port. Open connections stay where they are, as after a DNS change."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, target, edit_reply=lambda data: data):
        super().__init__((LOOPBACK, 0), None)
        self.target = target
        self.url = f"redis://{LOOPBACK}:{self.server_address[1]}/0"
        self._edit_reply = edit_reply

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        with suppress(OSError), socket.create_connection((LOOPBACK, self.target)) as server:
            threading.Thread(target=_copy, args=(client, server, bytes), daemon=True).start()
            _copy(server, client, self._edit_reply)


def _copy(source, destination, edit):
    with suppress(OSError):
        destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            destination.sendall(edit(data))
    with suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)


class Pair:
    """`url` leads to the primary. `primary` and `replica` are clients that reach each server directly."""

    def __init__(self, address, first_port, second_port):
        self.url = address.url
        self._address = address
        self._ports = [first_port, second_port]
        self.primary = redis.Redis(LOOPBACK, first_port)
        self.replica = redis.Redis(LOOPBACK, second_port)
        for server in (self.primary, self.replica):
            server.config_set("repl-diskless-sync-delay", 0)
        self.replica.replicaof(LOOPBACK, first_port)

    def fail_over(self, *, follow=True):
        """Swap the roles, losing no write. Without `follow`, the old primary gets no more of the new one's data."""
        eventually(lambda: self.replica.info("replication")["master_link_status"] == "up")
        self.primary.client_pause(60_000, all=False)
        written = self.primary.info("replication")["master_repl_offset"]
        eventually(lambda: self.replica.info("replication")["slave_repl_offset"] >= written)
        self.primary, self.replica = self.replica, self.primary
        self._ports.reverse()
        self.primary.replicaof("NO", "ONE")
        self._address.target = self._ports[0]
        self.replica.replicaof(LOOPBACK, self._ports[0] if follow else 0)
        self.replica.client_unpause()


@contextmanager
def running_pair(folder):
    with (
        running_redis(folder / "first", fsync="always") as first,
        running_redis(folder / "second", fsync="always") as second,
        Address(first.port) as address,
    ):
        yield Pair(address, first.port, second.port)
