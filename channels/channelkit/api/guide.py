"""What a bridge uses to take part in `channelkit setup` and `channelkit doctor`."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

from channelkit.api.messages import Command

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Question:
    """Something `setup` may ask. It is also the flag `--<name>`; a yes-or-no question has `--no-<name>` too."""

    name: str
    text: str
    kind: Literal["text", "secret", "yes_no"] = "text"
    variable: str = ""
    """For a credential that `Guide.sign_in` asks for: its name in the bridge's `.env`."""


@dataclass(frozen=True, slots=True)
class Finding:
    """One line of `doctor`'s report. A `problem` makes it exit with 1."""

    level: Literal["ok", "warning", "problem"]
    text: str
    remedy: str = ""


class Guide(Protocol):
    """The user's terminal, as a bridge sees it during `channelkit setup`. A `name` is that of one of its
    `questions`.
    """

    def say(self, text: str) -> None: ...

    def show_qr(self, link: str) -> None:
        """Prints a link and its QR code."""

    def given(self, name: str) -> str | None:
        """Returns the value of a question's flag, or None if it was not given. This never asks."""

    def ask(self, name: str, default: str | None = None) -> str:
        """Returns the value of the question's flag, or else asks the user.

        With no terminal, it returns the default, or raises an error that names the flag.
        """

    def confirm(self, name: str, default: bool = False) -> bool:
        """Works like `ask`, for a yes-or-no question."""

    async def sign_in(
        self,
        attempt: Callable[[Mapping[str, str]], Awaitable[T]],
        help_text: str,
        tidy: Callable[[str], str] = str.strip,
    ) -> T:
        """Gets each question's `variable` from its flag, the environment or the user, and saves them once they work.

        `attempt` tries an environment, and raises `Misconfigured` if the platform refuses it. `help_text` says where
        credentials come from, and `tidy` takes a credential out of whatever was pasted.
        """

    def save_variable(self, name: str, value: str) -> None:
        """Writes a variable to the bridge's `.env`, and refreshes `Bridge.env`."""

    def save_settings(self, values: Mapping[str, object]) -> None:
        """Merges values into the bridge's table in config.toml, and refreshes `Bridge.settings`. It refuses invalid
        ones.
        """

    def commands(self) -> list[Command]:
        """Returns the core's chat commands and those of the user's apps, for a platform's menu."""

    def admit(self, sender: str) -> None:
        """Lets a sender chat, without making them an approver."""

    async def pair_owner(self, link: Callable[[str], str] | None = None) -> None:
        """Runs the bridge until someone sends it a one-time code, and then admits that person as an approver.

        `link` turns the code into an address that sends it, which is shown as a QR code. People who are already in
        access.json are offered first, and `--owner ID` skips the wait.
        """
