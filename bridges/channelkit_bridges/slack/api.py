"""Calls Slack's Web API, and uploads and downloads files.

The rest of the bridge makes every HTTP request through `SlackApi`. A network failure or a refusal from Slack is raised
as one of channelkit's own errors, which says whether a retry can help.
"""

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

from channelkit import Misconfigured, Rejected, Unreachable, capped, proxy_for
from channelkit_bridges.slack.app import (
    APP_TOKEN_VARIABLE,
    BOT_TOKEN_VARIABLE,
    LARGEST_FILE_BYTES,
    NOT_STORED,
    SCOPES,
    Json,
    SlackBot,
    token_from,
)
from channelkit_bridges.slack.failures import UNREACHABLE, SlackRefusal, api_failure, http_failure

# A request fails if Slack takes this long to accept the connection, or then sends nothing for this long.
TIMEOUT_S = 20
MOST_REDIRECTS = 5

_SIGN_IN_PAGE = "Slack asks to sign in instead of giving the file; check that the app has files:read and is in the chat"


class SlackApi:
    """Holds the HTTP session and both tokens of one Slack app.

    Creating it raises `Misconfigured` if a token is missing or malformed, or if the proxy is not an HTTP one.
    """

    def __init__(self, url: str, env: Mapping[str, str]) -> None:
        self._url = url
        self._env = env
        self._bot_token = token_from(BOT_TOKEN_VARIABLE, env)
        self._app_token = token_from(APP_TOKEN_VARIABLE, env)
        proxy = self.proxy(url)
        timeout = aiohttp.ClientTimeout(connect=TIMEOUT_S, sock_read=TIMEOUT_S)
        self._http = aiohttp.ClientSession(timeout=timeout)
        # The SDK's retries are off, because the core retries. Its logger is kept apart from the hub's log, because it
        # writes out whole messages.
        self.client = AsyncWebClient(
            self._bot_token, url, session=self._http, retry_handlers=[], logger=logging.Logger("slack", logging.ERROR)
        )
        # If the constructor were given None, it would use the proxy in the hub process's own environment.
        self.client.proxy = proxy
        self.token_refused: asyncio.Future[Misconfigured] = asyncio.get_running_loop().create_future()
        """Completes with the error the first time that Slack refuses a token. The listener then stops the bridge."""

    async def close(self) -> None:
        await self._http.close()

    def proxy(self, url: str) -> str | None:
        return proxy_for(url, self._env, http_only=True)

    async def identify(self) -> SlackBot:
        """Returns the bot that the token belongs to, with any scopes that the bridge needs and the token lacks."""
        with self._translating_errors("auth.test"):
            answer = await self.client.auth_test()
        granted = answer.headers.get("x-oauth-scopes", ",".join(SCOPES)).replace(" ", "").split(",")
        return SlackBot(
            user_id=answer.get("user_id", ""),
            bot_id=answer.get("bot_id", ""),
            name=answer.get("user", ""),
            team_id=answer.get("team_id", ""),
            team=answer.get("team", ""),
            in_enterprise=bool(answer.get("enterprise_id")),
            missing_scopes=tuple(scope for scope in SCOPES if scope not in granted),
        )

    async def socket_url(self) -> str:
        """Returns a Socket Mode address, which works for one connection. Asking for it does not disturb an open one."""
        try:
            with self._translating_errors("apps.connections.open", APP_TOKEN_VARIABLE):
                return str((await self.client.apps_connections_open(app_token=self._app_token))["url"])
        except SlackRefusal as refusal:
            remedy = (
                f"turn on Socket Mode in the app's settings, and give {APP_TOKEN_VARIABLE} the scope connections:write"
            )
            raise Misconfigured(f"Slack refused a Socket Mode connection ({refusal.code}): {remedy}") from None

    async def call(self, method: str, **arguments: Any) -> Json:
        """Calls a Web API method, and returns Slack's answer. Arguments that are None or "" are left out."""
        given = {name: value for name, value in arguments.items() if value not in (None, "")}
        with self._translating_errors(method):
            # Slack accepts a JSON body only for methods that write. The `chat.` methods need one for their blocks.
            if method.startswith("chat."):
                answer = await self.client.api_call(method, json=given)
            else:
                answer = await self.client.api_call(method, params=given)
        return answer.data if isinstance(answer.data, dict) else {}

    async def upload(self, file: Path, channel: str, thread: str) -> str:
        """Posts a file in a channel or thread. Returns the file's ID, since Slack does not give the message's."""
        size = file.stat().st_size
        if not size:
            raise Rejected(f"{file.name} is empty, and Slack does not accept empty files")
        destination = await self.call("files.getUploadURLExternal", filename=file.name, length=size)
        url = destination["upload_url"]
        with self._translating_errors("the upload"), file.open("rb") as content:
            async with self._http.post(url, data=content, proxy=self.proxy(url)) as answer:
                if answer.status != HTTPStatus.OK:
                    raise http_failure("the upload", answer.status, answer.headers)
        with self._translating_errors("files.completeUploadExternal"):
            await self.client.files_completeUploadExternal(
                files=[{"id": destination["file_id"], "title": file.name}], channel_id=channel, thread_ts=thread or None
            )
        return str(destination["file_id"])

    async def download(self, file_id: str, target: Path) -> None:
        """Saves a file that Slack stores to `target`.

        Redirects are followed one at a time here, so that the bot token is sent only to Slack's own hosts.
        """
        file = (await self.call("files.info", file=file_id))["file"]
        url = file.get("url_private_download") or file.get("url_private") or ""
        # Whoever shares an external file chooses its address, and could point it at Slack's own API.
        if file.get("is_external") or not self._is_slack_host(url):
            raise Rejected(NOT_STORED)
        headers = {"Authorization": f"Bearer {self._bot_token}"}
        for redirects in range(MOST_REDIRECTS + 1):
            with self._translating_errors("the download"):
                async with self._http.get(url, headers=headers, proxy=self.proxy(url), allow_redirects=False) as answer:
                    is_redirect = 300 <= answer.status < 400 and "Location" in answer.headers
                    if not is_redirect:
                        is_unexpected_page = answer.content_type == "text/html" and file.get("mimetype") != "text/html"
                        if redirects and is_unexpected_page:
                            raise Rejected(_SIGN_IN_PAGE)
                        return await _save(answer, target)
            url = urljoin(url, answer.headers["Location"])
            if urlsplit(url).scheme != urlsplit(self._url).scheme:
                raise Rejected("Slack redirects the download to an address that is not secure")
            if not self._is_slack_host(url):
                # The token is never added again, because another host could redirect to any address at Slack.
                headers = {}
            elif headers and not urlsplit(url).path.startswith("/files"):
                raise Rejected(_SIGN_IN_PAGE)  # Slack refuses a download by redirecting to its sign-in page.
        raise Rejected("Slack redirects the download too many times")

    def _is_slack_host(self, url: str) -> bool:
        """Returns whether the address is on the API's host or a subdomain of it, so that the bot token may go there."""
        address = urlsplit(url)
        api = urlsplit(self._url)
        return address.scheme == api.scheme and f".{address.netloc}".endswith(f".{api.netloc}")

    @contextlib.contextmanager
    def _translating_errors(self, action: str, variable: str = BOT_TOKEN_VARIABLE) -> Iterator[None]:
        """Turns a network error or an SDK error inside the block into a `ChannelError`.

        The message names the `action`, or the environment `variable` if Slack refuses the token that it holds.
        """
        try:
            with Unreachable.on_network_error(UNREACHABLE):
                yield
        except SlackApiError as error:
            failure = api_failure(action, variable, error.response)
            if isinstance(failure, Misconfigured) and not self.token_refused.done():
                self.token_refused.set_result(failure)
            raise failure from None


async def _save(answer: aiohttp.ClientResponse, target: Path) -> None:
    if answer.status != HTTPStatus.OK:
        raise http_failure("the download", answer.status, answer.headers)
    with target.open("wb") as saved:
        async for chunk in capped(answer.content.iter_any(), LARGEST_FILE_BYTES):
            saved.write(chunk)
