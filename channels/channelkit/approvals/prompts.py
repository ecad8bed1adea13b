"""The owner of prompts. It works within a change."""

import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import structlog

from channelkit.approvals import previews, states
from channelkit.approvals.copies import Copies
from channelkit.approvals.states import Cause, Verdict
from channelkit.counters import Counters
from channelkit.masking import masked
from channelkit.outbound.literal import one_line, visible
from channelkit.schedule import NEVER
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


def log_verdict(prompt: PromptRow, verdict: Verdict) -> None:
    log.info(
        "verdict", session=prompt.session_name, request_id=prompt.request_id, verdict=verdict.word, by=verdict.actor.id
    )


@dataclass(frozen=True, slots=True)
class Prompts:
    _store: Store
    _sessions: Sessions
    _copies: Copies
    _counters: Counters

    def open(
        self, session: Session, kind: Kind, request_id: str, tool: str, description: str, preview: str
    ) -> PromptRow:
        for surplus in self._store.prompts.unclosed(session.seq)[: 1 - MOST_OPEN_PER_SESSION]:
            self.advance(surplus, Cause.CROWDED_OUT)
        while not request_id:
            made_up = "".join(secrets.choice(ID_LETTERS) for _ in range(5))
            request_id = "" if self._store.prompts.with_id(made_up) else made_up
        event_id, started_by = self._origin(session)
        shown = previews.as_stored(preview) if kind == "permission" else as_shown(preview)
        prompt = PromptRow(
            *(self._store.next_seq(), secrets.token_hex(12), session.seq, session.name, request_id, kind),
            *(tool_as_shown(tool), as_shown(description), shown),
            asked_at=self._store.clock.now(),
            event_id=event_id,
            started_by=started_by,
        )
        self._store.prompts.add(prompt)
        self._count("opened")
        return prompt

    def advance(self, prompt: PromptRow, happening: Verdict | Cause) -> PromptRow:
        """The only change to a stored prompt's state. `prompt` must have been read in this same change."""
        if (moved := states.advance(prompt, happening, self._store.clock.steady())) is not prompt:
            self._store.prompts.save(moved, *STATE_FIELDS)
            if isinstance(happening, Verdict):
                self._count(happening.word)
            if moved.outcome != prompt.outcome:
                self._copies.show_outcome(moved)
        return moved

    def reopen(self, prompt: PromptRow) -> PromptRow:
        """Replace a prompt whose card no longer holds. With a new token, no button on the old card can answer it."""
        self.advance(prompt, Cause.REPLACED)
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

    def close_each(self, cause: Cause, which: Callable[[PromptRow], object], session: Session | None = None) -> None:
        for prompt in filter(which, self._store.prompts.unclosed(session.seq if session else None)):
            self.advance(prompt, cause)

    def expire(self, ttl_s: float) -> float:
        """Expiry sends no verdict. Returns when the next prompt expires."""
        self.close_each(Cause.EXPIRED, lambda prompt: self._store.clock.steady() >= prompt.opened_at + ttl_s)
        return min((prompt.opened_at + ttl_s for prompt in self._store.prompts.unclosed()), default=NEVER)

    def hold_turns(self) -> float:
        """Keep each turn busy for as long as one of its prompts is open, however long that is."""
        waiting = [prompt for prompt in self._store.prompts.unclosed() if prompt.blocks_a_turn]
        for session in self._sessions:
            its_own = (each for each in waiting if each.session == session.seq)
            self._sessions.observe(
                session, PromptsOpen(any(each.opened_at >= session.turn.began_at for each in its_own))
            )
        return NEVER

    def close_held(self, kinds: Collection[Kind]) -> None:
        """At the start, for the kinds that only a held hook can answer. Those hooks ended with the last hub."""
        self.close_each(Cause.HUB_RESTARTED, lambda prompt: prompt.kind in kinds)

    def _origin(self, session: Session) -> tuple[str, str]:
        """What started the running turn: an event's ID if there is one, and words for a card."""
        turn = session.turn
        if turn.phase is not Phase.RUNNING:
            return "", ""
        tags = sorted({each.tag for each in turn.inputs}, key=lambda tag: tag[1:])
        names = ["the terminal"] * turn.private
        if tags and (event := self._store.events.find(tags[0])):
            words = one_line(masked(event.title or event.head), LONGEST_ORIGIN)
            names.append(f"{one_line(event.user, 40)} on {event.bridge}" + f": “{words}”" * bool(words))
        elif tags and ids.digest_seq(tags[0]):
            names.append("an overview of alerts")
        return "".join(tags[:1]), " and ".join(names + [f"{len(tags) - 1} more"] * (len(tags) > 1))

    def _count(self, outcome: str) -> None:
        self._store.after_commit(lambda: self._counters.prompts.update([outcome]))
