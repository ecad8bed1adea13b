"""Runs git for the hub, with no settings but those that it is given, no hooks, and nobody to ask for a password."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from channelkit.api.errors import ChannelError
from channelkit.api.redaction import redact
from channelkit.masking import masked
from channelkit.outbound.uncommitted import git_program

TIMEOUT_S = 600
LEAVING_S = 5
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_NEVER_ASK = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never", "SSH_ASKPASS_REQUIRE": "never", "LC_ALL": "C"}
# Git's other variables could point it at another repository.
_KEPT = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")
_ALWAYS = (
    ("core.hooksPath", os.devnull),
    ("core.fsmonitor", "false"),
    ("core.quotePath", "false"),
    ("gc.autoDetach", "false"),
    ("maintenance.auto", "false"),
)

GitSettings = Sequence[tuple[str, str]]


class GitFailed(ChannelError):
    """Git has failed. The message is its own first complaint."""

    def __init__(self, output: str) -> None:
        self.output = masked(redact(output))
        lines = [line.strip() for line in self.output.splitlines() if line.strip()]
        complaints = [line.partition(": ")[2] for line in lines if line.startswith(("fatal: ", "error: "))]
        super().__init__(next(iter(complaints or lines), "it ended without saying why")[:300].rstrip("."))


@dataclass(frozen=True, slots=True)
class Git:
    """Calling this runs one git command and returns its output, or raises `GitFailed`."""

    program: str
    folder: Path
    env: Mapping[str, str]
    settings: GitSettings = _ALWAYS

    @classmethod
    def in_checkout(cls, checkout: Path, env: Mapping[str, str]) -> "Git":
        """Returns a git that reads the user's checkout, with the user's own settings."""
        kept = {name: value for name, value in env.items() if not name.startswith("GIT_") or name.startswith(_KEPT)}
        return cls(git_program(checkout, env), checkout, kept | _NEVER_ASK | {"GIT_OPTIONAL_LOCKS": "0"})

    def alone_in(self, folder: Path, **variables: Path | str) -> "Git":
        """Returns a git for another folder, which ignores the user's settings."""
        more = {name: str(value) for name, value in variables.items()}
        return replace(self, folder=folder, env={**self.env, **_NO_SETTINGS, **more})

    def with_settings(self, settings: GitSettings) -> "Git":
        return replace(self, settings=(*self.settings, *settings))

    async def __call__(self, *arguments: str | Path, stdin: bytes = b"") -> bytes:
        output, _ = await self.run(*arguments, stdin=stdin)
        return output

    async def line(self, *arguments: str | Path, stdin: bytes = b"") -> str:
        return os.fsdecode(await self(*arguments, stdin=stdin)).removesuffix("\n")

    async def optional(self, *arguments: str | Path) -> str:
        """Works like `line`, but returns an empty string if git fails."""
        try:
            return await self.line(*arguments)
        except GitFailed:
            return ""

    async def names(self, *arguments: str | Path) -> list[str]:
        """Runs a command whose output is a list of items that each end with a null byte."""
        return os.fsdecode(await self(*arguments)).split("\0")[:-1]

    async def run(self, *arguments: str | Path, stdin: bytes = b"") -> tuple[bytes, str]:
        """Returns both what git has printed as its output, and what it has said besides."""
        # Settings go into the environment, since one may hold a credential, and anyone can read a command line.
        env = {**self.env, "GIT_CONFIG_COUNT": str(len(self.settings))}
        for number, (key, value) in enumerate(self.settings):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_exec(
            *(self.program, "--literal-pathspecs", *arguments),
            cwd=self.folder,
            env=env,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
        )
        try:
            async with asyncio.timeout(TIMEOUT_S):  # Unlike `wait_for`, this never swallows a cancellation.
                output, said = await child.communicate(stdin)
        except TimeoutError:
            raise GitFailed(f"git took more than {TIMEOUT_S // 60} minutes") from None
        finally:
            if child.returncode is None:
                with contextlib.suppress(ProcessLookupError, TimeoutError):
                    os.killpg(child.pid, signal.SIGTERM)  # This lets git remove its lock files.
                    async with asyncio.timeout(LEAVING_S):
                        await child.wait()
        if child.returncode:
            raise GitFailed(said.decode(errors="replace"))
        return output, said.decode(errors="replace")
