"""Finds the speech model on disk, and says whether it can be used. Only `channelkit setup voice` downloads one."""

import re
from importlib.util import find_spec
from pathlib import Path

NO_EXTRA = "channelkit was installed without its extra `voice`"
FILES = "config.json", "preprocessor_config.json", "model.bin", "tokenizer.json", "vocabulary.*"


def has_extra() -> bool:
    """Returns whether channelkit was installed with its `voice` extra."""
    return find_spec("faster_whisper") is not None


def own_folder(home: Path, model: str) -> Path | None:
    """Returns the folder that the `model` setting names, or None if it names a model to download from Hugging Face."""
    path = home / Path(model).expanduser()
    return path if model.startswith(("/", "~", ".")) or path.is_dir() else None


def folder(home: Path, model: str) -> Path:
    """Returns the folder that holds the model, or will hold it once it is downloaded."""
    return own_folder(home, model) or home / "models" / f"whisper-{re.sub(r'[^A-Za-z0-9._-]', '--', model)}"


def why_unusable(home: Path, model: str) -> str:
    """Returns why voice notes cannot be transcribed, or an empty string if they can."""
    if not has_extra():
        return NO_EXTRA
    # Without its tokenizer, the library would go online for one.
    if not all((folder(home, model) / name).is_file() for name in ("model.bin", "tokenizer.json")):
        return "the speech model is not on this machine; run `channelkit setup voice` there"
    return ""
