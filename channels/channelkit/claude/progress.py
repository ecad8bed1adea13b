"""One message that follows a long turn. It shows tool names, never their arguments."""

import contextlib
import json

from channelkit.api.bridge import Edits
from channelkit.api.errors import Unavailable
from channelkit.api.messages import Outgoing
from channelkit.approvals.cards import one_line
from channelkit.hub.wiring import Engine
from channelkit.sessions.session import Session, Turn
from channelkit.store.database import IN_LIST

LONG_TURN_S = 15
BETWEEN_EDITS_S = 5
MOST_NAMES = 6


async def show_progress(engine: Engine, session: Session, turn: Turn) -> None:
    batches: dict[tuple[str, str], int] = {}
    shown, wait_s, running = "", LONG_TURN_S, True
    while running:
        with contextlib.suppress(TimeoutError):
            async with engine.clock.timeout(wait_s):
                await turn.ended.wait()
        wait_s = BETWEEN_EDITS_S
        running = session.turn is turn and session.present and session.in_turn(engine.clock.now())
        text = _summary(engine, session, turn, running)
        if text != shown and turn.tools and session.memory.channel_on:
            shown = text
            with contextlib.suppress(Unavailable):
                _show(engine, session, turn, batches, text, running)


def _summary(engine: Engine, session: Session, turn: Turn, running: bool) -> str:
    common = turn.tools.most_common(MOST_NAMES)
    names = [one_line(name.rpartition("__")[2], 40) + (f" ×{count}" if count > 1 else "") for name, count in common]
    label = f"[{session.name}] " if engine.sessions.several() else ""
    status = "Working" if running else "Finished" if turn.ended.is_set() else "No more news of this turn"
    return f"{label}{status}: {', '.join(names)}{', …' * (len(turn.tools) > MOST_NAMES)}"


def _show(
    engine: Engine, session: Session, turn: Turn, batches: dict[tuple[str, str], int], text: str, running: bool
) -> None:
    chats = engine.db.rows(
        f"SELECT DISTINCT bridge, chat FROM events WHERE seq {IN_LIST} AND chat != ''", json.dumps(list(turn.awaited))
    )
    for bridge, chat in chats:
        handle, message = engine.slots.get(bridge), Outgoing(chat, text, kind="progress")
        if batch := batches.get((bridge, chat)):
            for row in engine.outbox.batch(batch):
                if row["state"] != "failed":
                    engine.outbox.revise(row, message)
        elif running and handle and handle.has(Edits):
            batches[bridge, chat] = engine.outbox.add(handle, [message], session=session.seq)
