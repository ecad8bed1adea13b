"""What a provider implements, and the values that it is handed and returns."""

import hashlib
import hmac
import re
import secrets
from base64 import b64decode
from binascii import a2b_qp
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import ClassVar, Protocol

from channelkit_bridges.webhook.providers.fields import Fields, one_line, words
from channelkit_bridges.webhook.providers.headline import Headline

# Buildkite and Standard Webhooks both suggest five minutes.
REPLAY_WINDOW_S = 300
FORK_WARNING = "This comes from a fork: its code, and the names in it, may be a stranger's."
_EVENT_KEYS = (
    "type", "event", "event_type", "eventType", "event_name", "eventName", "webhookEvent",
    "event.type", "event.event_type", "topic", "action",
)  # fmt: skip
_FORM_FIELD = re.compile(rb"payload=([^&]*)")


class Unverified(Exception):
    """Raised by `verify` to say why a delivery is refused. The sender sees the text."""


@dataclass(frozen=True)
class Delivery:
    """One request to a route."""

    raw: bytes
    headers: Mapping[str, str]
    query: Mapping[str, str] = field(default_factory=dict)
    now: float = 0

    def header(self, *names: str) -> str:
        """The first of these that is present."""
        return next(filter(None, map(self.headers.get, names)), "").strip()

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.raw).hexdigest()

    @cached_property
    def form_payload(self) -> bytes:
        """The field of a body that starts `payload=`, or else the body. Content-Type is unsigned, so it has no say."""
        if not (found := _FORM_FIELD.match(self.raw)):
            return self.raw
        # As quoted-printable, which is decoded in C. urllib would spend seconds on a large, unverified body.
        return a2b_qp(found[1].replace(b"=", b"=3D").replace(b"%", b"=").replace(b"+", b" "))

    def mac(self, secret: str, before: str = "") -> bytes:
        """HMAC-SHA256 of `before` and the body."""
        mac = hmac.new(_bytes(secret), _bytes(before), "sha256")
        mac.update(self.raw)
        return mac.digest()

    def is_signed(self, secret: str, *hex_signatures: str, before: str = "") -> bool:
        """Whether any of these is the `mac`, compared in constant time."""
        expected = self.mac(secret, before).hex()
        return any(same(expected, signature.strip().lower()) for signature in hex_signatures)

    def has_token(self, secret: str) -> bool:
        """Whether `Authorization` holds the secret, as a bearer token or as the password of any user."""
        scheme, _, token = self.header("Authorization").partition(" ")
        if scheme.lower() != "basic":
            return scheme.lower() == "bearer" and same(secret, token.strip())
        try:
            return same(secret, b64decode(token).decode().partition(":")[2])
        except ValueError:
            return False

    def check_age(self, timestamp: str) -> None:
        """Raises `Unverified` unless these Unix seconds are within five minutes of now."""
        if not (timestamp.isdecimal() and len(timestamp) < 20 and abs(self.now - int(timestamp)) <= REPLAY_WINDOW_S):
            raise Unverified("the timestamp is not within 5 minutes of now, in Unix seconds; check both clocks")


@dataclass(frozen=True, slots=True)
class Author:
    """Who wrote a comment, issue or pull request."""

    name: str = ""
    id: str = ""
    member: bool = False
    """The service vouches that they belong to the project."""


@dataclass(frozen=True, slots=True)
class Summary:
    title: str
    """One line. It heads the event and Claude's answer, and alike titles are counted together in a digest."""
    lines: Sequence[str] = ()
    """Empty ones are left out."""
    _: KW_ONLY
    event: str = ""
    meta: Mapping[str, str] = field(default_factory=dict)
    """The IDs that Claude needs for its next step. Empty ones are left out."""
    failed: bool = False
    """It passes `only = "failures"`."""
    ping: bool = False
    author: Author | None = None
    """Set it for anything that a stranger could have written. The route's `authors` then applies."""
    fork: bool = False
    cause: str = ""
    """What it is news of. In an overview, the newest event of a cause stands for the earlier ones."""

    @property
    def attributes(self) -> dict[str, str]:
        """`meta` as Claude gets it: with `event` and `fork`, and without what is empty."""
        named = {"event": self.event, **self.meta, "fork": "true" if self.fork else ""}
        return {key: value for key, value in named.items() if value}


