"""Starts and talks to the process that transcribes voice notes, which is `transcriber_process.py`.

That process takes hundreds of MiB, so it is started at the first voice note. The caller closes it when no work is left.
"""

import asyncio
import contextlib
import json
import sys
from pathlib import Path

from channelkit.api.errors import Rejected

LONGEST_S = 600
"""A recording that is longer than this is refused."""
TIMEOUT_S = 900
"""How long one recording may take to transcribe, including the time to load the model."""


class Transcriber:
    """Sends recordings to the transcribing process, as one line of JSON each, and reads its answers."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._model: Path | None = None

    async def transcribe(self, model: Path, audio: str, language: str) -> str:
        """Returns the words in a recording, which may have none, or raises `Rejected` with the reason why not.

        `model` is the speech model's folder, and `audio` is the file's path. `language` is a code such as "en", or is
        empty to have it detected. Make one call at a time.
        """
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
        process = self._process
        if process:
            self._process = None
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def _exchange(self, model: Path, job: dict[str, object]) -> dict[str, str]:
        """Starts the process if it is not running, sends it one job, and returns its answer."""
        if not self._process:
            script = Path(__file__).with_name("transcriber_process.py")
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", script, model),
                env={"HF_HUB_OFFLINE": "1"},
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
                limit=2**22,
            )
            self._model = model
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps(job).encode() + b"\n")
        return dict(json.loads(await self._process.stdout.readline()))
