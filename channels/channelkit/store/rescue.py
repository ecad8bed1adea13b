"""Database files that had to be set aside, each with a report that is shown until the user deletes it."""

import contextlib
import os
import time
from pathlib import Path

from channelkit.store.store import Store

SIDE_FILES = ("-wal", "-shm")


def set_aside_name(path: Path, why: str) -> Path:
    return path.with_name(f"{path.name}.{why}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")


def write_report(kept: Path, summary: str, details: str = "") -> None:
    (report := Path(f"{kept}.txt")).touch(0o600)
    report.write_text(f"{summary}\n{details}")


def reports(path: Path) -> list[str]:
    found = []
    for report in sorted(path.parent.glob(f"{path.name}.*.txt")):
        with contextlib.suppress(OSError), report.open(errors="replace") as lines:
            found.append(f"{lines.readline().strip()}; read {report}, and delete that report to clear this")
    return found


def close_displaced(store: Store, path: Path) -> None:
    """Close a store whose files have been taken from under it, without losing what it has accepted."""
    ground, kept = store.ground, set_aside_name(path, "replaced")
    # Unless the whole folder has gone, with the database in it or on purpose.
    comes_back = not ground.holds(path) and ground.holds(path.parent)
    try:
        store.empty_log()  # Wherever the main file now is, this makes it whole.
        if comes_back:
            store.copy_to(kept)
    finally:
        ours = [side for suffix in SIDE_FILES if ground.holds(side := f"{path}{suffix}")]
        store.close()
    if comes_back:
        for side in ours:
            os.unlink(side)  # SQLite would apply it to whichever file has the name.
        try:
            os.link(kept, path)
            kept.unlink()
        except FileExistsError:
            write_report(kept, f"the database was replaced while a hub ran, and what it held is in {kept.name}")
