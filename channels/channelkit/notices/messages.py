"""Writes the notices that tell a person about their own message: that it waits, got no answer, or never reached Claude.

`events.py` decides when such a notice is owed. It is worded only when it is due, so that it tells the truth at that
moment.
"""

from collections import defaultdict
from collections.abc import Sequence

from channelkit.access import gate
from channelkit.delivery.outcomes import in_words
from channelkit.delivery.waits import (
    MAY_STILL_BE_READ,
    MESSAGE_UNANSWERED_S,
    UNSEEN_S,
    Wait,
    WaitKind,
    may_still_be_read,
    why_ended,
)
from channelkit.notices.draft import NoticeContext, NoticeDraft, NoticeText
from channelkit.store.event_rows import EventRow, NoAnswer

WAITING = "message_waiting"
UNANSWERED = "message_unanswered"
ENDED = "message_ended"
WAITING_S = 3
"""How long a message waits before its sender is told. A wait that should pass is looked at again this often."""
_NOT_REPLIED = "Claude read your message, but has not replied here"


class MessageNotices(NoticeDraft):
    """Gathers the news about messages that is due for one chat."""

    reasons = WAITING, UNANSWERED, ENDED
    last_words = (UNANSWERED,)

    def __init__(self, context: NoticeContext, audience: str, *, is_last_chance: bool) -> None:
        super().__init__(context, audience, is_last_chance=is_last_chance)
        self._news: dict[tuple[str, int | None], int] = {}
        """For each text and the session that it is about, the first message that it concerns."""
        self._lost: defaultdict[str, list[int]] = defaultdict(list)
        """The messages that never reached Claude, grouped by the words that say why."""

    def read(self, reason: str, subjects: Sequence[int], *, is_early: bool) -> None:
        read_alike = {WAITING: self._read_waiting, UNANSWERED: self._read_unanswered, ENDED: self._read_ended}[reason]
        for first, seqs in self.alike(reason, subjects):
            read_alike(first, seqs)

    def wordings(self) -> list[NoticeText]:
        lost = [
            NoticeText(f"{len(seqs)} of your messages {why}. Please send again any that still matter.", events=seqs[:1])
            for why, seqs in self._lost.items()
        ]
        return lost + [NoticeText(text, session, [first]) for (text, session), first in self._news.items()]

    def _read_waiting(self, message: EventRow, seqs: list[int]) -> None:
        now = self.context.store.clock.steady()
        why = self.context.waits.why(message)
        if not why or why.kind is WaitKind.ENDED:
            self.drop(WAITING, seqs)
            return
        if message.state == "pushed":
            is_news = why.kind is WaitKind.UNREAD and now >= (message.pushed_at or 0) + UNSEEN_S
        else:
            is_news = why.kind is not WaitKind.PASSING or now >= message.queued_at + UNSEEN_S
        if not is_news:
            self.put_off(WAITING, seqs, now + WAITING_S)
            return
        if not self._has_heard_of_the_wait(message, why):
            self._news.setdefault((self._waiting(message, why), None), message.seq)
        self.told(WAITING, seqs)

    def _has_heard_of_the_wait(self, message: EventRow, why: Wait) -> bool:
        """Returns whether the chat has already been told of the same wait. One notice covers all that it sends
        meanwhile.
        """
        if message.pinned_at and why.kind is WaitKind.NO_SESSION:
            # This reply waits for its own session, while the chat's other messages go elsewhere. So the sender could
            # not tell that it waits.
            return False
        store = self.context.store
        oldest = (store.events.get(seq) for seq in store.events.oldest_unseen_in_chat(message.bridge, message.chat))
        alike = [each.seq for each in oldest if each and self._waits_alike(each, why)]
        return bool(store.notices.sent_among(alike, WAITING))

    def _waits_alike(self, message: EventRow, why: Wait) -> bool:
        its_why = self.context.waits.why(message)
        return its_why is not None and its_why.reason == why.reason

    def _waiting(self, message: EventRow, why: Wait) -> str:
        """Returns the text that says why a message is waiting."""
        handle = self.context.bridges[message.bridge]
        is_an_approver = message.sender in gate.last_known_approvers(handle)
        if why.kind is WaitKind.UNREAD:
            return f"Claude has not seen your message yet: {why.reason}. The message is kept."
        if why.kind is not WaitKind.BUSY:
            known = self.context.store.chats.get(message.bridge, message.chat)
            is_private = known is not None and not known.room
            # The remedy may name a folder, so only an approver is shown it, and only in private.
            cause = why if is_an_approver and is_private else why.reason
            return f"Your message is waiting: {cause}. It is kept, and will be sent to Claude as soon as possible."
        ways = "Send /now to give it to Claude right away"
        if is_an_approver:
            ways += ", or /stop to end the turn"
        return f"{why.reason}. Your message is waiting, and will be sent when this turn ends. {ways}."

    def _read_unanswered(self, message: EventRow, seqs: list[int]) -> None:
        if message.state != "seen" or message.outcome not in ("", "unanswered", "interrupted"):
            self.drop(UNANSWERED, seqs)
        elif message.outcome:
            why = in_words(message.outcome, message.outcome_detail)
            says_it_all = message.outcome_detail in (NoAnswer.SILENT, NoAnswer.WITHHELD)
            self._tell(UNANSWERED, message, seqs, why if says_it_all else f"{_NOT_REPLIED}. {why}")
        elif not self.put_off_while_answer_may_come(UNANSWERED, message, seqs, MESSAGE_UNANSWERED_S):
            why = self.context.waits.why_unanswered(message)
            self._tell(UNANSWERED, message, seqs, f"{_NOT_REPLIED}: {why}.")

    def _read_ended(self, message: EventRow, seqs: list[int]) -> None:
        why = why_ended(message)
        if why and message.outcome == "dropped":
            self._tell(ENDED, message, seqs, f"Your message did not go to Claude, because {why.reason}.")
        elif why and may_still_be_read(message):
            self._tell(ENDED, message, seqs, f"Your message was cancelled, but {MAY_STILL_BE_READ}.")
        elif why:
            words = (
                "expired before Claude saw them"
                if message.outcome == "expired"
                else f"did not reach Claude: {why.reason}"
            )
            self._lost[words] += seqs
            self.told(ENDED, seqs)
        elif message.outcome == "failed":
            why_failed = in_words(message.outcome, message.outcome_detail)
            self._tell(ENDED, message, seqs, f"{why_failed} To try again, send your message once more.")
        elif message.outcome == "stopped":
            self._tell(ENDED, message, seqs, in_words(message.outcome, message.outcome_detail))
        else:
            self.drop(ENDED, seqs)

    def _tell(self, reason: str, message: EventRow, seqs: list[int], text: str) -> None:
        self._news.setdefault((text, message.holder), message.seq)
        self.told(reason, seqs)
