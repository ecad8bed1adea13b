"""Reads a folder that a running program is still changing."""

import os
from contextlib import suppress
from pathlib import Path


def read_each(folder, read, pattern="*"):
    """Returns what `read` gives for each file or folder, at any depth, whose own name fits the pattern.

    Locks, journals and temporary files come and go. One that disappears meanwhile is left out, where `Path.rglob`
    would raise.
    """
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            if path.match(pattern):
                with suppress(FileNotFoundError):
                    found[path] = read(path)
    return found


def contents(folder, pattern="*"):
    """Returns the bytes of each regular file, at any depth, whose own name fits the pattern."""
    found = read_each(folder, lambda path: path.read_bytes() if path.is_file() else None, pattern)
    return {path: data for path, data in found.items() if data is not None}


def all_bytes(folder, pattern="*"):
    return b"".join(contents(folder, pattern).values())
