"""Who may use the page. Host and Origin come first, so that a foreign site learns nothing about the token.

A script sends the token. A browser never sends what it holds, whether that is a link's code, its own key or the
token, because another program may have taken the port. It signs in before each connection instead:

1. It fetches `challenge`, which is new each time that the hub starts to listen.
2. It sends a signature of that challenge and of a nonce of its own.
3. The hub answers with its own signature of the two, a fresh key, a pass for requests and a ticket for one socket.

The signature, the pass and the ticket are all worthless once the hub has let go of the port.
`static/sign-in.js` is the browser's side.
"""

import asyncio
import hmac
import re
import secrets
from urllib.parse import urlsplit

from aiohttp import web
from pydantic import TypeAdapter

from channelkit import Core, Secret, Unavailable
from channelkit_bridges.addresses import is_loopback
from channelkit_bridges.fakechat.credentials import KEY_S, Credential, sign
from channelkit_bridges.fakechat.settings import FakechatSettings
from channelkit_bridges.http_server import HttpRefusal

MOST_USED_LINKS = 200
MOST_TICKETS = 256
TICKET_S = 120

_USED_LINKS = "used_links"
_HOST = re.compile(r"(?:\[(?P<v6>[0-9a-f:]+)\]|(?P<name>[a-z0-9._-]+))(?::\d{1,5})?", re.ASCII)
_PROOF = re.compile(r"Proof (?P<name>[a-z0-9-]{1,64})\.(?P<nonce>[0-9a-f]{32})\.(?P<signature>[0-9a-f]{64})")
_TICKET = re.compile(r"ticket\.([0-9a-f]{32})")

_OTHER_ADDRESS = (
    "open the link that `channelkit open` prints, or if this address is yours, set origin under [fakechat] "
    "with `channelkit setup fakechat --origin ADDRESS`"
)
_NO_CREDENTIAL = (
    "open the link that `channelkit open` prints, "
    "or send the header Authorization: Bearer TOKEN, with the token under [fakechat] in config.toml"
)
_NEW_LINK = "Run `channelkit open` for a new link."
_WRONG_TOKEN = "That is not this page's token. It may be cut short, replaced by a newer one, or another hub's."
_WRONG_LINK = f"That link is cut short, older than the token, or another hub's. {_NEW_LINK}"
_EXPIRED_LINK = f"That link has expired. {_NEW_LINK}"
_USED_LINK = f"That link has already been used, and a link works only once. {_NEW_LINK}"
_WRONG_KEY = f"The token has changed since this browser signed in, or the hub's host or port has. {_NEW_LINK}"
_EXPIRED_KEY = f"This browser has not been here for {KEY_S // 86400} days. {_NEW_LINK}"


