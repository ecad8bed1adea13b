"""Reads the few fields that channelkit understands in the JSON that a sender posts.

They are `title`, `severity`, `cause` and `status`. Claude still gets the whole body, exactly as it was sent. A body
that is not a JSON object is ordinary text.
"""

import json
from dataclasses import replace

from channelkit import Message, Part, Report
from channelkit_bridges.webhook.providers.fields import Fields
from channelkit_bridges.webhook.providers.headline import GuessedHeadline

LONGEST_READ = 128 * 1024
"""A longer body is not parsed, since that would hold up the hub."""
_RECOVERED = ("resolved", "ok", "success", "succeeded", "passed", "fixed")


def with_fields_of_its_json(message: Message) -> Message:
    """Returns the message with the title, severity and cause that its text gives, if that is a JSON object."""
    text = message.text
    if len(text) > LONGEST_READ or not text.lstrip().startswith("{"):
        return message
    try:
        body = Fields(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        return message
    title = body.line("title")
    severity = body.line("severity", most=30)
    if not title or not severity:
        headline = GuessedHeadline.of(body)
        title = title or headline.text
        severity = severity or headline.severity
    status = body.line("status", most=30)
    meta = {**message.meta, "severity": severity or None, "status": status or None}
    cause = body.text("cause")
    if not cause:
        return replace(message, title=title, meta=meta)
    # The sender may never report a recovery. So a failure with a new title counts as a new one, which Claude hears of.
    part = Part(status.lower() not in _RECOVERED, occurrence=title or text)
    report = Report((part,), name=title or body.line("cause"), detail=body.line("description", "message"))
    return replace(message, title=title, meta=meta, cause=cause, report=report)
