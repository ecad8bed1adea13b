"""Moments of the simulated week, which are seconds since the midnight before Monday."""

HOUR_S = 3600
DAY_S = 24 * HOUR_S
DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
WEEK_S = len(DAYS) * DAY_S
NEVER = float("inf")


def at(when: str) -> float:
    """Returns the moment that is written like `Tue 15:00`."""
    day, time = when.split()
    hour, minute = time.split(":")
    return DAYS.index(day) * DAY_S + int(hour) * HOUR_S + int(minute) * 60


def written(moment: float) -> str:
    day, second = divmod(int(moment), DAY_S)
    return f"{DAYS[day % len(DAYS)]} {second // HOUR_S:02}:{second % HOUR_S // 60:02}"
