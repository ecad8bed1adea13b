"""Slack's Web API, with each failure sorted by whether a retry can help."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from channelkit import BadFormatting, ChannelError, Misconfigured, Rejected, Retry, proxy_for
from channelkit_bridges.slack.app import APP_TOKEN, BOT_TOKEN, LARGEST_FILE_BYTES, SCOPES, TOO_LARGE, Bot, token

Json = dict[str, Any]

SILENCE_S = 20
MOST_REDIRECTS = 5

_BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
_MIGRATING = {"team_added_to_org", "org_login_required", "migration_in_progress"}
_TEMPORARY = {"internal_error", "fatal_error", "service_unavailable", "request_timeout", *_MIGRATING}
_SIGN_IN = "Slack asks to sign in instead of giving the file; check that the app has files:read and is in the chat"
_BAD_BLOCKS = {"invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long"}
_INVITE = "invite the app to the channel with /invite"
_REMEDIES = {
    "not_in_channel": _INVITE,
    "channel_not_found": f"check the ID, and {_INVITE}",
    "messages_tab_disabled": "turn on the Messages tab under App Home in the app's settings",
    "invalid_name": "give the emoji by its Slack name, such as :eyes:",
}


class Refused(Rejected):
    """Slack's answer was `ok: false`, with this `code`."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class Api:
    def __init__(self, url: str, env: Mapping[str, str]) -> None:
        self._url, self._env = url, env
        self._bot_token, self._app_token = token(BOT_TOKEN, env), token(APP_TOKEN, env)
        proxy = self.proxy(url)
        timeout = aiohttp.ClientTimeout(connect=SILENCE_S, sock_read=SILENCE_S)
        self._http = aiohttp.ClientSession(timeout=timeout)
        # The core retries. The SDK's logger is cut off, since it writes out whole messages.
        self.client = AsyncWebClient(
            self._bot_token, url, session=self._http, retry_handlers=[], logger=logging.Logger("slack", logging.ERROR)
        )
        self.client.proxy = proxy  # Given None, the constructor would take the hub process's own proxy.
        self.locked_out: asyncio.Future[Misconfigured] = asyncio.get_running_loop().create_future()
        """Ends when Slack refuses a token."""

    async def close(self) -> None:
        await self._http.close()

    def proxy(self, url: str) -> str | None:
        proxy = proxy_for(url, self._env)
        if proxy and urlsplit(proxy).scheme not in ("http", "https"):
            raise Misconfigured("Slack can be reached only through an HTTP proxy: set HTTPS_PROXY to one")
        return proxy

    async def identify(self) -> Bot:
        with self._sorting("auth.test"):
            answer = await self.client.auth_test()
        granted = answer.headers.get("x-oauth-scopes", ",".join(SCOPES)).replace(" ", "").split(",")
        return Bot(
            user_id=answer.get("user_id", ""),
            bot_id=answer.get("bot_id", ""),
            name=answer.get("user", ""),
            team_id=answer.get("team_id", ""),
            team=answer.get("team", ""),
            in_enterprise=bool(answer.get("enterprise_id")),
            missing_scopes=tuple(scope for scope in SCOPES if scope not in granted),
        )

    async def socket_url(self) -> str:
        """An address that is good for one connection. Asking for it disturbs no other."""
        try:
            with self._sorting("apps.connections.open", APP_TOKEN):
                return str((await self.client.apps_connections_open(app_token=self._app_token))["url"])
        except Refused as refusal:
            remedy = f"turn on Socket Mode in the app's settings, and give {APP_TOKEN} the scope connections:write"
            raise Misconfigured(f"Slack opens no socket ({refusal.code}): {remedy}") from None

    async def call(self, method: str, **arguments: Any) -> Json:
        given = {name: value for name, value in arguments.items() if value not in (None, "")}
        with self._sorting(method):
            # Only methods that write take JSON.
            if method.startswith("chat."):
                answer = await self.client.api_call(method, json=given)
            else:
                answer = await self.client.api_call(method, params=given)
        return answer.data if isinstance(answer.data, dict) else {}

    async def upload(self, file: Path, channel: str, thread: str) -> str:
        """Returns the file's ID. Slack does not say which message it becomes."""
        if not (size := file.stat().st_size):
            raise Rejected(f"{file.name} is empty, and Slack takes no empty file")
        place = await self.call("files.getUploadURLExternal", filename=file.name, length=size)
        url = place["upload_url"]
        with self._sorting("the upload"), file.open("rb") as content:
            async with self._http.post(url, data=content, proxy=self.proxy(url)) as answer:
                if answer.status != HTTPStatus.OK:
                    raise _http_failure("the upload", answer.status, answer.headers)
        with self._sorting("files.completeUploadExternal"):
            await self.client.files_completeUploadExternal(
                files=[{"id": place["file_id"], "title": file.name}], channel_id=channel, thread_ts=thread or None
            )
        return str(place["file_id"])

    async def download(self, file_id: str, target: Path) -> None:
        file = (await self.call("files.info", file=file_id))["file"]
        url = file.get("url_private_download") or file.get("url_private") or ""
        # Whoever adds an external file chooses its address, which could be one of Slack's own API.
        if file.get("is_external") or not self._is_slacks(url):
            raise Rejected("the file is not stored in Slack")
        headers = {"Authorization": f"Bearer {self._bot_token}"}
        for redirects in range(MOST_REDIRECTS + 1):
            with self._sorting("the download"):
                async with self._http.get(url, headers=headers, proxy=self.proxy(url), allow_redirects=False) as answer:
                    if not (300 <= answer.status < 400 and "Location" in answer.headers):
                        if redirects and answer.content_type == "text/html" != file.get("mimetype"):
                            raise Rejected(_SIGN_IN)
                        return await _save(answer, target)
            url = urljoin(url, answer.headers["Location"])
            if urlsplit(url).scheme != urlsplit(self._url).scheme:
                raise Rejected("Slack redirects the download to an address that is not secure")
            if not self._is_slacks(url):
                headers = {}  # For good: another host could send it back to any address of Slack's.
            elif headers and not urlsplit(url).path.startswith("/files"):
                raise Rejected(_SIGN_IN)  # Slack's way to refuse.
        raise Rejected("Slack redirects the download too many times")

    def _is_slacks(self, url: str) -> bool:
        """Whether the bot token may go there. Whoever shares an external file chooses its address."""
        address, api = urlsplit(url), urlsplit(self._url)
        return address.scheme == api.scheme and f".{address.netloc}".endswith(f".{api.netloc}")

    @contextlib.contextmanager
    def _sorting(self, action: str, variable: str = BOT_TOKEN) -> Iterator[None]:
        try:
            yield
        except SlackApiError as error:
            failure = _failure(action, variable, error.response)
            if isinstance(failure, Misconfigured) and not self.locked_out.done():
                self.locked_out.set_result(failure)
            raise failure from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise unreachable(error) from None


