"""What was sent and what arrived, as seen from outside channelkit, and the promises that must hold between them."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from devtools.chaos import outcomes, projects

_NUMBER = re.compile(r"\bevent #(\d+)")
_START = r"^(?:\[\S+\] )?"
"""A notice may start with the name of its project."""
_NO_ANSWER = (
    "(?:Claude read your message, but has not|Claude finished without replying|Claude stopped before it finished)"
)
_ALERTS_GIVEN_UP = re.compile(rf"{_START}([\d,]+) alerts? (?:got no|did not reach)", re.MULTILINE)
_MESSAGES_GIVEN_UP = re.compile(
    rf"{_START}(?:([\d,]+) of your messages (?:did not reach|expired)|{_NO_ANSWER})", re.MULTILINE
)
_LAST_WORD = re.compile(rf"\breply #|{_START}{_NO_ANSWER}", re.MULTILINE)
_MORE_ANSWERED = re.compile(rf"{_START}Re: .* \(and ([\d,]+) more\)", re.MULTILINE)
"""It heads an answer to several alerts."""

Ending = Literal["a reply", "a final text", "silence", "a failure"]


def events_closed_by(text: str) -> int:
    """How many a message of the bot's answers, or says will get no answer. A notice that they wait closes none."""
    counts = _ALERTS_GIVEN_UP.findall(text) + _MORE_ANSWERED.findall(text)
    return len(_LAST_WORD.findall(text)) + sum(map(_count, counts))


def alerts_given_up_by(text: str) -> int:
    """How many a message of the bot's says will get no answer."""
    return sum(map(_count, _ALERTS_GIVEN_UP.findall(text)))


def messages_given_up_by(text: str) -> float:
    return sum(_count(count) if count else math.inf for count in _MESSAGES_GIVEN_UP.findall(text))


def _count(digits: str) -> int:
    return int(digits.replace(",", ""))


def numbers_in(text: str) -> list[int]:
    return [int(number) for number in _NUMBER.findall(text)]


def reaction_to(chat: str, message_id: str) -> str:
    return f"a reaction to {message_id} in {chat}"


@dataclass(frozen=True, slots=True)
class Reference:
    """The earlier message that a reply, tap, edit or reaction is about."""

    kind: str
    writer: str = ""
    """The host that wrote it, if it is one of Claude's."""
    own_message: int | None = None
    """Its number, if it is the person's own."""
    must_be_refused: bool = False
    """It is a tap, and the hub already knew that the writer had ended."""


class Notice(NamedTuple):
    """A message that says that some events will get no answer."""

    position: int
    """Its ID. IDs rise within a chat."""
    events: float
    """How many it stands for. Infinite if it gives no number."""
    is_about_alerts: bool = False


@dataclass(slots=True)
class Host:
    folder: str
    pushes_before_end: float = math.inf
    was_killed: bool = False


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
    approver_in: str = ""
    """For an alert with no `reply_to`: a chat that must hear if it goes wrong."""
    reference: Reference | None = None
    expects_answer: bool = True
    keeps_order: bool = True
    """False in a chat that talks to several sessions at once, each of which reads at its own pace."""
    position: int = 0
    """The ID of the latest message in `person_in` or `approver_in` when this was sent."""
    stored_as: set[str] = field(default_factory=set)
    """Each ID under which `events list` has shown it."""
    outcomes: list[str | None] = field(default_factory=list)
    """What `events list` said of it, each time that this differed from the time before."""

    @property
    def outcome(self) -> str | None:
        return self.outcomes[-1] if self.outcomes else None

    @property
    def is_alert(self) -> bool:
        return self.chat.startswith("webhook:")

    @property
    def destination(self) -> str:
        """The chat that an answer would go to, if any."""
        return self.reply_to if self.is_alert else self.chat

    @property
    def person_in(self) -> str:
        """The chat in which a person waits for its answer, if anyone does."""
        return self.destination if self.expects_answer else ""


@dataclass(slots=True, eq=False)
class Push:
    event_id: str
    marked: bool
    numbers: list[int]
    """A digest's are filled in once `inbox` has listed it."""
    digest_size: int = 0
    host: str = ""
    shown_after_end: bool = False
    """Its host had lost its connector by then, so the hub may never learn of it."""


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
    host: str = ""
    """The one that called the tool. A turn's final text has none."""
    alert: int | None = None
    """The number of the alert that it answers. Otherwise it is to the chat."""
    turns_before_call: int = 0
    pushes_before_result: float = math.inf