class RouteOptions(Protocol):
    """The settings of a route that its provider may read."""

    @property
    def secrets(self) -> Sequence[str]: ...

    @property
    def header(self) -> str: ...

    @property
    def timestamp_header(self) -> str: ...

    @property
    def authors(self) -> Sequence[str]: ...


class Provider:
    """Verifies and summarises one service's webhooks. Methods may run in a thread, and must do no I/O."""

    label: ClassVar[str] = "Webhook"
    proof_headers: tuple[str, ...] = ()
    """A request with none of these is refused before its body is read."""
    event_header: ClassVar[str] = ""
    id_header: ClassVar[str] = ""
    secret_fields: ClassVar[frozenset[str]] = frozenset()
    """Keys that are removed from the body, at any depth, before anything else sees it."""
    options: ClassVar[tuple[str, ...]] = ()
    """Which of the route keys `header` and `timestamp_header` it reads."""
    knows_failures: ClassVar[bool] = True
    knows_authors: ClassVar[bool] = False
    issues_secret: ClassVar[bool] = False
    """The service chooses the secret, so `setup` asks for it."""
    steps: ClassVar[str] = "Send events to {url}, with the secret {secret}"
    """What `setup` prints: what to paste where."""

    def __init__(self, route: RouteOptions) -> None:
        """Raise `ValueError` for a setting that cannot work. It is reported when config.toml is read."""
        self.route = route

    @classmethod
    def new_secret(cls) -> str:
        return secrets.token_hex(24)

    def verify(self, delivery: Delivery, secret: str) -> bool:
        """Whether this secret proves the sender. Called for each of the route's secrets, before any parsing."""
        return False

    def content(self, delivery: Delivery) -> bytes:
        """The JSON or text within the body."""
        return delivery.raw

    def identities(self, delivery: Delivery, body: Fields) -> Sequence[str]:
        """A delivery that shares any of these with an earlier one is a duplicate.

        Few services sign their ID header, so a replay could change it. The body's hash catches that.
        Put what is signed first: it is the one that the edge gives to JetStream.
        """
        return delivery.fingerprint, delivery.header(self.id_header)

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        """`body` is a string if it was not JSON. Call this one for a layout that the provider does not know."""
        event = self.event(delivery) or body.line(*_EVENT_KEYS)
        if isinstance(body.value, str):
            first, _, rest = body.value.strip().partition("\n")
            title = one_line(first)
            return Summary(title, [rest if title == first.strip() else body.value], event=event)
        headline = Headline.of(body)
        named = event or self.label != Provider.label or not headline.text
        title = headline.after(words(self.label, event or "event") if named else "")
        return Summary(title, headline.above(body.outline()), event=event)

    def event(self, delivery: Delivery) -> str:
        return one_line(delivery.header(self.event_header), 80)

    def trusts(self, author: Author) -> bool:
        """An entry of digits is an ID and nothing else, since anyone could take it as a name."""
        return author.member or any(
            entry == author.id if entry.isdecimal() else entry.removeprefix("@").lower() == author.name.lower()
            for entry in self.route.authors
        )


def same(expected: str, given: str) -> bool:
    """Equality, in a time that shows neither the content nor the length of `expected`."""
    return hmac.compare_digest(hashlib.sha256(_bytes(expected)).digest(), hashlib.sha256(_bytes(given)).digest())


def versioned(header: str, version: str) -> list[str]:
    """The values for one key in `v1=a,v1=b,v2=c`."""
    pairs = (entry.strip().partition("=") for entry in header.split(","))
    return [value for key, _, value in pairs if key == version]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
