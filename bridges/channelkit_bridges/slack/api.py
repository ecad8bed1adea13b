"""Slack's Web API and its files. Every failure leaves here as one of the core's errors."""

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
    APP_TOKEN,
    BOT_TOKEN,
    LARGEST_FILE_BYTES,
    NOT_STORED,
    SCOPES,
    Bot,
    Json,
    token,
)
from channelkit_bridges.slack.failures import UNREACHABLE, Refused, api_failure, http_failure

SILENCE_S = 20
MOST_REDIRECTS = 5

_SIGN_IN = "Slack asks to sign in instead of giving the file; check that the app has files:read and is in the chat"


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
        return proxy_for(url, self._env, http_only=True)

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
                    raise http_failure("the upload", answer.status, answer.headers)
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
            raise Rejected(NOT_STORED)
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
            with Unreachable.on_network_error(UNREACHABLE):
                yield
        except SlackApiError as error:
            failure = api_failure(action, variable, error.response)
            if isinstance(failure, Misconfigured) and not self.locked_out.done():
                self.locked_out.set_result(failure)
            raise failure from None


async def _save(answer: aiohttp.ClientResponse, target: Path) -> None:
    if answer.status != HTTPStatus.OK:
        raise http_failure("the download", answer.status, answer.headers)
    with target.open("wb") as saved:
        async for chunk in capped(answer.content.iter_any(), LARGEST_FILE_BYTES):
            saved.write(chunk)
