from contextlib import suppress

import psutil


def hub_pid(rig):
    return (rig.status()["hub"] or {}).get("pid")


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True
