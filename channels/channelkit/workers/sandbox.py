"""Sets up Claude Code's own sandbox for a task that works in a copy, and checks that this machine has one.

Commands can write only to the copy. Of the home folder they can read only toolchains and the project's `read_paths`.
They get no credentials, and reach only the hosts in the project's `network`. docs/reference/security.md has the
reasons.
"""

import asyncio
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from channelkit.api.errors import Misconfigured
from channelkit.config.files import from_home
from channelkit.config.hub_settings import ProjectSettings
from channelkit.copies.dependencies import Dependencies
from channelkit.outbound.literal import one_line

PROBE_TIMEOUT_S = 30
# These folders in the home folder hold only programs and packages. Their neighbours, such as ~/.cargo/credentials.toml
# and ~/.m2/settings.xml, hold logins, and stay hidden.
_TOOLCHAINS = """
    .local/bin .local/lib .local/pipx/venvs .local/pipx/shared .local/share/pipx/venvs .local/share/pipx/shared
    .pyenv .local/share/uv/python .local/share/uv/tools .local/share/virtualenvs .cache/pypoetry/virtualenvs
    miniconda3 miniforge3 anaconda3 micromamba .conda/envs
    .nvm .volta .local/share/fnm .local/share/pnpm .cache/node/corepack .bun/bin .deno/bin
    .cargo/bin .cargo/registry .rustup go/bin go/pkg/mod sdk .rbenv .rvm .gem/ruby .local/share/gem/ruby
    .sdkman/candidates .m2/repository .gradle/wrapper .gradle/jdks .dotnet/sdk .dotnet/shared .dotnet/host
    .asdf .local/share/mise .tool-versions .python-version .nix-profile
"""
_LOGINS_IN_TOOLCHAINS = (
    *(".nvm/.npmrc", ".nvm/versions/node/*/etc/npmrc", ".asdf/installs/nodejs/*/etc/npmrc"),
    *(".local/share/mise/installs/node/*/etc/npmrc", ".local/share/fnm/node-versions/*/installation/etc/npmrc"),
    *(".volta/tools/image/node/*/etc/npmrc", ".pyenv/versions/*/pip.conf", "*conda3/.condarc", "miniforge3/.condarc"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Boundaries:
    """What a task may read and write, as real paths. Of `hidden` and an exception to it, the nearer one decides."""

    hidden: list[str]
    """What is denied to commands and to Claude's file tools alike."""
    readable: list[str]
    writable: list[str]
    read_only: list[str]


async def check_machine(env: Mapping[str, str]) -> None:
    """Raises `Misconfigured`, with what to install, unless Claude Code's sandbox can run with this environment."""
    needs = 'the modes "investigate" and "fix" need a sandbox, and'
    if sys.platform == "darwin":
        return  # Claude Code uses the sandbox that is part of macOS.
    found = {name: shutil.which(name, path=env.get("PATH")) for name in ("bwrap", "socat")}
    if not found["bwrap"] or not found["socat"]:
        raise Misconfigured(f"{needs} this machine has none; install it with `sudo apt install bubblewrap socat`")
    probe = await asyncio.create_subprocess_exec(
        *(found["bwrap"], "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"),
        env={},
        stdin=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    async with asyncio.timeout(PROBE_TIMEOUT_S):
        _, said = await probe.communicate()
    if probe.returncode:
        complaint = one_line(said.decode(errors="replace").strip(), 200)
        raise Misconfigured(
            f"{needs} bubblewrap cannot run here ({complaint}); it needs user "
            "namespaces, for which Ubuntu 24.04 wants an AppArmor profile, and a container wants more rights"
        )


def read_paths_of(settings: ProjectSettings, env: Mapping[str, str]) -> list[Path]:
    return [Path(os.path.realpath(from_home(each, env))) for each in settings.read_paths]


def check_read_paths(read_paths: Iterable[Path], checkout: Path, private: Iterable[Path]) -> None:
    """Raises `Misconfigured` if one of the project's `read_paths` would open what no task may read."""
    for path in read_paths:
        holder = next((each for each in private if path.is_relative_to(each)), None)
        if holder and (holder != checkout or path == checkout):
            raise Misconfigured(f"its read_paths has {path}, and no task may read {holder}; take it out")


def boundaries(
    *, home: Path, private: Iterable[Path], own: Iterable[Path], writable: Iterable[Path], read_only: Iterable[Path]
) -> Boundaries:
    """Returns a task's boundaries. `private` is hidden wherever it is, and only the folders in `own` may open it."""
    private = list(private)
    toolchains = (Path(os.path.realpath(home / name)) for name in _TOOLCHAINS.split() if (home / name).exists())
    sdk = find_spec("claude_agent_sdk")  # Claude Code runs parts of its own program inside the sandbox.
    programs = [Path(os.path.realpath(sdk.origin)).parent] if sdk and sdk.origin else []
    outside = (
        each for each in toolchains if not any(map(each.is_relative_to, private)) and not home.is_relative_to(each)
    )
    logins = (each for pattern in _LOGINS_IN_TOOLCHAINS for each in home.glob(pattern))
    found = Boundaries(
        hidden=_real([*private, *logins]),
        readable=_real([*outside, *programs, *own, *writable]),
        writable=_real(writable),
        read_only=_real(read_only),
    )
    for path in (str(home), *found.hidden, *found.readable, *found.read_only):
        if re.search(r"[*?\[\]]", path):
            raise Misconfigured(f"the sandbox would read {path} as a pattern; rename it to have no *, ? or brackets")
    return found


def settings_for(limits: Boundaries, home: Path, hosts: Iterable[str], secrets: Iterable[str]) -> dict[str, Any]:
    """Returns the value of Claude Code's `sandbox` setting. `secrets` are the names of variables to take away."""
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": True,  # The worker makes each such command a prompt, whatever the rules allow.
        "network": {"allowedDomains": list(hosts), "strictAllowlist": True},
        "filesystem": {
            "denyRead": [str(home), *limits.hidden],
            "allowRead": limits.readable,
            "allowWrite": limits.writable,
            "denyWrite": limits.read_only,
        },
        "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in secrets]},
    }


def variables_for_commands(found: Dependencies, path: str) -> dict[str, str]:
    """Returns what commands need in order to run the copy's code.

    Claude Code itself must not get these, or a program that it starts outside the sandbox would run that code too.
    """
    variables = {"PATH": os.pathsep.join([*map(str, found.programs), path]), "PYTHONDONTWRITEBYTECODE": "1"}
    if found.imports:
        variables["PYTHONPATH"] = os.pathsep.join(map(str, dict.fromkeys(found.imports)))
    if found.virtual_environment:
        variables |= {"VIRTUAL_ENV": str(found.virtual_environment), "UV_NO_SYNC": "1", "UV_NO_CACHE": "1"}
    return variables


def _real(paths: Iterable[Path]) -> list[str]:
    return list(dict.fromkeys(map(os.path.realpath, paths)))
