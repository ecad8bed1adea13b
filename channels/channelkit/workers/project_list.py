"""Keeps the hub's list of projects, `Sessions.projects`, in step with `[hub.projects]` in config.toml."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from channelkit.api.errors import ChannelError
from channelkit.config.config_file import ConfigFile
from channelkit.config.hub_settings import ProjectSettings
from channelkit.schedule import NEVER
from channelkit.sessions.projects import Project, repos_of
from channelkit.sessions.session import Sessions
from channelkit.store.store import Store
from channelkit.workers import conditions
from channelkit.workers.daily_costs import DailyCosts

LISTED_AGAIN_S = 60
"""The list is refreshed this often anyway, since a folder's git remotes and today's cost can change by themselves."""


@dataclass(slots=True)
class ProjectList:
    """Builds a `Project` for each table, and keeps it for as long as that table is unchanged."""

    _store: Store
    _sessions: Sessions
    _costs: DailyCosts
    _env: Mapping[str, str]
    _config_file: ConfigFile | None
    """None in a program that calls `channelkit.run`. That shares config.toml with the real hub, which runs the tasks.
    """
    _listed_at: float = 0

    def review(self) -> float:
        """The hub's schedule calls this before events are given their tasks, so that they get the present mode."""
        self.follow()
        return NEVER

    def follow(self) -> None:
        """Brings the list up to date."""
        listed = self._config_file.hub.projects if self._config_file else {}
        projects = self._sessions.projects
        now = self._store.clock.steady()
        is_unchanged = {name: each.settings for name, each in projects.items()} == listed
        if is_unchanged and now < self._listed_at + LISTED_AGAIN_S:
            return
        self._listed_at = now
        for name in projects.keys() - listed.keys():
            del projects[name]
        for name, settings in listed.items():
            projects[name] = self._project(name, settings)
        self._sessions.changed.fire()

    def _project(self, name: str, settings: ProjectSettings) -> Project:
        """Returns the project. It is a new object if its settings or its folder have changed, which makes its workers
        leave.
        """
        listed = Project.of(name, settings, self._env)
        project = self._sessions.projects.get(name)
        if not project or (project.settings, project.folder) != (settings, listed.folder):
            project = listed
        project.repos = repos_of(project.folder)
        project.spent_usd = self._costs.today(name)
        with suppress(ChannelError, OSError):
            # This registers the file's secrets even if no worker runs, since a terminal session could repeat them too.
            conditions.variables_in(project.env_file)
        return project
