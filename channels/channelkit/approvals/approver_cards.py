"""Sends each approver a card for each open prompt, and keeps all those cards up to date.

Each approver has their own copy of a card. When the prompt is answered, every copy loses its buttons and shows the
outcome. This module also sends reminders, and holds cards back while a bridge's files have a mistake.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.bridge import Edits
from channelkit.api.messages import Button, Outgoing
from channelkit.approvals import cards
from channelkit.approvals.cards import Card
from channelkit.config.registry import LOCAL
from channelkit.notices import access as access_notices
from channelkit.notices.owing import owe
from channelkit.outbound import file_rules
from channelkit.outbound.composing import fits
from channelkit.outbound.literal import one_line
from channelkit.outbound.outbox import Outbox
from channelkit.schedule import NEVER
from channelkit.sessions.session import Session
from channelkit.store.outbox import OutboxRow
from channelkit.store.prompts import PromptRow
from channelkit.store.store import Store
from channelkit.store.table import time_of

CardCopy = list[OutboxRow]
"""One approver's copy of a card, which may take several messages. The last one has the buttons."""


class ApproverCards:
    """The cards of all open prompts. Every method that writes must be called inside `Store.commit`."""

    def __init__(self, store: Store, bridges: Bridges, outbox: Outbox, spool: Path) -> None:
        self._store = store
        self._bridges = bridges
        self._outbox = outbox
        self._spool = spool
        self._offers: dict[str, tuple[Session | None, Card]] = {}
        """The session and the card of each open prompt, by the prompt's token."""
        self._config_errors: dict[str, bool] = {}
        """For each bridge, whether a mistake in its files was keeping everyone from approving when last checked."""

    def has_approvers(self, session: Session | None, card: Card | None = None) -> bool:
        return any(map(gate.last_known_approvers, self._handles(session, card)))

    def is_offered_on(self, prompt: PromptRow, handle: BridgeHandle) -> bool:
        return prompt.token in self._offers and handle in self._handles(*self._offers[prompt.token])

    def is_offered(self, prompt: PromptRow) -> bool:
        """Returns whether this hub process has been given the prompt's card. After a restart, it has to be
        given again.
        """
        return prompt.token in self._offers

    def was_shown(self, prompt: PromptRow) -> bool:
        """Returns whether a whole copy of the card has reached any approver."""
        return any(copy[-1].message_id is not None for copy in self._all(prompt))

    def offer(self, session: Session | None, prompt: PromptRow, card: Card) -> None:
        """Sends the card to each approver who does not have it. If a mistake in a file prevents that, they are
        told so.
        """
        if prompt.token not in self._offers:
            self._store.on_rollback(partial(self._offers.pop, prompt.token, None))
        self._offers[prompt.token] = session, replace(card, only_for=_only_for(session, card))
        shown = {whose for whose, copy in self._latest(prompt).items() if copy[-1].state != "failed"}
        for handle in self._handles(session, card):
            lacking = [each for each in gate.last_known_approvers(handle) if (handle.name, each) not in shown]
            error = handle.config_error() if lacking else ""
            if error:
                self._config_errors[handle.name] = True
                access_notices.prompts_are_withheld(self._store, handle.name, lacking, error)
                continue
            for approver in lacking:
                self._send(handle, approver, prompt)

    def repeat_for(self, handle: BridgeHandle, approver: str, token: str = "") -> int:
        """Sends an approver their open cards again, or only the one with this token. Returns how many there are."""
        waiting = [each for each in self._open() if self._is_for(handle, approver, each) and token in ("", each.token)]
        for prompt in waiting:
            self._repeat(handle, approver, prompt)
        return len(waiting)

    def send_what_failed(self, handle: BridgeHandle, approver: str) -> None:
        """Sends again each open card that never reached an approver. Call this when they write in private, since many
        platforms let a bot write to someone only after that.
        """
        for prompt in self._open() if self._offers and approver in gate.approvers(handle) else ():
            copy = self._latest(prompt).get((handle.name, approver))
            if copy and copy[-1].state == "failed" and copy[-1].message_id is None:
                self._send(handle, approver, prompt)

    def review(self, remind_s: float) -> float:
        """Sends reminders, and any cards that could not go earlier.

        The hub's schedule calls this. It returns when the next reminder is due.
        """
        waiting = self._open()
        due_at = NEVER
        for token in self._offers.keys() - {prompt.token for prompt in waiting}:
            self._store.after_commit(partial(self._offers.pop, token, None))
        self._follow_config_errors(waiting)
        for prompt in waiting:
            session, card = self._offers[prompt.token]
            if card.only_for != _only_for(session, card):
                self.offer(session, prompt, card)
            needs_a_reminder = remind_s and not (prompt.reminded or prompt.outlives_its_session)
            remind_at = time_of(prompt.seq) + remind_s if needs_a_reminder else NEVER
            due_at = min(due_at, remind_at)
            if remind_at <= self._store.clock.steady():
                self._store.prompts.save(replace(prompt, reminded=True), "reminded")
                for handle in self._handles(session, card):
                    for approver in gate.approvers(handle):
                        self._repeat(handle, approver, prompt)
            elif card.has_whole_input:
                self._split_where_the_file_failed(prompt)
        return due_at

    def change_buttons(self, prompt: PromptRow, buttons: Sequence[Button]) -> None:
        session, card = self._offers[prompt.token]
        self._store.on_rollback(partial(self._offers.update, {prompt.token: (session, card)}))
        self._offers[prompt.token] = session, replace(card, buttons=buttons)
        for *_, last in self._all(prompt):
            if last.message.buttons and self._can_edit(last):
                self._store.outbox.revise(last, replace(last.message, buttons=tuple(buttons)))

    def show_note(self, prompt: PromptRow, note: str) -> None:
        """Makes every open copy of the card carry this note, or none. Where it cannot be edited in, it is sent once."""
        for *_, last in self._latest(prompt).values():
            shown = last.message.prompt
            handle = self._bridges.get(last.bridge)
            if not shown or shown.outcome or shown.note == note or last.state == "failed":
                continue
            if not handle or last.address not in gate.last_known_approvers(handle):
                continue
            noted = cards.with_note(last.message, note)
            if self._can_edit(last) and fits(handle, cards.closed(noted, "x" * cards.LONGEST_OUTCOME)):
                self._store.outbox.revise(last, noted)
            elif note:
                text = f"{prompt.request_id}: {note}"
                chat_id = f"{last.bridge}:{last.address}"
                owe(self._store, "prompt_note", chat_id, text, subject=f"note on {prompt.token}", gate="approver")

    def show_outcome(self, prompt: PromptRow) -> None:
        """Makes every copy of the card say how the prompt ended.

        A copy that has not been sent yet is withdrawn. Where a message cannot be edited, a separate line is sent.
        """
        told = set()
        for copy in self._all(prompt):
            last = copy[-1]
            if self._outbox.withdraw(copy) or last.state == "failed":
                continue
            card = cards.closed(last.message, one_line(prompt.outcome, cards.LONGEST_OUTCOME))
            if self._can_edit(last):
                self._store.outbox.revise(last, card)
            elif last.lane not in told:
                told.add(last.lane)
                notice = Outgoing(last.address, card.text.rpartition("\n")[2], kind="notice", prompt=card.prompt)
                self._outbox.add(self._bridges[last.bridge], [notice], "sender")

    def _open(self) -> list[PromptRow]:
        return [each for each in self._store.prompts.unclosed() if each.is_open and each.token in self._offers]

    def _handles(self, session: Session | None, card: Card | None) -> list[BridgeHandle]:
        """Returns the bridges whose approvers are asked: the session's or, with none, those that the card names."""
        if session:
            return self._bridges.with_companions(session.saved.serves)
        return self._bridges.with_companions(card.bridges if card else ())

    def approvers_of(self, prompt: PromptRow) -> list[tuple[str, str]]:
        """Returns the bridge and the ID of each approver who has been sent the prompt's card."""
        return list(self._latest(prompt))

    def _is_for(self, handle: BridgeHandle, approver: str, prompt: PromptRow) -> bool:
        session, card = self._offers[prompt.token]
        return handle in self._handles(session, card) and card.only_for in (None, (handle.name, approver))

    def _send(
        self, handle: BridgeHandle, approver: str, prompt: PromptRow, *, again: bool = False, attaches: bool = True
    ) -> None:
        if not self._is_for(handle, approver, prompt):
            return
        _, card = self._offers[prompt.token]
        messages = cards.messages(handle, approver, prompt, card, self._attach if attaches else None, again=again)
        self._outbox.add(handle, messages, "approver", session=prompt.session or None, topic=prompt.token)

    def _attach(self, name: str, content: bytes) -> Path | None:
        try:
            path = file_rules.spool_path(self._spool, name)
            self._store.on_rollback(partial(file_rules.discard, path))
            path.write_bytes(content)
        except OSError:
            return None
        return path

    def _repeat(self, handle: BridgeHandle, approver: str, prompt: PromptRow) -> None:
        """Sends a new copy of the card, and takes the buttons off the earlier one. A copy that is still queued is left
        alone.
        """
        copy = self._latest(prompt).get((handle.name, approver))
        last = copy[-1] if copy else None
        if last and last.state != "failed":
            if last.message_id is None:
                return
            if self._can_edit(last):
                self._store.outbox.revise(last, cards.closed(last.message, "repeated below"))
        self._send(handle, approver, prompt, again=True)

    def _split_where_the_file_failed(self, prompt: PromptRow) -> None:
        """Sends the card again as plain messages wherever its file could not be sent. A bot may have no right to
        upload.
        """
        for (bridge, approver), (first, *_) in self._latest(prompt).items():
            handle = self._bridges.get(bridge)
            if handle and first.state == "failed" and first.message.file:
                self._send(handle, approver, prompt, attaches=False)

    def _follow_config_errors(self, waiting: Sequence[PromptRow]) -> None:
        """Offers the open prompts again whenever a bridge's files gain or lose a mistake."""
        config_errors = {name: bool(handle.config_error()) for name, handle in self._bridges.items() if name != LOCAL}
        if config_errors != self._config_errors:
            self._store.on_rollback(partial(setattr, self, "_config_errors", self._config_errors))
            self._config_errors = config_errors
            access_notices.prompts_can_come(
                self._store, [name for name, has_error in config_errors.items() if not has_error]
            )
            for prompt in waiting:
                session, card = self._offers[prompt.token]
                self.offer(session, prompt, card)

    def _all(self, prompt: PromptRow) -> list[CardCopy]:
        return [list(rows) for _, rows in groupby(self._store.outbox.on_topic(prompt.token), lambda row: row.batch)]

    def _latest(self, prompt: PromptRow) -> dict[tuple[str, str], CardCopy]:
        """Returns each approver's newest copy, by bridge and approver."""
        return {(copy[0].bridge, copy[0].address): copy for copy in self._all(prompt)}

    def _can_edit(self, row: OutboxRow) -> bool:
        """Returns whether a message can be edited. If its bridge is not loaded yet, the outbox decides that when it
        sends.
        """
        handle = self._bridges.get(row.bridge)
        return handle is None or (handle.has(Edits) and row.message_id != "")


def _only_for(session: Session | None, card: Card) -> tuple[str, str] | None:
    """Returns the away chat's bridge and approver, if the card shows words from a private turn that only they
    may read.
    """
    away = session.saved.away if session and card.is_the_turns_own and session.turn.is_private else None
    return (away.bridge, away.approver) if away else None
