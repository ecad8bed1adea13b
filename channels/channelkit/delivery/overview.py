"""Builds an overview: one short text that stands for many alerts, for when there are too many to send one by one.

Alerts are grouped by their cause or their title, and the groups are listed worst first. Claude gets such an overview as
one event. Notices to people use the same groups.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, count, groupby

from channelkit.clock import iso
from channelkit.delivery.presentation import STILL_FAILING, core_meta
from channelkit.delivery.ranking import Rank, rank_of
from channelkit.store import ids
from channelkit.store.event_rows import AlertSummary, EventRow

LINES_CHARACTERS = 5000
"""The room for the groups' lines. Critical groups may also use whatever is left of the session's alert budget."""
INSTRUCTIONS_CHARACTERS = 2000
"""The room for the user's standing instructions, when the alerts' sources have different ones."""
NAMED_SOURCES = 2
"""A group with more sources than this gives only their number."""
MOST_GROUPS = 500
"""How many groups one sender's alerts of one rank can have. That is far more than an overview has room for.

Past this, titles that differ only in their numbers share a group. Past twice this, the rest share a single group. So
sorting and merging the groups never holds up the hub, however many alerts there are.
"""


_HEADINGS = {
    Rank.CRITICAL: "Critical:",
    Rank.FAILING: "Failing:",
    Rank.WARNING: "Warnings:",
    Rank.OTHER: "Other:",
    Rank.RESOLVED: "Resolved or passing:",
}
_NUMBER = re.compile(r"\b[0-9a-f]{7,}\b|\d+")


@dataclass(slots=True)
class AlertGroup:
    """The alerts that share one line of an overview."""

    rank: Rank
    title: str
    since: float
    """When its first alert was sent."""
    sender: Hashable
    """The sender of its first alert."""
    seqs: list[int] = field(default_factory=list)
    sources: dict[str, None] = field(default_factory=dict)
    """The names of the routes or users that sent its alerts. The dict is used as an ordered set."""
    standing: int = 0
    """How many of its alerts are current. The rest of `seqs` are earlier alerts about the same causes."""
    varied: bool = False
    """True if it holds alerts whose titles differ in their numbers."""
    other_kinds: set[int] | None = None
    """For the group that holds whatever came past `MOST_GROUPS`, a hash of each kind of title in it."""

    @property
    def what(self) -> str:
        """The group's title, with a note of what else it stands for."""
        text = self.title
        if self.other_kinds is not None:
            return f"alerts of {len(self.other_kinds):,} other kinds, such as {text}"
        if self.varied:
            text += " (and similar)"
        earlier = len(self.seqs) - self.standing
        if earlier:
            text += f", after {earlier:,} earlier"
        return text

    def line(self, number: int) -> str:
        sources = ", ".join(self.sources) if len(self.sources) <= NAMED_SOURCES else f"{len(self.sources):,} sources"
        where = f"group {number}, newest {ids.event_id(max(self.seqs))}"
        return f"- {self.standing:,} × {self.what}; from {sources} since {iso(self.since)[5:16]} [{where}]"


