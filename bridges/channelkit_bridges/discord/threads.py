"""Opens threads for the `auto_thread` setting, and adds a thread's first message as a quote to those that follow.

The receiver calls it just before it gives a message to the core. The message that a thread was opened on is called its
starter. The thread has the same ID as its starter, but the starter stays in the parent channel, except in a forum.
"""

import re
from dataclasses import replace

from channelkit import BoundedDict, Core, Message, Rejected, chat_commands
from channelkit_bridges.discord.api import DiscordApi
from channelkit_bridges.discord.directory import ChannelDirectory, DiscordChannel
from channelkit_bridges.discord.incoming import PARSE_ERRORS, DiscordTranslator
from channelkit_bridges.discord.settings import Json

LONGEST_NAME = 100  # This limit comes from "Start Thread from Message" in Discord's documentation.
MOST_THREADS_KEPT = 10_000
PROBLEM_SHOWN_S = 3600
# A chat command, such as `/use NAME`, applies to the channel in which it was typed, so it opens no thread.
_COMMAND = re.compile(r"/[a-z]\w*(\s+\S+)?\s*$|/stop\s", re.IGNORECASE)


class DiscordThreads:
    """Opens threads, and remembers in which threads Claude has been given the starter's files."""

    def __init__(
        self,
        *,
        api: DiscordApi,
        core: Core,
        directory: ChannelDirectory,
        translator: DiscordTranslator,
        auto_thread: bool,
    ) -> None:
        self._api = api
        self._core = core
        self._directory = directory
        self._translator = translator
        self._auto_thread = auto_thread
        self._has_starter = BoundedDict[str, bool](MOST_THREADS_KEPT)
        """By thread ID, True once Claude has been given the starter, or False if there is no readable starter."""

    async def with_starter(self, channel: DiscordChannel, message: Message) -> Message:
        """Returns a message in a thread as a reply to the thread's starter, unless it already replies to something.

        The starter's files are included only until Claude has been given them once. Any other message is returned
        unchanged.
        """
        is_in_thread = channel.room and channel.room.parent and message.id != channel.id
        if not is_in_thread or message.reply_to or not self._has_starter.get(channel.id, True):
            return message
        if not self._core.admits(message.sender, channel.room, bot=message.bot):
            return message
        try:
            home = await self._directory.channel_holding(channel.id, channel.id)
            starter = await self._api.message(home, channel.id)
            chat = channel.id if await self._was_moved(home, starter) else home
            message = self._translator.quoting(replace(message, reply_to=channel.id, reply_to_chat=chat), starter)
        except (Rejected, *PARSE_ERRORS):
            self._has_starter[channel.id] = False
            return message
        return replace(message, reply_to_attachments=()) if channel.id in self._has_starter else message

    def note_accepted(self, message: Message) -> None:
        """Records that Claude has a thread's starter, if this accepted message is the starter or quotes it."""
        if message.chat in (message.id, message.reply_to):
            self._has_starter[message.chat] = True

    async def open_for(self, channel: DiscordChannel, message: Message) -> DiscordChannel | None:
        """Opens a thread on a message if `auto_thread` calls for one, and returns it.

        Returns None if the message is to be answered in its own channel.
        """
        if not self._gets_thread(channel, message) or await self._is_an_apps_command(message.text):
            return None
        # The name is cut in UTF-16 units, of two bytes each, and half of a surrogate pair at its end is dropped.
        name = " ".join(message.text.split()).encode("utf-16-le", "replace")[: 2 * LONGEST_NAME]
        options = {"json": {"name": name.decode("utf-16-le", "ignore") or self._api.me["username"]}}
        path = "/channels/{channel_id}/messages/{message_id}/threads"
        topic = f"threads {channel.id}"
        try:
            raw = await self._api.call("POST", path, options, channel_id=channel.id, message_id=message.id)
        except Rejected as refusal:
            try:
                # The message may already have a thread, as when it was edited or Discord's answer to an earlier request
                # was lost.
                return await self._directory.get(message.id)
            except Rejected:
                problem = f"auto_thread needs Create Public Threads in the channel {channel.id} ({refusal})"
                self._core.report(problem, topic=topic, for_s=PROBLEM_SHOWN_S)
                return None
        self._core.report(None, topic=topic)
        return self._directory.learn(raw)

    async def _is_an_apps_command(self, text: str) -> bool:
        """Unlike the core's commands, an app's may be followed by any number of words."""
        if not text.startswith("/"):
            return False
        of_apps = set(await self._core.commands()) - set(chat_commands())
        return text.split()[0].lower() in (f"/{each.name}" for each in of_apps)

    def _gets_thread(self, channel: DiscordChannel, message: Message) -> bool:
        """Returns whether `auto_thread` applies: an admitted sender mentions the bot, and the text is not a command."""
        if not (self._auto_thread and channel.takes_threads and message.id and message.mentioned):
            return False
        return not _COMMAND.match(message.text) and self._core.admits(message.sender, channel.room, bot=message.bot)

    async def _was_moved(self, home: str, starter: Json) -> bool:
        """Returns whether `auto_thread` gave a starter to the core as a message of its thread, and not of `home`."""
        if not self._auto_thread:
            return False
        channel = await self._directory.get(home)
        message = self._translator.message(starter, channel)
        return bool(message and message.sender and self._gets_thread(channel, message))


def moved_to_thread(message: Message, thread: DiscordChannel) -> Message:
    """Returns the message as if it had been written in `thread`, so that Claude's answer goes there."""
    meta = {**message.meta, "thread_of": message.chat}
    return replace(message, chat=thread.id, room=thread.room, meta=meta, reply_to_chat=message.chat)
