"""Reads and edits a bridge's `.env` file, which holds its tokens. It is where Anthropic's official plugins keep
them.
"""

import contextlib
import io
from collections.abc import Mapping
from pathlib import Path

from channelkit.api.errors import Misconfigured
from channelkit.config.files import editing, read_text, replace_text
from channelkit.ipc.locations import bridge_folder


def env_path(bridge: str, env: Mapping[str, str]) -> Path:
    return Path(bridge_folder(bridge, env), ".env")


def bridge_environment(bridge: str, env: Mapping[str, str], *, skips_bad_lines: bool = False) -> dict[str, str]:
    """Returns `env` with the bridge's `.env` added. A variable in `env` wins, unless it is empty."""
    in_file = read_variables(env_path(bridge, env), skips_bad_lines=skips_bad_lines) or {}
    return {**env, **{name: value for name, value in in_file.items() if not env.get(name)}}


def read_variables(path: Path, *, skips_bad_lines: bool = False) -> dict[str, str] | None:
    """Returns the variables in a `.env` file, or None if there is no such file. It also makes the file private."""
    text = read_text(path)
    if text is None:
        return None
    from dotenv.parser import parse_stream

    if path.stat().st_mode & 0o077:
        with contextlib.suppress(OSError):  # A read-only mount still works, and `doctor` reports the mode.
            path.chmod(0o600)
    variables = {}
    for binding in parse_stream(io.StringIO(text)):
        if binding.error and not skips_bad_lines:
            raise Misconfigured(f"{path}, line {binding.original.line}: expected NAME=value")
        if binding.key and binding.value is not None:
            variables[binding.key] = binding.value
    return variables


def save_variable(bridge: str, env: Mapping[str, str], name: str, value: str) -> None:
    """Sets one variable in a bridge's `.env`, and keeps the rest of the file as it is."""
    from dotenv.parser import parse_stream

    # The value is written without quotes, because the official plugins do not read them.
    if not value or any(character.isspace() or character in "'\"#" for character in value):
        raise Misconfigured(f"{name} cannot be empty or hold spaces, quotes or #")
    path = env_path(bridge, env)
    with editing(path):
        bindings = parse_stream(io.StringIO(read_text(path) or ""))
        kept = "".join(binding.original.string for binding in bindings if binding.key != name).rstrip("\n")
        replace_text(path, f"{kept}\n{name}={value}\n".lstrip("\n"))
