"""Records that someone is owed a notice whose words are already known. Everything here works within a change."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from channelkit.api.messages import Button
from channelkit.masking import masked
from channelkit.store.notices import NoticeRow
from channelkit.store.outbox import Audience
from channelkit.store.store import Store
from channelkit.store.table import storable

RESPONSE = "response"


def owe(
    store: Store,
    reason: str,
    audience: str,
    text: str,
    *,
    subject: str = "",
    gate: Audience = "chat",
    session: int | None = None,
    topic: str = "",
    buttons: Sequence[Button] = (),
) -> None:
    """The text is sent as it is, with credentials masked, as soon as the outbox has room for it.

    `audience` is a chat's ID, or a group from `store.notices`. A notice with a `subject` is owed only once, until that
    subject is forgotten. A notice with a `session` names its project where needed, and a reply to it goes there.
    """
    seq, listed = store.next_seq(), json.dumps(list(map(asdict, buttons)))
    what = storable(subject) or f"notice {seq}", reason, audience
    store.notices.add(NoticeRow(*what, store.clock.steady(), seq, storable(masked(text)), gate, session, topic, listed))


def respond(
    store: Store, bridge: str, chat: str, text: str, *, gate: Audience = "chat", buttons: Sequence[Button] = ()
) -> None:
    """Answer something that a person has just sent, such as a command.

    Anyone who can write could provoke these without end. So while a chat's queue is full, only its newest few are kept.
    """
    if chat:
        owe(store, RESPONSE, f"{bridge}:{chat}", text, gate=gate, buttons=buttons)
