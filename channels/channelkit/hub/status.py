"""What `channelkit status --json` prints while a hub runs."""

import os
from typing import Any

from channelkit import __version__
from channelkit.access import gate
from channelkit.api.redaction import redact
from channelkit.config.registry import LOCAL
from channelkit.hub.wiring import Engine
from channelkit.sessions.session import Session
from channelkit.store import events


def status(engine: Engine) -> dict[str, Any]:
    db = engine.db
    since = events.oldest_waiting_since(db)
    return {
        "hub": {
            "pid": os.getpid(),
            "version": __version__,
            "problem": redact(db.problem or engine.config_file.problem),
        },
        "bridges": [
            {
                "name": handle.name,
                "state": handle.state,
                "detail": redact(handle.problem or handle.detail),
                "approvers": len(gate.approvers(handle)),
            }
            for handle in engine.slots.values()
            if handle.name != LOCAL
        ],
        "sessions": [
            {
                "name": session.name,
                "state": session.state,
                "cwd": session.memory.cwd,
                "detail": _detail(session),
                "bridges": session.memory.serves,
                "hooks": session.memory.has_hooks,
                "channel_on": session.memory.channel_on,
            }
            for session in engine.sessions
            if session.present
        ],
        "events": events.counts(db),
        "oldest_waiting_s": round(max(engine.clock.now() - since, 0)) if since else 0,
        "open_prompts": db.value("SELECT count(*) FROM prompts WHERE NOT final AND closed_at IS NULL"),
        "queued_messages": db.value("SELECT count(*) FROM outbox WHERE state = 'queued'"),
    }


def _detail(session: Session) -> str:
    if not session.connections:
        return "reconnecting"
    if session.state == "unresponsive":
        return "it was sent events and shows no sign of them; run `channelkit doctor`"
    return session.detail
