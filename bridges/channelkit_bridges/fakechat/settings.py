"""Defines and validates the chat page's settings, which are the `[fakechat]` table of config.toml."""

import re
from collections.abc import Mapping

from pydantic import Field, field_validator

from channelkit import Misconfigured, Secret, Settings

OWNER = "web"
"""The ID of the page's only user, and also of its only chat. The official fakechat plugin uses the same one."""
PORT_VARIABLE = "FAKECHAT_PORT"
"""The environment variable that overrules the `port` setting."""

_ORIGIN = re.compile(r"(?P<scheme>https?)://(?P<host>[a-z0-9._-]+|\[[0-9a-f:]+\])(?::(?P<port>\d{1,5}))?/?", re.ASCII)
_DEFAULT_PORTS = {"http": 80, "https": 443}
_BAD_ORIGIN = "must be a scheme and a host with no path, such as https://chat.example.com"


class FakechatSettings(Settings):
    """Says where the page listens, and who may use it."""

    approvers: tuple[str, ...] = (OWNER,)
    host: str = "127.0.0.1"
    port: int = Field(8787, ge=1, le=65535)
    token: Secret | None = None
    """The secret that scripts send. Sign-in links and browsers' keys are derived from it."""
    origin: str = ""
    """The address at which other devices reach the page, such as that of a TLS proxy. It is empty if there is none."""

    @field_validator("origin")
    @classmethod
    def _normalize_origin(cls, origin: str) -> str:
        """Returns the address as a browser writes it in an Origin header: in lower case, with no default port."""
        if not origin.strip():
            return ""
        found = _ORIGIN.fullmatch(origin.strip().lower())
        if not found:
            raise ValueError(_BAD_ORIGIN)
        scheme = found["scheme"]
        host = found["host"]
        port = int(found["port"] or _DEFAULT_PORTS[scheme])
        if not 0 < port < 65536:
            raise ValueError(_BAD_ORIGIN)
        return f"{scheme}://{host}" if port == _DEFAULT_PORTS[scheme] else f"{scheme}://{host}:{port}"

    @property
    def plain_token(self) -> str:
        """Returns the token as a string, which is empty if none is set."""
        return self.token.get_secret_value().strip() if self.token else ""

    def port_in(self, env: Mapping[str, str]) -> int:
        """Returns the port that the environment gives, or else the setting. Raises `Misconfigured` for a bad one."""
        given = env.get(PORT_VARIABLE, "").strip()
        if not given:
            return self.port
        if not re.fullmatch(r"[0-9]{1,5}", given) or not 0 < int(given) < 65536:
            raise Misconfigured(f"{PORT_VARIABLE} must be a number from 1 to 65535")
        return int(given)
