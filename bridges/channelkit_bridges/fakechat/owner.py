"""What the page's owner does. Each act goes to the core first, and into the transcript once the core has it."""

from collections.abc import Iterator
from itertools import islice

from channelkit import Author, Core, Event, Message, Receipt, Tap
from channelkit_bridges.fakechat import frames
from channelkit_bridges.fakechat.files import Upload, listing
from channelkit_bridges.fakechat.settings import OWNER
from channelkit_bridges.fakechat.transcript import CLAUDE_PREFIX, Frame, Transcript
from channelkit_bridges.http_server import HttpRefusal

# Alerts can be stored in the same commit as a choice.
_EVENTS_AROUND_A_CHOICE = 200
# Nobody else writes on the page, so whatever is quoted there may reach Claude.
_OWNER_OR_CLAUDE = Author(OWNER)


class Owner:
    def __init__(self, core: Core, bridge: str) -> None:
        self._core = core
        self._bridge = bridge
        self._transcript = Transcript(core)

    async def act(self, frame: frames.Incoming) -> Frame:
        """Returns the fields of the acknowledgement."""
        match frame:
            case frames.Say():
                return await self.say(frame, Upload())
            case frames.Edit():
                return await self._edit(frame)
            case frames.React():
                return await self._react(frame)
            case frames.Press():
                return await self._press(frame)
        return {}

    async def say(self, said: frames.Say, upload: Upload) -> Frame:
        try:
            if not said.text.strip() and not upload.files:
                raise HttpRefusal(400, "text: must not be blank")
            if said.id.startswith(CLAUDE_PREFIX):
                raise HttpRefusal(400, f"id: must not start with {CLAUDE_PREFIX}")
            quoting = self._transcript.quoting(said.reply_to)
            message = Message(
                *(said.text, OWNER, OWNER),
                id=said.id,
                attachments=tuple(upload.files),
                reply_to=said.reply_to,
                reply_to_text=quoting.get("quote", ""),
                reply_to_author=_OWNER_OR_CLAUDE if quoting else None,
            )
            receipt = await self._core.receive(message)
        except Exception:
            upload.discard()
            raise
        # Also for a duplicate: the hub may have died between storing the event and this line.
        content = {"text": said.text, "eventId": receipt.event_id, **quoting, **listing(upload.files)}
        stored = await self._transcript.add("msg", said.id, "user", content)
        if receipt.status == "duplicate" and stored.get("files") != content.get("files"):
            upload.discard()
        if _substance(stored) != _substance(content):
            raise HttpRefusal(409, "id: another message already has this ID, so this one was not sent")
        return _acknowledging(receipt)

    async def _edit(self, edit: frames.Edit) -> Frame:
        earlier = self._transcript.find(edit.id)
        if not earlier or earlier["from"] != "user":
            raise HttpRefusal(404, "id: you have sent no such message")
        if not edit.text.strip():
            raise HttpRefusal(400, "text: must not be blank")
        if edit.text == earlier["text"]:
            return _acknowledging(Receipt("duplicate", earlier["eventId"]))
        message = Message(edit.text, OWNER, OWNER, id=edit.id, edited=True, sent_at=self._core.now())
        receipt = await self._core.receive(message)
        await self._transcript.add("edit", edit.id, "user", {"text": edit.text, "eventId": receipt.event_id})
        return _acknowledging(receipt)

    async def _react(self, reaction: frames.React) -> Frame:
        if not self._transcript.find(reaction.id):
            raise HttpRefusal(404, "id: this chat has no such message")
        last = self._transcript.last_reaction(reaction.id, reaction.emoji) or {"removed": True, "seq": 0}
        if last.get("removed", False) == reaction.remove:
            return _acknowledging(Receipt("duplicate"))
        message = Message(
            *(f"({'took back the reaction' if reaction.remove else 'reacted'} {reaction.emoji})", OWNER, OWNER),
            dedupe_keys=(f"reaction {reaction.id} {reaction.emoji} after {last['seq']}",),
            expects_answer=False,
            reply_to=reaction.id,
            reply_to_text=self._transcript.quoting(reaction.id)["quote"],
            reply_to_author=_OWNER_OR_CLAUDE,
        )
        receipt = await self._core.receive(message)
        content = {"emoji": reaction.emoji, "removed": reaction.remove}
        await self._transcript.add("reaction", reaction.id, "user", content)
        return _acknowledging(receipt)

    async def _press(self, press: frames.Press) -> Frame:
        answer = await self._core.tap(Tap(press.data, OWNER, OWNER, text=press.text))
        # The core turns a choice into a message of the owner's. It belongs in the transcript, with its state.
        for event in islice(_newest_events(self._core), _EVENTS_AROUND_A_CHOICE):
            if event.bridge == self._bridge and event.meta.get("choice"):
                quoting = self._transcript.quoting(event.meta.get("reply_to_message_id", ""))
                content = {"text": event.content, "eventId": event.event_id, **quoting}
                await self._transcript.add("msg", event.event_id, "user", content)
                break
        return {"text": answer}


def _newest_events(core: Core) -> Iterator[Event]:
    """One at a time, since each comes with its whole replies."""
    before = ""
    while found := core.events(before=before, limit=1):
        yield found[0]
        before = found[0].event_id


def _substance(message: Frame) -> object:
    return message["text"], [(file["name"], file["size"]) for file in message.get("files", ())]


def _acknowledging(receipt: Receipt) -> Frame:
    return {"status": receipt.status, "eventId": receipt.event_id, "text": receipt.detail}
