"""Defines `Provider`, the base class for verifying and summarising one service's webhooks, and the values that it uses.

For each request, a route calls its provider's `verify`, `content`, `summarise` and `identities`, in that order. The
provider is given a `Delivery` and returns a `Summary`.
"""

import hashlib
import hmac
import re
import secrets
from binascii import a2b_qp
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import ClassVar, Protocol

from channelkit import Report
from channelkit_bridges.webhook.authorization import token_in
from channelkit_bridges.webhook.providers.fields import Fields, one_line
from channelkit_bridges.webhook.providers.guessing import GuessedSummary
from channelkit_bridges.webhook.providers.subscriptions import subscription_request_in

REPLAY_WINDOW_S = 300
"""How far a signed time may be from now. Buildkite and Standard Webhooks both suggest five minutes."""
_EVENT_KEYS = (
    "type", "event", "event_type", "eventType", "event_name", "eventName", "webhookEvent", "detail-type",
    "event.type", "event.event_type", "topic", "action",
)  # fmt: skip
"""The paths at which a body of unknown layout may name its kind of event, in the order that they are tried."""
_FORM_FIELD = re.compile(rb"payload=([^&]*)")


class Unverified(Exception):
    """A provider's `verify` may raise this to say why a delivery is refused. The sender sees the message."""


@dataclass(frozen=True)
class Delivery:
    """One HTTP request to a route."""

    raw: bytes
    """The body, decompressed but not decoded."""
    headers: Mapping[str, str]
    query: Mapping[str, str] = field(default_factory=dict)
    now: float = 0
    """The Unix time at which the request was received."""

    def header(self, *names: str) -> str:
        """Returns the value of the first of these headers that is present and not empty, or ""."""
        return next(filter(None, map(self.headers.get, names)), "").strip()

    @cached_property
    def fingerprint(self) -> str:
        """Returns the SHA-256 hash of the body, in hexadecimal."""
        return hashlib.sha256(self.raw).hexdigest()

    @cached_property
    def form_payload(self) -> bytes:
        """Returns the decoded `payload` field if the body is a form that starts with it, or else the whole body.

        It does not look at Content-Type, because that header is not signed.
        """
        found = _FORM_FIELD.match(self.raw)
        if not found:
            return self.raw
        # The field is rewritten as quoted-printable, whose decoder is written in C. urllib would take seconds on a
        # large body, which may not have been verified yet.
        return a2b_qp(found[1].replace(b"=", b"=3D").replace(b"%", b"=").replace(b"+", b" "))

    def mac(self, secret: str, before: str = "") -> bytes:
        """Returns the HMAC-SHA256 of the text `before` followed by the body."""
        mac = hmac.new(_bytes(secret), _bytes(before), "sha256")
        mac.update(self.raw)
        return mac.digest()

    def is_signed(self, secret: str, *hex_signatures: str, before: str = "") -> bool:
        """Returns whether any of these signatures is what `mac` gives, in hexadecimal. It compares in constant time."""
        expected = self.mac(secret, before).hex()
        return any(equal_in_constant_time(expected, signature.strip().lower()) for signature in hex_signatures)

    def has_token(self, secret: str, *, parameter: str = "") -> bool:
        """Returns whether `Authorization` holds the secret, as a bearer token or as the Basic password of any user.

        With a `parameter`, the query may hold it under that name instead.
        """
        in_the_query = self.query.get(parameter, "") if parameter else ""
        # A `+` that was pasted into an address arrives as a space.
        given = token_in(self.headers), in_the_query, in_the_query.replace(" ", "+")
        return any(equal_in_constant_time(secret, each) for each in given)

    def check_age(self, timestamp: str) -> None:
        """Raises `Unverified` unless the timestamp, in Unix seconds, is within five minutes of now."""
        if not (timestamp.isdecimal() and len(timestamp) < 20 and abs(self.now - int(timestamp)) <= REPLAY_WINDOW_S):
            raise Unverified("the timestamp is not within 5 minutes of now, in Unix seconds; check both clocks")


