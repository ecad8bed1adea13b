"""Finds the processes that a part of the run has left behind."""

import contextlib
from pathlib import Path

import psutil

from channelkit.testing import Rig


def processes_of(rig: Rig) -> list[psutil.Process]:
    """Everything that was started in the rig, however it has detached itself, works in the scratch folder."""
    found = psutil.process_iter(["cwd"])
    folder = Path(rig.env["HOME"]).parent
    return [each for each in found if each.info["cwd"] and Path(each.info["cwd"]).is_relative_to(folder)]


def kill_leftovers(rig: Rig) -> list[str]:
    """Returns the ID and the command line of each."""
    killed = []
    for process in processes_of(rig):
        with contextlib.suppress(psutil.NoSuchProcess):
            killed.append(f"{process.pid}: {' '.join(process.cmdline())}")
            process.kill()
    return killed