@dataclass(slots=True)
class HookedTurn:
    """A turn of a session that has hooks."""

    host: str
    pushes: list[Push]
    ending: Ending | None = None
    """None if its session ended first."""
    final_text: Reply | None = None
    unnumbered_for: set[str] = field(default_factory=set)
    """The destinations of its events that the ledger does not follow, such as a verdict that came too late."""
    others_waited: bool = False
    """A push was in the queue as it ended. For all that the hub knows, that one was a part of it."""
    replies_before_end: float = math.inf
    """How many replies had been begun, by any host, when its last hook returned."""

    @property
    def numbers(self) -> list[int]:
        return [number for push in self.pushes for number in push.numbers]


@dataclass(slots=True)
class Ledger:
    sent: list[Sent] = field(default_factory=list)
    """An event's number is its index."""
    pushes: list[Push] = field(default_factory=list)
    """In the order of their arrival, at any host."""
    turns: list[Push] = field(default_factory=list)
    """In the order in which Claude saw them. A push that dies in a host's queue is not here."""
    hooked_turns: list[HookedTurn] = field(default_factory=list)
    in_gaps: set[int] = field(default_factory=set)
    """The indexes of those whose hooks a hub may have taken and never saved."""
    unconfirmed: set[int] = field(default_factory=set)
    prompts: dict[str, Prompt] = field(default_factory=dict)
    replies: list[Reply] = field(default_factory=list)
    closed: Counter[str] = field(default_factory=Counter)
    """By chat: `events_closed_by` all its messages."""
    closed_before_last: Counter[str] = field(default_factory=Counter)
    """The same, just before its last event. A reply or a notice stands for all that a chat had sent by then."""
    hosts: dict[str, Host] = field(default_factory=dict)
    unnumbered: dict[str, int] = field(default_factory=dict)
    """The numbers of events whose text cannot hold one: taps by their label, and reactions by `reaction_to`."""
    notices: dict[str, list[Notice]] = field(default_factory=dict)
    """By chat."""
    retries: Counter[str] = field(default_factory=Counter)
    processes_left: list[str] = field(default_factory=list)
    mishaps: list[str] = field(default_factory=list)
    """Whatever else must not happen, such as a wait that never ends."""

    def add(self, chat: str, *, admitted: bool = True) -> tuple[Sent, str]:
        """A new event, and its text."""
        self.sent.append(sent := Sent(chat, admitted))
        return sent, f"event #{len(self.sent) - 1}"

    def numbers_of(self, content: str, chat: str, meta: Mapping[str, str]) -> list[int]:
        key = reaction_to(chat, meta.get("reply_to_message_id", "")) if "reaction" in meta else content
        return [self.unnumbered[key]] if key in self.unnumbered else numbers_in(content)

    def note_listed(self, event: Mapping[str, Any]) -> None:
        """Takes one entry of `events list --json`."""
        for number in self.numbers_of(event["content"], event["chat_id"], event["meta"]):
            sent = self.sent[number]
            sent.stored_as.add(event["event_id"])
            if sent.outcomes[-1:] != [event["outcome"]]:
                sent.outcomes.append(event["outcome"])

    def note_gap(self, turns_before: int) -> None:
        """A hub has ended that could save nothing since so many turns had begun. The next turn is in doubt too."""
        self.in_gaps.update(range(max(turns_before - 1, 0), len(self.hooked_turns) + 1))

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
            "every event has one true outcome": list(outcomes.untrue(self)),
            "every event that went unanswered is in a notice": list(outcomes.untold(self)),
            "no reply, tap, edit or reaction in another project": list(projects.strays(self)),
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
                "seen with hooks": len({number for turn in self.hooked_turns for number in turn.numbers}),
                **Counter(f"turns ended by {each.ending or 'the session ending'}" for each in self.hooked_turns),
                "turns in a gap": sum(index < len(self.hooked_turns) for index in self.in_gaps),
                **Counter(f"ended {each.outcome}" for each in self.sent if each.outcome),
                "about an earlier message": sum(bool(each.reference) for each in self.sent),
                "of those, seen": sum(bool(self.sent[number].reference) for number in seen),
                "taps after the end": sum(each.reference.must_be_refused for each in self.sent if each.reference),
                **self.retries,
            }
        )

    def untold(self, *, alerts: bool = True) -> Iterator[str]:
        accepted = [each for each in self.sent if each.accepted and each.admitted]
        for chat in sorted({each.chat for each in accepted if not each.is_alert}):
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
            if not self.sent[number].keeps_order:
                continue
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
