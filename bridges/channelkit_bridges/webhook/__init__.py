"""HTTP in, server-sent events out."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from channelkit import Bridge, Finding, Guide, Outgoing, Rejected
from channelkit_bridges.webhook import guided
from channelkit_bridges.webhook.feeds import Feeds
from channelkit_bridges.webhook.settings import ROUTE_PREFIX, WebhookSettings

if TYPE_CHECKING:
    from channelkit_bridges.http_server import HttpServer


class WebhookBridge(Bridge):
    name = "webhook"
    instructions = "alerts from CI, monitoring and scripts. Look into each, then reply once with what you found."
    access_file = False
    questions = guided.QUESTIONS
    markups = ("markdown", "markdownv2")
    settings: WebhookSettings
    _server: "HttpServer | None" = None
    _has_run = False

    async def connect(self) -> str:
        from channelkit_bridges.http_server import HttpServer
        from channelkit_bridges.webhook.hub_app import HubApp

        self._has_run = True
        self._server = HttpServer(HubApp(self).handle)
        await self._server.listen(self.settings.host, self.settings.port, setting="webhook.port")
        return self.settings.url

    async def close(self) -> None:
        if server := self._server:
            self._server = None
            await server.close()

    async def send(self, message: Outgoing) -> str:
        return str(await Feeds(self.core, message.chat).add(message))

    def trusted_senders(self) -> Collection[str]:
        return self.settings.all_senders

    def approvers(self) -> Collection[str]:
        return [name for name in self.settings.approvers if not name.startswith(ROUTE_PREFIX)]

    def companions(self) -> Collection[str]:
        sources = *self.settings.routes.values(), *self.settings.senders.values()
        return {each.reply_bridge for each in sources if each.reply_to}

    def can_approve(self) -> bool:
        return self.settings.auth != "none"

    def first_settings(self) -> Mapping[str, object]:
        # Once it has run, having no senders is the user's choice, and its routes need none.
        if self._has_run or self.settings.senders or self.settings.auth == "none":
            return {}
        senders = {name: {"token": secrets.token_urlsafe(24)} for name in ("ci", "me")}
        return {"senders": senders} | ({} if "approvers" in self.settings.model_fields_set else {"approvers": ["me"]})

    def with_token(self, sender: str, token: str | None) -> Mapping[str, object]:
        if self.settings.auth == "none":
            raise Rejected('there are no tokens under auth = "none"; remove that from [webhook] first')
        if sender.startswith(ROUTE_PREFIX):
            raise Rejected(
                f"that is a route: `channelkit setup webhook --route {sender.removeprefix(ROUTE_PREFIX)} --secret NEW`"
            )
        entry = token and {"token": token} | ({"token_env": None} if sender in self.settings.senders else {})
        return {"senders": {sender: entry}}

    def welcome(self) -> str:
        from channelkit_bridges.webhook.examples import curl_lines

        return curl_lines(self.settings)

    async def setup(self, guide: Guide) -> None:
        if any(guide.given(question.name) is not None for question in self.questions):
            guided.add_route(guide, lambda: self.settings, self.env)
        else:
            guide.say(f"{self.welcome()}\n\n{guided.ROUTES_HINT}")

    async def check(self) -> Sequence[Finding]:
        from channelkit_bridges.webhook.checks import findings

        return await findings(self, self.settings)
