"""Drives routes, through a hub or with no HTTP at all."""

import json

from channelkit import Message
from channelkit_bridges.webhook.providers import BUILT_IN, Delivery
from channelkit_bridges.webhook.routes import Endpoint
from channelkit_bridges.webhook.settings import WebhookSettings
from tests.webhook import signing

PROVIDERS = list(BUILT_IN)


def as_bytes(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def endpoint(provider, **keys):
    route = {"provider": provider, "secret": signing.SECRET, **keys}
    return Endpoint("r", WebhookSettings.model_validate({"routes": {"r": route}}))


def read(provider, body, event="", **keys):
    """The `Message` or `Ignored` that a verified body becomes."""
    route = endpoint(provider, **keys)
    return route.to_message(Delivery(as_bytes(body), {route.provider.event_header: event} if event else {}))


def says(message, facts):
    assert isinstance(message, Message), message
    assert [fact for fact in facts.split("|") if fact not in message.text] == [], message.text
    return message


class Routes:
    """A hub with one route for each provider, named after it."""

    def __init__(self, rig, webhook):
        self._rig, self._webhook = rig, webhook
        self._providers = {}

    async def start(self, **routes):
        """Each argument adds keys to a route, or adds a route if it names a provider."""
        tables = {name: {"provider": name, "secret": signing.SECRET} for name in PROVIDERS}
        for name, keys in routes.items():
            tables[name] = {"secret": signing.SECRET, **tables.get(name, {}), **keys}
        self._providers = {name: table["provider"] for name, table in tables.items()}
        self._rig.configure(webhook={"routes": tables})
        await self._rig.start("webhook")
        assert self._rig.bridge_status("webhook")["state"] == "running", self._rig.bridge_status("webhook")

    async def post(self, route, body, event="", *, extra=None, **signed):
        body = as_bytes(body)
        headers = signing.headers(self._providers[route], body, event, **signed) | (extra or {})
        return await self.post_with(route, body, headers)

    async def post_with(self, route, body, headers):
        """The status code, and the answer's `status` or `error`."""
        code, self.answer = await self._webhook.post(body, None, f"/{route}", headers)
        return code, self.answer.get("status") or self.answer["error"]


ACCEPTED, DUPLICATE, IGNORED = (202, "accepted"), (200, "duplicate"), (200, "ignored")
