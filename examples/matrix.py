"""A bridge to Matrix, with encrypted rooms, groups and typed approvals. It needs `pip install "matrix-nio[e2e]"`.

1. Make an account for the bot, and sign it in as a new device. A token from another client would lack its keys.
     curl https://matrix.example.org/_matrix/client/v3/login -d '{"type":"m.login.password","user":"…","password":"…"}'
2. Put `MATRIX_URL=https://matrix.example.org` and `MATRIX_TOKEN=<access_token>` in ~/.claude/channels/matrix/.env.
3. Copy this file into the state folder, ~/.claude/channels/channelkit. In config.toml there, add the table
   `[bridges.matrix]` with `factory = "matrix:MatrixBridge"`. Or else use `python matrix.py` as an MCP server.
4. Run `channelkit access matrix approver add @alice:example.org`, and then `channelkit start matrix`.
5. As Alice, invite the bot to a private chat and say hello. Her prompts will go there. For a group, invite the bot
   and run `channelkit access matrix group add '!room:example.org'`.

Whoever runs the bot's or an approver's homeserver can pose as that approver, and so run commands on your machine.
A chat stops being private for good once anyone else is invited to it, so open a new one after such a mistake.
Run only one bridge with each token. Files, formatting, reactions, threads, pairing and proxies are left out.
"""

import json
import re
from contextlib import suppress
from dataclasses import replace

import nio

import channelkit
from channelkit import Author, Message, Misconfigured, Outgoing, Rejected, Retry, Room


class Client(nio.AsyncClient):  # type: ignore[misc]  # nio does not declare its types.
    async def send(self, *request: object) -> object:
        """Makes each of nio's requests, and raises the core's errors. nio does not know those, so it never retries."""
        with channelkit.Unreachable.on_network_error("the homeserver cannot be reached"):
            response = await super().send(*request)
            answer = await self.parse_body(response)
        if response.ok:
            return response
        problem = f"the homeserver answered {response.status}: {answer.get('error', response.reason)}"
        if response.status in (408, 429) or response.status >= 500:
            raise Retry(problem, answer.get("retry_after_ms", 0) / 1000 or None)
        raise Misconfigured(f"{problem}; get a new MATRIX_TOKEN") if response.status == 401 else Rejected(problem)

    async def share_group_session(self, room_id: str, **options: bool) -> None:
        """Gives a room's key to its members. After a failure, nio would hang, or send what nobody can decrypt."""
        try:
            shared = await super().share_group_session(room_id, **options)
        finally:
            self.sharing_session.pop(room_id, None)
        if not shared.users_shared_with:
            self.invalidate_outbound_session(room_id)
            raise Retry("the room's key has reached none of its members' devices")


