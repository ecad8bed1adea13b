"""`systemctl` or `launchctl`, by the name it is called with. It records its calls, and really runs the service."""

import contextlib
import json
import os
import plistlib
import runpy
import shlex
import sys
import time
from pathlib import Path

import psutil

FOLDER = Path(sys.argv[0]).parent
PID = FOLDER / "service.pid"


def running():
    with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
        if (process := psutil.Process(int(PID.read_text()))).status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def stop():
    if process := running():
        process.terminate()


def start(command, env):
    """Like the real ones, with none of the caller's environment."""
    home = os.environ["HOME"]
    script, address = json.loads((FOLDER / "warm_start.json").read_text())
    send_order = runpy.run_path(script)["send_order"]
    with open(os.devnull, "r+b") as quiet:
        report = send_order(address, command, {"HOME": home, **env}, home, [quiet.fileno()] * 3)
    PID.write_text(report.makefile().readline())


def start_unit(name):
    unit = Path(os.environ["HOME"], ".config/systemd/user", name).read_text().replace("%%", "%")
    lines = [line.partition("=") for line in unit.splitlines()]
    (command,) = (shlex.split(value) for key, _, value in lines if key == "ExecStart")
    start(command, dict(shlex.split(value)[0].split("=", 1) for key, _, value in lines if key == "Environment"))


def main(arguments):
    with open(FOLDER / "calls.jsonl", "a") as calls:
        print(json.dumps(arguments), file=calls)
    if (refusal := FOLDER / "refusal").exists():
        sys.exit(refusal.read_text())
    match arguments:
        case ["--user", "restart" | "disable" as action, *_, unit]:
            stop()
            while running():
                time.sleep(0.02)
            if action == "restart":
                start_unit(unit)
        case ["print", _]:
            sys.exit(0 if running() else 113)
        case ["bootout", _]:
            stop()  # launchd returns before the job has left.
        case ["bootstrap", _, path]:
            if running():
                sys.exit("Bootstrap failed: 5: Input/output error")
            job = plistlib.loads(Path(path).read_bytes())
            start(job["ProgramArguments"], job["EnvironmentVariables"])


if __name__ == "__main__":
    main(sys.argv[1:])
