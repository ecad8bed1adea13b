"""The owner of prompts, which keeps their copies in approvers' chats true. It works within a change."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.bridge import Edits
from channelkit.api.messages import Button, Outgoing
from channelkit.approvals import cards, states
from channelkit.approvals.states import Cause, Verdict
from channelkit.config.registry import LOCAL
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
        self._offers: dict[str, tuple[Session, Sequence[Button], str]] = {}
        """How each open prompt is shown, by its token."""
        self._doubted: set[str] = set()
        self._explained: set[str] = set()
        """Of the bridges on which nobody can approve, those whose approvers have been told."""

    def has_approvers(self, session: Session) -> bool:
        return any(map(gate.last_known_approvers, self._bridges.with_companions(session.memory.serves)))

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
        """Send a copy to each approver who has none yet, or else tell them why they get none."""
        self._offers[prompt.token] = session, buttons, how
        shown = {(last.bridge, last.address) for *_, last in self._copies(prompt) if last.state != "failed"}
        for handle in self._bridges.with_companions(session.memory.serves):
            lacking = [each for each in gate.last_known_approvers(handle) if (handle.name, each) not in shown]
            if lacking and (doubt := handle.doubt()):
                self._explain_silence(handle, lacking, doubt)
                continue
            for approver in lacking:
                messages = cards.card(handle, approver, prompt, buttons, how)
                self._outbox.add(handle, messages, "approver", session=session.seq, topic=prompt.token)

    def follow_doubts(self) -> None:
        """When a file breaks or is mended, open prompts that have not reached an approver are offered again."""
        if not self._offers and not self._explained:
            return
        still_open = [each for each in self._store.prompts.unclosed() if each.is_open and each.token in self._offers]
        self._offers = {prompt.token: self._offers[prompt.token] for prompt in still_open}
        doubted = {name for name, handle in self._bridges.items() if name != LOCAL and handle.doubt()}
        if doubted != self._doubted:
            self._store.on_rollback(partial(setattr, self, "_doubted", self._doubted))
            self._doubted, self._explained = doubted, self._explained & doubted
            for prompt in still_open:
                session, buttons, how = self._offers[prompt.token]
                self.show(session, prompt, buttons, how)

    def was_shown(self, prompt: PromptRow) -> bool:
        return any(rows[-1].message_id is not None for rows in self._copies(prompt))

    def change_buttons(self, prompt: PromptRow, buttons: Sequence[Button]) -> None:
        for *_, last in self._copies(prompt):
            if last.message.buttons and self._can_edit(last):
                self._store.outbox.revise(last, replace(last.message, buttons=tuple(buttons)))

    def _explain_silence(self, handle: BridgeHandle, approvers: Sequence[str], doubt: str) -> None:
        if handle.name not in self._explained:
            self._doubted.add(handle.name)
            self._explained.add(handle.name)
            self._store.on_rollback(partial(self._explained.discard, handle.name))
            text = f"Claude waits for an answer at the terminal. No prompt comes here until this is put right: {doubt}."
            for approver in approvers:
                self._outbox.notify(handle, approver, text, "sender")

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
