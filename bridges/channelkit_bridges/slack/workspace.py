"""Acts in the Slack workspace as the bot: posts, edits, reacts, reads history, and looks up members and messages.

`SlackBridge` passes the core's outgoing calls to `SlackWorkspace`, and the receiving side uses it to add names and
context to incoming messages.
"""

import asyncio
import contextlib
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from channelkit import BoundedDict, ChannelError, Core, Message, Outgoing, Rejected, Unavailable
from channelkit_bridges.slack import outgoing_blocks, reading
from channelkit_bridges.slack.addresses import SlackAddress, is_user
from channelkit_bridges.slack.api import SlackApi
from channelkit_bridges.slack.app import Json, SlackBot
from channelkit_bridges.slack.failures import SlackRefusal
from channelkit_bridges.slack.history import SlackHistoryReader

# A look-up is abandoned after this long. Slack wants each event acknowledged within 3 s, and one message may need two
# look-ups.
LOOKUP_S = 1.2
MOST_THREADS = 200
MOST_NAMES = 5000
MOST_NAMES_AT_ONCE = 20
LONGEST_NAME = 80

_SKIN_TONE = re.compile("[\U0001f3fb-\U0001f3ff]")
# Slack numbers the skin tones from `skin-tone-2`, the lightest.
_LIGHTEST_TONE = 2


