"""Records that someone is owed a notice whose text is already known. `dispatcher.py` then sends it.

Call each function inside `Store.commit`, so that the notice is stored together with whatever caused it.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict

from channelkit.api.messages import Button
from channelkit.masking import masked
from channelkit.store.notices import NoticeRow
from channelkit.store.outbox import SendGate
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
    gate: SendGate = "chat",
    session: int | None = None,
    topic: str = "",
    buttons: Sequence[Button] = (),
    silent: bool = False,
    link: str = "",
) -> None:
    """Stores a notice. Its text is sent as it is, with credentials masked, as soon as the outbox has room.

    - `audience` is a chat's ID, or one of the groups in `store/notices.py`.
    - With a `subject`, the same reason is owed to the same audience only once, until that subject is forgotten.
    - `gate` is the check that the notice must pass when it is sent.
    - With a `session`, the notice names that session where needed, and a reply to the notice goes there.
    - A `silent` notice arrives without a notification, where the platform allows that.
    - A `link` follows the text, and is not masked.
    """
    seq = store.next_seq()
    notice = NoticeRow(
        subject=storable(subject) or f"notice {seq}",
        reason=reason,
        audience=audience,
        due_at=store.clock.steady(),
        seq=seq,
        text=storable(f"{masked(text)}\n{link}" if link else masked(text)),
        gate=gate,
        session=session,
        topic=topic,
        buttons=json.dumps(list(map(asdict, buttons))),
        silent=silent,
    )
    store.notices.add(notice)


def respond(
    store: Store, bridge: str, chat: str, text: str, *, gate: SendGate = "chat", buttons: Sequence[Button] = ()
) -> None:
    """Owes the answer to something that a person has just sent, such as a command.

    Anyone who can write could provoke these without end. So while a chat's queue is full, only its newest few are kept.
    """
    if chat:
        owe(store, RESPONSE, f"{bridge}:{chat}", text, gate=gate, buttons=buttons)
