"""The `[webhook]` table."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, field_validator, model_validator

from channelkit import Secret, Settings
from channelkit_bridges.addresses import is_loopback, local_url
from channelkit_bridges.handling import HandlingSettings

if TYPE_CHECKING:
    from channelkit_bridges.webhook.providers import Provider

ANONYMOUS = "anonymous"
"""The sender of every request under `auth = "none"`."""
ROUTE_PREFIX = "route:"
"""A route's events are sent by `route:<name>`, a name that no token can have."""


class Sender(HandlingSettings):
    token: Secret


class Route(HandlingSettings):
    """Checking a route imports its provider, and jmespath and jinja2 only if it uses them."""

    provider: str
    secret: tuple[Secret, ...] = ()
    """Any one of them verifies, so that a secret can be rotated."""
    header: str = Field("", pattern=r"^[A-Za-z0-9_-]*$")
    timestamp_header: str = Field("", pattern=r"^[A-Za-z0-9_-]*$")
    only: Literal["all", "failures"] = "all"
    when: str = ""
    authors: tuple[str, ...] = ()
    template: str = ""
    digest: bool | None = None
    """None follows the bridge's `digest`."""

    @property
    def secrets(self) -> list[str]:
        return [secret.get_secret_value().strip() for secret in self.secret]

    def load_provider(self) -> "Provider":
        from channelkit_bridges.webhook.providers import find

        return find(self.provider)(self)

    @field_validator("when")
    @classmethod
    def _is_a_condition(cls, when: str) -> str:
        if when.strip():
            from channelkit_bridges.webhook.conditions import check

            check(when)
        return when

    @field_validator("template")
    @classmethod
    def _is_a_template(cls, source: str) -> str:
        if source:
            from channelkit_bridges.webhook.templates import compiled

            compiled(source)
        return source

    @field_validator("authors")
    @classmethod
    def _names_people(cls, authors: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"@?[^\s,*@]+", author) for author in authors):
            raise ValueError('list user names or numeric IDs one by one, such as ["octocat", "583231"]')
        return authors

    @field_validator("secret", "authors", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return value if isinstance(value, list | tuple) else [value]

    @model_validator(mode="after")
    def _suits_its_provider(self) -> Self:
        provider = self.load_provider()
        if not self.secret:
            raise ValueError("a route needs a secret or secret_env, or anyone could post to it")
        for key in ("header", "timestamp_header"):
            if getattr(self, key) and key not in provider.options:
                raise ValueError(f"{key} does not apply to the provider {self.provider}")
        if self.only == "failures" and not provider.knows_failures:
            raise ValueError(f'only = "failures": the provider {self.provider} cannot tell a failure; use `when`')
        return self


class WebhookSettings(Settings):
    host: str = "127.0.0.1"
    port: int = Field(8788, ge=1, le=65535)
    auth: Literal["token", "none"] = "token"
    digest: bool = True
    senders: dict[str, Sender] = Field(default_factory=dict)
    routes: dict[str, Route] = Field(default_factory=dict)

    @property
    def url(self) -> str:
        return local_url(self.host, self.port)

    @property
    def all_senders(self) -> Collection[str]:
        plain = (ANONYMOUS,) if self.auth == "none" else self.senders
        return [*plain, *(ROUTE_PREFIX + name for name in self.routes)] if self.routes else plain

    @field_validator("routes")
    @classmethod
    def _are_paths(cls, routes: dict[str, Route]) -> dict[str, Route]:
        for name in routes:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name) or name in ("events", "healthz", "metrics"):
                rule = "use up to 64 letters, digits, _ and -, other than events, healthz and metrics"
                raise ValueError(f"{name!r} cannot name a route: {rule}")
        return routes

    @model_validator(mode="after")
    def _keeps_senders_apart(self) -> Self:
        if self.auth == "none" and not is_loopback(self.host):
            raise ValueError('auth = "none" works only with a loopback host, such as 127.0.0.1')
        owners: dict[str, str] = {}
        for name, sender in self.senders.items():
            if name.startswith(ROUTE_PREFIX):
                raise ValueError(f"a sender's name cannot start with {ROUTE_PREFIX!r}, which stands for a route")
            token = sender.token.get_secret_value().strip()
            if owners.setdefault(token, name) != name:
                raise ValueError(f"the senders {owners[token]} and {name} have the same token; give each its own")
        for name, route in self.routes.items():
            # The service holds that secret, and would be able to speak, and perhaps approve, as the sender.
            if owner := next(filter(None, map(owners.get, route.secrets)), None):
                raise ValueError(f"the route {name} has the token of the sender {owner}; give it its own secret")
        return self
