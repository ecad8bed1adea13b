"""Connections to the test's own hub that behave badly."""

import asyncio
import socket
from contextlib import closing, suppress

import pytest


class Crowd:
    def __init__(self):
        self.sockets = []

    async def join(self, port, sent=b""):
        """A connection that sends this, and reads nothing unless it is asked to."""
        self.sockets.append(client := socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.setblocking(False)
        await asyncio.get_running_loop().sock_connect(client, ("127.0.0.1", port))
        with suppress(ConnectionError):
            await asyncio.get_running_loop().sock_sendall(client, sent)
        return client

    def close(self):
        for client in self.sockets:
            client.close()


def get(path, token, *headers):
    lines = [f"GET {path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {token}", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


async def answer(client, until=b"\r\n"):
    """What has come by the time that `until` has, or the connection has ended."""
    received = bytearray()
    with suppress(ConnectionError):
        async with asyncio.timeout(30):
            while until not in received[-8192:] and (more := await asyncio.get_running_loop().sock_recv(client, 4096)):
                received += more
    return bytes(received)


def is_closed(client):
    try:
        return not client.recv(1, socket.MSG_PEEK)
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


@pytest.fixture
def crowd():
    with closing(Crowd()) as crowd:
        yield crowd
