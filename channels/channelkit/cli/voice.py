"""`channelkit setup voice`, which downloads a speech model and tests it, and `doctor`'s check of that model."""

import asyncio
import os
import tempfile
import wave
from collections.abc import Iterator
from pathlib import Path

import click

from channelkit.api.errors import Misconfigured, Rejected
from channelkit.api.guide import Finding
from channelkit.api.redaction import explain
from channelkit.cli import local_state
from channelkit.cli.terminal import say
from channelkit.config.config_file import ConfigFile
from channelkit.config.hub_settings import VoiceSettings
from channelkit.config.tables import read_table
from channelkit.voice import models
from channelkit.voice.transcriber import Transcriber

_INSTALL = 'Install it from the clone with `pipx install --force ".[voice]"`'


@click.command("voice")
@click.option("--model", help="The name of a Whisper model, such as base or small, or a folder that holds one.")
@click.option("--language", help="A language, such as en. Leave it empty to detect it in each note.")
def setup(model: str | None, language: str | None) -> None:
    """Fetch a speech model, so that voice notes are transcribed on this machine."""
    if not models.has_extra():
        raise Misconfigured(f"{models.NO_EXTRA}. {_INSTALL}")
    config_file = local_state.editable_config()
    home = local_state.home()
    model = os.path.abspath(model) if model and os.path.isdir(model) else model
    given = {key: value for key, value in (("model", model), ("language", language)) if value is not None}
    voice = read_table(VoiceSettings, "hub.voice", config_file.current().hub.voice.model_dump() | given, None)
    if not models.own_folder(home, voice.model) and models.why_unusable(home, voice.model):
        _download(voice.model, models.folder(home, voice.model))
    problem = _tried(home, voice)
    if problem:
        raise Misconfigured(f"nothing was saved: {problem}")
    config_file.update("hub", lambda _: {"voice": {"model": voice.model} | given})
    say(f"Voice notes are now transcribed, with the model in {models.folder(home, voice.model)}.")


def findings(config_file: ConfigFile) -> Iterator[Finding]:
    hub = config_file.or_defaults().hub
    problem = _tried(config_file.path.parent, hub.voice)
    if not problem:
        yield Finding("ok", f"the speech model {hub.voice.model} works")
    elif "voice" in hub.model_fields_set:
        yield Finding("problem", problem, "Run `channelkit setup voice`" if models.has_extra() else _INSTALL)
    else:
        yield Finding("ok", "voice notes are not transcribed; `channelkit setup voice` changes that")


def _download(model: str, folder: Path) -> None:
    from faster_whisper import utils
    from huggingface_hub import snapshot_download

    # faster-whisper's own download shows no progress, so only its table of names is used.
    repository = utils._MODELS.get(model, model)  # noqa: SLF001
    if "/" not in repository:
        raise Misconfigured(f"there is no model {model}; choose from {', '.join(utils.available_models())}")
    say(f"Fetching {repository}…")
    try:
        snapshot_download(repository, local_dir=folder, allow_patterns=list(models.FILES))
    except Exception as error:
        raise Misconfigured(f"{repository} could not be fetched: {explain(error).splitlines()[0]}") from None


def _tried(home: Path, voice: VoiceSettings) -> str:
    """Loads the model and gives it a second of silence. Returns what is wrong, or an empty string."""
    problem = models.why_unusable(home, voice.model)
    if problem:
        if models.has_extra() and models.own_folder(home, voice.model):
            return f"{voice.model} holds no model.bin and tokenizer.json"
        return problem

    async def listen(path: str) -> str:
        transcriber = Transcriber()
        try:
            await transcriber.transcribe(models.folder(home, voice.model), path, voice.language)
        except Rejected as why:
            if "no speech" not in str(why):
                return f"the model {voice.model} does not work: {str(why).partition(';')[0]}"
        finally:
            await transcriber.close()
        return ""

    with tempfile.NamedTemporaryFile(suffix=".wav") as silence:
        with wave.open(silence.name, "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes(bytes(32_000))
        return asyncio.run(listen(silence.name))
