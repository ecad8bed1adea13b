"""Works out what a project's worker starts with: its environment, its rules, its budget and the conversation to resume.

Each project's worker has a Claude Code config folder of its own, inside channelkit's state folder.
"""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from channelkit.access.bridge_handle import Bridges
from channelkit.claude import permissions
from channelkit.config.config_file import ConfigFile
from channelkit.ipc.locations import claude_folder, private_folder
from channelkit.sessions.projects import Project
from channelkit.workers import conditions, user_rules
from channelkit.workers.conversations import transcript_of
from channelkit.workers.hub_link import SERVER
from channelkit.workers.records import WorkerRecords
from channelkit.workers.user_rules import Rules


@dataclass(frozen=True, slots=True)
class WorkerConfig:
    """Builds a worker's configuration from the hub's present settings."""

    _config_file: ConfigFile
    _env: Mapping[str, str]
    _bridges: Bridges
    _records: WorkerRecords

    def environment(self, project: Project) -> dict[str, str]:
        """Returns the worker's environment. Raises `Misconfigured` if it could read a secret, or has no usable key."""
        conditions.check_secrets_are_outside(project, self._config_file.hub.projects, self._env)
        return conditions.environment(project.env_file, self._env, self._config_folder(project))

    def user_rules(self, project: Project) -> Rules:
        return user_rules.read(project.folder, self._env)

    def job(self, project: Project, theirs: Rules) -> dict[str, object]:
        """Returns the fields of `agent.Job`, apart from its socket. `theirs` are the user's own deny and ask rules."""
        entry = self._records.of(project.name)
        bridges = [each.bridge for each in self._bridges.values() if each.has_settings]
        sign_in = [Path(claude_folder(self._env), ".credentials.json")]
        ours = permissions.rules(SERVER, bridges, self._config_file, self._env, sign_in)
        # Even with auto memory off, Claude Code lets Claude write there without a prompt.
        memory = f"{permissions.path_pattern(self._config_folder(project))}/projects/*/memory/**"
        ours["deny"].append(permissions.file_rule("Edit", memory))
        return {
            "model": entry.model or project.settings.model,
            "conversation": self._conversation(project),
            "budget_usd": project.settings.budget_usd - entry.spent_usd,
            "permissions": {kind: [*rules, *theirs.get(kind, [])] for kind, rules in ours.items()},
        }

    def resume_command(self, project: Project) -> str:
        """Returns the command with which a person can continue the worker's conversation, or an empty string if there
        is none.
        """
        conversation = self._conversation(project)
        if not conversation:
            return ""
        return f"CLAUDE_CONFIG_DIR={shlex.quote(str(self._config_folder(project)))} claude --resume {conversation}"

    def _conversation(self, project: Project) -> str:
        """Returns the ID of the project's last conversation, if Claude Code still has its transcript."""
        known = self._records.of(project.name).conversation
        return known if transcript_of(self._config_folder(project), known) else ""

    def _config_folder(self, project: Project) -> Path:
        return Path(private_folder(self._config_file.path.parent / "workers" / project.name))
