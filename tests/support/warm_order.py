"""Asks `warm_server.py` for a process. Standard library only, so that a connector or a stand-in can use it cheaply.

Run as a program, it is `channelkit serve` with the given timeouts, and its hubs come from that server:

    warm_order.py ADDRESS TIMEOUTS_AS_JSON [ARGUMENT]...
"""

import json
import os
import socket
import sys


def send_order(address, command, env, folder, streams, **options):
    """Returns a socket that brings two lines: the new process's ID, and later its exit code.

    The options are those of `run` in the server.
    """
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    socket.send_fds(connection, [b"!"], streams)
    order = {"command": list(map(str, command)), "env": dict(env), "folder": str(folder), **options}
    connection.sendall(json.dumps(order).encode() + b"\n")
    return connection


def start_hubs_at(address):
    """From now on, a hub that this process starts is forked by the server."""
    from channelkit.ipc.socket import HubStarter

    def run(_, command, errors):
        with open(os.devnull, "r+b") as nothing:
            streams = [nothing.fileno(), nothing.fileno(), errors]
            with (
                send_order(address, command, os.environ, "/", streams, new_session=True) as report,
                report.makefile() as lines,
            ):
                lines.readline()
                return int(lines.readline() or 1)

    HubStarter._run = run


if __name__ == "__main__":
    from channelkit.ipc.connector import Timeouts, serve_if_well_formed

    start_hubs_at(sys.argv[1])
    serve_if_well_formed(sys.argv[3:], Timeouts(**json.loads(sys.argv[2])))
    sys.exit(f"`serve` does not take {sys.argv[3:]}")
