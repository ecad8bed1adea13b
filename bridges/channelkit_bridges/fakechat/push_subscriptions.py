"""Keeps the browsers that have asked for notifications, and implements the routes under `/push`.

A subscription belongs to the signed-in browser that made it, and ends whenever that browser's key stops working: when
it signs out, when the token, the host or the port changes, or when it has not opened the page for 90 days.

The library that encrypts notifications is slow to import, so it is loaded only once a browser wants them.
"""

import asyncio
import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from aiohttp import web
from pydantic import BaseModel, Field, ValidationError

from channelkit import Core, Rejected, Retry
from channelkit_bridges.fakechat.credentials import BROWSER_KEY_S
from channelkit_bridges.fakechat.home import require_approver
from channelkit_bridges.fakechat.page_auth import PageAuth
from channelkit_bridges.http_server import HttpRefusal

if TYPE_CHECKING:
    from channelkit_bridges.fakechat.push_service import PushSender

MOST_SUBSCRIPTIONS = 20
LARGEST_REQUEST_BYTES = 8192
READ_TIMEOUT_S = 10
NO_CONTACT = "mailto:channelkit@example.org"
"""Apple's push service refuses a sender that gives no contact, or one at localhost. This stands in for `origin`."""

_SUBSCRIPTIONS_KEY = "push_subscriptions"
_PRIVATE_KEY_KEY = "push_private_key"


class _SubscriptionKeys(BaseModel):
    p256dh: str = Field(pattern=r"^[A-Za-z0-9_-]{87}=?$")
    auth: str = Field(pattern=r"^[A-Za-z0-9_-]{22}(==)?$")


class _SubscribeRequest(BaseModel):
    """What `PushSubscription.toJSON()` gives in a browser."""

    endpoint: str = Field(max_length=4096, pattern=r"^[!-~]+$")
    keys: _SubscriptionKeys


class Subscriber(BaseModel):
    """One browser's subscription, as it is saved."""

    endpoint: str
    p256dh: str
    auth: str
    sign_ins: str
    """`PageAuth.generation` when the browser subscribed."""
    expires_at: float
    told: dict[str, float]
    """Maps the ID of each need that the browser has been notified of to the last time that it was known to be open."""


class PushSubscriptions:
    """The subscriptions, by the ID of their browser."""

    def __init__(self, core: Core, auth: PageAuth, origin: str, env: Mapping[str, str]) -> None:
        self._core = core
        self._auth = auth
        self._contact = origin if origin.startswith("https:") else NO_CONTACT
        self._env = env
        self._sender: PushSender | None = None
        self._sender_lock = asyncio.Lock()
        saved = core.recall(_SUBSCRIPTIONS_KEY, {})
        self.by_browser = {browser: Subscriber(**fields) for browser, fields in saved.items()}
        self.added = asyncio.Event()
        """Is set whenever a browser subscribes."""

    async def sender(self) -> "PushSender":
        """Returns the sender. The first call ever makes the key by which push services know this hub."""
        async with self._sender_lock:
            if not self._sender:
                module = await asyncio.to_thread(importlib.import_module, f"{__package__}.push_service")
                private_key = self._core.recall(_PRIVATE_KEY_KEY)
                if not private_key:
                    private_key = module.PushSender.new_private_key()
                    await self._core.remember(_PRIVATE_KEY_KEY, private_key)
                self._sender = module.PushSender(private_key, self._contact, self._env)
            assert self._sender
            return self._sender

    async def public_key(self) -> dict[str, Any]:
        require_approver(self._core, "get notifications while the page is closed")
        return {"key": (await self.sender()).public_key}

    async def subscribe(self, browser: str, request: web.BaseRequest) -> dict[str, Any]:
        """Saves a browser's subscription in place of its earlier one. The page repeats this each time it connects."""
        require_approver(self._core, "get notifications while the page is closed")
        if not browser:
            raise HttpRefusal(403, "only a browser that has signed in can subscribe")
        given = await _read_request(request)
        await self.sender()
        from channelkit_bridges.fakechat import push_service

        subscription = push_service.Subscription(given.endpoint, given.keys.p256dh, given.keys.auth)
        try:
            await push_service.check(subscription)
        except Rejected as refusal:
            raise HttpRefusal(400, str(refusal)) from None
        except Retry as retry:
            raise HttpRefusal(503, str(retry)) from None
        # Looking up the address took time, in which the browser may have signed out.
        self._auth.check_signed_in(browser)
        current = self._current()
        earlier = next((each for each in current.values() if each.endpoint == given.endpoint), None)
        others = {key: each for key, each in current.items() if key != browser and each is not earlier}
        if len(others) >= MOST_SUBSCRIPTIONS:
            raise HttpRefusal(409, f"{MOST_SUBSCRIPTIONS} browsers get notifications already; turn them off in one")
        now = self._core.now()
        # Whoever subscribes is looking at the page, and needs no notification of what is on it already.
        told = earlier.told if earlier else {need.id: now for need in self._core.needs() if need.notifies}
        generation = self._auth.generation
        subscriber = Subscriber(
            **subscription._asdict(), sign_ins=generation, expires_at=now + BROWSER_KEY_S, told=told
        )
        self.by_browser = others | {browser: subscriber}
        await self.save()
        self.added.set()
        return {}

    async def remove(self, browser: str) -> dict[str, Any]:
        self.by_browser.pop(browser, None)
        await self.save()
        return {}

    async def drop_ended(self) -> None:
        """Deletes the subscriptions of the browsers that are no longer signed in."""
        current = self._current()
        if len(current) < len(self.by_browser):
            self.by_browser = current
            await self.save()

    async def save(self) -> None:
        saved = {browser: each.model_dump() for browser, each in self.by_browser.items()}
        await self._core.remember(_SUBSCRIPTIONS_KEY, saved or None)

    def _current(self) -> dict[str, Subscriber]:
        return {
            browser: each
            for browser, each in self.by_browser.items()
            if each.sign_ins == self._auth.generation
            and each.expires_at > self._core.now()
            and not self._auth.has_signed_out(browser)
        }


async def _read_request(request: web.BaseRequest) -> _SubscribeRequest:
    if request.content_length is None or request.content_length > LARGEST_REQUEST_BYTES:
        raise HttpRefusal(413, f"a subscription must state its length, which may be {LARGEST_REQUEST_BYTES} at most")
    try:
        async with asyncio.timeout(READ_TIMEOUT_S):
            return _SubscribeRequest.model_validate_json(await request.read())
    except (ValidationError, TimeoutError, web.RequestPayloadError):
        raise HttpRefusal(400, "send a subscription as JSON, with an endpoint and the keys p256dh and auth") from None
