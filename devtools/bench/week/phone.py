"""One person's Telegram chat. It records everything that appears there, and everything that the person does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from channelkit.testing import until
from channelkit.testing.telegram import FakeTelegram, Sent

Kind = Literal["sound", "silent", "edit", "said", "command", "tap"]
_SENDS = "sendMessage", "sendPhoto", "sendDocument"


@dataclass(frozen=True, slots=True)
class ChatEntry:
    """A message or an edit from the bot, as it was at that moment, or something that the person did."""

    at: float
    kind: Kind
    text: str
    message_id: int = 0
    buttons: tuple[str, ...] = ()

    @property
    def is_from_the_bot(self) -> bool:
        return self.kind in ("sound", "silent", "edit")


class WatchedTelegram(FakeTelegram):
    """The fake keeps only each message's latest text, so this tells the phones of every change as it is made."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.phones: dict[int, Phone] = {}

    async def perform(self, method: str, fields: dict[str, Any]) -> object:
        result = await super().perform(method, fields)
        if method == "editMessageText":
            self.phones[result["chat"]["id"]].note("edit", result["message_id"])
        elif method in _SENDS:
            is_silent = str(fields.get("disable_notification")).lower() == "true"
            self.phones[result["chat"]["id"]].note("silent" if is_silent else "sound", result["message_id"])
        return result


class Phone:
    def __init__(self, telegram: WatchedTelegram, user_id: int, name: str, now: Callable[[], float]) -> None:
        self.entries: list[ChatEntry] = []
        self._person = telegram.person(user_id, name)
        self._telegram = telegram
        self._now = now
        telegram.phones[user_id] = self

    @property
    def received(self) -> list[Sent]:
        """The bot's messages, as they stand now."""
        return self._person.chat.sent

    def count(self, *kinds: Kind) -> int:
        return sum(each.kind in kinds for each in self.entries)

    def note(self, kind: Kind, message_id: int) -> None:
        message = next(each for each in reversed(self.received) if each.id == message_id)
        text = message.text or f"(the file {message.file_name})"
        self.entries.append(ChatEntry(self._now(), kind, text, message_id, labels_of(message)))

    async def say(self, text: str) -> None:
        self.entries.append(ChatEntry(self._now(), "command" if text.startswith("/") else "said", text))
        await self._until_fetched(self._person.say(text))

    async def speak(self, words: str, sound: bytes) -> None:
        self.entries.append(ChatEntry(self._now(), "said", f"(a voice note) {words}"))
        await self._until_fetched(self._person.attach("voice", sound))

    def note_terminal_command(self, command: str) -> None:
        """Records a command that the person has typed for the phone's sake, since that is effort too."""
        self.entries.append(ChatEntry(self._now(), "command", f"(at the terminal) {command}"))

    async def tap(self, card: Sent, label: str) -> str:
        """Returns the bot's answer, which Telegram shows for a moment."""
        position, tapped_at = len(self.entries), self._now()
        query = self._person.tap(card, label)
        await until(lambda: self._telegram.tap_answers[query] is not None)
        answer = str(self._telegram.tap_answers[query])
        text = f"[{label}], and sees “{answer}”" if answer else f"[{label}]"
        self.entries.insert(position, ChatEntry(tapped_at, "tap", text, card.id))
        return answer

    async def _until_fetched(self, update: dict[str, Any]) -> None:
        await until(lambda: not self._telegram.updates.is_pending(update))


def labels_of(message: Sent) -> tuple[str, ...]:
    return tuple(each["text"] for each in message.buttons)
