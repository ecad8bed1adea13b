"""Keeps a database file that the hub can no longer use, so that nothing in it is lost.

Such a file is set aside under a new name, with a report beside it. `status` shows the report until the user deletes it.
"""

import contextlib
import os
import time
from pathlib import Path

from channelkit.store.store import Store

SIDE_FILES = ("-wal", "-shm")


def set_aside_name(path: Path, why: str) -> Path:
    return path.with_name(f"{path.name}.{why}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")


def write_report(kept: Path, summary: str, details: str = "") -> None:
    """Writes the report for a file that has been set aside. `summary` is the line that `status` shows."""
    report = Path(f"{kept}.txt")
    report.touch(0o600)
    report.write_text(f"{summary}\n{details}")


def reports(path: Path) -> list[str]:
    """Returns a line for each report that lies beside the database."""
    found = []
    for report in sorted(path.parent.glob(f"{path.name}.*.txt")):
        with contextlib.suppress(OSError), report.open(errors="replace") as lines:
            found.append(f"{lines.readline().strip()}; read {report}, and delete that report to clear this")
    return found


def close_displaced(store: Store, path: Path) -> None:
    """Closes a store whose files were moved, replaced or deleted while it ran, without losing what it has accepted.

    If the database's path is free, the data is put back there. If another file has taken it, the data is set aside.
    """
    state_files = store.state_files
    kept = set_aside_name(path, "replaced")
    # If the whole folder has gone, either the database went with it, or the user meant to delete it.
    comes_back = not state_files.is_unchanged(path) and state_files.is_unchanged(path.parent)
    try:
        store.empty_log()  # Wherever the main file now is, this makes it complete.
        if comes_back:
            store.copy_to(kept)
    finally:
        ours = [f"{path}{suffix}" for suffix in SIDE_FILES if state_files.is_unchanged(f"{path}{suffix}")]
        store.close()
    if comes_back:
        for side in ours:
            os.unlink(side)  # SQLite would apply this log to whichever file has the database's name.
        try:
            os.link(kept, path)
            kept.unlink()
        except FileExistsError:
            write_report(kept, f"the database was replaced while a hub ran, and what it held is in {kept.name}")
