"""A thread that is opened on a message has that message's ID. The message itself stays in the parent channel."""

import re
from dataclasses import replace

from channelkit import BoundedDict, Core, Message, Rejected
from channelkit_bridges.discord.api import Api
from channelkit_bridges.discord.directory import Channel, Directory
from channelkit_bridges.discord.incoming import UNREADABLE, Translator
from channelkit_bridges.discord.settings import Json

LONGEST_NAME = 100  # "Start Thread from Message", in Discord's documentation
MOST_KEPT = 10_000
PROBLEM_SHOWN_S = 3600
# It is about the channel, as `/use NAME` is.
_COMMAND = re.compile(r"/[a-z]+(\s+\S+)?\s*$|/stop\s", re.IGNORECASE)


class Threads:
    def __init__(self, api: Api, core: Core, directory: Directory, translator: Translator, *, auto: bool) -> None:
        self._api, self._core, self._directory, self._translator = api, core, directory, translator
        self._auto = auto
        self._has_starter = BoundedDict[str, bool](MOST_KEPT)
        """The threads in which Claude has had the first message's files, and those that have no such message."""

    async def with_starter(self, channel: Channel, message: Message) -> Message:
        """What replies to nothing else replies to the message that its thread was opened on."""
        is_in_thread = channel.room and channel.room.parent and message.id != channel.id
        if not is_in_thread or message.reply_to or not self._has_starter.get(channel.id, True):
            return message
        if not self._core.admits(message.sender, channel.room, bot=message.bot):
            return message
        try:
            home = await self._directory.home_of(channel.id, channel.id)
            starter = await self._api.message(home, channel.id)
            chat = channel.id if await self._was_moved(home, starter) else home
            message = self._translator.quoting(replace(message, reply_to=channel.id, reply_to_chat=chat), starter)
        except (Rejected, *UNREADABLE):
            self._has_starter[channel.id] = False
            return message
        return replace(message, reply_to_attachments=()) if channel.id in self._has_starter else message

    def accepted(self, message: Message) -> None:
        if message.chat in (message.id, message.reply_to):
            self._has_starter[message.chat] = True

    async def opened_on(self, channel: Channel, message: Message) -> Channel | None:
        """With `auto_thread`, the thread in which a message is to be answered."""
        if not self._gets_thread(channel, message):
            return None
        name = " ".join(message.text.split()).encode("utf-16-le", "replace")[: 2 * LONGEST_NAME]
        options = {"json": {"name": name.decode("utf-16-le", "ignore") or self._api.me["username"]}}
        path, topic = "/channels/{channel_id}/messages/{message_id}/threads", f"threads {channel.id}"
        try:
            raw = await self._api.call("POST", path, options, channel_id=channel.id, message_id=message.id)
        except Rejected as refusal:
            try:
                return await self._directory.get(message.id)  # It has one already, as after an edit or a lost answer.
            except Rejected:
                problem = f"auto_thread needs Create Public Threads in the channel {channel.id} ({refusal})"
                self._core.report(problem, topic=topic, for_s=PROBLEM_SHOWN_S)
                return None
        self._core.report(None, topic=topic)
        return self._directory.learn(raw)

    def _gets_thread(self, channel: Channel, message: Message) -> bool:
        if not (self._auto and channel.takes_threads and message.id and message.mentioned):
            return False
        return not _COMMAND.match(message.text) and self._core.admits(message.sender, channel.room, bot=message.bot)

    async def _was_moved(self, home: str, starter: Json) -> bool:
        """Whether `auto_thread` gave a thread's first message to the core as part of that thread."""
        if not self._auto:
            return False
        channel = await self._directory.get(home)
        message = self._translator.message(starter, channel)
        return bool(message and message.sender and self._gets_thread(channel, message))


def moved(message: Message, thread: Channel) -> Message:
    meta = {**message.meta, "thread_of": message.chat}
    return replace(message, chat=thread.id, room=thread.room, meta=meta, reply_to_chat=message.chat)
