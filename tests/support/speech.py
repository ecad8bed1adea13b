"""Real speech, as a phone would send it."""

import io
import shutil
import subprocess

from tests.support.shared import ROOT

MODEL = ROOT / ".tools/whisper-base"
ESPEAK = shutil.which("espeak-ng")


def spoken(text):
    wav = subprocess.run([ESPEAK, "-v", "en-us", "-s", "150", "--stdout", text], capture_output=True, check=True).stdout
    return as_ogg(io.BytesIO(wav))


def as_ogg(source, source_format=None):
    import av

    with av.open(source, format=source_format) as given, av.open(ogg := io.BytesIO(), "w", format="ogg") as made:
        stream = made.add_stream("libopus", rate=48_000, layout="mono")
        for frame in (*given.decode(audio=0), None):
            made.mux(stream.encode(frame))
    return ogg.getvalue()
