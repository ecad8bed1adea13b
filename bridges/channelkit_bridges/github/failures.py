"""GitHub's failures, sorted by what can help, each with its remedy."""

from collections.abc import Mapping
from http import HTTPStatus

from channelkit import ChannelError, Misconfigured, Rejected, Retry, Unreachable
from channelkit_bridges.github.settings import TOKEN


class Limited(Retry):
    """A rate limit. It is the account's, so it holds up every request."""

    def __init__(self, wait_s: float) -> None:
        text = "GitHub's rate limit is reached, and polling waits for it; if that is frequent, raise github.poll_s"
        super().__init__(text, wait_s, everywhere=True)


class Broken(Retry):
    """GitHub failed on this one request."""


class Missing(Rejected):
    """It does not exist, or the token may not know that it does."""


UNOBTAINABLE = (Rejected, Broken)
"""An event goes on without a detail that fails like this, since waiting for it could hold up all that follow."""


def failure(status: int, headers: Mapping[str, str]) -> ChannelError:
    """For an answer that is neither a success nor a rate limit."""
    if status == HTTPStatus.UNAUTHORIZED:
        return Misconfigured(f"GitHub refuses {TOKEN}, which may have expired; run `channelkit setup github`")
    text = f"GitHub answered with HTTP {status}"
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.REQUEST_TIMEOUT:
        return Broken(text)
    if status == HTTPStatus.FORBIDDEN:
        if "x-github-sso" in headers:
            return Rejected(f"{text}; authorise the token for the organisation's single sign-on")
        if needed := headers.get("x-accepted-github-permissions"):
            return Rejected(f"{text}; give the token this repository, and the permission {needed[:100]}")
        return Rejected(f"{text}; check the token's permissions, and that the organisation has approved it")
    return Missing(text) if status == HTTPStatus.NOT_FOUND else Rejected(text)


def about_listing(repo: str, error: ChannelError) -> str:
    if isinstance(error, Missing):
        return f"{repo}: GitHub shows no such repository; check github.repos, and that the token has access to it"
    return str(error) if isinstance(error, Limited | Unreachable) else f"{repo}: {error}"
