"""Hands one encrypted notification to a browser's push service, as RFC 8030, 8291 and 8292 describe.

The service's address comes from a browser, and the hub connects to it from inside the user's network. So it must be an
`https` address on the public internet. That is checked when the browser subscribes, and again for each connection,
since a name can later lead somewhere else. The address is also a secret, so errors give only its host.
"""

import asyncio
import ipaddress
import json
import socket
import ssl
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from typing import NamedTuple

import aiohttp
from aiohttp.abc import ResolveResult
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from py_vapid import Vapid
from pywebpush import WebPusher
from yarl import URL

from channelkit import Rejected, Retry, Unreachable, proxy_for

SEND_TIMEOUT_S = 20
SIGNATURE_LASTS_S = 12 * 3600  # RFC 8292 allows 24 hours at most.
LONGEST_WAIT_S = 3600
"""A service that asks for a longer pause than this is tried again sooner."""

_NOT_PUBLIC = "the push service must be at an https address on the public internet"
# These IPv6 ranges can carry an IPv4 address, which may be a private one. The last is the old site-local range.
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_NEVER_PUBLIC = tuple(map(ipaddress.ip_network, ("64:ff9b:1::/48", "2002::/16", "::/96", "fec0::/10", "192.0.0.0/24")))


class Subscription(NamedTuple):
    """Where one browser gets its notifications, and the two keys for which they are encrypted."""

    endpoint: str
    p256dh: str
    auth: str

    @property
    def host(self) -> str:
        return URL(self.endpoint).raw_host or ""


class SubscriptionEnded(Exception):
    """The push service says that the subscription has expired, or that the browser has ended it."""


class NotPublic(Retry):
    """The service's name leads to a private address. That can pass, as when a network shows its sign-in page."""


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address) and (ip.ipv4_mapped or ip in _NAT64):
        ip = ipaddress.IPv4Address(ip.packed[-4:])
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _NEVER_PUBLIC)


async def look_up(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


async def public_addresses(host: str) -> list[str]:
    """Returns a host's IP addresses. Raises `NotPublic` if any is not public, and `Retry` if it has none."""
    try:
        async with asyncio.timeout(SEND_TIMEOUT_S):
            addresses = await look_up(host)
    except (OSError, UnicodeError):
        raise Retry("the push service's name cannot be looked up") from None
    if not all(map(is_public, addresses)):
        raise NotPublic(_NOT_PUBLIC)
    return addresses


class _PublicResolver(aiohttp.abc.AbstractResolver):
    """Makes aiohttp connect only to the addresses that have just been checked."""

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await public_addresses(host)
        ]

    async def close(self) -> None:
        pass


async def check(subscription: Subscription) -> None:
    """Raises `Rejected` unless notifications may be sent to this subscription, or `Retry` if that cannot be known."""
    try:
        url = URL(subscription.endpoint)
    except ValueError:
        raise Rejected(_NOT_PUBLIC) from None
    if url.scheme != "https" or not url.raw_host or url.raw_user is not None or url.raw_password is not None:
        raise Rejected(_NOT_PUBLIC)
    if ":" in url.raw_host:  # The library cannot sign for an IPv6 address, and every real service has a name.
        raise Rejected(_NOT_PUBLIC)
    _encrypted(subscription, b"{}")
    try:
        await public_addresses(url.raw_host)
    except NotPublic:
        raise Rejected(_NOT_PUBLIC) from None


def _encrypted(subscription: Subscription, content: bytes) -> bytes:
    keys = {"p256dh": subscription.p256dh, "auth": subscription.auth}
    try:
        return bytes(WebPusher({"endpoint": subscription.endpoint, "keys": keys}).encode(content)["body"])
    except Exception:  # The library reports a bad key with several types of error, some of which quote it.
        raise Rejected("the subscription's keys are not valid") from None


class PushSender:
    """Signs and sends notifications. `contact` is the address at which a push service could find their sender."""

    def __init__(self, private_key: str, contact: str, env: Mapping[str, str]) -> None:
        self._vapid = Vapid.from_pem(private_key.encode())
        # The library's own check of the contact refuses an https address that has a port.
        self._vapid.conf["no-strict"] = True
        self._contact = contact
        self._env = env

    @staticmethod
    def new_private_key() -> str:
        vapid = Vapid()
        vapid.generate_keys()
        return str(vapid.private_pem().decode())

    @property
    def public_key(self) -> str:
        """The key that a browser needs in order to subscribe, in base64url."""
        point = self._vapid.public_key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        return urlsafe_b64encode(point).decode().rstrip("=")

    async def send(self, subscription: Subscription, content: Mapping[str, str], *, keep_s: int, now: float) -> None:
        """Returns once the service has taken the notification, which it keeps for `keep_s` if the browser is offline.

        Raises `SubscriptionEnded`, `Retry` if a later try may work, or `Rejected` if it will not.
        """
        url = URL(subscription.endpoint)
        # aiohttp asks no resolver about an IP address, nor about a host that it reaches through a proxy.
        await public_addresses(subscription.host)
        proxy = proxy_for(subscription.endpoint, self._env, http_only=True)
        claims = {"aud": str(url.origin()), "sub": self._contact, "exp": int(now) + SIGNATURE_LASTS_S}
        headers = self._vapid.sign(claims) | {
            "Content-Encoding": "aes128gcm",
            "Content-Type": "application/octet-stream",
            "TTL": str(keep_s),
            "Urgency": "high",
        }
        body = _encrypted(subscription, json.dumps(content).encode())
        tls = await asyncio.to_thread(ssl.create_default_context)
        connector = aiohttp.TCPConnector(resolver=None if proxy else _PublicResolver(), ssl=tls)
        with Unreachable.on_network_error(f"the push service {subscription.host} cannot be reached"):
            async with (
                aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(SEND_TIMEOUT_S)) as http,
                http.post(url, data=body, headers=headers, proxy=proxy, allow_redirects=False) as response,
            ):
                _raise_unless_taken(response, subscription.host)


def _raise_unless_taken(response: aiohttp.ClientResponse, host: str) -> None:
    problem = f"the push service {host} answered with HTTP status {response.status}"
    if response.status in (404, 410):
        raise SubscriptionEnded
    if response.status in (408, 429) or response.status >= 500:
        asked = response.headers.get("Retry-After", "")
        raise Retry(problem, after_s=min(float(asked), LONGEST_WAIT_S) if asked.isdecimal() else None)
    if not 200 <= response.status < 300:
        raise Rejected(problem)
