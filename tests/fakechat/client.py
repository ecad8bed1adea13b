"""A script that uses the page's server with the bearer token."""

import asyncio
import secrets
import time

import aiohttp

from channelkit.testing.waiting import free_port, until
from channelkit_bridges.fakechat.credentials import PRINTED_LINK_S, one_time_link, sign

TOKEN = "a-token-for-the-tests-only"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


class Socket:
    def __init__(self, socket):
        self.raw = socket
        self.frames = []
        self._asked = 0
        self.reading = asyncio.create_task(self._read())

    async def _read(self):
        async for received in self.raw:
            self.frames.append(received.json())

    async def expect(self, **fields):
        """The first frame, past or future, that has these fields."""
        return await until(lambda: next((frame for frame in self.frames if fields.items() <= frame.items()), None))

    async def ask(self, **frame):
        self._asked += 1
        await self.raw.send_json({**frame, "ref": self._asked})
        return await self.expect(ref=self._asked)


class Client:
    def __init__(self, rig, http):
        self.http = http
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.bookmark = f"{self.url}/?token={TOKEN}"
        self.sockets = []
        rig.configure(fakechat={"port": self.port, "token": TOKEN})

    @property
    def link(self):
        """A new one-time link."""
        return one_time_link(self.url, TOKEN, time.time() + PRINTED_LINK_S)

    async def proof(self, credential):
        """The header that a browser signs in with. `credential` is a link, a key, or `token.` and the token."""
        name, _, secret = credential.rpartition("#code=")[2].partition(".")
        challenge, nonce = (await self.get("/sign-in"))["challenge"], secrets.token_hex(16)
        return {"Authorization": f"Proof {name}.{nonce}.{sign(secret, f'browser {challenge} {nonce}')}"}

    async def sign_in(self, credential, headers=None):
        """The hub's answer, which has a `key`, a `pass` and a `ticket`, or else an `error`."""
        response = await self.request("POST", "/sign-in", await self.proof(credential) | (headers or {}))
        assert not response.cookies
        return await response.json()

    async def request(self, method, path, headers=BEARER, **options):
        """The response, with its content in `body`."""
        async with self.http.request(method, self.url + path, headers=headers, allow_redirects=False, **options) as got:
            got.body = await got.read()
            return got

    async def get(self, path):
        response = await self.request("GET", path)
        assert response.status == 200, response.body
        return await response.json()

    async def upload(self, files=(), headers=BEARER, **fields):
        form = aiohttp.FormData(fields, quote_fields=False, default_to_multipart=True)
        for name, content in files:
            form.add_field("file", content, filename=name)
        return await self.request("POST", "/upload", headers, data=form)

    async def connect(self, query="?after=0", headers=BEARER, **options):
        self.sockets.append(
            Socket(await self.http.ws_connect(f"{self.url}/ws{query}", headers=headers, max_msg_size=0, **options))
        )
        return self.sockets[-1]

    async def history(self):
        return (await self.get("/history"))["frames"]

    async def close(self):
        for socket in self.sockets:
            socket.reading.cancel()
            await socket.raw.close()
