"""Handles button presses.

A button's data comes back from the platform, and so could be forged. It is only used to look something up, and the
sender is checked again. Its first letter says what it is: `p` for a prompt, `q` for a question, `c` for one of a
reply's choices, `s` for a session in `/sessions`, `r` for a denial with a reason, `i` for an incident, `t` for a task
in `/tasks`, and `f` for a failed event.
"""

import re
from dataclasses import dataclass, replace

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.errors import Rejected
from channelkit.api.messages import Message, Tap
from channelkit.approvals.verdicts import Verdicts
from channelkit.delivery import destinations
from channelkit.inbound import failed_events
from channelkit.inbound.chat_commands import show_diff, use_session
from channelkit.inbound.commands import ONLY_APPROVERS, Commands
from channelkit.inbound.event_writer import EventWriter
from channelkit.outbound import choices
from channelkit.sessions.session import Sessions
from channelkit.sessions.turn import Phase
from channelkit.store.store import Store

NOT_LIVE = "That button no longer works."
_DATA = re.compile(
    r"""[pq]:(?P<token>[0-9a-f]{24}):(?P<action>\w{1,8})  # A card's button.
    | (?P<kind>[csritf]):(?P<seq>\d{1,18}):(?P<which>\w{1,3})  # Any other button.
    """,
    re.ASCII | re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class Taps:
    """Takes the button presses of every bridge."""

    _store: Store
    _sessions: Sessions
    _event_writer: EventWriter
    _commands: Commands
    _verdicts: Verdicts

    async def receive(self, handle: BridgeHandle, tap: Tap) -> str:
        """Acts on a press, and returns a short line to show to whoever pressed it."""
        data = _DATA.fullmatch(tap.data)
        if data and data["token"]:
            await self._verdicts.await_sessions(handle, tap, data["token"])
        try:
            return await self._store.commit(lambda: self._act(handle, tap, data))
        except Rejected as refusal:
            return str(refusal)

    def _act(self, handle: BridgeHandle, tap: Tap, data: re.Match[str] | None) -> str:
        if not gate.admits(handle, tap.sender, tap.room):
            return "You are not allowed to use this bot."
        if not data:
            return NOT_LIVE
        if data["token"]:
            return self._decide(handle, tap, data["token"], data["action"])
        if data["kind"] == "r":
            return self._deny_with_reason(handle, tap, int(data["seq"]))
        if data["kind"] == "c":
            return self._choose(handle, tap, int(data["seq"]))
        barred = gate.refusal(handle, tap.sender, ONLY_APPROVERS)
        if barred:
            return barred
        if data["kind"] == "i":
            return self._commands.parts.incidents.tapped(handle, tap, int(data["seq"]), data["which"])
        if data["kind"] == "f":
            return failed_events.tapped(self._store, int(data["seq"]), data["which"])
        if data["kind"] == "t":
            return self._act_on_task(handle, tap, int(data["seq"]), data["which"])
        session = self._sessions.get_present(int(data["seq"]))
        if not session:
            return "That session has ended."
        self._store.chats.note_owner(handle.name, tap.chat, tap.sender, tap.room, tap.sender_name)
        return use_session(self._commands.parts, handle, tap.chat, session.name)

    def _act_on_task(self, handle: BridgeHandle, tap: Tap, seq: int, action: str) -> str:
        parts = self._commands.parts
        task = self._store.tasks.get(seq)
        if not task:
            return NOT_LIVE
        if action == "dif":
            return show_diff(parts, handle, tap.sender, task) or "Its changes will come in private."
        worker = self._sessions.of_task(task)
        if action == "stp":
            if not worker or not worker.saved.worker or worker.turn.phase is Phase.IDLE:
                return f"The task “{task.name}” is not in a turn."
            parts.workers.stop(task.seq, tap.sender_name or tap.sender)
            return f"Stopping the task “{task.name}”."
        change = self._store.changes.latest_of(task.seq)
        prompts = self._store.prompts.unclosed(worker.seq) if worker else []
        tokens = {each.token for each in (*prompts, change) if each}
        count = sum(parts.approver_cards.repeat_for(handle, tap.sender, token) for token in tokens)
        return "I have sent you its card in private." if count else f"The task “{task.name}” has no open card."

    def _decide(self, handle: BridgeHandle, tap: Tap, token: str, action: str) -> str:
        result = self._verdicts.tap(handle, tap, token, action)
        given = Message(tap.text, tap.sender, tap.chat, sender_name=tap.sender_name, room=tap.room)
        self._event_writer.pass_on_reason(handle, given, result)
        return result.receipt.detail

    def _deny_with_reason(self, handle: BridgeHandle, tap: Tap, seq: int) -> str:
        reason = self._store.prompts.reason(seq)
        prompt = self._verdicts.latest(reason.token) if reason else None
        if not reason or not prompt:
            return NOT_LIVE
        return self._decide(handle, replace(tap, text=reason.text), prompt.token, "deny")

    def _choose(self, handle: BridgeHandle, tap: Tap, batch: int) -> str:
        """Sends one of a reply's `choices` to the session that offered it, as a message. Only the first press
        counts.
        """
        here = [
            row
            for row in self._store.outbox.batch(batch)
            if row.bridge == handle.name and tap.chat in (row.address, row.chat)
        ]
        origin = self._store.sessions.origin(here[0].session) if here else None
        if origin and not origin.worker and not self._sessions.get_present(origin.session):
            return f"The session “{origin.name}” has ended, so nothing was sent."
        pressed = [(row, each.label) for row in here for each in row.message.buttons if each.data == tap.data]
        if not pressed or not origin:
            return NOT_LIVE
        row, label = pressed[0]
        key = f"choice\x1f{batch}"
        if self._store.dedupe.seq_of(handle.name, key):
            return "A choice has already been made."
        self._store.chats.note_owner(handle.name, tap.chat, tap.sender, tap.room, tap.sender_name)
        chosen = Message(label, tap.sender, tap.chat, sender_name=tap.sender_name, room=tap.room, dedupe_keys=(key,))
        quoting = replace(
            chosen, meta={"choice": "true"}, reply_to=row.message_id or "", reply_to_text=row.message.text
        )
        self._event_writer.admit(handle, quoting, destinations.of_our_message(self._store, self._sessions, row))
        choices.close(self._store, handle, row, f"→ {label}")
        return f"Sent: {label}"
