"""What must hold before a worker starts. Each check raises `Misconfigured`, with words for a person."""

import json
import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import psutil

from channelkit.api.errors import Misconfigured
from channelkit.api.redaction import keep_secret
from channelkit.claude import client
from channelkit.config.env_file import read_variables
from channelkit.config.files import read_text
from channelkit.sessions.projects import Project

NO_EXTRA = "channelkit was installed without its extra `workers`"
_PROVIDERS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_SIGN_IN = re.compile(r"sk-ant-o[ar]t")
# Anything else of the hub's may be a secret.
_INHERITED = ("HOME", "PATH", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TMPDIR", "TZ")


def check_machine(project: Project) -> None:
    if not has_extra():
        raise Misconfigured(NO_EXTRA)
    if not Path(project.folder).is_dir():
        raise Misconfigured(f"its folder is missing; correct hub.projects.{project.name}.path")
    managed = Path(client.MANAGED_FOLDER)
    files = [managed / "managed-settings.json", *sorted(managed.glob("managed-settings.d/*.json"))]
    try:
        texts = [text for each in files if (text := read_text(each)) is not None]
        merged = {key: value for text in texts for key, value in json.loads(text).items()}
    except (ValueError, AttributeError):
        raise Misconfigured("this machine's managed settings for Claude Code cannot be read") from None
    if texts and merged.get("channelsEnabled") is not True:
        raise Misconfigured("this machine's managed settings keep channels off; an administrator sets channelsEnabled")


def check_no_terminal(project: Project) -> None:
    """Also one that was started without channelkit. A worker's own client descends from this process."""
    ours = set(psutil.Process().children(recursive=True))
    for process in psutil.process_iter(["exe", "cwd"]):
        is_here = client.is_claude_code(process.info["exe"] or "") and project.holds(process.info["cwd"] or "")
        if is_here and (process not in ours or "CLAUDE_AGENT_SDK_VERSION" not in process.environ()):
            raise Misconfigured("Claude Code is open in its folder, without this channel")


def has_extra() -> bool:
    return find_spec("claude_agent_sdk") is not None


def variables_in(env_file: Path) -> dict[str, str]:
    """From then on, their values are redacted."""
    if (variables := read_variables(env_file)) is None:
        raise Misconfigured("its env_file is missing")
    for value in variables.values():
        keep_secret(value)
    return variables


def environment(env_file: Path, hub_env: Mapping[str, str], own_config: Path) -> dict[str, str]:
    """With a config folder of its own, the client finds no claude.ai sign-in."""
    given = variables_in(env_file)
    if any(("OAUTH" in name and name.startswith("CLAUDE")) or _SIGN_IN.search(value) for name, value in given.items()):
        raise Misconfigured("its env_file holds a claude.ai sign-in, which Anthropic's terms bar here; use an API key")
    if not given.get("ANTHROPIC_API_KEY") and not client.switches_in(given).keys() & _PROVIDERS:
        raise Misconfigured("its env_file has neither ANTHROPIC_API_KEY nor a cloud provider's variables")
    inherited = {name: hub_env[name] for name in _INHERITED if name in hub_env}
    return inherited | given | {"CLAUDE_CONFIG_DIR": str(own_config)}
