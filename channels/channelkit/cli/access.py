"""`channelkit access`, which shows and changes who may chat and who may approve on one bridge.

For a chat platform, the senders are in the bridge's access.json. For a bridge such as the webhook, each sender has a
token in config.toml. The approvers are always in config.toml. A running hub notices each change by itself.
"""

import json
import os
import secrets
import time
from typing import Any

import click

from channelkit.access import pairing
from channelkit.access.access_file import section, set_listed
from channelkit.access.policy import EVERYONE, Policy
from channelkit.api.bridge import Bridge, HasPage, IssuesTokens, Publishes
from channelkit.api.errors import Misconfigured, Rejected, Unavailable
from channelkit.cli import local_state
from channelkit.cli.access_lists import BridgeAccess
from channelkit.cli.hub_client import HubClient
from channelkit.cli.terminal import say
from channelkit.config import registry
from channelkit.config.config_file import Config, ConfigFile, installed, merge
from channelkit.ipc.locations import STANDALONE

SETTABLE = ("ackReaction", "replyToMode", "textChunkLimit", "chunkMode", "mentionPatterns")
_TAKE_ACCESS_AWAY = ("rotate", "remove")
"""A mistake elsewhere in config.toml does not stop these commands."""
# Telegram's group IDs start with a minus sign, which click would take for an option.
_TAKES_IDS = {"ignore_unknown_options": True}


@click.group(invoke_without_command=True)
@click.argument("name", metavar="BRIDGE")
@click.pass_context
def command(ctx: click.Context, name: str) -> None:
    """Show or change who may chat and who may approve. Changes apply at once."""
    config_file = local_state.editable_config(checked=ctx.invoked_subcommand not in _TAKE_ACCESS_AWAY)
    standalone = (local_state.home() / STANDALONE / registry.check_name(name)).is_dir()
    # A program that calls `channelkit.run` has a bridge whose class cannot be loaded here. A plain one stands in for
    # it.
    if name not in installed() and not config_file.or_defaults().factory(name) and standalone:
        bridge = Bridge()
        bridge.name = name
    else:
        bridge = registry.create(name, config_file)
    ctx.obj = BridgeAccess(bridge, config_file)
    if ctx.invoked_subcommand is None:
        _show(ctx.obj)


def _show(access: BridgeAccess) -> None:
    approvers = ", ".join(access.approvers()) or "nobody"
    if not access.bridge.access_file:
        senders = registry.bind(access.bridge, access.config_file, os.environ).trusted_senders()
        say(f"Senders: {', '.join(senders) or 'none yet'} (in {access.config_file.path})\nApprovers: {approvers}")
        return
    file = access.file
    policy = file.current()
    if file.problem:
        raise Misconfigured(file.problem)
    mode: str = policy.dm_policy
    if mode == "pairing" and (file.static or not access.bridge.pairing):
        mode = "allowlist"
    say(
        f"File: {file.path}\nPolicy: {mode}\n"
        f"Allowed: {', '.join(policy.allow_from) or 'nobody'}\nApprovers: {approvers}"
    )
    for group, rules in policy.groups.items():
        senders = ", ".join(rules.allow_from).replace(EVERYONE, "every member") or "those allowed above"
        say(f"Group {group}: {senders}; {'a mention is required' if rules.require_mention else 'no mention needed'}")
    for code, entry in pairing.waiting(policy.pending, time.time()).items():
        say(f"Waiting to pair: {code}, from {entry.sender_id}")


@command.command()
@click.argument("code")
@click.pass_obj
def pair(access: BridgeAccess, code: str) -> None:
    """Admit the sender who was given CODE."""
    sender = pairing.settle_code(access.file, code, time.time(), admit=True)
    access.done(
        f"{sender} may now chat. To let them approve too: channelkit access {access.bridge.name} approver add {sender}"
    )


@command.command()
@click.argument("code")
@click.pass_obj
def deny(access: BridgeAccess, code: str) -> None:
    """Discard a pairing code."""
    access.done(f"{pairing.settle_code(access.file, code, time.time(), admit=False)} was not admitted.")


@command.command(context_settings=_TAKES_IDS)
@click.argument("sender", metavar="ID")
@click.pass_obj
def allow(access: BridgeAccess, sender: str) -> None:
    """Let a sender chat. For the webhook, this makes their token."""
    sender = access.one_id(sender)
    if not isinstance(access.bridge, IssuesTokens):
        access.allow(sender)
        access.done(f"{sender} may now chat.")
    elif access.trusts(sender):
        say(f"{sender} has a token already. To replace it: channelkit access {access.bridge.name} rotate {sender}")
    else:
        access.set_approver(sender, False)  # An earlier sender of the same name may still be listed as an approver.
        _issue_token(access.bridge, access.config_file, sender)


