"""`channelkit resume`, which hands a task to the terminal.

The hub stops the task's worker. This command then copies the conversation into the user's own Claude Code folder, and
replaces itself with `claude`, which uses the user's own sign-in. The task is the terminal's for as long as that runs.
"""

import json
import os
import shutil
import sys
import uuid
from pathlib import Path

import click

from channelkit.api.errors import Misconfigured
from channelkit.claude.client import DEVELOPMENT_FLAG
from channelkit.cli import local_state, project_server
from channelkit.cli.checkup import apps
from channelkit.cli.hub_client import HubClient
from channelkit.cli.project_server import ProjectServer
from channelkit.cli.project_settings import ProjectSettingsFile
from channelkit.cli.session_settings import merged, our_settings
from channelkit.cli.start import server_to_launch
from channelkit.cli.terminal import say
from channelkit.ipc.locations import claude_folder, private_folder


@click.command()
@click.argument("task_id", metavar="ID")
def command(task_id: str) -> None:
    """Continue a task at the terminal, in its folder. Its worker stops first."""
    config_file = local_state.checked_config()
    found = shutil.which("claude")
    if not found:
        raise Misconfigured("Claude Code is not installed: there is no `claude` on PATH")
    claude = os.path.abspath(found)
    chosen = config_file.current().chosen()
    bridges = local_state.ready_bridges(config_file, chosen)
    with HubClient.started() as hub:
        task = hub.ask("resume_task", task_id=task_id, pid=os.getpid())
    conversation = _copy_conversation(Path(task["transcript"]))
    os.chdir(task["folder"])
    if task["is_a_copy"]:
        server = ProjectServer(project_server.name_for(chosen), chosen, task["name"])
    else:
        server = server_to_launch(config_file)
        bridges = local_state.ready_bridges(config_file, server.bridges)
    apps.warn_of_problems(config_file, bridges)
    settings = our_settings(server.name, bridges, config_file, None if task["is_a_copy"] else task["folder"])
    arguments = ["--resume", conversation]
    if task["is_a_copy"]:
        # The copy's settings and MCP servers come from a failing branch, and Claude may have edited them since.
        program, *words = server.command
        servers = json.dumps({"mcpServers": {server.name: {"command": program, "args": words}}})
        arguments += "--setting-sources", "user", "--mcp-config", servers, "--strict-mcp-config"
        settings = merged({"permissions": task["rules"]}, settings)
        say(f"{task_id} continues in its copy, {task['folder']}. Commands there now run without the task's sandbox.")
    else:
        ProjectSettingsFile().update_ours(server.name, bridges, config_file)
        project_server.register(claude, server)
    sys.stdout.flush()
    arguments = [DEVELOPMENT_FLAG, f"server:{server.name}", "--settings", json.dumps(settings), *arguments]
    os.execve(claude, [claude, *arguments], {**os.environ, **task.get("env", {}), "PWD": task["folder"]})


def _copy_conversation(transcript: Path) -> str:
    """Copies a task's conversation to where the user's Claude Code finds it, and returns its ID there.

    Each state of the conversation gets its own ID, so that what was said at the terminal earlier is never overwritten.
    """
    content = transcript.read_bytes()
    conversation = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{transcript.stem} {len(content)}"))
    folder = private_folder(Path(private_folder(claude_folder(os.environ)), "projects", transcript.parent.name))
    copy = Path(folder, f"{conversation}.jsonl")
    if not copy.exists():
        copy.touch(0o600)
        copy.write_bytes(
            content.replace(f'"sessionId":"{transcript.stem}"'.encode(), f'"sessionId":"{conversation}"'.encode())
        )
    return conversation
