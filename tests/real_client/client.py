"""The pinned Claude Code binary, in print mode or in a terminal."""

import asyncio
import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from channelkit.testing import until
from channelkit.testing.rig import Completed
from tests.real_client.isolation import assert_isolated
from tests.real_client.model import use
from tests.support.shared import ROOT

BINARY = ROOT / ".tools/claude/node_modules/@anthropic-ai/claude-code-linux-x64/claude"
CHANNELKIT = Path(sys.executable).with_name("channelkit")
TMUX = shutil.which("tmux")
PATIENCE_S = 45
SYSTEM_PROGRAMS = ("sh", "bash", "env", "touch", "cat", "git", "grep", "sed")


class Client:
    def __init__(self, rig, model_url):
        self.rig = rig
        self.bin = Path(rig.env["PATH"])
        self.debug_file = self.bin.parent / "debug.log"
        self._account = Path(rig.env["HOME"], ".claude.json")
        self._terminals = []
        self._children = []
        (self.bin / "claude").symlink_to(BINARY)
        for name in SYSTEM_PROGRAMS:
            if found := shutil.which(name):
                (self.bin / name).symlink_to(found)
        rig.env |= {
            "IS_DEMO": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "MCP_SDK_GENERATION": "v2",
            "MCP_PROTOCOL_NEGOTIATION": "auto",
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_AUTH_TOKEN": "made-up",
        }

    @property
    def options(self):
        """For every session: dialogs on, and a record of the handshake."""
        return ["--permission-mode", "default", "--debug-file", str(self.debug_file)]

    def debug_log(self):
        return self.debug_file.read_text()

    def local_servers(self):
        projects = json.loads(self._account.read_text())["projects"].values()
        return {name: entry for each in projects for name, entry in each.get("mcpServers", {}).items()}

    async def spawn(self, *command, cwd=None):
        assert_isolated()
        pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        child = await asyncio.create_subprocess_exec(
            *command, env=self.rig.env, cwd=cwd or self.rig.project, stdin=nothing, stdout=pipe, stderr=pipe
        )
        self._children.append(child)
        return child

    async def run(self, *command, cwd=None):
        """A command that must succeed."""
        child = await self.spawn(*command, cwd=cwd)
        out, err = await child.communicate()
        done = Completed(child.returncode, out.decode(), err.decode())
        assert done.code == 0, done
        return done

    async def claude(self, *arguments):
        return await self.run(BINARY, *arguments)

    async def start(self, *arguments, cwd=None):
        """`channelkit start`, with `--` among the arguments."""
        return await self.run(CHANNELKIT, "start", *arguments, *self.options, cwd=cwd)

    async def terminal(self, *command):
        if not TMUX:
            pytest.skip("tmux is not installed")
        self._terminals.append(terminal := Terminal(self))
        self.trust_project()
        await terminal.open(*command, *self.options)
        if command[:2] == (CHANNELKIT, "start"):
            await terminal.shows("Press Enter to go on")
            terminal.welcome = await terminal.screen()
            await terminal.press("Enter")
        await terminal.shows("? for shortcuts")
        return terminal

    def trust_project(self):
        """What "Yes, I trust this folder" saves."""
        account = json.loads(self._account.read_text()) if self._account.exists() else {}
        account.setdefault("projects", {}).setdefault(str(self.rig.project), {})["hasTrustDialogAccepted"] = True
        self._account.write_text(json.dumps(account))

    async def idle_until_connected(self):
        """A first step for the model. In print mode the client does not wait long for a server before it begins."""
        await until(lambda: self.rig.status()["sessions"], PATIENCE_S)
        return use("Bash", command="echo")

    def connectors(self):
        """Every `channelkit serve` that has this test's HOME."""
        found = []
        for process in psutil.process_iter(["cmdline"]):
            with contextlib.suppress(psutil.Error):
                if "serve" in (process.info["cmdline"] or ()) and process.environ().get("HOME") == self.rig.env["HOME"]:
                    found.append(process)
        return found

    async def close(self):
        for terminal in self._terminals:
            await terminal.close()
        for child in self._children:
            if child.returncode is None:
                child.kill()
                await child.wait()
        for connector in self.connectors():  # One that lived on would start another hub.
            with contextlib.suppress(psutil.NoSuchProcess):
                connector.kill()


class Terminal:
    """A tmux server of its own, with one pane."""

    def __init__(self, client):
        self._client = client
        self._folder = tempfile.TemporaryDirectory()  # pytest's paths can be too long for a socket.
        self.process = None

    async def _tmux(self, *arguments):
        return (await self._client.run(TMUX, "-f", "/dev/null", "-S", f"{self._folder.name}/s", *arguments)).out

    async def open(self, *command):
        size = ("-x", "200", "-y", "60")
        keep_screen = (";", "set", "remain-on-exit", "on")
        pid = await self._tmux("new-session", "-d", *size, "-P", "-F", "#{pane_pid}", *command, *keep_screen)
        self.process = psutil.Process(int(pid))

    async def screen(self):
        return await self._tmux("capture-pane", "-p")

    async def _has(self, text):
        """Wherever its lines were broken."""
        return "".join(text.split()) in "".join((await self.screen()).split())

    async def shows(self, text):
        async def look():
            await asyncio.sleep(0.1)
            return await self._has(text)

        await self._until(look, f"{text!r} is not on the screen")

    async def answer(self, dialog, key):
        """A dialog ignores keys for a moment after it opens, so the key is pressed until the dialog has gone."""

        async def is_gone():
            await self.press(key)
            for _ in range(20):
                await asyncio.sleep(0.1)
                if not await self._has(dialog):
                    return True
            return False

        await self.shows(dialog)
        await asyncio.sleep(0.5)
        await self._until(is_gone, f"{dialog!r} is still on the screen")

    async def _until(self, condition, complaint):
        try:
            await until(condition, PATIENCE_S)
        except AssertionError:
            raise AssertionError(f"{complaint}:\n{await self.screen()}") from None

    async def press(self, *keys):
        await self._tmux("send-keys", *keys)

    async def submit(self, text):
        await self.press("-l", text)
        await self.shows(text)
        await self.press("Enter")

    async def close(self):
        if self.process:
            with contextlib.suppress(psutil.NoSuchProcess):
                self.process.kill()
            await self._tmux("kill-server")
        self._folder.cleanup()
