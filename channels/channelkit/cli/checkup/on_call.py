"""`doctor`'s checks of the chats that escalations and schedules write to.

Nothing else would show a mistake in one of those until the night when it matters.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Sends
from channelkit.api.errors import ChannelError, Misconfigured
from channelkit.api.guide import Finding
from channelkit.api.messages import Room
from channelkit.cli import local_state
from channelkit.cli.checkup.bridges import handle_outside_the_hub
from channelkit.clock import dated
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile
from channelkit.config.schedule_settings import next_run


def escalations(config_file: ConfigFile, names: Sequence[str]) -> Iterator[Finding]:
    """Checks each chat that these bridges name in `escalate_to`."""
    chat_ids = dict[str, None]()
    for name in names:
        with suppress(ChannelError):  # The bridge's own section reports that.
            chat_ids |= dict.fromkeys(_handle(name, config_file).bridge.escalation_chats())
    for chat_id in chat_ids:
        try:
            handle, whose = _look_up(chat_id, config_file)
        except ChannelError as error:
            yield Finding("warning", f"escalate_to names {chat_id}, which cannot be told: {error}", _remedy(chat_id))
            continue
        approvers = gate.last_known_approvers(handle)
        if isinstance(whose, Room):
            can_acknowledge = any(gate.admits(handle, each, whose) for each in approvers)
        else:
            can_acknowledge = whose in approvers
        if can_acknowledge:
            yield Finding("ok", f"escalate_to names {chat_id}, where an approver can acknowledge")
        else:
            remedy = (
                f"Run `channelkit access {handle.name} approver add ID` for someone there, but only if that person may "
                "also allow commands on this machine"
            )
            yield Finding("warning", f"escalate_to names {chat_id}, where nobody can acknowledge", remedy)


def schedules(config_file: ConfigFile) -> Iterator[Finding]:
    """Says when each schedule next runs, and checks its chat."""
    for name, settings in config_file.or_defaults().schedules.items():
        due_at = next_run(settings.cron, time.time())
        yield Finding("ok", f"{name} next runs on {dated(due_at or 0)}, or as soon after that as a hub is running")
        try:
            if settings.reply_to:
                _look_up(settings.reply_to, config_file)
        except ChannelError as error:
            text = f"{name} has the reply_to {settings.reply_to}, which cannot be told: {error}"
            yield Finding("warning", text, _remedy(settings.reply_to))


def _remedy(chat_id: str) -> str:
    return f"Check it for a typing mistake. `channelkit access {chat_id.partition(':')[0]}` lists who is allowed"


def _handle(name: str, config_file: ConfigFile) -> BridgeHandle:
    bridge = registry.bind(registry.create(name, config_file), config_file, os.environ)
    return handle_outside_the_hub(bridge, config_file)


def _look_up(chat_id: str, config_file: ConfigFile) -> tuple[BridgeHandle, str | Room]:
    """Returns a chat's bridge, and the sender or the room that the chat belongs to. Raises if it is not admitted.

    Only a running bridge can ask its platform whose a chat is. So this goes by the chats that the hub has heard from,
    and otherwise by the address itself.
    """
    name, _, chat = chat_id.partition(":")
    handle = _handle(name, config_file)
    if not handle.has(Sends):
        raise Misconfigured(f"the {name} bridge cannot send messages")
    with local_state.reading() as store:
        known = store.chats.get(name, chat) if store else None
    if known:
        whose = known.owner
    elif gate.admits(handle, chat):
        whose = chat
    else:
        whose = Room(chat, parent=chat.rpartition("/")[0])
    if not gate.may_write_to(handle, whose):
        raise Misconfigured("it is neither an allowed sender nor an allowed group")
    return handle, whose
