"""The owner of prompts. It works within a change."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace

from channelkit.approvals import previews, states
from channelkit.approvals.copies import Copies
from channelkit.approvals.literal import one_line, visible
from channelkit.approvals.states import Cause, Verdict
from channelkit.counters import Counters
from channelkit.masking import masked
from channelkit.sessions.session import Session
from channelkit.sessions.turn import Phase
from channelkit.store import ids
from channelkit.store.prompts import STATE_FIELDS, Kind, PromptRow
from channelkit.store.store import Store

MOST_OPEN_PER_SESSION = 50
ID_LETTERS = "abcdefghijkmnopqrstuvwxyz"
LONGEST_ORIGIN = 60


def tool_as_shown(name: str) -> str:
    return one_line(name, 200)


def as_shown(text: str) -> str:
    return visible(masked(text))


@dataclass(frozen=True, slots=True)
class Prompts:
    _store: Store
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

    def expire(self, ttl_s: float) -> None:
        """Expiry sends no verdict."""
        self.close_each(Cause.EXPIRED, lambda prompt: self._store.clock.steady() - prompt.opened_at > ttl_s)

    def close_held(self) -> None:
        """At the start. A question or a plan has only a held hook to answer it, and those ended with the last hub."""
        self.close_each(Cause.HUB_RESTARTED, lambda prompt: prompt.kind in ("question", "plan"))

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