class Overview:
    """Collects alerts into groups. `seq` gives the overview its ID, and `head` is its first alert."""

    def __init__(self, seq: int, head: EventRow) -> None:
        self.seq = seq
        self.size = 0
        self.has_repeats = False
        """True if any of its alerts has been pushed to a session before."""
        self._head = head
        self._causes: dict[Hashable, AlertGroup] = {}
        self._group_counts: Counter[tuple[Rank, Hashable]] = Counter()
        self._instructions: dict[Hashable, tuple[str, str]] = {}
        """For each sender, its name and the user's standing instruction for its alerts."""

    def add(self, alerts: Iterable[AlertSummary]) -> None:
        """Adds alerts. Those with the same cause must come oldest first, since the newest stands for them all."""
        for alert in alerts:
            meta = json.loads(alert.meta)
            rank = rank_of(alert.title, meta)
            sender = alert.bridge, alert.sender, meta.get("route")
            title = " ".join(alert.title.split())
            source = " ".join((meta.get("route") or alert.user).split())
            is_misleading = STILL_FAILING in meta
            if is_misleading:
                rank = Rank.OTHER
                title += " (but it is still failing)"
            key = (sender, alert.cause) if alert.cause else (rank, title)
            group = self._causes.get(key)
            if group and alert.cause:
                if not is_misleading:
                    group.rank = rank
                    group.title = title
            else:
                group = group or self._group_for(key, AlertGroup(rank, title, alert.sent_at, sender))
                group.standing += 1
            group.since = min(group.since, alert.sent_at)
            group.sources[source[:60]] = None
            group.seqs.append(alert.seq)
            self._instructions[sender] = source, meta.get("instruction", "")
            self.size += 1
            self.has_repeats |= bool(alert.holder)

    def _group_for(self, key: Hashable, fresh: AlertGroup) -> AlertGroup:
        """Returns the group for an alert whose cause or title is new. It is `fresh`, unless there are too many."""
        whose = fresh.rank, fresh.sender
        if self._group_counts[whose] >= MOST_GROUPS:
            similar = _NUMBER.sub("#", fresh.title)
            key = *whose, similar
            if key not in self._causes and self._group_counts[whose] >= 2 * MOST_GROUPS:
                rest = self._causes.setdefault((*whose, None), fresh)
                rest.other_kinds = rest.other_kinds or set()
                rest.other_kinds.add(hash(similar))
                return rest
        group = self._causes.setdefault(key, fresh)
        if group is fresh:
            self._group_counts[whose] += 1
        group.varied |= group.title != fresh.title
        return group

    def worst_first(self, all_fit: Callable[[list[AlertGroup]], bool]) -> list[AlertGroup]:
        """Returns the groups, worst first. Call this only once, since it merges them in place.

        Until `all_fit` is satisfied, groups whose titles differ only in their numbers are merged, starting with the
        mildest.
        """
        groups = _merged(self._causes.values())
        for rank in reversed(Rank):
            if not all_fit(groups):
                groups = _merged(groups, similar_in=rank)
        return groups

    def present(self, spare_characters: int) -> tuple[str, dict[str, str], list[list[int]]]:
        """Returns the overview as Claude gets it: its content, its tag's attributes, and the events in each numbered
        group.
        """
        groups = self.worst_first(lambda groups: _fitting(groups, spare_characters) == len(groups))
        shown = _fitting(groups, spare_characters)
        overview_id = ids.overview_id(self.seq)
        parts = [group.seqs for group in groups[:shown]]
        lines = [f"Overview of {self.size:,} alerts, too many to send one by one. Times are UTC."]
        for rank, numbered in groupby(enumerate(groups[:shown], 1), lambda each: each[1].rank):
            lines += [_HEADINGS[rank], *(group.line(number) for number, group in numbered)]
        for rank, rest in groupby(groups[shown:], lambda group: group.rank):
            kinds = list(rest)
            parts.append([seq for group in kinds for seq in group.seqs])
            kind_count = sum(len(group.other_kinds) if group.other_kinds else 1 for group in kinds)
            more = f"{len(parts[-1]):,} more, of {kind_count:,} other kinds ({rank.name.lower()})"
            lines.append(f"- {more} [group {len(parts)}]")
        lines.append(
            f"Call inbox with event_id {overview_id} to list them all, with group too to list one group, "
            "or with one event's ID to read it."
        )
        return "\n".join(lines), self._meta(overview_id), parts

    def _meta(self, overview_id: str) -> dict[str, str]:
        meta = core_meta(self._head) | {"event_id": overview_id, "chat_id": f"{self._head.bridge}:{overview_id}"}
        meta.pop("message_id", None)
        if len(self._instructions) > 1:
            meta |= {"user": "channelkit", "user_id": "channelkit"}
        elif route := json.loads(self._head.meta).get("route"):
            meta["route"] = route
        instruction = self._instruction()
        if instruction:
            meta["instruction"] = instruction
        return meta | {"digest": str(self.size)}

    def _instruction(self) -> str:
        """Returns the user's standing instruction or, if the sources have different ones, as many of them as fit."""
        distinct = {text for _, text in self._instructions.values()}
        if len(distinct) == 1:
            return distinct.pop()
        lines = [f"For {source}: {text}" for source, text in self._instructions.values() if text]
        fitting = sum(total <= INSTRUCTIONS_CHARACTERS for total in accumulate(map(len, lines)))
        if fitting < len(lines):
            lines[fitting:] = ["For the instructions of other sources, read their events with inbox."]
        return " ".join(lines)


def group_of(alert: EventRow) -> str:
    """Returns a key that is the same for one sender's alerts about the same cause, or with titles that differ only in
    numbers.
    """
    return f"{alert.source}{alert.cause or _NUMBER.sub('#', alert.title)}"


def _merged(groups: Iterable[AlertGroup], similar_in: Rank | None = None) -> list[AlertGroup]:
    """Merges the groups that have the same rank and title, and sorts them worst first.

    In the rank `similar_in`, titles count as the same if they differ only in their numbers. Within each rank, senders
    take turns in the order, so that one sender's flood cannot push out another's alerts.
    """
    merged: dict[Hashable, AlertGroup] = {}
    for group in groups:
        merges_similar = group.rank is similar_in
        title = _NUMBER.sub("#", group.title) if merges_similar else group.title
        # Similar critical alerts are merged only if they have the same sender.
        whose = group.sender if merges_similar and group.rank is Rank.CRITICAL else None
        first = merged.setdefault(id(group) if group.other_kinds else (group.rank, title, whose), group)
        if first is not group:
            first.seqs += group.seqs
            first.sources |= group.sources
            first.standing += group.standing
            first.since = min(first.since, group.since)
            first.varied |= group.varied or group.title != first.title
    turns = defaultdict[Hashable, Iterator[int]](count)
    largest_first = sorted(merged.values(), key=lambda group: -len(group.seqs))
    return sorted(largest_first, key=lambda group: (group.rank, next(turns[group.rank, group.sender])))


def _fitting(groups: list[AlertGroup], spare_characters: int) -> int:
    """Returns how many of the groups have room for a line of their own."""
    room = LINES_CHARACTERS
    for position, group in enumerate(groups):
        size = len(group.line(position + 1)) + 1
        borrowed = min(size, max(spare_characters, 0)) if group.rank is Rank.CRITICAL else 0
        spare_characters -= borrowed
        room = room - size + borrowed
        if room < 0:
            return position
    return len(groups)
