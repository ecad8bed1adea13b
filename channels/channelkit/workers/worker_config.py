"""Works out what a task's worker starts with: its environment, rules, sandbox, budget and instructions."""

import asyncio
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from channelkit.access.bridge_handle import Bridges
from channelkit.apps.host import AppHost
from channelkit.claude import permissions
from channelkit.config.config_file import ConfigFile
from channelkit.config.files import replace_text
from channelkit.copies import dependencies
from channelkit.copies.copy import Copy, delete_folder
from channelkit.ipc.locations import UMASK_VARIABLE, claude_folder, private_folder
from channelkit.sessions.projects import Project
from channelkit.store.tasks import TaskRow
from channelkit.workers import conditions, config_folder, sandbox, user_rules
from channelkit.workers.conversations import transcript_of
from channelkit.workers.env_secrets import secrets_of
from channelkit.workers.hub_link import SERVER
from channelkit.workers.job import Job
from channelkit.workers.process import WORKER_MARK
from channelkit.workers.user_rules import Rules

_IN_A_COPY = """\
You are working unattended, in a separate copy of the project “{project}”, at commit {base}. It was made afresh if you \
do not find your earlier edits. Commands run in a sandbox, which has the project's installed dependencies, no \
credentials, and {network}. Nobody may be there to approve anything, so stay in the sandbox and in this folder, and \
write commands without shell variables or $(…), which need approval. Git is read-only here, and so are submodules."""
_TO_INVESTIGATE = "Find the cause, and answer with what you found. Do not edit files: this copy will be thrown away."
_TO_FIX = """\
Make the smallest change that fixes the problem, if the code is at fault. Do not commit or push: channelkit commits \
your edits, and a person reviews them. {check}End your turn with a short summary of your whole change, which becomes \
the commit message and is sent as your answer. Its first line is the subject, of at most 70 characters."""
_ABOUT_THE_CHECK = "After your last edit, run exactly `{}`, with nothing added, or the change counts as untested. "
# Claude Code runs git in its folder, outside the sandbox. Nothing that a command has left there may make that run code.
_HARMLESS_GIT = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "diff.ignoreSubmodules": "all",
    "safe.bareRepository": "explicit",
}


