"""Defines and validates the `[webhook]` table of config.toml, with its senders and routes.

The webhook bridge and the edge both read it. docs/reference/webhook.md and docs/reference/providers.md describe the
keys for users.
"""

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
"""The name of the sender of every request that is not to a route, under `auth = "none"`."""
ROUTE_PREFIX = "route:"
"""A route's events have `route:<name>` as their sender. No sender with a token may have such a name."""


class WebhookSender(HandlingSettings):
    """A `[webhook.senders.NAME]` table, which describes a script or a person who posts with a token."""

    token: Secret


class Route(HandlingSettings):
    """A `[webhook.routes.NAME]` table, which describes a path that receives the webhooks of one service.

    Validating a route imports its provider. It imports jmespath and jinja2 only if the route has a `when` or a
    `template`.
    """

    provider: str
    """The name of the provider that verifies and summarises the service's webhooks, such as "github"."""
    secret: tuple[Secret, ...] = ()
    """One secret or several. A webhook may match any of them, so that a secret can be replaced without a gap."""
    header: str = Field("", pattern=r"^[A-Za-z0-9_-]*$")
    """The header that carries the signature, for the providers that let the user choose it."""
    timestamp_header: str = Field("", pattern=r"^[A-Za-z0-9_-]*$")
    """The header that carries the signed Unix time, for the same providers."""
    only: Literal["all", "failures"] = "all"
    when: str = ""
    """A JMESPath condition that a body must meet."""
    authors: tuple[str, ...] = ()
    """The user names or numeric IDs of the people whose comments, issues and pull requests are passed on."""
    template: str = ""
    """A Jinja template whose output replaces the provider's summary."""
    digest: bool | None = None
    """Overrides the bridge's `digest` for this route, unless it is None."""

    @property
    def secrets(self) -> list[str]:
        """Returns the secrets as plain text, without white space around them."""
        return [secret.get_secret_value().strip() for secret in self.secret]

    def load_provider(self) -> "Provider":
        """Returns a new provider for this route. Raises `ValueError` if it cannot be loaded or rejects the settings."""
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
            from channelkit_bridges.webhook.templates import compile_template

            compile_template(source)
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
    """The `[webhook]` table."""

    host: str = "127.0.0.1"
    port: int = Field(8788, ge=1, le=65535)
    auth: Literal["token", "none"] = "token"
    """With "none", any program on this machine may post without a token. Routes still need their signatures."""
    digest: bool = True
    """Whether a flood of alerts from one sender or route may be combined into one overview."""
    senders: dict[str, WebhookSender] = Field(default_factory=dict)
    routes: dict[str, Route] = Field(default_factory=dict)

    @property
    def url(self) -> str:
        """Returns the URL at which a program on this machine reaches the bridge."""
        return local_url(self.host, self.port)

    @property
    def all_senders(self) -> Collection[str]:
        """Returns every name that an event can have as its sender, including those of the routes."""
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
        """Rejects settings that would let one party post as another, or let other machines post without a token."""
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
            # The service knows the route's secret, so it could post as that sender, and perhaps answer prompts.
            for secret in route.secrets:
                owner = owners.get(secret)
                if owner:
                    raise ValueError(f"the route {name} has the token of the sender {owner}; give it its own secret")
        return self
