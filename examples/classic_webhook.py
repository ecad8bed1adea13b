"""The classic webhook channel: post a message, follow Claude's replies, and answer its permission prompts.

Give each sender a long random token in ~/.claude/channels/channelkit/config.toml, and say who may approve:

    [bridges.classic]
    tokens = { me = "MY_TOKEN", ci = "CI_TOKEN" }
    approvers = ["me"]

Then, in your project, with the Python that has channelkit installed:

    claude mcp add webhook -- /path/to/python /path/to/classic_webhook.py
    claude --dangerously-load-development-channels server:webhook

    curl -H "Authorization: Bearer MY_TOKEN" -N localhost:8789                 # replies and prompts
    curl -H "Authorization: Bearer MY_TOKEN" -d "run the tests" localhost:8789
    curl -H "Authorization: Bearer MY_TOKEN" -d "yes abcde" localhost:8789     # with the prompt's own ID
"""

import hmac

from aiohttp import web

import channelkit


class ClassicSettings(channelkit.Settings):
    tokens: dict[str, channelkit.Secret]
    port: int = 8789


class ClassicBridge(channelkit.Bridge):
    settings: ClassicSettings

    def trusted_senders(self) -> list[str]:
        return list(self.settings.tokens)

    async def run(self) -> None:
        server = web.Application()
        server.add_routes([web.post("/", self.post), web.get("/", self.follow)])
        runner = web.AppRunner(server, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", self.settings.port).start()
            await super().run()  # This waits until the hub stops the bridge.
        finally:
            await runner.cleanup()

    def sender_of(self, request: web.Request) -> str:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        for sender, token in self.settings.tokens.items():
            if hmac.compare_digest(given, f"Bearer {token.get_secret_value()}".encode()):
                return sender
        raise web.HTTPUnauthorized

    async def post(self, request: web.Request) -> web.Response:
        # The core stores the message. If it is an approver's "yes abcde", the core answers that prompt instead.
        sender = self.sender_of(request)
        text = (await request.read()).decode(errors="replace")
        receipt = await self.core.receive(channelkit.Message(text, sender, chat=sender))
        return web.Response(text=f"{receipt.status}\n")

    async def send(self, message: channelkit.Outgoing) -> None:
        # Having `send` is all that replies and prompts need. A feed keeps them for a sender who is not listening.
        await self.core.append(message.chat, {"text": message.text}, message.key)

    async def follow(self, request: web.Request) -> web.StreamResponse:
        sender, stream, last = self.sender_of(request), web.StreamResponse(), None
        await stream.prepare(request)
        while True:
            while entries := self.core.read(sender, after=last):
                last = entries[-1][0]
                await stream.write("".join(f"{entry['text']}\n\n" for _, entry in entries).encode())
            await self.core.changed(60)


if __name__ == "__main__":
    channelkit.run(ClassicBridge())
