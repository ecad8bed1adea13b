"""The nats bridge, which brings a hub the alerts that an edge has stored in NATS JetStream.

The edge (`channelkit edge`) is a public server that receives webhooks. This bridge only receives: it sends nothing
back, and nothing that arrives through it can answer a permission prompt. The modules that need the optional nats-py
library are imported only when they are used.
"""

import secrets
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from channelkit import Bridge, Finding, Guide, Misconfigured, Question
from channelkit_bridges.nats.extra import require_nats
from channelkit_bridges.nats.settings import NatsSettings

if TYPE_CHECKING:
    from channelkit_bridges.nats.fetcher import EventFetcher
    from channelkit_bridges.nats.link import NatsLink

PASSWORD_VARIABLE = "NATS_PASSWORD"
MISSING_RIGHT_SHOWN_S = 60
"""How long `status` shows that NATS refused a request because the user lacks a right."""


class _EverySender(frozenset[str]):
    """A set that contains every sender.

    The hub needs no allowlist of its own, because the edge checks each sender's token or signature, and NATS lets only
    the edge write to the stream.
    """

    def __contains__(self, sender: object) -> bool:
        return True


class NatsBridge(Bridge):
    """Connects a hub to NATS, fetches events from the edge's stream, and offers the steps of `setup` and `doctor`."""

    name = "nats"
    instructions = "alerts from CI and monitoring. One may have waited for days, so compare its ts with the time now."
    access_file = False
    questions = (
        Question("url", "The address of NATS, such as wss://hooks.example.com/nats."),
        Question("user", "The NATS user, if the server asks for one."),
        Question("password", "That user's password.", "secret"),
        Question(
            "consumer",
            "A name for this hub. Hubs with different names each get every event; hubs with the same name share them.",
        ),
    )
    settings: NatsSettings
    _link: "NatsLink | None" = None
    _fetcher: "EventFetcher | None" = None

    async def connect(self) -> str:
        require_nats()
        from channelkit_bridges.nats.fetcher import EventFetcher
        from channelkit_bridges.nats.link import NatsLink

        report_missing_right = partial(self.core.report, topic="rights", for_s=MISSING_RIGHT_SHOWN_S)
        self._link = NatsLink(self.settings, "hub", report_missing_right)
        self._fetcher = EventFetcher(self._link, self.settings, self.core)
        await self._link.open()
        await self._fetcher.register()
        return f"{self.settings.hosts}, as the consumer {self.settings.consumer}"

    async def run(self) -> None:
        assert self._fetcher
        await self._fetcher.run()

    async def close(self) -> None:
        if self._link and self._fetcher:
            await self._fetcher.drain()
            await self._link.close()
        self._link = self._fetcher = None

    def trusted_senders(self) -> Collection[str]:
        return _EverySender()

    def can_approve(self) -> bool:
        return False

    def companions(self) -> Collection[str]:
        sources = [*self.settings.routes.values(), *self.settings.senders.values()]
        return {source.reply_bridge for source in sources if source.reply_to}

    def escalation_chats(self) -> Collection[str]:
        sources = [*self.settings.routes.values(), *self.settings.senders.values()]
        return [chat_id for source in sources for chat_id in source.escalate_to]

    def first_settings(self) -> Mapping[str, object]:
        # The name is random. If it were the host name, two laptops with the same one would each miss half of the
        # events.
        return {} if self.settings.consumer else {"consumer": f"hub-{secrets.token_hex(4)}"}

    def welcome(self) -> str:
        return f"Events that `channelkit edge` accepts arrive from NATS at {self.settings.hosts}."

    async def setup(self, guide: Guide) -> None:
        """Asks for the address, the login and the consumer's name, saves them, and then tries them."""
        require_nats()
        guide.say(
            "A hub reads what `channelkit edge` has stored in NATS. docs/reference/edge.md shows how to run both."
        )
        values: dict[str, object] = {}
        # The question prints its default, which must not be a credential.
        default_url = "as before" if self.settings.url_may_hold_a_secret else self.settings.url.get_secret_value()
        url = guide.ask("url", default_url)
        if url != default_url:
            values |= {"url": url, "url_env": None}
        user = guide.ask("user", self.settings.user)
        if user:
            values["user"] = user
            # If a password is already saved, an empty answer keeps it. Otherwise an answer is required.
            default_password = "" if self.settings.password else None
            password = guide.ask("password", default_password)
            if password:
                guide.save_variable(PASSWORD_VARIABLE, password)
                values |= {"password": None, "password_env": PASSWORD_VARIABLE}
        elif guide.given("password"):
            raise Misconfigured("--password needs --user")
        else:
            values |= {"user": None, "password": None, "password_env": None}
        guide.save_settings(values | {"consumer": guide.ask("consumer", self.settings.consumer)})
        for finding in await self.check():
            if finding.level == "problem":
                raise Misconfigured(f"the settings are saved, but do not work yet: {finding.text}")
            prefix = "Warning: " if finding.level == "warning" else ""
            guide.say(f"{prefix}{finding.text[0].upper()}{finding.text[1:]}. {finding.remedy}".strip())

    async def check(self) -> Sequence[Finding]:
        try:
            require_nats()
        except Misconfigured as error:
            return [Finding("problem", str(error))]
        from channelkit_bridges.nats.checks import check_nats

        return await check_nats(self.settings)
