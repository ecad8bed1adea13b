"""Button presses. Their data comes from outside, so nothing in it is trusted."""

import re
from dataclasses import replace

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Edits
from channelkit.api.errors import Rejected
from channelkit.api.messages import Message, Tap
from channelkit.inbound.commands import ONLY_APPROVERS
from channelkit.inbound.intake import Intake
from channelkit.outbound import payloads
from channelkit.outbound.composing import fits
from channelkit.sessions.session import Sessions

NOT_LIVE = "That button is no longer live."
_DATA = re.compile(
    r"(?P<kind>[pq]):(?P<token>[0-9a-f]{24}):(?P<action>\w{1,8})|(?P<numbered>[cs]):(?P<seq>\d{1,18}):(?P<choice>\w{1,3})",
    re.ASCII,
)


async def handle(intake: Intake, sessions: Sessions, handle: BridgeHandle, tap: Tap) -> str:
    if not gate.admits(handle, tap.sender, tap.room):
        return "You are not allowed to use this bot."
    if not (data := _DATA.fullmatch(tap.data)):
        return NOT_LIVE
    try:
        if data["kind"]:
            answer = await intake.verdicts.tap(handle, tap, data["kind"], data["token"], data["action"])
        elif data["numbered"] == "c":
            answer = _choose(intake, handle, tap, int(data["seq"]), data["choice"])
        elif tap.sender not in gate.approvers(handle):
            answer = ONLY_APPROVERS
        elif session := sessions.get(int(data["seq"])):
            gate.note_chat(intake.db, handle.name, tap.chat, tap.sender, tap.room)
            answer = intake.commands.use(handle, tap.chat, session.name)
            intake.router.wake()
        else:
            answer = "That session has ended."
    except Rejected as refusal:
        return str(refusal)
    await intake.db.durable()
    return answer


def _choose(intake: Intake, handle: BridgeHandle, tap: Tap, batch: int, choice: str) -> str:
    """One of `reply`'s `choices`. It reaches the session that offered it, once."""
    offers = [
        row
        for row in intake.outbox.batch(batch)
        if row["bridge"] == handle.name and tap.chat in (row["address"], row["chat"])
    ]
    for row in offers:
        offer = payloads.load(row["payload"])
        if button := next((button for button in offer.buttons if button.data == f"c:{batch}:{choice}"), None):
            break
    else:
        return NOT_LIVE
    key = f"choice\x1f{batch}"
    if intake.db.value("SELECT 1 FROM dedupe WHERE bridge = ? AND key = ?", handle.name, key):
        return "A choice has already been made."
    gate.note_chat(intake.db, handle.name, tap.chat, tap.sender, tap.room)
    message = Message(
        button.label,
        tap.sender,
        tap.chat,
        sender_name=tap.sender_name,
        room=tap.room,
        meta={"choice": "true"},
        dedupe_keys=(key,),
        reply_to=row["message_id"] or "",
        reply_to_text=offer.text,
    )
    intake.store(handle, message, row["session"])
    if handle.has(Edits):
        marked = replace(offer, text=f"{offer.text}\n→ {button.label}", buttons=())
        intake.outbox.revise(row, marked if fits(handle, marked) and not offer.markup else replace(offer, buttons=()))
    return f"Sent: {button.label}"
