"""Hands Slack's messages, edits, reactions and button presses to the core.

`SlackListener` calls `SlackEventHandler` for each event from the socket, and for each missed message that it finds in
history. The handler adds what the event itself lacks, such as the first message of the thread that a reply is in.
"""

from dataclasses import replace

from channelkit import Author, BoundedDict, Core, Message, Tap
from channelkit_bridges.slack import outgoing_blocks, reading
from channelkit_bridges.slack.addresses import SlackAddress
from channelkit_bridges.slack.app import Json
from channelkit_bridges.slack.incoming_blocks import plain_text
from channelkit_bridges.slack.workspace import SlackWorkspace
from channelkit_bridges.unreadable import mark_unreadable

MOST_OWN_KEPT = 5000


class SlackEventHandler:
    """Decides which of Slack's events the core should see, and translates them. Others are ignored."""

    def __init__(self, workspace: SlackWorkspace, core: Core) -> None:
        self._workspace = workspace
        self._bot = workspace.bot
        self._core = core
        self._own_messages = BoundedDict[tuple[str, str], tuple[str, str]](MOST_OWN_KEPT)
        """The chat and ID that the core has for each of the bot's latest messages, by channel and timestamp.

        These are used when Slack does not answer a look-up.
        """

    async def on_event(self, event: Json) -> None:
        match event:
            case {"type": "message", "subtype": "message_changed", "channel": str(channel), "message": dict(raw)}:
                await self._on_edit(channel, raw, event.get("previous_message"))
            case {"type": "app_mention", "channel": str(channel), "edited": _}:
                await self._on_edit(channel, event, None)
            case {"type": "message" | "app_mention", "channel": str(channel)}:
                await self.on_message(channel, event)
            case {"type": "reaction_added", "item": {"type": "message"}} if event.get("item_user") == self._bot.user_id:
                await self._on_reaction(event)

    async def on_message(self, channel: str, raw: Json) -> None:
        """Passes on a new message. One of the bot's own is only remembered."""
        if reading.is_own(self._bot, raw):
            self._own_messages[channel, raw["ts"]] = reading.as_sent(channel, raw)
        await self._pass_on(await self._workspace.read(channel, raw))

    async def on_press(self, payload: Json) -> tuple[SlackAddress, str, str]:
        """Passes on a button press. Returns the chat, the member who pressed, and the line to show them."""
        user = payload["user"]
        action = payload["actions"][0]
        chat = reading.chat_of(payload["channel"]["id"], payload.get("message") or {})
        sender = reading.sender_id(self._bot, user["id"], user.get("team_id"))
        tap = Tap(str(action.get("value")), sender, str(chat), sender_name=user.get("username") or "", room=chat.room)
        return chat, user["id"], await self._core.tap(tap)

    async def _on_edit(self, channel: str, raw: Json, previous: Json | None) -> None:
        if not reading.is_revised(raw, previous):
            return
        message = await self._workspace.read(channel, raw)
        if message:
            await self._pass_on(reading.as_revision(message, raw, previous))

    async def _pass_on(self, message: Message | None) -> None:
        """Gives a message to the core unless it is the bot's own, and follows its thread if the core accepts it."""
        if not message or not message.sender:
            return
        # The thread is not looked up for a stranger's reply, which spares Slack's rate limit.
        if message.reply_to and self._core.admits(message.sender, message.room, bot=message.bot):
            message = await self._with_thread_context(message)
        receipt = await self._core.receive(mark_unreadable(message))
        if receipt.status == "accepted":
            await self._workspace.follow(SlackAddress.parse(message.chat))

    async def _with_thread_context(self, message: Message) -> Message:
        """Returns a reply in a thread with the thread's first message as its quote, if Slack gives that in time.

        In a thread that the bot already takes part in, a person's reply also counts as a mention.
        """
        chat = SlackAddress.parse(message.chat)
        followed = message.chat in self._workspace.threads and not message.bot
        message = replace(message, mentioned=message.mentioned or followed)
        raw_first = await self._workspace.find(*chat)
        sent = self._as_sent(chat.channel, chat.thread, raw_first)
        if sent:
            sent_chat, sent_id = sent
            message = replace(message, reply_to_chat=sent_chat, reply_to=sent_id)
        first = await self._workspace.read(chat.channel, raw_first) if raw_first else None
        if not first:
            return message
        if first.sender:
            # `reading.read` derives this from `parent_user_id`, but Slack does not always give that field.
            message = replace(message, reply_to_chat=first.chat)
        author = Author(first.sender, bot=first.bot, own=not first.sender)
        # Every reply quotes the same message. Once the thread is followed, its files are downloaded only on request.
        files = tuple(replace(file, eager=False) if followed else file for file in first.attachments)
        return replace(message, reply_to_text=first.text, reply_to_author=author, reply_to_attachments=files)

    def _as_sent(self, channel: str, ts: str, raw: Json | None) -> tuple[str, str] | None:
        """Returns the chat and ID that the core has for a message, or None unless it is known to be the bot's.

        `raw` is the message itself, if Slack gave it.
        """
        if raw and reading.is_own(self._bot, raw):
            return reading.as_sent(channel, raw)
        return self._own_messages.get((channel, ts))

    async def _on_reaction(self, event: Json) -> None:
        """Passes on an allowed sender's reaction to one of the bot's messages, unless Slack shows that it is a
        prompt.
        """
        channel = event["item"]["channel"]
        ts = event["item"]["ts"]
        team = (await self._workspace.with_team(channel, event)).get("user_team")
        sender = reading.sender_id(self._bot, event["user"], team)
        room = SlackAddress(channel).room
        if sender == self._bot.user_id or not self._core.admits(sender, room):
            return
        raw = await self._workspace.find(channel, ts) or {}
        if outgoing_blocks.is_prompt(raw):
            return
        chat, message_id = self._as_sent(channel, ts, raw) or (channel, ts)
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
            reply_to_text=plain_text(raw.get("text") or ""),
            reply_to_author=Author(own=True),
        )
        await self._core.receive(message)
