"""Sends the card of an incident, and edits it in place as the incident changes.

A card says what is failing and since when, how far Claude has come, and who has acknowledged or muted the incident.
Each chat gets at most one for each incident. The cards are messages in the outbox, which share a topic.

Claude's answer is shown only on the card in the chat that the answer is for. The turn that wrote it may also have read
that chat's messages, so it must not reach the chats that an escalation tells.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.bridge import Edits, Sends
from channelkit.api.messages import Button, Outgoing
from channelkit.clock import with_local_times
from channelkit.config.config_file import ConfigFile
from channelkit.delivery.outcomes import in_words
from channelkit.delivery.waits import WaitKind, Waits, may_still_be_read
from channelkit.incidents import states, wording
from channelkit.incidents.tracker import MOST_CARDS_AT_ONCE, IncidentTracker
from channelkit.masking import masked
from channelkit.notices.audiences import gate_for, recipients
from channelkit.outbound import composing
from channelkit.outbound.labels import label
from channelkit.outbound.outbox import Outbox
from channelkit.outbound.rich_text import RichText, join
from channelkit.schedule import NEVER
from channelkit.sessions.session import Sessions
from channelkit.store.incidents import CardRow, IncidentRow
from channelkit.store.outbox import OutboxRow, topic_of_card
from channelkit.store.store import Store

BUTTON_MUTE_S = 3600
REDRAWN_AT_ONCE = 20
ROOM_TO_GROW = 400
"""An answer goes on a card only if it leaves this many characters for the lines that later edits may add."""
LONGEST_ANSWER = 20_000
_ICONS = {"open": "🔴", "acknowledged": "🟠", "muted": "🔕", "resolved": "✅", "stale": "❔"}


class CardAnswer(NamedTuple):
    """One of Claude's replies, as it is kept for a card."""

    reply: int
    """Its `seq` in the table of replies."""
    text: str
    format: str


def buttons_for(incident: IncidentRow, now: float) -> tuple[Button, ...]:
    """Returns the buttons that an incident offers now. `inbound/incident_commands.py` handles them."""
    state = incident.state(now)
    if incident.ending:
        return ()
    acknowledge = () if incident.acknowledged_by else (Button("Acknowledge", f"i:{incident.seq}:ack"),)
    if state == "muted":
        return *acknowledge, Button("Unmute", f"i:{incident.seq}:unm")
    return *acknowledge, Button("Mute 1 h", f"i:{incident.seq}:mut")


