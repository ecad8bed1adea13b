"""Real speech, as a phone would send it."""

import io
import shutil
import subprocess

from tests.support.shared import ROOT

MODEL = ROOT / ".tools/whisper-base"
ESPEAK = shutil.which("espeak-ng")


def spoken(text, container="ogg", codec="libopus"):
    wav = subprocess.run([ESPEAK, "-v", "en-us", "-s", "150", "--stdout", text], capture_output=True, check=True).stdout
    return encoded(io.BytesIO(wav), container=container, codec=codec)


def encoded(source, source_format=None, container="ogg", codec="libopus"):
    """The recording has a title tag, which is "cafe"."""
    import av

    with av.open(source, format=source_format) as given, av.open(file := io.BytesIO(), "w", format=container) as made:
        made.metadata["title"] = "cafe"
        stream = made.add_stream(codec, rate=48_000, layout="mono")
        for frame in (*given.decode(audio=0), None):
            made.mux(stream.encode(frame))
    return file.getvalue()


def video_with_no_sound():
    import av

    with av.open(file := io.BytesIO(), "w", format="mp4") as made:
        stream = made.add_stream("mpeg4", rate=1, width=16, height=16)
        for frame in (av.VideoFrame(16, 16, "yuv420p"), None):
            made.mux(stream.encode(frame))
    return file.getvalue()
