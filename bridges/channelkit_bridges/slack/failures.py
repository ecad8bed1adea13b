"""Translates Slack's error codes and HTTP statuses into channelkit's errors.

`SlackApi` calls these functions when a request fails. The class of the error tells the core whether a retry can help,
and its message gives the remedy where there is one.
"""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from channelkit import BadFormatting, ChannelError, Misconfigured, Rejected, Retry

UNREACHABLE = "Slack cannot be reached"

_BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
_MIGRATING = {"team_added_to_org", "org_login_required", "migration_in_progress"}
_TEMPORARY = {"internal_error", "fatal_error", "service_unavailable", "request_timeout", *_MIGRATING}
_BAD_BLOCKS = {"invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long"}
_INVITE = "invite the app to the channel with /invite"
_REMEDIES = {
    "not_in_channel": _INVITE,
    "channel_not_found": f"check the ID, and {_INVITE}",
    "messages_tab_disabled": "turn on the Messages tab under App Home in the app's settings",
    "invalid_name": "give the emoji by its Slack name, such as :eyes:",
}


class SlackRefusal(Rejected):
    """Slack refused a request with `ok: false`, and a retry will not help. `code` is Slack's name for the error."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


def api_failure(action: str, variable: str, answer: Any) -> ChannelError:
    """Returns the error to raise for a failed call of the Web API.

    `variable` is the environment variable whose token was used. `answer` is the response that the SDK's error carries:
    its own kind, or aiohttp's if the body could not be parsed.
    """
    body = getattr(answer, "data", None)
    code = str(body.get("error", "")) if isinstance(body, dict) else ""
    status = getattr(answer, "status_code", None) or answer.status
    if code in _BAD_TOKEN:
        return Misconfigured(f"Slack refuses {variable} ({code}); run `channelkit setup slack` with a new one")
    if code in ("ratelimited", "rate_limited"):
        status = HTTPStatus.TOO_MANY_REQUESTS
    if status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.REQUEST_ENTITY_TOO_LARGE) or status >= 500:
        return http_failure(action, status, answer.headers)
    if not (code and isinstance(body, dict)):
        return Retry(
            f"the answer to {action} (HTTP {status}) did not come from Slack; check slack.api_url and any proxy"
        )
    text = f"Slack refused {action}: {code}"
    if code in _TEMPORARY:
        return Retry(text)
    if code in _BAD_BLOCKS:
        return BadFormatting(text)
    remedy = _REMEDIES.get(code)
    if code == "missing_scope":
        remedy = f"add the scope {body.get('needed', 'it needs')} under OAuth & Permissions, and reinstall the app"
    return SlackRefusal(f"{text}; {remedy}" if remedy else text, code)


def http_failure(action: str, status: int, headers: Mapping[str, str]) -> ChannelError:
    """Returns the error to raise for an HTTP status. A rate limit, a timeout or a server error is worth a retry."""
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        wait = headers.get("Retry-After", "")
        return Retry(f"Slack's rate limit holds up {action}", int(wait) if wait.isdecimal() else None)
    text = f"Slack answered {action} with HTTP {status}"
    return Retry(text) if status >= 500 or status == HTTPStatus.REQUEST_TIMEOUT else Rejected(text)
