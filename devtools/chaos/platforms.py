"""The three ways in, each with the same cast: an approver, deputies, members who may only chat, and a stranger."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import aiohttp
import tomlkit

from channelkit.testing import Rig, free_port
from channelkit.testing.discord import FakeDiscord
from channelkit.testing.telegram import FakeTelegram
from devtools.chaos.ledger import Ledger, Sent

APPROVER, STRANGER = "100", "999"
MEMBERS = ("101", "102", "103", "104")
DEPUTIES = ("201", "202", "203")
"""Approvers until a fault removes them. They may still chat afterwards."""
APPROVERS = (APPROVER, *DEPUTIES)
ADMITTED = (*APPROVERS, *MEMBERS)
ROUTE = "alerts"
ROUTED, WATCHER = MEMBERS[-1], "300"
"""The first one's posts go through a route, whose `reply_to` is the second one's Telegram chat."""
RETRY_S = 0.05

Buttons = Callable[[str, str], object]
"""Presses a prompt's button, given who does it and `allow` or `deny`."""


class Telegram:
    keeps_edits = True
    """Whether an edit that is made while the hub is away arrives later."""

    def __init__(self, rig: Rig, ledger: Ledger, fake: FakeTelegram) -> None:
        self.fake, self._ledger = fake, ledger
        self._people = {user: fake.person(int(user)) for user in (*ADMITTED, WATCHER, STRANGER)}
        fake.configure(rig, allow=(*ADMITTED, WATCHER), approvers=APPROVERS)

    def send(self, user: str) -> None:
        sent, text = self._ledger.add(f"telegram:{user}", admitted=user != STRANGER)
        sent.accepted, sent.position = True, int(self.write(user, text))

    def private_chat(self, user: str) -> str:
        return f"telegram:{user}"

    def latest_in(self, chat: str) -> int:
        return next(reversed(self.fake.chat(int(chat.partition(":")[2])).messages), 0)

    def write(self, user: str, text: str, *, reply_to: str = "0") -> str:
        """In private. Returns the message's ID."""
        self._people[user].say(text, reply_to=int(reply_to))
        return str(self.latest_in(self.private_chat(user)))

    def edit(self, user: str, message_id: str, text: str) -> None:
        self._people[user].edit(int(message_id), text)

    def react(self, user: str, message_id: str) -> None:
        self._people[user].react(int(message_id), "👍")

    def choice(self, user: str, message_id: str, label: str) -> Callable[[], object] | None:
        """The way to press a button, even after it has gone from the message, as on a phone that is behind."""
        offer = next(each for each in self._people[user].chat.sent if each.id == int(message_id))
        data = next((button["callback_data"] for button in offer.buttons if button["text"] == label), None)
        return partial(self._people[user].tap, offer, data=data) if data else None

    async def say(self, user: str, text: str) -> None:
        self._people[user].say(text)

    def buttons(self, request_id: str, shown_to: str = APPROVER) -> Buttons | None:
        card = self.fake.chat(int(shown_to)).find(f"yes {request_id}")
        if not card or not card.buttons:
            return None
        data = {button["text"].lower(): button["callback_data"] for button in card.buttons}
        return lambda user, answer: self._people[user].within(int(shown_to)).tap(card, data=data[answer])

    def shown(self) -> Iterator[tuple[str, int, str]]:
        """The chat, ID and text of each of the bot's messages."""
        for chat in self.fake.chats.values():
            yield from ((f"telegram:{chat.id}", message.id, message.text) for message in chat.sent)


class Discord:
    keeps_edits = False

    def __init__(self, rig: Rig, ledger: Ledger, fake: FakeDiscord) -> None:
        self.fake, self._ledger = fake, ledger
        self._room = fake.add_channel()
        rig.env["DISCORD_BOT_TOKEN"] = fake.token
        rig.configure(discord={**fake.settings, "approvers": APPROVERS})
        rig.write_access("discord", allowFrom=ADMITTED, groups={self._room: {"requireMention": False}})

    def send(self, user: str) -> None:
        """Half of the members write in private, and the others share a server's channel with the stranger."""
        channel = self._room if user in (*MEMBERS[::2], STRANGER) else self.fake.direct(user)
        sent, text = self._ledger.add(f"discord:{channel}", admitted=user != STRANGER)
        sent.accepted, sent.position = True, int(self.fake.say(user, text, channel)["id"])

    def private_chat(self, user: str) -> str:
        return f"discord:{self.fake.direct(user)}"

    def latest_in(self, chat: str) -> int:
        return int(next(reversed(self.fake.messages[chat.partition(":")[2]]), 0))

    def write(self, user: str, text: str, *, reply_to: str = "") -> str:
        return str(self.fake.say(user, text, reply_to=reply_to)["id"])

    def edit(self, user: str, message_id: str, text: str) -> None:
        self.fake.edit(self._private_message(user, message_id), text)

    def react(self, user: str, message_id: str) -> None:
        self.fake.react(user, self._private_message(user, message_id), "👍")

    def choice(self, user: str, message_id: str, label: str) -> Callable[[], object] | None:
        offer = self._private_message(user, message_id)
        data = self.fake.buttons(offer).get(label)
        return partial(self.fake.click, user, offer, data) if data else None

    async def say(self, user: str, text: str) -> None:
        self.fake.say(user, text)

    def buttons(self, request_id: str, shown_to: str = APPROVER) -> Buttons | None:
        cards = (each for each in self.fake.sent(self.fake.direct(shown_to)) if each["components"])
        if not (card := next((each for each in cards if f"yes {request_id}" in each["content"]), None)):
            return None
        data = {label.lower(): custom_id for label, custom_id in self.fake.buttons(card).items()}
        return lambda user, answer: self.fake.click(user, card, data[answer])

    def shown(self) -> Iterator[tuple[str, int, str]]:
        for channel in self.fake.channels:
            for message, text in zip(self.fake.sent(channel), self.fake.texts(channel), strict=True):
                yield f"discord:{channel}", int(message["id"]), text

    def _private_message(self, user: str, message_id: str) -> dict[str, Any]:
        return self.fake.messages[self.fake.direct(user)][message_id]


