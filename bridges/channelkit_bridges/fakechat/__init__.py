"""A chat page on this machine. The bridge is its own platform, and keeps the conversation in a feed."""

import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from channelkit import Bridge, Finding, Guide, Limits, Outgoing, Question, Rejected
from channelkit_bridges.addresses import local_url
from channelkit_bridges.fakechat.credentials import OPENED_LINK_S, PRINTED_LINK_S, one_time_link
from channelkit_bridges.fakechat.limits import FILE_BYTES, MOST_BUTTONS, TYPING_S
from channelkit_bridges.fakechat.settings import OWNER, PORT_VARIABLE, FakechatSettings
from channelkit_bridges.fakechat.transcript import CLAUDE_PREFIX, Transcript

if TYPE_CHECKING:
    from channelkit_bridges.fakechat.page_auth import PageAuth
    from channelkit_bridges.fakechat.sockets import Sockets
    from channelkit_bridges.http_server import HttpServer


class FakechatBridge(Bridge):
    name = "fakechat"
    instructions = "the user's chat page. It shows Markdown, files and choices."
    limits = Limits(file_bytes=FILE_BYTES, buttons=MOST_BUTTONS, typing_s=TYPING_S)
    questions = (
        Question("origin", "The page's outside address, such as https://chat.example.com (empty for none)."),
        Question("host", "The address to listen on (0.0.0.0 for every network)."),
    )
    access_file = False
    spans = True
    markups = ("markdown",)
    settings: FakechatSettings
    _server: "HttpServer | None" = None
    _auth: "PageAuth"
    _sockets: "Sockets"

    @property
    def port(self) -> int:
        return self.settings.port_in(self.env)

    @property
    def url(self) -> str:
        return local_url(self.settings.host, self.port)

    def link(self, address: str, lasts_s: int = PRINTED_LINK_S) -> str:
        """A new link, which signs one browser in."""
        return one_time_link(address, self.settings.plain_token, time.time() + lasts_s)

    async def connect(self) -> str:
        from channelkit_bridges.fakechat.app import App
        from channelkit_bridges.fakechat.page_auth import PageAuth
        from channelkit_bridges.http_server import HttpServer

        self._auth = PageAuth(self.core, self.settings, self.port)
        app = App(self.core, self.name, self._auth)
        self._sockets, self._server = app.sockets, HttpServer(app.handle)
        setting = PORT_VARIABLE if self.env.get(PORT_VARIABLE) else f"{self.name}.port"
        await self._server.listen(self.settings.host, self.port, setting=setting)
        return self.url

    async def close(self) -> None:
        if server := self._server:
            self._server = None
            self._auth.close()
            await server.close()

    async def send(self, message: Outgoing) -> str:
        from channelkit_bridges.fakechat.files import keep
        from channelkit_bridges.fakechat.rendering import content_of

        transcript, message_id = Transcript(self.core), CLAUDE_PREFIX + message.key
        content = await content_of(message) | transcript.quoting(message.reply_to)
        if message.file:
            content |= await keep(self.core, message.file)
        await transcript.add("msg", message_id, "assistant", content)
        return message_id

    async def edit(self, message_id: str, message: Outgoing) -> None:
        from channelkit_bridges.fakechat.rendering import content_of

        await Transcript(self.core).add("edit", message_id, "assistant", await content_of(message))

    async def react(self, chat: str, message_id: str, emoji: str) -> None:
        transcript = Transcript(self.core)
        if not transcript.find(message_id):
            raise Rejected("message_id: this chat has no such message")
        await transcript.add("reaction", message_id, "assistant", {"emoji": emoji})

    async def typing(self, chat: str) -> None:
        await self._sockets.show_typing()

    def trusted_senders(self) -> Collection[str]:
        return (OWNER,)

    def first_settings(self) -> Mapping[str, object]:
        return {} if self.settings.token else {"token": secrets.token_urlsafe(24)}

    def with_token(self, sender: str, token: str | None) -> Mapping[str, object]:
        if sender != OWNER or not token:
            raise Rejected(f"the page has one token, which `channelkit access {self.name} rotate` replaces")
        return {"token": token, "token_env": None}

    def page(self) -> str:
        return self.link(self.url, OPENED_LINK_S)

    def welcome(self) -> str:
        links = (self.link(address) for address in (self.url, self.settings.origin) if address)
        heading = (
            f"Chat with Claude in your browser. A link signs one browser in, within {PRINTED_LINK_S // 3600} hours, "
            "so keep it to yourself.\n`channelkit open` makes a new one."
        )
        return "\n  ".join((heading, *links))

    async def setup(self, guide: Guide) -> None:
        from channelkit_bridges.fakechat.onboarding import set_up

        set_up(self, guide)

    async def check(self) -> Sequence[Finding]:
        from channelkit_bridges.fakechat.onboarding import findings

        return await findings(self)
