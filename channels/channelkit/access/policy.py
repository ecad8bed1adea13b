"""Parses and checks the content of access.json, which has the format of Anthropic's official plugins.

The file says who may send messages, in private and in each group, and what counts as mentioning the bot.
"""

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
from channelkit.config.tables import describe

EVERYONE = "*"
# These limits keep the user's mention patterns from stalling the hub.
PATTERN_TIMEOUT_S = 0.05
ALL_PATTERNS_TIMEOUT_S = 0.5
MOST_PATTERNS = 100
LONGEST_PATTERN = 1000
MOST_REPEATS = 2000


def _as_id(value: object) -> object:
    """Reads an ID that the user wrote as a number, or with spaces around it, as a plain string."""
    return str(value) if type(value) is int else value.strip() if isinstance(value, str) else value


Id = Annotated[str, BeforeValidator(_as_id)]


class _Keys(BaseModel):
    """The base for the file's objects. Their keys are in camel case, and a null counts as a missing key."""

    model_config = ConfigDict(alias_generator=to_camel, frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_unset(cls, keys: Any) -> Any:
        return {key: value for key, value in keys.items() if value is not None} if isinstance(keys, dict) else keys


class GroupPolicy(_Keys):
    """The rules for one group chat. With an empty `allow_from`, those who may write in private may write here."""

    require_mention: bool = True
    allow_from: list[Id] = []


class PendingPairing(_Keys):
    """A pairing code that a stranger has been told. Its times are in milliseconds, and `replies` counts the
    tellings.
    """

    sender_id: Id
    chat_id: Id = ""
    created_at: float = 0
    expires_at: float = 0
    replies: int = 1


class Policy(_Keys):
    """A whole access.json. docs/reference/access.md describes its keys."""

    dm_policy: Literal["pairing", "allowlist", "disabled"] = "pairing"
    allow_from: list[Id] = []
    groups: dict[str, GroupPolicy] = {}
    pending: dict[str, PendingPairing] = {}
    mention_patterns: list[str] = []
    ack_reaction: str = ""
    reply_to_mode: Literal["first", "off", "all"] = "first"
    text_chunk_limit: int = Field(0, ge=0)
    chunk_mode: Literal["length", "newline"] = "newline"

    @cached_property
    def patterns(self) -> dict[str, Any]:
        """The compiled mention patterns, by their text. One that is invalid or too large is skipped."""
        import regex

        compiled = {}
        for pattern in filter(_is_small, self.mention_patterns[:MOST_PATTERNS]):
            with contextlib.suppress(regex.error, RecursionError):
                compiled[pattern] = regex.compile(pattern, regex.IGNORECASE)
        return compiled

    def matches_mention(self, text: str) -> bool:
        """Returns whether any mention pattern matches. This may block, so call it from a thread."""
        for pattern in self.patterns.values():
            with contextlib.suppress(TimeoutError):
                timeout_s = min(PATTERN_TIMEOUT_S, ALL_PATTERNS_TIMEOUT_S / len(self.patterns))
                if pattern.search(text, timeout=timeout_s, concurrent=True):
                    return True
        return False


def _is_small(pattern: str) -> bool:
    """Returns whether a pattern is cheap enough to compile.

    The compiler writes out every repeat such as `{100}`, so the repeats of nested groups multiply.
    """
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
    """Returns the file's content, and whether it is strict JSON, which can be saved again without losing anything.

    Comments and trailing commas are accepted. `name` is the file's path, for error messages.
    """
    try:
        try:
            keys = json.loads(text, object_pairs_hook=_unique_keys)
            strict = True
        except json.JSONDecodeError:
            import json5

            keys = json5.loads(text, object_pairs_hook=_unique_keys)
            strict = False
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
    """Returns the last good policy, less every sender that `keys` no longer lists.

    `keys` is the content of a file that has a mistake. It can take access away, but never adds anyone.
    """
    still_listed = set(_listed_in(keys))
    allow_from = [sender for sender in policy.allow_from if sender in still_listed and sender != EVERYONE]
    written_groups = keys.get("groups")
    groups = {}
    for room, group in policy.groups.items():
        written = written_groups.get(room) if isinstance(written_groups, dict) else None
        if written is None:
            continue
        # A group with no list of its own uses the bridge's list.
        before = group.allow_from or allow_from
        now = _listed_in(written) or allow_from
        if EVERYONE in before:
            senders = now
        else:
            senders = [each for each in before if each in now or EVERYONE in now]
        if senders:
            groups[room] = group.model_copy(update={"allow_from": senders})
    dm_policy = "disabled" if keys.get("dmPolicy") == "disabled" else policy.dm_policy
    return policy.model_copy(update={"dm_policy": dm_policy, "allow_from": allow_from, "groups": groups})


def _listed_in(written: object) -> list[str]:
    """Returns the senders in an `allowFrom` list, however wrongly it is written."""
    return list(values_in(written.get("allowFrom") if isinstance(written, dict) else written))