@dataclass(frozen=True, slots=True, kw_only=True)
class IncidentCards:
    """The cards of all incidents. Every method that writes must be called inside `Store.commit`."""

    store: Store
    config_file: ConfigFile
    bridges: Bridges
    sessions: Sessions
    waits: Waits
    outbox: Outbox
    tracker: IncidentTracker

    def has_card(self, incident: IncidentRow, audience: str) -> bool:
        return all(self._card_in(incident, *each) for each in recipients(self.bridges, audience))

    def is_kept_current(self, incident: IncidentRow, audience: str) -> bool:
        """Returns whether the audience has a card that edits can keep up to date."""
        chats = recipients(self.bridges, audience)
        return all(self._can_edit(self._card_in(incident, *each)) for each in chats)

    def show(self, seq: int, audience: str, *, silent: bool = False) -> None:
        """Sends an incident's card to each chat of the audience that has none."""
        incident = self.store.incidents.get(seq)
        if not incident:
            return
        card = self.store.incident_cards.get(seq) or CardRow(seq, self.store.clock.steady())
        self.store.incident_cards.save(card)
        for handle, chat in recipients(self.bridges, audience):
            if handle.has(Sends) and not self._card_in(incident, handle, chat):
                message = replace(self._drawn(incident, card, handle, chat), silent=silent)
                session = card.session if card.answer_chat == audience else None
                self.outbox.add(handle, [message], gate_for(audience), session=session, topic=topic_of_card(seq))

    def take_answer(
        self, handle: BridgeHandle, chat: str, session: int, alerts: Sequence[int], answer: CardAnswer
    ) -> int | None:
        """Puts Claude's answer to some alerts on the card of the worst of their incidents, if it can go there.

        It returns the number of that card's batch in the outbox, or None if the answer needs a message of its own.
        """
        chat_id = f"{handle.name}:{chat}"
        incidents = self._incidents_answered(alerts, chat_id)
        if not incidents or not handle.has_settings or not handle.has(Sends):
            return None
        # A new card notifies the chat and an edit does not, so an incident that has no card yet is preferred.
        incident = min(incidents, key=lambda each: self._card_in(each, handle, chat) is not None)
        card = self.store.incident_cards.get(incident.seq) or CardRow(incident.seq, self.store.clock.steady())
        row = self._card_in(incident, handle, chat)
        answered = max(alert for alert, seq in self.store.incidents.of_events(alerts).items() if seq == incident.seq)
        same_alert = (card.event, card.session, card.answer_chat) == (answered, session, chat_id)
        # An answer replaces the one on the card only if it is about a later alert, and the chat has had that one.
        if card.answers and not same_alert and (answered < card.event or (row and row.state == "queued")):
            return None
        answers = [*(card.answers if same_alert else ()), answer]
        card = card._replace(answer_chat=chat_id, session=session, event=answered, answers=answers)
        if (row and not self._can_edit(row)) or not self._has_room(incident, card, handle, chat):
            return None
        self.store.incident_cards.save(card)
        if row:
            self._redraw(card)
        else:
            self.show(incident.seq, chat_id)
            incident = self.tracker.advance(incident, states.Told(chat_id, incident.ending or "failing"))
        self.tracker.advance(incident, states.Answered(is_on_the_card=True))
        row = self._card_in(incident, handle, chat)
        return row.batch if row else None

    def edit_answer(self, row: OutboxRow, text: str, text_format: str) -> bool:
        """Replaces Claude's last answer on a card, for `edit_message`. Returns False if the text cannot go there."""
        incident = self.store.incidents.get(row.incident)
        card = self.store.incident_cards.get(row.incident)
        if not incident or not card:
            return False
        *earlier, last = (CardAnswer(*each) for each in card.answers)
        card = card._replace(answers=[*earlier, CardAnswer(last.reply, text, text_format)])
        if not self._has_room(incident, card, self.bridges[row.bridge], row.address):
            return False
        self.store.events.revise_reply(last.reply, text)
        self._redraw(card)
        return True

    def author_of_answer(self, row: OutboxRow) -> int | None:
        """Returns the session whose answer this message shows, if it is a card that shows one."""
        card = self.store.incident_cards.get(row.incident) if self.store.incidents.get(row.incident) else None
        return card.author_shown_in(row.bridge, row.address) if card else None

    def review(self) -> float:
        """Edits the cards that are out of date, and returns when the hub should call it again."""
        for card in self.store.incident_cards.due(self.store.clock.steady(), REDRAWN_AT_ONCE):
            self._redraw(card)
        due_at = self.store.incident_cards.next_due_at()
        return NEVER if due_at is None else due_at

    def replace_if_it_has_an_answer(self, row: OutboxRow) -> None:
        """Sends a card again after an edit of it has failed, as when it was deleted, so that no answer is lost."""
        if self.author_of_answer(row):
            self.store.commit_soon(partial(self.show, row.incident, f"{row.bridge}:{row.address}"))

    def _incidents_answered(self, alerts: Sequence[int], chat_id: str) -> list[IncidentRow]:
        """Returns the incidents of these alerts, worst first, if there are few and their cards are in this chat."""
        if len(alerts) > 100 * MOST_CARDS_AT_ONCE:
            return []
        by_alert = self.store.incidents.of_events(alerts)
        if len(by_alert) < len(alerts) or len(set(by_alert.values())) > MOST_CARDS_AT_ONCE:
            return []
        incidents = self.store.incidents.among(set(by_alert.values()))
        return incidents if all(each.audience == chat_id for each in incidents) else []

    def _card_in(self, incident: IncidentRow, handle: BridgeHandle, chat: str) -> OutboxRow | None:
        for row in self.store.outbox.on_topic(topic_of_card(incident.seq)):
            if row.bridge == handle.name and chat in (row.address, row.chat) and row.state != "failed":
                return row
        return None

    def _can_edit(self, row: OutboxRow | None) -> bool:
        """Returns whether a card can be changed. Where messages cannot be edited, not even a queued one is, since it
        may be on its way.
        """
        handle = self.bridges.get(row.bridge) if row else None
        if not row or not handle or not handle.has_settings:
            return False
        # Someone who is no longer an approver must not go on reading about the incident through edits.
        is_barred = row.audience == "approver" and row.address not in gate.last_known_approvers(handle)
        return handle.has(Edits) and row.message_id != "" and not is_barred

    def _redraw(self, card: CardRow) -> None:
        now = self.store.clock.steady()
        incident = self.store.incidents.get(card.incident)
        rows = self.store.outbox.on_topic(topic_of_card(card.incident))
        self.store.incident_cards.save(card._replace(drawn_at=now, redraw_at=None))
        for row in rows:
            if incident and row.state != "failed" and self._can_edit(row):
                before = row.message
                after = self._drawn(incident, card, self.bridges[row.bridge], row.address)
                if (after.text, after.spans, after.buttons) != (before.text, before.spans, before.buttons):
                    self.store.outbox.revise(row, replace(after, silent=before.silent))

    def _has_room(self, incident: IncidentRow, card: CardRow, handle: BridgeHandle, chat: str) -> bool:
        answers = [CardAnswer(*each) for each in card.answers]
        if sum(len(each.text) for each in answers) > LONGEST_ANSWER:
            return False
        if any(each.format not in ("markdown", "text") for each in answers):
            return False
        if not handle.bridge.limits.keeps_tabs and any("\t" in each.text for each in answers):
            return False
        body = self._body(incident, card, handle, chat, is_brief=True)
        return _in_one_message(handle, body, Outgoing(chat, kind="notice"), reserve=ROOM_TO_GROW) is not None

    def _drawn(self, incident: IncidentRow, card: CardRow, handle: BridgeHandle, chat: str) -> Outgoing:
        """Returns the card as one message. If it is too long for that, the details of the failure are left out."""
        like = Outgoing(chat, kind="notice", buttons=self._buttons(incident, handle))
        whole = _in_one_message(handle, self._body(incident, card, handle, chat, is_brief=False), like)
        return whole or next(composing.parts(handle, self._body(incident, card, handle, chat, is_brief=True), like))

    def _buttons(self, incident: IncidentRow, handle: BridgeHandle) -> tuple[Button, ...]:
        has_buttons = handle.bridge.limits.buttons >= 2 and handle.bridge.can_approve()
        return buttons_for(incident, self.store.clock.steady()) if has_buttons else ()

    def _body(
        self, incident: IncidentRow, card: CardRow, handle: BridgeHandle, chat: str, *, is_brief: bool
    ) -> RichText:
        store = self.store
        state = incident.state(store.clock.steady())
        chat_id = f"{handle.name}:{chat}"
        answers = [CardAnswer(*each) for each in card.answers] if card.answer_chat == chat_id else []
        project = label(store, self.sessions, card.session, handle.name, chat) if answers else ""
        heading = RichText(f"{project}{_ICONS[state]} {wording.title(incident)}").styled("bold")
        stands = wording.as_sentence(wording.how_it_stands(store, incident))
        lines: list[RichText | str] = [f"{stands} Incident {incident.incident_id}, from {incident.source}."]
        if not is_brief:
            lines += (f"• {each}" for each in wording.failing_parts(store, incident))
            lines += with_local_times(incident.detail), _as_link(incident.link)
        lines.append(wording.as_sentence(wording.who_has_it(store, incident)))
        lines.append(wording.as_sentence(wording.how_its_fix_stands(store, incident)))
        if state == "open" and incident.escalated:
            lines.append("Nobody has acknowledged it.")
        is_answered_here = bool(answers) and card.event == incident.sent_event
        lines.append(masked(self._how_far_claude_is(incident, chat_id, is_answered_here=is_answered_here)))
        if state == "open" and handle.bridge.can_approve() and not self._buttons(incident, handle):
            lines.append(f"An approver can send “/ack {incident.incident_id}” or “/mute 1h {incident.incident_id}”.")
        paragraphs = [join([heading, *filter(None, lines)], "\n")]
        if answers:
            author = RichText("Claude:" if is_answered_here else "Claude, about an earlier alert:").styled("bold")
            first, *others = (composing.as_rich_text(each.text, each.format) for each in answers)
            paragraphs += join([author, first], "\n"), *others
        return join(paragraphs, "\n\n")

    def _how_far_claude_is(self, incident: IncidentRow, chat_id: str, *, is_answered_here: bool) -> str:
        """Returns a sentence on the last alert that was queued for Claude, or nothing if its answer says it all."""
        alert = self.store.events.get(incident.sent_event)
        if not alert or alert.outcome == "superseded":
            return ""
        is_its_chat = chat_id == alert.answer_in
        why = self.waits.why(alert)
        if why:
            # The remedy may name a folder, so the chats that an escalation tells are given only the reason.
            cause = why.reason if chat_id in incident.escalate_to and not is_its_chat else str(why)
            if may_still_be_read(alert):
                return wording.as_sentence(cause)
            if why.kind is WaitKind.ENDED:
                return f"It did not reach Claude: {cause}."
            is_overdue = self.store.clock.steady() >= alert.queued_at + self.config_file.hub.escalate_s
            if why.kind is WaitKind.NO_SESSION or is_overdue:
                return f"It is waiting for Claude: {cause}."
            return "It is on its way to Claude."
        if alert.outcome and alert.outcome not in ("answered", "read"):
            retry_hint = " To try again, reply to this message." if alert.outcome == "failed" and is_its_chat else ""
            return in_words(alert.outcome, alert.outcome_detail) + retry_hint
        if is_answered_here:
            return ""
        if alert.state != "answered" and not alert.outcome:
            return "Claude has read it, and has not answered yet."
        if is_its_chat:
            return "Claude's answer is in another message."
        return "Claude has answered. Its answer is not shown in this chat."


def _as_link(address: str) -> RichText | str:
    is_a_web_address = address.startswith(("https://", "http://")) and " " not in address
    return RichText(address).styled("link", address) if is_a_web_address else address


def _in_one_message(handle: BridgeHandle, body: RichText, like: Outgoing, reserve: int = 0) -> Outgoing | None:
    """Returns the text as a message, or None if it would take more than one."""
    pieces = composing.parts(handle, body, like, reserve=reserve)
    first = next(pieces)
    return first if next(pieces, None) is None else None
