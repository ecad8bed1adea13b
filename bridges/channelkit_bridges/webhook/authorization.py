"""Reads the token in a request's `Authorization` header, and asks a client that sent none for a Basic password.

A browser that is asked for a password keeps it, and then adds it to the posts that any other site makes it send. So a
browser is never asked, and a password in a browser's request does not count.
"""

from base64 import b64decode
from collections.abc import Mapping

BASIC_CHALLENGE = 'Basic realm="channelkit"'


def token_in(headers: Mapping[str, str]) -> str:
    """Returns the bearer token, or the Basic password of any user, or else an empty string."""
    scheme, _, credentials = headers.get("Authorization", "").strip().partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip()
    if scheme.lower() != "basic" or _is_from_a_web_page(headers):
        return ""
    try:
        return b64decode(credentials).decode().partition(":")[2]
    except ValueError:
        return ""


def has_credentials(headers: Mapping[str, str]) -> bool:
    """Returns whether the client has tried to say who it is, rightly or wrongly."""
    return bool(headers.get("Authorization", "").partition(" ")[2].strip())


def may_ask_for_a_password(method: str, headers: Mapping[str, str]) -> bool:
    """Returns whether a 401 should have the Basic challenge. Amazon SNS sends its password only once it is asked."""
    return method == "POST" and not _is_from_a_web_page(headers)


def _is_from_a_web_page(headers: Mapping[str, str]) -> bool:
    return "Origin" in headers  # Browsers add this to every POST.