class SlackWorkspace:
    """Makes the bot's requests, caches what it learns about members, and tracks the threads that the bot is in."""

    def __init__(self, api: SlackApi, bot: SlackBot, core: Core) -> None:
        self.api = api
        self.bot = bot
        self.threads: list[str] = core.recall("threads", [])
        """The addresses of the threads that the bot takes part in, with the most recently used last."""
        self._core = core
        self._direct_channels: dict[str, str] = {}
        self._members = BoundedDict[str, str](MOST_NAMES)
        self._names = BoundedDict[str, str](MOST_NAMES)
        self._teams = BoundedDict[str, str](MOST_NAMES)

    async def follow(self, chat: SlackAddress) -> None:
        """Records that the bot takes part in a thread, so that replies there need no mention.

        A chat that is not a thread is ignored.
        """
        if chat.thread and self.threads[-1:] != [str(chat)]:
            others = [each for each in self.threads if each != str(chat)]
            self.threads = [*others, str(chat)][-MOST_THREADS:]
            # By now the message has been stored or sent. A failure to save the list must not cause it to be repeated.
            with contextlib.suppress(Unavailable):
                await self._core.remember("threads", self.threads)

    async def direct_channel(self, sender: str) -> str:
        """Returns the ID of the bot's direct channel with a member, and opens that channel if need be."""
        if sender not in self._direct_channels:
            opened = await self.api.call("conversations.open", users=sender.partition("@")[0])
            self._direct_channels[sender] = opened["channel"]["id"]
        return self._direct_channels[sender]

    async def member_in(self, channel: str) -> str:
        """Returns the ID of the member whom a direct channel is with."""
        known = [sender for sender, direct in self._direct_channels.items() if direct == channel]
        if known:
            return known[0]
        if channel not in self._members:
            found = await self.api.call("conversations.info", channel=channel)
            self._members[channel] = found["channel"].get("user", "")
        return self._members[channel]

    async def post(self, message: Outgoing) -> str:
        """Sends a text or a file. Returns the timestamp of a text, or the ID of a file."""
        chat = await self._locate(message.chat)
        if message.file:
            message_id = await self.api.upload(message.file, *chat)
        else:
            # Previews are off, because Slack would fetch any address that Claude or a command had written.
            literal = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
            arguments = {
                "channel": chat.channel,
                "thread_ts": chat.thread,
                **literal,
                **outgoing_blocks.content(message),
            }
            message_id = (await self.api.call("chat.postMessage", **arguments))["ts"]
        await self.follow(chat)
        return message_id

    async def update(self, ts: str, message: Outgoing) -> None:
        chat = await self._locate(message.chat)
        await self.api.call("chat.update", channel=chat.channel, ts=ts, **outgoing_blocks.content(message))

    async def react(self, address: str, ts: str, emoji: str) -> None:
        chat = await self._locate(address)
        name = _emoji_name(emoji)
        try:
            await self.api.call("reactions.add", channel=chat.channel, timestamp=ts, name=name)
        except SlackRefusal as refusal:
            if refusal.code != "already_reacted":
                raise

    async def post_ephemeral(self, chat: SlackAddress, user: str, text: str) -> None:
        """Shows a line that only one member can see. It only reports what has happened, so a failure is ignored."""
        with contextlib.suppress(ChannelError):
            line = outgoing_blocks.content(Outgoing(str(chat), text, kind="notice"))
            await self.api.call("chat.postEphemeral", channel=chat.channel, thread_ts=chat.thread, user=user, **line)

    async def history(self, address: str, limit: int) -> list[Message]:
        """Returns up to `limit` of the latest messages in a conversation or thread, oldest first.

        Slack lists a thread only from its start. Raises `Rejected` if the thread is too long to read to its end.
        """
        chat = await self._locate(address)
        if chat.thread:
            reader = SlackHistoryReader(self.api, *chat)
            listed = await reader.read()
            if reader.is_truncated:
                raise Rejected(f"this thread is too long to read: it has more than {len(listed):,} messages")
        else:
            listed = (await self.api.call("conversations.history", channel=chat.channel, limit=limit))["messages"]
        latest = sorted(listed, key=lambda each: float(each["ts"]))[-limit:]
        return [replace(message, chat=address) for each in latest if (message := await self.read(chat.channel, each))]

    async def read(self, channel: str, raw: Json) -> Message | None:
        """Returns the message for the core, with the names of its sender and of the members whom it mentions.

        The result is None if there is nothing to pass on. No names are looked up for a stranger's message.
        """
        raw = await self.with_team(channel, raw)
        # The message is read twice: once to collect the IDs that it mentions, and again once their names are known.
        mentioned: list[str] = []

        def collect(user: str) -> str:
            mentioned.append(user)
            return user

        message = reading.read(self.bot, channel, raw, collect)
        if not message or not self._core.admits(message.sender, message.room, bot=message.bot):
            return message
        await self._learn_names([message.sender, *mentioned])
        message = reading.read(self.bot, channel, raw, lambda user: self._names.get(user) or user) or message
        return replace(message, sender_name=self._names.get(message.sender) or message.sender_name)

    async def find(self, channel: str, ts: str) -> Json | None:
        """Returns one message, whether or not it is in a thread. Returns None if Slack does not give it in time."""
        answer = await self._look_up("conversations.replies", channel=channel, ts=ts, limit=1)
        return next((raw for raw in answer.get("messages") or () if raw.get("ts") == ts), None)

    async def with_team(self, channel: str, raw: Json) -> Json:
        """Returns the message or event with its sender's workspace in `user_team`, if that is missing and may matter.

        Slack names no workspace on a shared file or a reaction, but access.json lists a member of another workspace as
        `U123@T456`. Nothing is looked up for a sender who is allowed by their bare ID.
        """
        user = raw.get("user")
        room = SlackAddress(channel).room
        if not user or raw.get("user_team") or raw.get("team") or reading.is_own(self.bot, raw):
            return raw
        if self._core.admits(user, room):
            return raw
        if user not in self._teams:
            try:
                self._teams[user] = (await self.api.call("users.info", user=user))["user"].get("team_id", "")
            except SlackRefusal:
                self._teams[user] = ""
        return {**raw, "user_team": self._teams[user]}

    async def name(self, sender: str) -> str:
        """Returns a member's name, or "" if Slack does not give it in time."""
        await self._learn_names([sender])
        return self._names.get(sender, "")

    async def _learn_names(self, users: Iterable[str]) -> None:
        """Looks up and caches the names that are not known yet, up to `MOST_NAMES_AT_ONCE` of them."""

        async def learn(member: str) -> None:
            answer = await self._look_up("users.info", user=member.partition("@")[0])
            user = answer.get("user")
            if user:
                name = (user.get("profile") or {}).get("display_name") or user.get("name") or ""
                self._names[member] = " ".join(name.split())[:LONGEST_NAME]

        unknown = [user for user in dict.fromkeys(users) if is_user(user) and user not in self._names]
        await asyncio.gather(*map(learn, unknown[:MOST_NAMES_AT_ONCE]))

    async def _look_up(self, method: str, **arguments: object) -> Json:
        """Calls a method for details that a message can do without. Returns {} if the call fails or is too slow."""
        with contextlib.suppress(ChannelError, TimeoutError):
            async with asyncio.timeout(LOOKUP_S):
                return await self.api.call(method, **arguments)
        return {}

    async def _locate(self, address: str) -> SlackAddress:
        """Parses an address, which may be a member's ID that stands for the direct channel with them."""
        return SlackAddress.parse(await self.direct_channel(address) if is_user(address) else address)


def _emoji_name(emoji: str) -> str:
    """Returns Slack's name for an emoji, since Slack takes a reaction only by name.

    A name such as `:eyes:` is accepted too. Raises `Rejected` for a character that is not in the table.
    """
    emoji = emoji.strip()
    if emoji.isascii():
        return emoji.strip(":")
    name = _emoji_table().get(_without_modifiers(emoji))
    if not name:
        raise Rejected("emoji: this character is not known; give its Slack name instead, such as :eyes:")
    tones = {ord(tone) - 0x1F3FB + _LIGHTEST_TONE for tone in _SKIN_TONE.findall(emoji)}
    return f"{name}::skin-tone-{tones.pop()}" if len(tones) == 1 else name


def _without_modifiers(emoji: str) -> str:
    """Returns the emoji without skin tones and variation selectors."""
    return _SKIN_TONE.sub("", emoji).replace("\ufe0f", "")


@cache
def _emoji_table() -> dict[str, str]:
    """Returns Slack's name for each emoji. The names are those of the emoji-data project."""
    lines = Path(__file__).with_name("emoji_names.txt").read_text(encoding="utf-8").splitlines()
    return {_without_modifiers(emoji): name for emoji, name in (line.split() for line in lines[1:])}
