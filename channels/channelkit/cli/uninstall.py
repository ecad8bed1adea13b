"""`channelkit uninstall`, which undoes what `setup`, `start` and `service install` have set up, and can delete the
stored data.
"""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

from channelkit.api.errors import Misconfigured
from channelkit.api.redaction import explain
from channelkit.cli import local_state, registrations, service
from channelkit.cli.hub_client import stop_hub, take_over
from channelkit.cli.project_settings import ProjectSettingsFile
from channelkit.cli.server_environment import assigned_in, environment_with, has_our_state_folder, variables_in
from channelkit.cli.terminal import say
from channelkit.copies.copy import delete_folder
from channelkit.ipc.connector import HOOK_TOOL
from channelkit.ipc.locations import STANDALONE, claude_folder, copies_of_hub
from channelkit.store.schema import FILE_NAME

# `--purge` deletes only these, since CHANNELKIT_HOME may be a folder that has other things in it.
_OURS = (
    "config.toml",
    "config.toml.lock",
    *(FILE_NAME + end for end in ("", "-wal", "-shm", ".damaged-*", ".replaced-*", ".before-*")),
    f"inbox/{'[0-9]' * 16}-*",
    "outbox/tmp????????",
    "models/whisper-*",
    "workers/*/projects/..",
    "workers/*/skills/..",
    "tasks/t[0-9]*/skills/..",
    f"repositories/{'[0-9a-f]' * 16}.*",
    "patches/t[0-9]*-*.patch",
    "logs/hub.log*",
    "run/start.log",
    "run/settings-*.json",
    "run/hub.*",
)
_OUR_FOLDERS = "inbox", "outbox", "models", "workers", "tasks", "repositories", "patches", "logs", "run", STANDALONE
"""These are removed if nothing else is left in them."""


@click.command()
@click.option("--purge", is_flag=True, help="Also delete the settings, events, tasks and audit record.")
@click.pass_context
def command(ctx: click.Context, purge: bool) -> None:
    """Remove the registrations, the hooks and rules, and the service, and stop the hub."""
    home = local_state.home()
    left = [*_remove_settings(), *_unregister()]
    manager = service.installed()
    if manager:
        manager.remove()
        say(f"Removed {manager.path}")
    say(stop_hub())
    if purge and home.is_dir():
        _purge(home)
        say(f"Deleted the settings and the stored data in {home}.")
        shared = Path(claude_folder(os.environ), "channels")
        say(f"Bot tokens and allowlists stay in the folders in {shared}, since the official plugins share them.")
    elif home.is_dir():
        say(f"Settings and events are kept in {home}. --purge deletes them.")
    for what in left:
        say(f"Left for you: {what}")
    say("Close any open session, and remove the package as you installed it, such as with `pipx uninstall channelkit`.")
    ctx.exit(bool(left))


def _remove_settings() -> Iterator[str]:
    """Takes this state folder's hooks and rules out of every project. Yields whatever the user must do by hand."""
    for folder in dict.fromkeys([*registrations.known_projects(os.environ), registrations.project_folder()]):
        file = ProjectSettingsFile(folder)
        try:
            if file.additions():
                file.remove_ours()
                say(f"Removed channelkit's hooks and rules from {file.path}")
        except (Misconfigured, OSError) as error:
            yield f"channelkit's hooks and rules may still be in {file.path} ({explain(error)}); run this again"


def _unregister() -> Iterator[str]:
    """Has Claude Code remove channelkit's servers and plugins. Yields whatever the user must remove by hand."""
    env = os.environ
    claude = shutil.which("claude")
    steps = [
        (folder, ("mcp", "remove", name, "--scope", "local" if folder else "user"))
        for folder, name, entry in registrations.own_servers_everywhere(env)
        if _uses_this_state_folder(entry) and os.path.isdir(folder or ".")
    ]
    plugins = [("", ("plugin", "uninstall", name)) for name in registrations.our_plugins(env)]
    for folder, arguments in (*steps, *plugins):
        what = f"`claude {' '.join(arguments)}`"
        if folder:
            what += f" in {folder}"
        problem = registrations.run_claude(claude, *arguments, folder=folder or None) if claude else "no claude on PATH"
        if problem:
            yield f"run {what} ({problem})"
        else:
            say(f"Ran {what}")
    for name, entry in registrations.shared_servers().items():
        if registrations.is_ours(entry):
            yield f"others may share .mcp.json, which has {name}: `claude mcp remove {name} --scope project`"
    if registrations.has_our_hooks(env):
        yield f"remove the hooks that call {HOOK_TOOL} from Claude Code's settings"


def _uses_this_state_folder(entry: Mapping[str, object]) -> bool:
    variables = variables_in(entry) | assigned_in(registrations.words_of(entry))
    return has_our_state_folder(environment_with(variables, os.environ))


def _purge(home: Path) -> None:
    """Deletes channelkit's files, and then any folder that is left empty. It holds the hub's lock meanwhile."""
    held = take_over()
    try:
        asyncio.run(delete_folder(Path(copies_of_hub(str(home), os.environ))))
        for folder in (*home.glob(f"{STANDALONE}/*/"), home):
            for path in [Path(os.path.normpath(each)) for pattern in _OURS for each in folder.glob(pattern)]:
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()
            for emptied in (*map(folder.joinpath, _OUR_FOLDERS), folder):
                with contextlib.suppress(OSError):
                    emptied.rmdir()
    finally:
        held.release()
