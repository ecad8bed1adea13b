"""The program that transcribes voice notes. The hub runs it with the model's folder as its argument.

It reads one job from each line of standard input, as JSON, and prints one line of JSON with the `text` or a `problem`.
It ends when its input does. It imports nothing from channelkit.
"""

import json
import os
import sys
from contextlib import suppress
from typing import Any

import av
import numpy
from faster_whisper import WhisperModel

SAMPLES_PER_S = 16_000
MOST_TRACKS = 4
"""A recording of a screen may have the speech on a later sound track than the machine's own sounds."""
# Only these formats are read. Playlists and lists of files are not among them, since FFmpeg would open whatever they
# name.
FORMATS = "ogg,mov,mp3,wav,matroska,caf,aac,amr,flac"


class TooLong(Exception):
    """The recording is longer than the limit."""


def decoded(path: str, longest_s: float, track: int = 0) -> Any:
    """Returns the samples of one of a recording's sound tracks, or none if it has no such track.

    faster-whisper's `decode_audio` cannot do this job. It drops everything after a bad frame without saying so, opens
    playlists, and has no limit on length. The samples are counted here, since a file can lie about its length.
    """
    resampler = av.AudioResampler("flt", "mono", SAMPLES_PER_S)
    pieces = [numpy.zeros(0, "float32")]
    samples = 0
    options = {"format_whitelist": FORMATS}
    with open(path, "rb") as file, av.open(file, "r", options=options, metadata_errors="ignore") as container:
        has_the_track = track < len(container.streams.audio)
        for packet in container.demux(audio=track) if has_the_track else ():
            with suppress(av.FFmpegError):  # A bad frame is a few hundredths of a second.
                for piece in (piece for frame in packet.decode() for piece in resampler.resample(frame)):
                    pieces.append(piece.to_ndarray().reshape(-1))
                    samples += piece.samples
            if samples > longest_s * SAMPLES_PER_S:
                raise TooLong
        if has_the_track and not samples:
            raise ValueError("none of its frames can be read")
    return numpy.concatenate(pieces)


def heard(model: WhisperModel, path: str, language: str, longest_s: float) -> dict[str, str]:
    """Transcribes one file, and returns either a `problem` or its `text`, which is empty if nobody speaks."""
    for track in range(MOST_TRACKS):
        try:
            audio = decoded(path, longest_s, track)
        except TooLong:
            return {"problem": f"it is longer than {longest_s / 60:g} minutes"}
        except (av.FFmpegError, OSError, ValueError):
            return {"problem": "the file is not audio that can be read"}
        if not len(audio):
            break
        if language and language not in model.supported_languages:
            return {"problem": f"the model has no language {language!r}; correct hub.voice.language"}
        parts, _ = model.transcribe(audio, language=language or None, vad_filter=True, condition_on_previous_text=False)
        text = " ".join(each.text.strip() for each in parts).strip()
        if text:
            return {"text": text}
    return {"text": ""}


def main(folder: str) -> None:
    os.nice(5)
    model = WhisperModel(folder, device="cpu", compute_type="int8", local_files_only=True)
    for line in sys.stdin:
        print(json.dumps(heard(model, **json.loads(line))), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
