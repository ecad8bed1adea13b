"""Implements the Bot API's methods for the fake Telegram, with the real service's limits and error texts.

`FakeTelegram` extends the class here with an HTTP server, and calls `perform` for each request.
"""

import math
import struct
from collections import defaultdict, deque
from collections.abc import Callable

from channelkit.clock import Clock
from channelkit.testing.telegram.chats import Sent, TelegramChat
from channelkit.testing.telegram.faults import Json, TelegramFault, TelegramRefusal
from channelkit.testing.telegram.texts import checked_buttons, checked_text
from channelkit.testing.telegram.updates import UpdateQueue

LARGEST_DOWNLOAD_BYTES = 20 * 2**20
LARGEST_PHOTO_BYTES = 10 * 2**20
LARGEST_DOCUMENT_BYTES = 50 * 2**20
LONGEST_TAP_ANSWER = 200
# Each rate is a number of messages and a number of seconds. Telegram allows "about" one message a second in a chat, so
# the size of the burst in `CHAT_RATE` is our guess.
CHAT_RATE = (10, 5)
GROUP_RATE = (20, 60)
OVERALL_RATE = (30, 1)
# The fake accepts only these reactions, which are a part of Telegram's list.
SOME_REACTIONS = ("👍", "👎", "👀", "🔥", "🎉", "🤔", "👌", "🙏", "❤", "⚡", "✍")


