"""Revokes tokens while config.toml has a mistake.

The hub keeps its last good settings until the mistake is corrected. But the same edit may have removed or replaced a
token that has leaked, and that must not wait. So a secret stops working once it has gone from its place in the file.
The exception is a secret that has only moved, as it does when the mistake is in the name of its key or its table.
"""

import secrets
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import SecretStr

from channelkit.api.redaction import keep_secret
from channelkit.config.tables import Table

T = TypeVar("T", bound=Table)

# Where a setting must have a secret and the user has removed it, this takes its place. Nobody knows it, so it admits
# nobody.
_UNKNOWN_SECRET = SecretStr(secrets.token_hex(32))


def values_in(document: object) -> Iterator[str]:
    """Yields every string and number in a parsed settings file, however deeply it is nested."""
    if isinstance(document, Mapping | list):
        for inner in document.values() if isinstance(document, Mapping) else document:
            yield from values_in(inner)
    elif type(document) in (str, int):  # `token = false` must not make "False" a token.
        yield str(document).strip()


def secrets_in(document: object, env: Mapping[str, str]) -> Counter[str]:
    """Counts whatever the file could be giving as a secret: each of its values, and each variable that one of them
    names.
    """
    written = list(values_in(document))
    return Counter([*written, *(env[name].strip() for name in written if name in env)])


@dataclass(frozen=True, slots=True)
class Revocations:
    """Compares the last good file with the present one, to find the secrets that the user has removed."""

    before: Counter[str]
    """The result of `secrets_in` for the last good file."""
    now: Counter[str]
    """The result of `secrets_in` for the present file."""
    env: Mapping[str, str]

    def applied_to(self, settings: T, written: object) -> T:
        """Returns the settings, with each removed secret replaced by whatever the present file has in its place.

        `written` is the present file's table for these settings. It has not been checked, so it may be anything.
        """
        table = written if isinstance(written, Mapping) else {}
        changes = {name: self._value(value, table, name) for name, value in settings}
        return settings.model_copy(
            update={name: new for name, new in changes.items() if new != getattr(settings, name)}
        )

    def _value(self, value: Any, table: Mapping[str, Any], name: str) -> Any:
        """Returns what one setting becomes. `table[name]` is what the present file has for it."""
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
        # The key has gone. That is a removal only if the whole file now has the secret fewer times, and this table no
        # longer has it. Two routes may share a secret, and it is then removed only from the one that has lost it.
        return self.now[secret] < self.before[secret] and secret not in secrets_in(table, self.env)

    def _secrets_now_at(self, table: Mapping[str, Any], name: str) -> list[SecretStr]:
        """Returns the secrets that the present file gives for a key, or one that nobody knows if it gives none."""
        from_variables = (self.env.get(variable, "") for variable in values_in(table.get(f"{name}_env")))
        given = [text for text in (*values_in(table.get(name)), *from_variables) if text.strip()]
        for text in given:
            keep_secret(text)
        return list(map(SecretStr, given)) or [_UNKNOWN_SECRET]
