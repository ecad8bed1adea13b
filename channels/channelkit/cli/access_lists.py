"""Edits who may chat and who may approve on a bridge. The commands `access`, `setup` and `demo` share this."""

import contextlib
import os
from dataclasses import dataclass

from channelkit.access.access_file import AccessFile, set_listed
from channelkit.access.policy import EVERYONE
from channelkit.api.bridge import Bridge
from channelkit.api.errors import Misconfigured, Rejected
from channelkit.cli.terminal import say
from channelkit.config import registry
from channelkit.config.config_file import Config, ConfigFile


@dataclass(frozen=True, slots=True)
class BridgeAccess:
    """One bridge's access.json, and its approvers in config.toml."""

    bridge: Bridge
    config_file: ConfigFile

    @property
    def file(self) -> AccessFile:
        if not self.bridge.access_file:
            raise Rejected(f"{self.bridge.name} has no access.json: its senders are set in {self.config_file.path}")
        return AccessFile(self.bridge.name, os.environ)

    def approvers(self) -> tuple[str, ...]:
        """Returns the bridge's `approvers` setting."""
        return registry.read_approvers(self.bridge, self.config_file.current())

    def set_approver(self, sender: str, approves: bool) -> None:
        def changed(config: Config) -> dict[str, object]:
            listed = registry.read_approvers(self.bridge, config)
            others = [each for each in listed if each != sender]
            if (sender in listed) == approves:
                return {}
            return {"approvers": [*others, sender] if approves else others}

        # With nothing to change, nothing is written, since even an empty table would make the bridge count as
        # configured.
        if changed(self.config_file.current()):
            self.config_file.update(self.bridge.name, changed)

    def in_effect(self) -> set[str]:
        """Returns whom the bridge itself counts as approvers. It may have rules of its own, beyond the setting."""
        if type(self.bridge).approvers is not Bridge.approvers:
            with contextlib.suppress(Misconfigured):
                return set(registry.bind(self.bridge, self.config_file, os.environ).approvers())
        return set(self.approvers())

    def trusts(self, sender: str) -> bool:
        """Returns whether a bridge with no access.json has this sender. Its first senders are generated if it
        has none.
        """
        registry.write_first_settings(self.bridge, self.config_file, os.environ)
        return sender in self.bridge.trusted_senders()

    def one_id(self, text: str, *, of_a_room: bool = False) -> str:
        """Returns the text as the ID of one sender or room. Raises `Rejected` if it cannot be one on this bridge."""
        given = text.strip()
        if not given or given == EVERYONE or given.startswith("--") or "," in given or not given.isprintable():
            raise Rejected(f"{text!r} is not an ID: give exactly one")
        if not self.bridge.is_id(given, of_a_room=of_a_room):
            whose = "a group's" if of_a_room else "a sender's"
            raise Rejected(f"{text!r} is not an ID on {self.bridge.name}: give {whose} stable ID, and not a name")
        return given

    def allow(self, sender: str) -> None:
        with self.file.changing() as keys:
            set_listed(keys, sender, True)

    def done(self, text: str) -> None:
        """Prints that a change was made, with a warning if it will not apply at once."""
        if self.bridge.access_file and self.file.static:
            text += " Static mode is on, so access.json is read again only after `channelkit stop`."
        say(text)
