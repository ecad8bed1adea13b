"""Both ends of a session: the client's terminal, and the fakechat page's WebSocket."""

import asyncio
import json
import sys
from pathlib import Path

from channelkit.claude.client import DEVELOPMENT_FLAG
from channelkit.testing import free_port, until
from tests.real_client.client import BINARY, CHANNELKIT, PATIENCE_S

PROCEED = "Do you want to proceed?"
GO_ON_ONCE = "[ -e went-on ] || { : >went-on; echo 'Go on.' >&2; exit 2; }"
"""A `Stop` hook."""
SERVER = "channelkit"
TOKEN = "token-of-the-page-0123456789"


class Desk:
    def __init__(self, client):
        self._client = client
        self._record = client.bin.parent / "pipe.jsonl"
        self._switch = client.bin.parent / "pipe.on"
        self.messages = {}
        """What the page shows from the hub, by ID, as last edited."""
        self.tapped = []

    async def open(self, http, **own_hooks):
        """`own_hooks` are the user's other hooks: a shell command for each event."""
        client, rig, port = self._client, self._client.rig, free_port()
        rig.configure(fakechat={"port": port, "token": TOKEN})
        await rig.start("fakechat")
        commands = {event: [{"hooks": [{"type": "command", "command": each}]}] for event, each in own_hooks.items()}
        settings = {
            "hooks": commands,
            "permissions": {"allow": [f"mcp__{SERVER}__reply"], "ask": ["Bash(touch asked*)"]},
        }
        (rig.home.parents[1] / "settings.json").write_text(json.dumps(settings))
        pipe = [sys.executable, Path(__file__).with_name("pipe.py"), self._record, self._switch]
        await client.claude("mcp", "add", SERVER, "--", *pipe, CHANNELKIT, "serve", "fakechat")
        hooks = (await rig.cli("hooks", "--server", SERVER)).out
        self.terminal = await client.terminal(BINARY, DEVELOPMENT_FLAG, f"server:{SERVER}", "--settings", hooks)
        await until(lambda: rig.status()["sessions"], PATIENCE_S)
        self._socket = await http.ws_connect(f"http://127.0.0.1:{port}/ws?after=0&token={TOKEN}")
        self._reading = asyncio.create_task(self._read())

    async def close(self):
        self._reading.cancel()
        await self._socket.close()

    async def _read(self):
        async for received in self._socket:
            if (frame := received.json())["type"] in ("msg", "edit") and frame["from"] == "assistant":
                self.messages[frame["id"]] = frame

    def add_permission_requests(self):
        self._switch.touch()

    def said(self):
        """Without the progress message that a slow machine earns."""
        return [message["text"] for message in self.messages.values() if message["kind"] != "progress"]

    def lines(self, sender):
        whole = self._record.read_text().split("\n")[:-1]
        return [line for line in map(json.loads, whole) if line["from"] == sender]

    def notifications(self, method):
        return [line["params"] for line in self.lines("server") if line.get("method") == f"notifications/{method}"]

    def hooks(self):
        """Each hook call's event, and our output; None while it is held."""
        results = {line["id"]: line["result"] for line in self.lines("server") if "result" in line}
        calls = [line for line in self.lines("client") if line.get("params", {}).get("name") == "_hook"]
        return [
            (
                call["params"]["arguments"]["event"],
                results[call["id"]]["content"][0]["text"] if call["id"] in results else None,
            )
            for call in calls
        ]

    async def write(self, text):
        await self._socket.send_json({"type": "msg", "text": text})

    async def tap(self, message, label):
        button = next(button for button in message["buttons"] if button["label"].endswith(label))
        self.tapped.append(message["id"])
        await self._socket.send_json({"type": "tap", "data": button["data"]})

    async def page_shows(self, text):
        def look():
            return next((message for message in reversed(self.messages.values()) if text in message["text"]), None)

        try:
            return await until(look, PATIENCE_S)
        except AssertionError:
            shown = [message["text"] for message in self.messages.values()]
            raise AssertionError(f"{text!r} is not on the page: {shown}\n{await self.terminal.screen()}") from None

    async def type_in_push(self, text):
        """Send a message from the page. The client drops the push, so its tag is typed at the terminal instead."""
        await self.write(text)
        await self.type_in(text)

    def pushed(self, text):
        return next((each for each in self.notifications("claude/channel") if each["content"] == text), None)

    async def type_in(self, text):
        push = await until(lambda: self.pushed(text), PATIENCE_S)
        attributes = "".join(f' {key}="{value}"' for key, value in push["meta"].items())
        await self.terminal.submit(f'<channel source="{SERVER}"{attributes}>{text}</channel>')