@dataclass(frozen=True, slots=True)
class Author:
    """The person who wrote a comment, an issue or a pull request. A route's `authors` may list the name or the ID."""

    name: str = ""
    id: str = ""
    member: bool = False
    """Whether the service says that this person belongs to the project. A member is trusted without being listed."""


@dataclass(frozen=True, slots=True)
class Summary:
    """What a provider makes of one webhook: the text for Claude, and the facts that the route's filters need."""

    title: str
    """One line, which heads the event and Claude's answer to it. An overview counts similar titles together."""
    lines: Sequence[str] = ()
    """The lines below the title. Empty ones are left out."""
    _: KW_ONLY
    event: str = ""
    """The service's name for this kind of event, such as "workflow_run"."""
    meta: Mapping[str, str] = field(default_factory=dict)
    """The IDs that Claude needs for its next step. They become attributes of the event, apart from empty ones."""
    failed: bool = False
    """Whether the event reports a failure, and so passes `only = "failures"`."""
    ping: bool = False
    """Whether the service is only testing the webhook. A ping is ignored."""
    author: Author | None = None
    """Who wrote the content. Set it for anything that a stranger could have written, so that `authors` applies."""
    fork: bool = False
    """Whether the event is about a fork's code. If so, Claude is warned."""
    may_be_fork: bool = False
    """Whether it is about a pull request, and the service does not say if that is a fork's. Claude is warned too."""
    cause: str = ""
    """Identifies the problem that the event is about, such as one workflow on one branch.

    A route's events with the same cause form one incident. With no `report`, an event that has `failed` is a failure of
    its cause. One whose title or `status` has a word such as "passed" or "resolved" is its recovery.
    """
    repo_id: str = ""
    """The service's ID for the repository in `meta["repo"]`, by which the hub recognises it after a rename."""
    report: Report | None = None
    """Which parts of the cause are failing, and how this event is ordered among the others."""
    confirm_url: str = ""
    """A link by which a person confirms a subscription. They get it with the title, and Claude gets nothing."""

    @property
    def attributes(self) -> dict[str, str]:
        """Returns `meta` as Claude gets it: with `event` and `fork` added, and without empty values."""
        named = {"event": self.event, **self.meta, "fork": "maybe" if self.may_be_fork else ""}
        if self.fork:
            named["fork"] = "true"
        return {key: value for key, value in named.items() if value}

    @property
    def fork_warning(self) -> str:
        """Returns the line that warns Claude of a fork, or "" if there is no need."""
        if self.fork:
            return "This comes from a fork: its code, and the names in it, may be a stranger's."
        if self.may_be_fork:
            return "This pull request may be a fork's. If it is, its code and the names in it may be a stranger's."
        return ""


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
    """Verifies and summarises one service's webhooks. Each route has its own instance.

    Its methods may run in a thread, and must do no I/O.
    """

    label: ClassVar[str] = "Webhook"
    """The service's name, as summaries show it. It is empty for a provider that serves any service."""
    proof_headers: tuple[str, ...] = ()
    """The headers that can carry the signature or token.

    If any are named, a request that has none of them is refused before its body is read.
    """
    event_header: ClassVar[str] = ""
    """The header that names the kind of event, if the service sends one."""
    id_header: ClassVar[str] = ""
    """The header that holds the delivery's ID, if the service sends one."""
    secret_fields: ClassVar[frozenset[str]] = frozenset()
    """The keys that are removed from the body, at any depth, before it is summarised, filtered or stored."""
    options: ClassVar[tuple[str, ...]] = ()
    """Which of the route's keys `header` and `timestamp_header` this provider reads. Setting another is an error."""
    knows_failures: ClassVar[bool] = True
    """Whether its summaries set `failed`. If not, a route cannot have `only = "failures"`."""
    knows_authors: ClassVar[bool] = False
    """Whether its summaries set `author`. If not, `doctor` warns about a route that has `authors`."""
    takes_password: ClassVar[bool] = False
    """Whether the secret may come as a Basic password. If so, a request that lacks it is asked for one.

    Such a secret may be part of the route's address, so it is also removed from any body that repeats it.
    """
    takes_any_body: ClassVar[bool] = False
    """Whether a body may be a form, have files, and name its charset. Set it only if nothing in the body is signed.

    `verify` is then called before the body is read, and `content` is not called.
    """
    issues_secret: ClassVar[bool] = False
    """Whether the service chooses the secret. If so, `channelkit setup` asks the user for it."""
    steps: ClassVar[str] = "Send events to {url}, with the secret {secret}"
    """The instructions that `channelkit setup` prints, with `{url}` and `{secret}` filled in."""

    def __init__(self, route: RouteOptions) -> None:
        """Keeps the route's settings.

        A subclass may raise `ValueError` for a setting that cannot work. That is reported when config.toml is read.
        """
        self.route = route

    @classmethod
    def new_secret(cls) -> str:
        """Returns a random secret for a new route, in a form that the service accepts."""
        return secrets.token_hex(24)

    def verify(self, delivery: Delivery, secret: str) -> bool:
        """Returns whether the delivery was signed with this secret, or carries it.

        It is called with each of the route's secrets until one fits, before the body is parsed.
        """
        return False

    def content(self, delivery: Delivery) -> bytes:
        """Returns the JSON or text that the body carries. It may raise `ValueError` to refuse the body."""
        return delivery.raw

    def identities(self, delivery: Delivery, body: Fields) -> Sequence[str]:
        """Returns IDs for the delivery. One that shares any of them with an earlier delivery is a duplicate.

        Few services sign their ID header, so someone who replays a request could change it. The body's hash catches
        that. Put an ID that is signed first, because the edge gives only the first to JetStream to detect duplicates.
        """
        return delivery.fingerprint, delivery.header(self.id_header)

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        """Returns the summary of a verified delivery. `body.value` is a string if the body was not JSON.

        This default guesses what matters from the names of the body's values. A subclass can call it for a layout
        that it does not know.
        """
        event = self.event(delivery) or body.line(*_EVENT_KEYS)
        if isinstance(body.value, str):
            first, _, rest = body.value.strip().partition("\n")
            # JSON that does not parse arrives as text, and its first line may be only a bracket.
            title = one_line(body.value if first.strip() in ("{", "[", "[{") else first)
            # If the first line had to be changed to make a title, the whole text follows it.
            return Summary(title, [rest if title == first.strip() else body.value], event=event)
        request = subscription_request_in(body)
        if request:
            return Summary(request.text, event=event, confirm_url=request.link)
        return self.summarise_guess(GuessedSummary(body), body, event)

    def summarise_guess(self, guess: GuessedSummary, body: Fields, event: str) -> Summary:
        """Returns the default summary of a JSON body."""
        # The default label alone says nothing, so it is left out if there is no event type and the body has words.
        if event or (guess.headline and self.label in ("", Provider.label)):
            title = guess.title(self.label if event else "", event)
        else:
            title = guess.title(self.label or Provider.label, "event")
        return Summary(title, guess.lines(title), event=event, meta={"severity": guess.severity})

    def event(self, delivery: Delivery) -> str:
        """Returns the kind of event that `event_header` names, or ""."""
        return one_line(delivery.header(self.event_header), 80)

    def trusts(self, author: Author) -> bool:
        """Returns whether the author is a member of the project, or is listed in the route's `authors`.

        An entry made of digits matches only an ID, because anyone could choose those digits as a user name.
        """
        return author.member or any(
            entry == author.id if entry.isdecimal() else entry.removeprefix("@").lower() == author.name.lower()
            for entry in self.route.authors
        )


def equal_in_constant_time(expected: str, given: str) -> bool:
    """Compares two strings in a time that reveals neither the content nor the length of `expected`."""
    return hmac.compare_digest(hashlib.sha256(_bytes(expected)).digest(), hashlib.sha256(_bytes(given)).digest())


def values_in_header(header: str, wanted_key: str) -> list[str]:
    """Returns the values of one key in a header such as `v1=a,v1=b,v2=c`."""
    pairs = (entry.strip().partition("=") for entry in header.split(","))
    return [value for key, _, value in pairs if key == wanted_key]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
