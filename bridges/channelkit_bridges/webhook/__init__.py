"""The webhook bridge, which receives events as HTTP POSTs and offers Claude's answers as server-sent events.

There are two ways to post. A sender, such as a script, has a token. A route is a path that verifies and
summarises the webhooks of one service, such as GitHub.

This module holds the class that the hub loads. It imports aiohttp and the providers only when they are needed, because
it is also loaded while a session starts.
"""

import secrets
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from channelkit import Bridge, Finding, Guide, Outgoing, Rejected
from channelkit_bridges.webhook import onboarding
from channelkit_bridges.webhook.feeds import SenderFeeds
from channelkit_bridges.webhook.settings import ROUTE_PREFIX, WebhookSettings

if TYPE_CHECKING:
    from channelkit_bridges.http_server import HttpServer
    from channelkit_bridges.webhook.app import WebhookApp


class WebhookBridge(Bridge):
    """Runs the HTTP server, and stores each outgoing message for its sender to fetch. A chat is a sender's name."""

    name = "webhook"
    instructions = "alerts from CI, monitoring and scripts. Look into each, then reply once with what you found."
    access_file = False
    questions = onboarding.QUESTIONS
    markups = ("markdown", "markdownv2")
    settings: WebhookSettings
    _server: "HttpServer | None" = None
    _app: "WebhookApp | None" = None
    _has_run = False

    async def connect(self) -> str:
        from channelkit_bridges.http_server import HttpServer
        from channelkit_bridges.webhook.app import WebhookApp

        self._has_run = True
        self._app = WebhookApp(self)
        self._server = HttpServer(self._app.handle)
        await self._server.listen(self.settings.host, self.settings.port, setting="webhook.port")
        return self.settings.url

    async def close(self) -> None:
        server = self._server
        if server:
            self._server = None
            await server.close()
        if self._app:
            self._app.close()

    async def send(self, message: Outgoing) -> str:
        """Stores the message for `GET /events`, and returns its number in that stream."""
        return str(await SenderFeeds(self.core, message.chat).add(message))

    def trusted_senders(self) -> Collection[str]:
        return self.settings.all_senders

    def approvers(self) -> Collection[str]:
        """Returns the configured approvers, except routes, which can never approve."""
        return [name for name in self.settings.approvers if not name.startswith(ROUTE_PREFIX)]

    def companions(self) -> Collection[str]:
        """Returns the bridges that any route or sender names in `reply_to`. They start together with this one."""
        sources = *self.settings.routes.values(), *self.settings.senders.values()
        return {each.reply_bridge for each in sources if each.reply_to}

    def escalation_chats(self) -> Collection[str]:
        sources = *self.settings.routes.values(), *self.settings.senders.values()
        return [chat_id for source in sources for chat_id in source.escalate_to]

    def can_approve(self) -> bool:
        return self.settings.auth != "none"

    def first_settings(self) -> Mapping[str, object]:
        """Returns the senders `ci` and `me`, with new tokens, if the bridge needs senders and has none yet."""
        # If the bridge has already run, the user has chosen to have no senders. Routes work without any.
        if self._has_run or self.settings.senders or self.settings.auth == "none":
            return {}
        senders = {name: {"token": secrets.token_urlsafe(24)} for name in ("ci", "me")}
        if "approvers" in self.settings.model_fields_set:
            return {"senders": senders}
        return {"senders": senders, "approvers": ["me"]}

    def with_token(self, sender: str, token: str | None) -> Mapping[str, object]:
        """Returns the change to `[webhook]` that gives the sender this token. A token of None removes the sender."""
        if self.settings.auth == "none":
            raise Rejected('there are no tokens under auth = "none"; remove that from [webhook] first')
        if sender.startswith(ROUTE_PREFIX):
            command = f"channelkit setup webhook --route {sender.removeprefix(ROUTE_PREFIX)} --secret NEW"
            raise Rejected(f"that is a route, which has a secret and no token; to change the secret, run `{command}`")
        if token is None:
            return {"senders": {sender: None}}
        entry: dict[str, str | None] = {"token": token}
        if sender in self.settings.senders:
            entry["token_env"] = None  # None removes the key, which the new token replaces.
        return {"senders": {sender: entry}}

    def welcome(self) -> str:
        return onboarding.curl_examples(self.settings)

    async def setup(self, guide: Guide) -> None:
        """Creates or changes a route if any option was given. Otherwise it prints example commands with the tokens."""
        if any(guide.given(question.name) is not None for question in self.questions):
            onboarding.set_up_route(guide, lambda: self.settings, self.env)
        else:
            guide.say(f"{self.welcome()}\n\n{onboarding.ROUTES_HINT}")

    async def check(self) -> Sequence[Finding]:
        from channelkit_bridges.webhook.checks import all_findings

        return await all_findings(self, self.settings)
