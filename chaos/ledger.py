"""What was sent and what arrived, as seen from outside channelkit, and the promises that must hold between them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

_NUMBER = re.compile(r"\bevent #(\d+)")
_LAST_WORD = re.compile(
    r"^([\d,]+) alerts? (?:got no|did not reach)|\breply #|^Your message was seen, but not", re.MULTILINE
)


def events_closed_by(text: str) -> int:
    """How many a message of the bot's answers, or says will get no answer. A notice that they wait closes none."""
    return sum(int(count.replace(",", "") or 1) for count in _LAST_WORD.findall(text))


def numbers_in(text: str) -> list[int]:
    return [int(number) for number in _NUMBER.findall(text)]


@dataclass(slots=True)
class Sent:
    chat: str
    """A chat, or a webhook sender."""
    admitted: bool
    """False for a stranger's."""
    accepted: bool = False
    """The webhook answered 2xx, or the platform took it."""
    event_id: str = ""
    """From the webhook's answer."""
    reply_to: str = ""


@dataclass(slots=True, eq=False)
class Push:
    event_id: str
    marked: bool
    numbers: list[int]
    """A digest's are filled in once `inbox` has listed it."""
    digest_size: int = 0


@dataclass(slots=True)
class Prompt:
    host: str
    approved_answers: set[str] = field(default_factory=set)
    revoked_answers: set[str] = field(default_factory=set)
    """What former approvers said after their removal was saved."""
    verdicts: list[tuple[str, str]] = field(default_factory=list)
    """The host that got each, and its behaviour."""


