"""Checks what must be true before a worker may start, and builds its environment.

Each check raises `Misconfigured`, with words for a person. Those words follow "No worker can run for “project”:", so
"its" in them means the project's.
"""

import json
import os
import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import psutil

from channelkit.api.errors import Misconfigured
from channelkit.api.redaction import keep_secret
from channelkit.claude import client, protected_files
from channelkit.config.config_file import ConfigFile
from channelkit.config.env_file import read_variables
from channelkit.config.files import from_home, read_text
from channelkit.config.hub_settings import ProjectSettings
from channelkit.ipc.locations import (
    PRIVATE_IN_BRIDGE_FOLDER,
    claude_folder,
    copies_folder,
    home_folder,
    moved_bridge_folders,
)
from channelkit.sessions.projects import Project, repository_of
from channelkit.workers.env_secrets import secrets_of

NO_EXTRA = "channelkit was installed without its extra `workers`"
_PROVIDERS = [f"CLAUDE_CODE_USE_{name}" for name in ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS")]
_SIGN_IN = re.compile(r"sk-ant-o[ar]t")
# A worker inherits only these of the hub's variables, since any other may be a secret.
_INHERITED = (
    *("HOME", "PATH", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TMPDIR", "TZ"),
    *("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)
# The env_file can change these. The hub tries a failed request again by itself, after telling approvers.
_DEFAULTS = {"CLAUDE_CODE_MAX_RETRIES": "2", "CLAUDE_CODE_AUTO_COMPACT_WINDOW": "200000"}
_NAMES_A_SECRET_FILE = re.compile(r"CREDENTIAL|TOKEN|SECRET|KEY|AWS_CONFIG")


def check_machine(project: Project) -> None:
    """Checks that workers are installed, that the folder exists, and that no organisation's policy keeps
    channels off.
    """
    if not has_extra():
        raise Misconfigured(NO_EXTRA)
    if not Path(project.folder).is_dir():
        raise Misconfigured(f"its folder is missing; correct hub.projects.{project.name}.path")
    managed = Path(client.MANAGED_FOLDER)
    files = [managed / "managed-settings.json", *sorted(managed.glob("managed-settings.d/*.json"))]
    try:
        texts = [text for text in map(read_text, files) if text is not None]
        merged = {key: value for text in texts for key, value in json.loads(text).items()}
    except (ValueError, AttributeError):
        raise Misconfigured("this machine's managed settings for Claude Code cannot be read") from None
    if texts and merged.get("channelsEnabled") is not True:
        raise Misconfigured(
            "this machine's managed settings keep channels off; ask an administrator to set channelsEnabled"
        )


def check_secrets_are_outside(project: Project, listed: Mapping[str, ProjectSettings], env: Mapping[str, str]) -> None:
    """Checks that no key or token lies inside a project.

    A worker searches its project without asking, and no deny rule keeps `grep -r` from a file in there.
    """
    for name, settings in listed.items():
        folder = os.path.realpath(from_home(settings.path, env))
        if _is_inside(project.env_file, folder):
            raise Misconfigured(
                f"its env_file is inside the project {name}, where Claude could read the key without asking; "
                f"move the file out of {folder}, and give its new place as hub.projects.{project.name}.env_file"
            )
    # Claude Code's own folder has the user's sign-in, and by default the bridges' folders too.
    folders = home_folder(env), claude_folder(env), *moved_bridge_folders(env), copies_folder(env)
    for secret in (*map(Path, folders), *_secrets_behind_links(env)):
        if _is_inside(secret, os.path.realpath(project.folder)):
            raise Misconfigured(
                f"{secret} is inside it, where Claude could read your tokens without asking; "
                "list a narrower folder as the project, or move that one out"
            )


def private_paths(config_file: ConfigFile, env: Mapping[str, str], given: Mapping[str, str]) -> list[Path]:
    """Returns the real paths that a task in a copy may never read, wherever they are. `given` is its `env_file`.

    They are channelkit's and Claude Code's own files, every key, every listed checkout and every other copy.
    """
    state = config_file.path.parent
    folders = [Path(each) for each in (claude_folder(env), *moved_bridge_folders(env), copies_folder(env))]
    # Claude Code keeps what the commands of the user's own sessions print under the first two.
    shared = (f"{env.get('TMPDIR') or '/tmp'}/claude-", "/tmp/claude-", "/tmp/channelkit-", "/run/user/")
    paths = [state, config_file.path, *folders, *(Path(f"{start}{os.getuid()}") for start in shared)]
    # Each of these may be a link to somewhere else.
    paths += *_secrets_behind_links(env), Path(claude_folder(env), ".credentials.json")
    for settings in config_file.hub.projects.values():
        folder = from_home(settings.path, env)
        repository = repository_of(os.path.realpath(folder))
        paths += from_home(settings.env_file, env), *(repository or [folder])
        if repository and repository.git_folder.name == ".git":  # A worktree's main checkout has the same source.
            paths.append(repository.git_folder.parent)
    named = (value for name, value in given.items() if _NAMES_A_SECRET_FILE.search(name))
    paths += (from_home(value, env) for value in named if value.startswith(("/", "~/")))
    return list(dict.fromkeys(Path(os.path.realpath(each)) for each in paths))


def _secrets_behind_links(env: Mapping[str, str]) -> list[Path]:
    """Returns the secrets that a link, to them or to their bridge's folder, may put outside our own folders."""
    paths = [Path(each) for each in protected_files.linked_secrets(env)]
    for name in (".env", PRIVATE_IN_BRIDGE_FOLDER):
        paths += Path(claude_folder(env)).glob(f"channels/*/{name}")
        paths += (Path(folder, name) for folder in moved_bridge_folders(env))
    return paths


def _is_inside(path: Path, folder: str) -> bool:
    """Returns True if the file is in the folder, or if a link to it is."""
    places = os.path.realpath(path), os.path.join(os.path.realpath(path.parent), path.name)
    return any(Path(place).is_relative_to(folder) for place in places)


def check_no_terminal(project: Project) -> None:
    """Checks that Claude Code is not open in the project's folder, even in a session that was started without
    channelkit.
    """
    # Another worker's Claude Code does not count. It descends from this process, and the SDK sets a variable in it.
    ours = set(psutil.Process().children(recursive=True))
    for process in psutil.process_iter(["exe", "cwd"]):
        is_here = client.is_claude_code(process.info["exe"] or "") and project.holds(process.info["cwd"] or "")
        if is_here and (process not in ours or "CLAUDE_AGENT_SDK_VERSION" not in process.environ()):
            raise Misconfigured("Claude Code is open in its folder, without this channel")


def has_extra() -> bool:
    """Returns whether channelkit was installed with its `workers` extra."""
    return find_spec("claude_agent_sdk") is not None


def variables_in(env_file: Path) -> dict[str, str]:
    """Reads a worker's `env_file`. From then on, the secrets in it are kept out of logs and messages."""
    variables = read_variables(env_file)
    if variables is None:
        raise Misconfigured("its env_file is missing")
    for name, value in variables.items():
        for secret in secrets_of(name, value):
            keep_secret(secret)
    return variables


def environment(env_file: Path, hub_env: Mapping[str, str], own_config: Path) -> dict[str, str]:
    """Returns a worker's environment, after checking that it has an API key or a cloud provider's variables.

    With a config folder of its own, Claude Code cannot find the user's claude.ai sign-in.
    """
    given = variables_in(env_file)
    if any(("OAUTH" in name and name.startswith("CLAUDE")) or _SIGN_IN.search(value) for name, value in given.items()):
        raise Misconfigured(
            "its env_file holds a claude.ai sign-in, which Anthropic's terms do not allow here; use an API key"
        )
    has_a_provider = any(given.get(name, "").lower() not in ("", "0", "false") for name in _PROVIDERS)
    if not (given.get("ANTHROPIC_API_KEY") or given.get("ANTHROPIC_AUTH_TOKEN") or has_a_provider):
        raise Misconfigured(
            "its env_file has neither ANTHROPIC_API_KEY, nor a gateway's ANTHROPIC_AUTH_TOKEN, nor a cloud provider's "
            "variables"
        )
    inherited = {name: hub_env[name] for name in _INHERITED if name in hub_env}
    if "SSL_CERT_FILE" in inherited:  # Claude Code knows only Node's name for this.
        inherited.setdefault("NODE_EXTRA_CA_CERTS", inherited["SSL_CERT_FILE"])
    return _DEFAULTS | inherited | given | {"CLAUDE_CONFIG_DIR": str(own_config)}
