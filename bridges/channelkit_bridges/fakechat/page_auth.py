"""Decides which requests may use the chat page. `routes.py` calls this module for every request.

The Host and Origin headers are checked before any credential, so that another site learns nothing about the token.

A script then sends the token from config.toml. A browser has a secret too: a link's code, the key from its last
sign-in, or the token. It never sends that secret, because another program may have taken the port. Instead it signs in
before each connection:

1. It fetches a challenge, which is new each time that the hub starts to listen.
2. It uses its secret to sign that challenge and a nonce of its own, and sends the signature.
3. The hub answers with its own signature of the two, which proves that it knows the secret. It also gives the browser
   a new key, a pass to send with its HTTP requests, and a ticket that opens one WebSocket.

The signature, the pass and the ticket all stop working when the hub stops listening. So they are of no use to a program
that takes the port afterwards. `static/sign-in.js` is the browser's side of this.

Each browser has an ID, which is in its key, its pass and its tickets. Signing out ends all three for that ID.
"""

import asyncio
import hmac
import re
import secrets
from typing import NamedTuple
from urllib.parse import urlsplit

from aiohttp import web
from pydantic import TypeAdapter

from channelkit import Core, Secret, Unavailable
from channelkit_bridges.addresses import is_loopback
from channelkit_bridges.fakechat.credentials import BROWSER_KEY_S, Credential, sign
from channelkit_bridges.fakechat.settings import FakechatSettings
from channelkit_bridges.http_server import HttpRefusal

MOST_USED_LINKS = 200
"""The hub remembers this many used links, so that it can refuse them a second time."""
MOST_TICKETS = 256
"""The hub keeps this many unused tickets. A further one replaces the oldest."""
TICKET_S = 120
"""How long a browser has to use its ticket."""

_USED_LINKS_KEY = "used_links"
"""The saved value under this key is a sorted list with `[expires_at, nonce]` for each used link."""
_SIGNED_OUT_KEY = "signed_out"
"""The saved value under this key maps each browser that has signed out to the time at which its last key expires."""
_HOST = re.compile(r"(?:\[(?P<v6>[0-9a-f:]+)\]|(?P<name>[a-z0-9._-]+))(?::\d{1,5})?", re.ASCII)
_PROOF = re.compile(r"Proof (?P<name>[a-z0-9-]{1,64})\.(?P<nonce>[0-9a-f]{32})\.(?P<signature>[0-9a-f]{64})")
_TICKET = re.compile(r"ticket\.([0-9a-f]{32})")

_WRONG_ADDRESS_REMEDY = (
    "open the link that `channelkit open` prints, or if this address is yours, set origin under [fakechat] "
    "with `channelkit setup fakechat --origin ADDRESS`"
)
_NO_CREDENTIAL = (
    "open the link that `channelkit open` prints, "
    "or send the header Authorization: Bearer TOKEN, with the token under [fakechat] in config.toml"
)
_NEW_LINK = "Run `channelkit open` for a new link."
_WRONG_TOKEN = "That is not this page's token. It may be cut short, out of date, or meant for another hub."
_WRONG_LINK = f"That link does not work. It may be cut short, older than the token, or for another hub. {_NEW_LINK}"
_EXPIRED_LINK = f"That link has expired. {_NEW_LINK}"
_USED_LINK = f"That link has already been used, and a link works only once. {_NEW_LINK}"
_WRONG_KEY = f"The token has changed since this browser signed in, or the hub's host or port has. {_NEW_LINK}"
_SIGNED_OUT = f"This browser has signed out. {_NEW_LINK}"
_EXPIRED_KEY = f"This browser has not opened the page for {BROWSER_KEY_S // 86400} days. {_NEW_LINK}"


class _Ticket(NamedTuple):
    browser: str
    deadline: float


