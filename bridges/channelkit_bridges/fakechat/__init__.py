"""The fakechat bridge, which serves a web page for seeing what needs you, answering prompts and chatting with Claude.

There is no outside service. The bridge runs its own HTTP server, and stores the conversation in the hub's database.
The page's script is in `static/`. The hub loads this class before the MCP handshake, so the modules that need aiohttp
or the Markdown parser are imported only inside the methods that use them.
"""

import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from channelkit import Bridge, Finding, Guide, Limits, Outgoing, Question, Rejected
from channelkit_bridges.addresses import local_url
from channelkit_bridges.fakechat.conversation import CLAUDE_ID_PREFIX, ConversationLog
from channelkit_bridges.fakechat.credentials import OPENED_LINK_S, PRINTED_LINK_S, one_time_link
from channelkit_bridges.fakechat.limits import FILE_BYTES, MOST_BUTTONS, TYPING_S
from channelkit_bridges.fakechat.settings import OWNER, PORT_VARIABLE, FakechatSettings

if TYPE_CHECKING:
    from channelkit_bridges.fakechat.page_auth import PageAuth
    from channelkit_bridges.fakechat.push_subscriptions import PushSubscriptions
    from channelkit_bridges.fakechat.sockets import PageSockets
    from channelkit_bridges.http_server import HttpServer


class FakechatBridge(Bridge):
    """Connects the chat page to the hub. The page has one user and one chat, both of which are called "web"."""

    name = "fakechat"
    phone_hint = "A web page, with no account. A phone needs a VPN or a TLS proxy to reach it."
    instructions = "the user's chat page. It shows Markdown, files and choices."
    limits = Limits(file_bytes=FILE_BYTES, buttons=MOST_BUTTONS, typing_s=TYPING_S)
    questions = (
        Question(
            "origin",
            "The address at which other devices reach the page, such as https://chat.example.com (empty for none).",
        ),
        Question("host", "The address to listen on (0.0.0.0 for every network)."),
    )
    access_file = False
    spans = True
    markups = ("markdown",)
    settings: FakechatSettings
    _server: "HttpServer | None" = None
    _auth: "PageAuth"
    _sockets: "PageSockets"
    _subscriptions: "PushSubscriptions"

    @property
    def port(self) -> int:
        return self.settings.port_in(self.env)

    @property
    def url(self) -> str:
        """Returns the address at which a browser on this machine reaches the page."""
        return local_url(self.settings.host, self.port)

    def link(self, address: str, lasts_s: int = PRINTED_LINK_S) -> str:
        """Returns a new link to the page at `address`, which signs one browser in if it is used within `lasts_s`."""
        return one_time_link(address, self.settings.plain_token, time.time() + lasts_s)

    async def connect(self) -> str:
        from channelkit_bridges.fakechat.page_auth import PageAuth
        from channelkit_bridges.fakechat.push_subscriptions import PushSubscriptions
        from channelkit_bridges.fakechat.routes import PageRoutes
        from channelkit_bridges.http_server import HttpServer

        self._auth = PageAuth(self.core, self.settings, self.port)
        self._subscriptions = PushSubscriptions(self.core, self._auth, self.settings.origin, self.env)
        routes = PageRoutes(self.core, self.name, self._auth, self._subscriptions)
        self._sockets = routes.sockets
        self._server = HttpServer(routes.handle)
        # If the port is in use, the error names the setting that chose it.
        setting = PORT_VARIABLE if self.env.get(PORT_VARIABLE) else f"{self.name}.port"
        await self._server.listen(self.settings.host, self.port, setting=setting)
        return self.url

    async def run(self) -> None:
        from channelkit_bridges.fakechat.push_notifier import PushNotifier

        await PushNotifier(self.core, self._subscriptions).run()

    async def close(self) -> None:
        server = self._server
        if server:
            self._server = None
            self._auth.close()
            await server.close()

    async def send(self, message: Outgoing) -> str:
        from channelkit_bridges.fakechat.files import store_outgoing_file
        from channelkit_bridges.fakechat.rendering import frame_content

        conversation = ConversationLog(self.core)
        # The key is the same on every retry, and the conversation stores each ID once.
        message_id = CLAUDE_ID_PREFIX + message.key
        content = await frame_content(message) | conversation.quote_fields(message.reply_to)
        if message.file:
            content |= await store_outgoing_file(self.core, message.file)
        await conversation.add("msg", message_id, "assistant", content)
        return message_id

    async def edit(self, message_id: str, message: Outgoing) -> None:
        from channelkit_bridges.fakechat.rendering import frame_content

        await ConversationLog(self.core).add("edit", message_id, "assistant", await frame_content(message))

    async def react(self, chat: str, message_id: str, emoji: str) -> None:
        conversation = ConversationLog(self.core)
        if not conversation.find_message(message_id):
            raise Rejected("message_id: this chat has no such message")
        await conversation.add("reaction", message_id, "assistant", {"emoji": emoji})

    async def typing(self, chat: str) -> None:
        await self._sockets.show_typing()

    def trusted_senders(self) -> Collection[str]:
        return (OWNER,)

    def first_settings(self) -> Mapping[str, object]:
        """Returns a new token to save in config.toml, unless one is set already."""
        return {} if self.settings.token else {"token": secrets.token_urlsafe(24)}

    def with_token(self, sender: str, token: str | None) -> Mapping[str, object]:
        """Returns the settings that replace the page's token. It cannot be revoked, or issued to another sender."""
        if sender != OWNER or not token:
            raise Rejected(f"the page has one token, which `channelkit access {self.name} rotate` replaces")
        return {"token": token, "token_env": None}

    def page(self) -> str:
        """Returns the short-lived link that `channelkit open` hands to the browser."""
        return self.link(self.url, OPENED_LINK_S)

    def welcome(self) -> str:
        links = (self.link(address) for address in (self.url, self.settings.origin) if address)
        heading = (
            "See what needs you, and chat with Claude. Each link signs one browser in, so keep it to yourself.\n"
            f"It works once, within {PRINTED_LINK_S // 3600} hours. `channelkit open` makes a new one."
        )
        return "\n  ".join((heading, *links))

    async def setup(self, guide: Guide) -> None:
        from channelkit_bridges.fakechat.onboarding import run_setup

        run_setup(self, guide)

    async def check(self) -> Sequence[Finding]:
        from channelkit_bridges.fakechat.onboarding import run_checks

        return await run_checks(self)
