"""Makes the two credentials with which a browser signs in: a one-time link's code, and the key that it then keeps.

The chat page has one long-lived token, in config.toml. A credential is written `NAME.SECRET`. The name says what it is
and when it expires. The secret is a signature of the name, made with a signing key that comes from that token. So
`page_auth.py` can check a credential without a list of those that were issued, and a command can print a link while no
hub is running. `page_auth.py` does remember which links have been used.
"""

import hmac
import re
import secrets
from dataclasses import dataclass
from typing import Literal, Self

PRINTED_LINK_S = 24 * 3600
"""How long a printed link works. Someone may run `channelkit start` in the morning and click in the evening."""
OPENED_LINK_S = 5 * 60
"""How long the link works that `channelkit open` puts on the browser's command line, where other users can read it."""
BROWSER_KEY_S = 90 * 86400
"""How long a browser's key works. The browser gets a new one each time that it connects."""

_NAME = re.compile(r"(link|key)-([0-9]{1,12})-([0-9a-f]{16})")
_SECRET_DIGITS = 32


def sign(secret: str, message: str) -> str:
    """Returns the message's HMAC-SHA256, in hexadecimal.

    Each use of this function must start its messages with a different word, so that a signature that was made for one
    purpose is useless for another.
    """
    return hmac.new(secret.encode(), message.encode(), "sha256").hexdigest()


@dataclass(frozen=True, slots=True)
class Credential:
    """The parts of a credential's name. With the signing key, they give its secret."""

    kind: str
    """Either "link" or "key"."""
    expires_at: int
    """The Unix time at which it stops working."""
    nonce: str
    """A key's nonce identifies its browser. Each new key that the browser gets has the same one."""

    @classmethod
    def new(cls, kind: Literal["link", "key"], expires_at: float, nonce: str = "") -> Self:
        return cls(kind, int(expires_at), nonce or secrets.token_hex(8))

    @classmethod
    def from_name(cls, name: str) -> Self | None:
        """Returns the credential that has this name, or None if the name is malformed."""
        found = _NAME.fullmatch(name)
        return cls(found[1], int(found[2]), found[3]) if found else None

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.expires_at}-{self.nonce}"

    def secret(self, signing_key: str) -> str:
        return sign(signing_key, self.name)[:_SECRET_DIGITS]

    def with_secret(self, signing_key: str) -> str:
        """Returns `NAME.SECRET`, which is the form that a link or a browser holds."""
        return f"{self.name}.{self.secret(signing_key)}"


def one_time_link(address: str, token: str, expires_at: float) -> str:
    """Returns a link that signs one browser in.

    Its code is in the fragment, which no request carries. So merely fetching the link, as a link preview does,
    neither reveals the code nor uses it up.
    """
    return f"{address}/#code={Credential.new('link', expires_at).with_secret(token)}"
