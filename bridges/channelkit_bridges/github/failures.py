"""The errors that a request to GitHub can raise, and the messages that tell the user what to do about them.

Each error's base class says what can help: `Retry` means trying again later, `Rejected` means that this request will
never succeed, and `Misconfigured` means that the user has to fix something.
"""

from collections.abc import Mapping
from http import HTTPStatus

from channelkit import ChannelError, Misconfigured, Rejected, Retry, Unreachable
from channelkit_bridges.github.settings import TOKEN_VARIABLE


class GitHubRateLimited(Retry):
    """GitHub's rate limit has been reached. It applies to the whole account, so every request has to wait."""

    def __init__(self, wait_s: float) -> None:
        text = "GitHub's rate limit has been reached, so polling is paused; if this happens often, raise github.poll_s"
        super().__init__(text, wait_s, everywhere=True)


class GitHubRequestFailed(Retry):
    """One request got a server error or an unreadable answer. Other requests may still work."""


class GitHubNotFound(Rejected):
    """GitHub answered 404, which it also does for something that the token is not allowed to see."""


SKIPPABLE_ERRORS = (Rejected, GitHubRequestFailed)
"""The errors after which an event is stored without a detail, such as a log or an issue's title.

Waiting for that detail could hold up every later event.
"""


def error_for_status(status: int, headers: Mapping[str, str]) -> ChannelError:
    """Returns the error to raise for an answer that is neither a success nor a rate limit."""
    if status == HTTPStatus.UNAUTHORIZED:
        return Misconfigured(f"GitHub refuses {TOKEN_VARIABLE}, which may have expired; run `channelkit setup github`")
    text = f"GitHub answered with HTTP {status}"
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.REQUEST_TIMEOUT:
        return GitHubRequestFailed(text)
    if status == HTTPStatus.FORBIDDEN:
        if "x-github-sso" in headers:
            return Rejected(f"{text}; authorise the token for the organisation's single sign-on")
        needed = headers.get("x-accepted-github-permissions")
        if needed:
            return Rejected(f"{text}; give the token this repository, and the permission {needed[:100]}")
        return Rejected(f"{text}; check the token's permissions, and that the organisation has approved it")
    return GitHubNotFound(text) if status == HTTPStatus.NOT_FOUND else Rejected(text)


def describe_poll_error(repo: str, error: ChannelError) -> str:
    """Returns the message for a failure to read one of a repository's lists.

    It names the repository, unless the problem affects every repository alike.
    """
    if isinstance(error, GitHubNotFound):
        return f"{repo}: GitHub shows no such repository; check github.repos, and that the token has access to it"
    return str(error) if isinstance(error, GitHubRateLimited | Unreachable) else f"{repo}: {error}"
