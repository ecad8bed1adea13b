"""Turns a stored event into what Claude gets: the content and the attributes of a `<channel>` tag."""

import json
from collections.abc import Sequence

from channelkit.clock import iso
from channelkit.store import ids
from channelkit.store.attachments import AttachmentRow
from channelkit.store.event_rows import EventRow
from channelkit.store.events import PUSHED_CHARACTERS
from channelkit.store.incidents import IncidentRow
from channelkit.store.store import Store

STILL_FAILING = "still_failing"
"""The attribute of an alert that seems to be good news, such as an older run that passed, while its cause fails."""
MOST_PARTS_NAMED = 10
LONGEST_PART = 200


def core_meta(event: EventRow) -> dict[str, str]:
    """Returns the attributes that every event has."""
    meta = {
        "event_id": event.event_id,
        "bridge": event.bridge,
        "chat_id": event.chat_id,
        "user": event.user,
        "user_id": event.sender,
        "ts": iso(event.sent_at),
    }
    if event.message_id:
        meta["message_id"] = event.message_id
    return meta


def present(store: Store, event: EventRow) -> tuple[str, dict[str, str]]:
    """Returns the event's content, cut if it is long, and its attributes."""
    meta = {**core_meta(event), **json.loads(event.meta)}
    content = event.head
    if event.has_files:
        # An edit may come without its message's files.
        files = store.attachments.of_event(event.seq) or store.attachments.of_message(
            event.bridge, event.chat, event.message_id
        )
        meta |= _attachment_meta(files)
        content = content or " ".join(map(_placeholder, files))
    if event.length > PUSHED_CHARACTERS:
        meta["truncated"] = "true"
        content += (
            f"\n\n[Cut at {PUSHED_CHARACTERS:,} of {event.length:,} characters. "
            f"Call inbox with event_id {meta['event_id']} for the whole.]"
        )
    incident = store.incidents.get(event.incident) if event.incident else None
    if incident and (incident.ending or (incident.alerts > 1 and not incident.is_run)):
        content += f"\n\n[{_how_it_stands(store, incident)}]"
    return content, meta


def _how_it_stands(store: Store, incident: IncidentRow) -> str:
    """Tells Claude how an alert's incident stands now, since Claude is not sent every alert about it."""
    if incident.ending == "resolved":
        return f"This has since resolved, at {iso(store.clock.wall(incident.ended_at))}."
    if incident.ending:
        return "The source no longer reports this, and never said that it had resolved."
    text = (
        f"This is still failing, after {incident.alerts:,} alerts. The newest is {ids.event_id(incident.newest_event)}."
    )
    if incident.severity:
        text += f" Its severity is now {incident.severity}."
    failing = store.incident_parts.failing(incident.cause, MOST_PARTS_NAMED)
    labels = [" ".join(each.label[:LONGEST_PART].split()) for each in failing if each.label]
    if labels:
        more = f"; and {incident.failing - len(labels):,} more" if incident.failing > len(labels) else ""
        text += f" Failing now: {'; '.join(labels)}{more}."
    return text


def _is_image(file: AttachmentRow) -> bool:
    return file.kind in ("photo", "image") or file.mime.startswith("image/")


def _placeholder(file: AttachmentRow) -> str:
    """Returns a few words to stand for a file, for a message that has no text."""
    if file.kind == "voice":
        return "(voice message)"
    named = file.name and file.kind != "photo"
    return f"({file.kind}: {file.name})" if named else f"({file.kind.replace('_', ' ')})"


def _attachment_meta(files: Sequence[AttachmentRow]) -> dict[str, str]:
    """Returns the attributes that describe a message's files.

    The keys are those of Anthropic's official plugins. From the second file on, each key ends in the file's number.
    """
    summaries = (f"{f.name or f.kind} ({f.mime or f.kind}, {f.size // 1024}KB)" for f in files)
    meta = {"attachment_count": str(len(files)), "attachments": "; ".join(summaries)}
    for number, file in enumerate(files, 1):
        keys = {
            "image_path": file.path if _is_image(file) else "",
            "file_path": "" if _is_image(file) and file.file_id else file.path,
            "attachment_kind": file.kind,
            "attachment_file_id": file.file_id,
            "attachment_size": file.size,
            "attachment_mime": file.mime,
            "attachment_name": file.name,
            "attachment_problem": _problem_with(file),
            "transcript": "true" if file.transcript else "",
        }
        suffix = f"_{number}" if number > 1 else ""
        meta |= {key + suffix: str(value) for key, value in keys.items() if value}
    return meta


def _problem_with(file: AttachmentRow) -> str:
    if file.problem:
        return file.problem
    if file.eager and not file.path:
        return "it has not downloaded yet; try download_attachment"
    return f"not transcribed: {file.unheard}" if file.unheard else ""
