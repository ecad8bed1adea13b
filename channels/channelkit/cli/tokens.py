"""Tokens, for `channelkit access` on a bridge that has no access.json."""

import os
import secrets

from channelkit.api.bridge import Bridge, HasPage, IssuesTokens
from channelkit.api.errors import Misconfigured, Rejected, Unavailable
from channelkit.cli.remote import Remote
from channelkit.cli.terminal import say
from channelkit.config import registry
from channelkit.config.config_file import Config, ConfigFile, merge


def senders(bridge: Bridge, config_file: ConfigFile) -> list[str]:
    bridge.settings = registry.read_known_settings(bridge, config_file.current().table(bridge.name))
    return list(bridge.trusted_senders())


def issue(bridge: Bridge, config_file: ConfigFile, sender: str) -> None:
    _save(bridge, config_file, sender, token := secrets.token_urlsafe(24))
    if isinstance(bridge, HasPage):
        say(f"Every browser is signed out, and scripts need the new token from {config_file.path}.")
        say(bridge.welcome() or bridge.page())
    else:
        say(f"The token of {sender} is now:\n  {token}")


def revoke(bridge: Bridge, config_file: ConfigFile, sender: str) -> None:
    _save(bridge, config_file, sender, None)
    say(f"{sender} is removed, and its token no longer works.")


def _save(bridge: Bridge, config_file: ConfigFile, sender: str, token: str | None) -> None:
    if not isinstance(bridge, IssuesTokens):
        raise Rejected(f"{bridge.name} has no tokens to change; see its documentation")

    def changed(config: Config) -> dict[str, object]:
        bridge.settings = registry.read_known_settings(bridge, table := config.table(bridge.name))
        merge(table, values := dict(bridge.with_token(sender, token)))
        bridge.settings, bridge.env = registry.read_known_settings(bridge, table), os.environ
        return values

    config_file.update(bridge.name, changed)
    try:
        remote = Remote.if_running()
    except Unavailable as error:
        raise Unavailable(f"saved, but the old token works until the hub has stopped: {error}") from None
    if remote:
        with remote:
            applied = remote.ask("apply", bridge=bridge.name)
        if problem := applied["problem"]:
            raise Misconfigured(f"saved, but the old token works until you run `channelkit stop`: {problem}")
        if warning := applied.get("warning"):
            say(f"Warning: nobody can approve until you correct this: {warning}")
