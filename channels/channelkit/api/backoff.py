"""How long to wait before trying again."""

import random

from channelkit.api.errors import Retry

LONGEST_S = 30


def backoff_s(failures: int, error: BaseException | None = None) -> float:
    """What the platform asked for. Otherwise it doubles, with jitter, so that what failed together parts."""
    if isinstance(error, Retry) and error.after_s:
        return error.after_s
    return min(0.5 * 2.0 ** min(failures, 10), LONGEST_S) * random.uniform(0.5, 1)
