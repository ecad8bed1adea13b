"""`python worker.py MODEL`: answers each line of JSON with one, until its input ends. It imports nothing of ours."""

import json
import os
import sys
from typing import Any

import av
import numpy
from faster_whisper import WhisperModel

SAMPLES_PER_S = 16_000
# Not playlists or lists of files, which would have FFmpeg open what they name.
FORMATS = "ogg,mov,mp3,wav,matroska,caf,aac,amr,flac"


class TooLong(Exception):
    pass


def decoded(path: str, longest_s: float) -> Any:
    """The length that a file states is not trusted."""
    resampler, pieces, samples = av.AudioResampler("flt", "mono", SAMPLES_PER_S), [numpy.zeros(0, "float32")], 0
    with open(path, "rb") as file, av.open(file, "r", options={"format_whitelist": FORMATS}) as container:
        for frame in container.decode(audio=0):
            for piece in resampler.resample(frame):
                pieces.append(piece.to_ndarray().reshape(-1))
                samples += piece.samples
            if samples > longest_s * SAMPLES_PER_S:
                raise TooLong
    return numpy.concatenate(pieces)


def heard(model: WhisperModel, path: str, language: str, longest_s: float) -> dict[str, str]:
    try:
        audio = decoded(path, longest_s)
    except TooLong:
        return {"problem": f"it is longer than {longest_s / 60:g} minutes"}
    except (av.FFmpegError, OSError, ValueError, IndexError):
        return {"problem": "the file is not audio that can be read"}
    if language and language not in model.supported_languages:
        return {"problem": f"the model has no language {language!r}; correct hub.voice.language"}
    segments, _ = model.transcribe(audio, language=language or None, vad_filter=True, condition_on_previous_text=False)
    text = " ".join(each.text.strip() for each in segments).strip()
    return {"text": text} if text else {"problem": "no speech was heard in it"}


def main(folder: str) -> None:
    os.nice(5)
    model = WhisperModel(folder, device="cpu", compute_type="int8", local_files_only=True)
    for line in sys.stdin:
        print(json.dumps(heard(model, **json.loads(line))), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
