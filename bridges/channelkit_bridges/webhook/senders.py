"""Who sent a request."""

import hashlib

from aiohttp import web
from yarl import URL

from channelkit_bridges.addresses import is_loopback
from channelkit_bridges.http_server import HttpRefusal
from channelkit_bridges.webhook.settings import ANONYMOUS, WebhookSettings

_BROWSER_HEADERS = ("Origin", "Sec-Fetch-Site", "Referer")
_PROXY_HEADERS = (
    "Forwarded",
    "Via",
    "X-Forwarded-For",
    "X-Forwarded-Host",
    "X-Forwarded-Proto",
    "X-Real-IP",
    "CF-Connecting-IP",
)
_WHERE = (
    "send `Authorization: Bearer TOKEN`. Tokens are under [webhook.senders] in config.toml, "
    "in CHANNELKIT_HOME (by default ~/.claude/channels/channelkit); `channelkit setup webhook` prints them"
)


class Senders:
    def __init__(self, settings: WebhookSettings) -> None:
        self._open = settings.auth == "none"
        # Looking up a hash takes no time that depends on how much of a token is right.
        self._by_hash = {_hash(sender.token.get_secret_value()): name for name, sender in settings.senders.items()}

    def identify(self, request: web.BaseRequest) -> str:
        if self._open:
            _refuse_outsiders(request)
            return ANONYMOUS
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (sender := self._by_hash.get(_hash(token))):
            return sender
        raise HttpRefusal(401, f"{'wrong' if token else 'no'} token: {_WHERE}", {"WWW-Authenticate": "Bearer"})


def _hash(token: str) -> bytes:
    return hashlib.sha256(token.strip().encode(errors="surrogateescape")).digest()


def _refuse_outsiders(request: web.BaseRequest) -> None:
    if any(name in request.headers for name in _BROWSER_HEADERS):
        raise HttpRefusal(403, 'requests from a browser are refused under auth = "none"')
    if any(name in request.headers for name in _PROXY_HEADERS):
        raise HttpRefusal(403, 'requests through a proxy or tunnel are refused under auth = "none"')
    try:
        host = URL.build(authority=request.headers.get("Host", "localhost")).host
    except ValueError:
        host = None
    if not is_loopback(host or ""):
        raise HttpRefusal(403, 'the Host must be localhost or a loopback address under auth = "none"')