async def _save(answer: aiohttp.ClientResponse, target: Path) -> None:
    if answer.status != HTTPStatus.OK:
        raise _http_failure("the download", answer.status, answer.headers)
    with target.open("wb") as saved:
        async for chunk in answer.content.iter_any():
            if saved.tell() + len(chunk) > LARGEST_FILE_BYTES:
                raise Rejected(TOO_LARGE)
            saved.write(chunk)


def unreachable(error: BaseException) -> Retry:
    """aiohttp's own texts can hold an address with a ticket or a proxy's password in it."""
    cause = type(error).__name__
    if isinstance(error, aiohttp.ClientResponseError):
        cause = f"HTTP {error.status}" + " from the proxy" * isinstance(error, aiohttp.ClientHttpProxyError)
    elif isinstance(error, aiohttp.ClientConnectorError):
        cause = f"{error.host}:{error.port}: {error.strerror or cause}"
    return Retry(f"Slack cannot be reached ({cause}); check the network and any proxy")


def _failure(action: str, variable: str, answer: Any) -> ChannelError:
    body = getattr(answer, "data", None)
    code = str(body.get("error", "")) if isinstance(body, dict) else ""
    status = getattr(answer, "status_code", None) or answer.status
    if code in _BAD_TOKEN:
        return Misconfigured(f"Slack refuses {variable} ({code}); run `channelkit setup slack` with a new one")
    if code in ("ratelimited", "rate_limited"):
        status = HTTPStatus.TOO_MANY_REQUESTS
    if status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.REQUEST_ENTITY_TOO_LARGE) or status >= 500:
        return _http_failure(action, status, answer.headers)
    if not (code and isinstance(body, dict)):
        return Retry(f"the answer to {action} (HTTP {status}) is not Slack's; check slack.api_url and any proxy")
    text = f"Slack refused {action}: {code}"
    if code in _TEMPORARY:
        return Retry(text)
    if code in _BAD_BLOCKS:
        return BadFormatting(text)
    remedy = _REMEDIES.get(code)
    if code == "missing_scope":
        remedy = f"add the scope {body.get('needed', 'it needs')} under OAuth & Permissions, and reinstall the app"
    return Refused(f"{text}; {remedy}" if remedy else text, code)


def _http_failure(action: str, status: int, headers: Mapping[str, str]) -> ChannelError:
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        wait = headers.get("Retry-After", "")
        return Retry(f"Slack's rate limit holds up {action}", int(wait) if wait.isdecimal() else None)
    text = f"Slack answered {action} with HTTP {status}"
    return Retry(text) if status >= 500 or status == HTTPStatus.REQUEST_TIMEOUT else Rejected(text)
