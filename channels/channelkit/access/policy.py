"""The contents of access.json, in the official plugins' format."""

import contextlib
import json
import math
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from channelkit.api.errors import Misconfigured
from channelkit.config.revocations import values_in
from channelkit.config.settings import describe

EVERYONE = "*"
PATTERN_TIMEOUT_S = 0.05
ALL_PATTERNS_TIMEOUT_S = 0.5
MOST_PATTERNS = 100
LONGEST_PATTERN = 1000
MOST_REPEATS = 2000


def _as_id(value: object) -> object:
    return str(value) if type(value) is int else value.strip() if isinstance(value, str) else value


Id = Annotated[str, BeforeValidator(_as_id)]


class _Keys(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_unset(cls, keys: Any) -> Any:
        return {key: value for key, value in keys.items() if value is not None} if isinstance(keys, dict) else keys


class Group(_Keys):
    require_mention: bool = True
    allow_from: list[Id] = []


class Pending(_Keys):
    sender_id: Id
    chat_id: Id = ""
    created_at: float = 0
    expires_at: float = 0
    replies: int = 1


class Policy(_Keys):
    dm_policy: Literal["pairing", "allowlist", "disabled"] = "pairing"
    allow_from: list[Id] = []
    groups: dict[str, Group] = {}
    pending: dict[str, Pending] = {}
    mention_patterns: list[str] = []
    ack_reaction: str = ""
    reply_to_mode: Literal["first", "off", "all"] = "first"
    text_chunk_limit: int = Field(0, ge=0)
    chunk_mode: Literal["length", "newline"] = "newline"

    @cached_property
    def patterns(self) -> dict[str, Any]:
        """The mention patterns that compile, within bounds. The rest are skipped, as the official plugins do."""
        import regex

        compiled = {}
        for pattern in filter(_is_small, self.mention_patterns[:MOST_PATTERNS]):
            with contextlib.suppress(regex.error, RecursionError):
                compiled[pattern] = regex.compile(pattern, regex.IGNORECASE)
        return compiled

    def matches_mention(self, text: str) -> bool:
        """It may block, so call it from a thread."""
        for pattern in self.patterns.values():
            with contextlib.suppress(TimeoutError):
                timeout_s = min(PATTERN_TIMEOUT_S, ALL_PATTERNS_TIMEOUT_S / len(self.patterns))
                if pattern.search(text, timeout=timeout_s, concurrent=True):
                    return True
        return False


def _is_small(pattern: str) -> bool:
    """Compiling writes a counted repeat out, so those of groups multiply."""
    if len(pattern) > LONGEST_PATTERN:
        return False
    repeats = [(of_group, max(int(count), 1)) for of_group, count in re.findall(r"(\)\s*)?\{(\d+)", pattern)]
    inner = max(sum(count for of_group, count in repeats if not of_group), 1)
    return inner * math.prod(count for of_group, count in repeats if of_group) <= MOST_REPEATS


def _unique_keys(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for name, value in pairs:
        if name in keys:
            raise ValueError(f"the key {name!r} appears twice")
        keys[name] = value
    return keys


def parse(text: str, name: str) -> tuple[dict[str, Any], bool]:
    """The file's keys, and whether it is strict JSON, which can be saved again without losing anything."""
    try:
        try:
            keys, strict = json.loads(text, object_pairs_hook=_unique_keys), True
        except json.JSONDecodeError:
            import json5

            keys, strict = json5.loads(text, object_pairs_hook=_unique_keys), False
    except RecursionError:
        raise Misconfigured(f"{name} is nested too deeply") from None
    except ValueError as error:
        cause = (
            str(error).replace("<string>:", "line ") if text.strip() else "line 1: it is empty; write {} or delete it"
        )
        raise Misconfigured(f"{name} is not valid JSON: {cause}") from None
    if not isinstance(keys, dict):
        raise Misconfigured(f"{name} must hold a JSON object")
    return keys, strict


def validate(keys: dict[str, Any], name: str) -> Policy:
    try:
        return Policy.model_validate(keys)
    except ValidationError as error:
        raise Misconfigured(f"{name}: {describe(error)}") from None


def without_removed_senders(policy: Policy, keys: dict[str, Any]) -> Policy:
    """The last good policy, less whoever a file with a mistake in it no longer lists. Nobody is added."""
    still_listed = set(_listed_in(keys))
    allow_from = [sender for sender in policy.allow_from if sender in still_listed and sender != EVERYONE]
    written_groups = keys.get("groups")
    groups = {}
    for room, group in policy.groups.items():
        written = written_groups.get(room) if isinstance(written_groups, dict) else None
        if written is None:
            continue
        # A group with no list of its own has the bridge's.
        before, now = group.allow_from or allow_from, _listed_in(written) or allow_from
        senders = now if EVERYONE in before else [each for each in before if each in now or EVERYONE in now]
        if senders:
            groups[room] = group.model_copy(update={"allow_from": senders})
    dm_policy = "disabled" if keys.get("dmPolicy") == "disabled" else policy.dm_policy
    return policy.model_copy(update={"dm_policy": dm_policy, "allow_from": allow_from, "groups": groups})


def _listed_in(written: object) -> list[str]:
    return list(values_in(written.get("allowFrom") if isinstance(written, dict) else written))