@dataclass(slots=True)
class Reply:
    chat: str
    acknowledged: bool = False
    shown_in: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Ledger:
    sent: list[Sent] = field(default_factory=list)
    """An event's number is its index."""
    pushes: list[Push] = field(default_factory=list)
    """In the order of their arrival, at any host."""
    turns: list[Push] = field(default_factory=list)
    """In the order in which Claude saw them. A push that dies in a host's queue is not here."""
    unconfirmed: set[int] = field(default_factory=set)
    prompts: dict[str, Prompt] = field(default_factory=dict)
    replies: list[Reply] = field(default_factory=list)
    closed: Counter[str] = field(default_factory=Counter)
    """By chat: `events_closed_by` all its messages."""
    closed_before_last: Counter[str] = field(default_factory=Counter)
    """The same, just before its last event. A reply or a notice stands for all that a chat had sent by then."""
    retries: Counter[str] = field(default_factory=Counter)
    processes_left: list[str] = field(default_factory=list)
    mishaps: list[str] = field(default_factory=list)
    """Whatever else must not happen, such as a wait that never ends."""

    def add(self, chat: str, *, admitted: bool = True) -> tuple[Sent, str]:
        """A new event, and its text."""
        self.sent.append(sent := Sent(chat, admitted))
        return sent, f"event #{len(self.sent) - 1}"

    def seen(self) -> dict[int, None]:
        """Each event that Claude saw, in the order of its first time."""
        return dict.fromkeys(number for push in self.turns for number in push.numbers)

    def violations(self) -> dict[str, list[str]]:
        """For each promise, what broke it."""
        return {
            "no accepted event lost": list(self._lost()),
            "every repeat marked": list(self._unmarked()),
            "order within a chat kept": list(self._out_of_order()),
            "nothing from a stranger": list(self._from_strangers()),
            "verdicts only from approvers": list(self._unapproved()),
            "no verdict from a removed approver": list(self._revoked()),
            "at most one verdict per prompt": [
                f"{request_id} got {prompt.verdicts}"
                for request_id, prompt in self.prompts.items()
                if len(prompt.verdicts) > 1
            ],
            "no acknowledged reply lost": list(self._bad_replies()),
            "every event answered, or a person told": list(self.untold()),
            "no process left": self.processes_left,
            "nothing else went wrong": self.mishaps,
        }

    def counts(self) -> Counter[str]:
        seen = self.seen()
        pushed = [number for push in self.pushes for number in push.numbers]
        return Counter(
            {
                "accepted": sum(each.accepted and each.admitted for each in self.sent),
                "seen": len(seen),
                "unconfirmed": len(self.unconfirmed - seen.keys()),
                "repeats": len(pushed) - len(set(pushed)),
                "digests": sum(bool(push.digest_size) for push in self.pushes),
                "from strangers": sum(not each.admitted for each in self.sent),
                "with a reply_to": sum(each.accepted and bool(each.reply_to) for each in self.sent),
                "prompts": len(self.prompts),
                "answered by an approver": sum(bool(each.approved_answers) for each in self.prompts.values()),
                "answered by a removed approver": sum(bool(each.revoked_answers) for each in self.prompts.values()),
                "verdicts": sum(len(each.verdicts) for each in self.prompts.values()),
                "replies": sum(each.acknowledged for each in self.replies),
                "replies shown twice": sum(len(each.shown_in) > 1 for each in self.replies),
                **self.retries,
            }
        )

    def untold(self, *, alerts: bool = True) -> Iterator[str]:
        accepted = [each for each in self.sent if each.accepted and each.admitted]
        for chat in sorted({each.chat for each in accepted if not each.chat.startswith("webhook:")}):
            if self.closed[chat] <= self.closed_before_last[chat]:
                yield f"the last message in {chat}"
        for chat, count in Counter(each.reply_to for each in accepted if each.reply_to and alerts).items():
            if self.closed[chat] < count:
                yield f"{count - self.closed[chat]} of the {count} alerts for {chat}"

    def _lost(self) -> Iterator[str]:
        accounted_for = self.seen().keys() | self.unconfirmed
        for number, sent in enumerate(self.sent):
            if sent.accepted and sent.admitted and number not in accounted_for:
                yield f"#{number} in {sent.chat} {sent.event_id}".strip()

    def _unmarked(self) -> Iterator[str]:
        arrived: set[int] = set()
        ids = {number: sent.event_id for number, sent in enumerate(self.sent) if sent.event_id}
        for push in self.pushes:
            for number in push.numbers:
                if number in arrived and not push.marked:
                    yield f"#{number} came again in {push.event_id}, unmarked"
                elif not push.digest_size and ids.setdefault(number, push.event_id) != push.event_id:
                    yield f"#{number} is both {ids[number]} and {push.event_id}"
                arrived.add(number)

    def _out_of_order(self) -> Iterator[str]:
        latest: dict[str, int] = {}
        for number in self.seen():
            chat = self.sent[number].chat
            if number < latest.get(chat, 0):
                yield f"#{number} came after #{latest[chat]} in {chat}"
            else:
                latest[chat] = number

    def _from_strangers(self) -> Iterator[str]:
        for push in self.pushes:
            yield from (f"#{number} in {push.event_id}" for number in push.numbers if not self.sent[number].admitted)

    def _unapproved(self) -> Iterator[str]:
        for request_id, prompt in self.prompts.items():
            for host, behaviour in prompt.verdicts:
                if behaviour not in prompt.approved_answers:
                    yield f"{request_id} got {behaviour}, which no approver said"
                elif host != prompt.host:
                    yield f"{request_id} was asked by {prompt.host} and answered to {host}"

    def _revoked(self) -> Iterator[str]:
        for request_id, prompt in self.prompts.items():
            for _, behaviour in prompt.verdicts:
                if behaviour in prompt.revoked_answers - prompt.approved_answers:
                    yield f"{request_id} got {behaviour}, which a removed approver said"

    def _bad_replies(self) -> Iterator[str]:
        for number, reply in enumerate(self.replies):
            if set(reply.shown_in) - {reply.chat} or (reply.acknowledged and not reply.shown_in):
                yield f"reply #{number} for {reply.chat} is in {reply.shown_in}"
            elif len(reply.shown_in) > 1 and reply.chat.startswith("discord:"):  # Only there can a repeat be dropped.
                yield f"reply #{number} is in {reply.chat} {len(reply.shown_in)} times"
