"""One-time links and browser keys. Both are derived from the token, so the hub can check them without a list.

A credential is written `NAME.SECRET`. The name says what it is and when it expires, and the secret is a signature
of the name. Commands make links while no hub runs, so this module needs nothing but the token.
"""

import hmac
import re
import secrets
from dataclasses import dataclass
from typing import Literal, Self

PRINTED_LINK_S = 24 * 3600
"""Someone may run `channelkit start` in the morning and click in the evening."""
OPENED_LINK_S = 5 * 60
"""For the link that `channelkit open` puts on the browser's command line, where other users can read it."""
KEY_S = 90 * 86400

_NAME = re.compile(r"(link|key)-([0-9]{1,12})-([0-9a-f]{16})")
_SECRET_DIGITS = 32


def sign(secret: str, message: str) -> str:
    """Each purpose starts its message with a word of its own, so that no signature can stand in for another."""
    return hmac.new(secret.encode(), message.encode(), "sha256").hexdigest()


@dataclass(frozen=True, slots=True)
class Credential:
    kind: str
    expires_at: int
    nonce: str

    @classmethod
    def new(cls, kind: Literal["link", "key"], expires_at: float) -> Self:
        return cls(kind, int(expires_at), secrets.token_hex(8))

    @classmethod
    def named(cls, name: str) -> Self | None:
        found = _NAME.fullmatch(name)
        return cls(found[1], int(found[2]), found[3]) if found else None

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.expires_at}-{self.nonce}"

    def secret(self, signing_key: str) -> str:
        return sign(signing_key, self.name)[:_SECRET_DIGITS]

    def written(self, signing_key: str) -> str:
        return f"{self.name}.{self.secret(signing_key)}"


def one_time_link(address: str, token: str, expires_at: float) -> str:
    """The code is in the fragment, which no request carries. So fetching the link neither shows it nor uses it."""
    return f"{address}/#code={Credential.new('link', expires_at).written(token)}"
