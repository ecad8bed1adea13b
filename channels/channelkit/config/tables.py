"""The base classes for a table in config.toml, and the function that checks a table against one.

Bridges subclass `Settings` and `Table`. The hub's own settings are in `hub_settings.py`.
"""

import hashlib
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from channelkit.api.errors import Misconfigured
from channelkit.api.redaction import keep_secret


def _secret_text(value: object) -> object:
    """Accepts a secret that the user wrote as a number, without quotes."""
    return str(value) if type(value) is int else value


def _registered(secret: SecretStr) -> SecretStr:
    """Registers a secret, so that it is kept out of logs and errors."""
    if not secret.get_secret_value().strip():
        raise ValueError("must not be empty")
    keep_secret(secret.get_secret_value())
    return secret


Secret = Annotated[SecretStr, BeforeValidator(_secret_text), AfterValidator(_registered)]
"""A setting that is kept out of logs and errors. Like any secret key, it can be given as `<key>_env`."""


def _mentions(annotation: object, wanted: type) -> bool:
    """Returns whether a type annotation is `wanted`, or has it anywhere inside."""
    return annotation is wanted or any(_mentions(inner, wanted) for inner in get_args(annotation))


def _from_environment(variable: object, key: str, env: Mapping[str, str] | None) -> object:
    """Returns the secret in the variable that a `<key>_env` setting names, or a list for a list of variables."""
    if isinstance(variable, list):
        return [_from_environment(each, key, env) for each in variable]
    if env is None:
        # Only the file's shape is being checked, so a stand-in will do. This one is valid base64, as some secrets must
        # be, and differs for each variable.
        return hashlib.sha256(str(variable).encode()).hexdigest()
    value = env.get(str(variable))
    if not value:
        # Someone may paste the secret itself in place of a variable's name. It must not then appear in the error.
        shown = variable if str(variable).isidentifier() and str(variable).isupper() else "the variable that it names"
        raise ValueError(f"{key}: {shown} is not set")
    return value


class Table(BaseModel):
    """A table that rejects unknown keys, and reads a number as a string where a string is wanted.

    Any key that holds a secret can instead be given as `<key>_env`, which names an environment variable.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, table: Any, info: ValidationInfo) -> Any:
        if not isinstance(table, Mapping):
            return table
        values = {}
        for key, value in table.items():
            plain = key.removesuffix("_env")
            field = cls.model_fields.get(key)
            if field:
                if isinstance(value, bool) and not _mentions(field.annotation, bool):
                    raise ValueError(f"{key} cannot be true or false")
                values[key] = value
            elif plain in cls.model_fields and _mentions(cls.model_fields[plain].annotation, SecretStr):
                if plain in table:
                    raise ValueError(f"give {plain} or {key}, not both")
                values[plain] = _from_environment(value, key, (info.context or {}).get("env"))
            elif not (info.context or {}).get("skips_unknown_keys"):
                guess = get_close_matches(key, cls.model_fields, n=1)
                hint = f"; did you mean {guess[0]!r}?" if guess else ""
                raise ValueError(f"unknown key {key!r}{hint}")
        return values


class Settings(Table):
    """A bridge's table. Subclass it to add keys; subclass `Table` for a nested table."""

    approvers: tuple[str, ...] = ()

    @classmethod
    def inherited(cls, table_of: Callable[[str], Mapping[str, Any]]) -> dict[str, Any]:
        """Returns defaults that are taken from other bridges' tables. `table_of` gives those as written, unchecked."""
        return {}


T = TypeVar("T", bound=Table)


def read_table(
    model: type[T], name: str, table: object, env: Mapping[str, str] | None, *, skips_unknown_keys: bool = False
) -> T:
    """Checks the table `name` against a model, and returns its values. Raises `Misconfigured` for any mistake."""
    try:
        return model.model_validate(table, context={"env": env, "skips_unknown_keys": skips_unknown_keys})
    except ValidationError as error:
        raise Misconfigured(f"config.toml: {describe(error, name)}") from None


def describe(error: ValidationError, *prefix: str) -> str:
    """Returns one line that names each mistake by its key. The values are left out, since they may be secrets."""
    lines = []
    for mistake in error.errors():
        where = ".".join(map(str, (*prefix, *mistake["loc"])))
        what = mistake["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list")
        lines.append(f"{where}: {what}" if where else what)
    return "; ".join(lines)
