"""The people who talk to the bot. Each is a real nio client, with keys of its own."""

import secrets

from channelkit.testing import until

PASSWORD = "password-for-tests"
ENCRYPTION = {"type": "m.room.encryption", "state_key": "", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}


async def register(http, url, name):
    """Makes an account with a name that no other test has, and returns its `user_id`, `device_id` and token."""
    account = {"username": f"{name}-{secrets.token_hex(3)}", "password": PASSWORD, "auth": {"type": "m.login.dummy"}}
    async with http.post(f"{url}/_matrix/client/v3/register", json=account, raise_for_status=True) as response:
        return await response.json()


def reply_to(event_id):
    return {"m.relates_to": {"m.in_reply_to": {"event_id": event_id}}}


def edit_of(event_id, text):
    relation = {"rel_type": "m.replace", "event_id": event_id}
    return {"m.relates_to": relation, "m.new_content": {"msgtype": "m.text", "body": text}}


def checked(response):
    assert response.transport_response.ok, response
    return response


class Person:
    """One signed-in device. It syncs whenever it is about to write or to look."""

    def __init__(self, url, login, bot_id):
        import nio  # The light install lacks it.

        self.id, self.bot_id = login["user_id"], bot_id
        self.client = nio.AsyncClient(url, config=nio.AsyncClientConfig(store=nio.store.SqliteMemoryStore))
        self.client.restore_login(self.id, login["device_id"], login["access_token"])
        self._events = []

    async def sync(self):
        news = checked(await self.client.sync(0, {"room": {"timeline": {"limit": 100}}}))
        self._events += [(chat, event) for chat, room in news.rooms.join.items() for event in room.timeline.events]
        if self.client.should_upload_keys:
            checked(await self.client.keys_upload())
        if self.client.should_query_keys:
            checked(await self.client.keys_query())

    async def create_room(self, *guests, encrypted=True, **options):
        """Invites the bot and the guests. The guests join."""
        invited = [self.bot_id, *(guest.id for guest in guests)]
        state = [ENCRYPTION] if encrypted else []
        chat = checked(await self.client.room_create(invite=invited, initial_state=state, **options)).room_id
        for guest in guests:
            checked(await guest.client.join(chat))
        return chat

    async def has_bot(self, chat):
        return self.bot_id in [each.user_id for each in checked(await self.client.joined_members(chat)).members]

    async def open_chat(self, *guests, **options):
        """Creates a room, and waits until the bot has joined it."""
        chat = await self.create_room(*guests, **options)
        await until(lambda: self.has_bot(chat))
        return chat

    async def say(self, chat, text, more=None):
        return await self.post(chat, "m.room.message", {"msgtype": "m.text", "body": text, **(more or {})})

    async def post(self, chat, kind, content):
        async def knows_the_room():
            await self.sync()
            return chat in self.client.rooms

        await until(knows_the_room)
        return checked(await self.client.room_send(chat, kind, content, ignore_unverified_devices=True)).event_id

    async def post_as_it_is(self, chat, kind, content):
        """Sends an event without encrypting it."""
        import nio

        request = nio.Api.room_send(self.client.access_token, chat, kind, content, secrets.token_hex(8))
        response = await self.client.send(*request)
        assert response.ok, await response.text()
        return (await response.json())["event_id"]

    async def from_bot(self, chat=None):
        """Returns the bot's messages so far, including edits. Each must be readable, and encrypted if its room is."""
        await self.sync()
        found = []
        for room, event in self._events:
            if event.sender == self.bot_id and "state_key" not in event.source and chat in (None, room):
                assert event.source["type"] == "m.room.message", "it could not be decrypted"
                assert event.decrypted == self.client.rooms[room].encrypted
                found.append(event)
        return found

    async def texts(self, chat=None):
        return [event.body for event in await self.from_bot(chat)]

    async def sees(self, text, chat=None):
        """Waits for a message from the bot that has this text in it, and returns it."""

        async def find():
            return next((event for event in await self.from_bot(chat) if text in event.body), None)

        return await until(find)
