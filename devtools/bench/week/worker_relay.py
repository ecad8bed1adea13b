"""The program that the hub starts as a worker. It hands its job and its connections to the simulation, and waits.

So the hub starts and ends a real process, while the scripted Claude runs on the simulation's clock.

Usage: `python worker_relay.py SOCKET`
"""

import json
import os
import socket
import sys


def main() -> None:
    line = sys.stdin.buffer.raw.readline()
    if not line:
        return
    job = json.loads(line)
    about = {"pid": os.getpid(), "cwd": os.getcwd(), "config_folder": os.environ["CLAUDE_CONFIG_DIR"]}
    about |= {key: job[key] for key in ("folder", "mode", "conversation") if key in job}
    with socket.socket(socket.AF_UNIX) as simulation:
        simulation.connect(sys.argv[1])
        socket.send_fds(simulation, [json.dumps(about).encode()], [0, 1, job["socket"]])
        simulation.recv(1)


if __name__ == "__main__":
    main()
