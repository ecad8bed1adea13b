"""The owner of prompts, which keeps their copies in approvers' chats true. It works within a change."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

from channelkit.access import gate
from channelkit.access.bridge_handle import Bridges
from channelkit.api.bridge import Edits
from channelkit.api.messages import Button, Outgoing
from channelkit.approvals import cards, states
from channelkit.approvals.states import Cause, Verdict
from channelkit.counters import Counters
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.session import Session
from channelkit.store.outbox import OutboxRow
from channelkit.store.prompts import Kind, PromptRow
from channelkit.store.store import Store
from channelkit.store.table import time_of

MOST_OPEN_PER_SESSION = 50
ID_LETTERS = "abcdefghijkmnopqrstuvwxyz"


class Prompts:
    def __init__(self, store: Store, bridges: Bridges, outbox: Outbox, counters: Counters) -> None:
        self._store = store
        self._bridges = bridges
        self._outbox = outbox
        self._counters = counters

    def has_approvers(self, session: Session) -> bool:
        return any(map(gate.approvers, self._bridges.with_companions(session.memory.serves)))

    def open(
        self, session: Session, kind: Kind, request_id: str, tool: str, description: str, preview: str
    ) -> PromptRow:
        for surplus in self._store.prompts.unclosed(session.seq)[: 1 - MOST_OPEN_PER_SESSION]:
            self.advance(surplus, Cause.CROWDED_OUT)
        while not request_id:
            made_up = "".join(secrets.choice(ID_LETTERS) for _ in range(5))
            request_id = "" if self._store.prompts.with_id(made_up) else made_up
        shown = cards.one_line(tool, 200), cards.visible(description), cards.visible(preview)
        prompt = PromptRow(
            self._store.next_seq(), secrets.token_hex(12), session.seq, session.name, request_id, kind, *shown
        )
        self._store.prompts.add(prompt)
        self._count("opened")
        return prompt

    def advance(self, prompt: PromptRow, happening: Verdict | Cause) -> PromptRow:
        """The only change to a stored prompt. `prompt` must have been read in this same change."""
        if (moved := states.advance(prompt, happening, self._store.clock.steady())) is not prompt:
            self._store.prompts.save_state(moved)
            if isinstance(happening, Verdict):
                self._count(happening.word)
            if moved.outcome != prompt.outcome:
                self._show_outcome(moved)
        return moved

    def close_each(self, cause: Cause, which: Callable[[PromptRow], object], session: Session | None = None) -> None:
        for prompt in filter(which, self._store.prompts.unclosed(session.seq if session else None)):
            self.advance(prompt, cause)

    def expire(self, ttl_s: float) -> None:
        """Expiry sends no verdict."""
        self.close_each(Cause.EXPIRED, lambda prompt: self._store.clock.steady() - time_of(prompt.seq) > ttl_s)

    def close_held(self) -> None:
        """At the start. A question or a plan is answered through a held hook, and those ended with the last hub."""
        self.close_each(Cause.HUB_RESTARTED, lambda prompt: prompt.kind != "permission")

    def show(self, session: Session, prompt: PromptRow, buttons: Sequence[Button], how: str) -> None:
        """Send a copy to each approver who has none yet."""
        shown = {(row.bridge, row.address) for row in self._store.outbox.on_topic(prompt.token)}
        for handle in self._bridges.with_companions(session.memory.serves):
            for approver in gate.approvers(handle):
                if (handle.name, approver) not in shown:
                    messages = cards.card(handle, approver, prompt, buttons, how)
                    self._outbox.add(handle, messages, "approver", session=session.seq, topic=prompt.token)

    def was_shown(self, prompt: PromptRow) -> bool:
        return any(rows[-1].message_id is not None for rows in self._copies(prompt))

    def change_buttons(self, prompt: PromptRow, buttons: Sequence[Button]) -> None:
        for *_, last in self._copies(prompt):
            if last.message.buttons and self._can_edit(last):
                self._store.outbox.revise(last, replace(last.message, buttons=tuple(buttons)))

    def _show_outcome(self, prompt: PromptRow) -> None:
        for rows in self._copies(prompt):
            if self._outbox.withdraw(rows) or (last := rows[-1]).state == "failed":
                continue
            card = cards.closed(last.message, cards.one_line(prompt.outcome, cards.LONGEST_OUTCOME))
            if self._can_edit(last):
                self._store.outbox.revise(last, card)
            else:
                notice = Outgoing(last.address, card.text.rpartition("\n")[2], kind="notice", prompt=card.prompt)
                self._outbox.add(self._bridges[last.bridge], [notice], "sender")

    def _copies(self, prompt: PromptRow) -> list[list[OutboxRow]]:
        return [list(rows) for _, rows in groupby(self._store.outbox.on_topic(prompt.token), lambda row: row.batch)]

    def _can_edit(self, row: OutboxRow) -> bool:
        """For a bridge that is not loaded yet, the sender decides: it sends what it cannot edit."""
        handle = self._bridges.get(row.bridge)
        return handle is None or (handle.has(Edits) and row.message_id != "")

    def _count(self, outcome: str) -> None:
        self._store.after_commit(lambda: self._counters.prompts.update([outcome]))
