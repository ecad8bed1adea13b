"""Folds a flood of alerts into one event every ten seconds, since Claude's context is the scarce resource."""

import json
import re
from collections import deque
from collections.abc import Callable, Sequence

from channelkit.delivery.presentation import core_meta
from channelkit.store import ids
from channelkit.store.events import EventRow, Headline

WINDOW_S = 10
SINGLES_PER_WINDOW = 10
# A burst's first digest waits this long, so that it holds more than its first few events.
SETTLE_S = 1
MOST_IN_DIGEST = 10_000
MOST_GROUPS = 25
IDS_PER_GROUP = 5


class Flood:
    """The pace of one source of alerts."""

    def __init__(self) -> None:
        self._singles: deque[float] = deque(maxlen=SINGLES_PER_WINDOW)
        self._digest_at: float | None = None

    def singles_allowed(self, now: float, oldest_queued_at: float) -> int:
        if self._digest_at is not None and oldest_queued_at > self._digest_at:
            self._digest_at = None  # Nothing came for a whole window.
        if self._digest_at is not None:
            return 0
        return SINGLES_PER_WINDOW - sum(now - pushed_at < WINDOW_S for pushed_at in self._singles)

    def count_singles(self, now: float, count: int) -> None:
        self._singles.extend([now] * count)

    def digest_due(self, now: float) -> float:
        if self._digest_at is None:
            self._digest_at = now + SETTLE_S
        return self._digest_at

    def count_digest(self, now: float, size: int) -> None:
        first = bool(self._singles) and now - self._singles[-1] < WINDOW_S
        self._digest_at = now + WINDOW_S if first or size > SINGLES_PER_WINDOW else None


def present_digest(seq: int, head: EventRow, members: Sequence[Headline]) -> tuple[str, dict[str, str]]:
    digest_id = ids.digest_id(seq)
    groups = _grouped(members, lambda title: title)
    if len(groups) > MOST_GROUPS:
        groups = _grouped(members, lambda title: re.sub(r"\b[0-9a-f]{7,}\b|\d+", "#", title))
    lines = [f"Digest of {len(members):,} events that came too fast to send one by one."]
    for group in groups[:MOST_GROUPS]:
        title = group[0].title + ("" if len({each.title for each in group}) == 1 else " (and similar)")
        listed = ", ".join(ids.event_id(each.seq) for each in group[:IDS_PER_GROUP])
        more = f" and {len(group) - IDS_PER_GROUP:,} more" if len(group) > IDS_PER_GROUP else ""
        lines.append(f"- {len(group):,} × {title} [{listed}{more}]")
    if rest := groups[MOST_GROUPS:]:
        lines.append(f"- {sum(map(len, rest)):,} more, of {len(rest):,} other kinds")
    lines.append(f"Call inbox with event_id {digest_id} to list them all, or with one event's ID to read it.")

    meta = core_meta(head) | {"event_id": digest_id, "chat_id": f"{head.bridge}:{digest_id}"}
    meta.pop("message_id", None)
    shared = {key: value for key, value in json.loads(head.meta).items() if key in ("route", "instruction")}
    return "\n".join(lines), {**meta, **shared, "digest": str(len(members))}


def _grouped(members: Sequence[Headline], key: Callable[[str], str]) -> list[list[Headline]]:
    groups: dict[str, list[Headline]] = {}
    for member in members:
        groups.setdefault(key(member.title), []).append(member)
    return sorted(groups.values(), key=len, reverse=True)
