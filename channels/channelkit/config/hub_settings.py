"""The settings under `[hub]` in config.toml, with their defaults.

docs/reference/configuration.md says what each one does.
"""

import re
from pathlib import PurePath
from typing import Annotated

from pydantic import Field, field_validator

from channelkit.api.messages import Mode
from channelkit.config.tables import Table

LONGEST_CHECK = 500
MOST_APPS = 50


class VoiceSettings(Table):
    """The `[hub.voice]` table, which says how voice notes are transcribed."""

    model: str = Field(default="small", min_length=1)
    language: str = Field(default="", pattern="^([a-z]{2,3})?$")


class ProjectSettings(Table):
    """One `[hub.projects.NAME]` table, which lets tasks run in a folder."""

    path: str
    env_file: str
    model: str = ""
    budget_usd: float = Field(default=5, gt=0, allow_inf_nan=False)
    idle_s: float = Field(default=900, gt=0)
    mode: Mode = "ask"
    check: str = Field(default="", max_length=LONGEST_CHECK)
    network: tuple[str, ...] = ()
    read_paths: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    protected: tuple[str, ...] = ("production", "prod", "staging", "release*", "deploy*")
    mcp_servers: tuple[str, ...] = ()

    @field_validator("check")
    @classmethod
    def _is_one_line(cls, command: str) -> str:
        if "\n" in command.strip():
            raise ValueError("give one line; join several commands with &&, or put them in a script")
        return command.strip()

    @field_validator("network")
    @classmethod
    def _name_hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"(\*\.)?[\w.-]+(:\d+)?", host) for host in hosts):
            raise ValueError('give the names of hosts, such as "example.com" or "*.example.com", with no https://')
        return hosts

    @field_validator("read_paths")
    @classmethod
    def _are_absolute(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(cls._is_absolute, paths))

    @field_validator("path", "env_file")
    @classmethod
    def _is_absolute(cls, path: str) -> str:
        if not path.startswith(("/", "~/")):
            raise ValueError("give a full path, which starts with / or ~/")
        return path


class HubSettings(Table):
    """The `[hub]` table."""

    linger_s: float = Field(600, ge=0)
    max_age_s: float = Field(86400, gt=0)
    max_waiting: int = Field(1_000_000, ge=1)
    max_disk_mib: float = Field(20_480, ge=1)
    keep_days: float = Field(14, ge=0)
    prompt_ttl_s: float = Field(86400, gt=0)
    remind_s: float = Field(600, ge=0)
    escalate_s: float = Field(60, ge=0)
    flap_s: float = Field(900, ge=0, allow_inf_nan=False)
    max_tasks: int = Field(4, ge=1)
    audit_days: float = Field(365, ge=0)
    file_roots: tuple[str, ...] = ()
    hold_while_busy: bool = True
    alert_chars_per_turn: int = Field(16_000, ge=0)
    progress: bool = True
    log_level: str = Field("info", pattern="^(debug|info|warning|error)$")
    apps: tuple[str, ...] = Field((), max_length=MOST_APPS)
    voice: VoiceSettings = Field(default_factory=VoiceSettings)
    projects: dict[Annotated[str, Field(pattern=r"^\w[\w.-]{0,47}$")], ProjectSettings] = Field(default_factory=dict)

    @field_validator("projects")
    @classmethod
    def _paths_differ(cls, projects: dict[str, ProjectSettings]) -> dict[str, ProjectSettings]:
        if len({PurePath(each.path) for each in projects.values()}) < len(projects):
            raise ValueError("two projects have the same path")
        return projects