class PageAuth:
    """Make a new one each time that the server starts to listen, and close it before the server stops."""

    def __init__(self, core: Core, settings: FakechatSettings, port: int) -> None:
        self._core = core
        self._token = settings.plain_token
        self._listens_on = "" if settings.host in ("0.0.0.0", "::") else settings.host.lower()
        self._origin = settings.origin
        self._outside_host = urlsplit(settings.origin).hostname
        self._old_cookie = f"fakechat_{port}"
        # A key works only where the hub listened when it was made. Otherwise, after the hub had moved, a program
        # at the old address could relay an open tab's sign-in to the new one.
        self._signs_keys = sign(self._token, f"keys {settings.host.lower()} {port}")
        # As a `Secret`, the pass is kept out of logs like the token.
        self._pass = TypeAdapter(Secret).validate_python(secrets.token_hex(16)).get_secret_value()
        self._ticket_deadlines: dict[str, float] = {}
        self._using_link = asyncio.Lock()
        self._closed = False
        self.challenge = secrets.token_hex(16)
        self.identity = sign(self._token, "identity")[:16]
        """Tells this hub from another one that later has its port, such as a demo's. It is no secret."""

    def close(self) -> None:
        """Open connections outlast the port by a moment, and must not accept what its next holder is sent."""
        self._closed = True

    def check_source(self, request: web.BaseRequest) -> None:
        host = _host_of(request)
        # Any port is fine: it differs behind `ssh -L`, and DNS rebinding needs a name.
        local = bool(host) and (is_loopback(host) or host == self._listens_on)
        if not local and host != self._outside_host:
            raise HttpRefusal(403, f"this Host is not the page's; {_OTHER_ADDRESS}")
        own = {self._origin or None, f"http://{request.host.lower()}" if local else None}
        if "Origin" in request.headers and request.headers["Origin"].lower() not in own:
            raise HttpRefusal(403, f"this Origin is not the page's; {_OTHER_ADDRESS}")

    def check_credential(self, request: web.BaseRequest) -> None:
        """Admits a script's token, a browser's pass, or on `/ws` a ticket, which this uses up."""
        scheme, _, value = request.headers.get("Authorization", "").partition(" ")
        bearer = value.strip() if scheme.lower() == "bearer" else ""
        if _same(bearer, self._token) or _same(request.query.get("token", "").strip(), self._token):
            return
        if not _same(bearer, self._pass) and not self._use_ticket(request):
            raise _unauthorized(_NO_CREDENTIAL)
        self._check_open()

    async def sign_in(self, request: web.BaseRequest) -> dict[str, str]:
        """Checks a browser's signature, and returns what the browser needs. A refusal repeats nothing it sent."""
        self._check_open()
        proof = _PROOF.fullmatch(request.headers.get("Authorization", ""))
        # With no token, anyone could work out the secrets that are derived from it.
        if not proof or not self._token:
            raise _unauthorized(_WRONG_LINK)
        credential = Credential.named(proof["name"])
        if proof["name"] == "token":
            secret, if_wrong = self._token, _WRONG_TOKEN
        elif not credential:
            raise _unauthorized(_WRONG_LINK)
        elif credential.kind == "link":
            secret, if_wrong = credential.secret(self._token), _WRONG_LINK
        else:
            secret, if_wrong = credential.secret(self._signs_keys), _WRONG_KEY
        exchange = f"{self.challenge} {proof['nonce']}"
        if not _same(proof["signature"], sign(secret, f"browser {exchange}")):
            raise _unauthorized(if_wrong)
        if credential and credential.kind == "link":
            await self._use_link(credential)
        elif credential and credential.expires_at <= self._core.now():
            raise _unauthorized(_EXPIRED_KEY)
        return {
            "signature": sign(secret, f"hub {exchange}"),
            "key": Credential.new("key", self._core.now() + KEY_S).written(self._signs_keys),
            "pass": self._pass,
            "ticket": self._new_ticket(),
        }

    def cookie_removal(self, request: web.BaseRequest) -> dict[str, str]:
        """Headers for a browser that has a sign-in cookie. It admits nobody, yet goes to every port of this host."""
        if self._old_cookie not in request.cookies:
            return {}
        return {"Set-Cookie": f"{self._old_cookie}=; Max-Age=0; Path=/; HttpOnly; SameSite=Lax"}

    def _check_open(self) -> None:
        if self._closed:
            raise Unavailable("the page is restarting")

    async def _use_link(self, link: Credential) -> None:
        """Returns once the use is on disk.

        The list is cut by length and not by time, so that setting the clock back revives no link. It keeps the
        links that expire last. Once it is full, a link that expires no later than all of them counts as expired.
        """
        async with self._using_link:
            used = self._core.recall(_USED_LINKS, [])
            entry = [link.expires_at, link.nonce]
            if entry in used:
                raise _unauthorized(_USED_LINK)
            may_be_forgotten = len(used) >= MOST_USED_LINKS and link.expires_at <= used[0][0]
            if may_be_forgotten or link.expires_at <= self._core.now():
                raise _unauthorized(_EXPIRED_LINK)
            await self._core.remember(_USED_LINKS, sorted([*used, entry])[-MOST_USED_LINKS:])

    def _new_ticket(self) -> str:
        """A browser cannot put Authorization on a WebSocket, and a proxy may log any other header. So it works once."""
        if len(self._ticket_deadlines) >= MOST_TICKETS:
            oldest = next(iter(self._ticket_deadlines))
            del self._ticket_deadlines[oldest]
        ticket = secrets.token_hex(16)
        self._ticket_deadlines[ticket] = self._core.monotonic() + TICKET_S
        return ticket

    def _use_ticket(self, request: web.BaseRequest) -> bool:
        offered = _TICKET.search(request.headers.get("Sec-WebSocket-Protocol", ""))
        if not offered or request.path != "/ws":
            return False
        deadline = self._ticket_deadlines.pop(offered[1], None)
        return deadline is not None and self._core.monotonic() < deadline


def _unauthorized(problem: str) -> HttpRefusal:
    return HttpRefusal(401, problem, {"WWW-Authenticate": "Bearer"})


def _host_of(request: web.BaseRequest) -> str:
    found = _HOST.fullmatch(request.headers.get("Host", "").lower())
    return (found["v6"] or found["name"]) if found else ""


def _same(given: str, secret: str) -> bool:
    return bool(given) and hmac.compare_digest(given.encode(errors="replace"), secret.encode())
