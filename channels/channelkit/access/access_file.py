"""Reads and edits one bridge's access.json, the file that lists who may send messages.

The file is read again whenever it changes. It is never rewritten while it has a mistake.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from channelkit.access.policy import Policy, parse, validate, without_removed_senders
from channelkit.api.errors import Misconfigured
from channelkit.config.env_file import bridge_environment
from channelkit.config.files import WatchedFile, editing, read_text, replace_text
from channelkit.ipc.locations import bridge_folder, bridge_variable


class AccessFile(WatchedFile[Policy]):
    """The access.json of one bridge."""

    def __init__(self, bridge: str, env: Mapping[str, str]) -> None:
        self.folder = Path(bridge_folder(bridge, env))
        super().__init__(self.folder / "access.json", lambda text: validate(self._keys(text)[0], str(self.path)))
        self.static = bridge_environment(bridge, env).get(bridge_variable(bridge, "ACCESS_MODE")) == "static"
        """True if `<BRIDGE>_ACCESS_MODE` is `static`. The file is then read once and never written, so nobody
        can pair.
        """
        self._narrowed: Policy | None = None
        """While the file has a mistake, this is the last good policy without the senders that the file no
        longer lists.
        """
        self._narrowed_by: str | None = None
        """The text of the file from which `_narrowed` was worked out."""

    def current(self) -> Policy:
        """Returns the policy that applies now.

        While the file has a mistake, that is the last good policy, less any sender that the file no longer lists. If
        there has been no good policy, nobody is admitted.
        """
        if self.static and self._good:
            return self._good
        policy = self._last_good()
        if not policy:
            return Policy.model_validate({"dmPolicy": "disabled"})
        if self.problem and self._text != self._narrowed_by:
            self._narrowed_by = self._text
            with suppress(Misconfigured):
                self._narrowed = without_removed_senders(policy, self._keys(self._text)[0])
        if not self.problem:
            self._narrowed = None
            self._narrowed_by = None
        return self._narrowed or policy

    @contextmanager
    def changing(self) -> Iterator[dict[str, Any]]:
        """Locks the file, yields its content as a dict, and saves whatever the caller has changed in that.

        Keys that channelkit does not know are kept. Raises `Misconfigured` if the file or the result is invalid.
        """
        with editing(self.path):
            keys, strict = self._keys(read_text(self.path))
            validate(keys, str(self.path))
            before = json.dumps(keys)
            yield keys
            validate(keys, str(self.path))
            if json.dumps(keys) == before:
                return
            if not strict:
                # Saving drops comments, since the official plugins read only strict JSON. So the user's text is kept
                # beside it.
                replace_text(self.folder / "access.json.with-comments", read_text(self.path) or "")
            replace_text(self.path, json.dumps(keys, indent=2) + "\n")

    def _keys(self, text: str | None) -> tuple[dict[str, Any], bool]:
        """Returns the file's content, and whether it is strict JSON. A missing file counts as empty."""
        return ({}, True) if text is None else parse(text, str(self.path))


def section(keys: dict[str, Any], name: str) -> dict[str, Any]:
    """Returns the object under `name` in the file's content, and adds an empty one if there is none."""
    keys[name] = keys.get(name) or {}
    return keys[name]  # type: ignore[no-any-return]


def set_listed(keys: dict[str, Any], sender: str, listed: bool) -> None:
    """Adds a sender to the `allowFrom` list in `keys`, or removes them from it."""
    senders = [str(each).strip() for each in keys.get("allowFrom") or []]
    if listed:
        keys["allowFrom"] = list(dict.fromkeys([*senders, sender]))
    else:
        keys["allowFrom"] = [each for each in senders if each != sender]