@command.command(context_settings=_TAKES_IDS)
@click.argument("sender", metavar="[NAME]", default="", type=str.strip)
@click.pass_obj
def rotate(access: BridgeAccess, sender: str) -> None:
    """Replace a token. The old one stops working at once."""
    if access.bridge.access_file:
        raise Rejected(f"for a new bot token, run `channelkit setup {access.bridge.name}`")
    known = _token_holders(access.bridge, access.config_file)
    if not sender and len(known) == 1:
        sender = known[0]
    if sender not in known:
        raise Rejected(f"name one of its senders: {', '.join(known) or 'it has none yet'}")
    _issue_token(access.bridge, access.config_file, sender)


@command.command(context_settings=_TAKES_IDS)
@click.argument("sender", metavar="ID", type=str.strip)
@click.pass_obj
def remove(access: BridgeAccess, sender: str) -> None:
    """Stop a sender from chatting and approving, in groups too. For the webhook, this revokes their token."""
    was_approver = sender in access.approvers()
    access.set_approver(sender, False)
    if not access.bridge.access_file and was_approver:
        say(f"{sender} can no longer approve.")
    if isinstance(access.bridge, IssuesTokens):
        if sender not in _token_holders(access.bridge, access.config_file):
            raise Rejected(f"{access.bridge.name} has no sender {sender}")
        _save_token(access.bridge, access.config_file, sender, None)
        say(f"{sender} is removed, and its token no longer works.")
        return
    before = access.file.current()
    with access.file.changing() as keys:
        for listing in (keys, *(keys.get("groups") or {}).values()):
            if listing.get("allowFrom"):
                set_listed(listing, sender, False)
    named = [name for name, rules in before.groups.items() if sender in rules.allow_from]
    if not (was_approver or named or sender in before.allow_from):
        say(f"{sender} was not listed.")
    else:
        access.done(f"{sender} is removed.")
    for name, rules in access.file.current().groups.items():
        if EVERYONE in rules.allow_from:
            say(f"The group {name} still admits every member.")
        elif name in named and not rules.allow_from:
            say(f"The group {name} now has no list of its own, so it admits those on the bridge's allowlist.")


@command.command()
@click.argument("mode", type=click.Choice(["pairing", "allowlist", "disabled"]))
@click.pass_obj
def policy(access: BridgeAccess, mode: str) -> None:
    """Answer strangers with a pairing code, ignore them, or admit nobody at all."""
    with access.file.changing() as keys:
        keys["dmPolicy"] = mode
    access.done(f"The policy is {mode}.")


@command.group()
def group() -> None:
    """Add or remove a group or channel."""


@group.command("add", context_settings=_TAKES_IDS)
@click.argument("room", metavar="ID")
@click.option("--no-mention", is_flag=True, help="Pass on messages that do not mention the bot.")
@click.option("--allow", "senders", default="", metavar="ID,ID", help="Who may speak there; * admits every member.")
@click.pass_obj
def add_group(access: BridgeAccess, room: str, no_mention: bool, senders: str) -> None:
    """Listen in a group. Without --allow, only the bridge's allowlist may speak there."""
    room = access.one_id(room, of_a_room=True)
    listed = [each if each == EVERYONE else access.one_id(each) for each in senders.replace(",", " ").split()]
    with access.file.changing() as keys:
        section(section(keys, "groups"), room).update(requireMention=not no_mention, allowFrom=listed)
    who = "every member" if EVERYONE in listed else ", ".join(listed) or "those on the bridge's allowlist"
    access.done(f"The group {room} admits {who}.")


@group.command("rm", context_settings=_TAKES_IDS)
@click.argument("room", metavar="ID")
@click.pass_obj
def remove_group(access: BridgeAccess, room: str) -> None:
    """Stop listening in a group."""
    with access.file.changing() as keys:
        if room not in (keys.get("groups") or {}):
            raise Rejected(f"{room} is not a listed group")
        del keys["groups"][room]
    access.done(f"The group {room} is removed.")