class MatrixBridge(channelkit.Bridge):
    instructions = "people who write from Matrix."
    credentials = ("MATRIX_TOKEN",)
    # An event may have 65,536 bytes of JSON. An edit holds its text twice, and encryption adds a third to that.
    limits = channelkit.Limits(text=20_000)

    def measure(self, message: Outgoing) -> int:
        return len(json.dumps(message.text))

    def is_id(self, text: str, *, of_a_room: bool) -> bool:
        return bool(re.fullmatch(r"!\S+" if of_a_room else r"@[^\s:]+:\S+", text))

    async def connect(self) -> str:
        self.client = Client(self.env.get("MATRIX_URL", "").rstrip("/"), store_path=str(self.private_folder()))
        self.client.access_token = self.env.get("MATRIX_TOKEN")
        if not (self.client.homeserver.startswith("http") and self.client.access_token):
            raise Misconfigured("set MATRIX_URL and MATRIX_TOKEN, as the top of matrix.py describes")
        await self.client.whoami()  # The token belongs to one device, so every start loads the same keys.
        self.client.load_store()
        # A first sync never waits. Its wait is varied because Synapse would answer a repeat from its cache.
        await self.sync(wait_ms=int(self.core.now() * 1000) % 30_000)
        # We save how far each room has been read. At a device's first start, all that is already there counts as read.
        if self.core.recall(self.client.device_id) is None:
            await self.core.remember(self.client.device_id, dict.fromkeys(self.client.rooms, self.client.next_batch))
        return f"signed in as {self.client.user_id}"

    async def close(self) -> None:
        await self.client.close()

    async def run(self) -> None:
        chats = list(self.client.rooms)
        while True:
            for chat in chats:
                read_to = self.core.recall(self.client.device_id)
                for event in await self.unread(chat, read_to.get(chat)):
                    await self.pass_on(chat, event)
                # If `receive` raises, this is not reached. The hub restarts the bridge, which reads those events again.
                await self.core.remember(self.client.device_id, read_to | {chat: self.client.next_batch})
            for chat, invitation in list(self.client.invited_rooms.items()):
                if self.core.admits(invitation.inviter):
                    with suppress(Rejected):  # The invitation may have been withdrawn.
                        await self.client.join(self.client.invited_rooms.pop(chat).room_id)
            chats = await self.sync(wait_ms=30_000)

    async def sync(self, wait_ms: int) -> list[str]:
        """Waits for news, keeps the encryption keys up to date, and returns the rooms that have new events."""
        news = await self.client.sync(wait_ms)
        if self.client.should_upload_keys:
            await self.client.keys_upload()
        if self.client.should_query_keys:
            await self.client.keys_query()
        return [chat for chat, room in news.rooms.join.items() if room.timeline.events]

    async def unread(self, chat: str, read_to: str | None) -> list[nio.Event]:
        """Returns the messages since `read_to`, or since the bot was invited. A sync itself has only the last few."""
        events: list[nio.Event] = []
        position = self.client.next_batch
        while position:
            page = await self.client.room_messages(chat, position, read_to, limit=50)
            for event in page.chunk:
                is_about_us = isinstance(event, nio.RoomMemberEvent) and event.state_key == self.client.user_id
                if is_about_us and event.prev_membership not in ("invite", "join"):
                    return events
                if self.is_message(event) and event.sender != self.client.user_id:
                    events.insert(0, event)
            position = page.end
        return events

    def is_message(self, event: nio.Event) -> bool:
        """A reaction is no message, so it can never answer a prompt. An event that nio could not decrypt may be one."""
        is_whole = not isinstance(event, nio.RedactedEvent | nio.UnknownBadEvent)
        return is_whole and event.source["type"] in ("m.room.message", "m.room.encrypted")

    async def pass_on(self, chat: str, event: nio.Event) -> None:
        room = None if await self.whose(chat) == event.sender else Room(chat)
        message = self.translate(chat, event, room)
        match event.source["content"].get("m.relates_to"):
            case {"rel_type": "m.replace"} as relation:
                original = await self.fetch(chat, relation.get("event_id"), room)
                if not original or original.sender != event.sender:
                    return  # The homeserver lets anyone send an edit of anyone's message.
                message = replace(message, id=original.id, edited=True)
            case {"m.in_reply_to": {"event_id": earlier_id}} if quoted := await self.fetch(chat, earlier_id, room):
                author = Author(quoted.sender, bot=quoted.bot, own=quoted.sender == self.client.user_id)
                message = replace(message, reply_to=quoted.id, reply_to_text=quoted.text, reply_to_author=author)
                message = replace(message, mentioned=message.mentioned or author.own)
        await self.core.receive(message)

    async def fetch(self, chat: str, event_id: object, room: Room | None) -> Message | None:
        with suppress(Rejected):
            if isinstance(event_id, str) and re.fullmatch(r"\$[!-~]{1,254}", event_id):
                event = (await self.client.room_get_event(chat, event_id)).event
                return self.translate(chat, event, room) if self.is_message(event) else None
        return None

    def translate(self, chat: str, event: nio.Event, room: Room | None) -> Message:
        message = Message("", event.sender, chat, id=event.event_id, room=room, sent_at=event.server_timestamp / 1000)
        # In an encrypted room, we believe only what one of the sender's own devices has encrypted.
        device = self.client.device_store.device_from_sender_key(event.sender, event.sender_key)
        if self.client.rooms[chat].encrypted and not (event.decrypted and (device or event.verified)):
            self.core.report(f"a message in {chat} was not encrypted for the bot; ask for it again", for_s=3600)
            return replace(message, text="(unreadable)", unreadable="text that was not encrypted for the bot")
        content = event.source["content"]
        match content.get("m.new_content", content):
            case {"msgtype": "m.text" | "m.emote" | "m.notice" as kind, "body": str(text)} as content:
                # Some clients start a reply with a copy of the quoted message, which may be a stranger's.
                text = re.sub(r"\A> (\* )?<@.*\n?(>.*\n?)*\n?", "", text)
                mentioned = self.client.user_id in f"{text} {content.get('m.mentions')}"
                return replace(message, text=text, mentioned=mentioned, bot=kind == "m.notice")
        return replace(message, text="(a file or the like)", unreadable="a file or the like")

    async def whose(self, chat: str) -> str | Room:
        """A room is private if it needs an invitation, and nobody but one person and the bot has ever had one."""
        if chat in self.client.rooms and chat not in self.core.rooms():
            state = (await self.client.room_get_state(chat)).events
            members = {e["state_key"]: e["content"]["membership"] for e in state if e["type"] == "m.room.member"}
            room = self.client.rooms[chat]
            is_closed = room.join_rule == "invite" and room.history_visibility != "world_readable"
            if is_closed and list(members.values()) == ["join", "join"]:
                return next(str(member) for member in members if member != self.client.user_id)
        return chat if chat.startswith("@") else Room(chat)

    async def send(self, message: Outgoing) -> str:
        reply = {"m.relates_to": {"m.in_reply_to": {"event_id": message.reply_to}}} if message.reply_to else {}
        return await self.post(message.chat, self.content_of(message) | reply, message.key)

    async def edit(self, message_id: str, message: Outgoing) -> None:
        content = self.content_of(message)
        relation = {"rel_type": "m.replace", "event_id": message_id}
        await self.post(message.chat, content | {"m.new_content": content, "m.relates_to": relation}, message.key)

    async def typing(self, chat: str) -> None:
        await self.client.room_typing(chat, timeout=6000)

    async def post(self, chat: str, content: dict[str, object], key: str) -> str:
        if chat not in self.client.rooms:
            raise Rejected(f"the bot is in no such room, and has no private chat with {chat}")
        sent = await self.client.room_send(chat, "m.room.message", content, key, ignore_unverified_devices=True)
        return str(sent.event_id)

    def content_of(self, message: Outgoing) -> dict[str, object]:
        """An empty `m.mentions` keeps a name or "@room" in the text from pinging anyone."""
        return {"msgtype": "m.notice" if message.silent else "m.text", "body": message.text, "m.mentions": {}}


if __name__ == "__main__":
    channelkit.run(MatrixBridge())
