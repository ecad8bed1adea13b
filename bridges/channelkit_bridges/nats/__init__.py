"""Events that `channelkit edge` received, read from NATS JetStream. One-way, and never a verdict."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from channelkit import Bridge, Finding, Guide, Misconfigured, Question
from channelkit_bridges.nats.extra import require_nats
from channelkit_bridges.nats.settings import NatsSettings

if TYPE_CHECKING:
    from channelkit_bridges.nats.consumer import Consumer
    from channelkit_bridges.nats.link import Link

PASSWORD_VARIABLE = "NATS_PASSWORD"
DENIAL_SHOWN_S = 60


class _AdmittedByTheEdge(frozenset[str]):
    """The edge checks each sender's token or signature, and NATS lets only the edge write."""

    def __contains__(self, sender: object) -> bool:
        return True


class NatsBridge(Bridge):
    name = "nats"
    instructions = "alerts from CI and monitoring. One may have waited for days, so compare its ts with the time now."
    access_file = False
    questions = (
        Question("url", "The address of NATS, such as wss://hooks.example.com/nats."),
        Question("user", "The NATS user, if the server asks for one."),
        Question("password", "That user's password.", "secret"),
        Question("consumer", "This hub's name. Hubs with one name share the events, and each name gets them all."),
    )
    settings: NatsSettings
    _link: "Link | None" = None
    _consumer: "Consumer | None" = None

    async def connect(self) -> str:
        require_nats()
        from channelkit_bridges.nats.consumer import Consumer
        from channelkit_bridges.nats.link import Link

        self._link = Link(self.settings, "hub", partial(self.core.report, topic="rights", for_s=DENIAL_SHOWN_S))
        self._consumer = Consumer(self._link, self.settings, self.core)
        await self._link.open()
        await self._consumer.register()
        return f"{self.settings.where}, as the consumer {self.settings.consumer}"

    async def run(self) -> None:
        assert self._consumer
        await self._consumer.run()

    async def close(self) -> None:
        if self._link and self._consumer:
            await self._consumer.drain()
            await self._link.close()
        self._link = self._consumer = None

    def trusted_senders(self) -> Collection[str]:
        return _AdmittedByTheEdge()

    def can_approve(self) -> bool:
        return False

    def companions(self) -> Collection[str]:
        sources = *self.settings.routes.values(), *self.settings.senders.values()
        return {each.reply_bridge for each in sources if each.reply_to}

    def first_settings(self) -> Mapping[str, object]:
        # Not the host's name: two laptops that had the same one would each miss half of the events.
        return {} if self.settings.consumer else {"consumer": f"hub-{secrets.token_hex(4)}"}

    def welcome(self) -> str:
        return f"Events that `channelkit edge` accepts arrive from NATS at {self.settings.where}."

    async def setup(self, guide: Guide) -> None:
        require_nats()
        guide.say("A hub reads what `channelkit edge` has stored in NATS. docs/edge.md shows how to run both.")
        values: dict[str, object] = {}
        shown = self.settings.url.get_secret_value()
        if "@" in shown:
            shown = "as before"
        if (url := guide.ask("url", shown)) != shown:
            values |= {"url": url, "url_env": None}
        if user := guide.ask("user", self.settings.user):
            values["user"] = user
            if password := guide.ask("password", "" if self.settings.password else None):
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
            lead = "Warning: " if finding.level == "warning" else ""
            guide.say(f"{lead}{finding.text[0].upper()}{finding.text[1:]}. {finding.remedy}".strip())

    async def check(self) -> Sequence[Finding]:
        try:
            require_nats()
        except Misconfigured as error:
            return [Finding("problem", str(error))]
        from channelkit_bridges.nats.checks import findings

        return await findings(self.settings)