class PageAuth:
    """Checks requests and signs browsers in, for as long as the server listens.

    Make a new one each time that the server starts to listen, and close it before the server stops. Its checks raise
    `HttpRefusal`, whose text never repeats anything that the client sent.
    """

    def __init__(self, core: Core, settings: FakechatSettings, port: int) -> None:
        self._core = core
        self._token = settings.plain_token
        # An address that stands for every network is not one that a Host header may name.
        self._listen_host = "" if settings.host in ("0.0.0.0", "::") else settings.host.lower()
        self._origin = settings.origin
        self._origin_host = urlsplit(settings.origin).hostname
        self._old_cookie_name = f"fakechat_{port}"
        # Browsers' keys depend on the host and port, so they stop working if the hub moves. Otherwise a program at
        # the old address could relay an open tab's sign-in to the new one.
        self._key_signing_secret = sign(self._token, f"keys {settings.host.lower()} {port}")
        # Every pass starts with this. Validating it as a `Secret` keeps it out of the logs, like the token.
        self._pass_prefix = TypeAdapter(Secret).validate_python(secrets.token_hex(16)).get_secret_value()
        self._pass_signing_secret = secrets.token_hex(16)
        self._tickets: dict[str, _Ticket] = {}
        self._signed_out: dict[str, float] = core.recall(_SIGNED_OUT_KEY, {})
        self._used_links_lock = asyncio.Lock()
        self._closed = False
        self.challenge = secrets.token_hex(16)
        self.identity = sign(self._token, "identity")[:16]
        """A public value by which the page tells this hub from another that later has its port, such as a demo's."""
        self.generation = sign(self._key_signing_secret, "generation")[:16]
        """A value that changes whenever every browser's key stops working."""

    def close(self) -> None:
        """Stops accepting sign-ins, passes and tickets.

        Open connections last a moment longer than the listening port. A program that took the port in that moment
        could otherwise use one of them to pass on what a browser had sent to it.
        """
        self._closed = True

    def check_host_and_origin(self, request: web.BaseRequest) -> None:
        """Refuses a request that is addressed to an unknown host, or that another site's page has made."""
        host = _host_of(request)
        # The Host's port is not checked. It differs behind `ssh -L`, and DNS rebinding is caught by the name alone.
        is_local = bool(host) and (is_loopback(host) or host == self._listen_host)
        if not is_local and host != self._origin_host:
            raise HttpRefusal(403, f"the request's Host is not one of this page's addresses; {_WRONG_ADDRESS_REMEDY}")
        allowed_origins = {self._origin} if self._origin else set()
        if is_local:
            allowed_origins.add(f"http://{request.host.lower()}")
        if "Origin" in request.headers and request.headers["Origin"].lower() not in allowed_origins:
            raise HttpRefusal(403, f"the request's Origin is not one of this page's addresses; {_WRONG_ADDRESS_REMEDY}")

    def check_credential(self, request: web.BaseRequest) -> str:
        """Refuses a request unless it has the token, a pass or, on `/ws`, a ticket. A ticket is used up by this.

        It returns the ID of the browser, or an empty string for a script that has sent the token.
        """
        scheme, _, value = request.headers.get("Authorization", "").partition(" ")
        bearer = value.strip() if scheme.lower() == "bearer" else ""
        if _matches(bearer, self._token) or _matches(request.query.get("token", "").strip(), self._token):
            return ""
        browser = bearer.rpartition(".")[2]
        if not bearer.isascii() or not _matches(bearer, self._pass_of(browser)):
            browser = self._use_ticket(request)
        if not browser:
            raise _unauthorized(_NO_CREDENTIAL)
        self.check_signed_in(browser)
        return browser

    def check_signed_in(self, browser: str) -> None:
        """Refuses a browser that has signed out, and any browser once the server is stopping."""
        if self.has_signed_out(browser):
            raise _unauthorized(_SIGNED_OUT)
        self._check_open()

    def has_signed_out(self, browser: str) -> bool:
        return browser in self._signed_out

    async def sign_out(self, browser: str) -> None:
        """Ends a browser's keys, pass and tickets, and returns once that is on disk."""
        if not browser:
            raise HttpRefusal(400, "only a browser can sign out; `channelkit access fakechat rotate` ends the token")
        now = self._core.now()
        # An entry is kept for twice as long as a key lasts, in case the clock is set back.
        still_needed = {other: until for other, until in self._signed_out.items() if until + BROWSER_KEY_S > now}
        self._signed_out = still_needed | {browser: now + BROWSER_KEY_S}
        await self._core.remember(_SIGNED_OUT_KEY, self._signed_out)

    async def sign_in(self, request: web.BaseRequest) -> dict[str, str]:
        """Checks a browser's signature, and returns the hub's signature, a new key, the pass and a ticket."""
        self._check_open()
        proof = _PROOF.fullmatch(request.headers.get("Authorization", ""))
        # If the token were empty, anyone could work out the secrets that are derived from it.
        if not proof or not self._token:
            raise _unauthorized(_WRONG_LINK)
        credential = Credential.from_name(proof["name"])
        if proof["name"] == "token":
            secret = self._token
            refusal_text = _WRONG_TOKEN
        elif not credential:
            raise _unauthorized(_WRONG_LINK)
        elif credential.kind == "link":
            secret = credential.secret(self._token)
            refusal_text = _WRONG_LINK
        else:
            secret = credential.secret(self._key_signing_secret)
            refusal_text = _WRONG_KEY
        exchange = f"{self.challenge} {proof['nonce']}"
        if not _matches(proof["signature"], sign(secret, f"browser {exchange}")):
            raise _unauthorized(refusal_text)
        if credential and credential.kind == "link":
            await self._use_link(credential)
        elif credential and credential.expires_at <= self._core.now():
            raise _unauthorized(_EXPIRED_KEY)
        same_browser = credential.nonce if credential and credential.kind == "key" else self._earlier_id(request)
        key = Credential.new("key", self._core.now() + BROWSER_KEY_S, same_browser)
        self.check_signed_in(key.nonce)
        return {
            "signature": sign(secret, f"hub {exchange}"),
            "key": key.with_secret(self._key_signing_secret),
            "pass": self._pass_of(key.nonce),
            "ticket": self._new_ticket(key.nonce),
        }

    def cookie_removal_headers(self, request: web.BaseRequest) -> dict[str, str]:
        """Returns the headers that delete an earlier version's sign-in cookie, if the request has one.

        The cookie no longer admits anyone, but the browser would go on sending it to every port of this host.
        """
        if self._old_cookie_name not in request.cookies:
            return {}
        return {"Set-Cookie": f"{self._old_cookie_name}=; Max-Age=0; Path=/; HttpOnly; SameSite=Lax"}

    def _check_open(self) -> None:
        """Raises `Unavailable` once `close` has been called, so that the client tries again later."""
        if self._closed:
            raise Unavailable("the page is restarting")

    async def _use_link(self, link: Credential) -> None:
        """Refuses a link that is used or expired. Otherwise records it as used, and returns once that is on disk.

        The list of used links is limited by length and not by age, so that setting the clock back cannot make a used
        link work again. It keeps the links that expire last. Once it is full, a link that expires no later than all
        of those may have been dropped from it, and so is refused as expired.
        """
        async with self._used_links_lock:
            used = self._core.recall(_USED_LINKS_KEY, [])
            entry = [link.expires_at, link.nonce]
            if entry in used:
                raise _unauthorized(_USED_LINK)
            may_have_been_dropped = len(used) >= MOST_USED_LINKS and link.expires_at <= used[0][0]
            if may_have_been_dropped or link.expires_at <= self._core.now():
                raise _unauthorized(_EXPIRED_LINK)
            await self._core.remember(_USED_LINKS_KEY, sorted([*used, entry])[-MOST_USED_LINKS:])

    def _earlier_id(self, request: web.BaseRequest) -> str:
        """Returns the ID that a browser says it had before this link or token, or an empty string for a new one.

        Keeping the ID means that signing out also ends the browser's earlier keys. A false claim gains nothing, since
        the ID only limits what the new key can do.
        """
        claimed = request.query.get("browser", "")
        return claimed if re.fullmatch("[0-9a-f]{16}", claimed) and not self.has_signed_out(claimed) else ""

    def _pass_of(self, browser: str) -> str:
        return f"{self._pass_prefix}.{sign(self._pass_signing_secret, f'pass {browser}')[:32]}.{browser}"

    def _new_ticket(self, browser: str) -> str:
        """Returns a ticket that opens one WebSocket.

        A browser cannot send an Authorization header on a WebSocket, so it sends the ticket as a subprotocol. A proxy
        may log that header, which is why a ticket works only once.
        """
        if len(self._tickets) >= MOST_TICKETS:
            oldest = next(iter(self._tickets))
            del self._tickets[oldest]
        ticket = secrets.token_hex(16)
        self._tickets[ticket] = _Ticket(browser, self._core.monotonic() + TICKET_S)
        return ticket

    def _use_ticket(self, request: web.BaseRequest) -> str:
        """Returns the browser, if the request is for `/ws` and has a valid ticket. That then no longer works."""
        offered = _TICKET.search(request.headers.get("Sec-WebSocket-Protocol", ""))
        if not offered or request.path != "/ws":
            return ""
        ticket = self._tickets.pop(offered[1], None)
        return ticket.browser if ticket and self._core.monotonic() < ticket.deadline else ""


def _unauthorized(problem: str) -> HttpRefusal:
    return HttpRefusal(401, problem, {"WWW-Authenticate": "Bearer"})


def _host_of(request: web.BaseRequest) -> str:
    """Returns the Host header's name or address without its port, or an empty string if it is malformed."""
    found = _HOST.fullmatch(request.headers.get("Host", "").lower())
    return (found["v6"] or found["name"]) if found else ""


def _matches(given: str, secret: str) -> bool:
    """Compares the two in constant time. An empty value never matches."""
    return bool(given) and hmac.compare_digest(given.encode(errors="replace"), secret.encode())
