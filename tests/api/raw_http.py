"""Clients that send half a request, or leave before the reply, which an HTTP library does not let one do."""

import http.client
import socket
from urllib.parse import urlsplit


def send(url, data):
    """An open connection to the test's own API, on which these bytes have been sent."""
    address = urlsplit(str(url))
    connection = socket.create_connection((address.hostname, address.port), timeout=60)
    connection.sendall(data)
    return connection


def get_head(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def post_head(path, length):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def reply_on(connection):
    """The reply's status and headers. Its body has not been read."""
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply
