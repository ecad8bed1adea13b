"""Who may use the page. Host and Origin come first, so that a foreign site learns nothing about the token."""

import hmac
import re
from urllib.parse import unquote_plus, urlsplit

from aiohttp import web
from pydantic import TypeAdapter

from channelkit import Secret
from channelkit_bridges.addresses import is_loopback
from channelkit_bridges.fakechat.settings import FakechatSettings
from channelkit_bridges.http_server import Refusal

COOKIE_S = 90 * 86400

_HOST = re.compile(r"(?:\[(?P<v6>[0-9a-f:]+)\]|(?P<name>[a-z0-9._-]+))(?::\d{1,5})?", re.ASCII)
_TOKEN_IN_LINK = re.compile(r"[?&]token=([^&#\s]+)")
_OTHER_ADDRESS = (
    "open the link that `channelkit open` prints, or if this address is yours, set origin under [fakechat] "
    "with `channelkit setup fakechat --origin ADDRESS`"
)


class Doorkeeper:
    def __init__(self, settings: FakechatSettings, port: int) -> None:
        self._token = settings.plain_token
        self._listens_on = "" if settings.host in ("0.0.0.0", "::") else settings.host.lower()
        self._origin = settings.origin
        self._outside_host = urlsplit(settings.origin).hostname
        # A host's ports share their cookies: each hub needs its own name, and the value is not the token.
        self._cookie_name = f"fakechat_{port}"
        # As a `Secret`, it is kept out of logs like the token.
        self._cookie = TypeAdapter(Secret).validate_python(self._derived("cookie")).get_secret_value()
        self.identity = self._derived("identity")[:16]
        """Tells this hub from another one that later has its port, such as a demo's. It is no secret."""

    def check_source(self, request: web.BaseRequest) -> None:
        host = _host_of(request)
        # Any port is fine: it differs behind `ssh -L`, and DNS rebinding needs a name.
        local = bool(host) and (is_loopback(host) or host == self._listens_on)
        if not local and host != self._outside_host:
            raise Refusal(403, f"this Host is not the page's; {_OTHER_ADDRESS}")
        own = {self._origin or None, f"http://{request.host.lower()}" if local else None}
        if "Origin" in request.headers and request.headers["Origin"].lower() not in own:
            raise Refusal(403, f"this Origin is not the page's; {_OTHER_ADDRESS}")

    def admits(self, request: web.BaseRequest) -> bool:
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        given = request.query.get("token", "").strip()
        pasted_link = _TOKEN_IN_LINK.search(given)
        return (
            (scheme.lower() == "bearer" and _same(bearer.strip(), self._token))
            or _same(given, self._token)
            or _same(unquote_plus(pasted_link[1]) if pasted_link else "", self._token)
            or _same(request.cookies.get(self._cookie_name, ""), self._cookie)
        )

    def why_locked(self, request: web.BaseRequest) -> str:
        """For someone who is not admitted. It repeats nothing that they sent."""
        if not (given := request.query.get("token", "").strip()):
            return "The token has changed since this browser was here." * (self._cookie_name in request.cookies)
        if "://" in given and not _TOKEN_IN_LINK.search(given):
            return "That link has no token in it. Paste all of it, with the part after “?token=”."
        return "That is not this page's token. It may be cut short, replaced by a newer one, or another hub's."

    def give_cookie(self, request: web.BaseRequest, response: web.StreamResponse) -> None:
        through_proxy = _host_of(request) == self._outside_host or request.headers.get("X-Forwarded-Proto") == "https"
        # Lax, since a strict cookie is withheld when another site or app opens the link. No GET changes anything.
        response.set_cookie(
            self._cookie_name,
            self._cookie,
            max_age=COOKIE_S,
            httponly=True,
            samesite="Lax",
            secure=through_proxy and self._origin.startswith("https:"),
        )

    def _derived(self, purpose: str) -> str:
        return hmac.new(self._token.encode(), purpose.encode(), "sha256").hexdigest()


def _host_of(request: web.BaseRequest) -> str:
    found = _HOST.fullmatch(request.headers.get("Host", "").lower())
    return (found["v6"] or found["name"]) if found else ""


def _same(given: str, secret: str) -> bool:
    return bool(given) and hmac.compare_digest(given.encode(errors="replace"), secret.encode())