@dataclass(frozen=True, slots=True)
class WorkerConfig:
    """Builds a worker's configuration from the hub's present settings."""

    _config_file: ConfigFile
    hub_env: Mapping[str, str]
    _bridges: Bridges
    _apps: AppHost

    def folder_of(self, task: TaskRow) -> Path:
        """Returns the task's own config folder for Claude Code."""
        return self._config_file.path.parent / task.config_folder

    def environment(self, project: Project, task: TaskRow) -> dict[str, str]:
        """Returns the worker's environment. Raises `Misconfigured` if it could read a secret, or has no usable key."""
        conditions.check_secrets_are_outside(project, self._config_file.hub.projects, self.hub_env)
        folder = self.folder_of(task)
        env = conditions.environment(project.env_file, self.hub_env, folder)
        private_folder(folder.parent)
        return env | {WORKER_MARK: private_folder(folder)}

    def user_rules(self, project: Project) -> Rules:
        return user_rules.read(project.folder, self.hub_env)

    def transcript(self, task: TaskRow) -> Path | None:
        """Returns the file with the task's conversation, if Claude Code still has it."""
        return transcript_of(self.folder_of(task), task.conversation)

    async def job(self, project: Project, task: TaskRow, theirs: Rules, copy: Copy | None) -> Job:
        """Prepares the task's config folder, and returns its job. `theirs` are the user's own rules."""
        folder = self.folder_of(task)
        state = Path(os.path.realpath(self._config_file.path.parent))
        user_folder = Path(claude_folder(self.hub_env))
        skills = config_folder.link_guidance(folder, user_folder, Path(project.folder), has_a_copy=copy is not None)
        bridges = [each.bridge for each in self._bridges.values() if each.has_settings]
        ours = permissions.rules(SERVER, bridges, self._config_file, self.hub_env, [user_folder / ".credentials.json"])
        # No Read rule is needed, since `FileLimits` allows attachments.
        ours["allow"] = [rule for rule in ours["allow"] if not rule.startswith("Read")]
        names = await copy.names() if copy else []
        if copy:
            ours["allow"] += user_rules.allowed_in_a_copy(project.settings.allow)
            # Commands cannot reach the hub from the sandbox, so running `channelkit` there needs no prompt.
            ours["ask"] = []
            theirs = await asyncio.to_thread(user_rules.for_a_copy, theirs, copy.repository.top, copy.top, names)
            await copy.keep_git_from_reading(user_rules.unreadable(theirs["deny"], task.folder))
        else:
            ours["allow"] += project.settings.allow
            theirs = user_rules.for_the_checkout(theirs)
        catalog = await self._apps.loaded_for_a_session()
        for kind, rules in catalog.permission_rules(SERVER, [*project.settings.allow, *theirs["allow"]]).items():
            ours[kind] += rules
        # Claude Code puts a tool's long output into a file beside the transcript, for Claude to read.
        long_outputs = folder / "projects"
        umask = self.hub_env.get(UMASK_VARIABLE)
        job = Job(
            folder=task.folder,
            mode=task.mode,
            model=task.model or project.settings.model,
            conversation=task.conversation if self.transcript(task) else "",
            budget_usd=project.settings.budget_usd - project.spent_usd,
            settings={"permissions": _merged(ours, theirs)},
            limits={
                "hidden": [str(state)],
                "readable": [os.path.realpath(each) for each in (long_outputs, *skills)],
                "readable_by_name": [str(state / "inbox")],
                "covered_by_rules": user_rules.unreadable([*theirs["deny"], *theirs["ask"]], task.folder),
            },
            env=catalog.variables(),
            mcp_config=config_folder.write_mcp_config(folder, project),
            umask=int(umask, 8) if umask else None,
        )
        return await self._in_a_sandbox(job, project, task, copy, skills=skills, names=names) if copy else job

    async def _in_a_sandbox(
        self, job: Job, project: Project, task: TaskRow, copy: Copy, *, skills: list[Path], names: list[str]
    ) -> Job:
        """Adds all that a task needs in order to work in a copy. `names` are the files of the copy's commit."""
        settings = project.settings
        home = Path(os.path.realpath(self.hub_env.get("HOME") or Path.home()))
        checkout = copy.repository.top
        given = conditions.variables_in(project.env_file)
        private = conditions.private_paths(self._config_file, self.hub_env, given)
        read_paths = sandbox.read_paths_of(settings, self.hub_env)
        sandbox.check_read_paths(read_paths, checkout, private)
        links = copy.home / "imports"
        for scratch in (links, copy.temporary):
            await delete_folder(scratch)
            private_folder(scratch)
        # Claude Code and its MCP servers run outside the sandbox, so commands must not write among their files.
        for_the_client, for_commands = (Path(private_folder(copy.temporary / name)) for name in ("own", "tmp"))
        found = await asyncio.to_thread(
            dependencies.find, checkout, copy.top, Path(project.folder), names, read_paths=read_paths, scratch=links
        )
        # A link among the dependencies could lead to a folder that holds far more, such as the home folder itself.
        too_wide = (home, home / ".local", *private)
        installed = [each for each in found.readable if not any(wide.is_relative_to(each) for wide in too_wide)]
        limits = sandbox.boundaries(
            home=home,
            private=[*private, *(each for each in found.hidden if each.exists())],
            own=[copy.top, links, for_the_client, *installed, *read_paths, *skills],
            writable=[copy.top, for_commands],
            read_only=[copy.top / name for name in (".git", *await copy.submodules())],
        )
        rules = job.settings["permissions"]
        rules["allow"] += (permissions.file_rule("Read", f"{permissions.path_pattern(e)}/**") for e in limits.readable)
        if task.mode == "fix" and task.folder != str(copy.top):
            rules["allow"].append(permissions.file_rule("Edit", f"{permissions.path_pattern(copy.top)}/**"))
        if settings.check and "*" not in settings.check:
            rules["allow"].append(f"Bash({permissions.escaped_in_rule(settings.check)})")
        secrets = [name for name, value in given.items() if secrets_of(name, value)]
        variables = sandbox.variables_for_commands(found, given.get("PATH") or self.hub_env.get("PATH", os.defpath))
        # A project's own tests may use git, so commands get a setting that means nothing in place of each of ours.
        variables |= {f"GIT_CONFIG_KEY_{number}": "channelkit.unused" for number in range(len(_HARMLESS_GIT))}
        script = self.folder_of(task) / "variables.sh"
        replace_text(script, "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()))
        return replace(
            job,
            settings={
                "permissions": rules,
                "sandbox": sandbox.settings_for(limits, home, settings.network, secrets),
                "disableAllHooks": True,  # A skill can have hooks too. The worker's own are not affected.
            },
            limits=job.limits
            | {
                "hidden": [*limits.hidden, "/proc"],
                "readable": [*job.limits["readable"], *limits.readable],
                "writable": limits.writable,
                "read_only": limits.read_only,
            },
            env=job.env
            | {
                "CLAUDE_ENV_FILE": str(script),
                "TMPDIR": str(for_the_client),
                "CLAUDE_CODE_TMPDIR": str(for_commands),
                "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",
                "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",
                **harmless_git(),
            },
            instructions=_instructions(project, task),
            check=settings.check if task.mode == "fix" else "",
        )


def harmless_git() -> dict[str, str]:
    """Returns the variables for a Claude Code that runs in a copy."""
    variables = {"GIT_CONFIG_COUNT": str(len(_HARMLESS_GIT))}
    for number, (key, value) in enumerate(_HARMLESS_GIT.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def _merged(ours: Rules, theirs: Rules) -> Rules:
    return {kind: [*rules, *theirs[kind]] for kind, rules in ours.items()}


def _instructions(project: Project, task: TaskRow) -> str:
    settings = project.settings
    network = f"no network but {', '.join(settings.network)}" if settings.network else "no network"
    where = _IN_A_COPY.format(project=project.name, base=task.base[:12], network=network)
    if task.mode == "investigate":
        return f"{where}\n{_TO_INVESTIGATE}"
    return f"{where}\n{_TO_FIX.format(check=_ABOUT_THE_CHECK.format(settings.check) if settings.check else '')}"