@command.command("set")
@click.argument("key", type=click.Choice(SETTABLE), metavar="KEY")
@click.argument("text", metavar="VALUE")
@click.pass_obj
def set_key(access: BridgeAccess, key: str, text: str) -> None:
    """Set ackReaction, replyToMode, textChunkLimit, chunkMode or mentionPatterns (a JSON list, or one pattern)."""
    value: Any = int(text) if key == "textChunkLimit" and text.isdecimal() else text
    if key == "mentionPatterns":
        try:
            if text.lstrip().startswith(('["', "[]", "[ ")):
                value = json.loads(text)
            else:
                value = [text] if text else []
            patterns = Policy.model_validate({key: value}).patterns
        except ValueError:
            raise Rejected('mentionPatterns takes a JSON list of strings, such as ["^hey claude"]') from None
        broken = [pattern for pattern in value if pattern not in patterns]
        if broken:
            raise Rejected(f"{broken[0]!r} is not a valid regular expression, or is too large")
    with access.file.changing() as keys:
        keys[key] = value
    access.done(f"{key} is set.")


@command.group()
def approver() -> None:
    """Add or remove an approver. Whoever can approve can run commands on this machine."""


@approver.command("add", context_settings=_TAKES_IDS)
@click.argument("sender", metavar="ID")
@click.pass_obj
def add_approver(access: BridgeAccess, sender: str) -> None:
    """Let a sender chat, and answer permission prompts."""
    sender = access.one_id(sender)
    if isinstance(access.bridge, Publishes):
        raise Rejected(f"nobody can approve on {access.bridge.name}, where strangers read")
    if access.bridge.access_file:
        access.allow(sender)
    elif not access.trusts(sender):
        raise Rejected(
            f"{access.bridge.name} has no sender {sender}; `channelkit access {access.bridge.name} allow` adds one"
        )
    before = access.in_effect()
    listed = sender in access.approvers()
    access.set_approver(sender, True)
    # A bridge may have rules of its own, under which the new entry has no effect.
    if not listed and sender not in before and access.in_effect() == before:
        access.set_approver(sender, False)
        raise Rejected(f"{sender} may chat, but {access.bridge.name} does not let them approve; see its documentation")
    access.done(f"{sender} may now approve tool calls, and so run commands on this machine.")


@approver.command("rm", context_settings=_TAKES_IDS)
@click.argument("sender", metavar="ID", type=str.strip)
@click.pass_obj
def remove_approver(access: BridgeAccess, sender: str) -> None:
    """Stop a sender from approving. They may still chat."""
    was_approver = sender in access.approvers()
    access.set_approver(sender, False)
    if sender in access.in_effect():
        raise Rejected(f"{sender} still approves, through the entry {', '.join(access.approvers())}; remove that")
    say(f"{sender} can no longer approve." if was_approver else f"{sender} was not an approver.")


approver.add_command(remove_approver, "remove")


def _token_holders(bridge: Bridge, config_file: ConfigFile) -> list[str]:
    """Returns the senders of a bridge that knows them by their tokens."""
    bridge.settings = registry.read_known_settings(bridge, config_file.current().table(bridge.name))
    return list(bridge.trusted_senders())


def _issue_token(bridge: Bridge, config_file: ConfigFile, sender: str) -> None:
    """Gives a sender a new token, in place of any earlier one, and tells the user."""
    token = secrets.token_urlsafe(24)
    _save_token(bridge, config_file, sender, token)
    if isinstance(bridge, HasPage):
        say(f"Every browser is signed out, and scripts need the new token from {config_file.path}.")
        say(bridge.welcome() or bridge.page())
    else:
        say(f"The token of {sender} is now:\n  {token}")


def _save_token(bridge: Bridge, config_file: ConfigFile, sender: str, token: str | None) -> None:
    """Saves a sender's token or, with None, removes it. Returns once a running hub has stopped taking the old one."""
    if not isinstance(bridge, IssuesTokens):
        raise Rejected(f"{bridge.name} has no tokens to change; see its documentation")

    def changed(config: Config) -> dict[str, object]:
        table = config.table(bridge.name)
        bridge.settings = registry.read_known_settings(bridge, table)
        values = dict(bridge.with_token(sender, token))
        merge(table, values)
        bridge.settings = registry.read_known_settings(bridge, table)
        bridge.env = os.environ
        return values

    config_file.update(bridge.name, changed)
    try:
        client = HubClient.if_running()
    except Unavailable as error:
        raise Unavailable(f"saved, but the old token works until the hub has stopped: {error}") from None
    if client:
        with client:
            applied = client.ask("apply", bridge=bridge.name)
        problem = applied["problem"]
        if problem:
            raise Misconfigured(f"saved, but the old token works until you run `channelkit stop`: {problem}")
        warning = applied.get("warning")
        if warning:
            say(f"Warning: nobody can approve until you correct this: {warning}")
