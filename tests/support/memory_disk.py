"""Keeps the tests' files in memory where the machine allows it, since waiting for a disk proves nothing."""

import os
import tempfile

MEMORY = "/dev/shm"
NEEDED_BYTES = 2 * 1024**3


def use_if_possible():
    """A `TMPDIR` that the user has set wins. A container's memory disk is often too small, or runs no programs."""
    if "TMPDIR" in os.environ or not os.access(MEMORY, os.W_OK):
        return
    disk = os.statvfs(MEMORY)
    if disk.f_bavail * disk.f_frsize >= NEEDED_BYTES and not disk.f_flag & os.ST_NOEXEC:
        tempfile.tempdir = MEMORY
