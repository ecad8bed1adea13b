"""Carries out what the page's one user, its owner, does: sending a message, editing one, reacting or pressing a button.

The WebSocket and `POST /upload` both call this module. Each action goes to the core first. It is added to the stored
conversation, from which every tab reads it, only once the core has it.
"""

from collections.abc import Iterator
from itertools import islice

from channelkit import Author, Core, Event, Message, Receipt, Rejected, Tap
from channelkit_bridges.fakechat import frames
from channelkit_bridges.fakechat.conversation import CLAUDE_ID_PREFIX, ConversationLog, Frame
from channelkit_bridges.fakechat.files import UploadedForm, file_fields
from channelkit_bridges.fakechat.settings import OWNER
from channelkit_bridges.http_server import HttpRefusal

_EVENTS_SEARCHED_FOR_A_CHOICE = 200
"""The event for a choice may not be the newest one, because alerts can be stored in the same commit."""
_QUOTED_AUTHOR = Author(OWNER)
"""The author that is reported for every quoted message, so that the core lets the quote reach Claude.

That is safe because only the owner and Claude write on the page.
"""


class OwnerActions:
    """Passes the owner's actions to the core, and records them in the conversation."""

    def __init__(self, core: Core, bridge_name: str) -> None:
        self._core = core
        self._bridge_name = bridge_name
        self._conversation = ConversationLog(core)

    async def perform(self, frame: frames.ClientFrame) -> Frame:
        """Does what the frame asks, and returns the fields of its acknowledgement.

        Raises `HttpRefusal` if the request is wrong, or `Unavailable` if it may succeed later.
        """
        match frame:
            case frames.MessageFrame():
                return await self.send_message(frame, UploadedForm())
            case frames.EditFrame():
                return await self._edit(frame)
            case frames.ReactionFrame():
                return await self._react(frame)
            case frames.TapFrame():
                return await self._tap(frame)
        return {}

    async def send_message(self, frame: frames.MessageFrame, form: UploadedForm) -> Frame:
        """Sends a message with the form's files. Those are deleted if the message is malformed or cannot be stored."""
        try:
            if not frame.text.strip() and not form.files:
                raise HttpRefusal(400, "text: must not be blank")
            if frame.id.startswith(CLAUDE_ID_PREFIX):
                raise HttpRefusal(400, f"id: must not start with {CLAUDE_ID_PREFIX}")
            quote_fields = self._conversation.quote_fields(frame.reply_to)
            message = Message(
                frame.text,
                sender=OWNER,
                chat=OWNER,
                id=frame.id,
                attachments=tuple(form.files),
                reply_to=frame.reply_to,
                reply_to_text=quote_fields.get("quote", ""),
                reply_to_author=_QUOTED_AUTHOR if quote_fields else None,
                to=frame.to,
            )
            receipt = await self._receive(message)
        except Exception:
            form.delete_files()
            raise
        # A duplicate is added too, because the hub may have died after storing the event and before adding it here.
        # If the conversation already has this ID, `add` changes nothing and returns the earlier message.
        content = {"text": frame.text, "eventId": receipt.event_id, **quote_fields, **file_fields(form.files)}
        if frame.to:
            content["to"] = frame.to
        stored = await self._conversation.add("msg", frame.id, "user", content)
        if receipt.status == "duplicate" and stored.get("files") != content.get("files"):
            # The conversation refers to the files of the earlier upload, so nothing needs these.
            form.delete_files()
        if _text_and_files(stored) != _text_and_files(content):
            raise HttpRefusal(409, "id: another message already has this ID, so this one was not sent")
        return _acknowledgement(receipt)

    async def _receive(self, message: Message) -> Receipt:
        """Passes a new message to the core. Raises `HttpRefusal` if it cannot go to the conversation that it names."""
        try:
            receipt = await self._core.receive(message)
        except Rejected as refusal:
            raise HttpRefusal(400, str(refusal)) from None
        if message.to and receipt.status == "forbidden":
            raise HttpRefusal(403, receipt.detail)
        return receipt

    async def _edit(self, frame: frames.EditFrame) -> Frame:
        earlier = self._conversation.find_message(frame.id)
        if not earlier or earlier["from"] != "user":
            raise HttpRefusal(404, "id: you have sent no such message")
        if not frame.text.strip():
            raise HttpRefusal(400, "text: must not be blank")
        if frame.text == earlier["text"]:
            return _acknowledgement(Receipt("duplicate", earlier["eventId"]))
        message = Message(frame.text, sender=OWNER, chat=OWNER, id=frame.id, edited=True, sent_at=self._core.now())
        receipt = await self._core.receive(message)
        await self._conversation.add("edit", frame.id, "user", {"text": frame.text, "eventId": receipt.event_id})
        return _acknowledgement(receipt)

    async def _react(self, frame: frames.ReactionFrame) -> Frame:
        if not self._conversation.find_message(frame.id):
            raise HttpRefusal(404, "id: this chat has no such message")
        # A reaction that was never added is treated like one that has been removed.
        previous = self._conversation.last_user_reaction(frame.id, frame.emoji) or {"removed": True, "seq": 0}
        if previous.get("removed", False) == frame.remove:
            return _acknowledgement(Receipt("duplicate"))
        message = Message(
            f"(took back the reaction {frame.emoji})" if frame.remove else f"(reacted {frame.emoji})",
            sender=OWNER,
            chat=OWNER,
            # The key names the previous change, so that adding a reaction again later is not taken for a duplicate.
            dedupe_keys=(f"reaction {frame.id} {frame.emoji} after {previous['seq']}",),
            expects_answer=False,
            reply_to=frame.id,
            reply_to_text=self._conversation.quote_fields(frame.id)["quote"],
            reply_to_author=_QUOTED_AUTHOR,
        )
        receipt = await self._core.receive(message)
        await self._conversation.add("reaction", frame.id, "user", {"emoji": frame.emoji, "removed": frame.remove})
        return _acknowledgement(receipt)

    async def _tap(self, frame: frames.TapFrame) -> Frame:
        answer = await self._core.tap(Tap(frame.data, sender=OWNER, chat=OWNER, text=frame.text))
        await self._add_latest_choice()
        return {"text": answer}

    async def _add_latest_choice(self) -> None:
        """Adds the owner's latest choice to the conversation, unless it is there already.

        When the owner presses one of the choices that Claude offered, the core stores it as a message from the owner.
        The page should show it like any other, with its delivery state.
        """
        for event in islice(_newest_events(self._core), _EVENTS_SEARCHED_FOR_A_CHOICE):
            if event.bridge == self._bridge_name and event.meta.get("choice"):
                quote_fields = self._conversation.quote_fields(event.meta.get("reply_to_message_id", ""))
                content = {"text": event.content, "eventId": event.event_id, **quote_fields}
                await self._conversation.add("msg", event.event_id, "user", content)
                return


def _newest_events(core: Core) -> Iterator[Event]:
    """Yields every bridge's events, newest first. It reads one at a time, since each comes with its replies in full."""
    before = ""
    while found := core.events(before=before, limit=1):
        yield found[0]
        before = found[0].event_id


def _text_and_files(message: Frame) -> object:
    """Returns the parts of a message that must be equal for another with the same ID to count as a repeat of it."""
    return message["text"], [(file["name"], file["size"]) for file in message.get("files", ())]


def _acknowledgement(receipt: Receipt) -> Frame:
    return {"status": receipt.status, "eventId": receipt.event_id, "text": receipt.detail}