class FakeBotApi:
    """Holds the state of one fake bot, which a test may read and change, and performs the API's methods on it."""

    def __init__(self, clock: Clock, token: str) -> None:
        self.clock = clock
        self.token = token
        """The only token that is accepted. Change it to revoke the old one."""
        self.username = "fake_bot"
        self.privacy_mode = True
        self.webhook = ""
        """The address of the bot's webhook. While it is set, polls are refused."""
        self.commands: dict[str, list[Json]] = {}
        """The bot's command menu, by the type of its scope."""
        self.updates = UpdateQueue(clock)
        self.chats: dict[int, TelegramChat] = {}
        self.files: dict[str, bytes] = {}
        """The content of each file that people have sent, by its file ID."""
        self.tap_answers: dict[str, str | None] = {}
        """The bot's answer to each button press, by the ID of the callback query. It is None until the bot answers."""
        self.floods = 0
        """How many sends and edits were refused for exceeding a rate limit."""
        self._sent_at: defaultdict[object, deque[float]] = defaultdict(deque)
        self._methods: dict[str, Callable[[Json], object]] = {
            "getMe": lambda _: self.user() | {"can_read_all_group_messages": not self.privacy_mode},
            "getWebhookInfo": self._get_webhook_info,
            "deleteWebhook": self._delete_webhook,
            "setMyCommands": self._set_my_commands,
            "getChatMember": self._get_chat_member,
            "sendMessage": self._send_message,
            "sendPhoto": lambda fields: self._send_file(fields, "photo"),
            "sendDocument": lambda fields: self._send_file(fields, "document"),
            "editMessageText": self._edit_message_text,
            "sendChatAction": self._send_chat_action,
            "setMessageReaction": self._set_message_reaction,
            "answerCallbackQuery": self._answer_callback_query,
            "getFile": self._get_file,
        }

    def user(self) -> Json:
        """Returns the bot's own user, whose ID is the part of the token before the colon."""
        return {"id": int(self.token.partition(":")[0]), "is_bot": True, "first_name": "Bot", "username": self.username}

    def chat(self, chat_id: int) -> TelegramChat:
        """Returns a chat that the bot is in, and creates it if it does not exist."""
        return self.chats.setdefault(chat_id, TelegramChat(chat_id))

    async def perform(self, method: str, fields: Json) -> object:
        """Returns the result of a call, or True for a method that has none. Raises `TelegramRefusal` for an error."""
        if method == "getUpdates":
            if self.webhook:
                raise TelegramRefusal(
                    TelegramFault(409, "Conflict: can't use getUpdates method while webhook is active")
                )
            return await self.updates.poll(fields)
        if method not in self._methods:
            raise TelegramRefusal(TelegramFault(404, "Not Found"))
        return self._methods[method](fields) or True

    def _target(self, fields: Json) -> tuple[TelegramChat, int | None]:
        """Returns the chat and topic that a request names, or refuses the request if the bot cannot write there."""
        chat = self.chats.get(int(fields["chat_id"]))
        if not chat:
            raise TelegramRefusal("chat not found")
        if chat.moved_to:
            cause = "group chat was upgraded to a supergroup chat"
            raise TelegramRefusal(TelegramFault.bad_request(cause, migrate_to_chat_id=chat.moved_to))
        if chat.closed:
            raise TelegramRefusal(TelegramFault(403, f"Forbidden: {chat.closed}"))
        topic = int(fields.get("message_thread_id", 0)) or None
        if topic and topic not in chat.topics:
            raise TelegramRefusal("message thread not found")
        return chat, topic

    def _enforce_rates(self, chat: TelegramChat) -> None:
        """Counts one send or edit against each rate limit, or refuses it with an HTTP 429 if a limit is reached."""
        now = self.clock.now()
        limits = [(0, OVERALL_RATE), (chat.id, CHAT_RATE)]
        if chat.id < 0:
            limits.append((chat.id, GROUP_RATE))
        for limit in limits:
            _, (count, per_s) = limit
            times = self._sent_at[limit]
            while times and times[0] <= now - per_s:
                times.popleft()
            if len(times) >= count:
                self.floods += 1
                raise TelegramRefusal(TelegramFault.flood(math.ceil(times[0] + per_s - now)))
        for limit in limits:
            self._sent_at[limit].append(now)

    def _post(self, fields: Json, content: Json) -> tuple[Json, Sent]:
        """Adds a message from the bot to a chat. Returns it as the API shows it, and the record that tests read."""
        chat, topic = self._target(fields)
        quote = fields.get("reply_parameters")
        if quote and quote["message_id"] not in chat.messages and not quote.get("allow_sending_without_reply"):
            raise TelegramRefusal("message to be replied not found")
        buttons = checked_buttons(fields)
        self._enforce_rates(chat)
        message = chat.post(self.user(), self.clock.now(), topic, content)
        chat.sent.append(Sent(id=message["message_id"], topic=topic, fields=fields, buttons=buttons))
        return message, chat.sent[-1]

    def _send_message(self, fields: Json) -> Json:
        text, entities = checked_text(fields)
        message, sent = self._post(fields, {"text": text})
        sent.text = text
        sent.entities = entities
        return message

    def _send_file(self, fields: Json, kind: str) -> Json:
        name, content = fields.pop(kind)
        if not content:
            raise TelegramRefusal("file must be non-empty")
        if len(content) > LARGEST_DOCUMENT_BYTES:
            raise TelegramRefusal(TelegramFault(413, "Request Entity Too Large"))
        if kind == "photo":
            _check_photo(content)
        message, sent = self._post(fields, {})
        sent.kind = kind
        sent.file_name = name
        sent.content = content
        return message

    def _edit_message_text(self, fields: Json) -> Json:
        chat, _ = self._target(fields)
        wanted = int(fields["message_id"])
        sent = next((each for each in reversed(chat.sent) if each.id == wanted), None)
        if not sent:
            raise TelegramRefusal("message to edit not found")
        revised = (*checked_text(fields), checked_buttons(fields))
        if revised == (sent.text, sent.entities, sent.buttons):
            raise TelegramRefusal("message is not modified")
        self._enforce_rates(chat)
        sent.text, sent.entities, sent.buttons = revised
        chat.messages[wanted]["text"] = sent.text
        return chat.messages[wanted]

    def _send_chat_action(self, fields: Json) -> None:
        chat, topic = self._target(fields)
        chat.typing.append((topic, self.clock.now()))

    def _set_message_reaction(self, fields: Json) -> None:
        chat, _ = self._target(fields)
        if int(fields["message_id"]) not in chat.messages:
            raise TelegramRefusal("message to react not found")
        emoji = fields["reaction"][0].get("emoji")
        if emoji not in SOME_REACTIONS:
            raise TelegramRefusal("REACTION_INVALID")
        chat.reactions[int(fields["message_id"])] = emoji

    def _answer_callback_query(self, fields: Json) -> None:
        # A query can be answered only if it exists and has no answer yet.
        if self.tap_answers.get(fields["callback_query_id"], "") is not None:
            raise TelegramRefusal("query is too old and response timeout expired or query ID is invalid")
        if len(fields.get("text", "")) > LONGEST_TAP_ANSWER:
            raise TelegramRefusal("MESSAGE_TOO_LONG")
        self.tap_answers[fields["callback_query_id"]] = fields.get("text", "")

    def _get_file(self, fields: Json) -> Json:
        file_id = fields["file_id"]
        if file_id not in self.files:
            raise TelegramRefusal("invalid file_id")
        if len(self.files[file_id]) > LARGEST_DOWNLOAD_BYTES:
            raise TelegramRefusal("file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": f"files/{file_id}"}

    def _get_chat_member(self, fields: Json) -> Json:
        chat, _ = self._target(fields)
        if not chat.bot_is_admin:
            return {"status": "member", "user": self.user()}
        rights = (
            *("be_edited", "manage_chat", "delete_messages", "manage_video_chats", "restrict_members"),
            *("promote_members", "change_info", "invite_users", "post_stories", "edit_stories", "delete_stories"),
        )
        member = {"status": "administrator", "user": self.user(), "is_anonymous": False}
        return member | {f"can_{right}": False for right in rights}

    def _get_webhook_info(self, _: Json) -> Json:
        return {"url": self.webhook, "has_custom_certificate": False, "pending_update_count": len(self.updates)}

    def _delete_webhook(self, _: Json) -> None:
        self.webhook = ""

    def _set_my_commands(self, fields: Json) -> None:
        self.commands[fields.get("scope", {}).get("type", "default")] = fields["commands"]


def _check_photo(content: bytes) -> None:
    """Refuses a photo that is too large, a PNG with extreme dimensions, and anything but a PNG, JPEG or WebP."""
    if len(content) > LARGEST_PHOTO_BYTES:
        raise TelegramRefusal(f"file of size {len(content)} bytes is too big for a photo")
    if content.startswith(b"\x89PNG"):
        width, height = struct.unpack(">II", content[16:24])
        if width + height > 10_000 or max(width, height) > 20 * min(width, height):
            raise TelegramRefusal("PHOTO_INVALID_DIMENSIONS")
    elif not content.startswith((b"\xff\xd8", b"RIFF")):
        raise TelegramRefusal("IMAGE_PROCESS_FAILED")
