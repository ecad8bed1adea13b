"""Sets this process's wall clock ahead by the seconds in a file, which holds one C double."""

import mmap
import time


def install(path: str) -> None:
    # Mapped, so that telling the time needs no descriptor.
    with open(path, "rb") as file:
        ahead_s = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)).cast("d")
    real = time.time
    time.time = lambda: real() + ahead_s[0]
    time.time_ns = lambda: int(time.time() * 1e9)
