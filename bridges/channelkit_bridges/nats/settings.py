"""The `[nats]` table, which both a hub and the edge read."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import Field, SecretStr, TypeAdapter, field_validator, model_validator

from channelkit import Secret, Settings
from channelkit_bridges.handling import HandlingSettings

DEFAULT_URL = "nats://127.0.0.1:4222"
_PLAIN_ADDRESSES = re.compile(r"(\w+://[^@/?#,]+/?(,\s*|$))+")
_SCHEMES = ({"nats", "tls"}, {"ws", "wss"})


class Source(HandlingSettings):
    """What this hub does with one route's or sender's events. The keys mean what they do under `[webhook]`."""

    digest: bool | None = None


class NatsSettings(Settings):
    url: SecretStr = SecretStr(DEFAULT_URL)
    """One server or several. It may hold a password or a token."""
    user: str = ""
    password: Secret | None = None
    creds_file: str = ""
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""

    consumer: str = Field("", pattern=r"^[A-Za-z0-9_-]{0,64}$")
    subscribe: tuple[str, ...] = ()
    digest: bool = True
    routes: dict[str, Source] = Field(default_factory=dict)
    senders: dict[str, Source] = Field(default_factory=dict)

    keep_days: float = Field(7, ge=0.001, le=3650)
    max_mib: int = Field(1024, ge=1, le=2**30)
    replicas: int | None = Field(None, ge=1, le=5)

    @classmethod
    def inherited(cls, table_of: Callable[[str], Mapping[str, Any]]) -> dict[str, Any]:
        """So one config.toml can serve the edge and a hub, and the hub needs none of the routes' secrets."""
        webhook = table_of("webhook")

        def sources(listed: object) -> dict[str, Any]:
            return {
                name: {key: value for key, value in source.items() if key in Source.model_fields}
                for name, source in (listed.items() if isinstance(listed, dict) else ())
                if isinstance(source, dict)
            }

        return {
            "digest": webhook.get("digest") is not False,
            **{key: sources(webhook.get(key)) for key in ("routes", "senders")},
        }

    @property
    def servers(self) -> list[SplitResult]:
        return [urlsplit(url.strip()) for url in re.split(r",(?=\s*\w+://)", self.url.get_secret_value())]

    @property
    def where(self) -> str:
        """The servers, without credentials."""
        return ", ".join(server.netloc.rpartition("@")[2] for server in self.servers)

    @field_validator("url", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return ",".join(map(str, value)) if isinstance(value, list) else value

    @field_validator("url")
    @classmethod
    def _secret_unless_plain(cls, url: SecretStr) -> SecretStr:
        """A `Secret` is cut from Claude's replies, and no file that holds one is sent."""
        return url if _PLAIN_ADDRESSES.fullmatch(url.get_secret_value()) else TypeAdapter(Secret).validate_python(url)

    @model_validator(mode="after")
    def _can_connect(self) -> Self:
        try:
            servers = self.servers
            # An @ past the host is the rest of a password, whose start would be taken for the host.
            valid = all(each.hostname and each.port != 0 and "@" not in "".join(each[2:]) for each in servers)
        except ValueError:  # Its text would quote a part of the URL.
            servers, valid = [], False
        if not valid or not any({server.scheme for server in servers} <= family for family in _SCHEMES):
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
