"""From a voice note's file to its text, with the `base` model."""

import asyncio
import tempfile
import time
from pathlib import Path
from statistics import median

import av

from channelkit.voice.transcriber import Transcriber
from devtools.bench.stage import report
from tests.support.speech import ESPEAK, MODEL, spoken

WORDS = (
    "The build failed on the main branch this morning. Please look at the last two commits, "
    "find out why the tests are failing, and tell me what you would change."
)
ROUNDS = 5


async def _times(note: Path) -> list[float]:
    """With a process that has to start, and with one that is running."""
    listener, times = Transcriber(), []
    for _ in range(2):
        began = time.perf_counter()
        await listener.transcribe(MODEL, str(note), "")
        times.append(time.perf_counter() - began)
    await listener.close()
    return times


def measure() -> None:
    if not (ESPEAK and MODEL.is_dir()):
        report("A voice note", "not measured: it needs espeak-ng and `make .tools/whisper-base`")
        return
    with tempfile.TemporaryDirectory() as folder:
        (note := Path(folder, "note.ogg")).write_bytes(spoken(WORDS))
        with av.open(note) as container:
            length_s = container.duration / av.time_base
        cold, warm = map(median, zip(*(asyncio.run(_times(note)) for _ in range(ROUNDS)), strict=True))
    figure = f"{cold:.1f} s with the model's start, then {warm:.1f} s"
    report(f"A voice note of {length_s:.1f} s, with `base`", figure, "< 10 s", cold < 10)
