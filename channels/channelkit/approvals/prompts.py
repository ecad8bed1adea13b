"""Opens and closes prompts, and stores each change of their state.

A prompt asks for a person's decision. `states.py` says which changes are possible, and `approver_cards.py` shows them
to people.
"""

import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import structlog

from channelkit.approvals import previews, states
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.approvals.states import CloseCause, Verdict
from channelkit.counters import Counters
from channelkit.masking import masked
from channelkit.outbound.literal import one_line, visible
from channelkit.schedule import NEVER
from channelkit.sessions import steps
from channelkit.sessions.observations import PromptsOpen
from channelkit.sessions.session import Session, Sessions
from channelkit.sessions.turn import Phase
from channelkit.store import ids
from channelkit.store.prompts import STATE_FIELDS, Kind, PromptRow
from channelkit.store.store import Store

log = structlog.get_logger()

MOST_OPEN_PER_SESSION = 50
LONGEST_PREVIEW = 200_000
ID_LETTERS = "abcdefghijkmnopqrstuvwxyz"
LONGEST_ORIGIN = 60


def tool_as_shown(name: str) -> str:
    return one_line(name, 200)


def as_shown(text: str) -> str:
    return visible(masked(text))


def origin_in_words(user: str, bridge: str, text: str) -> str:
    """Returns the words with which a card names the message or the alert that led to it."""
    sender = f"{one_line(user, 40)} on {bridge}"
    words = one_line(masked(text), LONGEST_ORIGIN)
    return f"{sender}: “{words}”" if words else sender


def log_verdict(prompt: PromptRow, verdict: Verdict) -> None:
    """Logs who gave which verdict, and nothing of the call itself."""
    log.info(
        "verdict", session=prompt.session_name, request_id=prompt.request_id, verdict=verdict.word, by=verdict.actor.id
    )


@dataclass(frozen=True, slots=True)
class Prompts:
    """The prompts of all sessions. Every method must be called inside `Store.commit`."""

    _store: Store
    _sessions: Sessions
    _approver_cards: ApproverCards
    _counters: Counters

    def open(
        self,
        session: Session | None,
        kind: Kind,
        request_id: str,
        tool: str,
        description: str,
        preview: str,
        *,
        origin: tuple[str, str] | None = None,
    ) -> PromptRow:
        """Stores a new prompt, with its credentials masked. With an empty `request_id`, it makes one up.

        If the session has too many prompts, its oldest are closed. `origin` is by default that of the running turn.
        Only an app's command has no session.
        """
        for surplus in self._bound_to_a_session(session)[: 1 - MOST_OPEN_PER_SESSION] if session else ():
            self.advance(surplus, CloseCause.CROWDED_OUT)
        while not request_id:
            made_up = "".join(secrets.choice(ID_LETTERS) for _ in range(5))
            request_id = "" if self._store.prompts.with_id(made_up) else made_up
        event_id, started_by = origin or self._origin(session)
        shown = previews.as_stored(preview) if kind == "permission" else as_shown(preview)
        prompt = PromptRow(
            seq=self._store.next_seq(),
            token=secrets.token_hex(12),
            session=session.seq if session else 0,
            session_name=session.name if session else "",
            request_id=request_id,
            kind=kind,
            tool_name=tool_as_shown(tool),
            description=as_shown(description),
            preview=shown,
            asked_at=self._store.clock.now(),
            event_id=event_id,
            started_by=started_by,
        )
        self._store.prompts.add(prompt)
        self._count("opened")
        # A review belongs to its task and not to a turn, so `reviews.py` records that step itself.
        if session and kind != "review":
            steps.record_prompt(self._store, session, prompt)
        return prompt

    def advance(self, prompt: PromptRow, happening: Verdict | CloseCause) -> PromptRow:
        """Applies a verdict or a cause for closing, updates the cards, and returns the prompt as it now is.

        No other code changes a stored prompt's state. `prompt` must have been read in this same commit.
        """
        moved = states.advance(prompt, happening, self._store.clock.steady())
        if moved is not prompt:
            self._store.prompts.save(moved, *STATE_FIELDS)
            if isinstance(happening, Verdict):
                self._count(happening.word)
            if moved.outcome != prompt.outcome:
                self._approver_cards.show_outcome(moved)
        return moved

    def reopen(self, prompt: PromptRow) -> PromptRow:
        """Replaces a prompt whose card is out of date. The new one has a new token, so no button on the old card can
        answer it.
        """
        self.advance(prompt, CloseCause.REPLACED)
        fresh = replace(
            states.undecided(prompt),
            seq=self._store.next_seq(),
            token=secrets.token_hex(12),
            through_hook=False,
            shown_calls="",
            replaces=prompt.replaces or prompt.seq,
        )
        self._store.prompts.add(fresh)
        self._store.prompts.move_input(prompt, fresh)
        return fresh

    def close_each(
        self, cause: CloseCause, which: Callable[[PromptRow], object], session: Session | None = None
    ) -> None:
        for prompt in filter(which, self._bound_to_a_session(session)):
            self.advance(prompt, cause)

    def expire(self, ttl_s: float) -> float:
        """Closes the prompts that are too old, without sending a verdict. Returns when the next one expires."""
        self.close_each(CloseCause.EXPIRED, lambda prompt: self._store.clock.steady() >= prompt.opened_at + ttl_s)
        return min((prompt.opened_at + ttl_s for prompt in self._bound_to_a_session(None)), default=NEVER)

    def hold_turns(self) -> float:
        """Keeps each turn counted as busy for as long as one of its prompts is open. The hub's schedule calls this."""
        waiting = [prompt for prompt in self._store.prompts.unclosed() if prompt.blocks_a_turn]
        for session in self._sessions:
            its_own = (each for each in waiting if each.session == session.seq)
            self._sessions.observe(
                session, PromptsOpen(any(each.opened_at >= session.turn.began_at for each in its_own))
            )
        return NEVER

    def close_held(self, kinds: Collection[Kind]) -> None:
        """Closes the prompts of these kinds when the hub starts. Only a held hook could answer them, and that
        is gone.
        """
        self.close_each(CloseCause.HUB_RESTARTED, lambda prompt: prompt.kind in kinds)

    def _bound_to_a_session(self, session: Session | None) -> list[PromptRow]:
        """Returns the unclosed prompts of one session or of all, without those that only their own kind may close."""
        unclosed = self._store.prompts.unclosed(session.seq if session else None)
        return [each for each in unclosed if not each.outlives_its_session]

    def _origin(self, session: Session | None) -> tuple[str, str]:
        """Returns what started the running turn: the ID of its first event, if it has one, and words for a card."""
        if not session or session.turn.phase is not Phase.RUNNING:
            return "", ""
        turn = session.turn
        tags = sorted({each.tag for each in turn.inputs}, key=lambda tag: tag[1:])
        names = ["the terminal"] if turn.private else []
        if not tags:
            return "", " and ".join(names)
        event = self._store.events.find(tags[0])
        if event:
            names.append(origin_in_words(event.user, event.bridge, event.title or event.head))
        elif ids.overview_seq(tags[0]):
            names.append("an overview of alerts")
        if len(tags) > 1:
            names.append(f"{len(tags) - 1} more")
        words = " and ".join(names)
        if event and session.saved.worker and self._store.pushes.was_read_by_another(event.seq, session.seq):
            words += ". This is a repeat: an earlier try was cut short, and may already have done some of it"
        return tags[0], words

    def _count(self, outcome: str) -> None:
        self._store.after_commit(lambda: self._counters.prompts.update([outcome]))
