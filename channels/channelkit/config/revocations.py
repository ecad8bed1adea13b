"""Takes back tokens while config.toml has a mistake.

The hub keeps its last good settings until the mistake is corrected. But the same edit may have removed or replaced a
token that has leaked, and that must not wait. So a secret stops working once it has gone from its place in the file,
unless it has only moved, as it does when the mistake is in the name of its key or table.
"""

import secrets
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import SecretStr

from channelkit.api.redaction import keep_secret
from channelkit.config.settings import Table

T = TypeVar("T", bound=Table)

# It stands in for a secret that was removed where a setting needs one. Nobody knows it.
_UNKNOWN_SECRET = SecretStr(secrets.token_hex(32))


def values_in(document: object) -> Iterator[str]:
    """Every string and number in a parsed settings file, wherever it stands."""
    if isinstance(document, Mapping | list):
        for inner in document.values() if isinstance(document, Mapping) else document:
            yield from values_in(inner)
    elif type(document) in (str, int):  # `token = false` must not make "False" a token.
        yield str(document).strip()


def secrets_in(document: object, env: Mapping[str, str]) -> Counter[str]:
    """Whatever the file could be giving as a secret: each of its values, and each variable that one of them names."""
    written = list(values_in(document))
    return Counter([*written, *(env[name].strip() for name in written if name in env)])


@dataclass(frozen=True, slots=True)
class Revocations:
    before: Counter[str]
    now: Counter[str]
    """`secrets_in` the last good file, and in the present one."""
    env: Mapping[str, str]

    def applied_to(self, settings: T, written: object) -> T:
        """`written` is the present file's table in the same place as `settings`, unchecked."""
        table = written if isinstance(written, Mapping) else {}
        changes = {name: self._value(value, table, name) for name, value in settings}
        return settings.model_copy(
            update={name: new for name, new in changes.items() if new != getattr(settings, name)}
        )

    def _value(self, value: Any, table: Mapping[str, Any], name: str) -> Any:
        if isinstance(value, Table):
            return self.applied_to(value, table.get(name))
        if isinstance(value, dict):
            entries = table.get(name) if isinstance(table.get(name), Mapping) else {}
            return {key: self._value(inner, entries or {}, key) for key, inner in value.items()}
        if isinstance(value, SecretStr) and self._is_removed(value, table, name):
            return self._secrets_now_at(table, name)[0]
        if isinstance(value, tuple) and any(self._is_removed(each, table, name) for each in value):
            return tuple(self._secrets_now_at(table, name))
        return value

    def _is_removed(self, value: object, table: Mapping[str, Any], name: str) -> bool:
        if not isinstance(value, SecretStr):
            return False
        secret = value.get_secret_value().strip()
        if name in table or f"{name}_env" in table:
            in_its_place = secrets_in([table.get(name), table.get(f"{name}_env")], self.env)
            return secret in self.before and secret not in in_its_place
        # Two routes may share a secret, which is then removed only from the one whose table no longer has it.
        return self.now[secret] < self.before[secret] and secret not in secrets_in(table, self.env)

    def _secrets_now_at(self, table: Mapping[str, Any], name: str) -> list[SecretStr]:
        from_variables = (self.env.get(variable, "") for variable in values_in(table.get(f"{name}_env")))
        given = [text for text in (*values_in(table.get(name)), *from_variables) if text.strip()]
        for text in given:
            keep_secret(text)
        return list(map(SecretStr, given)) or [_UNKNOWN_SECRET]
