"""A reason for a denial that no hook could carry reaches Claude as a message. It works within a change."""

from dataclasses import replace

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.messages import Message
from channelkit.approvals.verdicts import Ruling
from channelkit.inbound.admission import Admission


def pass_on(admission: Admission, handle: BridgeHandle, given: Message, ruling: Ruling) -> None:
    if not (ruling.pass_on and (session := ruling.session)):
        return
    if session.serves(handle.name):
        plain = replace(given, expects_answer=False, digest_key="", reply_to_text="", answer_in="", session="")
        admission.store_at_once(replace(plain, text=ruling.pass_on), session, handle)
    else:  # It relays prompts here only because of a route's `reply_to`.
        admission.store_at_once(Message(ruling.pass_on, given.sender, sender_name=given.sender_name), session)