class Webhook:
    """Each sender posts one event at a time, and repeats it with its `Idempotency-Key` until it is answered."""

    def __init__(self, rig: Rig, ledger: Ledger, http: aiohttp.ClientSession, telegram: Telegram) -> None:
        self.hang_ups_due = 0
        """So many of the next events are first posted by a client that leaves without reading the answer."""
        self._ledger, self._http, self._telegram, self._port = ledger, http, telegram, free_port()
        self._queues: dict[str, asyncio.Queue[tuple[Sent, str]]] = {
            user: asyncio.Queue() for user in (*ADMITTED, STRANGER)
        }
        self.unanswered = 0
        senders = {user: {"token": _token(user)} for user in ADMITTED}
        routes = {ROUTE: {"provider": "alertmanager", "secret": _token(ROUTE), "reply_to": f"telegram:{WATCHER}"}}
        rig.configure(webhook={"port": self._port, "approvers": APPROVERS, "senders": senders, "routes": routes})

    def send(self, user: str) -> Sent:
        self.unanswered += 1
        sent, text = self._ledger.add(f"webhook:{user}", admitted=user != STRANGER)
        if user == ROUTED:
            sent.reply_to = self._telegram.private_chat(WATCHER)
        else:
            sent.approver_in = self._telegram.private_chat(APPROVER)
        sent.position = self._telegram.latest_in(sent.reply_to or sent.approver_in)
        self._queues[user].put_nowait((sent, text))
        return sent

    async def say(self, user: str, text: str) -> None:
        await self._post(user, text, {})

    async def run(self) -> None:
        await asyncio.gather(*map(self._post_in_order, self._queues))

    async def _post_in_order(self, user: str) -> None:
        while True:
            sent, text = await self._queues[user].get()
            who = ROUTE if sent.reply_to else user
            if self.hang_ups_due:
                self.hang_ups_due -= 1
                await self._hang_up(who, text)
            status, event_id = await self._post(who, text, {"Idempotency-Key": text})
            sent.accepted, sent.event_id = status in (200, 202), event_id
            if status not in ((200, 202) if sent.admitted else (401,)):
                self._ledger.mishaps.append(f"{text} in {sent.chat} was answered with {status}")
            self.unanswered -= 1

    async def _post(self, user: str, text: str, headers: dict[str, str]) -> tuple[int, str]:
        headers = {"Authorization": f"Bearer {_token(user)}", **headers}
        while True:
            try:
                async with self._http.post(
                    f"http://127.0.0.1:{self._port}{_path(user)}", data=text, headers=headers
                ) as response:
                    answer = await response.json(content_type=None)
                if response.status != 503:
                    return response.status, answer.get("event_id") or ""
                self._ledger.retries["posts refused with 503"] += 1
            except aiohttp.ClientError:
                self._ledger.retries["posts unanswered"] += 1
            await asyncio.sleep(RETRY_S)

    async def _hang_up(self, user: str, text: str) -> None:
        headers = f"Authorization: Bearer {_token(user)}\r\nIdempotency-Key: {text}\r\nContent-Length: {len(text)}"
        with contextlib.suppress(OSError):
            _, writer = await asyncio.open_connection("127.0.0.1", self._port)
            writer.write(f"POST {_path(user)} HTTP/1.1\r\nHost: 127.0.0.1\r\n{headers}\r\n\r\n{text}".encode())
            writer.close()
            await writer.wait_closed()


def without_approver(config: str, user: str) -> str:
    document = tomlkit.parse(config)
    for table in document.values():
        if user in table.get("approvers", ()):
            table["approvers"].remove(user)
    return tomlkit.dumps(document)


def _path(user: str) -> str:
    return f"/{ROUTE}" if user == ROUTE else "/"


def _token(user: str) -> str:
    return f"token-of-{user}-0123456789"
