"""Hands messages, edits, reactions and button presses to the core."""

from dataclasses import replace

from channelkit import Author, BoundedDict, Core, Message, Tap
from channelkit_bridges.slack import blocks, reading
from channelkit_bridges.slack.app import Json
from channelkit_bridges.slack.block_text import plain
from channelkit_bridges.slack.chats import Chat
from channelkit_bridges.slack.workspace import Workspace
from channelkit_bridges.unreadable import mark_unreadable

MOST_OWN_KEPT = 5000


class Inbound:
    def __init__(self, workspace: Workspace, core: Core) -> None:
        self._workspace, self._bot, self._core = workspace, workspace.bot, core
        self._own = BoundedDict[tuple[str, str], tuple[str, str]](MOST_OWN_KEPT)
        """`as_sent` for the bot's latest messages, by channel and timestamp. It serves when a look-up fails."""

    async def event(self, event: Json) -> None:
        match event:
            case {"type": "message", "subtype": "message_changed", "channel": str(channel), "message": dict(posted)}:
                await self._revision(channel, posted, event.get("previous_message"))
            case {"type": "app_mention", "channel": str(channel), "edited": _}:
                await self._revision(channel, event, None)
            case {"type": "message" | "app_mention", "channel": str(channel)}:
                await self.message(channel, event)
            case {"type": "reaction_added", "item": {"type": "message"}} if event.get("item_user") == self._bot.user_id:
                await self._reaction(event)

    async def message(self, channel: str, posted: Json) -> None:
        if reading.is_own(self._bot, posted):
            self._own[channel, posted["ts"]] = reading.as_sent(channel, posted)
        await self._pass_on(await self._workspace.read(channel, posted))

    async def press(self, payload: Json) -> tuple[Chat, str, str]:
        """Returns where to answer, whom, and with what."""
        user, action = payload["user"], payload["actions"][0]
        chat = reading.chat_of(payload["channel"]["id"], payload.get("message") or {})
        sender = reading.sender_id(self._bot, user["id"], user.get("team_id"))
        tap = Tap(str(action.get("value")), sender, str(chat), sender_name=user.get("username") or "", room=chat.room)
        return chat, user["id"], await self._core.tap(tap)

    async def _revision(self, channel: str, posted: Json, previous: Json | None) -> None:
        if reading.is_revised(posted, previous) and (message := await self._workspace.read(channel, posted)):
            await self._pass_on(reading.as_revision(message, posted, previous))

    async def _pass_on(self, message: Message | None) -> None:
        if not message or not message.sender:
            return
        # Nothing is looked up for a stranger, which spares the rate limit.
        if message.reply_to and self._core.admits(message.sender, message.room, bot=message.bot):
            message = await self._in_thread(message)
        receipt = await self._core.receive(mark_unreadable(message))
        if receipt.status == "accepted":
            await self._workspace.follow(Chat.parse(message.chat))

    async def _in_thread(self, message: Message) -> Message:
        chat = Chat.parse(message.chat)
        followed = message.chat in self._workspace.threads and not message.bot
        message = replace(message, mentioned=message.mentioned or followed)
        posted = await self._workspace.find(*chat)
        if sent := self._as_sent(chat.channel, chat.thread, posted):
            message = replace(message, reply_to_chat=sent[0], reply_to=sent[1])
        if not posted or not (first := await self._workspace.read(chat.channel, posted)):
            return message
        if first.sender:  # Slack does not always give `parent_user_id`.
            message = replace(message, reply_to_chat=first.chat)
        author = Author(first.sender, bot=first.bot, own=not first.sender)
        # Every reply quotes the same message, so after the first its files are only offered.
        files = tuple(replace(file, eager=False) if followed else file for file in first.attachments)
        return replace(message, reply_to_text=first.text, reply_to_author=author, reply_to_attachments=files)

    def _as_sent(self, channel: str, ts: str, posted: Json | None) -> tuple[str, str] | None:
        """None unless the message is known to be the bot's. `posted` is the message, if Slack gave it."""
        if posted and reading.is_own(self._bot, posted):
            return reading.as_sent(channel, posted)
        return self._own.get((channel, ts))

    async def _reaction(self, event: Json) -> None:
        """Only on the bot's own messages. A reaction never answers a prompt."""
        channel, ts = event["item"]["channel"], event["item"]["ts"]
        team = (await self._workspace.with_team(channel, event)).get("user_team")
        sender = reading.sender_id(self._bot, event["user"], team)
        room = Chat(channel).room
        if sender == self._bot.user_id or not self._core.admits(sender, room):
            return
        posted = await self._workspace.find(channel, ts) or {}
        if blocks.is_prompt(posted):
            return
        chat, message_id = self._as_sent(channel, ts, posted) or (channel, ts)
        message = Message(
            f"(reacted with :{event['reaction']}:)",
            sender,
            chat,
            sender_name=await self._workspace.name(sender),
            meta={"reaction": event["reaction"]},
            dedupe_keys=(f"{channel}/{ts}/{sender}/{event['reaction']}/{event.get('event_ts')}",),
            room=room,
            mentioned=True,
            expects_answer=False,
            reply_to=message_id,
            reply_to_text=plain(posted.get("text") or ""),
            reply_to_author=Author(own=True),
        )
        await self._core.receive(message)
