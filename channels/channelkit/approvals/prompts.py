"""The store of prompts, and their copies in approvers' chats. Methods only write, like the outbox's."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Edits
from channelkit.api.messages import Button, Outgoing
from channelkit.approvals import cards
from channelkit.counters import Counters
from channelkit.outbound import payloads
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.session import Session
from channelkit.store.database import Database, Row

MOST_OPEN_PER_SESSION = 50
ID_LETTERS = "abcdefghijkmnopqrstuvwxyz"


class Prompts:
    def __init__(self, db: Database, slots: dict[str, BridgeHandle], outbox: Outbox, counters: Counters) -> None:
        self._db = db
        self._bridges = slots
        self._outbox = outbox
        self._counters = counters

    def get(self, token: str) -> Row | None:
        return self._db.row("SELECT * FROM prompts WHERE token = ?", token)

    def with_id(self, request_id: str) -> list[Row]:
        return self._db.rows("SELECT * FROM prompts WHERE request_id = ? ORDER BY seq DESC LIMIT 100", request_id)

    def unsettled(self, session: Session | None = None) -> list[Row]:
        """Those that are open, or whose verdict is not yet known to have taken effect."""
        if session is None:
            return self._db.rows("SELECT * FROM prompts WHERE NOT final")
        return self._db.rows("SELECT * FROM prompts WHERE NOT final AND session = ? ORDER BY seq", session.seq)

    def bridges_of(self, session: Session) -> list[BridgeHandle]:
        """Where a session's prompts go: the bridges that it serves, and those that their alerts are answered on."""
        served = [self._bridges[name] for name in session.memory.serves if name in self._bridges]
        names = [name for handle in served if handle.bound for name in (handle.name, *handle.bridge.companions())]
        return [self._bridges[name] for name in dict.fromkeys(names) if name in self._bridges]

    def has_approvers(self, session: Session) -> bool:
        return any(map(gate.approvers, self.bridges_of(session)))

    def open(self, session: Session, kind: str, request_id: str, tool_name: str, description: str, preview: str) -> Row:
        for surplus in self.unsettled(session)[: 1 - MOST_OPEN_PER_SESSION]:
            self.close(surplus, "closed: too many prompts are waiting", unless_answered=True)
        while not request_id:
            made_up = "".join(secrets.choice(ID_LETTERS) for _ in range(5))
            request_id = "" if self.with_id(made_up) else made_up
        token = secrets.token_hex(12)
        self._db.write(
            """INSERT INTO prompts
               (seq, token, session, session_name, request_id, kind, tool_name, description, preview)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)""",
            *(self._db.next_seq(), token, session.seq, session.name, request_id, kind),
            *(cards.one_line(tool_name, 200), cards.visible(description), cards.visible(preview)),
        )
        self._counters.prompts["opened"] += 1
        prompt = self.get(token)
        assert prompt
        return prompt

    def show(self, session: Session, prompt: Row, buttons: Sequence[Button], how: str) -> None:
        """Send a copy to each approver who has none yet."""
        shown = {(row["bridge"], row["address"]) for row in self._rows(prompt)}
        for handle in self.bridges_of(session):
            for approver in gate.approvers(handle):
                if (handle.name, approver) not in shown:
                    messages = cards.card(handle, approver, prompt, buttons, how)
                    self._outbox.add(handle, messages, "approver", session=session.seq, topic=prompt["token"])

    def was_shown(self, prompt: Row) -> bool:
        return any(rows[-1]["message_id"] is not None for rows in self._copies(prompt))

    def change_buttons(self, prompt: Row, buttons: Sequence[Button]) -> None:
        for rows in self._copies(prompt):
            last = payloads.load(rows[-1]["payload"])
            if last.buttons and self._can_edit(rows[-1]):
                self._outbox.revise(rows[-1], replace(last, buttons=tuple(buttons)))

    def record_verdict(self, prompt: Row, verdict: str, by: str) -> None:
        self._db.write(
            "UPDATE prompts SET verdict = ?, answered_by = ?, closed_at = ? WHERE seq = ?",
            *(verdict, by, self._db.clock.now(), prompt["seq"]),
        )
        self._counters.prompts[verdict] += 1

    def close(self, prompt: Row, outcome: str, *, final: bool = True, unless_answered: bool = False) -> None:
        """`unless_answered`: a prompt that already shows a verdict keeps showing it."""
        outcome = (
            prompt["outcome"]
            if unless_answered and prompt["outcome"]
            else cards.one_line(outcome, cards.LONGEST_OUTCOME)
        )
        self._db.write(
            "UPDATE prompts SET outcome = ?, final = ?, closed_at = coalesce(closed_at, ?) WHERE seq = ?",
            *(outcome, final, self._db.clock.now(), prompt["seq"]),
        )
        if outcome == prompt["outcome"]:
            return
        for rows in self._copies(prompt):
            if self._outbox.withdraw(rows) or rows[-1]["state"] == "failed":
                continue
            last = cards.closed(payloads.load(rows[-1]["payload"]), outcome)
            if self._can_edit(rows[-1]):
                self._outbox.revise(rows[-1], last)
            else:
                notice = Outgoing(rows[-1]["address"], last.text.rpartition("\n")[2], kind="notice", prompt=last.prompt)
                self._outbox.add(self._bridges[rows[-1]["bridge"]], [notice], "sender")

    def close_held(self) -> None:
        """At the start. A question or a plan is answered through a held call, and those ended with the last hub."""
        for prompt in self.unsettled():
            if prompt["kind"] != "permission":
                self.close(prompt, "closed: the hub restarted; use the terminal", unless_answered=True)

    def _rows(self, prompt: Row) -> list[Row]:
        return self._db.rows("SELECT * FROM outbox WHERE topic != '' AND topic = ? ORDER BY seq", prompt["token"])

    def _copies(self, prompt: Row) -> list[list[Row]]:
        return [list(rows) for _, rows in groupby(self._rows(prompt), lambda row: row["batch"])]

    def _can_edit(self, row: Row) -> bool:
        """For a bridge that is not loaded yet, the courier decides: it sends what it cannot edit."""
        handle = self._bridges.get(row["bridge"])
        return handle is None or (handle.has(Edits) and row["message_id"] != "")
