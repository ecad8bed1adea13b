"""The `[nats]` table of config.toml, which both the nats bridge and the edge read.

docs/reference/nats.md describes it.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import Field, SecretStr, TypeAdapter, field_validator, model_validator

from channelkit import Secret, Settings
from channelkit_bridges.handling import HandlingSettings

DEFAULT_URL = "nats://127.0.0.1:4222"
_PLAIN_ADDRESSES = re.compile(r"(\w+://[^@/?#,]+/?(,\s*|$))+")
"""Matches a list of addresses that have no credentials, path or query, and so cannot hold a secret."""
_SCHEME_FAMILIES = ({"nats", "tls"}, {"ws", "wss"})
"""All the addresses must come from one of these sets, because a client uses either TCP or WebSockets."""


class NatsSourceSettings(HandlingSettings):
    """Says what this hub does with the events of one route or sender. The keys mean the same as under `[webhook]`."""

    digest: bool | None = None
    """Whether a burst of these events may arrive as a digest. None leaves that to `nats.digest`."""


class NatsSettings(Settings):
    """Says how to connect to NATS, what a hub receives from it, and how the edge sets up the stream."""

    url: SecretStr = SecretStr(DEFAULT_URL)
    """The address of one server, or several joined by commas. It may hold a password or a token."""
    user: str = ""
    password: Secret | None = None
    creds_file: str = ""
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""

    # Only a hub uses these.
    consumer: str = Field("", pattern=r"^[A-Za-z0-9_-]{0,64}$")
    subscribe: tuple[str, ...] = ()
    digest: bool = True
    routes: dict[str, NatsSourceSettings] = Field(default_factory=dict)
    senders: dict[str, NatsSourceSettings] = Field(default_factory=dict)

    # Only the edge uses these, as the limits of the stream.
    keep_days: float = Field(7, ge=0.001, le=3650)
    max_mib: int = Field(1024, ge=1, le=2**30)
    replicas: int | None = Field(None, ge=1, le=5)

    @classmethod
    def inherited(cls, table_of: Callable[[str], Mapping[str, Any]]) -> dict[str, Any]:
        """Returns defaults taken from `[webhook]`, so that one config.toml can serve both the edge and a hub.

        Only the keys that say how to handle events are copied, so the hub needs none of the routes' secrets.
        """
        webhook = table_of("webhook")

        def handling_keys(sources: object) -> dict[str, Any]:
            # The table has not been validated, so anything of the wrong shape is skipped.
            if not isinstance(sources, dict):
                return {}
            return {
                name: {key: value for key, value in source.items() if key in NatsSourceSettings.model_fields}
                for name, source in sources.items()
                if isinstance(source, dict)
            }

        return {
            "digest": webhook.get("digest") is not False,
            "routes": handling_keys(webhook.get("routes")),
            "senders": handling_keys(webhook.get("senders")),
        }

    @property
    def servers(self) -> list[SplitResult]:
        """Returns each address in `url`, parsed. A comma separates two addresses only if a scheme follows it."""
        return [urlsplit(url.strip()) for url in re.split(r",(?=\s*\w+://)", self.url.get_secret_value())]

    @property
    def hosts(self) -> str:
        """Returns each server's host and port without any credentials, for use in messages."""
        return ", ".join(server.netloc.rpartition("@")[2] for server in self.servers)

    @property
    def url_may_hold_a_secret(self) -> bool:
        return not _PLAIN_ADDRESSES.fullmatch(self.url.get_secret_value())

    @field_validator("url", mode="before")
    @classmethod
    def _join_list(cls, value: object) -> object:
        return ",".join(map(str, value)) if isinstance(value, list) else value

    @field_validator("url")
    @classmethod
    def _secret_unless_plain(cls, url: SecretStr) -> SecretStr:
        """Registers the URL as a secret if it could hold one.

        A secret is removed from Claude's replies, and no file that contains one is sent. That would be a nuisance for a
        plain address.
        """
        return url if _PLAIN_ADDRESSES.fullmatch(url.get_secret_value()) else TypeAdapter(Secret).validate_python(url)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        try:
            servers = self.servers
            are_valid = all(_is_valid_address(server) for server in servers)
        except ValueError:  # This error is not passed on, because its text would quote a part of the URL.
            servers = []
            are_valid = False
        schemes = {server.scheme for server in servers}
        if not are_valid or not any(schemes <= family for family in _SCHEME_FAMILIES):
            raise ValueError(
                "url: give nats:// or tls:// addresses, or else ws:// or wss:// ones, with any password percent-encoded"
            )
        if bool(self.user) != bool(self.password):
            raise ValueError("give user and password together")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.approvers:
            raise ValueError("approvers: nothing that comes through NATS can approve; remove the key")
        return self


def _is_valid_address(server: SplitResult) -> bool:
    """Returns whether the address has a usable host and port. Raises `ValueError` if the port is malformed."""
    # An @ after the host means that a password holds an unescaped / ? or #, and that its start was taken for the host.
    after_host = server.path + server.query + server.fragment
    return bool(server.hostname) and server.port != 0 and "@" not in after_host
