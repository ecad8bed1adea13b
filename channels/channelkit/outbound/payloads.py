"""An outgoing message as the outbox stores it."""

import json
from dataclasses import asdict
from pathlib import Path

from channelkit.api.messages import Button, Outgoing, Prompt, Span
from channelkit.store.admission import storable


def dump(message: Outgoing) -> str:
    fields = {name: value for name, value in asdict(message).items() if value and name not in ("chat", "key")}
    return storable(json.dumps(fields, default=str, ensure_ascii=False))


def load(payload: str, chat: str = "", key: str = "") -> Outgoing:
    fields = json.loads(payload)
    return Outgoing(
        chat,
        fields.get("text", ""),
        spans=tuple(Span(**span) for span in fields.get("spans", ())),
        markup=fields.get("markup", ""),
        file=Path(fields["file"]) if "file" in fields else None,
        buttons=tuple(Button(**button) for button in fields.get("buttons", ())),
        reply_to=fields.get("reply_to", ""),
        key=key,
        kind=fields["kind"],
        prompt=Prompt(**fields["prompt"]) if "prompt" in fields else None,
        event_ids=tuple(fields.get("event_ids", ())),
    )
