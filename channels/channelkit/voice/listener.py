"""The process that transcribes. It holds hundreds of MiB, so it runs only while there is work."""

import asyncio
import contextlib
import json
import sys
from pathlib import Path

from channelkit.api.errors import Rejected

LONGEST_S = 600
TIMEOUT_S = 900


class Listener:
    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._model: Path | None = None

    async def transcribe(self, model: Path, audio: str, language: str) -> str:
        """One at a time. Raises `Rejected` with why there is no text."""
        if self._process and (self._model != model or self._process.returncode is not None):
            await self.close()
        try:
            async with asyncio.timeout(TIMEOUT_S):
                answer = await self._exchange(model, {"path": audio, "language": language, "longest_s": LONGEST_S})
        except (OSError, ValueError) as error:
            await self.close()
            failed = "the transcriber stopped; `channelkit doctor` checks its model"
            raise Rejected("transcribing it took too long" if isinstance(error, TimeoutError) else failed) from None
        if "problem" in answer:
            raise Rejected(answer["problem"])
        return answer["text"]

    async def close(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def _exchange(self, model: Path, job: dict[str, object]) -> dict[str, str]:
        if not self._process:
            pipe, command = (
                asyncio.subprocess.PIPE,
                (sys.executable, "-P", Path(__file__).with_name("worker.py"), model),
            )
            self._model, self._process = (
                model,
                await asyncio.create_subprocess_exec(
                    *command,
                    env={"HF_HUB_OFFLINE": "1"},
                    stdin=pipe,
                    stdout=pipe,
                    stderr=asyncio.subprocess.DEVNULL,
                    limit=2**22,
                ),
            )
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps(job).encode() + b"\n")
        return dict(json.loads(await self._process.stdout.readline()))
