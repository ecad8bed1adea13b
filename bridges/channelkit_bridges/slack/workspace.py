"""What the bot does and looks up in its workspace."""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import replace

from channelkit import BoundedDict, ChannelError, Core, Message, Outgoing, Unavailable
from channelkit_bridges.slack import blocks, reading
from channelkit_bridges.slack.api import Api
from channelkit_bridges.slack.app import Bot, Json
from channelkit_bridges.slack.chats import Chat, is_user
from channelkit_bridges.slack.emoji import name_of
from channelkit_bridges.slack.failures import Refused
from channelkit_bridges.slack.listing import Listing

# Slack wants an envelope acknowledged in 3 s, and a message may need two look-ups.
LOOKUP_S = 1.2
MOST_THREADS = 200
MOST_NAMES = 5000
MOST_NAMES_AT_ONCE = 20
LONGEST_NAME = 80


class Workspace:
    def __init__(self, api: Api, bot: Bot, core: Core) -> None:
        self.api, self.bot = api, bot
        self.threads: list[str] = core.recall("threads", [])
        """The threads that the bot takes part in, the most recently used last."""
        self._core = core
        self._direct_channels: dict[str, str] = {}
        self._names = BoundedDict[str, str](MOST_NAMES)
        self._teams = BoundedDict[str, str](MOST_NAMES)

    async def follow(self, chat: Chat) -> None:
        if chat.thread and self.threads[-1:] != [str(chat)]:
            self.threads = [*(each for each in self.threads if each != str(chat)), str(chat)][-MOST_THREADS:]
            # By now the message is stored or sent, and must not be repeated over this.
            with contextlib.suppress(Unavailable):
                await self._core.remember("threads", self.threads)

    async def direct_channel(self, sender: str) -> str:
        if sender not in self._direct_channels:
            opened = await self.api.call("conversations.open", users=sender.partition("@")[0])
            self._direct_channels[sender] = opened["channel"]["id"]
        return self._direct_channels[sender]

    async def partner(self, channel: str) -> str:
        """Who a direct channel is with."""
        if known := [sender for sender, direct in self._direct_channels.items() if direct == channel]:
            return known[0]
        return str((await self.api.call("conversations.info", channel=channel))["channel"].get("user", ""))

    async def post(self, message: Outgoing) -> str:
        chat = await self._locate(message.chat)
        if message.file:
            posted = await self.api.upload(message.file, *chat)
        else:
            # To preview a link, Slack would fetch whatever address Claude or a command wrote.
            quiet = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
            arguments = {"channel": chat.channel, "thread_ts": chat.thread, **quiet, **blocks.content(message)}
            posted = (await self.api.call("chat.postMessage", **arguments))["ts"]
        await self.follow(chat)
        return posted

    async def update(self, ts: str, message: Outgoing) -> None:
        chat = await self._locate(message.chat)
        await self.api.call("chat.update", channel=chat.channel, ts=ts, **blocks.content(message))

    async def react(self, address: str, ts: str, emoji: str) -> None:
        chat = await self._locate(address)
        name = name_of(emoji)
        try:
            await self.api.call("reactions.add", channel=chat.channel, timestamp=ts, name=name)
        except Refused as refusal:
            if refusal.code != "already_reacted":
                raise

    async def whisper(self, chat: Chat, user: str, text: str) -> None:
        """Show a line to one person. It only comments on what has happened, so it is not retried."""
        with contextlib.suppress(ChannelError):
            line = blocks.content(Outgoing(str(chat), text, kind="notice"))
            await self.api.call("chat.postEphemeral", channel=chat.channel, thread_ts=chat.thread, user=user, **line)

    async def history(self, address: str, limit: int) -> list[Message]:
        chat = await self._locate(address)
        if chat.thread:
            posted = await Listing(self.api, *chat).read()
        else:
            posted = (await self.api.call("conversations.history", channel=chat.channel, limit=limit))["messages"]
        latest = sorted(posted, key=lambda each: float(each["ts"]))[-limit:]
        return [replace(message, chat=address) for each in latest if (message := await self.read(chat.channel, each))]

    async def read(self, channel: str, posted: Json) -> Message | None:
        """With its sender's name and those that it mentions. None is looked up for a stranger's message."""
        posted, mentioned = await self.with_team(channel, posted), list[str]()

        def note(user: str) -> str:
            mentioned.append(user)
            return user

        message = reading.read(self.bot, channel, posted, note)
        if not message or not self._core.admits(message.sender, message.room, bot=message.bot):
            return message
        await self._learn_names([message.sender, *mentioned])
        message = reading.read(self.bot, channel, posted, lambda user: self._names.get(user) or user) or message
        return replace(message, sender_name=self._names.get(message.sender) or message.sender_name)

    async def find(self, channel: str, ts: str) -> Json | None:
        """One message, in a thread or not, if Slack gives it promptly."""
        answer = await self._look_up("conversations.replies", channel=channel, ts=ts, limit=1)
        return next((posted for posted in answer.get("messages") or () if posted.get("ts") == ts), None)

    async def with_team(self, channel: str, posted: Json) -> Json:
        """Slack names no workspace on a file or a reaction, and someone from another one is listed with theirs."""
        user, room = posted.get("user"), Chat(channel).room
        if not user or posted.get("user_team") or posted.get("team") or reading.is_own(self.bot, posted):
            return posted
        if self._core.admits(user, room):
            return posted
        if user not in self._teams:
            try:
                self._teams[user] = (await self.api.call("users.info", user=user))["user"].get("team_id", "")
            except Refused:
                self._teams[user] = ""
        return {**posted, "user_team": self._teams[user]}

    async def name(self, sender: str) -> str:
        await self._learn_names([sender])
        return self._names.get(sender, "")

    async def _learn_names(self, users: Iterable[str]) -> None:
        async def learn(member: str) -> None:
            if user := (await self._look_up("users.info", user=member.partition("@")[0])).get("user"):
                name = (user.get("profile") or {}).get("display_name") or user.get("name") or ""
                self._names[member] = " ".join(name.split())[:LONGEST_NAME]

        unknown = [user for user in dict.fromkeys(users) if is_user(user) and user not in self._names]
        await asyncio.gather(*map(learn, unknown[:MOST_NAMES_AT_ONCE]))

    async def _look_up(self, method: str, **arguments: object) -> Json:
        """For context, which a message can do without."""
        with contextlib.suppress(ChannelError, TimeoutError):
            async with asyncio.timeout(LOOKUP_S):
                return await self.api.call(method, **arguments)
        return {}

    async def _locate(self, address: str) -> Chat:
        return Chat.parse(await self.direct_channel(address) if is_user(address) else address)
