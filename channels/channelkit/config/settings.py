"""Typed tables of config.toml."""

import hashlib
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import PurePath
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from channelkit.api.errors import Misconfigured
from channelkit.api.redaction import keep_secret


def _secret_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _registered(secret: SecretStr) -> SecretStr:
    if not secret.get_secret_value().strip():
        raise ValueError("must not be empty")
    keep_secret(secret.get_secret_value())
    return secret


Secret = Annotated[SecretStr, BeforeValidator(_secret_text), AfterValidator(_registered)]
"""A setting that is kept out of logs and errors. Like any secret key, it can be given as `<key>_env`."""


def _mentions(annotation: object, wanted: type) -> bool:
    return annotation is wanted or any(_mentions(inner, wanted) for inner in get_args(annotation))


def _from_environment(variable: object, key: str, env: Mapping[str, str] | None) -> object:
    if isinstance(variable, list):
        return [_from_environment(each, key, env) for each in variable]
    if env is None:
        # Only the file's shape is being checked. Valid base64, as some secrets must be, and one for each variable.
        return hashlib.sha256(str(variable).encode()).hexdigest()
    if not (value := env.get(str(variable))):
        # Someone who pastes the secret itself here must not find it in an error.
        shown = variable if str(variable).isidentifier() and str(variable).isupper() else "the variable that it names"
        raise ValueError(f"{key}: {shown} is not set")
    return value


class Table(BaseModel):
    """A table that rejects unknown keys, reads numbers as strings, and resolves `<key>_env`."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, table: Any, info: ValidationInfo) -> Any:
        if not isinstance(table, Mapping):
            return table
        values = {}
        for key, value in table.items():
            plain = key.removesuffix("_env")
            if field := cls.model_fields.get(key):
                if isinstance(value, bool) and not _mentions(field.annotation, bool):
                    raise ValueError(f"{key} cannot be true or false")
                values[key] = value
            elif (field := cls.model_fields.get(plain)) and _mentions(field.annotation, SecretStr):
                if plain in table:
                    raise ValueError(f"give {plain} or {key}, not both")
                values[plain] = _from_environment(value, key, (info.context or {}).get("env"))
            elif not (info.context or {}).get("skips_unknown_keys"):
                guess = get_close_matches(key, cls.model_fields, n=1)
                raise ValueError(f"unknown key {key!r}" + (f"; did you mean {guess[0]!r}?" if guess else ""))
        return values


class Settings(Table):
    """A bridge's table. Subclass it to add keys; subclass `Table` for a nested table."""

    approvers: tuple[str, ...] = ()

    @classmethod
    def inherited(cls, table_of: Callable[[str], Mapping[str, Any]]) -> dict[str, Any]:
        """Defaults taken from other bridges' tables, which `table_of` gives as written and unchecked."""
        return {}


class VoiceSettings(Table):
    model: str = Field(default="small", min_length=1)
    language: str = Field(default="", pattern="^([a-z]{2,3})?$")


class ProjectSettings(Table):
    path: str
    env_file: str
    model: str = ""
    budget_usd: float = Field(default=5, gt=0, allow_inf_nan=False)
    idle_s: float = Field(default=900, gt=0)

    @field_validator("path", "env_file")
    @classmethod
    def _is_whole(cls, path: str) -> str:
        if not path.startswith(("/", "~/")):
            raise ValueError("give a whole path, which starts with / or ~/")
        return path


class HubSettings(Table):
    linger_s: float = Field(600, ge=0)
    max_age_s: float = Field(86400, gt=0)
    max_waiting: int = Field(1_000_000, ge=1)
    max_disk_mib: float = Field(20_480, ge=1)
    keep_days: float = Field(14, ge=0)
    prompt_ttl_s: float = Field(86400, gt=0)
    remind_s: float = Field(600, ge=0)
    escalate_s: float = Field(60, ge=0)
    audit_days: float = Field(365, ge=0)
    file_roots: tuple[str, ...] = ()
    hold_while_busy: bool = True
    alert_chars_per_turn: int = Field(16_000, ge=0)
    progress: bool = True
    log_level: str = Field("info", pattern="^(debug|info|warning|error)$")
    voice: VoiceSettings = Field(default_factory=VoiceSettings)
    projects: dict[Annotated[str, Field(pattern=r"^\w[\w.-]{0,47}$")], ProjectSettings] = Field(default_factory=dict)

    @field_validator("projects")
    @classmethod
    def _one_to_a_folder(cls, projects: dict[str, ProjectSettings]) -> dict[str, ProjectSettings]:
        if len({PurePath(each.path) for each in projects.values()}) < len(projects):
            raise ValueError("two projects have the same path")
        return projects


T = TypeVar("T", bound=Table)


def read_table(
    model: type[T], name: str, table: object, env: Mapping[str, str] | None, *, skips_unknown_keys: bool = False
) -> T:
    try:
        return model.model_validate(table, context={"env": env, "skips_unknown_keys": skips_unknown_keys})
    except ValidationError as error:
        raise Misconfigured(f"config.toml: {describe(error, name)}") from None


def describe(error: ValidationError, *prefix: str) -> str:
    """Each mistake by its key. Values are left out, since they may be secrets."""
    lines = []
    for mistake in error.errors():
        where = ".".join(map(str, (*prefix, *mistake["loc"])))
        what = mistake["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list")
        lines.append(f"{where}: {what}" if where else what)
    return "; ".join(lines)
